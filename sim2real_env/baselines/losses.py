"""The adversarial, contrastive and style losses of the unpaired methods."""

import torch
from torch import Tensor
from torch.nn import functional


def least_squares_gan(scores: list[Tensor], real: bool) -> Tensor:
    """Summed over a discriminator's scales."""
    return torch.stack([((score.float() - float(real)) ** 2).mean() for score in scores]).sum()


def hinge_gan(scores: list[Tensor], real: bool) -> Tensor:
    """A discriminator's loss, summed over its scales."""
    sign = 1 if real else -1
    return torch.stack([(1 - sign * score.float()).relu().mean() for score in scores]).sum()


def patch_nce(queries: Tensor, keys: Tensor, temperature: float = 0.07) -> Tensor:
    """How badly (N, P, C) unit queries pick their own key among their image's, for each of N."""
    logits = (queries @ keys.detach().mT).float() / temperature
    return -functional.log_softmax(logits, -1).diagonal(dim1=1, dim2=2).mean(1)


def gram(features: Tensor) -> Tensor:
    """The (N, C, C) products of channels, over the size of a feature map."""
    flat = features.flatten(2)
    return (flat @ flat.mT).float() / flat[0].numel()
