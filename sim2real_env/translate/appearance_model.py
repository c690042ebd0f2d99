"""The textures, the light network and the lens, as weights that a paired fit learns."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sim2real_env.render.painter import MAX_BLUR
from sim2real_env.render.shading import FLOOR_FEATURES, SURFACE_FEATURES
from sim2real_env.training import half_precision
from sim2real_env.translate.textures import NeuralTexture, perceptron, project

_FREQUENCIES = 96


class AppearanceModel(nn.Module):
    """What `paint.frag` computes, in a form that can learn.

    A texture reads the 3-D point that a (u, v) names rather than the (u, v) itself, so that it has
    no seams and its detail is even across the atlas.
    """

    def __init__(self, pixel_m: list[float], materials: list[int], cameras: int) -> None:
        """`pixel_m` is the size of a pixel on each part, which bounds the detail to be had.

        Each part has the texture of the part that `materials` names for it.
        """
        super().__init__()
        self.materials = materials
        self.textures = nn.ModuleList()
        for size in pixel_m:
            cycles = torch.linspace(0.02, 1, _FREQUENCIES) ** 2 * 0.4 / size
            directions = functional.normalize(torch.randn(3, _FREQUENCIES), dim=0)
            self.textures.append(NeuralTexture(directions * cycles, (64, 64), channels=4))
        self.light = perceptron(SURFACE_FEATURES + 4, 16, 16, 8)
        for parameter in self.light[-1].parameters():
            nn.init.zeros_(parameter)
        self.shading = nn.Parameter(torch.zeros(0, 4))  # each photo's gain on parts, as in a light
        self.lens = nn.Parameter(torch.zeros(cameras, 2))
        self.floor_tint = nn.Parameter(torch.zeros(cameras, FLOOR_FEATURES, 3))
        self.log_gains = nn.Parameter(torch.zeros(cameras - 1, 3))  # the first camera's is 0

    @property
    def gains(self) -> Tensor:
        return functional.pad(self.log_gains, (0, 0, 1, 0)).exp()

    @property
    def blur(self) -> Tensor:
        return MAX_BLUR * (2 * self.lens[:, 0]).sigmoid()

    @property
    def optical(self) -> Tensor:
        return (4 * self.lens[:, 1]).sigmoid()

    def forward(self, points: Tensor, labels: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """Each pixel's texture colour, and its colour once lit."""
        with half_precision(points.device):
            texels = project(self.textures, points, labels.new_tensor(self.materials)[labels - 1])
        lit = self.light(torch.cat([features, 2 * texels - 1], 1))
        return texels[:, :3], texels[:, :3] * (1 + lit[:, :3]) + lit[:, 4:7]
