from pathlib import Path

import sim2real_env
from sim2real_env.cli.options import OutFile, Overwrite


def demo(out: OutFile = Path("demo.gif"), overwrite: Overwrite = False) -> None:
    """Run the shipped pick-and-place policy in its environment, and write a GIF of it."""
    result = sim2real_env.run_demo(out, overwrite=overwrite)
    print(f"The cloned policy picked and placed {result.successes} of {result.episodes} objects.")
    print(
        f"On {result.photos} path-traced stand-in photos that it has not seen, "
        f"its mean error is {result.error_mm:.2f} mm. "
        f"It declined {result.declined} objects as hidden or unclear."
    )
    print(f"Wrote {out}: the UVL scene, the fake photo and what the policy believes.")
