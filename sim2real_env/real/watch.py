"""The cameras' frames, paired with the arm's readings and shown to the monitors."""

import time
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from sim2real_env.control import CONTROL_HZ, Observation, image_key
from sim2real_env.drawing import outline, side_by_side
from sim2real_env.perception.estimator import Estimator
from sim2real_env.real.belief import AGREEING_FRAMES
from sim2real_env.real.drivers import ArmSource, SimulatedArm
from sim2real_env.real.feed import MAX_AGE_S
from sim2real_env.real.feeds import Feeds
from sim2real_env.real.guard import Guard
from sim2real_env.real.monitors import CameraMonitors
from sim2real_env.render import Renderer
from sim2real_env.rig import Rig, States
from sim2real_env.rig.camera import Size, resize

_HALF_RED = np.array([127, 0, 0], np.uint8)
_LOOK_EVERY_S = 1 / CONTROL_HZ  # at slower control rates too, or the monitors see gaps


class Watch:
    """The cameras do not show a simulated arm, and the real objects do not feel it. So one that may
    touch objects rehearses on simulated ones, laid out as the real ones were seen."""

    def __init__(
        self,
        estimator: Estimator,
        rig: Rig,
        feeds: Feeds,
        monitors: CameraMonitors,
        guard: Guard,
        arm: ArmSource,
    ) -> None:
        self._estimator, self._rig, self._feeds = estimator, rig, feeds
        self._monitors, self._guard, self.belief = monitors, guard, monitors.belief
        self._simulated = arm if isinstance(arm, SimulatedArm) else None
        self._renderer = Renderer(rig, rig.camera.size_of_at_most(640 * 480))
        self._opening, self._rehearsing = 1.0, False
        self.arrived = 0.0  # when the newest frame that was looked at did

    @property
    def obstacles(self) -> list[np.ndarray]:
        return self._monitors.obstacles

    def restart(self, due: float) -> None:
        """For a new episode, with the arm at rest since the time `due`. No contact is allowed."""
        self._guard.limits.allow(())
        self._monitors.restart(self._simulated is None)
        self._rehearsing = False
        if self._simulated is None and self._estimator.unknown == "objects":
            self._look(due)  # the arm's outline is checked, which may take a while
        for _ in range(AGREEING_FRAMES - 1):
            self._look(due)

    def allow(self, pairs: Iterable[Iterable[str]]) -> None:
        """Let the hand in among the objects, if one that is not located would be an obstacle."""
        limits = self._guard.limits
        if self._monitors.tracker or self.belief.state.present.all():
            limits.allow(pairs)
        touchable = np.flatnonzero(limits.contacts.touchable[len(self._rig.links) :]).tolist()
        if self._simulated is None:
            self.belief.handling.touchable = touchable
        elif touchable:
            self._simulated.lay_out(self.belief.state.object_poses[0])
            self._rehearsing = True

    def look_until(self, due: float) -> None:
        """The last frames looked at are the first that arrive after the time `due`."""
        while due - time.monotonic() > 2 * _LOOK_EVERY_S:
            self._look(time.monotonic() + _LOOK_EVERY_S)
        self._look(due)

    def state(self) -> States:
        """What is believed, with the measured opening."""
        state = replace(self.belief.state, openings=np.array([self._opening]))
        if self._simulated and self._rehearsing:
            state.object_poses[0] = self._simulated.object_poses()
        return state

    def avoided(self) -> States:
        """The objects that the guard must reckon with."""
        return self.state() if self._rehearsing else self.belief.avoided

    def seen_clearly(self, scene: States) -> States:
        """The scene without the objects that were only glimpsed, or have since been lost."""
        scene = scene.copy()
        for k in np.flatnonzero(scene.present[0]).tolist():
            if not self.belief.is_clear(k, scene.joints[0]):
                scene.object_poses[0, k] = np.nan
        return scene

    def mishap(self) -> str:
        """What went wrong in the hand since the last call, if anything."""
        mishaps, self.belief.handling.mishaps = self.belief.handling.mishaps, []
        return ", and ".join(mishaps)

    def images(self, size: Size) -> Observation:
        """Each camera's last frame, as in a simulated observation. One of another size is black."""
        images = {}
        for name, frame in self._feeds.frames.items():
            camera, image = self._rig.cameras[name], frame.image
            if image.shape[1::-1] != camera.size:
                image = np.zeros((*camera.size[::-1], 3), np.uint8)
            images[image_key(name, self._rig.camera_name)] = camera.prepare(image, size).copy()
        return images

    def picture(self, scene: States) -> np.ndarray:
        first, *others = (frame.image for frame in self._feeds.frames.values())
        size = self._renderer.size
        picture = outline(resize(first, size), self._renderer.labels(scene)[0])
        if tracker := self._monitors.tracker:
            stray = resize(255 * tracker.pixels.astype(np.uint8), size) > 127
            picture[stray] = picture[stray] // 2 + _HALF_RED
        return side_by_side([picture, *others])

    def _look(self, due: float) -> None:
        """Show the monitors the first new frames after the time `due`."""
        time.sleep(max(0, due - time.monotonic()))
        after = max(due, self.arrived) if self.arrived else 0
        frames = self._feeds.newer_than(after, MAX_AGE_S - _LOOK_EVERY_S)
        self.arrived = max([self.arrived, *(frame.arrived for frame in frames.values())])
        self._opening, fingers = self._guard.opening(), self._guard.fingers
        arm = self._rig.states(self._guard.joints()[None], openings=np.array([self._opening]))
        self.belief.follow(
            arm, bool(fingers and fingers.is_closing), bool(fingers and fingers.grip)
        )
        self._monitors.see(frames, self._in_view(arm))

    def _in_view(self, arm: States) -> States | None:
        """A camera does not show a simulated arm. It shows the real one, which may be parked."""
        if self._estimator.unknown == "joints":
            return None
        if self._simulated is None:
            return arm
        return self._rig.states() if self._shows_parked_arm() else None

    def _shows_parked_arm(self) -> bool:
        """An arm that is taken to be at home, and is not, would count as an obstacle."""
        verifier, camera = self._estimator.verifier, self._rig.camera
        image = self._feeds.frames[self._rig.camera_name].image
        if verifier is None or not self._rig.parked or image.shape[1::-1] != camera.size:
            return False
        photo = verifier.objective.target(camera.prepare(image, self._estimator.camera.size))
        margins = verifier.judge_links(verifier.objective.compare(photo, self._rig.states()))
        return all((each >= 0).all() for each in margins.values())
