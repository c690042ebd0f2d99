"""The table and walls as textured surfaces, which give a backdrop for any camera."""

from dataclasses import dataclass

import cv2
import numpy as np

from sim2real_env.rig import Camera, Rig
from sim2real_env.translate.backdrop import fill_unseen, grown

_FAR_M = 10.0  # where a ray that meets no surface is taken to end


@dataclass(frozen=True, eq=False)
class View:
    camera: Camera  # at the backdrop's size
    backdrop: np.ndarray  # (H, W, 3) uint8
    hidden: np.ndarray  # (H, W), true where a part was always in the way


def _rectangles(rig: Rig) -> np.ndarray:
    (left, near), (right, far) = rig.table
    return np.concatenate([[[[left, far, 0], [left, near, 0], [right, near, 0]]], rig.walls])


def _first_hits(rig: Rig, origin: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many lengths of each (..., 3) ray lead to the first surface, and its number or -1."""
    rays = np.array(np.moveaxis(rays, -1, 0), float, order="C")  # NumPy is slow along a short axis
    reach, surfaces = _FAR_M / np.sqrt((rays * rays).sum(0)), np.full(rays.shape[1:], -1)
    for number, (first, corner, last) in enumerate(_rectangles(rig)):
        normal = np.cross(first - corner, last - corner)
        to_own = np.linalg.inv(np.stack([first - corner, last - corner, normal]))
        start, heading = (origin - corner) @ to_own, np.tensordot(to_own.T, rays, 1)
        length = -start[2] / np.where(heading[2] == 0, 1e-12, heading[2])
        hit = (length > 0) & (length < reach)
        for axis in (0, 1):
            hit &= np.abs(length * heading[axis] + (start[axis] - 0.5)) <= 0.5
        reach, surfaces = np.where(hit, length, reach), np.where(hit, number, surfaces)
    return reach, surfaces


def surface_depths(rig: Rig, camera: Camera) -> np.ndarray:
    """(H, W) metres along the camera's axis to the table or a wall, and 0 where it sees neither."""
    reach, surfaces = _first_hits(rig, camera.position, camera.pixel_rays)
    return reach * (surfaces >= 0)


def on_table(rig: Rig, camera: Camera) -> np.ndarray:
    """(H, W) true where the first surface that `camera` sees is the table."""
    return _first_hits(rig, camera.position, camera.pixel_rays)[1] == 0


def reproject(rig: Rig, views: list[View], camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """What `camera` would see of the surfaces, as (H, W, 3) floats, and where no view shows it.

    Each point is a blend of the views that see it, in which the sharpest counts most.
    """
    reach, surfaces = _first_hits(rig, camera.position, camera.pixel_rays)
    normals = np.cross(*np.diff(_rectangles(rig), axis=1).swapaxes(0, 1))[surfaces]
    normals = np.where(surfaces[..., None] < 0, camera.pixel_rays, normals)  # scale cancels out
    points = camera.position + camera.pixel_rays * reach[..., None]
    total, weights = np.zeros(points.shape), np.zeros(reach.shape)
    for view in views:
        source, rays = view.camera, points - view.camera.position
        x, y, _ = source.project(points).astype(np.float32).transpose(2, 0, 1)
        shows = np.pad(~grown(view.hidden), 1).astype(np.uint8)
        # Fading out towards the edges of what a view shows hides the seams between views.
        fade = np.minimum(cv2.distanceTransform(shows, cv2.DIST_L2, 3) / (0.1 * len(shows)), 1)
        usable = cv2.remap(fade, x + 1, y + 1, cv2.INTER_LINEAR) * source.sees(points)
        usable *= _first_hits(rig, source.position, rays)[1] == surfaces
        pixels_a_m2 = np.abs((rays * normals).sum(-1)) / np.linalg.norm(rays, axis=-1) ** 3
        weight = usable * (pixels_a_m2 * source.focal_px**2) ** 2
        colours = cv2.remap(view.backdrop, x, y, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)
        total += weight[..., None] * colours
        weights += weight
    return total / np.maximum(weights, 1e-30)[..., None], weights == 0


def backdrop_for(rig: Rig, views: list[View], camera: Camera) -> np.ndarray:
    """What no view shows takes the usual colour of its surface, or else of its surroundings."""
    backdrop, unseen = reproject(rig, views, camera)
    ours, *theirs = (
        _first_hits(rig, each.position, each.pixel_rays)[1]
        for each in (camera, *(view.camera for view in views))
    )
    colours = np.stack([view.backdrop for view in views])
    for surface in np.unique(ours[unseen]):
        if (shown := np.stack(theirs) == surface).any():
            backdrop[unseen & (ours == surface)] = np.median(colours[shown], axis=0)
            unseen &= ours != surface
    return fill_unseen(backdrop, unseen)
