"""Network blocks that the unpaired methods share. Images are (N, C, H, W) in [0, 1]."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from sim2real_env.translate.settings import Unpaired

Norm = Callable[[int], nn.Module] | None


class InstanceNorm(nn.GroupNorm):
    """torch's own has a wrong gradient for one channels-last image. A group norm is right, but
    ten times slower in that layout, which is the one that convolutions are fastest in."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, affine=False)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.contiguous()).contiguous(memory_format=torch.channels_last)


def layer_norm(channels: int) -> nn.Module:
    return nn.GroupNorm(1, channels)


def conv(
    inputs: int,
    outputs: int,
    kernel: int,
    stride: int = 1,
    norm: Norm = InstanceNorm,
    relu: bool = True,
) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, padding_mode="reflect")
    return nn.Sequential(layer, *([norm(outputs)] if norm else []), *([nn.ReLU()] if relu else []))


class ResidualBlock(nn.Module):
    def __init__(self, width: int, norm: Norm = InstanceNorm) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            conv(width, width, 3, norm=norm), conv(width, width, 3, norm=norm, relu=False)
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layers(features)


class Centre(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return 2 * images - 1


class ToImage(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return (features.float().tanh() + 1) / 2


def down(channels: int, width: int, blocks: int) -> list[nn.Module]:
    """To a quarter of the size and four times `width`."""
    layers = [
        Centre(),
        conv(channels, width, 7),
        conv(width, 2 * width, 4, 2),
        conv(2 * width, 4 * width, 4, 2),
    ]
    return [*layers, *(ResidualBlock(4 * width) for _ in range(blocks))]


def up(channels: int, width: int, blocks: int, kernel: int, norm: Norm) -> list[nn.Module]:
    """The way back from `down`."""
    layers: list[nn.Module] = [ResidualBlock(4 * width) for _ in range(blocks)]
    for wide in (4 * width, 2 * width):
        layers += [nn.Upsample(scale_factor=2), conv(wide, wide // 2, kernel, norm=norm)]
    return [*layers, conv(width, channels, 7, norm=None, relu=False), ToImage()]


class Discriminator(nn.Module):
    """Scores for patches, at each of `scales` halvings of the image."""

    def __init__(
        self, channels: int, width: int, layers: int, scales: int = 1, norm: Norm = None
    ) -> None:
        super().__init__()
        self.scales = nn.ModuleList()
        for _ in range(scales):
            stack: list[nn.Module] = [Centre()]
            for depth in range(layers):
                inputs, outputs = width << depth >> 1 if depth else channels, width << depth
                stack += [
                    conv(inputs, outputs, 4, 2, norm if depth else None, relu=False),
                    nn.LeakyReLU(0.2),
                ]
            self.scales.append(nn.Sequential(*stack, nn.Conv2d(width << layers >> 1, 1, 1)))

    def forward(self, images: Tensor) -> list[Tensor]:
        scores = []
        for scale in self.scales:
            scores.append(scale(images).float())
            images = functional.avg_pool2d(images, 3, 2, 1, count_include_pad=False)
        return scores


def resnet_generator(settings: Unpaired) -> nn.Sequential:
    """CycleGAN's and CUT's, with six residual blocks for small images and nine for large."""
    width, blocks = settings.width or 64, 6 if (settings.height or 0) < 256 else 9
    return nn.Sequential(*down(3, width, blocks), *up(3, width, 0, 3, InstanceNorm))


def patch_gan(settings: Unpaired, norm: Norm = InstanceNorm) -> Discriminator:
    return Discriminator(3, settings.width or 64, 4, norm=norm)


def spectrally_normed(network: nn.Module) -> nn.Module:
    for layer in list(network.modules()):
        if isinstance(layer, nn.Conv2d):
            nn.utils.parametrizations.spectral_norm(layer)
    return network


class SceneImage(nn.Module):
    """UVL with its label channel scaled into [0, 1]."""

    def __init__(self, labels: int) -> None:
        super().__init__()
        self.highest = max(labels - 1, 1)

    def forward(self, scenes: Tensor) -> Tensor:
        return torch.cat([scenes[:, :2], scenes[:, 2:] / self.highest], 1)
