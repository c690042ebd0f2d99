"""What every calibration ends in: an overlay to look at, and then the rig or a refusal."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.photos import write_picture
from sim2real_env.rig import Camera, Rig, load_rig
from sim2real_env.rig.editing import write_camera
from sim2real_env.rig.schema import read_spec


@dataclass(frozen=True)
class Calibration:
    rig: Path
    values: Mapping[str, np.ndarray]  # the camera keys that were written
    summary: str
    error_px: float | None = None
    overlay: Path | None = None
    camera: str = ""  # its name in the rig
    others: tuple["Calibration", ...] = ()  # of further cameras, written by the same call


@dataclass(frozen=True, eq=False)
class Placement:
    """Where photos put a camera."""

    camera: Camera
    error_px: float
    picture: np.ndarray  # for the user to judge it by
    fault: str | None  # why it is not to be trusted


class Destination:
    """One camera of a rig, by default its first. Without `out`, the file is changed in place."""

    def __init__(
        self, rig: PathLike, out: PathLike | None, overwrite: bool, camera: str | None = None
    ) -> None:
        self._source = Path(rig)
        in_place = out is None or Path(out).resolve() == self._source.resolve()
        self._out = self._source.resolve() if in_place else check_output(out or "", overwrite)
        spec = read_spec(self._source)
        spec.camera_keys(camera)
        self._name = camera or next(iter(spec.named_cameras))
        self.camera = spec.named_cameras[self._name]
        self._infix = "" if self._name == next(iter(spec.named_cameras)) else f".{self._name}"

    def rig(self) -> Rig:
        """The cell, seen through this camera."""
        return load_rig(self._source).through(self._name)

    def place(self, camera: Camera) -> None:
        """Write the pose of `camera`, and nothing else."""
        self.write({"pose": camera.camera_to_base}, "")

    def write(
        self,
        values: Mapping[str, np.ndarray],
        summary: str,
        error_px: float | None = None,
        picture: np.ndarray | None = None,
        fault: str | None = None,
    ) -> Calibration:
        """A `pose` among the `values` is camera-to-base, with the arm at home."""
        overlay = None
        if picture is not None:
            write_picture(overlay := self._out.with_suffix(f"{self._infix}.overlay.png"), picture)
        if fault is not None:
            raise Sim2RealError(
                f"The fit is too poor to keep, so it was not written: {fault} See {overlay}."
            )
        if "pose" in values and self.camera.mount is not None:
            base_to_link = self.camera.rigid_pose() @ np.linalg.inv(
                self.rig().camera.camera_to_base
            )
            values = {**values, "pose": base_to_link @ values["pose"]}
        write_camera(self._source, self._out, values, self._name)
        return Calibration(self._out, values, summary, error_px, overlay, self._name)
