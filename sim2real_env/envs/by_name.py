"""The environment that a command's ENV names, and that environment's own expert."""

from typing import Any

import gymnasium
import numpy as np

from sim2real_env.envs.wrappers import TranslateObservation
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.tasks import task_class, task_names
from sim2real_env.translate import Translator


def task_named(env: str) -> str | None:
    """None for an environment that is not one of ours."""
    name = str(env).removeprefix("sim2real_env:")
    if name in task_names():
        return name
    if name not in gymnasium.registry and ":" not in name:
        raise Sim2RealError(
            f"{env!r} is neither a task ({', '.join(task_names())}) nor a Gymnasium id. Import the "
            "module that registers it first, which on the command line is --import FILE."
        )
    task = gymnasium.registry[name].kwargs.get("task") if name in gymnasium.registry else None
    return next((each for each in task_names() if task in (each, task_class(each))), None)


def translated_id(env: str, task: str) -> str:
    """`env` itself if it is a translated id of `task`, as it may have options of its own."""
    ids = [
        name
        for name, spec in gymnasium.registry.items()
        if str(spec.entry_point).endswith(":TranslatedEnv") and task_named(name) == task
    ]
    return env if env in ids else ids[0]


def foreign_env(
    env_id: str, translator: Translator | PathLike | None, options: dict[str, Any]
) -> gymnasium.Env:
    if options and translator is None:
        raise Sim2RealError(
            f"{' and '.join(options)} can be chosen for {env_id} with a translator."
        )
    try:
        env = gymnasium.make(env_id)
    except (gymnasium.error.Error, ModuleNotFoundError) as error:
        raise Sim2RealError(f"Cannot make {env_id}: {error}") from None
    return env if translator is None else TranslateObservation(env, translator, **options)


def own_expert(env: gymnasium.Env) -> np.ndarray:
    if not env.has_wrapper_attr("expert_action"):
        raise Sim2RealError(
            "This environment has no expert_action(). Give an expert: --expert FILE.py:FUNCTION."
        )
    return env.get_wrapper_attr("expert_action")()
