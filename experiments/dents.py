"""Dent inspection: a classifier of crushed cans that is trained on translated frames alone.

    python -m experiments.dents WORK

The translators learn from unlabelled photos, half of which show a crushed can.
"""

import copy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import sim2real_env
from experiments.common import (
    DeformingCamera,
    Warp,
    deformed,
    grid_mesh,
    options,
    photographed,
    with_last_mesh,
)
from sim2real_env.baselines.methods import METHODS
from sim2real_env.baselines.methods.base import run_generator
from sim2real_env.baselines.vgg import Vgg
from sim2real_env.photos import contact_sheet, write_picture
from sim2real_env.render import Painter
from sim2real_env.render.plain import plain_appearance, plain_palettes
from sim2real_env.rig.meshes import Mesh
from sim2real_env.rig.sampling import sample_objects
from sim2real_env.training import Run, best_device, half_precision, seeded
from sim2real_env.translate.backdrop import median_backdrop

RADIUS, HEIGHT = 0.033, 0.122


def can_mesh() -> Mesh:
    wall = [(RADIUS, z) for z in np.linspace(0.008, 0.11, 24)]
    lid = [(0.027, HEIGHT), (0.025, HEIGHT), (0.024, 0.118), (0.012, 0.118), (1e-4, 0.118)]
    radius, z = np.array([(1e-4, 0), (0.026, 0), *wall, *lid]).T[..., None]
    turns = np.linspace(0, 2 * np.pi, 41)
    rings = np.broadcast_arrays(radius * np.cos(turns), radius * np.sin(turns), z)
    return grid_mesh(np.stack(rings, -1))


def paint(points: np.ndarray) -> np.ndarray:
    """Bare ends, and a label with a ribbon, lettering and a bar code."""
    turn, z = np.arctan2(points[:, 1], points[:, 0]), points[:, 2]
    colours = np.tile([0.55, 0.02, 0.03], (len(points), 1))
    colours[np.abs(z - 0.05 - 0.018 * np.sin(2 * turn)) < 0.006] = 0.8
    colours[(np.abs(z - 0.09) < 0.008) & (np.sin(11 * turn) > 0) & (turn > -1)] = [0.8, 0.65, 0.1]
    colours[(np.abs(z - 0.022) < 0.009) & (np.abs(turn + 2) < 0.4)] = 0.03
    colours[(z < 0.006) | (z > 0.112)] = 0.5
    return colours


def crush(rng: np.random.Generator, crushed: int) -> Warp:
    """A lattice of random pushes, mostly inwards, and fine wrinkles. The ends stay round."""
    turn, z = np.meshgrid(np.arange(6) * np.pi / 3, [0.03, 0.05, 0.07, 0.09])
    turn = turn.ravel() + rng.uniform(0, 1, turn.size)
    outwards = np.column_stack([np.cos(turn), np.sin(turn), 0 * turn])
    knots = RADIUS * outwards + z.reshape(-1, 1) * [0, 0, 1]
    strength = crushed * rng.uniform(0.5, 1)
    pushes = rng.normal(0, 0.003, knots.shape) - outwards * rng.exponential(0.005, (len(knots), 1))
    ripples, phases = rng.normal(0, 160, (3, 6)), rng.uniform(0, 7, 6)

    def warp(points: np.ndarray) -> np.ndarray:
        apart = (points**2).sum(1)[:, None] - 2 * points @ knots.T + (knots**2).sum(1)
        wrinkles = 0.012 * np.sin(points @ ripples + phases).sum(1, keepdims=True) * [1, 1, 0]
        middle = np.sin(np.pi * points[:, 2:] / HEIGHT).clip(0) ** 0.5
        moves = np.exp(-apart / 0.016**2) @ pushes.clip(-0.014, 0.014) + wrinkles * points
        return points + strength * middle * moves

    return warp


