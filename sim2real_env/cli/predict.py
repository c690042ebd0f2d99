import sim2real_env
from sim2real_env.cli.options import OutFile, Overwrite, PhotoSource, PolicyFile, TaskModule


def predict(
    policy: PolicyFile,
    photos: PhotoSource,
    out: OutFile,
    module: TaskModule = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the state that a policy sees in each photo."""
    estimates = sim2real_env.predict(policy, photos, out, overwrite=overwrite)
    print(f"Wrote {len(estimates)} rows to {out}.")
