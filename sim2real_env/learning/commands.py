"""`clone`: from the name of a task, or the id of an environment, to an end-to-end agent."""

from collections.abc import Collection, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import gymnasium

from sim2real_env.envs.by_name import foreign_env, own_expert, task_named, translated_id
from sim2real_env.envs.cell import rig_and_translator
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.learning.agent import Agent, Cell
from sim2real_env.learning.cloning import EPISODES, STEPS, Budget, clone_env, run_cloning
from sim2real_env.learning.jobs import Expert
from sim2real_env.learning.looks import BaselineLook
from sim2real_env.learning.rollouts import ENVIRONMENTS, Rollouts
from sim2real_env.policies.cloning import LookName, frame_source
from sim2real_env.rig import Rig, load_rig
from sim2real_env.rig.camera import Size
from sim2real_env.translate import Translator, load_translator


def clone(
    env: str,
    out: PathLike | None = None,
    *,
    rig: Rig | PathLike | None = None,
    translator: Translator | PathLike | None = None,
    look: LookName = "translated",
    cameras: Sequence[str] | None = None,
    image_size: int | Size | None = None,
    expert: Expert | None = None,
    keys: Collection[str] | None = None,
    steps: int | None = None,
    episodes: int = EPISODES,
    seed: int = 0,
    logdir: PathLike | None = None,
    overwrite: bool = False,
) -> Agent:
    """Clone an image-to-action agent and write it to `out`. After a kill, the call carries on.

    `env` is a task's name or any of its ids, and always means its simulation. `rig`, `translator`,
    `cameras` and `image_size` are that environment's options. The baseline looks take only their
    backdrop from the translator.

    Any other Gymnasium id is cloned by `clone_env`, inside `TranslateObservation` if there is a
    `translator`. Without an `expert`, the environment's `expert_action()` is the one.
    """
    budget = Budget(STEPS if steps is None else steps, episodes, seed)
    given = {"cameras": cameras, "image_size": image_size}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    task, expert = task_named(env), expert or own_expert
    if task is None:
        if rig is not None or look != "translated":
            raise Sim2RealError(f"A rig or another look is for a task, and {env} is not one.")
        fitted = None if translator is None else load_translator(translator)
        make = partial(foreign_env, env, fitted, options)
        settings: dict[str, Any] = vars(budget) | {"logdir": logdir, "overwrite": overwrite}
        return clone_env(make, expert, out, keys=keys, **settings)
    path = None if out is None else check_output(out, overwrite)
    env_id = translated_id(env, task)
    chosen = {name: value for name, value in (("rig", rig), ("translator", translator)) if value}
    options = gymnasium.spec(env_id).kwargs | chosen | options
    if look != "translated":
        baseline = _baseline(task, options.get("rig"), options.get("translator"), look, seed)
        options |= {"translator": baseline, "helpers": 0}
    envs: Any = gymnasium.make_vec(env_id, ENVIRONMENTS, "vector_entry_point", **options)
    with closing(envs):
        episode = envs.get_attr("episode")[0]
        cell = Cell(task, episode.mode.name, episode.control_hz, episode.rig, look)
        return run_cloning(Rollouts(envs, keys, None, seed), expert, budget, path, logdir, cell)


def _baseline(
    task: str,
    rig: Rig | PathLike | None,
    translator: Translator | PathLike | None,
    look: str,
    seed: int,
) -> BaselineLook:
    if rig is not None and translator is None:
        cell, fitted = load_rig(rig), None
    else:
        cell, fitted = rig_and_translator(task, rig, translator, None, None)
    return BaselineLook(cell, frame_source(cell, fitted, look, None), seed)
