"""What the camera says of the cell, and every reason not to believe it."""

import time
from collections import deque
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from sim2real_env.perception.arm_outline import arm_offset
from sim2real_env.perception.estimator import Estimate, Estimator
from sim2real_env.perception.landmarks import Landmarks
from sim2real_env.perception.verification import CONFIDENT
from sim2real_env.real.feed import MAX_AGE_S, Frame, picture_fault
from sim2real_env.real.obstacles import ObstacleTracker
from sim2real_env.render import Renderer
from sim2real_env.rig import Rig, States
from sim2real_env.rig.camera import Size, resize

AGREEING_FRAMES = 3  # confident frames in a row before the arm may move
_RECENT = 5  # estimates whose median is believed, so that one wrong frame moves nothing
_MAX_ARM_OFFSET_PX = 4.0  # in one frame, a well calibrated real arm can seem 3 pixels off
_MIN_VISIBLE = 0.6  # of an object's pixels; with fewer, the arm counts as hiding it


class PictureMonitor:
    """Objects to frames that are stale, frozen, blank or of the wrong size."""

    def __init__(self, size: Size) -> None:
        self._size, self._arrived = size, -np.inf
        self._fault: str | None = None

    def see(self, frame: Frame) -> bool:
        """Whether the frame is of any use."""
        self._arrived, self._fault = frame.arrived, picture_fault(frame, self._size)
        return self._fault is None

    def objection(self, joints: np.ndarray) -> str | None:
        return "the frame is stale" if time.monotonic() - self._arrived > MAX_AGE_S else self._fault


class MovedCameraMonitor:
    """Objects while the view is not the one that the estimator was trained for."""

    def __init__(self, estimator: Estimator) -> None:
        self._landmarks, self._moved = Landmarks(estimator.backdrop), False

    def see(self, image: np.ndarray) -> bool:
        """Whether an image of the estimator's size shows that view."""
        self._moved = self._landmarks.moved(image)
        return not self._moved

    def objection(self, joints: np.ndarray) -> str | None:
        if not self._moved:
            return None
        return "the camera has moved since fitting (`sim2real realign` mends that), or is blocked"


class ArmOffsetMonitor:
    """Objects while the arm's outline is off the arm in the picture. That shows a moved robot, or a
    moved camera with no landmarks. It is slow, so it looks only until it is satisfied."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._is_off = rig, False
        self.is_due = False

    def see(self, image: np.ndarray, joints: np.ndarray) -> None:
        if not self.is_due:
            return
        small = resize(image, self._rig.camera.size_of_at_most(320 * 240))
        offset = arm_offset(self._rig, small[None], self._rig.states(joints[None]), along=False)
        self.is_due = self._is_off = bool(
            offset and offset.is_clear and offset.across_m > _MAX_ARM_OFFSET_PX * offset.pixel_m
        )

    def objection(self, joints: np.ndarray) -> str | None:
        if not self._is_off:
            return None
        return "the arm is not where the camera's pose puts it (check with `sim2real overlay`)"


class BeliefMonitor:
    """Keeps the believed `state`, and objects while the part that is needed is unclear.

    That part is a demonstrator's joints or, if the estimator finds objects, those in `needed`.
    """

    def __init__(self, estimator: Estimator, rig: Rig) -> None:
        self._estimator, self._rig = estimator, rig
        self._of_objects = estimator.unknown == "objects"
        self.needed: Sequence[int] = ()  # indices into the rig's objects
        count = len(rig.objects) if self._of_objects else 1
        self._recent = [deque[np.ndarray](maxlen=_RECENT) for _ in range(count)]
        self._places = np.full((count, 3), np.nan)  # outlive a blackout, to tell alike ones apart
        self._alike = [
            [k for k, part in enumerate(rig.objects) if part.asset == asset]
            for asset in {part.asset for part in rig.objects} - {None}
        ]
        self._renderer = Renderer(rig, rig.camera.size_of_at_most(160 * 120))
        self.forget()
        estimator.estimate(estimator.backdrop)  # the first call of each is slow, so not mid-move
        self._renderer.labels(rig.states())

    @property
    def state(self) -> States:
        """A batch of one, NaN where nothing is believed. The joints are a demonstrator's."""
        return self._state.copy()

    def forget(self) -> None:
        """Anything may have moved unseen, so no earlier estimate counts any more."""
        self._state = self._rig.states(np.full((1, len(self._rig.arm)), np.nan))
        self._sure = np.zeros(len(self._recent), bool)
        self._last: Estimate | None = None
        for recent in self._recent:
            recent.clear()

    def see(self, image: np.ndarray, joints: np.ndarray | None = None) -> Estimate:
        """`image` has the estimator's size, and shows the arm at (J,) `joints`, if given."""
        # After the first frame, an object that is not needed is not worth a late command.
        wanted = self.needed if self.needed and self._last is not None else None
        estimate = self._last = self._estimator.estimate(image, joints, self._last, wanted)
        (self._see_objects if self._of_objects else self._see_demonstrator)(estimate)
        return estimate

    def objection(self, joints: np.ndarray) -> str | None:
        if not self._of_objects:
            known = len(self._recent[0]) >= AGREEING_FRAMES
            return None if known else "the demonstrator's pose is not clear"
        unclear = [k for k in self.needed if not self.is_clear(k, joints)]
        for k in unclear:
            if not self._sure[k]:
                self._recent[k].clear()
        if unclear:
            return f"{self._rig.objects[unclear[0]].name} is absent, or not seen clearly"
        return None

    def _see_demonstrator(self, estimate: Estimate) -> None:
        joints = estimate.state.joints[0]
        self._sure[0] = (estimate.confidence >= CONFIDENT).all() and np.isfinite(joints).all()
        if self._sure[0]:
            self._recent[0].append(joints)
            self._state.joints[0] = _median(np.array(self._recent[0]))
        else:
            self._recent[0].clear()

    def _see_objects(self, estimate: Estimate) -> None:
        found = estimate.state.object_poses[0].copy()
        found[~(estimate.confidence >= CONFIDENT)] = np.nan
        for group in self._alike:
            found[group] = self._matched(group, found[group])
        was_sure, self._sure = self._sure, np.isfinite(found).all((1, 2))
        for k in np.flatnonzero(self._sure).tolist():
            shift_m = np.linalg.norm(found[k, :3, 3] - self._places[k])
            if not was_sure[k] and shift_m > self._rig.objects[k].radius_m / 2:
                self._recent[k].clear()  # it was moved while out of sight
            self._recent[k].append(found[k])
            self._state.object_poses[0, k] = _median_pose(np.array(self._recent[k]))
            self._places[k] = self._state.positions[0, k]

    def _matched(self, group: list[int], found: np.ndarray) -> np.ndarray:
        """Alike objects' (G, 4, 4) poses, each given to the object that was last seen nearest."""
        seen = found[np.isfinite(found).all((1, 2))]
        distances = np.linalg.norm(self._places[group, None] - seen[:, :3, 3], axis=-1)
        # A pose that is clear of every known object goes to one that has not been seen yet.
        costs = np.nan_to_num(distances, nan=self._rig.objects[group[0]].radius_m)
        objects, poses = linear_sum_assignment(costs)
        matched = np.full_like(found, np.nan)
        matched[objects] = seen[poses]
        return matched

    def is_clear(self, k: int, joints: np.ndarray) -> bool:
        known = len(self._recent[k]) >= AGREEING_FRAMES
        return known and bool(self._sure[k] or self._arm_hides(k, joints))

    def _arm_hides(self, k: int, joints: np.ndarray) -> bool:
        links = len(self._rig.links)
        poses = np.repeat(self._rig.poses(States(joints[None], self._state.object_poses)), 2, 0)
        poses[1, :links] = np.nan
        with_arm, without = (self._renderer.labels(poses) == links + 1 + k).sum((1, 2))
        return bool(with_arm < _MIN_VISIBLE * without)


