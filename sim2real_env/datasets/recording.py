"""`record`: from an environment's id to a finished data set."""

import os
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium import spaces

from sim2real_env.datasets.episodes import Expert, Player, Writer
from sim2real_env.datasets.features import photo_keys, task_of
from sim2real_env.datasets.folders import atomic_folder, check_folder, write_manifest
from sim2real_env.datasets.lerobot_writer import LeRobotWriter
from sim2real_env.datasets.minari_writer import MinariWriter
from sim2real_env.envs.by_name import foreign_env, own_expert, task_named, translated_id
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.progress import counted
from sim2real_env.rig import Rig, load_rig
from sim2real_env.rig.camera import Size
from sim2real_env.tasks.importing import import_expert
from sim2real_env.translate import Translator, load_translator

FORMATS = ("lerobot", "minari")


@dataclass(frozen=True)
class Recorded:
    folder: Path
    episodes: int
    frames: int
    failures: int  # among `episodes` with `keep_failures`, and otherwise left out


def record(
    env: str | gymnasium.Env,
    out: PathLike,
    episodes: int = 50,
    *,
    format: str = "lerobot",
    rig: Rig | PathLike | None = None,
    translator: Translator | PathLike | None = None,
    image_size: int | Size | None = None,
    action_mode: str | None = None,
    expert: Expert | str | None = None,
    instruction: str | None = None,
    fps: int | None = None,
    keep_failures: bool = False,
    seed: int = 0,
    overwrite: bool = False,
) -> Recorded:
    """Write `episodes` successful episodes in the folder `out`. docs/datasets.md has the layout.

    `env` is an id or a task, which is made with all the translator's cameras, or an environment
    that already shows translated images. `expert` is a function, or "FILE.py:FUNCTION".
    """
    if format not in FORMATS:
        raise Sim2RealError(f"The format is {' or '.join(FORMATS)}, not {format!r}.")
    if not (isinstance(episodes, int) and episodes >= 1):
        raise Sim2RealError(f"The number of episodes must be at least 1, not {episodes!r}.")
    check_folder(path := Path(out).resolve(), overwrite)
    given = {"rig": rig, "translator": translator, "image_size": image_size}
    options = {k: v for k, v in (given | {"action_mode": action_mode}).items() if v is not None}
    expert = import_expert(expert) if isinstance(expert, str) else expert
    with ExitStack() as stack:
        if isinstance(env, str):
            env = stack.enter_context(_made(env, options, fps))
        elif options:
            raise Sim2RealError(f"The environment is already made, so leave {min(options)} out.")
        _check_spaces(env)
        player = Player(
            env, expert or own_expert, lambda: instruction or _words(env), keep_failures
        )
        folder = stack.enter_context(atomic_folder(path, overwrite))
        writer: Writer = (
            MinariWriter(folder, env, path.name)
            if format == "minari"
            else LeRobotWriter(folder, env, fps or env.metadata.get("render_fps"))
        )
        stack.enter_context(closing(writer))
        kept, seeds, frames = islice(player.episodes(seed, writer.observe), episodes), [], 0
        for episode in counted(kept, "recording", episodes):
            writer.add(episode)
            seeds.append(episode.seed)
            frames += len(episode.actions)
        writer.finish()
        facts = {"env": _name(env), "failures": player.failures, "failures_kept": keep_failures}
        write_manifest(folder, facts | {"reset_seeds": seeds})
    return Recorded(path, episodes, frames, player.failures)


def _made(name: str, options: dict[str, Any], fps: int | None) -> gymnasium.Env:
    task, options = task_named(name), dict(options)
    fitted = load_translator(options["translator"]) if "translator" in options else None
    cameras = [] if fitted is None else list(fitted.cameras)
    if "rig" in options and len(cameras) > 1:
        cameras = [each for each in load_rig(options["rig"]).cameras if each in cameras]
    if len(cameras) > 1:
        options["cameras"] = cameras
    # Minari stores the options as JSON, to make the environment again from any folder.
    for key in ("rig", "translator"):
        if isinstance(options.get(key), str | os.PathLike):
            options[key] = str(Path(options[key]).resolve())
    if task is not None:
        options |= {"control_hz": fps} if fps else {}
        return gymnasium.make(translated_id(name, task), **options)
    if fitted is None or {"rig", "action_mode"} & {*options}:
        raise Sim2RealError(
            f"{name} is your own, so it needs --translator, and takes no --rig or --action-mode."
        )
    return foreign_env(name, options.pop("translator"), options)


def _check_spaces(env: gymnasium.Env) -> None:
    if not isinstance(env, gymnasium.Env):
        raise Sim2RealError(f"Give an id or one Gymnasium environment, not {env!r}.")
    if not photo_keys(env.observation_space):
        raise Sim2RealError(f"{_name(env)} shows no photo. Wrap it in TranslateObservation.")
    if not (isinstance(space := env.action_space, spaces.Box) and len(space.shape) == 1):
        raise Sim2RealError(f"Actions must be vectors of numbers, and these are {space}.")


def _words(env: Any) -> str:
    task = task_of(env)
    return task.instruction(env.unwrapped.episode.now.goal) if task else _name(env)


def _name(env: gymnasium.Env) -> str:
    return env.spec.id if env.spec else type(env.unwrapped).__name__
