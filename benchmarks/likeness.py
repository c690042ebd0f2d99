"""How like their photos fake frames are, and how steady their surfaces."""

import numpy as np
import torch
from torch.nn import functional

from sim2real_env import Renderer, Rig
from sim2real_env.baselines.vgg import Vgg
from sim2real_env.rig.sampling import sample_joints, sample_objects
from sim2real_env.translate.losses import structural_similarity, unprojection_consistency
from sim2real_env.translate.translator import FakeCamera

_FRAMES, _TEXELS = 48, 64
_LAYERS = ("1_2", "2_2", "3_3", "4_3", "5_3")


@torch.no_grad()
def against(fakes: np.ndarray, photos: np.ndarray, backbone: str) -> dict[str, float]:
    """The perceptual distance is LPIPS without its learned weights."""
    pair = [torch.from_numpy(images).permute(0, 3, 1, 2) / 255 for images in (fakes, photos)]
    vgg, distances = Vgg(backbone), []
    for both in torch.stack(pair, 1):
        units = [functional.normalize(features) for features in vgg(both, _LAYERS)]
        distances.append(sum(((a - b) ** 2).sum(0).mean().item() for a, b in units))
    return {
        "mse": functional.mse_loss(*pair).item(),
        "ms_ssim": structural_similarity(*pair).item(),
        "perceptual": float(np.mean(distances)),
    }


def surface_consistency(rig: Rig, camera: FakeCamera) -> float:
    """The standard deviation of a surface point's colour, as objects slide or the arm swings."""
    rng, progress = np.random.default_rng(0), np.linspace(0, 1, _FRAMES)
    if rig.objects:
        start, end = sample_objects(rig, 2, rng)
        states = rig.states(objects=start + progress[:, None, None] * (end - start))
    else:
        start, end = sample_joints(rig, 2, rng)
        states = rig.states(start + progress[:, None] * (end - start))
    scenes = Renderer(rig).scenes(states)
    moving = scenes[..., 2] > (len(rig.links) if rig.objects else 1)
    pixels = (camera(states)[moving] / 255, scenes[moving], moving.nonzero()[0])
    return unprojection_consistency(*map(torch.from_numpy, pixels), size=_TEXELS).item()
