"""CASNet: Sol et al., "Sim-to-Real Domain Adaptation for Deformation Classification"."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sim2real_env.baselines.losses import gram, hinge_gan
from sim2real_env.baselines.methods.base import Judged, Method, accelerated
from sim2real_env.baselines.networks import (
    Centre,
    ResidualBlock,
    ToImage,
    conv,
    patch_gan,
    spectrally_normed,
)
from sim2real_env.baselines.vgg import Vgg
from sim2real_env.rig.camera import resize
from sim2real_env.translate.backdrop import spread
from sim2real_env.translate.settings import Unpaired

_REFERENCES = 4  # photos that a frozen translator takes its styles from
_STYLE_LAYERS, _CONTENT_LAYER = ("1_1", "2_1", "3_1", "4_1"), "4_2"

Parts = tuple[Tensor, Tensor]
"""Content and style."""


class Generator(nn.Module):
    references: Tensor

    def __init__(self, width: int, height: int) -> None:
        super().__init__()
        wide = 2 * width

        def blocks() -> list[nn.Module]:
            return [ResidualBlock(width) for _ in range(3)]

        self.encoder = nn.Sequential(
            Centre(), conv(3, width, 4, 2, None), *blocks(), conv(width, wide, 3, norm=None)
        )
        self.separator = nn.Sequential(*(conv(wide, wide, 3, norm=None) for _ in range(3)))
        self.decoder = nn.Sequential(
            conv(wide, width, 3, norm=None),
            *blocks(),
            nn.Upsample(scale_factor=2),
            conv(width, 3, 3, norm=None, relu=False),
            ToImage(),
        )
        self.scales = nn.Parameter(torch.ones(2, wide, 1, 1))  # of content, into each domain
        self.register_buffer("references", torch.zeros(_REFERENCES, 3, height, 2 * height))
        self._referred: dict[torch.Size, Parts] = {}

    def separate(self, images: Tensor) -> Parts:
        features = self.encoder(images)
        style = self.separator(features)
        return features - style, style

    def restyled(self, content: Tensor, others: Parts, domain: int) -> Parts:
        """Scaled content, with a mix of the styles of those `others` that it is most like."""
        ours, theirs = (functional.normalize(c.flatten(1).float()) for c in (content, others[0]))
        mix = (10 * ours @ theirs.T).softmax(1)
        return content * self.scales[domain], torch.einsum("nm,mchw->nchw", mix, others[1])

    def train(self, mode: bool = True) -> "Generator":
        self._referred.clear()
        return super().train(mode)

    def forward(self, renders: Tensor) -> Tensor:
        if (size := renders.shape[2:]) not in self._referred:
            photos = functional.interpolate(self.references, size, mode="bilinear")
            self._referred[size] = self.separate(photos)
        content, style = self.restyled(self.separate(renders)[0], self._referred[size], 1)
        return self.decoder(content + style)


class CasNet(Method):
    batch, crop_share, reads_renders = 2, 0.8, True
    gpu_width, gpu_steps = 32, 2000
    generator: Generator

    def learning_rates(self) -> tuple[float, list[tuple[nn.Module, float]]]:
        return 1e-3, []

    @staticmethod
    def build_generator(settings: Unpaired, labels: int, frozen: bool = False) -> nn.Module:
        return spectrally_normed(Generator(settings.width or 32, settings.height or 64))

    def build(self) -> nn.Module:
        references = self.generator.references
        photos = [self.photos[index] for index in spread(len(self.photos), _REFERENCES)]
        small = np.stack([resize(p, (references.shape[3], references.shape[2])) for p in photos])
        chosen = torch.from_numpy(small)[torch.arange(_REFERENCES) % len(photos)]
        references.copy_(chosen.permute(0, 3, 1, 2) / 255)
        # Images from -1 to 1. At ImageNet's scale, the style loss drowns all others.
        self._vgg = accelerated(Vgg(self.settings.backbone, [[0.5], [0.5]]).to(self.device))
        self.critics = nn.ModuleList(
            spectrally_normed(patch_gan(self.settings, norm=None)) for _ in range(2)
        )
        return nn.ModuleList([self.generator, self.critics])

    def losses(self, sources: Tensor, photos: Tensor) -> tuple[dict[str, Tensor], Judged]:
        net, images, layers = self.generator, torch.cat([sources, photos]), len(_STYLE_LAYERS)
        content, style = net.separate(images)
        of_sources, of_photos = zip(content.chunk(2), style.chunk(2), strict=True)
        crossed = (
            net.restyled(of_sources[0], of_photos, 1),
            net.restyled(of_photos[0], of_sources, 0),
        )
        new_content, new_style = (torch.cat(pair) for pair in zip(*crossed, strict=True))
        same, fakes = net.decoder(torch.cat([content + style, new_content + new_style])).chunk(2)
        content_again, style_again = net.separate(fakes)
        with torch.no_grad():
            real = self._vgg(images, (*_STYLE_LAYERS, _CONTENT_LAYER))
        seen = self._vgg(fakes, (*_STYLE_LAYERS, _CONTENT_LAYER))
        styles = [
            functional.mse_loss(gram(ours), gram(theirs).roll(len(sources), 0))
            for ours, theirs in zip(seen[:layers], real, strict=False)
        ]
        fake_photos, fake_sources = fakes.chunk(2)
        scores = [*self.critics[0](fake_sources), *self.critics[1](fake_photos)]
        # Each term is a mean over both domains, so twice it is their sum. The paper's images span
        # 2, where ours span 1.
        return {
            "reconstruction": 2 * 5 * 2 * functional.l1_loss(same, images),
            "consistency": 2 * functional.l1_loss(content_again, new_content)
            + 2 * functional.l1_loss(style_again, new_style),
            "content": 2 * 2 * functional.mse_loss(seen[-1], real[-1]),
            "style": 2 * 4e4 * torch.stack(styles).sum(),
            "adversarial": -(scores[0].mean() + scores[1].mean()),
        }, [(sources, fake_sources), (photos, fake_photos)]

    def critic_loss(self, real: list[Tensor], fake: list[Tensor]) -> Tensor:
        return hinge_gan(real, True) + hinge_gan(fake, False)
