"""TRITON's own policy networks, kept as the reference to beat."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sim2real_env.perception.anchors import Anchors
from sim2real_env.perception.estimator import Estimate, Estimator
from sim2real_env.perception.frame_pool import FramePool
from sim2real_env.perception.networks import Residual, block
from sim2real_env.rig import Rig
from sim2real_env.rig.camera import resize
from sim2real_env.rig.states import Unknown
from sim2real_env.training import half_precision

_NEGATIVES = 20


def _residual(width: int) -> Residual:
    return Residual(block(width, width), block(width, width))


class PaperReacher(Estimator):
    """One heatmap an object, trained on the true pixel against twenty random ones."""

    def __init__(self, rig: Rig, unknown: Unknown, backdrop: np.ndarray) -> None:
        super().__init__(rig, unknown, backdrop)
        self._anchors = Anchors.of(rig, unknown)
        width, height = rig.camera.size_of_at_most(128 * 64 / 16)
        self._view = rig.camera.resized((4 * width, 4 * height))
        self.layers = nn.Sequential(
            *(block(3, 32), nn.MaxPool2d(2), block(32, 64, kernel=1), _residual(64)),
            *(nn.MaxPool2d(2), _residual(64), nn.Upsample(scale_factor=2), block(64, 32, kernel=1)),
            *(_residual(32), nn.Upsample(scale_factor=2), nn.Conv2d(32, len(rig.objects), 1)),
        )

    def forward(self, images: Tensor) -> Tensor:
        with half_precision(self.device):
            return self.layers(images - 0.5).flatten(2).float()

    def losses(
        self, pool: FramePool, progress: float, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        rows, (width, height) = pool.draw(progress, 8, rng), self._view.size
        images = np.stack([resize(pool.images[row], self._view.size) for row in rows])
        points = self._anchors.points(pool.body_poses[rows])
        pixels = (
            np.nan_to_num(self._view.project(points)[..., :2])
            .round()
            .clip(0, [width - 1, height - 1])
        )
        others = rng.integers(width * height, size=(*pixels.shape[:2], _NEGATIVES))
        choices = self.tensor(np.dstack([pixels @ [1, width], others])).long()
        scores = self(self.relit(self.pixels(images), rng)).gather(2, choices).log_softmax(2)
        return {"heatmaps": -(scores[..., 0] * self.tensor(self._view.sees(points))).mean()}

    @torch.inference_mode()
    def guess(self, image: np.ndarray) -> Estimate:
        logits = self(self.pixels(resize(image, self._view.size)[None]))[0]
        heatmaps = logits.softmax(1).view(-1, *self._view.size[::-1])
        y, x = np.divmod(logits.argmax(1).cpu().numpy(), self._view.size[0])
        points = self._view.on_plane(np.column_stack([x, y]), self._anchors.centres[:, 2])
        points[:, 2] = 0  # it has no notion of yaw
        near_peak = functional.avg_pool2d(heatmaps, 9, 1, 4, divisor_override=1).amax((1, 2))
        return Estimate(
            self.rig.states(objects=points[None]), near_peak.cpu().numpy(), heatmaps.cpu().numpy()
        )


class PaperPose(Estimator):
    """A convolutional network from the whole photo straight to joint angles."""

    def __init__(self, rig: Rig, unknown: Unknown, backdrop: np.ndarray) -> None:
        super().__init__(rig, unknown, backdrop)
        self._size = rig.camera.size_of_at_most(168 * 126)
        self.layers = nn.Sequential(
            *(block(3, 24, 2), block(24, 48, 2), block(48, 64, 2), _residual(64), block(64, 96, 2)),
            *(
                block(96, 96, 2),
                nn.AdaptiveAvgPool2d(4),
                nn.Flatten(),
                nn.Linear(96 * 16, 256),
                nn.ReLU(),
            ),
        )
        self.head = nn.Linear(256, len(rig.arm))

    def forward(self, images: Tensor) -> Tensor:
        with half_precision(self.device):
            features = self.layers(images - 0.5)
        return self.head(features.float()) + self.tensor(self.rig.joint_range.mean(1))

    def losses(
        self, pool: FramePool, progress: float, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        rows = pool.draw(progress, 24, rng)
        images = np.stack([resize(pool.images[row], self._size) for row in rows])
        residuals = self(self.relit(self.pixels(images), rng)) - self.tensor(
            pool.states.joints[rows]
        )
        return {"joints": residuals.norm(dim=1).mean()}

    @torch.inference_mode()
    def guess(self, image: np.ndarray) -> Estimate:
        """This network cannot tell when it is wrong, so it is never confident enough to deploy."""
        joints = self(self.pixels(resize(image, self._size)[None]))[0].cpu().numpy()
        return Estimate(
            self.rig.states(np.clip(joints, *self.rig.arm.limits.T)[None]), np.array(np.nan)
        )


def paper_estimator(rig: Rig, unknown: Unknown, backdrop: np.ndarray) -> Estimator:
    return (PaperReacher if unknown == "objects" else PaperPose)(rig, unknown, backdrop)
