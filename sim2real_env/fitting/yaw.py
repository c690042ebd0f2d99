"""Agreeing on yaws before there is a texture to match them against.

Shape leaves a can's yaw open, and a cube's up to quarter turns. A texture fitted to such yaws is a
blur, which then cannot correct them. So each photo's view of an object is unrolled into a map of
bearing against elevation, where a change of yaw is a shift, and the maps are joined one by one.
"""

from dataclasses import replace

import cv2
import numpy as np

from sim2real_env.render import Appearance, Painter
from sim2real_env.rig import Part, Rig, States
from sim2real_env.rig.states import transform, turned, upright_poses
from sim2real_env.translate.backdrop import exposure

BEARINGS, _ELEVATIONS = 36, 10
_STEP = 2 * np.pi / BEARINGS
SAME_OUTLINE = 0.04
_SEEDS = 3


def _cells(part: Part, points: np.ndarray) -> np.ndarray:
    x, y, z = (points - part.centroid).T
    bearing = np.floor(np.arctan2(y, x) / (2 * np.pi) * BEARINGS).astype(int) % BEARINGS
    elevation = (np.arctan2(z, np.hypot(x, y)) / np.pi + 0.5) * _ELEVATIONS
    return elevation.astype(int).clip(0, _ELEVATIONS - 1) * BEARINGS + bearing


def shape_distances(a: Part, b: Part) -> np.ndarray:
    """For each of the bearings, how far two shapes differ when `b` is turned by it, as a share of
    their size."""
    import trimesh

    def radii(part: Part) -> np.ndarray:
        shape = trimesh.Trimesh(part.surface.vertices, part.surface.faces, process=False)
        points = trimesh.sample.sample_surface(shape, 40_000, seed=0)[0]
        farthest = np.zeros(_ELEVATIONS * BEARINGS)
        np.maximum.at(
            farthest, _cells(part, points), np.linalg.norm(points - part.centroid, axis=1)
        )
        return farthest.reshape(_ELEVATIONS, BEARINGS)

    first, second = radii(a), radii(b)
    turned = np.stack([np.roll(second, shift, axis=1) for shift in range(BEARINGS)])
    return np.sqrt(((turned - first) ** 2).mean((1, 2))) / first.mean()


def symmetries(part: Part) -> np.ndarray | None:
    """Which turns keep a part's outline; None if only small ones do."""
    allowed = shape_distances(part, part) < SAME_OUTLINE
    return allowed if allowed[3:-2].any() else None


def align_yaws(rig: Rig, appearance: Appearance, photos: np.ndarray, states: States) -> States:
    """The same states, with each object turned so that its pattern agrees between photos."""
    assert appearance.textures is not None
    plain = replace(
        appearance, textures=appearance.textures.mean((1, 2), keepdims=True).astype(np.uint8)
    )
    patterns, weights = _unroll(rig, plain, photos, states)
    pivots = np.array([part.centroid for part in rig.objects])
    offsets = rig.camera.position[:2] - states.planar[..., :2]
    facing = np.round(
        np.nan_to_num(np.arctan2(offsets[..., 1], offsets[..., 0]) - states.planar[..., 2]) / _STEP
    ).astype(int)
    shifts = np.zeros(facing.shape, int)
    for alike in rig.assets:
        if (allowed := symmetries(rig.objects[alike[0]])) is None:
            continue
        maps, seen, towards = (
            each[:, alike].reshape(-1, *each.shape[2:]) for each in (patterns, weights, facing)
        )
        found = _join(_own_pattern(maps, seen, towards), seen, allowed)
        found -= np.bincount(found).argmax()  # keep what shape said for most photos
        shifts[:, alike] = found.reshape(len(shifts), -1)
    spins = upright_poses(turned(np.zeros(3), -shifts * _STEP, pivots))
    return replace(states, object_poses=states.object_poses @ spins)