def cans(count: int, seed: int) -> list[tuple[np.ndarray, Warp]]:
    """Poses and warps. Every second can is crushed."""
    rng = np.random.default_rng(seed)
    poses = rig.poses(rig.states(objects=sample_objects(rig, count, rng)))
    return [(pose, crush(rng, index % 2)) for index, pose in enumerate(poses)]


def painted(painter: Painter, palette: np.ndarray | None = None) -> np.ndarray:
    frames = []
    for poses, warp in simulated:
        painter.renderer.reshape(deformed(rig, warp))
        frames.append(painter(poses[None], palette)[0])
    return np.stack(frames)


@torch.no_grad()
def features(images: np.ndarray) -> Tensor:
    """All of VGG but its last convolution, which is what stays frozen."""
    batches = torch.from_numpy(images).to(device).permute(0, 3, 1, 2).split(8)
    with half_precision(device):
        return torch.cat([vgg(batch / 255, [before_last])[0] for batch in batches]).float()


def verdicts(frames: np.ndarray, tests: Tensor) -> np.ndarray:
    """Train VGG's last convolution and a head, as the paper does, and judge the test photos."""
    rng = np.random.default_rng(0)
    spoiled = frames * rng.normal(1, 0.05, (len(frames), 1, 1, 1)) + rng.normal(0, 2, frames.shape)
    known, labels = features(spoiled.clip(0, 255).astype("u1")), torch.arange(len(frames)) % 2
    conv = copy.deepcopy(vgg.layers[last]).requires_grad_()
    head = seeded(0, lambda: nn.Linear(known.shape[1], 2))
    model = nn.Sequential(conv, nn.AdaptiveMaxPool2d(1), nn.Flatten(), head).to(device)
    optimiser = torch.optim.SGD(model.parameters(), 0.005)
    for _ in range(15):
        for rows in torch.from_numpy(rng.permutation(len(frames))).split(32):
            optimiser.zero_grad()
            with half_precision(device):
                nn.functional.cross_entropy(model(known[rows]), labels[rows].to(device)).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 5)
            optimiser.step()
    return model(tests).argmax(1).cpu().numpy() == 1


given, device = options(__doc__), best_device()
vgg = Vgg(given.backbone).to(device, memory_format=torch.channels_last)
*_, before_last, last = vgg.layers
rig = with_last_mesh(sim2real_env.load_rig(Path(__file__).with_suffix(".yaml")), can_mesh())
camera, simulated = DeformingCamera(rig, paint, given.some(16, 4)), cans(given.some(1000, 4), 0)
photos, tests = (
    photographed(given.work / name, lambda can: camera.shoot(*can), cans(count, seed))
    for name, count, seed in (("train", given.some(100, 10), 1), ("test", given.some(200, 4), 2))
)

seen, crushed, shown = features(tests), np.arange(len(tests)) % 2 == 1, [tests[:6]]


def judge(name: str, frames: np.ndarray) -> None:
    said = verdicts(frames, seen)
    f1 = 2 * (said & crushed).sum() / (said.sum() + crushed.sum())
    print(f"{name}: accuracy {(said == crushed).mean():.3f}, F1 {f1:.3f}", flush=True)
    shown.append(frames[: len(shown[0])])
    write_picture(given.work / "dents.jpg", contact_sheet(shown))


plain = Painter(rig, plain_appearance(rig, median_backdrop(photos)))
judge("plain", renders := painted(plain, plain_palettes(rig, 1)))

ours = sim2real_env.fit(rig, given.work / "train", steps=given.some(1000, 110))
rig = ours.rig  # at the size that the photos gave it
judge("ours", painted(Painter(rig, ours.appearance)))

renders = renders / np.float32(255)
settings = sim2real_env.Unpaired("casnet", 16, len(photos[0]), backbone=given.backbone)
casnet = seeded(0, lambda: METHODS["casnet"](settings, 0, renders, photos))
run = Run(given.work / "casnet", given.backbone)
run.train("casnet", casnet, given.some(2000))
judge("CASNet", np.concatenate([run_generator(casnet.generator, r[None]) for r in renders]))
run.finish()
