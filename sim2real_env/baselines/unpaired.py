"""Fitting and running the translators that are a convolutional generator."""

import multiprocessing
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import get_args

import numpy as np
import torch
from torch import nn

from sim2real_env.baselines.methods import METHODS
from sim2real_env.baselines.methods.base import at_height, run_generator
from sim2real_env.errors import Sim2RealError
from sim2real_env.photos import Photos
from sim2real_env.render import Painter, Renderer
from sim2real_env.render.plain import plain_appearance, plain_palettes
from sim2real_env.render.scenes import Poses
from sim2real_env.rig import Rig
from sim2real_env.rig.camera import Size, pad, resize, view_in
from sim2real_env.rig.sampling import sample_joints, sample_objects
from sim2real_env.stored import Tree
from sim2real_env.training import Run, best_device, load_weights, seeded, weights_of
from sim2real_env.translate.backdrop import median_backdrop, spread
from sim2real_env.translate.scene_files import label_values, list_scenes, read_scene, relabelled
from sim2real_env.translate.settings import Ablation, Unpaired
from sim2real_env.translate.translator import DepthCamera, Translator

_CPU_WIDTH, _CPU_HEIGHT, _CPU_STEPS = 16, 120, 2000
_GPU_HEIGHT = 576
_SCENES = 2000
_PIXELS_IN_ALL = 40_000_000  # of scenes, and of photos
_PIXELS_AT_ONCE = 100_000
_IMPORTED_BY = os.getpid()


def _with_backdrop(scenes: np.ndarray) -> np.ndarray:
    """Give a rig's background its pixel position as UV, so that it can have a texture too."""
    height, width = scenes.shape[-3:-1]
    grid = np.dstack(
        [
            *np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height),
            np.zeros((height, width)),
        ]
    )
    return np.where(scenes[..., 2:] == 0, grid.astype(np.float32), scenes)


def _one_thread_in_workers() -> None:
    """After a fork, torch waits for ever on its parent's threads. Workers share cores anyway."""
    if os.getpid() != _IMPORTED_BY or multiprocessing.parent_process() is not None:
        torch.set_num_threads(1)


def _plain_camera(rig: Rig, backdrop: np.ndarray, size: Size) -> DepthCamera:
    painter = Painter(rig, plain_appearance(rig, backdrop), size)
    return lambda poses: painter.with_depths(poses, plain_palettes(rig, len(poses)))


