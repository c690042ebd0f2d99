"""Finding where the camera is now, checking that, and writing the file for it."""

import itertools
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.fitting.calibration.result import Destination
from sim2real_env.perception.camera_photos import photos_of, through_fixed
from sim2real_env.perception.landmarks import Landmarks
from sim2real_env.perception.verification import CONFIDENT
from sim2real_env.policies import Policy
from sim2real_env.realigning.backdrop import moved_backdrop, usual_picture
from sim2real_env.realigning.subjects import Estimators, Subject, open_subject
from sim2real_env.realigning.table_pose import table_pose
from sim2real_env.realigning.witnesses import arm_shift_px, room_stayed
from sim2real_env.render import Renderer
from sim2real_env.rig import Camera, Rig, States, load_rig
from sim2real_env.rig.camera import pose_distance, resize
from sim2real_env.rig.table import known_states
from sim2real_env.translate import TextureTranslator, Translator
from sim2real_env.translate.backdrop import grown
from sim2real_env.translate.scenery import View


@dataclass(frozen=True)
class Limits:
    fewest_photos: int = 3
    most_photos: int = 20  # more are thinned
    matched: float = 0.3  # the share of the table's pattern that must be found again
    spread_m: float = 0.001  # the most uncertainty that the pose may leave in the workspace
    agreeing: float = 0.8  # the share of the photos that must show the new view
    verified: float = 0.6  # the share of the estimates that must pass render-and-compare
    untuned: float = 0.8  # with a smaller share, the networks are tuned to the new view


LIMITS = Limits()
_START_AGAIN = "Measure the camera with `sim2real calibrate`, and fit again."


@dataclass(frozen=True, eq=False)
class Realigned:
    result: TextureTranslator | Policy
    moved_m: float
    turned_rad: float
    spread_m: float  # the uncertainty that the new pose leaves in the workspace
    arm_checked: bool  # whether the arm was seen, and so bears the pose out
    verified: float | None  # the share of estimates that passed; None if the file makes none
    seconds: float


def realign(
    file: Translator | Policy | PathLike,
    photos: PathLike,
    out: PathLike | None = None,
    *,
    rig: PathLike | None = None,
    states: PathLike | Literal[False] | None = None,
    overwrite: bool = False,
) -> Realigned:
    """A translator or a policy for the camera's new pose, from a few photos taken there.

    The rig file `rig` gets that pose too. `states`, or else the joint log beside the photos, says
    where the arm is. A refusal writes nothing.
    """
    started = time.monotonic()
    path = None if out is None else check_output(out, overwrite)
    subject = open_subject(file)
    source = photos_of(subject.rig, photos)
    before, backdrop = subject.rig, subject.appearance.backdrop
    destination = None if rig is None else _destination(rig, before)
    size = backdrop.shape[1], backdrop.shape[0]
    names, images = source.load(before.camera, size, LIMITS.most_photos)
    if len(names) < LIMITS.fewest_photos:
        raise Sim2RealError(
            f"Realigning needs at least {LIMITS.fewest_photos} photos, and is best with 5 to "
            f"{LIMITS.most_photos}; {Path(photos)} has {len(names)}."
        )
    table = known_states(states, before, photos, source)
    known = before.states(np.tile(before.home, (len(names), 1)))
    if table is not None:
        known = table.states[table.rows_for(names)]
    logged = table is not None and table.has_joints

    # The pose rests on the backdrop alone, so a translator and its policies get the same one.
    always = before.states(np.full((1, len(before.arm)), np.nan))
    old = View(before.camera.resized(size), backdrop, Renderer(before, size).labels(always)[0] > 0)
    picture = usual_picture(images)
    camera, spread_m = _new_camera(before, old, picture)
    after = before.with_camera(camera)
    _check_one_view(images, picture)

    estimators = _estimators(subject, after, old, images, known)
    found = _estimates(estimators, images, known, logged)[0]
    arm_checked = _check_witnesses(before, estimators, old, picture, images, found)
    estimators = _estimators(subject, after, old, images, found)
    verified = _verified(_estimates(estimators, images, known, logged)[1])
    if verified is not None and verified < LIMITS.untuned:
        tuned = estimators.tuned()
        if (share := _verified(_estimates(tuned, images, known, logged)[1]) or 0) > verified:
            estimators, verified = tuned, share
    if verified is not None and verified < LIMITS.verified:
        raise Sim2RealError(
            f"Nothing was written, because from the new pose only {verified:.0%} of the estimates "
            "are borne out by the photos. Check that the photos show the arm and all the objects "
            f"as they were fitted. If they do, the lens may have changed. {_START_AGAIN}"
        )

    result = subject.rebuilt(estimators)
    if path is not None:
        result.save(path)
    if destination is not None:
        destination.place(camera)
    moved = pose_distance(before.camera.camera_to_base, camera.camera_to_base)
    return Realigned(result, *moved, spread_m, arm_checked, verified, time.monotonic() - started)


