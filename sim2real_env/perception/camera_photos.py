"""Where each of a rig's cameras has its photos."""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.photos import Photos, is_photo
from sim2real_env.recordings.layout import Recording
from sim2real_env.rig import Rig
from sim2real_env.rig.camera import Size
from sim2real_env.rig.table import photo_stem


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


def in_step(
    rig: Rig, sources: Mapping[str, Photos], size: Size
) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """Each of the first camera's photos' names, with every camera's image of that moment.

    The first one's has `size`. All must have the same names.
    """
    sizes = {name: rig.cameras[name].size for name in sources} | {next(iter(sources)): size}
    streams = (each.prepared(rig.cameras[name], sizes[name]) for name, each in sources.items())
    for moment in itertools.zip_longest(*streams, fillvalue=("", np.empty(0))):
        names, images = zip(*moment, strict=True)
        if len({photo_stem(name).casefold() for name in names}) > 1:
            lone = min(filter(None, names))
            raise Sim2RealError(f"Not each of the cameras {', '.join(sources)} has a photo {lone}.")
        yield names[0], dict(zip(sources, images, strict=True))


def through_fixed(rig: Rig, purpose: str) -> Rig:
    """Seen by its first fixed camera. `purpose` starts the message that says there is none."""
    for name, camera in rig.cameras.items():
        if camera.mount is None:
            return rig if name == rig.camera_name else rig.through(name)
    raise Sim2RealError(
        f"{purpose} needs a fixed camera. There is none among {', '.join(rig.cameras)}."
    )
