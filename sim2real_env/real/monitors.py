"""Every reason not to believe a camera."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sim2real_env.perception.arm_outline import arm_offset
from sim2real_env.perception.estimator import Estimator
from sim2real_env.perception.landmarks import Landmarks
from sim2real_env.perception.multiview import MultiView
from sim2real_env.real.belief import BeliefMonitor
from sim2real_env.real.feed import MAX_AGE_S, Frame, picture_fault
from sim2real_env.real.feeds import about
from sim2real_env.real.guard import Monitor
from sim2real_env.real.obstacles import ObstacleTracker
from sim2real_env.rig import Rig, States
from sim2real_env.rig.camera import Size, resize

_MAX_ARM_OFFSET_PX = 4.0  # in one frame, a well calibrated real arm can seem 3 pixels off


class PictureMonitor:
    """Objects to frames that are stale, frozen, blank or of the wrong size."""

    def __init__(self, size: Size, label: str | None = None) -> None:
        self._size, self._label, self._arrived = size, label, -np.inf
        self._fault: str | None = None

    def see(self, frame: Frame) -> bool:
        """Whether the frame is of any use."""
        self._arrived, self._fault = frame.arrived, picture_fault(frame, self._size)
        return self._fault is None

    def objection(self, joints: np.ndarray) -> str | None:
        is_stale = time.monotonic() - self._arrived > MAX_AGE_S
        return about(self._label, "the frame is stale" if is_stale else self._fault)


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

    def see(self, image: np.ndarray, arm: States) -> None:
        if not self.is_due:
            return
        small = resize(image, self._rig.camera.size_of_at_most(320 * 240))
        offset = arm_offset(self._rig, small[None], arm, along=False)
        self.is_due = self._is_off = bool(
            offset and offset.is_clear and offset.across_m > _MAX_ARM_OFFSET_PX * offset.pixel_m
        )

    def objection(self, joints: np.ndarray) -> str | None:
        if not self._is_off:
            return None
        return "the arm is not where the camera's pose puts it (check with `sim2real overlay`)"


class CameraMonitors:
    """The monitors of a rig's cameras. Show it every frame, and give the guard `all`, `belief` and
    `obstacles`. A camera that watches a demonstrator says nothing of the arm's own surroundings."""

    def __init__(self, views: MultiView, rig: Rig, cameras: Sequence[str] = ()) -> None:
        """`cameras` must all work, even those that `views` does not look through.

        Obstacles, and a camera that has moved, are sought through the first.
        """
        estimator = views.first
        self._rig, self._size, self._others = rig, estimator.camera.size, views.cameras[1:]
        self._pictures = {
            name: PictureMonitor(rig.cameras[name].size, name if len(cameras) > 1 else None)
            for name in cameras or views.cameras
        }
        self._view, self._arm = MovedCameraMonitor(estimator), ArmOffsetMonitor(rig)
        self.belief = BeliefMonitor(views, rig)
        self.all: tuple[Monitor, ...] = (*self._pictures.values(), self._view, self._arm)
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

    def see(self, frames: Mapping[str, Frame], arm: States | None = None) -> None:
        """The cameras' new frames, by name. Without `arm`, the one in them would be an obstacle.

        A blackout of any kind, or a gap between frames, empties the belief.
        """
        usable = {name: self._pictures[name].see(frame) for name, frame in frames.items()}
        if (frame := frames.get(self._rig.camera_name)) is None:
            return
        gap_s, self._arrived = frame.arrived - self._arrived, frame.arrived
        if gap_s > MAX_AGE_S:
            self.belief.forget()
        if usable[self._rig.camera_name]:
            image = np.ascontiguousarray(self._rig.camera.prepare(frame.image, self._size))
            if self._view.see(image):
                if arm is not None:
                    self._arm.see(image, arm)
                others = {name: frames[name].image for name in self._others if usable.get(name)}
                estimate = self.belief.see(image, arm, others)
                if self.tracker and estimate.check and arm is not None:
                    # What only another camera is sure of may be drawn wrongly for this one.
                    own = np.minimum(estimate.confidence, estimate.check.confidence)
                    self.tracker.see(
                        replace(estimate, confidence=own), self.belief.avoided, self.belief.handled
                    )
                return
        self.belief.forget()