class CameraMonitors:
    """The monitors of one camera. Show it every frame, and give the guard `all` and
    `obstacles`. A camera that watches a demonstrator says nothing of the arm's own surroundings."""

    def __init__(self, estimator: Estimator, rig: Rig) -> None:
        self._camera, self._size = rig.camera, estimator.camera.size
        self._picture, self._view = PictureMonitor(rig.camera.size), MovedCameraMonitor(estimator)
        self.belief = BeliefMonitor(estimator, rig)
        self._arm = ArmOffsetMonitor(rig)
        self.all = (self._picture, self._view, self._arm, self.belief)
        verifier = estimator.verifier if estimator.unknown == "objects" else None
        self.tracker = verifier and ObstacleTracker(verifier.objective)
        self._arrived = -np.inf

    @property
    def obstacles(self) -> list[np.ndarray]:
        return self.tracker.obstacles if self.tracker else []

    def restart(self, arm_is_real: bool) -> None:
        """For a new episode, with the arm at rest."""
        self._arm.is_due = arm_is_real
        if self.tracker:
            self.tracker.restart()

    def see(self, frame: Frame, joints: np.ndarray | None = None) -> None:
        """`joints` are those of the arm in the picture, without which it would be an obstacle.

        A blackout of any kind, or a gap between frames, empties the belief.
        """
        gap_s, self._arrived = frame.arrived - self._arrived, frame.arrived
        if gap_s > MAX_AGE_S:
            self.belief.forget()
        if self._picture.see(frame):
            image = np.ascontiguousarray(self._camera.prepare(frame.image, self._size))
            if self._view.see(image):
                if joints is not None:
                    self._arm.see(image, joints)
                estimate = self.belief.see(image, joints)
                if self.tracker and joints is not None:
                    self.tracker.see(estimate, self.belief.state)
                return
        self.belief.forget()


def _median(values: np.ndarray) -> np.ndarray:
    """Along the first axis, and never between two values, of which one may be far off."""
    return np.sort(values, axis=0)[len(values) // 2]


def _median_pose(poses: np.ndarray) -> np.ndarray:
    """Of (N, 4, 4) poses: the median place, and the rotation that is nearest to all the others."""
    turns = poses[:, :3, :3]
    pose = poses[np.linalg.norm(turns[:, None] - turns, axis=(2, 3)).sum(1).argmin()].copy()
    pose[:3, 3] = _median(poses[:, :3, 3])
    return pose
