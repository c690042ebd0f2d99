"""Trains the weights that every estimator starts from, on random cells and no photo.

    python policies/pretrain.py

The cells share all layers but their heads, and each head is a shared one plus the cell's own.
"""

import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch
import yaml
from torch import Tensor, nn
from torch.nn.utils import parametrize

import sim2real_env
from sim2real_env.perception.anchors import FEATURES
from sim2real_env.perception.frame_pool import FramePool
from sim2real_env.perception.frame_sources import Painted
from sim2real_env.perception.initialiser import packed
from sim2real_env.perception.muon import optimisers_for
from sim2real_env.perception.training import new_estimator
from sim2real_env.perception.transfer import OWN_LAYERS, PRETRAINED, for_anchors
from sim2real_env.rig import Rig
from sim2real_env.stored import save_tree
from sim2real_env.training import Job, Run

CELLS, ARM_CELLS, STEPS, FRAMES_A_CELL = 24, 3, 4200, 320
SIZE = (320, 240)


def random_object(rng: np.random.Generator) -> dict:
    sides = rng.uniform(0.03, [0.12, 0.08, 0.16]).round(3).tolist()
    mesh = sim2real_env.shipped(f"assets/reach/meshes/{rng.choice(['bottle', 'mug'])}.stl")
    return [
        {"box": sides},
        {"box": sides},
        {"cylinder": [sides[1] * 0.6, sides[2]]},
        {"sphere": sides[1] * 0.6},
        {"mesh": str(mesh), "scale": rng.uniform(0.6, 1.3)},
    ][rng.integers(5)]


def random_rig(rng: np.random.Generator, objects: int) -> Rig:
    azimuth, elevation = rng.uniform([-1.7, 0.4], [1.7, 1.25]) * [1, 1 if objects else 0.5]
    flat, metres = np.cos(elevation), rng.uniform(0.7, 1.3) if objects else 1.4
    forward = -np.array([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)])
    right = np.array([-np.sin(azimuth), np.cos(azimuth), 0])
    pose = np.eye(4)
    pose[:3, :3] = np.column_stack([right, np.cross(forward, right), forward])
    pose[:3, 3] = ([0.45, 0, 0.05] if objects else [0.25, 0, 0.35]) - metres * forward
    focal = float(metres * rng.uniform(280, 420)) if objects else 330.0
    cell = yaml.safe_load(
        sim2real_env.shipped(f"assets/{'reach' if objects else 'pose'}/rig.yaml").read_text()
    )
    cell["camera"] = {
        "size": list(SIZE),
        "matrix": [[focal, 0, 159.5], [0, focal, 119.5], [0, 0, 1]],
        "pose": pose.tolist(),
    }
    if objects:
        cell["objects"] = {f"thing{k}": random_object(rng) for k in range(objects)}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "rig.yaml").write_text(yaml.safe_dump(cell))
        return sim2real_env.load_rig(path)


def random_backdrop(rng: np.random.Generator) -> np.ndarray:
    """A dull colour with blotches at every scale, and a few edges."""
    image = np.zeros((*SIZE[::-1], 3)) + rng.uniform(70, 220) * rng.normal(1, 0.12, 3)
    for _ in range(rng.integers(8)):
        corners = (rng.uniform(-0.3, 1.3, 2) + rng.normal(0, 0.2, (3, 2))) * SIZE
        colour = rng.uniform(30, 230) * rng.normal(1, 0.15, 3)
        cv2.fillConvexPoly(image, corners.astype(np.int32), colour.tolist())
    for cells in (3, 12, 48, 160):
        noise = rng.normal(0, rng.uniform(0, 0.08), (cells, rng.integers(2, cells + 1)))
        image *= 1 + cv2.resize(noise, SIZE, interpolation=cv2.INTER_CUBIC)[..., None]
    return image.clip(0, 255).astype(np.uint8)


class OnePaint(Painted):
    """Random light on paint that stays, as a translator's does."""

    def _palettes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        palettes = super()._palettes(count, rng)
        own = np.random.default_rng(int(self.backdrop.sum()))
        palettes[:, :, :3] = super()._palettes(1, own)[:, :, :3]
        return palettes


class Plus(nn.Module):
    """Adds the same (groups, rows, ...) values to each anchor's part of a head."""

    def __init__(self, shared: nn.Parameter) -> None:
        super().__init__()
        self.shared = shared

    def forward(self, own: Tensor) -> Tensor:
        by_anchor = own.reshape(len(self.shared), -1, self.shared.shape[1])
        return (by_anchor + self.shared[:, None]).reshape(own.shape)


class Pretraining(Job):
    def __init__(self) -> None:
        rng, self.pools = np.random.default_rng(0), []
        self.model = nn.ModuleList()
        for index in range(CELLS):
            rig = random_rig(rng, 0 if index >= CELLS - ARM_CELLS else int(rng.integers(3, 6)))
            paint = OnePaint if index % 2 else Painted
            source = paint(rig, random_backdrop(rng), random=True, varied=bool(index % 2))
            unknown = "objects" if rig.objects else "joints"
            self.model.append(new_estimator(rig, unknown, source.backdrop, index))
            self.pools.append(FramePool(rig, unknown, source, SIZE, FRAMES_A_CELL, index))
        self._share()
        self.optimisers = optimisers_for(self.model)

    def _share(self) -> None:
        first = self.model[0]
        heads = {
            ("heatmap_net", "weight"): (2, first.heatmap_net.head.in_channels),
            ("heatmap_net", "bias"): (2, 1),
            ("crop_net", "weight"): (1, (2 * FEATURES + 1) * first.crop_net.head.in_features),
            ("crop_net", "bias"): (1, 2 * FEATURES + 1),
        }
        shared = {key: nn.Parameter(torch.zeros(shape)) for key, shape in heads.items()}
        for model in self.model:
            for net in ("heatmap_net", "crop_net"):
                for name, layer in getattr(first, net).named_children():
                    if f"{net}.{name}" not in OWN_LAYERS:
                        setattr(getattr(model, net), name, layer)
            for (net, name), values in shared.items():
                if model.unknown == "objects" or net == "heatmap_net":
                    head = getattr(model, net).head
                    parametrize.register_parametrization(head, name, Plus(values))

    def step(self, progress: float, rng: np.random.Generator) -> dict[str, Tensor]:
        index = int(rng.integers(CELLS))
        return self.minimise(self.model[index].losses(self.pools[index], progress, rng))

    def weights(self) -> dict[str, np.ndarray]:
        """For one anchor, with the mean head of all the cells' objects."""
        each = []
        for model in self.model[:-ARM_CELLS]:
            for net in (model.heatmap_net, model.crop_net):
                for name in ("weight", "bias"):
                    parametrize.remove_parametrizations(net.head, name)
            each.append(for_anchors(packed(model), [None]))
        return {
            name: np.mean([own[name] for own in each], 0) if name.startswith(OWN_LAYERS) else value
            for name, value in each[0].items()
        }


if __name__ == "__main__":
    print(Run().train("pretraining", job := Pretraining(), STEPS))
    save_tree(sim2real_env.shipped(PRETRAINED), "weights", job.weights())
