"""The baselines' frames, plain or randomly painted, in the place of a translator's."""

import numpy as np

from sim2real_env.perception.frame_sources import FrameSource
from sim2real_env.rig import Rig
from sim2real_env.rig.camera import Size
from sim2real_env.stored import Tree
from sim2real_env.translate import Translator
from sim2real_env.translate.translator import DepthCamera


class BaselineLook(Translator):
    """It paints states only, and is never saved. Random paint differs from one call to the next."""

    def __init__(self, rig: Rig, source: FrameSource, seed: int) -> None:
        super().__init__(rig, {})
        self._source, self._rng = source, np.random.default_rng(seed)

    @property
    def backdrop(self) -> np.ndarray:
        return self._source.backdrop

    def depth_camera(self, size: Size) -> DepthCamera:
        return lambda states: self._source.paint(states, size, self._rng)  # type: ignore[arg-type]

    def _translate(self, scenes: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _to_tree(self) -> Tree:
        raise NotImplementedError
