"""Running a cloned policy on a camera."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sim2real_env.control import Observation
from sim2real_env.drawing import VideoFile, Window
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.learning.agent import Agent, load_agent
from sim2real_env.policies import Policy, load_policy
from sim2real_env.real.drivers import ArmSource
from sim2real_env.real.env import RealCellEnv
from sim2real_env.real.feed import RecordingEnded
from sim2real_env.real.feeds import Sources
from sim2real_env.rig import Rig
from sim2real_env.tasks import checks
from sim2real_env.tasks.task import Task

# In steps: the arm rests once it is this near its goal, until the goal is this far away. So noise
# in the estimate does not make it tremble.
_REST_WITHIN, _WAKE_BEYOND = 0.04, 0.15
ATTEMPTS = 3  # missed grasps and drops, after which a run gives up
_IDLE_FOR_S = 5.0  # at rest without success, after which it does too
_DONE_FOR_S = 1.5  # of success without a break, if the arm does not come to rest sooner


@dataclass
class Deployment:
    """How a run is going."""

    joints: np.ndarray
    resting: bool = False  # at the goal
    held: str = ""  # why the guard is keeping the arm still, if it is
    holds: Counter[str] = field(default_factory=Counter)  # steps held, by reason
    latencies_s: list[float] = field(default_factory=list)  # from frame to command, when moving
    steps: int = 0
    done: bool = False  # a task that touches objects has succeeded, as the camera confirms
    mishaps: list[str] = field(default_factory=list)  # missed grasps and dropped objects
    gave_up: bool = False  # on such a task, after too many of those or with nothing left to try


def deploy(
    policy: Policy | PathLike,
    camera: Sources,
    *,
    arm: ArmSource | None = None,
    agent: Agent | PathLike | None = None,
    target: str | None = None,
    place: Sequence[float] | None = None,
    options: Mapping[str, Any] | None = None,
    rig: Rig | PathLike | None = None,
    seconds: float | None = None,
    record: PathLike | None = None,
    show: bool = False,
    on_step: Callable[[Deployment], bool | None] | None = None,
    overwrite: bool = False,
) -> Deployment:
    """Run until the recording ends, `seconds` pass, Q is pressed or `on_step` returns true.

    A task that touches objects also ends once it is done or given up, with the hand raised.
    `options` are the task's reset options. `target` and `place` are short for those of their names.
    Without `arm`, a simulated arm follows the camera. However it ends, the arm stops where it is.
    A cloned `agent` acts in place of the expert, and `policy` is then only the guard's eyes.
    """
    path, policy = (
        None if record is None else check_output(record, overwrite),
        load_policy(policy),
    )
    task = checks.instance(policy.task_class, policy.rig)
    actor = None if agent is None else load_agent(agent)
    suited = actor.env_options(policy.task, policy.rig, policy.cameras) if actor else {}
    task.check_options(options or {})
    named = {k: value for k, value in (("target", target), ("place", place)) if value is not None}
    options = _complete({**(options or {}), **named}, task, is_real=arm is not None)
    with ExitStack() as stack:
        film = path and stack.enter_context(VideoFile(path, task.control_hz))
        window = stack.enter_context(closing(Window("sim2real deploy"))) if show else None
        if window:  # a window that cannot open aborts the process, so find that out first
            window.show(policy.estimator.backdrop)
        env = stack.enter_context(RealCellEnv(policy, camera, arm, rig=rig, **suited))
        observation, info = env.reset(seed=0, options=options)
        run = Deployment(observation["joints"])
        deadline = time.monotonic() + (np.inf if seconds is None else seconds)
        stack.enter_context(suppress(RecordingEnded))
        successes = rests = 0  # steps in a row
        while time.monotonic() < deadline:
            if (action := _next_action(env, run, actor, observation, successes > 0)) is None:
                break
            observation, *_, info = env.step(action)
            successes = successes + 1 if info["is_success"] else 0
            enough = 1 if run.resting else _DONE_FOR_S * env.control_hz
            run.done |= env.may_touch and successes >= enough
            run.mishaps += filter(None, [info["mishap"]])
            rests = rests + 1 if run.resting and env.may_touch and not info["held"] else 0
            is_stuck = len(run.mishaps) >= ATTEMPTS or rests > _IDLE_FOR_S * env.control_hz
            run.gave_up |= is_stuck and not run.done
            run.joints, run.held, run.steps = observation["joints"], info["held"], run.steps + 1
            if run.held:
                run.holds[run.held] += 1
            elif not run.resting:
                run.latencies_s.append(info["latency_s"])
            picture = env.render() if film or window else np.empty(0)
            if film:
                film.write(picture)
            if (window and window.show(picture) == "q") or (on_step and on_step(run)):
                break
    return run


def _next_action(
    env: RealCellEnv, run: Deployment, actor: Agent | None, observation: Observation, success: bool
) -> np.ndarray | None:
    """None ends the run. An arm that stayed would go after the object when someone picks it up."""
    if run.done or run.gave_up:
        run.resting = False
        return None if run.held else env.retreat_action()
    if env.hides_its_work and (up := env.retreat_action()) is not None:
        run.resting = False
        return up
    now = env.now
    if actor:  # its episodes ended on success, so it knows nothing of what follows
        action, is_there = actor.predict(observation)[0], success
    else:
        steps = checks.expert(env.task, now).steps_away(now.joints, now.tool_pose)
        # Work on an object takes finer moves than those that wake the arm.
        within = _WAKE_BEYOND if run.resting and not env.may_touch else _REST_WITHIN
        action, is_there = env.expert_action(), steps < within
    run.resting = is_there and not env.fingers_have_work(action)
    return env.action_mode.hold(now.joints) if run.resting else action


def _complete(options: dict[str, Any], task: Task, is_real: bool) -> dict[str, Any]:
    """The options, checked before anything is connected. A real arm is given every one."""
    task.check_options(options)
    names = [part.name for part in task.rig.objects]
    if "target" in task.options and (not is_real or len(names) == 1):
        options = {"target": 0} | options
    if is_real and (missing := [name for name in task.options if name not in options]):
        among = f" A target is one of {', '.join(names)}." if "target" in missing else ""
        raise Sim2RealError(f"Say what the real arm should do: give {', '.join(missing)}.{among}")
    rng = np.random.default_rng(0)
    checks.goal(task, rng, checks.first_scene(task, rng), options)
    return options
