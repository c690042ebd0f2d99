"""What every calibration ends in: an overlay to look at, and then the rig or a refusal."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.photos import write_picture
from sim2real_env.rig.editing import write_camera


@dataclass(frozen=True)
class Calibration:
    rig: Path
    values: Mapping[str, np.ndarray]  # the camera keys that were written
    summary: str
    error_px: float | None = None
    overlay: Path | None = None


class Destination:
    """Without `out`, the rig is changed in place."""

    def __init__(self, rig: PathLike, out: PathLike | None, overwrite: bool) -> None:
        self._source = Path(rig)
        in_place = out is None or Path(out).resolve() == self._source.resolve()
        self._out = self._source.resolve() if in_place else check_output(out or "", overwrite)

    def write(
        self,
        values: Mapping[str, np.ndarray],
        summary: str,
        error_px: float | None = None,
        picture: np.ndarray | None = None,
        fault: str | None = None,
    ) -> Calibration:
        overlay = None
        if picture is not None:
            write_picture(overlay := self._out.with_suffix(".overlay.png"), picture)
        if fault is not None:
            raise Sim2RealError(
                f"The fit is too poor to keep, so no rig was written: {fault} See {overlay}."
            )
        write_camera(self._source, self._out, values)
        return Calibration(self._out, values, summary, error_px, overlay)