def _own_pattern(patterns: np.ndarray, weights: np.ndarray, facing: np.ndarray) -> np.ndarray:
    """The maps without what stays put as the object turns, such as highlights."""

    def rolled(maps: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        return np.stack(
            [np.roll(each, shift, -1) for each, shift in zip(maps, shifts, strict=True)]
        )

    limit = (
        2 * np.percentile(np.abs(patterns).max(1, keepdims=True)[weights > 0], 90)
        if weights.any()
        else 1
    )
    patterns = np.tanh(patterns / (limit + 1e-3))
    fixed = rolled(patterns * weights, -facing).sum(0) / (rolled(weights, -facing).sum(0) + 2)
    return patterns - rolled(np.broadcast_to(fixed, patterns.shape), facing)


def _unroll(
    rig: Rig, appearance: Appearance, photos: np.ndarray, states: States
) -> tuple[np.ndarray, np.ndarray]:
    """(N, K, 3, elevations, bearings) colours less their shading, and which cells were seen."""
    painter = Painter(rig, appearance, appearance.backdrop.shape[1::-1])
    camera, cells = painter.renderer.camera, _ELEVATIONS * BEARINGS
    sums = np.zeros((len(photos), len(rig.objects), 4, cells))
    for index, (photo, poses) in enumerate(zip(photos, rig.poses(states), strict=True)):
        fake, scene = (each[0] for each in painter.with_depths(poses[None]))
        pattern = (photo / exposure(photo, appearance.backdrop) - fake) / 255
        for k, part in enumerate(rig.objects):
            label = len(rig.links) + 1 + k
            inside = (
                cv2.erode((scene[..., 2] == label).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
            )
            if inside.any():
                points = camera.position + camera.pixel_rays[inside] * scene[inside, 3:]
                where = _cells(part, transform(np.linalg.inv(poses[label - 1]), points))
                values = np.column_stack([pattern[inside], np.ones(len(where))]).T
                sums[index, k] = [np.bincount(where, value, cells) for value in values]
    sums = sums.reshape(*sums.shape[:3], _ELEVATIONS, BEARINGS)
    return sums[:, :, :3] / np.maximum(sums[:, :, 3:], 1), np.minimum(sums[:, :, 3:], 3) / 3


def _join(patterns: np.ndarray, weights: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Each map's shift, grown outwards from a few telling maps; the most consistent result wins."""
    count, maps = len(patterns), np.concatenate([patterns * weights, weights], axis=1)
    spectra = np.fft.rfft(maps).conj().reshape(count, -1, BEARINGS // 2 + 1)
    penalty = np.where(allowed, 0, -np.inf)

    def scores(total: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """How much better than a blank the joined map predicts each map at each shift."""
        mean = total[:3] / (total[3:] + 0.5)
        template = np.fft.rfft(np.concatenate([2 * mean, -(mean**2).sum(0, keepdims=True)]))
        products = np.einsum("ncf,cf->nf", spectra[rows], template.reshape(spectra.shape[1:]))
        return np.fft.irfft(products, BEARINGS) + penalty

    def grow(seed: int) -> tuple[float, np.ndarray]:
        shifts, waiting, total = np.zeros(count, int), np.arange(count) != seed, maps[seed].copy()
        while waiting.any():
            rows = np.flatnonzero(waiting)
            best, shift = np.unravel_index(scores(total, rows).argmax(), (len(rows), BEARINGS))
            shifts[rows[best]], waiting[rows[best]] = shift, False
            total += np.roll(maps[rows[best]], shift, -1)
        for _ in range(3):
            for row in range(count):
                total -= np.roll(maps[row], shifts[row], -1)
                shifts[row] = scores(total, slice(row, row + 1)).argmax()
                total += np.roll(maps[row], shifts[row], -1)
        return float((total[:3] ** 2 / (total[3:] + 0.5)).sum()), shifts

    # The most patterned maps of all are often mislocated ones, so start a little below them.
    ranked = np.argsort(-(patterns**2 * weights).sum((1, 2, 3)))
    seeds = ranked[(np.linspace(0.1, 0.4, _SEEDS) * count).astype(int)]
    return max((grow(int(seed)) for seed in seeds), key=lambda result: result[0])[1]
