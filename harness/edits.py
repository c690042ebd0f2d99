"""Photos changed in ways that no training frame shows, each with its object's true place."""

import cv2
import numpy as np

from sim2real_env import Renderer
from sim2real_env.rig.states import transform

SKIN = (224, 172, 140)


def _mask(rig, state, k):
    return Renderer(rig).labels(state)[0] == len(rig.links) + 1 + k


def _erased(photo, backdrop, mask):
    return np.where(cv2.dilate(mask.astype(np.uint8), np.ones((5, 5)))[..., None], backdrop, photo)


def _disc(photo, centre, radius, colour):
    return cv2.circle(
        photo.copy(), np.round(centre).astype(int), round(radius), colour, -1, cv2.LINE_AA
    )


def disc(rig, backdrop, photo, state, k):
    """The object is gone, and a flat disc of its colour is in its place."""
    mask = _mask(rig, state, k)
    centre, radius = np.argwhere(mask).mean(0)[::-1], np.sqrt(mask.sum() / np.pi)
    return _disc(_erased(photo, backdrop, mask), centre, radius, photo[mask].mean(0)), np.full(
        3, np.nan
    )


def lifted(rig, backdrop, photo, state, k, metres=0.05):
    mask, centre = (
        _mask(rig, state, k),
        transform(state.object_poses[0, k], rig.objects[k].centroid),
    )
    before, after = rig.camera.project(np.array([centre, centre + np.array([0, 0, metres])]))
    scale = before[2] / after[2]
    warp = np.column_stack([scale * np.eye(2), after[:2] - scale * before[:2]])
    moved, cover = (
        cv2.warpAffine(each.astype("f4"), warp, rig.camera.size) for each in (photo, mask)
    )
    edited = moved * cover[..., None] + _erased(photo, backdrop, mask) * (1 - cover[..., None])
    return edited.round().astype(np.uint8), state.positions[0, k] + [0, 0, metres]


def half_covered(rig, backdrop, photo, state, k):
    """By something the colour of a hand."""
    mask = _mask(rig, state, k)
    radius = 1.3 * np.sqrt(mask.sum() / np.pi)
    centre = np.argwhere(mask).mean(0)[::-1] + np.array([radius, 0])
    return _disc(photo, centre, radius, SKIN), state.positions[0, k]


def channels_swapped(rig, backdrop, photo, state, k):
    return np.ascontiguousarray(photo[..., ::-1]), state.positions[0, k]


OBJECT_EDITS = disc, lifted, half_covered, channels_swapped


def forearm_covered(rig, photo, state):
    x, y, depth = rig.camera.project(rig.body_poses(state)[0, -3:-1, :3, 3].mean(0))
    return _disc(photo, (x, y), 0.15 * rig.camera.focal_px / depth, SKIN)
