"""CycleGAN: Zhu, Park, Isola and Efros, 2017."""

from torch import Tensor, nn

from sim2real_env.baselines.losses import least_squares_gan
from sim2real_env.baselines.methods.base import Judged, Method
from sim2real_env.baselines.networks import SceneImage, patch_gan, resnet_generator
from sim2real_env.translate.settings import Unpaired


class CycleGan(Method):
    batch, crop_share = 1, 0.9
    generator: nn.Sequential

    def learning_rates(self) -> tuple[float, list[tuple[nn.Module, float]]]:
        return 2e-4, []

    @staticmethod
    def build_generator(settings: Unpaired, labels: int, frozen: bool = False) -> nn.Sequential:
        return nn.Sequential(SceneImage(labels), resnet_generator(settings))

    def build(self) -> nn.Module:
        self._to_scene = resnet_generator(self.settings)
        self.critics = nn.ModuleList(patch_gan(self.settings) for _ in range(2))
        return nn.ModuleList([self.generator, self._to_scene, self.critics])

    def losses(self, sources: Tensor, photos: Tensor) -> tuple[dict[str, Tensor], Judged]:
        as_image, to_photo = self.generator
        scenes = as_image(sources)
        fake_scenes, fakes = self._to_scene(photos), to_photo(scenes)
        residuals = (self._to_scene(fakes) - scenes).abs() + (to_photo(fake_scenes) - photos).abs()
        return {
            "adversarial": least_squares_gan(self.critics[0](fake_scenes), True)
            + least_squares_gan(self.critics[1](fakes), True),
            "cycle": 10 * 2 * residuals.mean(),  # the paper's images span 2, where ours span 1
        }, [(scenes, fake_scenes), (photos, fakes)]
