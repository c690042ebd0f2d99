"""A paired fit whose textures start from an older translator's."""

from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sim2real_env.render import Appearance
from sim2real_env.rig.surface import TEXTURE_SIZE, Surface
from sim2real_env.translate import TextureTranslator
from sim2real_env.translate.paired import PairedFit
from sim2real_env.translate.textures import NeuralTexture

_MOST_VOXELS = 128  # along a part's longest side


class _Corrected(nn.Module):
    """An old baked texture, with a learned correction to its logits that starts at nothing.

    Textures are asked for by 3-D point, so the old texels are splatted into a grid of voxels.
    """

    voxels: Tensor
    low: Tensor
    sides: Tensor

    def __init__(self, correction: NeuralTexture, texture: np.ndarray, surface: Surface) -> None:
        super().__init__()
        self.correction = correction
        for parameter in correction.layers[-1].parameters():
            nn.init.zeros_(parameter)
        points, inside = surface.texel_points(len(texture))
        texel_m = np.median(np.linalg.norm(np.diff(points, axis=0), axis=-1)[inside[1:]])
        points, values = points[inside], (texture[inside] + 0.5) / 256
        voxel_m = max(texel_m, np.ptp(points, axis=0).max() / _MOST_VOXELS)
        low = points.min(0) - voxel_m
        cells = ((points - low) / voxel_m).round().astype(int)
        sums = np.zeros((*(cells.max(0)[::-1] + 2), 5), np.float32)
        sums[:] = 1e-4 * np.append(values.mean(0), 1)  # for a point that no texel is near
        np.add.at(sums, tuple(cells.T[::-1]), np.column_stack([values, np.ones(len(values))]))
        fixed = {
            "voxels": sums.transpose(3, 0, 1, 2),
            "low": low,
            "sides": (cells.max(0) + 1) * voxel_m,
        }
        for name, value in fixed.items():
            self.register_buffer(name, torch.tensor(value, dtype=torch.float32), persistent=False)

    def forward(self, places: Tensor) -> Tensor:
        with torch.autocast(places.device.type, enabled=False):
            grid = (2 * (places - self.low) / self.sides - 1).reshape(1, 1, 1, -1, 3)
            sums = functional.grid_sample(self.voxels[None], grid, "bilinear", "border", True)
            sums = sums.reshape(5, -1).T.reshape(*places.shape[:-1], 5)
        old = sums[..., :4] / sums[..., 4:]
        return (old.logit(0.01) + self.correction(places).logit(1e-4)).sigmoid()


class InheritingFit(PairedFit):
    def inherit(self, old: TextureTranslator, parts: dict[int, int]) -> None:
        """Call before training. `parts` gives the old index of each part that `old` knows."""
        appearance, model = old.appearance, self.model
        assert appearance.textures is not None and appearance.light is not None
        self._textures = {index: appearance.textures[was] for index, was in parts.items()}
        covered = old.record.get("coverage")
        self._coverage = {} if covered is None else {i: covered[was] for i, was in parts.items()}
        for index in {model.materials[index] for index in parts}:
            correction = model.textures[index]
            assert isinstance(correction, NeuralTexture)
            model.textures[index] = _Corrected(
                correction, self._textures[index], self.rig.parts[index].surface
            ).to(self.device)
        # The old textures' fourth channel means something only to the old light network.
        layers = [layer for layer in model.light if isinstance(layer, nn.Linear)]
        for layer, (weight, bias) in zip(layers, appearance.light, strict=True):
            layer.weight.data.copy_(torch.tensor(weight))
            layer.bias.data.copy_(torch.tensor(bias))

    def coverage(self) -> np.ndarray:
        coverage = super().coverage()
        for index, old in self._coverage.items():
            coverage[index] = np.maximum(coverage[index], old)
        return coverage

    @torch.no_grad()
    def appearance(self, size: int = TEXTURE_SIZE) -> Appearance:
        """Surface that no new photo shows keeps its old texture."""
        appearance = super().appearance(size)
        assert appearance.textures is not None
        textures = appearance.textures.copy()
        for index, old in self._textures.items():
            points, _, seen = self._atlas(index, size)
            shown, texture = seen > 0, self.model.textures[self.model.materials[index]]
            textures[index] = cv2.resize(old, (size, size), interpolation=cv2.INTER_AREA)
            if shown.any():
                before = textures[index, shown]
                after = 255 * texture(points[torch.from_numpy(shown)]).cpu().numpy()
                textures[index, shown] = (before + seen[shown, None] * (after - before)).round()
        return replace(appearance, textures=textures)
