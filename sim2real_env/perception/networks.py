"""The two small networks behind both policies."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sim2real_env.training import half_precision

CROP = 64


def block(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(True))


class Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


def _against(images: Tensor, backdrops: Tensor) -> Tensor:
    return torch.cat([images - 0.5, 2 * (images - backdrops)], 1)


class HeatmapNet(nn.Module):
    """The coarse stage: for each anchor, logits and log depth at a quarter of the input's size."""

    def __init__(self, anchors: int) -> None:
        super().__init__()
        self.to_quarter = nn.Sequential(block(6, 16, 2, 4), block(16, 32, 2, 4))
        self.to_eighth = nn.Sequential(block(32, 48, 2), Residual(block(48, 48)))
        self.to_sixteenth = nn.Sequential(
            block(48, 96, 2), Residual(block(96, 96)), Residual(block(96, 96)), block(96, 48, 1, 1)
        )
        self.at_eighth, self.at_quarter = block(48, 32), block(32, 32)
        self.head = nn.Conv2d(32, 2 * anchors, 1)
        nn.init.zeros_(self.head.weight)

    def forward(self, images: Tensor, backdrops: Tensor) -> tuple[Tensor, Tensor]:
        def onto(coarse: Tensor, fine: Tensor) -> Tensor:
            return fine + functional.interpolate(coarse, fine.shape[2:])

        with half_precision(images.device):
            quarter = self.to_quarter(_against(images, backdrops))
            eighth = self.to_eighth(quarter)
            eighth = self.at_eighth(onto(self.to_sixteenth(eighth), eighth))
            features = self.at_quarter(onto(eighth, quarter))
        logits, log_depths = self.head(features.float()).chunk(2, 1)
        return 3 * logits - 6, log_depths


class CropNet(nn.Module):
    """The fine stage: numbers from a crop around one anchor, with a head for each anchor."""

    def __init__(self, anchors: int, outputs: int, width: int = 256) -> None:
        super().__init__()
        self.stem = nn.Sequential(block(6, 32, 4, 6), Residual(block(32, 32)))
        self.which = nn.Embedding(anchors, 32)
        self.trunk = nn.Sequential(
            block(32, 64, 2),
            Residual(block(64, 64)),
            Residual(block(64, 64)),
            block(64, 96, 2),
            Residual(block(96, 96)),
        )
        self.gather = nn.Linear(96 * (CROP // 16) ** 2, width, bias=False)
        self.place = nn.Linear(3 + anchors, width)
        self.mix = nn.Sequential(
            nn.BatchNorm1d(width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()
        )
        self.head = nn.Linear(width, anchors * outputs)
        nn.init.normal_(self.which.weight, std=0.3)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, crops: Tensor, backdrops: Tensor, anchors: Tensor, places: Tensor) -> Tensor:
        """`places` is (N, 3): where each crop was cut, and how large."""
        count = self.which.num_embeddings
        with half_precision(crops.device):
            features = self.stem(_against(crops, backdrops))
            features = self.trunk(
                features + self.which(anchors)[..., None, None].to(features.dtype)
            )
            gathered = self.gather(features.permute(0, 2, 3, 1).flatten(1))
        context = self.place(torch.cat([places, functional.one_hot(anchors, count)], 1))
        outputs = self.head(self.mix(gathered.float() + context))
        return outputs.view(len(crops), count, -1)[torch.arange(len(crops)), anchors]
