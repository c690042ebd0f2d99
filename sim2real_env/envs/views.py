"""Cameras as environments hold them: opened on first use, and drawing only what has changed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sim2real_env.control import Observation, image_key, photo_space
from sim2real_env.drawing import scene_picture
from sim2real_env.envs.helpers import HelpedCamera
from sim2real_env.errors import Sim2RealError
from sim2real_env.render import Renderer
from sim2real_env.rig import Rig, States
from sim2real_env.rig.camera import Size, pad
from sim2real_env.translate import Translator
from sim2real_env.translate.scenery import surface_depths

Draw = Callable[[States], np.ndarray]
Names = str | Sequence[str] | None

MODALITIES = ("image", "depth", "labels")
MAX_DEPTH_M = 30.0  # the shader's far plane


class View:
    """Draws with `open_camera(*arguments)`. A copy opens its own: OpenGL does not pickle."""

    def __init__(self, open_camera: Callable[..., Draw], *arguments: Any) -> None:
        self._recipe = open_camera, *arguments
        self.camera: Draw | None = None
        self._drawn = np.empty(0, np.uint64)  # the values of the state behind each frame
        self._frames = np.empty(0)

    def __reduce__(self) -> tuple[Any, ...]:
        return View, self._recipe

    def __call__(self, states: States) -> np.ndarray:
        """(N, H, W, 3) frames, which are the caller's to change."""
        if self.camera is None:
            open_camera, *arguments = self._recipe
            self.camera = open_camera(*arguments)
        fields = [each.reshape(len(states), -1) for each in vars(states).values()]
        bits = np.concatenate(fields, 1, dtype=float).view(np.uint64)  # so that NaN equals NaN
        if bits.shape != self._drawn.shape:
            self._frames = self.camera(states)
        elif bits.tobytes() != self._drawn.tobytes():
            changed = (bits != self._drawn).any(1)
            if changed.all():
                self._frames = self.camera(states)
            else:
                self._frames[changed] = self.camera(states[changed])
        self._drawn = bits
        return self._frames.copy()

    def close(self) -> None:
        if hasattr(self.camera, "close"):
            self.camera.close()  # type: ignore[union-attr]


class Views:
    """All the pictures in an observation: each of `cameras` in each of `modalities`.

    The images are fake photos with a `translator`, and UVL scenes without. The first camera's keys
    are `image`, `depth` and `labels`, and another's end in `_NAME`. `helpers` is the number of
    further processes that paint each camera's batches.
    """

    def __init__(
        self,
        rig: Rig,
        size: Size,
        translator: Translator | None = None,
        cameras: Names = None,
        modalities: Names = None,
        helpers: int = 0,
    ) -> None:
        self.cameras, kinds = camera_names(rig, cameras), _listed(modalities or (), "modalities")
        if unknown := [kind for kind in kinds if kind not in (*MODALITIES, "rgb")]:
            raise Sim2RealError(f"modalities are {', '.join(MODALITIES)}, not {unknown[0]!r}.")
        self.modalities = tuple(kind for kind in MODALITIES if kind in ("image", *kinds))
        self._images: dict[str, View] = {}
        self._geometry: dict[str, View] = {}
        for name in self.cameras:
            seen = rig.through(name)
            if translator is None:
                self._images[name] = View(uvl_camera, seen, size)
            else:
                own = translator.facing(seen)
                seen = own.adopt(seen)
                self._images[name] = (
                    View(HelpedCamera, own, size, helpers) if helpers else View(own.camera, size)
                )
            if len(self.modalities) > 1:
                self._geometry[name] = View(_geometry_camera, seen, size)
        rows, most = size[::-1], len(rig.parts)
        high = np.tile(np.array([1, 1, most], np.float32), (*rows, 1))
        boxes = {
            "image": spaces.Box(0 * high, high) if translator is None else photo_space(size),
            "depth": spaces.Box(0, MAX_DEPTH_M, (*rows, 1), np.float32),
            "labels": spaces.Box(0, most, (*rows, 1), np.int16),  # uint8 would pass for a photo
        }
        self.spaces = {
            self._key(name, kind): boxes[kind] for name in self.cameras for kind in self.modalities
        }

    def __call__(self, states: States) -> Observation:
        """(N, H, W, C) pictures under the keys of `spaces`."""
        drawn = {self._key(name, "image"): view(states) for name, view in self._images.items()}
        for name, view in self._geometry.items():
            labels, depth = np.split(view(states), 2, -1)
            both = {"depth": np.ascontiguousarray(depth), "labels": labels.astype(np.int16)}
            drawn |= {self._key(name, kind): both[kind] for kind in self.modalities[1:]}
        return drawn

    def one(self, state: States) -> Observation:
        """The same for a batch of one, without the batch's axis."""
        return {key: pictures[0] for key, pictures in self(state).items()}

    def image(self, state: States) -> np.ndarray:
        """Only the first camera's image of one state."""
        return self._images[self.cameras[0]](state)[0]

    def close(self) -> None:
        for view in self._images.values():
            view.close()

    def _key(self, name: str, kind: str) -> str:
        return image_key(name, self.cameras[0], kind)


def camera_names(rig: Rig, cameras: Names) -> tuple[str, ...]:
    """The option `cameras`, checked. By default it is the rig's first camera alone."""
    names = (rig.camera_name,) if cameras is None else _listed(cameras, "cameras")
    if not names or len(set(names)) < len(names):
        raise Sim2RealError(f"cameras names at least one camera, and each once, not {cameras!r}.")
    for name in names:
        rig.through(name)  # refuses an unknown one
    return names


def _listed(given: Any, option: str) -> tuple[str, ...]:
    names = (given,) if isinstance(given, str) else given
    if not (isinstance(names, Sequence | Mapping) and all(isinstance(n, str) for n in names)):
        raise Sim2RealError(f"{option} is a name or a list of names, not {given!r}.")
    return tuple(names)


def _geometry_camera(rig: Rig, size: Size) -> Draw:
    """(N, H, W, 2) labels and depths. The table and the walls have depth, and the label 0."""
    renderer = Renderer(rig, size)
    camera = renderer.camera
    still = None if camera.mount else surface_depths(rig, camera)[None]

    def draw(states: States) -> np.ndarray:
        poses = rig.poses(states)
        drawn = renderer.depths(poses)[..., 2:]
        behind = still
        if behind is None:
            behind = np.stack([surface_depths(rig, camera.placed(each)) for each in poses])
        drawn[..., 1] = np.where(drawn[..., 0] > 0, drawn[..., 1], pad(behind, size))
        return drawn

    return draw


def uvl_camera(rig: Rig, size: Size) -> Draw:
    return Renderer(rig, size).scenes


def false_colour_camera(rig: Rig) -> Draw:
    renderer = Renderer(rig)
    return lambda states: scene_picture(renderer.scenes(states), len(rig.parts))


def given_camera(camera: Draw) -> Draw:
    return camera
