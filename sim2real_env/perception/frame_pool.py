"""A rolling pool of painted frames with known states, with the faults of real photos."""

import math
from dataclasses import replace

import numpy as np

from sim2real_env.control import DEFAULT_IMAGE_SIZE
from sim2real_env.perception.faults import CameraFaults, with_forearm
from sim2real_env.perception.frame_sources import FrameSource
from sim2real_env.rig import Rig, States
from sim2real_env.rig.camera import Size, resize
from sim2real_env.rig.light import sample_lights
from sim2real_env.rig.resting import resting_poses, toppled
from sim2real_env.rig.sampling import (
    sample_beside,
    sample_hovering,
    sample_joints,
    sample_objects,
    with_random_grip,
)
from sim2real_env.rig.states import Unknown, transform

_CHUNK = 16
_FIRST_CHUNKS = 16
_POOL_BYTES = 700 << 20
_TOPPLED, _STACKED = 0.08, 0.2  # of the objects, and of the frames
_WITH_FOREARM = 0.15  # of the frames
_SMALL_EVERY = 6  # one chunk in this many is drawn at the environment's default size


class FramePool:
    """Frame i depends only on the seed and i, so a resumed run sees what the first would have."""

    def __init__(
        self, rig: Rig, unknown: Unknown, source: FrameSource, size: Size, total: int, seed: int
    ) -> None:
        self._rig, self._unknown, self._source, self._size, self._seed = (
            rig,
            unknown,
            source,
            size,
            seed,
        )
        self._chunks = max(1, math.ceil(total / _CHUNK))
        self._slots = min(self._chunks, max(1, _POOL_BYTES // (_CHUNK * size[0] * size[1] * 3)))
        self._made, self._rests = 0, [resting_poses(part) for part in rig.objects]
        capacity = self._slots * _CHUNK
        self.images = np.empty((capacity, size[1], size[0], 3), np.uint8)
        self.states = rig.states(np.zeros((capacity, len(rig.arm))))
        self.body_poses = np.empty((capacity, 1 + len(rig.arm) + len(rig.objects), 4, 4))
        self.shown_m2 = np.empty((capacity, len(rig.parts)))  # each part's area, as the camera sees
        self._faults = CameraFaults(size)

    def draw(self, progress: float, count: int, rng: np.random.Generator) -> np.ndarray:
        """Rows to train on. New frames arrive evenly as `progress` runs from 0 to 1."""
        wanted = min(self._chunks, _FIRST_CHUNKS + int(progress * self._chunks))
        for chunk in range(max(self._made, wanted - self._slots), wanted):
            self._make(chunk)
        self._made = max(self._made, wanted)
        return rng.integers(min(wanted, self._slots) * _CHUNK, size=count)

    def _make(self, chunk: int) -> None:
        rng = np.random.default_rng([self._seed, chunk])
        rows = np.arange(_CHUNK) + chunk % self._slots * _CHUNK
        states = with_random_grip(self._rig, self._sample(rng), rng)
        states = self._disturbed(states, rng) if self._source.is_varied else states
        self.states.joints[rows], self.states.object_poses[rows] = (
            states.joints,
            states.object_poses,
        )
        self.body_poses[rows] = self._rig.body_poses(states)
        camera, size = self._rig.camera, self._size
        if chunk % _SMALL_EVERY == _SMALL_EVERY - 1:
            size = min(size, camera.size_within((DEFAULT_IMAGE_SIZE, DEFAULT_IMAGE_SIZE)))
        images, scenes = self._source.paint(states, size, rng)
        pixel_m2 = (2 / camera.resized(size).focal_px) ** 2
        for row, image, scene in zip(rows, images, scenes, strict=True):
            if rng.random() < _WITH_FOREARM:  # behind the parts, so that they show as labelled
                image = np.where(scene[..., 2:3] > 0, image, with_forearm(image, rng))
            self.images[row] = resize(self._faults(image, rng, size == self._size), self._size)
            labels, depths = scene[::2, ::2, 2].astype(int).ravel(), scene[::2, ::2, 3].ravel()
            self.shown_m2[row] = (
                np.bincount(labels, depths**2, len(self._rig.parts) + 1)[1:] * pixel_m2
            )

    def _sample(self, rng: np.random.Generator) -> States:
        rig = self._rig
        objects = sample_objects(rig, _CHUNK, rng)
        if self._unknown == "joints":
            objects[rng.random(_CHUNK) < 0.3] = np.nan
            return rig.states(sample_joints(rig, _CHUNK, rng), objects)
        chosen = rng.integers(len(rig.objects), size=_CHUNK)
        targets = objects[np.arange(_CHUNK), chosen]
        joints = sample_hovering(rig, rig.hover_points(targets), rng)
        joints[rng.random(_CHUNK) < 0.4] = rig.home
        if rig.gripper is not None:  # it comes down among the objects, and hides them
            radii_m = np.array([part.footprint_m for part in rig.objects])[chosen]
            joints[1::2] = sample_beside(rig, targets[1::2, :2], radii_m[1::2], rng)
        if not rig.parked:
            joints[::4] = sample_joints(rig, _CHUNK // 4, rng)
        objects[..., :2] += rng.normal(0, 0.004, objects[..., :2].shape)  # people overstep the area
        objects[rng.random(objects.shape[:2]) < 0.06] = np.nan
        return rig.states(joints, objects)

    def _disturbed(self, states: States, rng: np.random.Generator) -> States:
        """Under other lights, with a few objects lying down or standing on others."""
        planar, poses = states.planar, states.object_poses
        for row, k in np.argwhere(states.present & (rng.random(states.present.shape) < _TOPPLED)):
            poses[row, k] = toppled(self._rests[k], planar[row, k], rng)
        for row in np.flatnonzero((rng.random(_CHUNK) < _STACKED) & (len(self._rests) > 1)):
            upper, lower = rng.permutation(len(self._rests))[:2]
            part = self._rig.objects[lower]
            top = transform(poses[row, lower], part.surface.vertices)[:, 2].max()
            middle = transform(poses[row, lower], part.centroid)[:2] + rng.normal(
                0, part.radius_m / 10, 2
            )
            poses[row, upper, :2, 3], poses[row, upper, 2, 3] = (
                middle,
                poses[row, upper, 2, 3] + top,
            )
        poses[~np.isfinite(poses).all((2, 3))] = np.nan
        return replace(states, lights=sample_lights(_CHUNK, rng))