class NetworkTranslator(Translator):
    def __init__(
        self,
        rig: Rig | None,
        settings: Unpaired,
        labels: np.ndarray,
        generator: nn.Module,
        record: Tree,
    ) -> None:
        super().__init__(rig, record)
        self.settings, self._labels, self._generator = settings, labels, generator.eval()

    @property
    def labels(self) -> np.ndarray:
        return self._labels

    @classmethod
    def from_tree(cls, rig: Rig | None, tree: Tree) -> "NetworkTranslator":
        if tree["method"] not in METHODS:
            raise Sim2RealError(f"The method {tree['method']!r} needs a newer sim2real-env.")
        _one_thread_in_workers()
        network = tree["network"]
        settings, labels = Unpaired(**network["settings"]), network["labels"]
        generator = seeded(
            0, lambda: METHODS[settings.name].build_generator(settings, len(labels), frozen=True)
        )
        load_weights(generator, network["weights"])
        return cls(rig, settings, labels, generator.to(best_device()), tree["record"])

    @property
    def backdrop(self) -> np.ndarray:
        return self.record["backdrop"]

    def depth_camera(self, size: Size) -> DepthCamera:
        renderer, rig = Renderer(self.rig, size), self.rig
        plain = _plain_camera(rig, self.backdrop, size) if self._reads_renders else None
        view = view_in(size, rig.camera.size_within(size))

        def both(poses: Poses) -> tuple[np.ndarray, np.ndarray]:
            if plain is None:
                scenes = renderer.depths(poses)
                return pad(self._translate(scenes[:, *view, :3]), size), scenes
            renders, scenes = plain(poses)
            return pad(self._generate(renders[:, *view] / np.float32(255)), size), scenes

        return both

    @property
    def _reads_renders(self) -> bool:
        return METHODS[self.settings.name].reads_renders

    def _translate(self, scenes: np.ndarray) -> np.ndarray:
        """UVL alone says nothing of light, so a method that reads renders gets unlit ones."""
        if not self._reads_renders:
            return self._generate(scenes)
        labels, colours = scenes[..., 2].astype(int), plain_palettes(self.rig, 1)[0, :, 0, :3]
        behind = resize(self.backdrop, (scenes.shape[2], scenes.shape[1])) / 255
        return self._generate(np.where(labels[..., None], colours[labels - 1], behind).astype("f4"))

    def _generate(self, sources: np.ndarray) -> np.ndarray:
        """The generator runs at the height that it was trained at, whatever the sources' is."""
        _one_thread_in_workers()
        height, size = self.settings.height or sources.shape[1], sources.shape[2:0:-1]
        sources = np.stack([at_height(s, height, exact=not self._reads_renders) for s in sources])
        sources = _with_backdrop(sources) if self.has_rig and not self._reads_renders else sources
        chunks = np.array_split(sources, -(-sources[..., 0].size // _PIXELS_AT_ONCE))
        return np.stack(
            [resize(f, size) for c in chunks if len(c) for f in run_generator(self._generator, c)]
        )

    def _to_tree(self) -> Tree:
        return {
            "method": self.settings.name,
            "network": {
                "settings": asdict(self.settings),
                "labels": self._labels,
                "weights": weights_of(self._generator),
            },
        }


def fit_unpaired(
    world: Rig | Path,
    source: Photos,
    settings: Unpaired,
    steps: int | None,
    out: Path | None,
    seed: int,
) -> tuple[NetworkTranslator, Run]:
    """`world` is a rig, from which scenes are drawn, or a folder of them."""
    if settings.name not in METHODS:
        raise Sim2RealError(
            f"The methods are self-pairing, {', '.join(METHODS)}; not {settings.name!r}."
        )
    if settings.ablation not in get_args(Ablation):
        raise Sim2RealError(
            f"The ablations are {', '.join(get_args(Ablation))}; not {settings.ablation!r}."
        )
    kind, on_gpu = METHODS[settings.name], best_device().type == "cuda"
    rig = world if isinstance(world, Rig) else None
    if kind.reads_renders and rig is None:
        raise Sim2RealError(f"{settings.name} reads lit renders, so it needs a rig, not scenes.")
    if settings.ablation != "none" and settings.name != "triton-paper":
        raise Sim2RealError(f"The ablations are of triton-paper, not of {settings.name}.")
    full = rig.camera.size[1] if rig else len(read_scene(list_scenes(Path(str(world)))[0]))
    height = max(64, settings.height or min(full, _GPU_HEIGHT if on_gpu else _CPU_HEIGHT))
    settings = replace(
        settings, height=height, width=settings.width or (kind.gpu_width if on_gpu else _CPU_WIDTH)
    )
    steps = (kind.gpu_steps if on_gpu else _CPU_STEPS) if steps is None else steps
    most, record = _PIXELS_IN_ALL * 3 // (4 * height**2), Tree()
    if isinstance(world, Rig):
        size, rng = world.camera.size_within((100 * height, height)), np.random.default_rng(seed)
        photos = list(source.load(world.camera, size, most)[1])
        count = min(_SCENES, most)
        joints = None if world.parked else sample_joints(world, count, rng)
        states = world.states(joints, sample_objects(world, count, rng))
        labels = np.arange(len(world.parts) + 1)
        record["backdrop"] = median_backdrop(np.stack(photos))
        if kind.reads_renders:
            plain = _plain_camera(world, record["backdrop"], size)
            scenes = [plain(states[i])[0][0] / np.float32(255) for i in range(count)]
        else:
            renderer = Renderer(world, size)
            scenes = [_with_backdrop(renderer.scenes(states[i])[0]) for i in range(count)]
    else:
        photos = [
            at_height(photo, height, False)
            for _, photo in source.thinned(most).raw((height, height))
        ]
        files = list_scenes(world)
        scenes = [at_height(read_scene(files[i]), height, True) for i in spread(len(files), most)]
        labels = label_values(scenes)
        scenes = [relabelled(scene, labels) for scene in scenes]
    run = Run(out, [asdict(settings), steps, scenes[:8], len(scenes), photos], seed)
    job = seeded(seed, lambda: kind(settings, len(labels), scenes, photos))
    record["curves"] = run.train(settings.name, job, steps)
    return NetworkTranslator(rig, settings, labels, seeded(0, job.frozen), record), run
