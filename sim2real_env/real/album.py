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
from sim2real_env.rig import Rig, States, read_table, write_table
from sim2real_env.rig.table import log_beside

_SIZE_MARGIN = 1.3  # later photos may be larger than the first


class Album:
    """It only ever grows. `photos` are file names, and `joints` the log's (J,) rows by name.

    The first camera's photos lie in the folder, and each other's in a sub-folder of its name.
    """

    def __init__(self, rig: Rig, folder: Path, logged: bool) -> None:
        self._rig, self._folder, self._logged = rig, folder, logged
        self.log = log_beside(folder)
        self._folders = {name: folder / name for name in rig.cameras} | {rig.camera_name: folder}
        self._read()

    @contextmanager
    def reserved(self, count: int, samples: dict[str, np.ndarray]) -> Iterator[None]:
        """Keep other runs out, having made sure that it can grow to `count` sets like `samples`.

        Permissions do not tell, on a read-only mount or a share, so this really writes.
        """
        with ExitStack() as stack:
            with _writing(self._folder):
                self._folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self._folder / ".capture.lock", timeout=0))
                self._read()
            needed = 0.0
            for camera, folder in self._folders.items():
                with _writing(folder):
                    folder.mkdir(exist_ok=True)
                    with TemporaryDirectory(prefix=".", dir=folder) as trial:
                        write_picture(photo := Path(trial) / "trial.jpg", samples[camera])
                        needed += _SIZE_MARGIN * photo.stat().st_size * (count - len(self.photos))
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

    def add(self, images: dict[str, np.ndarray], arm: States | None) -> None:
        """One image of each camera, by its name. An opening of NaN is not known."""
        taken = [name for folder in self._folders.values() for name in _photos_in(folder)]
        stems = [Path(name).stem for name in [*taken, *self.joints]]
        name = f"{max((int(stem) for stem in stems if stem.isdecimal()), default=-1) + 1:04d}.jpg"
        if arm is not None:  # first, because a row without a photo does no harm
            self.joints[name], self._openings[name] = arm.joints[0], arm.openings[0]
            rows, openings = (np.array([*each.values()]) for each in (self.joints, self._openings))
            known = None if np.isnan(openings).all() else np.nan_to_num(openings, nan=1)
            write_table(self.log, self._rig, list(self.joints), rows, openings=known)
        for camera in reversed(self._folders):  # the first camera's photo completes the set
            path = check_output(self._folders[camera] / name, overwrite=False)
            write_picture(path, images[camera])
        self.photos.append(name)

    def _read(self) -> None:
        folder, logged = self._folder, self._logged
        self.photos = _photos_in(folder)
        if logged != self.log.exists() and (self.photos or not logged):
            raise Sim2RealError(
                f"{folder} {'has photos without' if logged else 'has'} a joint log, so it cannot "
                f"take photos {'with' if logged else 'without'} one. Choose another folder."
            )
        self.joints: dict[str, np.ndarray] = {}
        self._openings: dict[str, float] = {}
        if self.log.exists():
            table = read_table(self.log, self._rig)
            if table.has_objects:
                raise Sim2RealError(
                    f"{self.log} holds more than a joint log. Choose another folder."
                )
            self.joints = dict(zip(table.photos, table.states.joints, strict=True))
            openings = table.states.openings * (1 if table.has_openings else np.nan)
            self._openings = dict(zip(table.photos, openings, strict=True))


def _photos_in(folder: Path) -> list[str]:
    found = folder.iterdir() if folder.is_dir() else ()
    return sorted(path.name for path in found if is_photo(path))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except Timeout:
        raise Sim2RealError(f"Another capture is adding photos to {path}.") from None
    except OSError as error:
        raise Sim2RealError(f"Cannot write {path}: {error.strerror or error}.") from None
