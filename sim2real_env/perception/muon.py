"""Muon: momentum whose matrices are made orthogonal before each step.

torch's own takes no convolutions, and insists on bfloat16, which most laptops only emulate.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from sim2real_env.training import half_precision


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[Tensor], lr: float, decay: float) -> None:
        super().__init__(weights, {"lr": lr, "decay": decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                state = self.state[weight]
                if "momentum" not in state:
                    state["momentum"] = torch.zeros_like(weight)
                ahead = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 0.1), 0.9)
                step = _orthogonal(ahead.reshape(len(weight), -1)).reshape(weight.shape)
                weight.mul_(1 - group["lr"] * group["decay"]).sub_(step, alpha=group["lr"])


def _orthogonal(matrix: Tensor) -> Tensor:
    """A few Newton-Schulz steps, which bring every singular value near 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    with half_precision(matrix.device):
        for _ in range(4):
            gram = matrix @ matrix.T
            polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
            matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
