"""Kinematics of a serial arm, batched in NumPy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

DOWN = np.array([0.0, 0.0, -1.0])
_MARGIN_RAD = 0.11
_TILT_M = 0.1  # a radian of tilt costs as much as this distance
_UPRIGHT_COS = np.cos(np.radians(1))
_IDENTITY = np.eye(4)
_LEVI_CIVITA = np.cross(np.eye(3)[:, None], np.eye(3)).reshape(9, 3)


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`np.cross` without its per-call overhead, which dominates on small arrays."""
    products = a[..., :, None] * b[..., None, :]
    return products.reshape(*products.shape[:-2], 9) @ _LEVI_CIVITA


@dataclass(frozen=True, eq=False)
class Arm:
    """J moving joints from the base to the flange. Frame 0 is the base; frame j follows joint j."""

    origins: np.ndarray  # (J, 4, 4) each joint's frame in the one before, at zero
    axes: np.ndarray  # (J, 3) unit, in the joint's own frame
    prismatic: np.ndarray  # (J,) bool
    limits: np.ndarray  # (J, 2) radians, or metres where prismatic
    efforts: np.ndarray  # (J,) N·m or N
    masses_kg: np.ndarray  # (J,) of all that moves with each frame
    tool_to_last: np.ndarray  # (4, 4) the tool point in frame J; its z points out of the flange

    def __len__(self) -> int:
        return len(self.axes)

    @cached_property
    def working_limits(self) -> np.ndarray:
        """(J, 2) short of the limits, by more than the guard keeps a real arm from them."""
        margin = np.minimum(_MARGIN_RAD * ~self.prismatic, np.ptp(self.limits, axis=1) / 4)
        return self.limits + margin[:, None] * [1, -1]

    @cached_property
    def _terms(self) -> np.ndarray:
        """(4, J, 4, 4): a joint's transform is these weighted by 1, sin q, 1 - cos q and q."""
        terms = np.zeros((len(self), 4, 4, 4))
        turn = np.cross(np.eye(3), (self.axes * ~self.prismatic[:, None])[:, None])
        terms[:, 0] = np.eye(4)
        terms[:, 1, :3, :3] = turn
        terms[:, 2, :3, :3] = turn @ turn
        terms[:, 3, :3, 3] = self.axes * self.prismatic[:, None]
        return np.ascontiguousarray((self.origins[:, None] @ terms).swapaxes(0, 1))

    def frames(self, joints: np.ndarray) -> np.ndarray:
        """(..., J) joint positions to (..., J + 1, 4, 4) frame-to-base transforms."""
        fixed, *moving = self._terms
        angles = joints[..., None, None]
        frames = np.empty((*joints.shape[:-1], len(self) + 1, 4, 4))
        frames[..., 0, :, :] = _IDENTITY
        frames[..., 1:, :, :] = (
            fixed
            + np.sin(angles) * moving[0]
            + (1 - np.cos(angles)) * moving[1]
            + angles * moving[2]
        )
        span = 1
        while span < len(self):  # products along the chain, in a few whole-array steps
            frames[..., 1 + span :, :, :] = (
                frames[..., 1:-span, :, :] @ frames[..., 1 + span :, :, :]
            )
            span *= 2
        return frames

    def tool_pose(self, joints: np.ndarray) -> np.ndarray:
        return self.frames(joints)[..., -1, :, :] @ self.tool_to_last

    def twists(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(..., J, 3) spin and drift: joint j moves a point p beyond it at spin × p + drift."""
        axes = (frames[..., 1:, :3, :3] @ self.axes[:, :, None])[..., 0]
        spin = axes * ~self.prismatic[:, None]
        return spin, axes * self.prismatic[:, None] + cross(frames[..., 1:, :3, 3], spin)

    def reach(self, points: np.ndarray, start: np.ndarray, iterations: int = 30) -> np.ndarray:
        """Joints near `start` that bring the tool to (..., 3) `points`, pointing down if it can.

        Damped least squares within the working limits. A point out of reach gives the closest pose
        found, so check the result with `tool_pose` where that matters.
        """
        joints = np.broadcast_to(start, (*points.shape[:-1], len(self))).astype(float)
        joints, leaning = self._solve(points, joints, iterations, _TILT_M)
        if leaning.any():  # a small arm cannot point down everywhere, and the place matters more
            joints[leaning] = self._solve(points[leaning], joints[leaning], iterations, 0)[0]
        return joints

    def _solve(
        self, points: np.ndarray, joints: np.ndarray, iterations: int, tilt_m: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The joints, and where the tool still leant before the last step."""
        low = np.maximum(np.minimum(joints, self.working_limits[:, 0]), self.limits[:, 0])
        high = np.minimum(np.maximum(joints, self.working_limits[:, 1]), self.limits[:, 1])
        for _ in range(iterations):
            frames = self.frames(joints)
            tool = frames[..., -1, :, :] @ self.tool_to_last
            position, pointing = tool[..., :3, 3], tool[..., :3, 2]
            error = np.concatenate([points - position, tilt_m * (DOWN - pointing)], -1)
            if np.abs(error).max() < 2e-4:
                break
            spin, drift = self.twists(frames)
            moves = cross(spin, position[..., None, :]) + drift
            moves = np.concatenate([moves, tilt_m * cross(spin, pointing[..., None, :])], -1)
            pull = moves @ error[..., None]
            free = np.where(pull[..., 0] > 0, joints < high, joints > low)[..., None]
            moves *= free  # the others make up for a joint that is against its limit
            normal = moves @ moves.swapaxes(-1, -2) + 2e-4 * np.eye(len(self))
            step = np.linalg.solve(normal, pull * free)[..., 0]
            step /= np.maximum(1, np.abs(step).max(-1, keepdims=True) / 0.3)
            joints = np.clip(joints + step, low, high)
        return joints, pointing[..., 2] > -_UPRIGHT_COS
