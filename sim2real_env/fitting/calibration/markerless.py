"""A fixed camera's pose from photos of the arm and their joint angles.

Moving the camera is the same as moving the whole arm the other way, so the search is for one rigid
motion of all poses: first on silhouettes, then, without masks, on a quickly learned appearance.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from scipy.signal import fftconvolve

from sim2real_env.drawing import outline
from sim2real_env.errors import Sim2RealError
from sim2real_env.fitting.calibration.result import Placement
from sim2real_env.perception.photometric import (
    DAMPING,
    MAX_STEP_PX,
    PhotometricObjective,
    blurred,
    normal_equations,
)
from sim2real_env.photos import contact_sheet, list_photos, read_photo
from sim2real_env.progress import Work, progress, step, together
from sim2real_env.render import Renderer
from sim2real_env.rig import Camera, Rig, States
from sim2real_env.rig.camera import resize
from sim2real_env.rig.states import transform
from sim2real_env.rig.table import photo_stem
from sim2real_env.solver import NormalEquations, gauss_newton
from sim2real_env.training import Run
from sim2real_env.translate.backdrop import exposure, median_backdrop, spread
from sim2real_env.translate.lamp import FINDING_LAMP, find_lamp
from sim2real_env.translate.paired import PairedFit

_SILHOUETTES = 20
PIXELS = 480 * 270
_LEVELS = ((80 * 60, 3.0, 10), (80 * 60, 1.5, 10), (160 * 120, 1.2, 8))  # pixels, blur, steps
_MASK_LEVELS = ((PIXELS, 1.5, 10), (PIXELS, 0.8, 8))
_COMPARING = Work(1.5)  # a round of render-and-compare
_APPEARANCE_STEPS = (
    30,
    30,
    40,
    40,
    60,
    60,
    80,
)  # few, so that textures stay too rough to hide much
_MIN_OVERLAP = {True: 0.8, False: 0.5}  # with masks, and with only what moves
_MAX_ERROR = 1 / 100  # of the image's width


def fit_fixed(
    cell: Rig, names: list[str], images: np.ndarray, known: States, masks: Path | None
) -> Placement:
    """The error is how far each photo alone would shift the arm from where all together put it."""
    size = images.shape[2], images.shape[1]
    some = spread(len(names), _SILHOUETTES)
    seen = (
        _moving(images)[some]
        if masks is None
        else _read_masks(masks, [names[i] for i in some], cell.camera, size)
    )
    search = _Silhouettes(cell.poses(known[some]), seen, only_moving=masks is None)
    fitted = search.fit(search.centred(cell), _LEVELS + (() if masks is None else _MASK_LEVELS))
    if masks is None and search.overlap(fitted) > 0.6 * _MIN_OVERLAP[False]:
        rounds = (PairedFit.plan(images.size / 3, steps) for steps in _APPEARANCE_STEPS)
        others = {FINDING_LAMP: 1, _COMPARING: len(_APPEARANCE_STEPS)}
        with progress("calibrating", together(*rounds, others)):
            fitted, error = _fit_by_appearance(fitted, images, known)
    else:
        error = search.disagreement_px(fitted)
    overlap = search.overlap(fitted)
    fault = None
    if overlap < _MIN_OVERLAP[masks is not None] or error > _MAX_ERROR * cell.camera.size[0]:
        fault = (
            f"the outlines overlap by {overlap:.0%} and miss by {error:.1f} px. "
            "Check the joint log and the intrinsics, start nearer, or give masks."
        )
    shown = spread(len(names), 4)
    outlined = map(outline, images[shown], Renderer(fitted, size).labels(known[shown]))
    picture = contact_sheet(np.split(np.stack(list(outlined)), 2))
    return Placement(fitted.camera, error, picture, fault)


def _read_masks(
    folder: Path, names: list[str], camera: Camera, size: tuple[int, int]
) -> np.ndarray:
    if not folder.is_dir():
        raise Sim2RealError(f"{folder} is not a folder of masks.")
    files, masks = {path.stem.casefold(): path for path in list_photos(folder)}, []
    for name in names:
        if (path := files.get(photo_stem(name).casefold())) is None:
            raise Sim2RealError(f"{folder} has no mask for {name}.")
        mask = read_photo(path).max(-1)
        masks.append(camera.prepare((mask > mask.max() / 4).astype(np.float32), size, str(path)))
    return np.stack(masks)


def _moving(images: np.ndarray) -> np.ndarray:
    """(N, H, W) from 0 to 1: where each photo differs from the usual."""
    usual = median_backdrop(images)
    gaps = [cv2.blur(image / exposure(image, usual) - usual, (3, 3)) for image in images]
    sizes = np.stack([np.abs(gap).max(-1) for gap in gaps])
    noise = max(3 * float(np.median(sizes)), 8)
    return np.clip(sizes / noise - 1, 0, 1).astype(np.float32)


class _Motions:
    """Six independent motions of the arm, each worth about a pixel of `camera`."""

    def __init__(self, rig: Rig, camera: Camera, poses: np.ndarray) -> None:
        points = transform(
            poses[:, : len(rig.links)], np.array([link.centre for link in rig.links])
        ).reshape(-1, 3)
        self._pivot = points.mean(0)
        jacobian = camera.pixel_jacobian(points)
        turning = np.cross((points - self._pivot)[:, None], jacobian)
        moves = np.dstack([turning, jacobian]).reshape(-1, 6)
        squares, directions = np.linalg.eigh(moves.T @ moves / len(points))
        self._twists = (directions / np.sqrt(np.maximum(squares, 100))).T

    def rigid(self, amounts: np.ndarray) -> np.ndarray:
        twist, motion = amounts @ self._twists, np.eye(4)
        motion[:3, :3] = cv2.Rodrigues(twist[:3])[0]
        motion[:3, 3] = self._pivot - motion[:3, :3] @ self._pivot + twist[3:]
        return motion

    def after(self, motion: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        return self.rigid(amounts) @ motion

    def both_ways(self, pixels: float) -> np.ndarray:
        """(6, 2, 4, 4)."""
        return np.array(
            [[self.rigid(sign * pixels * unit) for sign in (1, -1)] for unit in np.eye(6)]
        )


def _after(rig: Rig, motion: np.ndarray) -> Rig:
    """The rig whose camera sees the arm as if the arm had made `motion`."""
    pose = np.linalg.inv(motion) @ rig.camera.camera_to_base
    return rig.with_camera(replace(rig.camera, camera_to_base=pose))


def _aligning(
    motions: _Motions,
    seen: np.ndarray,
    draw: Callable[[np.ndarray], np.ndarray],
    blur: float,
    steps: int,
) -> np.ndarray:
    """The motion that lays the drawn masks over those seen, by Gauss-Newton."""
    step_px, jacobian = max(1.0, blur / 2), np.empty(0)

    def linearise(motion: np.ndarray, iteration: int) -> NormalEquations:
        nonlocal jacobian
        if iteration % 2 == 0:
            pairs = motions.both_ways(step_px) @ motion
            jacobian = np.stack([(draw(a) - draw(b)).ravel() / (2 * step_px) for a, b in pairs])
        return NormalEquations.of(jacobian, (seen - draw(motion)).ravel())

    return gauss_newton(np.eye(4), linearise, motions.after, steps, DAMPING, 2 * blur)


class _Silhouettes:
    """With `only_moving`, what is seen is each photo's difference from the usual, which leaves out
    the base and includes a hole wherever the arm usually is. The drawn arm is treated alike."""

    def __init__(self, poses: np.ndarray, seen: np.ndarray, only_moving: bool) -> None:
        self._poses, self._seen, self._only_moving = poses, seen, only_moving

    def _level(
        self, rig: Rig, pixels: int, blur: float
    ) -> tuple[Camera, np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """A camera, what is seen through it, and a function from a motion to what is drawn."""
        renderer = Renderer(rig, rig.camera.size_of_at_most(pixels))

        def soft(masks: np.ndarray) -> np.ndarray:
            return np.stack(
                [
                    cv2.GaussianBlur(resize(mask, renderer.camera.size), (0, 0), blur)
                    for mask in masks
                ]
            )

        def draw(motion: np.ndarray) -> np.ndarray:
            shown = np.stack(
                [renderer.labels(poses[None])[0] > 0 for poses in motion @ self._poses]
            )
            usual = shown.mean(0) > 0.5 if self._only_moving else False
            return soft((shown ^ usual).astype(np.float32))

        return renderer.camera, soft(self._seen), draw

    def centred(self, rig: Rig) -> Rig:
        """Turn the camera until the drawn arm lies over the seen one."""
        for _ in range(2):
            camera, seen, draw = self._level(rig, *_LEVELS[0][:2])
            x, y = _best_shifts(seen, draw(np.eye(4)), together=True)[0] / camera.focal_px
            turn = np.eye(4)
            turn[:3, :3] = cv2.Rodrigues(np.arctan([y, -x, 0]))[0]
            rig = rig.with_camera(replace(rig.camera, camera_to_base=camera.camera_to_base @ turn))
        return rig

    def fit(self, rig: Rig, levels: tuple[tuple[int, float, int], ...]) -> Rig:
        for pixels, blur, steps in levels:
            camera, seen, draw = self._level(rig, pixels, blur)
            rig = _after(
                rig, _aligning(_Motions(rig, camera, self._poses), seen, draw, blur, steps)
            )
        return rig

    def overlap(self, rig: Rig) -> float:
        """The median photo's intersection over union or, where other things may move too, the share
        of the drawn arm that is seen."""
        _, seen, draw = self._level(rig, PIXELS, 0.5)
        drawn = draw(np.eye(4))
        whole = drawn if self._only_moving else np.maximum(seen, drawn)
        return float(np.median(np.minimum(seen, drawn).sum((1, 2)) / (whole.sum((1, 2)) + 1)))

    def disagreement_px(self, rig: Rig) -> float:
        camera, seen, draw = self._level(rig, PIXELS, 1.0)
        shifts = _best_shifts(seen, draw(np.eye(4)), together=False)
        return (
            float(np.median(np.linalg.norm(shifts, axis=1))) * rig.camera.size[0] / camera.size[0]
        )


def _best_shifts(seen: np.ndarray, drawn: np.ndarray, together: bool) -> np.ndarray:
    """The x and y by which each drawing, or all together, best matches what is seen."""
    scores = fftconvolve(seen - seen.mean(), drawn[:, ::-1, ::-1], axes=(1, 2))
    shifts = []
    for score in scores.sum(0, keepdims=True) if together else scores:
        y, x = np.add(np.unravel_index(score[1:-1, 1:-1].argmax(), np.subtract(score.shape, 2)), 1)
        lines = np.stack([score[y, x - 1 : x + 2], score[y - 1 : y + 2, x]])
        between = (lines[:, 2] - lines[:, 0]) / (2 * (lines @ [-1, 2, -1]) + 1e-9)
        shifts.append(np.array([x, y]) + between - np.array(drawn.shape[:0:-1]) + 1)
    return np.array(shifts)


def _fit_by_appearance(rig: Rig, images: np.ndarray, states: States) -> tuple[Rig, float]:
    """Shadows and paint that matches the room bias silhouettes; appearance accounts for both.

    A link that seldom moves can hide a wrong pose in its texture, so only the others steer.
    """
    poses, lamp, model = rig.poses(states), find_lamp(rig, images, states), None
    travel = transform(poses, np.array([part.centre for part in rig.parts])).std(0).max(1)
    steers = np.append(False, travel >= 0.2 * np.nanmax(travel))
    for steps in _APPEARANCE_STEPS:
        job = PairedFit(rig, images, states, lamp, start=model)
        Run().train("learning the look", job, steps)
        model, objective = job.model, PhotometricObjective(rig, job.appearance(128))
        some = spread(len(images), 24)
        motion, each = _by_comparison(objective, images[some], poses[some], steers)
        rig = _after(rig, motion)
        step("moving the camera", _COMPARING)
    alone = np.median(np.linalg.norm(each.step(DAMPING, 20), axis=1))
    return rig, float(alone) * rig.camera.size[0] / objective.camera.size[0]


def _by_comparison(
    objective: PhotometricObjective, images: np.ndarray, poses: np.ndarray, steers: np.ndarray
) -> tuple[np.ndarray, NormalEquations]:
    """The motion that best explains all photos, and each photo's own last equations."""
    motions, blur = _Motions(objective.rig, objective.camera, poses), 0.7
    backdrop = objective.appearance.backdrop
    targets = [objective.target(image) / exposure(image, backdrop) for image in images]
    steps = motions.both_ways(0.5)[:, :, None]
    jacobians = [2 * objective.finite_differences(steps @ own, blur) for own in poses]
    each = NormalEquations(np.zeros((len(poses), 6, 6)), np.zeros((len(poses), 6)))

    def linearise(motion: np.ndarray, _: int) -> NormalEquations:
        for row, (target, jacobian) in enumerate(zip(targets, jacobians, strict=True)):
            drawing = objective.draw(motion @ poses[row, None])
            used, residuals = steers[drawing.owners], blurred(target - drawing.image, blur)
            each.hessian[row], each.gradient[row] = normal_equations(
                jacobian[:, used], residuals[used]
            )
        return NormalEquations(each.hessian.sum(0), each.gradient.sum(0))

    return gauss_newton(np.eye(4), linearise, motions.after, 3, DAMPING, MAX_STEP_PX), each