def _destination(path: PathLike, fitted: Rig) -> Destination:
    """The rig file, which may have any camera pose but must otherwise be the one fitted on."""
    cell = load_rig(path)
    own = fitted if fitted.camera_name in cell.cameras else through_fixed(cell, "Realigning")
    destination = Destination(path, None, False, own.camera_name)
    rig = destination.rig()
    camera = replace(rig.camera, camera_to_base=fitted.camera.camera_to_base)
    fitted.adopt(rig.with_camera(camera), "The file to realign")
    return destination


def _workspace_points(rig: Rig) -> np.ndarray:
    """(P, 3) the corners of where objects stand or, without any, the arm's joints at home."""
    if not rig.objects:
        return rig.arm.forward_kinematics(rig.home)[:, :3, 3]
    return np.array(list(itertools.product(*rig.object_area.T, (0, rig.tallest_m))))


def _new_camera(rig: Rig, old: View, picture: np.ndarray) -> tuple[Camera, float]:
    found = table_pose(rig, old, picture, _workspace_points(rig))
    if found.matched < LIMITS.matched:
        raise Sim2RealError(
            f"The photos cannot pin the camera's pose down: only {found.matched:.0%} of the "
            "table's pattern was found again. The table may be plain, covered or changed, or the "
            f"camera may have moved too far. {_START_AGAIN}"
        )
    if found.spread_m > LIMITS.spread_m:
        raise Sim2RealError(
            "The photos cannot pin the camera's pose down: the table has too little pattern to "
            f"place things within {1000 * LIMITS.spread_m:.0f} mm. {_START_AGAIN}"
        )
    return found.camera, found.spread_m


def _check_one_view(images: np.ndarray, picture: np.ndarray) -> None:
    others = sum(map(Landmarks(picture).moved, images))
    if others > (1 - LIMITS.agreeing) * len(images) + 1e-9:
        raise Sim2RealError(
            f"{others} of the {len(images)} photos show another view than the rest, or a blocked "
            "one. Fix the camera in place, and give only photos taken since it moved."
        )


def _estimators(
    subject: Subject, rig: Rig, old: View, images: np.ndarray, states: States
) -> Estimators:
    """With a backdrop that leaves out the parts, wherever `states` has them."""
    labels = Renderer(rig, old.camera.size).labels(states)
    backdrop = moved_backdrop(rig, old, images, np.stack([grown(each > 0) for each in labels]))
    return subject.estimators(rig, replace(subject.appearance, backdrop=backdrop))


def _estimates(
    estimators: Estimators, images: np.ndarray, known: States, logged: bool
) -> tuple[States, list[np.ndarray]]:
    """The states as far as they are known or can be told, and whether each estimate passed."""
    states, passed = known.copy(), []
    for unknown, estimator in estimators.by_unknown.items():
        for row, image in enumerate(images):
            joints = states.joints[row] if logged or "joints" in estimators.by_unknown else None
            estimate = estimator.estimate(resize(image, estimator.camera.size), joints)
            passed.append(sure := np.atleast_1d(estimate.confidence >= CONFIDENT))
            if unknown == "objects":
                states.object_poses[row, sure] = estimate.state.object_poses[0, sure]
            elif sure.all() and not logged:
                states.joints[row] = estimate.state.joints[0]
    return states, passed


def _verified(passed: list[np.ndarray]) -> float | None:
    return float(np.concatenate(passed).mean()) if passed else None


def _check_witnesses(
    before: Rig,
    estimators: Estimators,
    old: View,
    picture: np.ndarray,
    images: np.ndarray,
    states: States,
) -> bool:
    """Whether the arm was seen. It raises an error if the arm or the room did not move in step."""
    after, size = estimators.rig, old.camera.size
    camera, joints = after.camera.resized(size), before.arm.forward_kinematics(before.home)
    shifts = camera.project(joints[:, :3, 3]) - old.camera.project(joints[:, :3, 3])
    reach = round(min(np.abs(shifts[:, :2]).max() + size[0] / 40, size[0] / 4))
    shift = arm_shift_px(after, estimators.appearance, images, states, reach)
    if shift or room_stayed(before, old, picture, after.camera):
        evidence = (
            f"the arm is {shift:.0f} px from where the table's pattern would put it"
            if shift
            else "the room around it is where it was"
        )
        raise Sim2RealError(
            f"The table or the robot has moved, not just the camera: {evidence}. Put it back, or "
            "else check the camera with `sim2real overlay` and fit again."
        )
    return shift is not None
