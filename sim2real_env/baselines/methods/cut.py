"""CUT, contrastive unpaired translation: Park, Efros, Zhang and Zhu, 2020."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sim2real_env.baselines.losses import least_squares_gan, patch_nce
from sim2real_env.baselines.methods.base import Judged, Method
from sim2real_env.baselines.methods.cyclegan import CycleGan
from sim2real_env.baselines.networks import patch_gan
from sim2real_env.translate.textures import perceptron

_TAPS = (0, 2, 3, 4, 8)  # the input, both downsamplings, and residual blocks 1 and 5
_POSITIONS, _HEAD_WIDTH = 256, 256


class Cut(Method):
    batch, crop_share = CycleGan.batch, CycleGan.crop_share
    build_generator = staticmethod(CycleGan.build_generator)
    generator: nn.Sequential

    def learning_rates(self) -> tuple[float, list[tuple[nn.Module, float]]]:
        return 2e-4, []

    def build(self) -> nn.Module:
        widths = [tap.shape[1] for tap in self._run(torch.zeros(1, 3, 16, 16), whole=False)]
        self._heads = nn.ModuleList(perceptron(w, _HEAD_WIDTH, _HEAD_WIDTH) for w in widths)
        self.critics = nn.ModuleList([patch_gan(self.settings)])
        return nn.ModuleList([self.generator, self._heads, self.critics])

    def _run(self, images: Tensor, whole: bool) -> list[Tensor]:
        """The tapped layers' features and, if `whole`, the generator's output after them."""
        outputs = [images]
        for layer in list(self.generator[1].children())[: None if whole else _TAPS[-1] + 1]:
            outputs.append(layer(outputs[-1]))
        return [outputs[index + 1] for index in _TAPS] + outputs[-1:] * whole

    def losses(self, sources: Tensor, photos: Tensor) -> tuple[dict[str, Tensor], Judged]:
        *keys, outputs = self._run(torch.cat([self.generator[0](sources), photos]), whole=True)
        contrasts = []
        for head, *pair in zip(self._heads, self._run(outputs, whole=False), keys, strict=True):
            count = pair[0][0, 0].numel()
            at = torch.randperm(count, generator=self.noise, device=self.device)[:_POSITIONS]
            features = (head(each.flatten(2).mT[:, at]).float() for each in pair)
            query, key = (functional.normalize(each, dim=-1) for each in features)
            contrasts.append(patch_nce(query, key))
        of_scenes, of_photos = torch.stack(contrasts).mean(0).chunk(2)
        fakes = outputs[: len(sources)]
        return {
            "adversarial": least_squares_gan(self.critics[0](fakes), True),
            "contrast": 0.5 * of_scenes.mean(),
            "identity": 0.5 * of_photos.mean(),
        }, [(photos, fakes)]
