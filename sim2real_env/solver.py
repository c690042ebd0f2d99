"""The one Gauss-Newton solver, for inverse kinematics, estimation, fitting and calibration."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

X = TypeVar("X")


@functools.lru_cache
def _diagonal(value: float, size: int) -> np.ndarray:
    """Kept, because each step of an environment solves inverse kinematics."""
    return value * np.eye(size)


class NormalEquations(NamedTuple):
    """Leading axes are a batch of separate problems."""

    hessian: np.ndarray  # (..., D, D) Gauss-Newton's approximation, JᵀWJ
    gradient: np.ndarray  # (..., D) JᵀWr, which points downhill

    @classmethod
    def of(
        cls, jacobian: np.ndarray, residuals: np.ndarray, weights: np.ndarray | None = None
    ) -> "NormalEquations":
        """From a (..., D, R) Jacobian of the model, and (..., R) measurements less the model."""
        weighted = jacobian if weights is None else jacobian * weights[..., None, :]
        return cls(weighted @ jacobian.mT, (weighted @ residuals[..., None])[..., 0])

    def step(self, damping: float = 0.0, max_step: float = np.inf) -> np.ndarray:
        """The (..., D) damped solution, shortened so that no entry is over `max_step`."""
        hessian = self.hessian + _diagonal(damping, self.gradient.shape[-1])
        step = np.linalg.solve(hessian, self.gradient[..., None])[..., 0]
        return step / np.maximum(1, np.abs(step).max(-1, keepdims=True, initial=0) / max_step)

    def eliminated(self, count: int, damping: float) -> "NormalEquations":
        """The Schur complement: what is left for the rest once the first `count` have adjusted."""
        both = np.concatenate([self.hessian[..., count:], self.gradient[..., None]], -1)
        first = self.hessian[..., :count, :count] + damping * np.eye(count)
        adjusted = np.linalg.solve(first, both[..., :count, :])
        left = both[..., count:, :] - self.hessian[..., count:, :count] @ adjusted
        return NormalEquations(left[..., :-1], left[..., -1])


def gauss_newton(
    start: X,
    linearise: Callable[[X, int], NormalEquations | None],
    update: Callable[[X, np.ndarray], X],
    iterations: int,
    damping: float = 0.0,
    max_step: float = np.inf,
    cost: Callable[[X], float] | None = None,
) -> X:
    """Damped Gauss-Newton. `linearise` also gets the iteration, and may return None to stop.

    With `cost`, it stops before any step that would raise that.
    """
    current, lowest = start, cost(start) if cost else 0.0
    for iteration in range(iterations):
        if (equations := linearise(current, iteration)) is None:
            break
        trial = update(current, equations.step(damping, max_step))
        if cost is not None:
            if (found := cost(trial)) >= lowest:
                break
            lowest = found
        current = trial
    return current
