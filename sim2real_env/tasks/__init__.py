"""Tasks by name, and their Gymnasium ids. Importing the package runs this, so it loads no task."""

import pkgutil
import re
from typing import TYPE_CHECKING

import gymnasium

from sim2real_env.errors import Sim2RealError
from sim2real_env.tasks.defaults import EPISODE_STEPS, PLACING_STEPS
from sim2real_env.tasks.importing import import_user_code

if TYPE_CHECKING:
    from sim2real_env.tasks.task import Task

_TASKS: dict[str, "type[Task] | str"] = {}  # a class, or where to import it from


def register_task(name: str, task: "type[Task]") -> None:
    """Give a `Task` subclass a name, such as "pick-place", and its three Gymnasium ids.

    Those are `TritonXArmPickPlace-v0`, `XArmPickPlaceUVL-v0` and `RealXArmPickPlace-v0`.
    """
    if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9]*(-[a-z][a-z0-9]*)*", name)):
        raise Sim2RealError(f"A task's name is lower-case words and hyphens, not {name!r}.")
    task = _checked(task)
    # A notebook's cell may be run again, but a policy must never act for another task.
    taken = _TASKS.get(name, task)
    if isinstance(taken, str) or taken.__qualname__ != task.__qualname__:
        raise Sim2RealError(f"The name {name!r} is taken by {task_class(name).__qualname__}.")
    _register(name, task, task.episode_steps)


def task_names() -> list[str]:
    return list(_TASKS)


def task_class(task: "str | type[Task]") -> "type[Task]":
    """The task of that name. A class passes through."""
    if not isinstance(task, str):
        return _checked(task)
    if task not in _TASKS:
        raise Sim2RealError(
            f"The task {task!r} is not registered; these are: {', '.join(_TASKS)}. Import the "
            "module that registers it first, which on the command line is --import FILE."
        )
    found = _TASKS[task]
    return pkgutil.resolve_name(found) if isinstance(found, str) else found


def import_tasks(module: str) -> None:
    """Run the user's file or module that registers them."""
    import_user_code(module)


def _checked(task: object) -> "type[Task]":
    from sim2real_env.tasks.checks import subclass

    return subclass(task)


def _register(name: str, task: "type[Task] | str", steps: int) -> None:
    _TASKS[name], title = task, "".join(word.capitalize() for word in name.split("-"))
    # The class itself reaches a worker process in which nothing has registered it.
    kwargs = {"task": name if isinstance(task, str) else task}
    ids = f"TritonXArm{title}-v0", f"XArm{title}UVL-v0", f"RealXArm{title}-v0"
    for env_id in ids:
        gymnasium.registry.pop(env_id, None)
    gymnasium.register(
        ids[0],
        "sim2real_env.envs.cell:TranslatedEnv",
        vector_entry_point="sim2real_env.envs.vector:make_vector",
        max_episode_steps=steps,
        kwargs=kwargs,
    )
    gymnasium.register(
        ids[1], "sim2real_env.envs.cell:CellEnv", max_episode_steps=steps, kwargs=kwargs
    )
    gymnasium.register(
        ids[2],
        "sim2real_env.real.env:RealCellEnv",
        max_episode_steps=3 * steps,  # the guard keeps a real arm slower
        nondeterministic=True,
        kwargs=kwargs,
    )


_register("reach", f"{__name__}.reach:Reach", EPISODE_STEPS)
_register("pose", f"{__name__}.pose:Pose", EPISODE_STEPS)
_register("pick-place", f"{__name__}.pick_place:PickPlace", PLACING_STEPS)
_register("push", f"{__name__}.push:Push", PLACING_STEPS)
