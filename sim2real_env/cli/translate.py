from pathlib import Path
from typing import Annotated

from typer import Argument

import sim2real_env
from sim2real_env.cli.options import OutFolder, Overwrite


def translate(
    translator: Annotated[Path, Argument(help="A translator file.")],
    scenes: Annotated[Path, Argument(help="A folder of 8-bit, 16-bit or EXR scenes.")],
    out: OutFolder,
    overwrite: Overwrite = False,
) -> None:
    """Turn a folder of UVL scenes into fake photos."""
    paths = sim2real_env.translate_scenes(translator, scenes, out, overwrite=overwrite)
    print(f"Wrote {len(paths)} pictures in {out}.")
