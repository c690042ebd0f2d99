"""A folder of numbered photos and, beside it, their joint log."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from filelock import FileLock, Timeout

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import check_output
from sim2real_env.photos import is_photo, write_picture
from sim2real_env.rig import Rig, read_table, write_table
from sim2real_env.rig.table import log_beside

_SIZE_MARGIN = 1.3  # later photos may be larger than the first


class Album:
    """It only ever grows. `photos` are file names, and `joints` the log's (J,) rows by name."""

    def __init__(self, rig: Rig, folder: Path, logged: bool) -> None:
        self._rig, self._folder, self._logged = rig, folder, logged
        self.log = log_beside(folder)
        self._read()

    @contextmanager
    def reserved(self, count: int, sample: np.ndarray) -> Iterator[None]:
        """Keep other runs out, having made sure that it can grow to `count` images like `sample`.

        Permissions do not tell, on a read-only mount or a share, so this really writes.
        """
        with ExitStack() as stack:
            with _writing(self._folder):
                self._folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self._folder / ".capture.lock", timeout=0))
                self._read()
                with TemporaryDirectory(prefix=".", dir=self._folder) as trial:
                    write_picture(photo := Path(trial) / "trial.jpg", sample)
                    needed = _SIZE_MARGIN * photo.stat().st_size * (count - len(self.photos))
            if (free := shutil.disk_usage(self._folder).free) < needed:
                raise Sim2RealError(
                    f"The photos need about {needed / 1e6:.1f} MB, and the disk of {self._folder} "
                    f"has {free / 1e6:.1f} MB free."
                )
            if self._logged:
                with (
                    _writing(self.log),
                    TemporaryDirectory(prefix=".", dir=self.log.parent) as trial,
                ):
                    write_table(Path(trial) / self.log.name, self._rig, [])
                    if self.log.exists():  # on Windows, a spreadsheet that has it open forbids this
                        self.log.open("r+b").close()
            yield

    def add(self, image: np.ndarray, joints: np.ndarray | None) -> None:
        stems = [Path(name).stem for name in [*self.photos, *self.joints]]
        name = f"{max((int(stem) for stem in stems if stem.isdecimal()), default=-1) + 1:04d}.jpg"
        path = check_output(self._folder / name, overwrite=False)
        if joints is not None:  # first, because a row without a photo does no harm
            self.joints[name] = joints
            rows = np.stack(list(self.joints.values()))
            write_table(self.log, self._rig, list(self.joints), rows)
        write_picture(path, image)
        self.photos.append(name)

    def _read(self) -> None:
        folder, logged = self._folder, self._logged
        found = folder.iterdir() if folder.is_dir() else ()
        self.photos = sorted(path.name for path in found if is_photo(path))
        if logged != self.log.exists() and (self.photos or not logged):
            raise Sim2RealError(
                f"{folder} {'has photos without' if logged else 'has'} a joint log, so it cannot "
                f"take photos {'with' if logged else 'without'} one. Choose another folder."
            )
        self.joints: dict[str, np.ndarray] = {}
        if self.log.exists():
            table = read_table(self.log, self._rig)
            if table.has_objects:
                raise Sim2RealError(
                    f"{self.log} holds more than a joint log. Choose another folder."
                )
            self.joints = dict(zip(table.photos, table.states.joints, strict=True))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except Timeout:
        raise Sim2RealError(f"Another capture is adding photos to {path}.") from None
    except OSError as error:
        raise Sim2RealError(f"Cannot write {path}: {error.strerror or error}.") from None
