"""The last millimetres of each object's shape, by render-and-compare over many photos.

One photo cannot tell a taller object from a farther one. So the shape is shared by all photos while
each keeps its own poses, which a Schur complement removes.
"""

from dataclasses import replace

import cv2
import numpy as np

from sim2real_env.fitting.shapes import MAX_RESCALE, stretch_of
from sim2real_env.perception.photometric import (
    DAMPING,
    MAX_STEP_PX,
    PhotometricObjective,
    normal_equations,
)
from sim2real_env.perception.refine_objects import POSE, linearised, stepped
from sim2real_env.rig import Part, States
from sim2real_env.rig.states import is_upright, transform
from sim2real_env.rig.surface import Surface
from sim2real_env.solver import NormalEquations

# Errors in shading pass for a change of shape and do not average out, so priors count in every
# photo.
_PROPORTIONS_PRIOR = 8.0  # about a third of what a photo says of a round object's
_BUMP_PRIOR, _SLIDE_PRIOR = 300.0, 100.0  # per square metre
_BUMPS = 80
_MAX_STEP_M = 0.005
_OVER_RELAXATION = 1.5  # paint at the rim has taken on part of the error, and hides it


class Deformations:
    """The D ways in which a shape may change: stretching along each axis and, if it was carved,
    smooth bumps all over."""

    def __init__(self, part: Part, carved: bool) -> None:
        self._part, points, chosen = part, part.surface.vertices, [0]
        self._width_m = np.sqrt(part.surface.mesh.area / _BUMPS)
        gaps = np.full(len(points), np.inf)
        while carved and len(chosen) <= _BUMPS:  # farthest-point sampling
            gaps = np.minimum(gaps, np.linalg.norm(points - points[chosen[-1]], axis=1))
            chosen.append(int(gaps.argmax()))
        self._centres = points[chosen[1:]]
        outwards = self._weights(points).T @ part.surface.normals
        self._outwards = outwards / (np.linalg.norm(outwards, axis=1, keepdims=True) + 1e-9)

    def _weights(self, points: np.ndarray) -> np.ndarray:
        return np.exp(-(((points[:, None] - self._centres) / self._width_m) ** 2).sum(-1))

    def motions(self, points: np.ndarray) -> np.ndarray:
        """(P, 3, D) how each moves (P, 3) points. The base stays on the table."""
        bumps = self._weights(points)[:, None] * self._outwards.T
        bumps[:, 2] *= (points[:, 2:] / self._width_m).clip(0, 1)
        return np.dstack([points[:, None] * np.eye(3), bumps])

    def prior(self, sightings: int) -> NormalEquations:
        """On these, then on the paint's sliding. It draws the proportions to those declared."""
        hessian = (
            np.diag([0.0] * 3 + [_BUMP_PRIOR] * len(self._centres) + [_SLIDE_PRIOR]) * sightings
        )
        # A ruler errs by a length, so a long side's share of error is the smaller.
        sides = np.ptp(self._part.declared_bounds, axis=0)
        weights = np.maximum(sides**2 / (sides**2).mean(), 1)
        # Bumps can stand in for any width, so only the ruler holds a carved shape's size.
        resizing = 0 if len(self._centres) else np.outer(weights, weights) / weights.sum()
        hessian[:3, :3] = _PROPORTIONS_PRIOR * sightings * (np.diag(weights) - resizing)
        hessian[:3, :3] += 5 * np.eye(3)
        excess = stretch_of(self._part, self._part.mesh) - 1
        return NormalEquations(
            hessian, hessian[:, :3] @ np.where(np.abs(excess) < 1.5 * MAX_RESCALE, -excess, 0)
        )

    def applied(self, amounts: np.ndarray) -> Surface:
        surface = self._part.surface
        vertices, shadow = (
            (points + self.motions(points) @ amounts).astype(np.float32)
            for points in (surface.vertices, surface.shadow_vertices)
        )
        return replace(surface, vertices=vertices, shadow_vertices=shadow)


def refine_shapes(
    objective: PhotometricObjective,
    photos: np.ndarray,
    states: States,
    carved: np.ndarray,
    used: np.ndarray,
) -> tuple[list[Surface], States]:
    """The objects' surfaces and all states, after one Gauss-Newton step on the `used` photos.

    The paint may slide up or down the surface, as the next fit will paint it anew. Otherwise paint
    that was learned at the wrong distance would hold the object there.
    """
    rig = objective.rig
    rows: list[list[NormalEquations]] = []
    ways = [Deformations(*each) for each in zip(rig.objects, carved, strict=True)]
    for row, photo in enumerate(photos):
        comparison = objective.compare(objective.target(photo), states[row])
        labels, box = comparison.drawing.labels.astype(np.uint8), np.ones((3, 3), np.uint8)
        inner = (cv2.erode(labels, box) == cv2.dilate(labels, box)) & (labels > 0)
        steep = (inner * (1 - comparison.drawing.normals[..., 2] ** 2)).ravel()
        rows.append([])
        for own, way in zip(linearised(objective, comparison, 0.6), ways, strict=True):
            sliding = own.gradients[..., 2:] * steep[own.pixels, None, None]
            of_shape = np.dstack([own.gradients @ way.motions(own.points), sliding])
            jacobian = np.concatenate([own.jacobian[:POSE], of_shape.transpose(2, 0, 1)])
            rows[-1].append(normal_equations(jacobian, own.residuals))
    equations = [
        NormalEquations(*map(np.stack, zip(*each, strict=True))) for each in zip(*rows, strict=True)
    ]
    surfaces, steps = (
        [part.surface for part in rig.objects],
        np.zeros((*states.present.shape, POSE)),
    )
    counted = used[:, None] & states.present & is_upright(states.object_poses)
    for alike in rig.assets:
        way, part = ways[alike[0]], rig.objects[alike[0]]
        hessian, gradient = way.prior(max(1, counted[:, alike].sum()))
        for k in alike:
            left = equations[k].eliminated(POSE, 1e-3)
            hessian, gradient = (
                hessian + left.hessian[counted[:, k]].sum(0),
                gradient + left.gradient[counted[:, k]].sum(0),
            )
        amounts = _OVER_RELAXATION * NormalEquations(hessian, gradient).step()
        farthest_m = np.abs(way.motions(part.surface.vertices) @ amounts[:-1]).max()
        amounts *= _MAX_STEP_M / max(farthest_m, abs(amounts[-1]), _MAX_STEP_M)
        for k in alike:
            surfaces[k], (hessian, gradient) = way.applied(amounts[:-1]), equations[k]
            pose = NormalEquations(
                hessian[:, :POSE, :POSE], gradient[:, :POSE] - hessian[:, :POSE, POSE:] @ amounts
            )
            steps[:, k] = pose.step(DAMPING, MAX_STEP_PX)
    states = States.concatenate(
        [stepped(objective, states[row], steps[row]) for row in range(len(states))]
    )
    shifts = np.array(
        [
            _off_centre(part, surface) * is_carved
            for part, surface, is_carved in zip(rig.objects, surfaces, carved, strict=True)
        ]
    )
    states.positions[:] = transform(states.object_poses, shifts)
    return [
        surface.shifted(-shift) for surface, shift in zip(surfaces, shifts, strict=True)
    ], states


def _off_centre(part: Part, surface: Surface) -> np.ndarray:
    """(3,) how far its middle has drifted, along sides that have the declared length."""
    as_declared = np.abs(stretch_of(part, surface.mesh) - 1) < 1.5 * MAX_RESCALE
    return (surface.mesh.bounds - part.declared_bounds).mean(0) * as_declared * [1, 1, 0]
