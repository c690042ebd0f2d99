"""Where a camera sits on its link, from photos of the table and their joints, with no marker.

Pairs of photos are laid flat on the table, and Gauss-Newton moves the mount until they agree. A
wrong mount displaces two photos from like poses alike, so those come first, at a coarse scale.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.fitting.calibration.result import Placement
from sim2real_env.fitting.calibration.table_views import FREEDOMS, MOUNT, Flat, TableViews
from sim2real_env.rig import Camera, Rig
from sim2real_env.solver import NormalEquations, gauss_newton


@dataclass(frozen=True)
class Limits:
    fewest_photos: int = 8  # from different poses, and of the table
    overlap: float = 0.2  # of the smaller of two photos
    correlation: float = 0.35  # of a pair's detail, for it to agree
    agreeing: float = 0.7  # the share of the pairs that must
    error_m: float = 0.003  # three standard deviations must be within these two
    error_rad: float = np.radians(0.5)
    pose_noise_m: float = 0.00025  # allowed for in each logged pose, beyond the scatter that shows
    pose_noise_rad: float = np.radians(0.025)


@dataclass(frozen=True)
class Stage:
    cell_px: float  # the grid's spacing, in usual pixels
    nearest: int | None  # each photo is paired with this many like it, or else with any
    steps: int


LIMITS = Limits()
_STAGES = (Stage(12, 3, 12), Stage(8, 4, 6), Stage(5, 6, 4), Stage(3, None, 4))
_UNITS = np.array([*[np.radians(5)] * 3, *[0.02] * 3, 0.05, 0.02])  # what a start may be off by
_PARTNERS, _CELLS_A_PAIR, _MAX_STEP, _DAMPING = 5, 2500, 0.5, 1e-4

Pairs = list[tuple[int, int]]


@dataclass(frozen=True, eq=False)
class _Terms:
    """For each of M pairs, in `_UNITS`."""

    equations: NormalEquations  # (M, FREEDOMS)
    by_photo: np.ndarray  # (M, 2, FREEDOMS, MOUNT) the gradient, by a step of either photo alone
    correlations: np.ndarray  # (M,)
    misses_m: np.ndarray  # (M,)


def fit_mount(rig: Rig, images: np.ndarray, poses: np.ndarray) -> Placement:
    """From the mount of the rig's camera, which should be within about 2 cm and 5°.

    The error is how far the median pair of photos would still shift. The picture has all photos
    laid on the table, before and after.
    """
    start = rig.camera
    sizes = TableViews(rig, images, poses).pixel_m(start)
    rows = _distinct(start.poses_in(poses), np.flatnonzero(np.isfinite(sizes)))
    if len(rows) < LIMITS.fewest_photos:
        raise Sim2RealError(
            f"The camera {rig.camera_name!r} must look at the table from at least "
            f"{LIMITS.fewest_photos} different poses, and by the rig's mount it does from "
            f"{len(rows)}. Move the arm between photos, and turn its wrist."
        )
    views, pixel_m = TableViews(rig, images[rows], poses[rows]), float(np.median(sizes[rows]))
    flat = views.flattened(start, _STAGES[1].cell_px * pixel_m)
    _check_poses(flat)
    camera = start
    for stage in _STAGES:
        camera = _aligned(views, camera, stage, pixel_m)
    flat = views.flattened(camera, _STAGES[-1].cell_px * pixel_m)
    pairs = _pairs(flat, None)
    terms = _terms(flat, pairs)
    miss_m = float(np.median(terms.misses_m)) if pairs else np.inf
    miss_px = miss_m / pixel_m * start.size[0] / images.shape[2]
    picture = views.mosaics([start, camera], 2 * pixel_m)
    return Placement(camera, miss_px, picture, _fault(terms, pairs))


def _distinct(eyes: np.ndarray, rows: np.ndarray) -> list[int]:
    """Those of `rows` that are not within about 1 cm and 2° of an earlier one."""
    kept: list[int] = []
    for row in rows:
        if (np.abs(eyes[kept] - eyes[row]) > [0.035, 0.035, 0.035, 0.01]).any((1, 2)).all():
            kept.append(row)
    return kept


def moved(camera: Camera, step: np.ndarray) -> Camera:
    """After a (6,) turn and shift in its own frame, in units of 5° and 2 cm."""
    assert camera.mount is not None
    motion, step = np.eye(4), step * _UNITS[:MOUNT]
    motion[:3, :3], motion[:3, 3] = cv2.Rodrigues(step[:3])[0], step[3:]
    mount = replace(camera.mount, camera_to_part=camera.mount.camera_to_part @ motion)
    return replace(camera, camera_to_base=camera.camera_to_base @ motion, mount=mount)


def _aligned(views: TableViews, start: Camera, stage: Stage, pixel_m: float) -> Camera:
    def linearise(camera: Camera, _: int) -> NormalEquations | None:
        flat = views.flattened(camera, stage.cell_px * pixel_m)
        if not (pairs := _pairs(flat, stage.nearest)):
            return None
        terms = _terms(flat, pairs)
        hessian, gradient = (each.mean(0) for each in terms.equations)
        return NormalEquations(hessian[:MOUNT, :MOUNT], gradient[:MOUNT])

    return gauss_newton(start, linearise, moved, stage.steps, _DAMPING, _MAX_STEP)


def _pairs(flat: Flat, nearest: int | None) -> Pairs:
    """Photos that overlap: each with its `nearest`, or with some from near to far."""
    some = slice(None, None, 1 + len(flat.points) // 8000)
    seen = flat.seen[:, some].astype(np.float32)
    shared = seen @ seen.T
    enough = np.maximum(LIMITS.overlap * np.minimum.outer(*[shared.diagonal()] * 2), 20)
    gaps = (flat.eyes[:, None] - flat.eyes)[..., :3, :] / [2, 2, 2, 0.35]
    apart, found = (gaps**2).sum((2, 3)), set()
    for i, order in enumerate(apart.argsort(1)):
        others = [j for j in order.tolist() if j != i and shared[i, j] >= enough[i, j]]
        stride = 1 if nearest else max(1, len(others) // _PARTNERS)
        found |= {(min(i, j), max(i, j)) for j in others[::stride][: nearest or _PARTNERS]}
    return sorted(found)


def _terms(flat: Flat, pairs: Pairs) -> _Terms:
    count = len(pairs)
    equations = NormalEquations(np.zeros((count, FREEDOMS, FREEDOMS)), np.zeros((count, FREEDOMS)))
    terms = _Terms(equations, np.zeros((count, 2, FREEDOMS, MOUNT)), *np.zeros((2, count)))
    for row, pair in enumerate(pairs):
        cells = np.flatnonzero(flat.seen[pair[0]] & flat.seen[pair[1]])
        cells = cells[:: 1 + len(cells) // _CELLS_A_PAIR]
        first, second = (flat.detail[photo, cells] for photo in pair)
        a, b, gradients = first[:, 0], second[:, 0], (first[:, 1:] + second[:, 1:]) / 2
        # Where the two slope alike they show one thing, and not noise, an object or a shadow.
        alike = np.einsum("pa,pa->p", first[:, 1:], second[:, 1:]) > 0
        weights = (0.2 + 0.8 * alike) / (1 + (b - a) ** 2) / len(cells)
        own = np.stack([flat.jacobian(photo, cells, gradients) for photo in pair]) * _UNITS[:, None]
        jacobian = own[0] - own[1]
        equations.hessian[row], equations.gradient[row] = NormalEquations.of(
            jacobian, b - a, weights
        )
        terms.by_photo[row] = (jacobian * weights) @ own[:, :MOUNT].mT * [[[1]], [[-1]]]
        terms.correlations[row] = a @ b / np.sqrt((a @ a) * (b @ b) + 1e-9)
        shift = NormalEquations.of(gradients.T.astype(float), b - a, weights).step(
            1e-3 / flat.cell_m**2
        )
        terms.misses_m[row] = np.linalg.norm(shift)
    return terms


def _covariance(terms: _Terms, pairs: Pairs, count: int) -> np.ndarray:
    """Of the first `count` freedoms: a sandwich estimate, in which each photo errs as a whole.

    It has both the scatter that the photos show and the noise that is allowed for in their poses.
    """
    hessian, gradients = (
        terms.equations.hessian[:, :count, :count],
        terms.equations.gradient[:, :count],
    )
    inverse = np.linalg.inv(hessian.sum(0) + 1e-9 * np.eye(count))
    gradients = gradients - hessian @ (inverse @ gradients.sum(0))
    photos = np.array(pairs, int).reshape(-1, 2)
    sums = np.zeros((photos.max(initial=0) + 1, count, MOUNT + 1))
    noise = np.repeat([LIMITS.pose_noise_rad, LIMITS.pose_noise_m], 3) / _UNITS[:MOUNT]
    np.add.at(sums[..., :MOUNT], photos, terms.by_photo[:, :, :count] * noise)
    np.add.at(sums[..., MOUNT], photos, gradients[:, None])
    scatter = (sums @ sums.mT).sum(0) + 1e-9 * np.eye(count)
    return inverse @ scatter @ inverse * np.outer(_UNITS[:count], _UNITS[:count])


def _errors(covariance: np.ndarray) -> tuple[float, float]:
    """Three standard deviations of the mount, in metres and radians, the way that it is worst."""
    radians, metres = (np.linalg.eigvalsh(covariance[a : a + 3, a : a + 3])[-1] for a in (0, 3))
    return 3 * float(np.sqrt(metres)), 3 * float(np.sqrt(radians))


def _too_large(metres: float, radians: float) -> str | None:
    if metres <= LIMITS.error_m and radians <= LIMITS.error_rad:
        return None
    return (
        f"{1000 * metres:.1f} mm and {np.degrees(radians):.2f}°" if metres < 0.5 else "any amount"
    )


def _check_poses(flat: Flat) -> None:
    """Refuses poses that could not tell the mount even on a perfect pattern."""
    ideal = np.random.default_rng(0).normal(size=flat.detail.shape[1:]) / flat.cell_m
    pairs = _pairs(flat, None)
    terms = _terms(replace(flat, detail=np.broadcast_to(ideal, flat.detail.shape)), pairs)
    if len(pairs) < LIMITS.fewest_photos:
        raise Sim2RealError("Too few of the photos show the same part of the table. Take more.")
    if error := _too_large(*_errors(_covariance(terms, pairs, MOUNT))):
        raise Sim2RealError(
            f"The camera turns too little between these photos, so its mount could be off by "
            f"{error}. Take about 60, with the wrist turned up to 60° and tilted up to 10°."
        )


def _fault(terms: _Terms, pairs: Pairs) -> str | None:
    agreeing = float((terms.correlations > LIMITS.correlation).mean()) if pairs else 0.0
    if agreeing < LIMITS.agreeing:
        return (
            f"only {agreeing:.0%} of the photos that overlap show the same pattern on the table. "
            "If it is plain, lay a printed sheet flat on it. If not, check the joint log and the "
            "intrinsics, or start nearer."
        )
    if error := _too_large(*_errors(_covariance(terms, pairs, MOUNT))):
        return (
            f"the mount could be off by {error}, as the table has too little pattern or the "
            "photos disagree. Lay a printed sheet flat on it, and check the joint log."
        )
    freed = NormalEquations(*(each.sum(0) for each in terms.equations)).step(1e-9) * _UNITS
    spreads = np.sqrt(_covariance(terms, pairs, FREEDOMS).diagonal())
    shift = _too_large(float(np.linalg.norm(freed[3:MOUNT])), float(np.linalg.norm(freed[:3])))
    if shift and (np.abs(freed) > 3 * spreads)[MOUNT:].any():
        return (
            f"the photos fit better with a focal length that is {freed[MOUNT]:+.1%} off the rig's "
            f"and the table at z = {1000 * freed[-1]:+.0f} mm, which would move the mount by "
            f"{shift}. Check the intrinsics, and that the table is at z = 0."
        )
    return None
