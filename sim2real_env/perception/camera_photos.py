"""Where each of a rig's cameras has its photos."""

from pathlib import Path

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.photos import Photos, is_photo
from sim2real_env.recordings.layout import Recording
from sim2real_env.rig import Rig


def photos_of(rig: Rig, source: PathLike) -> Photos:
    """The first camera's: the sub-folder of its name, if there is one, or else `source` itself."""
    own = Path(source) / rig.camera_name
    return Photos.open(own if own.is_dir() and not Recording.at(Path(source)) else source, rig)


def photos_by_camera(rig: Rig, source: PathLike) -> dict[str, Photos]:
    """Of the cameras that took any, in the rig's order.

    Each one's lie in a sub-folder of its name, but the first one's may be `source` itself. A
    LeRobot data set has to hold every camera.
    """
    path = Path(source)
    names = [name for name in rig.cameras if Recording.at(path) or (path / name).is_dir()]
    if rig.camera_name not in names and (not names or any(map(is_photo, path.iterdir()))):
        names.insert(0, rig.camera_name)
    return {name: photos_of(rig.through(name), path) for name in names}


def through_fixed(rig: Rig, purpose: str) -> Rig:
    """Seen by its first fixed camera. `purpose` starts the message that says there is none."""
    for name, camera in rig.cameras.items():
        if camera.mount is None:
            return rig if name == rig.camera_name else rig.through(name)
    raise Sim2RealError(f"{purpose} needs a fixed camera, and this rig's are all on the arm.")
