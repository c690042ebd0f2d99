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
from sim2real_env.drawing import caption, outline
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.policies import Policy, load_policy
from sim2real_env.real.drivers import ArmSource
from sim2real_env.real.feed import MAX_AGE_S, CameraLost, Feed, Frame, Source
from sim2real_env.real.guard import Guard
from sim2real_env.real.monitors import AGREEING_FRAMES, CameraMonitors
from sim2real_env.render import Renderer
from sim2real_env.rig import Rig, States
from sim2real_env.rig.camera import Size, resize
from sim2real_env.tasks import checks, task_class
from sim2real_env.tasks.task import Goal, Moment, Task

_LOST_AFTER_S = 3.0
_HALF_RED = np.array([127, 0, 0], np.uint8)
_LOOK_EVERY_S = 1 / CONTROL_HZ  # at slower control rates too, or the monitors see gaps


class RealCellEnv(gymnasium.Env[Observation, np.ndarray]):
    """Any agent can act here. `policy` is the guard's eyes: it locates the objects, or the
    demonstrator, and says when it cannot.

    Only with `arm`, an xArm's address or a driver, does a real arm move. `reset` never moves it.
    With `rig`, the guard keeps to that rig's ranges and hover height rather than the policy's.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": CONTROL_HZ}  # noqa: RUF012

    def __init__(
        self,
        policy: Policy | PathLike,
        camera: Source,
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
        self.observation_space = self.task.full_observation_space(image=photo_space(self._size))
        self.action_space = self.action_mode.space
        self._monitor = CameraMonitors(self.policy.estimator, self.rig)
        self._renderer = Renderer(self.rig, self.rig.camera.size_of_at_most(640 * 480))
        with ExitStack() as stack:
            self._feed = stack.enter_context(Feed(camera, self.rig.camera.size))
            if arm is not None and self.task.unknown == "objects" and not self._feed.live:
                raise Sim2RealError(
                    "A recording cannot say where the objects are now. Use a live camera."
                )
            self._guard = stack.enter_context(
                Guard(self.rig, self.task.envelope(), arm, self._monitor.all)
            )
            self._open = stack.pop_all()
        self._arm_is_real = arm is not None
        self._frame: Frame | None = None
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
            self._monitor.restart(self._arm_is_real)
            if self._arm_is_real and self.task.unknown == "objects":
                self._look(self._acted)  # the arm's outline is checked, which may take a while
            for _ in range(AGREEING_FRAMES - 1):
                self._look(self._acted)
            return self._observe()

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """The reward is sparse, and judged by the policy's estimate.

        `info["held"]` says why the guard kept the arm still, or is empty.
        """
        with self._or_stop():
            now = self.now
            goal = self.action_mode.joint_goals(now.joints, now.tool_pose, action)
            self._held = self._objection()
            if self._held is None and not np.array_equal(action, self.action_mode.hold(now.joints)):
                self._held = self._guard.move(goal, now.object_poses, 1, self._monitor.obstacles)
            else:
                self._guard.hold()
            assert self._frame is not None
            self._acted = time.monotonic()
            latency_s = self._acted - self._frame.arrived
            observation, info = self._observe()
        success = info["is_success"]
        return observation, float(success), success, False, info | {"latency_s": latency_s}

    def expert_action(self) -> np.ndarray:
        """What the task's expert would do, if the cell is as it is believed to be."""
        now = self.now
        return self.action_mode.action_towards(
            checks.expert(self.task, now), now.joints, now.tool_pose
        )

    def render(self) -> Any:
        """The newest frame, with the outline of what is believed and of the arm that follows.

        Obstacles are tinted red.
        """
        labels = self._renderer.labels(self.now.scene)[0]
        assert self._frame is not None
        picture = outline(resize(self._frame.image, self._renderer.size), labels)
        if self._monitor.tracker:
            stray = resize(255 * self._monitor.tracker.pixels.astype(np.uint8), self._renderer.size)
            picture[stray > 127] = picture[stray > 127] // 2 + _HALF_RED
        names = ", ".join(self.rig.objects[k].name for k in self._monitor.belief.needed)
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

    def _joints_in_view(self, image: np.ndarray) -> np.ndarray | None:
        """The camera does not show a simulated arm. It shows the real one, which may be parked."""
        if self.task.unknown == "joints":
            return None
        if self._arm_is_real:
            return self._guard.joints()
        return self.rig.home if self._shows_parked_arm(image) else None

    def _shows_parked_arm(self, image: np.ndarray) -> bool:
        """An arm that is taken to be at home, and is not, would count as an obstacle."""
        verifier, camera = self.policy.estimator.verifier, self.rig.camera
        if verifier is None or not self.rig.parked or image.shape[1::-1] != camera.size:
            return False
        photo = verifier.objective.target(camera.prepare(image, self.policy.estimator.camera.size))
        margins = verifier.judge_links(verifier.objective.compare(photo, self.rig.states()))
        return all((each >= 0).all() for each in margins.values())

    def _look(self, due: float) -> Frame:
        """Show the monitors the first new frame after the time `due`, and return the newest."""
        time.sleep(max(0, due - time.monotonic()))
        after = max(due, self._frame.arrived) if self._frame else 0
        frame = self._feed.newer_than(after, MAX_AGE_S - _LOOK_EVERY_S)
        if frame is not None:
            self._frame = frame
            self._monitor.see(frame, self._joints_in_view(frame.image))
        assert self._frame is not None
        if time.monotonic() - self._frame.arrived > _LOST_AFTER_S and frame is None:
            raise CameraLost(f"Lost {self._feed.name}: no frame for {_LOST_AFTER_S:.0f} s.")
        return self._frame

    def _observe(self) -> tuple[Observation, dict[str, Any]]:
        """Wait out the control period, then for a frame, so that the frame is new when acted on."""
        due = self._acted + 0.8 / self.control_hz
        while due - time.monotonic() > 2 * _LOOK_EVERY_S:
            self._look(time.monotonic() + _LOOK_EVERY_S)
        image = self._look(due).image
        if image.shape[1::-1] != self.rig.camera.size:
            image = np.zeros((*self.rig.camera.size[::-1], 3), np.uint8)
        self._now = now = self._moment()
        checks.observation(self.task, now)
        distance, done = checks.outcome(self.task, now)
        success = done and not self._objection()
        observation = {k: np.nan_to_num(v) for k, v in self.task.full_observation(now).items()}
        observation["image"] = self.rig.camera.prepare(image, self._size).copy()
        return observation, {"is_success": success, "distance": distance, "held": self._held or ""}

    def _moment(self) -> Moment:
        """The goal is chosen again at each frame, until all that it rests on is seen clearly."""
        belief, goal = self._monitor.belief, self._goal
        now = self.task.estimated_moment(self._guard.joints(), belief.state, goal or {})
        if goal is None:
            rng = np.random.default_rng(self._goal_seed)  # so that only the scene changes it
            goal = checks.goal(self.task, rng, self._seen_clearly(now), self._options)
            belief.needed = checks.required_objects(self.task, goal)
            is_whole = all(np.isfinite(value).all() for value in goal.values())
            if is_whole and self._guard.objection(now.joints) is None:
                self._goal = goal
        return replace(now, goal=goal)

    def _seen_clearly(self, now: Moment) -> States:
        """The scene without the objects that were only glimpsed, or have since been lost."""
        belief, scene = self._monitor.belief, now.scene.copy()
        for k in np.flatnonzero(scene.present[0]).tolist():
            if not belief.is_clear(k, now.joints):
                scene.object_poses[0, k] = np.nan
        return scene
