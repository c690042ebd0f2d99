"""What an action means. Simulation, policies and the real cell all take it from here."""

import numpy as np

CONTROL_HZ = 10
EPISODE_STEPS = 50
TOOL_STEP_M = 0.03
JOINT_STEP_RAD = 0.1
DEFAULT_IMAGE_SIZE = 128


def towards(goal: np.ndarray, now: np.ndarray, step: float) -> np.ndarray:
    """The action in [-1, 1] that heads straight for `goal`, where 1 on an axis moves by `step`."""
    action = (goal - now) / step
    return (action / np.maximum(1, np.abs(action).max(-1, keepdims=True))).astype(np.float32)
