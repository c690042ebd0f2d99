"""Render-and-compare through a camera on the arm, from poses that something else has found."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from sim2real_env.perception.fusion import Witness
from sim2real_env.perception.photometric import (
    DAMPING,
    MAX_STEP_PX,
    Comparison,
    PhotometricObjective,
    blurred,
)
from sim2real_env.perception.refine_objects import (
    masks_of,
    object_equations,
    pose_only,
    refine_objects,
)
from sim2real_env.perception.relighting import grey
from sim2real_env.perception.verification import Verifier
from sim2real_env.render import Appearance
from sim2real_env.rig import Rig, States
from sim2real_env.rig.states import transform

_BLURS = 2.5, 2.0, 1.5, 1.0, 0.7  # a few millimetres are several pixels from here
_MIN_WHOLE = 0.5  # the share of an object that must show; a corner fits in many poses
_MIN_ALIGNED = 0.5  # the correlation of the table's pattern with its drawing
_FAINTEST = 0.002  # a pattern weaker than this says nothing


class WristView:
    """It has no network. It refines and checks what the fixed cameras, or the hand, expect."""

    def __init__(self, rig: Rig, appearance: Appearance) -> None:
        self.rig, self.appearance = rig, appearance
        self.camera = rig.camera.resized(appearance.backdrop.shape[1::-1])

    def __reduce__(self) -> tuple[Any, ...]:
        return WristView, (self.rig, self.appearance)  # OpenGL's objects cannot be copied

    @cached_property
    def _verifier(self) -> Verifier:
        return Verifier(self.rig, self.appearance)

    def look(self, image: np.ndarray, start: States) -> Witness | None:
        """None if no object should show, or if the table is not where the joints put it.

        Then the mount has slipped, the frame is of another moment or the lens is covered.
        """
        verifier = copy.copy(self._verifier)
        verifier.objective = objective = verifier.objective.at(start)
        comparison = objective.compare(objective.target(image), start)
        if comparison.drawing.labels.max() <= len(self.rig.links) or not _is_aligned(comparison):
            return None
        steps = pose_only(object_equations(objective, comparison, _BLURS[0])).step(
            DAMPING, MAX_STEP_PX
        )
        blurs = _BLURS if np.abs(steps[:, :2]).max() > 0.7 else _BLURS[-2:]
        found = verifier.judge_objects(refine_objects(objective, comparison, blurs))
        whole = 4 * (_shares_shown(objective, found.comparison) / _MIN_WHOLE - 1)
        return Witness(objective, replace(found, margins=found.margins | {"whole": whole}))


def _is_aligned(comparison: Comparison) -> bool:
    bare = cv2.dilate(comparison.drawing.owners.astype(np.uint8), np.ones((9, 9), np.uint8)) == 0
    # Clipped, so that the edges of a thing that is not drawn do not drown the table's own.
    seen, drawn = (
        (blurred(each, 0.8) - blurred(each, 2.0))[bare].clip(-5 * _FAINTEST, 5 * _FAINTEST)
        for each in map(grey, (comparison.photo, comparison.drawing.image))
    )
    if drawn @ drawn <= _FAINTEST**2 * len(drawn):
        return True
    return bool(seen @ drawn > _MIN_ALIGNED * np.sqrt((seen @ seen) * (drawn @ drawn)))


def _shares_shown(objective: PhotometricObjective, comparison: Comparison) -> np.ndarray:
    """(K,) the pixels that show each object, over the area of its whole outline's hull."""
    rig, shares = objective.rig, []
    masks, poses = masks_of(rig, comparison.drawing.labels), comparison.state.object_poses[0]
    for part, mask, pose in zip(rig.objects, masks, poses, strict=True):
        area = np.inf
        if mask.any():
            outline = objective.camera.project(transform(pose, part.surface.vertices))[:, :2]
            area = cv2.contourArea(cv2.convexHull(outline.astype(np.float32))) + 1
        shares.append(mask.sum() / area)
    return np.array(shares)
