"""A task's answers, each checked, so that a mistake in one is named where it is made."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces

from sim2real_env.control.modes import FINGER_COMMANDS, MODES, JointTarget, Target, ToolTarget
from sim2real_env.errors import Sim2RealError
from sim2real_env.rig import Rig, States
from sim2real_env.rig.envelope import Envelope
from sim2real_env.tasks.task import FINGER_KEYS, Goal, Moment, Task


def _are_names(value: object) -> bool:
    return isinstance(value, tuple | list) and all(isinstance(each, str) for each in value)


_ATTRIBUTES = {
    "unknown": ("'objects' or 'joints'", lambda v: v in ("objects", "joints")),
    "options": ("a tuple of names, such as ('target',) or ()", _are_names),
    "action_modes": (
        f"a tuple of one or more of {', '.join(MODES)}",
        lambda v: _are_names(v) and v and set(v) <= set(MODES),
    ),
    "control_hz": ("1 to 100", lambda v: isinstance(v, Real) and 1 <= float(v) <= 100),
    "episode_steps": ("a whole number from 1 up", lambda v: isinstance(v, Integral) and int(v) > 0),
    "desired_keys": ("a tuple of names", _are_names),
    "grips": ("True or False", lambda v: isinstance(v, bool)),
    "physics": ("'nominal' or 'varied'", lambda v: v in ("nominal", "varied")),
    "cell": ("a pathlib.Path", lambda v: isinstance(v, Path)),
}


def subclass(kind: object) -> type[Task]:
    if not (isinstance(kind, type) and issubclass(kind, Task)):
        raise Sim2RealError(f"A task is a subclass of sim2real_env.Task, not {kind!r}.")
    if missing := sorted(kind.__abstractmethods__):
        raise Sim2RealError(f"{kind.__qualname__} must define {' and '.join(missing)}.")
    for name, (wanted, is_fine) in _ATTRIBUTES.items():
        if not is_fine(value := getattr(kind, name)):
            raise Sim2RealError(f"{kind.__name__}.{name} must be {wanted}, not {value!r}.")
    return kind


def instance(kind: type[Task], rig: Rig) -> Task:
    """The task on that rig, with all checked that needs no episode."""
    task, taken = kind(rig), {"image", "joints", *(FINGER_KEYS if kind.grips else ())}
    if getattr(task, "rig", None) is None:
        raise Sim2RealError(f"{kind.__name__}.__init__ must call super().__init__(rig).")
    for name in ("tolerance", "step_size"):
        if not isinstance(value := getattr(task, name), Real):
            raise Sim2RealError(f"{kind.__name__}.{name} must be a number, not {value!r}.")
    for method in ("goal_space", "observation_space"):
        boxes = getattr(task, method)()
        if not (isinstance(boxes, dict) and all(isinstance(b, spaces.Box) for b in boxes.values())):
            _refuse(task, method, "a plain dict of Box spaces", boxes)
        if taken & set(boxes):
            _refuse(task, method, f"other keys than {sorted(taken)}", list(boxes))
        taken |= set(boxes)
    envelope, joints = task.envelope(), len(rig.arm)
    if not isinstance(envelope, Envelope) or not all(
        isinstance(box, np.ndarray) and _shape(box) == (2, width) and (box[0] <= box[1]).all()
        for box, width in ((envelope.tool_box, 3), (envelope.joint_range, joints))
    ):
        wanted = (
            f"an Envelope of a (2, 3) and a (2, {joints}) array, each with its lowest row first"
        )
        _refuse(task, "envelope", wanted, envelope)
    return task


def first_scene(task: Task, rng: np.random.Generator) -> States:
    scene, plain = task.reset(rng), task.rig.states()
    if not isinstance(scene, States):
        _refuse(task, "reset", "one state, from rig.states", scene)
    given, wanted = ((each.joints.shape, each.object_poses.shape) for each in (scene, plain))
    if given != wanted:
        _refuse(task, "reset", f"one state, with joints and poses of the shapes {wanted}", given)
    return scene


def goal(task: Task, rng: np.random.Generator, scene: States, options: Mapping[str, Any]) -> Goal:
    chosen = task.choose_goal(rng, scene, options)
    _fits(task, "choose_goal", chosen, "goal_space")
    return {key: np.asarray(value) for key, value in chosen.items()}


def observation(task: Task, now: Moment) -> None:
    _fits(task, "observe", task.observe(now), "observation_space")


def required_objects(task: Task, goal: Goal) -> list[int]:
    given, count = task.required_objects(goal), len(task.rig.objects)
    indices = list(given) if isinstance(given, Iterable) else None
    if indices is None or not all(
        isinstance(k, int | np.integer) and not isinstance(k, bool) and -count <= k < count
        for k in indices
    ):
        wanted = f"a list of indices under {count} (np.flatnonzero makes one from a mask)"
        _refuse(task, "required_objects", wanted, given)
    return [int(k) % count for k in indices]


def allowed_contacts(task: Task, goal: Goal) -> frozenset[frozenset[str]]:
    given, names = task.allowed_contacts(goal), [part.name for part in task.rig.parts]
    if not isinstance(given, Iterable):
        _refuse(task, "allowed_contacts", "a list of pairs of names", given)
    pairs = list(given)
    for pair in pairs:
        is_pair = isinstance(pair, tuple | list | set | frozenset) and len(pair) == 2
        if not (is_pair and sum(name in pair for name in names) == 2):
            _refuse(task, "allowed_contacts", f"pairs from {', '.join(names)}", pair)
    return frozenset(map(frozenset, pairs))


def expert(task: Task, now: Moment) -> Target:
    target = task.expert(now)
    if isinstance(target, JointTarget):
        if _shape(target.joints) != now.joints.shape:
            _refuse(task, "expert", f"a JointTarget of {len(now.joints)} numbers", target.joints)
    elif not isinstance(target, ToolTarget):
        _refuse(task, "expert", "a ToolTarget or a JointTarget", target)
    elif _shape(target.position) != (3,):
        _refuse(task, "expert", "a ToolTarget of 3 numbers: x, y and z", target.position)
    elif target.rotation is not None and _shape(target.rotation) != (3, 3):
        _refuse(task, "expert", "a ToolTarget whose rotation is a 3×3 matrix", target.rotation)
    if target.fingers is not None and not (task.grips and target.fingers in tuple(FINGER_COMMANDS)):
        wanted = "fingers of 'open', 'close' or None, and the first two only with grips = True"
        _refuse(task, "expert", wanted, target.fingers)
    return target


def outcome(task: Task, now: Moment) -> tuple[float, bool]:
    """The distance, and whether the task is done."""
    distance = _number(task, "distance", task.distance(now))
    return distance, bool(_number(task, "success", task.success(now), "True or False"))


def achieved_and_desired(task: Task, now: Moment) -> tuple[np.ndarray, np.ndarray]:
    pair = task.achieved_and_desired(now)
    if len(_shape(pair) or ()) != 2 or len(pair) != 2:
        _refuse(task, "achieved_and_desired", "two vectors of one length", pair)
    return pair


def reward(task: Task, before: Moment, now: Moment) -> float:
    return _number(task, "reward", task.reward(before, now))


def _number(task: Task, method: str, value: Any, wanted: str = "one number") -> float:
    if not isinstance(value, float | bool) and _shape(value) != ():
        _refuse(task, method, wanted, value)
    return float(value)


def _fits(task: Task, method: str, values: object, space: str) -> None:
    wanted = {key: box.shape for key, box in getattr(task, space)().items()}
    if not isinstance(values, dict):
        _refuse(task, method, f"a dict with the keys {list(wanted)}", values)
    if set(values) != set(wanted):
        _refuse(task, method, f"the keys of {space}, {list(wanted)}", list(values))
    for key, shape in wanted.items():
        if _shape(values[key]) != shape:
            _refuse(task, method, f"numbers of the shape {shape} for {key!r}", values[key])


def _shape(value: object) -> tuple[int, ...] | None:
    """None for anything but numbers."""
    try:
        array = np.asarray(value)
    except ValueError:  # rows of unequal length
        return None
    return array.shape if array.dtype.kind in "biuf" else None


def _refuse(task: Task, method: str, wanted: str, given: object) -> NoReturn:
    shown = " ".join(repr(given).split())
    raise Sim2RealError(f"{type(task).__name__}.{method} must return {wanted}, not {shown}.")
