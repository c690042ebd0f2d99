"""A pretrained VGG, from the Hugging Face hub or a folder, for the losses that need one.

timm and lpips would load it for us, but both import torchvision, which works only beside the very
build of torch that it was compiled for. PyPI's fails to import beside a CPU-only torch.
"""

from collections.abc import Sequence
from pathlib import Path

import safetensors
import torch
from torch import Tensor, nn

from sim2real_env.errors import Sim2RealError

_FILE = "model.safetensors"
_IMAGENET = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]  # mean and standard deviation


def _weights_file(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name) / _FILE
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, _FILE))
    except Exception as error:  # the client passes on its HTTP library's own errors
        raise Sim2RealError(
            f"The backbone {name!r} is not a folder, and could not be fetched from the Hugging "
            f"Face hub ({type(error).__name__}). Name another VGG, such as timm/vgg16.tv_in1k, or "
            f"a folder that holds its {_FILE}."
        ) from None


class Vgg(nn.Module):
    """The frozen convolutions of any VGG without batch norm, in timm's or torchvision's layout.

    `layers["3_1"]` is the first convolution of the third block, with its pooling and ReLU.
    """

    statistics: Tensor

    def __init__(self, name: str, statistics: Sequence[Sequence[float]] = _IMAGENET) -> None:
        super().__init__()
        self.register_buffer("statistics", torch.tensor(statistics)[..., None, None])
        self.layers, path = nn.ModuleDict(), _weights_file(name)
        try:
            with safetensors.safe_open(path, "pt") as file:
                keys = file.keys()
                weights = {k: file.get_tensor(k) for k in keys if k.startswith("features.")}
        except (OSError, safetensors.SafetensorError):
            raise Sim2RealError(f"{path} is missing or damaged.") from None
        block, within, last = 1, 0, -2
        for index in sorted({int(key.split(".")[1]) for key in weights}):
            weight, pools = weights[f"features.{index}.weight"], index - last > 2
            if weight.shape[2:] != (3, 3):
                break
            block, within, last = block + pools, 1 if pools else within + 1, index
            conv = nn.Conv2d(weight.shape[1], len(weight), 3, padding=1, device="meta")
            conv.weight, conv.bias = map(nn.Parameter, (weight, weights[f"features.{index}.bias"]))
            self.layers[f"{block}_{within}"] = nn.Sequential(
                *[nn.MaxPool2d(2)] * pools, conv, nn.ReLU()
            )
        if "5_2" not in self.layers:
            raise Sim2RealError(f"{path} does not hold a VGG without batch normalisation.")
        self.float().requires_grad_(False)

    def forward(self, images: Tensor, wanted: Sequence[str]) -> list[Tensor]:
        """The `wanted` layers' outputs for (N, 3, H, W) images in [0, 1], shallowest first."""
        features, found = (images - self.statistics[0]) / self.statistics[1], []
        for name, layer in self.layers.items():
            features = layer(features)
            found += [features] * (name in wanted)
            if len(found) == len(wanted):
                break
        return found
