import sim2real_env
from sim2real_env.cli.options import (
    KnownStates,
    NoLog,
    OutFile,
    Overwrite,
    PhotoSource,
    RigFile,
    TranslatorFile,
    states_source,
)


def locate(
    rig: RigFile,
    photos: PhotoSource,
    translator: TranslatorFile,
    out: OutFile,
    states: KnownStates = None,
    no_log: NoLog = False,
    overwrite: Overwrite = False,
) -> None:
    """Fit each photo's state by render-and-compare, with a residual."""
    located = sim2real_env.locate(
        rig,
        photos,
        translator,
        out,
        states=states_source(states, no_log),
        overwrite=overwrite,
    )
    print(
        f"Wrote {len(located.photos)} rows to {out}; mean residual {located.residuals.mean():.4f}."
    )
