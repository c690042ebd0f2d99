"""One world at work on one task: how it starts, moves and pays. No image is drawn here."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sim2real_env.control import Observation, as_rate
from sim2real_env.envs.layouts import (
    given_joints,
    given_light,
    given_objects,
    given_opening,
    given_physics,
)
from sim2real_env.envs.observing import Observer, goal_rewards
from sim2real_env.errors import Sim2RealError
from sim2real_env.rig import States
from sim2real_env.rig.light import sample_lights
from sim2real_env.rig.sampling import alike_by_y
from sim2real_env.sim.physics import Physics
from sim2real_env.sim.snapshots import Snapshot
from sim2real_env.sim.world import Contact, World
from sim2real_env.tasks import checks
from sim2real_env.tasks.task import Goal, Moment, Task

Info = dict[str, Any]

_DEEPEST_OVERLAP_M = 0.005  # hulls and Bullet's margins account for less


@dataclass
class Progress:
    """All that an episode remembers, the world apart."""

    goal: Goal
    demonstrator: States | None  # what the camera sees, where that is not the world
    allowed: frozenset[Contact]
    steps: int = 0
    knocked: bool = False
    terminated: bool = False


@dataclass(frozen=True, eq=False)
class EnvState:
    """What `get_state` gives. It pickles, and holds no meshes."""

    setting: str  # the task, the control rate and the parts, which must match
    world: Snapshot
    progress: Progress
    rng: np.random.Generator  # so that later resets replay too


class Episode:
    def __init__(
        self,
        task: Task,
        action_mode: str | None,
        control_hz: float | None,
        reward: str,
        light: Any,
        physics: Any = None,
        observation: str = "image",
    ) -> None:
        if reward not in ("dense", "sparse"):
            raise Sim2RealError(f"reward is 'dense' or 'sparse', not {reward!r}.")
        self.task, self.rig, self._dense = task, task.rig, reward == "dense"
        self.observer = Observer(task, observation)
        self._light = given_light(light)
        self._physics = given_physics(task.physics if physics is None else physics)
        self.mode = task.action_mode(action_mode)
        self.control_hz = as_rate(task.control_hz if control_hz is None else control_hz)
        self._demonstrated = task.unknown == "joints"
        self.world = World(self.rig, not self._demonstrated, 1 / self.control_hz)
        self.progress = Progress({}, None, frozenset())
        self._now: Moment | None = None
        self._seen: Observation | None = None  # of `now`, if a reward needed it first

    @property
    def now(self) -> Moment:
        if self._now is None:
            raise Sim2RealError("Call reset first: this environment has no episode yet.")
        return self._now

    def reset(self, rng: np.random.Generator, options: Mapping[str, Any]) -> Info:
        start, scene, physics = self._layout(rng, options)
        goal = checks.goal(self.task, rng, scene, options)
        for k in checks.required_objects(self.task, goal):
            if not scene.present[0, k]:
                raise Sim2RealError(f"The task needs {self.rig.objects[k].name}, which is absent.")
        allowed = checks.allowed_contacts(self.task, goal)
        self._now = None
        self.world.reset(start, physics)
        for pair, depth_m in (touching := self.world.overlaps_m()).items():
            if depth_m > _DEEPEST_OVERLAP_M:
                raise Sim2RealError(f"In this layout, {' and '.join(sorted(pair))} overlap.")
        demonstrator = scene if self._demonstrated else None
        self.progress = Progress(goal, demonstrator, allowed.union(touching))
        self._sense(joints := self.world.joints(), self.rig.arm.tool_pose(joints))
        checks.observation(self.task, self.now)
        return self._info()

    def settle(self, joints: np.ndarray, tool_pose: np.ndarray) -> tuple[float, bool, Info]:
        """The reward, whether the episode is over, and the info, once the world has moved."""
        before, progress = self.now, self.progress
        self._sense(joints, tool_pose)
        progress.steps += 1
        progress.knocked |= not self.now.contacts <= progress.allowed
        info = self._info()
        reward = float(info["is_success"])
        if self.observer.kind == "goal":  # so that `compute_reward` gives the very same
            seen = self._seen = self.observer(self.now)
            reward = float(self.goal_rewards(seen["achieved_goal"], seen["desired_goal"], info))
        elif self._dense:
            reward += checks.reward(self.task, before, self.now) - progress.knocked
        progress.terminated = info["is_success"] or progress.knocked
        return reward, progress.terminated, info

    def observe(self) -> Observation:
        """All of the present observation but its pictures. It is the caller's to change."""
        seen, self._seen = self._seen, None
        return seen or self.observer(self.now)

    def goal_rewards(
        self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any
    ) -> np.ndarray:
        return goal_rewards(achieved_goal, desired_goal, info, self.task.tolerance, self._dense)

    def expert_action(self) -> np.ndarray:
        now = self.now
        return self.mode.action_towards(checks.expert(self.task, now), now.joints, now.tool_pose)

    def get_state(self, rng: np.random.Generator) -> EnvState:
        _ = self.now  # refuses an environment that was never reset
        return EnvState(self._setting, self.world.snapshot(), *copy.deepcopy((self.progress, rng)))

    def set_state(self, state: EnvState) -> None:
        if not isinstance(state, EnvState):
            raise Sim2RealError(
                f"set_state takes what get_state gave, not a {type(state).__name__}."
            )
        if state.setting != self._setting:
            raise Sim2RealError(f"That state is of {state.setting}; this is {self._setting}.")
        self._now, self.progress = None, copy.deepcopy(state.progress)
        self.world.restore(state.world)
        reached = vars(self.world.current_state())
        for name, saved in vars(state.world.end).items():
            if not np.allclose(reached[name], saved, atol=1e-4, equal_nan=True):
                raise Sim2RealError("That state does not replay here. It is of another rig.")
        self._sense(joints := self.world.joints(), self.rig.arm.tool_pose(joints))

    @property
    def _setting(self) -> str:
        things = ", ".join([self.rig.model, *(part.name for part in self.rig.objects)])
        return f"{type(self.task).__name__} at {self.control_hz:g} Hz with {things}"

    def _layout(
        self, rng: np.random.Generator, options: Mapping[str, Any]
    ) -> tuple[States, States, Physics]:
        """The world's first state, the camera's, and the world's physics."""
        rig, task = self.rig, self.task
        shown = "demonstrator" if self._demonstrated else "objects"
        task.check_options(
            options, ("joints", shown, "light", "physics", *["opening"] * bool(rig.gripper))
        )
        scene = checks.first_scene(task, rng).copy()
        start = rig.states() if self._demonstrated else scene
        # A stream of its own, drawn from at every reset, so that no option shifts any other draw.
        light_rng = rng.spawn(1)[0]
        physics = given_physics(options["physics"]) if "physics" in options else self._physics
        if "light" in options or not scene.lights.any():  # a task may light its own scene
            light = given_light(options["light"]) if "light" in options else self._light
            scene.lights[:] = sample_lights(1, light_rng) if light is None else light
        if "objects" in options:
            scene.object_poses[0] = given_objects(rig, options["objects"])
        scene.object_poses[0] = scene.object_poses[0, alike_by_y(rig, scene.positions[..., 1])[0]]
        for name, state in (("joints", start), ("demonstrator", scene)):
            if name in options:
                state.joints[0] = given_joints(rig, options[name], name)
        if "opening" in options:
            start.openings[0] = given_opening(options["opening"])
        return start, scene, physics or Physics.sample(light_rng.spawn(1)[0])

    def _sense(self, joints: np.ndarray, tool_pose: np.ndarray) -> None:
        world, goal, self._seen = self.world, self.progress.goal, None
        scene = self.progress.demonstrator or world.current_state()
        self._now = Moment(joints, tool_pose, scene, goal, world.contacts, world.gripping)

    def _info(self) -> Info:
        (distance, done), knocked = checks.outcome(self.task, self.now), self.progress.knocked
        return {"is_success": done and not knocked, "distance": distance, "knocked": knocked}


def advance(episodes: Sequence[Episode], actions: np.ndarray) -> list[tuple[float, bool, Info]]:
    """Step episodes of one rig and mode, each by its action. The kinematics are solved together."""
    first = episodes[0]
    joints = np.array([each.now.joints for each in episodes])
    tool_poses = np.array([each.now.tool_pose for each in episodes])
    goals = first.mode.joint_goals(joints, tool_poses, actions)
    speeds, commands = (goals - joints) * first.control_hz, first.mode.finger_commands(actions)
    for each, velocities, fingers in zip(episodes, speeds, commands.tolist(), strict=True):
        each.world.drive(velocities, fingers)
    joints = np.array([each.world.joints() for each in episodes])
    return list(map(Episode.settle, episodes, joints, first.rig.arm.tool_pose(joints)))
