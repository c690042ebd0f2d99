"""Gymnasium environments over tasks, their wrappers, and vector environments."""

from sim2real_env.envs.cell import CellEnv, TranslatedEnv
from sim2real_env.envs.wrappers import CameraObservation, TranslateObservation

__all__ = ["CameraObservation", "CellEnv", "TranslateObservation", "TranslatedEnv"]
