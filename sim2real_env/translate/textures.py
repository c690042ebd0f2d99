"""Learnable textures, one for each label."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def perceptron(*widths: int) -> nn.Sequential:
    layers = [m for pair in itertools.pairwise(widths) for m in (nn.Linear(*pair), nn.ReLU(True))]
    return nn.Sequential(*layers[:-1])


class NeuralTexture(nn.Module):
    """TRITON's neural neural texture: Fourier features of a place feed a perceptron."""

    frequencies: Tensor

    def __init__(self, frequencies: Tensor, hidden: Sequence[int], channels: int = 3) -> None:
        """`frequencies` is (dimensions, count), in cycles per unit."""
        super().__init__()
        self.register_buffer("frequencies", frequencies)
        self.layers = perceptron(2 * frequencies.shape[1], *hidden, channels)

    def forward(self, places: Tensor) -> Tensor:
        with torch.autocast(places.device.type, enabled=False):  # phases need full precision
            phases = places @ (2 * torch.pi * self.frequencies)
        return self.layers(torch.cat([phases.sin(), phases.cos()], -1)).float().sigmoid()


def project(textures: Sequence[nn.Module] | nn.ModuleList, places: Tensor, which: Tensor) -> Tensor:
    """Projection: for each of P pixels, texture `which` at its place."""
    order = which.argsort()
    counts = torch.bincount(which, minlength=len(textures)).tolist()
    pieces = zip(textures, places[order].split(counts), strict=True)
    # A CPU compiles and keeps a kernel for each new matrix size, so sizes are rounded up.
    values = torch.cat(
        [
            texture(functional.pad(piece, (0, 0, 0, -len(piece) % 128)))[: len(piece)]
            for texture, piece in pieces
            if len(piece)
        ]
    )
    return torch.empty_like(values).index_copy(0, order, values)
