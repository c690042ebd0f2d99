from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import sim2real_env
from sim2real_env.cli.options import (
    LogDir,
    MaybeTranslator,
    OutFile,
    Overwrite,
    Seed,
    Steps,
    TaskModule,
)
from sim2real_env.tasks import task_names
from sim2real_env.tasks.importing import import_expert


def clone(
    env: Annotated[
        str,
        Argument(
            metavar="ENV_OR_TASK",
            help=f"{', '.join(task_names())}, a task from --import, or a Gymnasium id.",
        ),
    ],
    out: OutFile,
    rig: Annotated[Path | None, Option(help="The rig file, if not the translator's.")] = None,
    translator: MaybeTranslator = None,
    look: Annotated[
        Literal["translated", "randomised", "plain"], Option(help="The last two are baselines.")
    ] = "translated",
    camera: Annotated[
        list[str] | None, Option(metavar="NAME", help="A camera to see by. Repeat it for more.")
    ] = None,
    image_size: Annotated[int | None, Option(min=32, max=512, help="If not 128 pixels.")] = None,
    expert: Annotated[
        str | None,
        Option(metavar="FILE.py:FUNCTION", help="Takes the environment, and gives the action."),
    ] = None,
    key: Annotated[
        list[str] | None, Option(help="A part of the observation to read, if not all. Repeat it.")
    ] = None,
    steps: Steps = None,
    episodes: Annotated[int, Option(min=0, help="Of the test at the end.")] = 100,
    seed: Seed = 0,
    logdir: LogDir = None,
    module: TaskModule = None,
    overwrite: Overwrite = False,
) -> None:
    """Clone an image-to-action agent. Run it again after a kill, and it carries on."""
    agent = sim2real_env.clone(
        env,
        out,
        rig=rig,
        translator=translator,
        look=look,
        cameras=camera,
        image_size=image_size,
        expert=None if expert is None else import_expert(expert),
        keys=key,
        steps=steps,
        episodes=episodes,
        seed=seed,
        logdir=logdir,
        overwrite=overwrite,
    )
    record, layout = agent.record, agent.network.encoder.layout
    print(f"Wrote {out} in {record['seconds']:.0f} s.")
    print(
        f"It reads {', '.join([*layout.images, *layout.vectors])}, which a real cell must supply."
    )
    if (rate := record["success_rate"]) is not None:
        print(f"On frames like those it learned from, it succeeded in {rate:.0%} of {episodes}.")
