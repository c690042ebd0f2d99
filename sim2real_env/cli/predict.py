from pathlib import Path
from typing import Annotated

from typer import Option

import sim2real_env
from sim2real_env.cli.options import (
    NoLog,
    OutFile,
    Overwrite,
    PhotoSource,
    PolicyFile,
    TaskModule,
    states_source,
)


def predict(
    policy: PolicyFile,
    photos: PhotoSource,
    out: OutFile,
    states: Annotated[Path | None, Option(help="A joint log, if the arm hides objects.")] = None,
    no_log: NoLog = False,
    module: TaskModule = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the state that a policy sees in each photo."""
    estimates = sim2real_env.predict(
        policy, photos, out, states=states_source(states, no_log), overwrite=overwrite
    )
    print(f"Wrote {len(estimates)} rows to {out}.")
