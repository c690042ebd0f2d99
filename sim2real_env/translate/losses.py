"""TRITON's losses: image similarity and unprojection consistency."""

import torch
from pytorch_msssim import ms_ssim, ssim
from torch import Tensor

_WINDOW = 7


def structural_similarity(a: Tensor, b: Tensor) -> Tensor:
    """MS-SSIM of (N, C, H, W) images in [0, 1], or plain SSIM where its five scales do not fit."""
    side = min(a.shape[-2:])
    if side <= (_WINDOW - 1) * 16:
        return ssim(a, b, data_range=1, win_size=min(_WINDOW, side - 1 + side % 2))
    return ms_ssim(a, b, data_range=1, win_size=_WINDOW)


def omega(a: Tensor, b: Tensor) -> Tensor:
    """The paper's similarity Ω, as a loss that is zero for equal images.

    Loose (P, C) pixels have no structure to compare, and get the pixel distance alone.
    """
    with torch.autocast(a.device.type, enabled=False):  # variances cancel badly in bfloat16
        a, b = a.float(), b.float()
        distance = (a - b).abs().mean()
        return distance if a.ndim == 2 else distance + 1 - structural_similarity(a, b)


def _group_means(values: Tensor, keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct keys, each one's mean value, and each row's group."""
    distinct, group, counts = keys.unique(return_inverse=True, return_counts=True)
    sums = values.new_zeros(len(distinct), values.shape[1]).index_add(0, group, values)
    return distinct, sums / counts[:, None], group


def unprojection_consistency(
    colours: Tensor, uvl: Tensor, frames: Tensor, size: int = 128
) -> Tensor:
    """The mean over texels and channels of the standard deviation of a texel across frames.

    Each of P pixels has a colour, a (u, v, label) and a frame number. Pixels of one frame that
    share a texel are averaged. Only texels that two frames show count, each over the frames that
    show it.
    """
    u, v = (uvl[:, :2] * size).long().clamp(0, size - 1).T
    texels = (uvl[:, 2].long() * size + v) * size + u
    count = frames.max() + 1
    shown, per_frame, _ = _group_means(colours, texels * count + frames)
    _, recovered, texel = _group_means(per_frame, shown // count)
    views = torch.bincount(texel)
    squares = torch.zeros_like(recovered).index_add(0, texel, (per_frame - recovered[texel]) ** 2)
    deviation = (squares / views[:, None] + 1e-8).sqrt().mean(1)
    return (deviation * (views > 1)).sum() / (views > 1).sum().clamp(min=1)
