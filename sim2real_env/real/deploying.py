"""Running a cloned policy on a camera."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field

import numpy as np

from sim2real_env.control import CONTROL_HZ, Controls, towards
from sim2real_env.drawing import VideoFile, Window
from sim2real_env.envs.tasks import TASKS
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.policies import Policy, load_policy
from sim2real_env.real.drivers import ArmSource
from sim2real_env.real.env import RealCellEnv
from sim2real_env.real.feed import RecordingEnded, Source
from sim2real_env.rig import Rig

# In steps: the arm rests once it is this near its goal, until the goal is this far away. So noise
# in the estimate does not make it tremble.
_REST_WITHIN, _WAKE_BEYOND = 0.04, 0.15


@dataclass
class Deployment:
    """How a run is going."""

    joints: np.ndarray
    resting: bool = False  # at the goal
    held: str = ""  # why the guard is keeping the arm still, if it is
    holds: Counter[str] = field(default_factory=Counter)  # steps held, by reason
    latencies_s: list[float] = field(default_factory=list)  # from frame to command, when moving
    steps: int = 0


def deploy(
    policy: Policy | PathLike,
    camera: Source,
    *,
    arm: ArmSource | None = None,
    target: str | None = None,
    rig: Rig | PathLike | None = None,
    seconds: float | None = None,
    record: PathLike | None = None,
    show: bool = False,
    on_step: Callable[[Deployment], bool | None] | None = None,
    overwrite: bool = False,
) -> Deployment:
    """Run until the recording ends, `seconds` pass, Q is pressed or `on_step` returns true.

    Without `arm`, a simulated arm follows the camera. However it ends, the arm stops where it is.
    """
    path, policy = (
        None if record is None else check_output(record, overwrite),
        load_policy(policy),
    )
    names = [part.name for part in policy.rig.objects]
    if policy.task == "pose" and target is not None:
        raise Sim2RealError("Pose imitation takes no target.")
    if policy.task == "reach" and target is None and arm is not None and len(names) > 1:
        raise Sim2RealError(
            f"Say what the real arm should reach for: a target among {', '.join(names)}."
        )
    index = (
        Controls(policy.rig, "reach").target_index(0 if target is None else target)
        if policy.task == "reach"
        else None
    )
    step_size = TASKS[policy.task].step_size
    with ExitStack() as stack:
        film = path and stack.enter_context(VideoFile(path, CONTROL_HZ))
        window = stack.enter_context(closing(Window("sim2real deploy"))) if show else None
        if window:  # a window that cannot open aborts the process, so find that out first
            window.show(policy.estimator.backdrop)
        env = stack.enter_context(RealCellEnv(policy, camera, arm, rig=rig))
        run = Deployment(env.reset(options={"target": index})[0]["joints"])
        deadline = time.monotonic() + (np.inf if seconds is None else seconds)
        stack.enter_context(suppress(RecordingEnded))
        while time.monotonic() < deadline:
            left = env.remaining()
            run.resting = bool(
                np.abs(left).max() < step_size * (_WAKE_BEYOND if run.resting else _REST_WITHIN)
            )
            action = np.nan_to_num(towards(left, np.zeros(1), step_size)) * (not run.resting)
            observation, *_, info = env.step(action)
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
