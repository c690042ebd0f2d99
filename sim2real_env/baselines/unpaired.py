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
from sim2real_env.baselines.sources import RenderSource, RigSource, SceneSource
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.photos import Photos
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


def _one_thread_in_workers() -> None:
    """After a fork, torch waits for ever on its parent's threads. Workers share cores anyway."""
    if os.getpid() != _IMPORTED_BY or multiprocessing.parent_process() is not None:
        torch.set_num_threads(1)


def _rig_source(method: str, rig: Rig, backdrop: np.ndarray) -> RigSource:
    return RenderSource(rig, backdrop) if METHODS[method].reads_renders else RigSource(rig)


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
        self._source = _rig_source(settings.name, rig, self.backdrop) if rig else SceneSource()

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
        view = view_in(size, self.rig.camera.size_within(size))
        assert isinstance(self._source, RigSource)
        camera = self._source.camera(size)

        def both(poses: Poses) -> tuple[np.ndarray, np.ndarray]:
            images, scenes = camera(poses)
            return pad(self._generate(images[:, *view]), size), scenes

        return both

    def _translate(self, scenes: np.ndarray) -> np.ndarray:
        return self._generate(self._source.from_scenes(scenes))

    def _generate(self, images: np.ndarray) -> np.ndarray:
        """The generator runs at the height that it was trained at, whatever the images' is."""
        _one_thread_in_workers()
        height, size = self.settings.height or images.shape[1], images.shape[2:0:-1]
        sources = np.stack([self._source.prepare(image, height) for image in images])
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
    pictures: Photos,
    settings: Unpaired,
    steps: int | None,
    out: Path | None,
    seed: int,
    logdir: PathLike | None = None,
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
    # A file keeps only the drawn surfaces, and must paint as the translator that was fitted does.
    rig = world.with_surfaces([p.surface for p in world.parts]) if isinstance(world, Rig) else None
    if kind.reads_renders and rig is None:
        raise Sim2RealError(f"{settings.name} reads lit renders, so it needs a rig, not scenes.")
    if settings.ablation != "none" and settings.name != "triton-paper":
        raise Sim2RealError(f"The ablations are of triton-paper, not of {settings.name}.")
    files = [] if isinstance(world, Rig) else list_scenes(world)
    full = rig.camera.size[1] if rig else len(read_scene(files[0]))
    height = max(64, settings.height or min(full, _GPU_HEIGHT if on_gpu else _CPU_HEIGHT))
    settings = replace(
        settings, height=height, width=settings.width or (kind.gpu_width if on_gpu else _CPU_WIDTH)
    )
    steps = (kind.gpu_steps if on_gpu else _CPU_STEPS) if steps is None else steps
    most, record = _PIXELS_IN_ALL * 3 // (4 * height**2), Tree()
    if rig is not None:
        size, rng = rig.camera.size_within((100 * height, height)), np.random.default_rng(seed)
        photos = list(pictures.load(rig.camera, size, most)[1])
        count = min(_SCENES, most)
        joints = None if rig.parked else sample_joints(rig, count, rng)
        states = rig.states(joints, sample_objects(rig, count, rng))
        labels = np.arange(len(rig.parts) + 1)
        record["backdrop"] = median_backdrop(np.stack(photos))
        source = _rig_source(settings.name, rig, record["backdrop"])
        camera = source.camera(size)
        scenes = [source.prepare(camera(states[i])[0][0], size[1]) for i in range(count)]
    else:
        photos = [
            at_height(photo, height, False)
            for _, photo in pictures.thinned(most).raw((height, height))
        ]
        scenes = [at_height(read_scene(files[i]), height, True) for i in spread(len(files), most)]
        labels = label_values(scenes)
        scenes = [relabelled(scene, labels) for scene in scenes]
    run = Run(out, [asdict(settings), steps, scenes[:8], len(scenes), photos], seed, logdir)
    job = seeded(seed, lambda: kind(settings, len(labels), scenes, photos))
    record["curves"] = run.train(settings.name, job, steps)
    return NetworkTranslator(rig, settings, labels, seeded(0, job.frozen), record), run
