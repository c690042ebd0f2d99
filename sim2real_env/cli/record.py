from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sim2real_env
from sim2real_env.cli.options import MaybeTranslator, OutFolder, Overwrite, Seed, TaskModule


def record(
    env: Annotated[str, Argument(metavar="ENV", help="A Gymnasium id, ours or yours, or a task.")],
    out: OutFolder,
    episodes: Annotated[int, Option(min=1, help="How many to write.")] = 50,
    format: Annotated[str, Option(help="lerobot (its v3) or minari.")] = "lerobot",
    rig: Annotated[Path | None, Option(help="The rig file, if not the translator's own.")] = None,
    translator: MaybeTranslator = None,
    image_size: Annotated[
        str | None, Option(metavar="SIZE", help="Such as 128, the default, or 320x240.")
    ] = None,
    action_mode: Annotated[str | None, Option(help="If not the task's first.")] = None,
    expert: Annotated[
        str | None,
        Option(metavar="FILE.py:FUNCTION", help="Gives each action, in place of expert_action."),
    ] = None,
    instruction: Annotated[str | None, Option(help="The task in words, if not its own.")] = None,
    fps: Annotated[
        int | None, Option(min=1, help="Steps a second, if the environment does not say.")
    ] = None,
    keep_failures: Annotated[
        bool, Option("--keep-failures", help="Write failed episodes too, marked as such.")
    ] = False,
    module: TaskModule = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write an expert's translated episodes as a LeRobot or Minari data set."""
    sides = [] if image_size is None else image_size.lower().replace("×", "x").split("x")
    if len(sides) > 2 or not all(side.strip().isdecimal() for side in sides):
        raise sim2real_env.Sim2RealError(
            f"--image-size is like 128 or 320x240, not {image_size!r}."
        )
    done = sim2real_env.record(
        env,
        out,
        episodes,
        format=format,
        rig=rig,
        translator=translator,
        image_size=(int(sides[0]), int(sides[-1])) if sides else None,
        action_mode=action_mode,
        expert=expert,
        instruction=instruction,
        fps=fps,
        keep_failures=keep_failures,
        seed=seed,
        overwrite=overwrite,
    )
    fate = "of them" if keep_failures else "more were left out, because they"
    failed = f" {done.failures} {fate} did not succeed." if done.failures else ""
    print(f"Wrote {done.episodes} episodes, {done.frames} frames, to {out}.{failed}")
