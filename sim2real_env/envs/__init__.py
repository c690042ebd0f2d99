"""The PyBullet world, its two tasks, and the Gymnasium environments and wrappers over them."""

from sim2real_env.envs.cell import CellEnv
from sim2real_env.envs.wrappers import CameraObservation, TranslateObservation

__all__ = ["CameraObservation", "CellEnv", "TranslateObservation"]
