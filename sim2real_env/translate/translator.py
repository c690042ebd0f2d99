"""Frozen translators, and their files."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import cv2
import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.formats.files import TRANSLATOR
from sim2real_env.formats.trees import (
    appearance_from_tree,
    appearance_to_tree,
    rig_from_tree,
    rig_to_tree,
)
from sim2real_env.plugins import plugin
from sim2real_env.render import Appearance, Painter
from sim2real_env.render.composing import backdrop_at
from sim2real_env.render.scenes import Poses
from sim2real_env.rig import Rig
from sim2real_env.rig.camera import Size, pad, view_in
from sim2real_env.stored import Tree
from sim2real_env.translate.scene_files import relabelled

FakeCamera = Callable[[Poses], np.ndarray]
"""States or poses to (N, H, W, 3) uint8 RGB frames."""

DepthCamera = Callable[[Poses], tuple[np.ndarray, np.ndarray]]
"""The same, and the (N, H, W, 4) scenes with depth that the frames were made from."""


class Translator(ABC):
    """Stateless and deterministic. `record` tells how the fit went, for the report."""

    def __init__(self, rig: Rig | None, record: Tree) -> None:
        self._rig, self.record = rig, record

    def __deepcopy__(self, _: object) -> "Translator":
        return self  # it is frozen, and Gymnasium copies an environment's arguments often

    @property
    def rig(self) -> Rig:
        """The rig that it was fitted on, with the triangles and UV layout of that day."""
        if self._rig is None:
            raise Sim2RealError(
                "This translator was fitted on a folder of scenes and has no rig, so it can only "
                "translate scenes like those."
            )
        return self._rig

    @property
    def has_rig(self) -> bool:
        return self._rig is not None

    @property
    def labels(self) -> np.ndarray:
        """The label values that it knows."""
        return np.arange(len(self.rig.parts) + 1)

    @property
    def cameras(self) -> tuple[str, ...]:
        """The names of the cameras that it paints. It looks through the first."""
        return (self.rig.camera_name,)

    def through(self, name: str) -> "Translator":
        """The same translator, looking through another of its `cameras`."""
        if name not in self.cameras:
            raise Sim2RealError(
                f"The translator paints {', '.join(self.cameras)}, and not the camera {name!r}. "
                "Fit one on photos from all the rig's cameras."
            )
        return self

    def facing(self, rig: Rig) -> "Translator":
        """Through the first camera of `rig`. Its own first may go by another name there."""
        name = rig.camera_name
        is_other = name in self.cameras or (
            self.cameras[0] in rig.cameras and self.rig.camera.differences(rig.camera)
        )
        return self.through(name) if is_other else self

    def adopt(self, rig: Rig) -> Rig:
        """`rig` in this translator's UV layout, or an error that names how the two differ."""
        return self.rig.adopt(rig, "The translator")

    def translate(self, scenes: np.ndarray) -> np.ndarray:
        """(N, H, W, 3) UVL scenes, or one, to uint8 RGB of the same shape."""
        if scenes.ndim not in (3, 4) or scenes.shape[-1] != 3 or not np.isfinite(scenes).all():
            raise Sim2RealError(f"A scene is a finite (H, W, 3) array; this is {scenes.shape}.")
        batch = np.asarray(scenes, np.float32).reshape(-1, *scenes.shape[-3:])
        size = (batch.shape[2], batch.shape[1])
        batch = np.stack([relabelled(scene, self.labels) for scene in batch])
        if self._rig is not None:
            batch = batch[:, *view_in(size, self._rig.camera.size_within(size))]
        return pad(self._translate(batch), size).reshape(scenes.shape)

    @property
    @abstractmethod
    def backdrop(self) -> np.ndarray:
        """The camera's view without what moves, as (h, w, 3) uint8."""

    def camera(self, size: Size | None = None) -> FakeCamera:
        """Fake photos straight from states, by default at the size of the rig's camera."""
        both = self.depth_camera(size or self.rig.camera.size)
        return lambda poses: both(poses)[0]

    @abstractmethod
    def depth_camera(self, size: Size) -> DepthCamera: ...

    def still_camera(self, size: Size | None = None) -> FakeCamera:
        """Like `camera`, with the best picture that more time can buy."""
        return self.camera(size)

    def save(self, path: PathLike) -> None:
        rig = self._rig and rig_to_tree(self._rig)
        common = {"rig": rig, "record": self.record, "appearance": None, "network": None}
        TRANSLATOR.save(path, common | self._to_tree())

    @abstractmethod
    def _translate(self, scenes: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _to_tree(self) -> Tree: ...


class TextureTranslator(Translator):
    """The default method: baked textures, a light network and cast shadows."""

    def __init__(self, rig: Rig, appearance: Appearance, record: Tree) -> None:
        super().__init__(rig, record)
        self.appearance = appearance

    @property
    def size(self) -> Size:
        """The size of the photos that it was fitted on. Its backdrop has no finer detail."""
        return self.appearance.backdrop.shape[1], self.appearance.backdrop.shape[0]

    @property
    def backdrop(self) -> np.ndarray:
        return self.appearance.backdrop

    @property
    def cameras(self) -> tuple[str, ...]:
        first, *others = self.rig.cameras
        return first, *(name for name in others if name in self.appearance.others)

    def through(self, name: str) -> "TextureTranslator":
        first = super().through(name).rig.camera_name
        if name == first:
            return self
        record = dict(self.record)
        if "initialisers" in record:  # a network has learned one view
            kept = record.get("other_initialisers", {}) | {first: record["initialisers"]}
            record["initialisers"] = kept.pop(name, {unknown: {} for unknown in kept[first]})
            record["other_initialisers"] = kept
        return TextureTranslator(
            self.rig.through(name), self.appearance.through(name, first), record
        )

    def camera(self, size: Size | None = None) -> FakeCamera:
        return Painter(self.rig, self.appearance, size)

    def depth_camera(self, size: Size) -> DepthCamera:
        return Painter(self.rig, self.appearance, size).with_depths

    def still_camera(self, size: Size | None = None) -> FakeCamera:
        return Painter(self.rig, self.appearance, size).smooth

    def _translate(self, scenes: np.ndarray) -> np.ndarray:
        """UVL alone says nothing of normals or shadows, so this is projection under even light."""
        if self.rig.camera.mount is not None:
            raise Sim2RealError(
                f"The camera {self.rig.camera_name!r} moves with the arm, and UVL does not say "
                "where it is. Paint from states."
            )
        textures = self.appearance.textures
        assert textures is not None
        side = textures.shape[1]
        atlas = np.ascontiguousarray(textures[..., :3]).reshape(-1, side, 3)
        backdrop = backdrop_at(self.appearance, (scenes.shape[2], scenes.shape[1]))
        frames = []
        for scene in scenes:
            u, v = np.clip(scene[..., :2] * side - 0.5, 0, side - 1).transpose(2, 0, 1)
            frame = backdrop.copy()
            for label in np.unique(scene[..., 2]).astype(int):
                if label:
                    texture = atlas[(label - 1) * side : label * side]
                    shown = scene[..., 2] == label
                    frame[shown] = cv2.remap(texture, u, v, cv2.INTER_LINEAR)[shown]
            frames.append(frame)
        return np.stack(frames)

    def _to_tree(self) -> Tree:
        return {"method": "texture", "appearance": appearance_to_tree(self.appearance)}


def load_translator(translator: Translator | PathLike) -> Translator:
    """Open a translator file, which runs no code. A `Translator` passes through."""
    if isinstance(translator, Translator):
        return translator
    tree = TRANSLATOR.load(translator)
    rig = tree["rig"] and rig_from_tree(tree["rig"])
    if tree["method"] == "texture":
        return TextureTranslator(rig, appearance_from_tree(tree["appearance"]), tree["record"])
    return plugin("network translator").from_tree(rig, tree)
