from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import sim2real_env
from sim2real_env.cli.options import (
    LogDir,
    MaybeTranslator,
    OutFile,
    Overwrite,
    RigFile,
    Seed,
    Steps,
    TaskModule,
)
from sim2real_env.tasks import task_names


def train(
    rig: RigFile,
    task: Annotated[str, Option(help=f"{', '.join(task_names())}, or one from --import.")],
    out: OutFile,
    translator: MaybeTranslator = None,
    camera: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A camera to use; repeat it for more. By default, all."),
    ] = None,
    look: Annotated[
        Literal["translated", "randomised", "plain"], Option(help="The last two are baselines.")
    ] = "translated",
    photos: Annotated[
        Path | None, Option(help="A baseline's backdrop, without a translator.")
    ] = None,
    architecture: Annotated[Literal["two-looks", "paper"], Option()] = "two-looks",
    steps: Steps = None,
    seed: Seed = 0,
    logdir: LogDir = None,
    module: TaskModule = None,
    overwrite: Overwrite = False,
) -> None:
    """Clone a policy on translated frames. Run it again after a kill, and it carries on."""
    policy = sim2real_env.train(
        rig,
        translator,
        task,
        out,
        cameras=camera or None,
        look=look,
        photos=photos,
        architecture=architecture,
        steps=steps,
        seed=seed,
        logdir=logdir,
        overwrite=overwrite,
    )
    print(f"Wrote {out} in {policy.record['seconds']:.0f} s.")
