"""Moving a rough guess to where its outline lies on the photo's edges. No texture is needed."""

import itertools
from operator import itemgetter

import cv2
import numpy as np

from sim2real_env.progress import Work, counted
from sim2real_env.rig import Camera, Part, Rig
from sim2real_env.rig.camera import resize
from sim2real_env.rig.states import transform, upright_poses
from sim2real_env.translate.backdrop import exposure

SNAPPING = Work(0.08)  # a photo
_PIXELS = 320 * 240
_POINTS, _YAWS, _SHIFTS = 64, 24, 13
_FAINT = 2.0  # levels a pixel: a gradient that counts as half an edge
_CONVINCING, _GAIN = 0.55, 0.1  # the least score, and lead over the guess's, that moves a guess
_NEIGHBOURS = np.array(list(itertools.product((0, -1, 1), repeat=2)))


def _orientations(photo: np.ndarray, backdrop: np.ndarray) -> np.ndarray:
    """(H, W, 2) the cosine and sine of twice each gradient's angle, fading out where it is faint or
    is the backdrop's own."""

    def gradients(image: np.ndarray) -> list[np.ndarray]:
        smooth = cv2.GaussianBlur(image, (0, 0), 1.3)
        return [cv2.Sobel(smooth, -1, x, 1 - x, ksize=1, scale=0.5) for x in (1, 0)]

    photo = photo / exposure(photo, backdrop).astype(np.float32)
    x, y = gradients(photo)
    strength, new = (
        (dx * dx + dy * dy).mean(-1) for dx, dy in ((x, y), gradients(photo - backdrop))
    )
    weight = new / (new + _FAINT**2) / (strength + _FAINT**2)
    return np.dstack([(x * x - y * y).mean(-1) * weight, 2 * (x * y).mean(-1) * weight])


def _outline(camera: Camera, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(P, 3) points evenly round the convex outline of `points`, and (P, 2) `_orientations`."""
    pixels = camera.project(points)[:, :2].astype(np.float32)
    hull = cv2.convexHull(pixels, returnPoints=False).ravel().astype(int)
    corners = np.append(hull, hull[0])
    sides = np.diff(pixels[corners], axis=0)
    ends = np.linalg.norm(sides, axis=1).cumsum()
    along = (np.arange(_POINTS) + 0.5) / _POINTS * ends[-1]
    around = [np.interp(along, np.append(0, ends), each) for each in points[corners].T]
    angles = 2 * np.arctan2(*sides[np.searchsorted(ends, along)].T[::-1])
    return np.column_stack(around), -np.column_stack([np.cos(angles), np.sin(angles)])


def _scores(
    camera: Camera, field: np.ndarray, part: Part, pose: np.ndarray, shifts: np.ndarray
) -> np.ndarray:
    """(S,) up to 1: how well the outline follows edges, after each of (S, 2) shifts in metres."""
    points, expected = _outline(camera, transform(upright_poses(pose), part.surface.vertices))
    moves = (shifts @ camera.pixel_jacobian(points)[..., :2].reshape(-1, 2).T).reshape(
        -1, _POINTS, 2
    )
    pixels = (camera.project(points)[:, :2] + moves).astype(np.float32)
    in_view = cv2.inRange(pixels, (0, 0), (camera.size[0] - 1, camera.size[1] - 1))
    seen = cv2.remap(field, pixels, None, cv2.INTER_LINEAR).reshape(len(shifts), -1)
    return seen @ expected.ravel() / np.count_nonzero(in_view, axis=1).clip(_POINTS / 3)


def _snapped(
    camera: Camera, field: np.ndarray, part: Part, guess: np.ndarray, last: np.ndarray
) -> np.ndarray:
    """`last` is the pose in the photo before, which in a video is a second place to look."""

    def best(centre: np.ndarray, shifts: np.ndarray, turns: np.ndarray) -> tuple[float, np.ndarray]:
        poses = centre + np.outer([0] if part.is_round else turns, [0, 0, 1])
        scores = np.stack([_scores(camera, field, part, pose, shifts) for pose in poses])
        turn, shift = np.unravel_index(scores.argmax(), scores.shape)
        return float(scores.max()), poses[turn] + [*shifts[shift], 0]

    def polished(pose: np.ndarray) -> tuple[float, np.ndarray]:
        for scale in (0.5, 0.25):
            turns = scale * 2 * np.pi / _YAWS * np.array([0, -1, 1])
            score, pose = best(pose, scale * spacing_m * _NEIGHBOURS, turns)
        return score, pose

    # Any farther than half its width, and the outline could be a neighbour's.
    reach_m = 0.6 * float(np.ptp(part.bounds, axis=0)[:2].max())
    steps, spacing_m = np.linspace(-reach_m, reach_m, _SHIFTS, retstep=True)
    grid = np.array(list(itertools.product(steps, repeat=2)))
    starts = [guess, last] if np.linalg.norm((last - guess)[:2]) < 3 * reach_m else [guess]
    turns = np.arange(_YAWS) * 2 * np.pi / _YAWS
    score, pose = max((polished(best(each, grid, turns)[1]) for each in starts), key=itemgetter(0))
    return pose if score > max(_CONVINCING, polished(guess)[0] + _GAIN) else guess


def snap_to_edges(
    rig: Rig, photos: np.ndarray, backdrop: np.ndarray, layouts: np.ndarray
) -> np.ndarray:
    """(N, K, 3) layouts, in which a guess has moved only if the edges plainly say so."""
    camera = rig.camera.resized(rig.camera.size_of_at_most(_PIXELS))
    backdrop, snapped = resize(backdrop, camera.size), layouts.copy()
    last = np.full_like(layouts[0], np.nan)
    for photo, layout in zip(counted(photos, "first guesses", work=SNAPPING), snapped, strict=True):
        field = _orientations(resize(photo, camera.size), backdrop)
        parts = zip(rig.objects, layout, last, strict=True)
        found = np.array([_snapped(camera, field, *each) for each in parts])
        gaps_m = np.linalg.norm(found[:, None, :2] - layout[:, :2], axis=-1)
        own = gaps_m.argmin(1) == np.arange(len(layout))  # else it has gone to a look-alike
        layout[own], last = found[own], layout
    return snapped
