from pathlib import Path
from typing import Annotated

from typer import Option

import sim2real_env
from sim2real_env.cli.options import OutFile, Overwrite, PhotoSource, RigFile, TranslatorFile


def report(
    rig: RigFile,
    photos: PhotoSource,
    translator: TranslatorFile,
    out: OutFile,
    policy: Annotated[Path | None, Option(help="A policy to judge.")] = None,
    states: Annotated[Path | None, Option(help="The photos' true states, if known.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one HTML page that judges a translator and a policy on held-out PHOTOS."""
    verdict = sim2real_env.write_report(
        rig, photos, translator, out, policy=policy, states=states, overwrite=overwrite
    )
    print(f"Wrote {out}. {verdict.headline}", *verdict.reasons, sep="\n- ")
