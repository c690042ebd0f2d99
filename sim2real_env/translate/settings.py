"""Settings of the methods that learn without pairs."""

from dataclasses import dataclass
from typing import Literal

Ablation = Literal["none", "no-consistency", "no-texture", "raster-texture"]


@dataclass(frozen=True)
class Unpaired:
    """A size left as None is the paper's on a GPU, and otherwise one that a CPU can afford."""

    name: str = "triton-paper"
    width: int | None = None  # channels of the first convolution; the papers have 64, or 32
    height: int | None = None  # of the images at the end of the schedule
    rate: float = 1.0  # a factor on the paper's learning rates
    ablation: Ablation = "none"  # of TRITON
    backbone: str = "timm/vgg19.tv_in1k"  # CASNet's VGG: a Hugging Face name, or a folder
