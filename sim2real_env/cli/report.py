from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import sim2real_env
from sim2real_env.cli.options import (
    NoLog,
    OutFile,
    Overwrite,
    PhotoSource,
    RigFile,
    TaskModule,
    TranslatorFile,
    states_source,
)


def report(
    rig: RigFile,
    photos: PhotoSource,
    translator: TranslatorFile,
    out: OutFile,
    policy: Annotated[Path | None, Option(help="A policy to judge.")] = None,
    states: Annotated[Path | None, Option(help="The photos' true states, if known.")] = None,
    no_log: NoLog = False,
    module: TaskModule = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one HTML page that judges a translator and a policy on held-out PHOTOS.

    Any verdict but "Ready" exits with status 1.
    """
    verdict = sim2real_env.write_report(
        rig,
        photos,
        translator,
        out,
        policy=policy,
        states=states_source(states, no_log),
        overwrite=overwrite,
    )
    print(f"Wrote {out}. {verdict.headline}", *verdict.reasons, sep="\n- ")
    if verdict.unchecked:
        print("Not checked:", *verdict.unchecked, sep="\n- ")
    raise Exit(int(not verdict.ready))
