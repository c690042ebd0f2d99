"""Kinematics of a serial arm, batched in NumPy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sim2real_env.solver import NormalEquations, gauss_newton

DOWN = np.array([0.0, 0.0, -1.0])
_MARGIN_RAD = 0.11
_TILT_M = 0.1  # a radian of tilt costs as much as this distance
_UPRIGHT_COS = np.cos(np.radians(1))
_IDENTITY = np.eye(4)
_PLACE = np.array([[1.0], [0.0], [0.0]])  # keeps a place, and drops the directions under it
_LEVI_CIVITA = np.cross(np.eye(3)[:, None], np.eye(3)).reshape(9, 3)


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`np.cross` without its per-call overhead, which dominates on small arrays."""
    products = a[..., :, None] * b[..., None, :]
    return products.reshape(*products.shape[:-2], 9) @ _LEVI_CIVITA


@dataclass(frozen=True, eq=False)
class Arm:
    """J moving joints from the base to the flange. Body 0 is the base; body j follows joint j."""

    origins: np.ndarray  # (J, 4, 4) each joint's frame in the one before, at zero
    axes: np.ndarray  # (J, 3) unit, in the joint's own frame
    prismatic: np.ndarray  # (J,) bool
    limits: np.ndarray  # (J, 2) radians, or metres where prismatic
    efforts: np.ndarray  # (J,) N·m or N
    masses_kg: np.ndarray  # (J,) of all that moves with each body
    tool_to_last: np.ndarray  # (4, 4) the tool point in body J's frame, z out of the flange
    names: tuple[str, ...] = ()  # of the joints, as the URDF has them; older files lack them

    def __len__(self) -> int:
        return len(self.axes)

    @cached_property
    def working_limits(self) -> np.ndarray:
        """(J, 2) short of the limits, by more than the guard keeps a real arm from them."""
        margin = np.minimum(_MARGIN_RAD * ~self.prismatic, np.ptp(self.limits, axis=1) / 4)
        return self.limits + margin[:, None] * [1, -1]

    @cached_property
    def _terms(self) -> np.ndarray:
        """(J, 4, 16): a joint's transform is these weighted by sin q, cos q, q and 1."""
        terms = np.zeros((len(self), 4, 4, 4))
        turn = np.cross(np.eye(3), (self.axes * ~self.prismatic[:, None])[:, None])
        terms[:, 0, :3, :3] = turn
        terms[:, 1, :3, :3] = -turn @ turn
        terms[:, 2, :3, 3] = self.axes * self.prismatic[:, None]
        terms[:, 3] = np.eye(4) - terms[:, 1]
        return (self.origins[:, None] @ terms).reshape(len(self), 4, 16)

    def forward_kinematics(self, joints: np.ndarray) -> np.ndarray:
        """(..., J) joint positions to (..., J + 1, 4, 4) body-to-base transforms."""
        weights = np.ones((*joints.shape, 1, 4))
        np.sin(joints, out=weights[..., 0, 0])
        np.cos(joints, out=weights[..., 0, 1])
        weights[..., 0, 2] = joints
        poses = np.empty((*joints.shape[:-1], len(self.axes) + 1, 4, 4))
        poses[..., 0, :, :] = _IDENTITY
        chain = poses[..., 1:, :, :]
        chain[:] = (weights @ self._terms).reshape(chain.shape)
        span = 1
        while span < len(self.axes):  # products along the chain, in a few whole-array steps
            chain[..., span:, :, :] = chain[..., :-span, :, :] @ chain[..., span:, :, :]
            span *= 2
        return poses

    def tool_pose(self, joints: np.ndarray) -> np.ndarray:
        return self.forward_kinematics(joints)[..., -1, :, :] @ self.tool_to_last

    def twists(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(..., J, 3) spin and drift: joint j moves a point p beyond it at spin × p + drift."""
        axes = (poses[..., 1:, :3, :3] @ self.axes[:, :, None])[..., 0]
        spin = axes * ~self.prismatic[:, None]
        return spin, axes * self.prismatic[:, None] + cross(poses[..., 1:, :3, 3], spin)

    def inverse_kinematics(
        self,
        points: np.ndarray,
        start: np.ndarray,
        iterations: int = 30,
        rotations: np.ndarray | None = None,
    ) -> np.ndarray:
        """Joints near `start` that bring the tool to (..., 3) `points`, pointing down if it can.

        With (..., 3, 3) `rotations`, the tool takes those instead. Damped least squares within the
        working limits. A point out of reach gives the closest pose found, so check the result with
        `tool_pose` where that matters.
        """
        joints = start + np.zeros((*points.shape[:-1], 1))
        if rotations is not None:
            return self._solve(points, rotations.mT[..., ::-2, :], joints, iterations, _TILT_M)[0]
        joints, leaning = self._solve(points, DOWN[None], joints, iterations, _TILT_M)
        if leaning.any():  # a small arm cannot point down everywhere, and the place matters more
            joints[leaning] = self._solve(
                points[leaning], DOWN[None], joints[leaning], iterations, 0
            )[0]
        return joints

    def _solve(
        self,
        points: np.ndarray,
        directions: np.ndarray,
        joints: np.ndarray,
        iterations: int,
        tilt_m: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The joints, and where the tool still leant before the last step.

        `directions` are (..., 1 or 2, 3): where the tool's z axis should point, then its x axis.
        Each environment step runs this, so it is written to make few NumPy calls.
        """
        (lowest, highest), (low, high) = self.limits.T, self.working_limits.T
        low = np.maximum(np.minimum(joints, low), lowest)
        high = np.minimum(np.maximum(joints, high), highest)
        rows = 1 + directions.shape[-2]
        wanted = np.empty((*points.shape[:-1], rows, 3))  # the tool's place, and its directions
        wanted[..., 0, :], wanted[..., 1:, :] = points, tilt_m * directions
        on_tool, place = (self._on_tool * [[1], [tilt_m], [tilt_m]])[:rows], _PLACE[:rows]
        poses = np.empty(0)

        def linearise(joints: np.ndarray, _: int) -> NormalEquations | None:
            nonlocal poses
            poses = self.forward_kinematics(joints)
            tool = on_tool @ poses[..., -1, :3, :].mT
            residuals = (wanted - tool).reshape(*points.shape[:-1], 3 * rows, 1)
            if np.abs(residuals).max() < 2e-4:
                return None
            axes = self.axes[:, None] @ poses[..., 1:, :3, :3].mT
            jacobian = cross(axes, tool[..., None, :, :] - poses[..., 1:, None, :3, 3] * place)
            if self._slides:
                jacobian = np.where(self.prismatic[:, None, None], axes * place, jacobian)
            jacobian = jacobian.reshape(*joints.shape, 3 * rows)
            gradient = (jacobian @ residuals)[..., 0]
            free = np.where(gradient > 0, joints < high, joints > low)
            jacobian *= free[..., None]  # the others make up for a joint that is against its limit
            return NormalEquations(jacobian @ jacobian.mT, gradient * free)

        def update(joints: np.ndarray, step: np.ndarray) -> np.ndarray:
            return np.minimum(np.maximum(joints + step, low), high)

        joints = gauss_newton(joints, linearise, update, iterations, damping=2e-4, max_step=0.3)
        return joints, poses[..., -1, 2, :] @ self.tool_to_last[:, 2] > -_UPRIGHT_COS

    @cached_property
    def _on_tool(self) -> np.ndarray:
        """(3, 4) the tool's point, z axis and x axis in the last body's frame."""
        return self.tool_to_last.T[[3, 2, 0]]

    @cached_property
    def _slides(self) -> bool:
        return bool(self.prismatic.any())
