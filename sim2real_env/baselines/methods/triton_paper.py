"""TRITON as published: Burgert, Shang, Li and Ryoo, CoRL 2022."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sim2real_env.baselines.losses import least_squares_gan
from sim2real_env.baselines.methods.base import Judged, Method
from sim2real_env.baselines.networks import Discriminator, SceneImage, conv, down, layer_norm, up
from sim2real_env.translate.losses import omega, unprojection_consistency
from sim2real_env.translate.settings import Unpaired
from sim2real_env.translate.textures import NeuralTexture, project

_LATENT = 8
_BAKED_SIZE = 256


def _encoder(channels: int, width: int) -> nn.Module:
    return nn.Sequential(*down(channels, width, 4), conv(4 * width, _LATENT, 3, relu=False))


def _decoder(channels: int, width: int) -> nn.Module:
    return nn.Sequential(conv(_LATENT, 4 * width, 3), *up(channels, width, 4, 5, layer_norm))


def _pixels(images: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1).flatten(0, 2)


class RasterTexture(nn.Module):
    """A plain grid of colours, which is the paper's ablation of the neural texture."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.randn(1, 3, size, size) * 0.1)

    def forward(self, uv: Tensor) -> Tensor:
        """(P, 2) texture coordinates to (P, 3) colours, read bilinearly."""
        found = functional.grid_sample(
            self.logits, 2 * uv[None, None] - 1, padding_mode="border", align_corners=False
        )
        return found[0, :, 0].T.sigmoid()


class Generator(nn.Module):
    """Scene to projection, then G_B(E_A(projection, scene))."""

    def __init__(self, settings: Unpaired, labels: int, baked: bool) -> None:
        super().__init__()
        width, self.as_image = settings.width or 64, SceneImage(labels)

        def texture() -> nn.Module:
            if baked or settings.ablation == "raster-texture":
                return RasterTexture(_BAKED_SIZE if baked else 128)
            return NeuralTexture(10 * torch.randn(2, 4 * width), [4 * width] * 3)

        self.textures = nn.ModuleList(
            texture() for _ in range(labels * (settings.ablation != "no-texture"))
        )
        self.channels = 6 if self.textures else 3
        self.encoder, self.decoder = _encoder(self.channels, width), _decoder(3, width)

    def dressed(self, scenes: Tensor) -> Tensor:
        """The projection, then the scene."""
        if not self.textures:
            return self.as_image(scenes)
        uvl = _pixels(scenes)
        colours = project(self.textures, uvl[:, :2], uvl[:, 2].long()).view(
            len(scenes), *scenes.shape[2:], 3
        )
        return torch.cat([colours.permute(0, 3, 1, 2), self.as_image(scenes)], 1)

    def forward(self, scenes: Tensor) -> Tensor:
        return self.decoder(self.encoder(self.dressed(scenes)))


class TritonPaper(Method):
    batch, crop_share = 5, 0.45
    generator: Generator

    def learning_rates(self) -> tuple[float, list[tuple[nn.Module, float]]]:
        return 1e-4, [(self.generator.textures, 1e-3)]

    @staticmethod
    def build_generator(settings: Unpaired, labels: int, frozen: bool = False) -> Generator:
        return Generator(settings, labels, baked=frozen)

    def build(self) -> nn.Module:
        width, channels = self.settings.width or 64, self.generator.channels
        self._photo_encoder, self._scene_decoder = _encoder(3, width), _decoder(channels, width)
        self.critics = nn.ModuleList(Discriminator(c, width, 4, scales=3) for c in (channels, 3))
        return nn.ModuleList(
            [self.generator, self._photo_encoder, self._scene_decoder, self.critics]
        )

    def rate(self, progress: float) -> float:
        return 1.0 if progress < 0.5 else 0.5

    def height_at(self, progress: float) -> float:
        return (0.57, 0.74, 1.0, 1.0)[int(4 * progress)]

    def losses(self, sources: Tensor, photos: Tensor) -> tuple[dict[str, Tensor], Judged]:
        encode_a, decode_b = self.generator.encoder, self.generator.decoder
        encode_b, decode_a = self._photo_encoder, self._scene_decoder

        def noisy(latent: Tensor) -> Tensor:
            return latent + 0.1 * torch.randn(
                latent.shape, generator=self.noise, device=self.device
            )

        a, b = self.generator.dressed(sources), photos
        latent_a, latent_b = encode_a(a), encode_b(b)
        both = noisy(torch.cat([latent_a, latent_b]))
        (same_a, fake_a), (fake_b, same_b) = decode_a(both).chunk(2), decode_b(both).chunk(2)
        back_a, back_b = encode_b(fake_b), encode_a(fake_a)
        fooled = [
            least_squares_gan(c(fake), True)
            for c, fake in zip(self.critics, (fake_a, fake_b), strict=True)
        ]
        # The scene is the target here, so the textures must not move to make it easier.
        losses = {
            "adversarial": fooled[0] + fooled[1],
            "autoencoding": 10 * (omega(same_a, a.detach()) + omega(same_b, b)),
            "cycle": 10
            * (omega(decode_a(noisy(back_a)), a.detach()) + omega(decode_b(noisy(back_b)), b)),
            "content": omega(back_a, latent_a) + omega(back_b, latent_b),
        }
        if self.settings.ablation in ("none", "raster-texture"):
            frames = torch.arange(len(a), device=self.device).repeat_interleave(a[0, 0].numel())
            losses["consistency"] = 20 * unprojection_consistency(
                _pixels(fake_b), _pixels(sources), frames
            )
            losses["realism"] = 2 * omega(a[:, :3], fake_b)
        return losses, [(a, fake_a), (b, fake_b)]

    @torch.no_grad()
    def frozen(self) -> Generator:
        baked = self.build_generator(self.settings, self.labels, frozen=True).to(self.device)
        baked.encoder, baked.decoder = self.generator.encoder, self.generator.decoder
        centres = (torch.arange(_BAKED_SIZE, device=self.device) + 0.5) / _BAKED_SIZE
        grid = torch.cartesian_prod(centres, centres).flip(1)
        for raster, texture in zip(
            baked.textures.parameters(), self.generator.textures, strict=True
        ):
            raster.copy_(texture(grid).logit(1e-4).T.reshape(raster.shape))
        return baked
