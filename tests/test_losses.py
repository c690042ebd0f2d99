"""Each of TRITON's losses against a slow, obvious version."""

from collections import defaultdict

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from sim2real_env import Unpaired
from sim2real_env.baselines.losses import least_squares_gan
from sim2real_env.baselines.methods import METHODS
from sim2real_env.translate.losses import omega, unprojection_consistency
from sim2real_env.translate.textures import NeuralTexture, project


def slow_omega(a, b):
    a, b = (x.detach().double().numpy() for x in (a, b))
    distance, side = np.abs(a - b).mean(), min(a.shape[2:])
    weights = [0.0448, 0.2856, 0.3001, 0.2363, 0.1333] if side > 96 else [1]
    similarity = 1

    def local(x):
        return gaussian_filter(x, 1.5, radius=3, axes=(2, 3))[..., 3:-3, 3:-3]

    for level, weight in enumerate(weights):
        mean_a, mean_b = local(a), local(b)
        spread = local(a * a + b * b) - mean_a**2 - mean_b**2
        term = (2 * (local(a * b) - mean_a * mean_b) + 9e-4) / (spread + 9e-4)
        if level == len(weights) - 1:
            term *= (2 * mean_a * mean_b + 1e-4) / (mean_a**2 + mean_b**2 + 1e-4)
        similarity *= term.mean((2, 3)) ** weight
        a, b = (x.reshape(*x.shape[:2], -1, 2, x.shape[3] // 2, 2).mean((3, 5)) for x in (a, b))
    return distance + 1 - similarity.mean()


def slow_consistency(colours, uvl, frames, size):
    texels = defaultdict(lambda: defaultdict(list))
    for colour, (u, v, label), frame in zip(
        colours.tolist(), uvl.tolist(), frames.tolist(), strict=True
    ):
        texels[label, min(int(u * size), size - 1), min(int(v * size), size - 1)][frame].append(
            colour
        )
    views = [[np.mean(hits, axis=0) for hits in texel.values()] for texel in texels.values()]
    return np.mean([np.std(each, axis=0) for each in views if len(each) > 1])


@pytest.mark.parametrize("side", [32, 128])
def test_omega(side):
    torch.manual_seed(0)
    a = torch.rand(2, 3, side, side)
    b = 0.6 * a + 0.3 * torch.rand_like(a)
    assert omega(a, b).item() == pytest.approx(slow_omega(a, b), abs=1e-4)
    assert omega(a, a).item() == pytest.approx(0, abs=1e-5)


def test_unprojection_consistency():
    torch.manual_seed(0)
    colours, uvl, frames = torch.rand(400, 3), torch.rand(400, 3), torch.randint(4, (400,))
    uvl[:, 2] = torch.randint(3, (400,))
    assert unprojection_consistency(colours, uvl, frames, 6).item() == pytest.approx(
        slow_consistency(colours, uvl, frames, 6), abs=1e-5
    )


def test_a_texel_that_a_frame_does_not_show_is_not_black():
    uvl = torch.tensor([[0.1, 0.1, 0], [0.1, 0.1, 0], [0.9, 0.9, 0]])
    assert unprojection_consistency(torch.ones(3, 3), uvl, torch.arange(3)) < 1e-3


def test_projection_gives_each_pixel_its_own_labels_texture():
    torch.manual_seed(0)
    textures = [NeuralTexture(torch.randn(2, 8), [8]) for _ in range(4)]
    places, which = torch.rand(30, 2), torch.randint(3, (30,))
    expected = torch.stack([textures[k](place) for k, place in zip(which, places, strict=True)])
    torch.testing.assert_close(project(textures, places, which), expected)


def test_the_six_losses_of_the_paper(monkeypatch):
    torch.manual_seed(0)
    scenes, b = torch.rand(2, 3, 64, 64), torch.rand(2, 3, 64, 64)
    scenes[:, 2] = scenes[:, 2].round()
    job = METHODS["triton-paper"](Unpaired(width=4), 2, [], [np.zeros((64, 64, 3))])
    job.noise = torch.Generator()
    job.model.cpu()
    job.device = torch.device("cpu")
    monkeypatch.setattr(torch, "randn", lambda shape, **_: torch.zeros(shape))
    losses, judged = job.losses(scenes, b)

    e_a, g_b, e_b, g_a = (
        job.generator.encoder,
        job.generator.decoder,
        job._photo_encoder,
        job._scene_decoder,
    )
    a = job.generator.dressed(scenes)
    fake_b, fake_a = g_b(e_a(a)), g_a(e_b(b))
    scores = [*job.critics[0](fake_a), *job.critics[1](fake_b)]
    pixels = [x.permute(0, 2, 3, 1).reshape(-1, 3) for x in (fake_b, scenes)]
    expected = {
        "adversarial": sum(((score - 1) ** 2).mean().item() for score in scores),
        "autoencoding": 10 * (slow_omega(g_a(e_a(a)), a) + slow_omega(g_b(e_b(b)), b)),
        "cycle": 10 * (slow_omega(g_a(e_b(fake_b)), a) + slow_omega(g_b(e_a(fake_a)), b)),
        "content": slow_omega(e_b(fake_b), e_a(a)) + slow_omega(e_a(fake_a), e_b(b)),
        "consistency": 20
        * slow_consistency(*pixels, torch.arange(2).repeat_interleave(64 * 64), 128),
        "realism": 2 * slow_omega(a[:, :3], fake_b),
    }
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected, rel=2e-3)
    assert (len(scores), len(judged)) == (6, 2)
    assert least_squares_gan([torch.full((2,), 0.5), torch.ones(3)], real=False).item() == 1.25
