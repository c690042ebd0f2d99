"""Each object's true outline in each photo, found against the backdrop without its texture."""

from dataclasses import dataclass

import cv2
import numpy as np

from sim2real_env.perception.foreground import foreground, share_clear
from sim2real_env.perception.photometric import PhotometricObjective
from sim2real_env.render import Renderer
from sim2real_env.rig import Part, States
from sim2real_env.rig.states import is_upright, transform

_MARGIN = 0.3  # of an object's radius: how far outside its declared box its outline is sought


@dataclass(frozen=True, eq=False)
class Outlines:
    """S sightings of one asset, and R camera rays that pass near it in them."""

    sightings: np.ndarray  # (S, 2) the photo and the object of each
    eyes: np.ndarray  # (S, 3) the camera, in the object's frame
    owners: np.ndarray  # (R,) each ray's sighting
    directions: np.ndarray  # (R, 3) unit, in the object's frame
    opacity: np.ndarray  # (R,) 0 where the ray meets the backdrop, and 1 where it meets a thing
    pixel_m: float  # a pixel's size on the object
    contrast: float  # the share of the object's middle that stands out from the backdrop


def search_box(part: Part) -> np.ndarray:
    """(2, 3) in the object's frame. It starts just under the table."""
    margin = _MARGIN * np.linalg.norm(np.ptp(part.declared_bounds, axis=0)) / 2
    return part.declared_bounds + margin * np.array([[-1, -1, -0.4], [1, 1, 0.7]])


def outlines_of(
    objective: PhotometricObjective, photos: np.ndarray, states: States
) -> list[Outlines | None]:
    """One for each of `rig.assets`, or None if no photo shows it upright."""
    rig, size = objective.rig, photos.shape[2:0:-1]
    renderer, first = Renderer(rig, size), len(rig.links) + 1
    camera = renderer.camera
    rays = camera.pixel_rays / np.linalg.norm(camera.pixel_rays, axis=-1, keepdims=True)
    found: list[list[tuple]] = [[] for _ in rig.objects]
    for index, photo in enumerate(photos):
        comparison = objective.compare(objective.target(photo), states[index])
        labels = renderer.labels(states[index])[0]
        opacity, clear = foreground(objective, comparison, photo, labels)
        for k, (part, pose) in enumerate(zip(rig.objects, states.object_poses[index], strict=True)):
            own = labels == first + k
            if own.sum() < 30 or not is_upright(pose):
                continue
            corners = np.stack(np.meshgrid(*search_box(part).T), -1).reshape(8, 3)
            seen = camera.project(transform(pose, corners))
            near = np.zeros(labels.shape, np.uint8)
            cv2.fillConvexPoly(near, cv2.convexHull(seen[:, :2].astype(np.int32)), 1)
            others = cv2.dilate(((labels > 0) & ~own).astype(np.uint8), np.ones((7, 7), np.uint8))
            usable = near > others
            found[k].append(
                (
                    (index, k),
                    transform(np.linalg.inv(pose), camera.position),
                    (rays[usable] @ pose[:3, :3]).astype(np.float32),
                    opacity[usable],
                    seen[:, 2].mean() / camera.focal_px,
                    share_clear(own, clear),
                )
            )
    return [_joined([each for k in alike for each in found[k]]) for alike in rig.assets]


def _joined(rows: list[tuple]) -> Outlines | None:
    if not rows:
        return None
    sightings, eyes, directions, opacity, pixel_m, contrast = zip(*rows, strict=True)
    return Outlines(
        np.array(sightings),
        np.array(eyes, np.float32),
        np.arange(len(rows)).repeat([len(each) for each in opacity]),
        np.concatenate(directions),
        np.concatenate(opacity).astype(np.float32),
        float(np.median(pixel_m)),
        float(np.median(contrast)),
    )
