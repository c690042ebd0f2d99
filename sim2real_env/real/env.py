"""The real cell as a Gymnasium environment, with the simulated one's spaces."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import gymnasium
import numpy as np

from sim2real_env.control import (
    CONTROL_HZ,
    DEFAULT_IMAGE_SIZE,
    Controls,
    Observation,
    as_size,
    photo_space,
)
from sim2real_env.drawing import caption, outline
from sim2real_env.envs.tasks import TASKS
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.policies import Policy, load_policy
from sim2real_env.real.drivers import ArmSource
from sim2real_env.real.feed import MAX_AGE_S, CameraLost, Feed, Frame, Source
from sim2real_env.real.guard import Guard
from sim2real_env.real.monitors import AGREEING_FRAMES, CameraMonitors
from sim2real_env.render import Renderer
from sim2real_env.rig import Rig, load_rig
from sim2real_env.rig.camera import Size, resize
from sim2real_env.rig.envelope import Envelope

_LOST_AFTER_S = 3.0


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
        task: str | None = None,
        rig: Rig | PathLike | None = None,
        image_size: int | Size = DEFAULT_IMAGE_SIZE,
        render_mode: str | None = None,
    ) -> None:
        self.policy = load_policy(policy)
        self.rig = (
            self.policy.rig if rig is None else self.policy.rig.adopt(load_rig(rig), "The policy")
        )
        if task not in (None, self.policy.task):
            raise Sim2RealError(f"This is a {self.policy.task} policy, and the task is {task}.")
        self.render_mode, self._size = render_mode, as_size(image_size)
        self.controls, self._task = Controls(self.rig, self.policy.task), TASKS[self.policy.task]
        self.observation_space = self.controls.observation_space(photo_space(self._size))
        self.action_space = self.controls.action_space()
        self.target: int | None = None
        self._monitor = CameraMonitors(self.policy.estimator, self.rig)
        self._renderer = Renderer(self.rig, self.rig.camera.size_of_at_most(640 * 480))
        with ExitStack() as stack:
            self._feed = stack.enter_context(Feed(camera, self.rig.camera.size))
            if arm is not None and self.policy.task == "reach" and not self._feed.live:
                raise Sim2RealError(
                    "A recording cannot say where the objects are now. Use a live camera."
                )
            envelope = (
                Envelope.above_objects
                if self.policy.task == "reach"
                else Envelope.within_joint_range
            )
            self._guard = stack.enter_context(
                Guard(self.rig, envelope(self.rig), arm, self._monitor.all)
            )
            self._open = stack.pop_all()
        self._frame: Frame | None = None
        self._held: str | None = None
        self._acted = 0.0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """For reaching, `options={"target": NAME}` chooses the object; else one is drawn."""
        super().reset(seed=seed)
        with self._or_stop():
            self._guard.hold()
            if self.policy.task == "reach":
                drawn = self.np_random.integers(len(self.rig.objects))
                self.target = self.controls.target_index((options or {}).get("target", drawn))
                self._monitor.belief.needed = [self.target]
            self._held = None
            for _ in range(AGREEING_FRAMES - 1):
                self._observe()
            return self._observe()

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """The reward is sparse, and judged by the policy's estimate.

        `info["held"]` says why the guard kept the arm still, or is empty.
        """
        with self._or_stop():
            if self._frame is None:
                raise Sim2RealError("Call reset before step.")
            goal = self.controls.joint_goals(self._joints, self._tool, action)
            self._held = self._guard.objection(self._joints)
            if self._held is None and np.any(action):
                self._held = self._guard.move(goal, self._monitor.belief.state.object_poses[0])
            else:
                self._guard.hold()
            self._acted = time.monotonic()
            latency_s = self._acted - self._frame.arrived
            observation, info = self._observe()
        return (
            observation,
            float(info["is_success"]),
            info["is_success"],
            False,
            info | {"latency_s": latency_s},
        )

    def remaining(self) -> np.ndarray:
        """From the tool to the hover point, or the joints to the demonstrator's. May be NaN."""
        if self.target is None:
            return self._monitor.belief.state.joints[0] - self._joints
        return (
            self.rig.hover_points(self._monitor.belief.state.positions[0, self.target]) - self._tool
        )

    def render(self) -> Any:
        """The newest frame, with the outline of what is believed and of the arm that follows."""
        assert self._frame is not None
        believed = self._monitor.belief.state
        state = (
            believed
            if self.target is None
            else self.rig.states(self._joints[None], believed.object_poses)
        )
        picture = outline(
            resize(self._frame.image, self._renderer.size), self._renderer.labels(state)[0]
        )
        doing = (
            "imitating"
            if self.target is None
            else f"reaching for {self.rig.objects[self.target].name}"
        )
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

    def _observe(self) -> tuple[Observation, dict[str, Any]]:
        """Wait out the control period, then for a frame, so that the frame is new when acted on."""
        due = self._acted + 0.8 / CONTROL_HZ
        time.sleep(max(0, due - time.monotonic()))
        after = max(due, self._frame.arrived) if self._frame else 0
        frame = self._feed.newer_than(after, MAX_AGE_S - 1 / CONTROL_HZ)
        if frame is not None:
            self._frame = frame
            self._monitor.see(frame)
        assert self._frame is not None
        if time.monotonic() - self._frame.arrived > _LOST_AFTER_S and frame is None:
            raise CameraLost(f"Lost {self._feed.name}: no frame for {_LOST_AFTER_S:.0f} s.")
        self._joints = self._guard.joints()
        self._tool = self.rig.arm.tool_pose(self._joints)[:3, 3]
        image = self._frame.image
        if image.shape[1::-1] != self.rig.camera.size:
            image = np.zeros((*self.rig.camera.size[::-1], 3), np.uint8)
        observation = self.controls.observe(self._joints, self._tool, self.target)
        distance = float(np.linalg.norm(self.remaining()))
        success = distance < self._task.default_tolerance and not self._guard.objection(
            self._joints
        )
        info = {"is_success": success, "distance": distance, "held": self._held or ""}
        return observation | {"image": self.rig.camera.prepare(image, self._size).copy()}, info
