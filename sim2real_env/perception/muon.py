"""Muon: momentum whose matrices are made orthogonal before each step.

torch's own takes no convolutions, and insists on bfloat16, which most laptops only emulate.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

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


def optimisers_for(model: nn.Module) -> list[torch.optim.Optimizer]:
    """Muon for the hidden layers' matrices, and Adam for the rest."""
    hidden = [
        layer.weight
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Conv2d | nn.Linear) and not name.endswith(("head", "place"))
    ]
    rest = [weight for weight in model.parameters() if all(weight is not w for w in hidden)]
    return [Muon(hidden, 0.012, 0.05), torch.optim.Adam(rest, 2e-3, fused=True)]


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
