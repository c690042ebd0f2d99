"""The real cell as a Gymnasium environment, with the simulated one's spaces."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from sim2real_env.control import (
    CONTROL_HZ,
    DEFAULT_IMAGE_SIZE,
    Observation,
    as_rate,
    as_size,
    photo_space,
)
from sim2real_env.control.modes import Target, ToolTarget
from sim2real_env.drawing import caption
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.policies import Policy, load_policy
from sim2real_env.real.drivers import ArmSource, SimulatedArm
from sim2real_env.real.feeds import Feeds, Sources
from sim2real_env.real.guard import Guard
from sim2real_env.real.monitors import CameraMonitors
from sim2real_env.real.watch import Watch
from sim2real_env.rig import Rig
from sim2real_env.rig.camera import Size
from sim2real_env.tasks import checks, task_class
from sim2real_env.tasks.task import Goal, Moment, Task

_PAST_LOOKOUT_M = 0.005


class RealCellEnv(gymnasium.Env[Observation, np.ndarray]):
    """Any agent can act here. `policy` is the guard's eyes: it locates the objects, or the
    demonstrator, and says when it cannot.

    Only with `arm`, an xArm's address or a driver, does a real arm move. `reset` never moves it.
    `camera` may be a dict of sources by name, and each further camera adds `image_NAME`.
    With `rig`, the guard keeps to that rig's ranges and hover height rather than the policy's.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": CONTROL_HZ}  # noqa: RUF012

    def __init__(
        self,
        policy: Policy | PathLike,
        camera: Sources,
        arm: ArmSource | None = None,
        task: str | type[Task] | None = None,
        rig: Rig | PathLike | None = None,
        image_size: int | Size = DEFAULT_IMAGE_SIZE,
        render_mode: str | None = None,
        action_mode: str | None = None,
        control_hz: float | None = None,
    ) -> None:
        self.policy = load_policy(policy)
        self.rig = self.policy.rig if rig is None else self.policy.adopt(rig)
        if task is not None and task_class(task) is not self.policy.task_class:
            name = task if isinstance(task, str) else task.__name__
            raise Sim2RealError(f"This is a {self.policy.task} policy, and the task is {name}.")
        self.render_mode, self._size = render_mode, as_size(image_size)
        self.task = checks.instance(self.policy.task_class, self.rig)
        self.action_mode = self.task.action_mode(action_mode)
        self.control_hz = as_rate(self.task.control_hz if control_hz is None else control_hz)
        self.metadata = self.metadata | {"render_fps": self.control_hz}
        self.action_space = self.action_mode.space
        with ExitStack() as stack:
            feeds = stack.enter_context(Feeds(self.rig, camera, self.policy.cameras))
            if arm is not None and self.task.unknown == "objects" and not feeds.live:
                raise Sim2RealError(
                    "A recording cannot say where the objects are now. Use a live camera."
                )
            monitors = CameraMonitors(self.policy.views, self.rig, list(feeds.each))
            driver = SimulatedArm(self.rig) if arm is None else arm
            envelope, grips = self.task.envelope(), self.task.has_fingers
            self._guard = stack.enter_context(
                Guard(self.rig, envelope, driver, monitors.all, [monitors.belief], grips)
            )
            self._watch = Watch(
                self.policy.estimator, self.rig, feeds, monitors, self._guard, driver
            )
            self._open = stack.pop_all()
        images = dict.fromkeys(self._watch.images(self._size), photo_space(self._size))
        self.observation_space = self.task.full_observation_space(**images)
        self._seems_done = False
        self._now: Moment | None = None
        self._goal: Goal | None = None
        self._goal_seed = 0
        self._options: dict[str, Any] = {}
        self._held: str | None = None
        self._acted = 0.0

    @property
    def now(self) -> Moment:
        """The measured arm and the believed scene, at the last observation."""
        if self._now is None:
            raise Sim2RealError("Call reset first: this environment has no episode yet.")
        return self._now

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """`options` are the task's own. Nothing here can lay the cell out."""
        super().reset(seed=seed)
        with self._or_stop():
            self._guard.hold()
            self.task.check_options(options or {})
            self._options, self._goal, self._held = dict(options or {}), None, None
            self._goal_seed = int(self.np_random.integers(1 << 62))
            self._watch.restart(self._acted)
            return self._observe()

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """The reward is sparse, and judged by the policy's estimate.

        `info["held"]` says why the guard kept the arm still, and `info["mishap"]` that a grasp has
        just missed or an object has been dropped. Otherwise they are empty.
        """
        with self._or_stop():
            self._held = self._command(action)
            self._acted = time.monotonic()
            latency_s = self._acted - self._watch.arrived
            observation, info = self._observe()
        success = info["is_success"]
        return observation, float(success), success, False, info | {"latency_s": latency_s}

    def expert_action(self) -> np.ndarray:
        """What the task's expert would do, if the cell is as it is believed to be."""
        if self.hides_its_work and (up := self.retreat_action()) is not None:
            return up
        return self._towards(checks.expert(self.task, self.now))

    @property
    def hides_its_work(self) -> bool:
        """Whether the hand should retreat, so that the camera can find an object or check on it."""
        belief = self._watch.belief
        is_lost = belief.objection(self.now.joints) is not None
        return is_lost or (self._seems_done and belief.awaits_a_look)

    def retreat_action(self) -> np.ndarray | None:
        """One step straight up from among the objects, or None if the hand is clear or gripping."""
        now, limits = self.now, self._guard.limits
        if now.gripping or not limits.may_retreat(now.joints):
            return None
        above = np.append(now.tool_position[:2], limits.lookout_m + _PAST_LOOKOUT_M)
        return self._towards(ToolTarget(above))

    @property
    def may_touch(self) -> bool:
        """Whether this episode's goal lets the hand touch an object."""
        return bool(self._guard.limits.contacts.hand.any())

    def fingers_have_work(self, action: np.ndarray) -> bool:
        """Whether they are moving, or `action` has a new command for them."""
        fingers, opening = self._guard.fingers, self._opening(action)
        return fingers is not None and (fingers.is_moving or opening not in (None, fingers.goal))

    def render(self) -> Any:
        """The newest frame, with the outline of what is believed and of the arm that follows.

        Obstacles are tinted red. Any other cameras' frames are beside it.
        """
        picture = self._watch.picture(self.now.scene)
        names = ", ".join(self.rig.objects[k].name for k in self._watch.belief.needed)
        doing = f"{self.policy.task} {names}".strip()
        caption(picture, f"holding: {self._held}".replace("×", "x") if self._held else doing)
        return picture

    def close(self) -> None:
        self._open.close()

    @contextmanager
    def _or_stop(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _objection(self) -> str | None:
        unsettled = "the goal rests on something unseen" if self._goal is None else None
        return self._guard.objection(self.now.joints) or unsettled

    def _command(self, action: np.ndarray) -> str | None:
        """Returns why the arm is held, if it is."""
        now, mode = self.now, self.action_mode
        goal = mode.joint_goals(now.joints, now.tool_pose, action)
        if self._goal is None or np.array_equal(action, mode.hold(now.joints)):
            self._guard.hold()
            return self._objection()
        poses = self._watch.avoided().object_poses[0]
        return self._guard.move(goal, poses, 1, self._watch.obstacles, self._opening(action))

    def _opening(self, action: np.ndarray) -> float | None:
        return {1: 1.0, -1: 0.0}.get(int(self.action_mode.finger_commands(action)))

    def _towards(self, target: Target) -> np.ndarray:
        return self.action_mode.action_towards(target, self.now.joints, self.now.tool_pose)

    def _observe(self) -> tuple[Observation, dict[str, Any]]:
        """Wait out the control period, then for frames, so that they are new when acted on."""
        self._watch.look_until(self._acted + 0.8 / self.control_hz)
        self._now = now = self._moment()
        checks.observation(self.task, now)
        distance, self._seems_done = checks.outcome(self.task, now)
        belief = self._watch.belief
        success = self._seems_done and not self._objection() and not belief.unconfirmed
        observation = {k: np.nan_to_num(v) for k, v in self.task.full_observation(now).items()}
        info = {"is_success": success, "distance": distance, "held": self._held or ""}
        return observation | self._watch.images(self._size), info | {"mishap": self._watch.mishap()}

    def _moment(self) -> Moment:
        """The goal is chosen again at each frame, until all that it rests on is seen clearly."""
        watch, goal, fingers = self._watch, self._goal, self._guard.fingers
        grips = fingers is not None and fingers.grip
        now = self.task.estimated_moment(self._guard.joints(), watch.state(), goal or {}, grips)
        if goal is None:
            rng = np.random.default_rng(self._goal_seed)  # so that only the scene changes it
            goal = checks.goal(self.task, rng, watch.seen_clearly(now.scene), self._options)
            watch.belief.needed = checks.required_objects(self.task, goal)
            is_whole = all(np.isfinite(value).all() for value in goal.values())
            if is_whole and self._guard.objection(now.joints) is None:
                self._goal = goal
                watch.allow(checks.allowed_contacts(self.task, goal))
        return replace(now, goal=goal)
