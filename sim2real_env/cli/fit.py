from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

import sim2real_env
from sim2real_env.cli.options import (
    KnownStates,
    LogDir,
    NoLog,
    OutFile,
    Overwrite,
    Seed,
    Steps,
    states_source,
)


def fit(
    inputs: Annotated[list[Path], Argument(metavar="[RIG] PHOTOS", help="No rig with --scenes.")],
    out: OutFile,
    states: KnownStates = None,
    start: Annotated[
        Path | None,
        Option("--from", help="An older translator of this cell, to add an object or a light to."),
    ] = None,
    scenes: Annotated[
        Path | None, Option(help="A folder of UVL scenes, in place of a rig.")
    ] = None,
    method: Annotated[
        str | None,
        Option(help="self-pairing (the default), triton-paper, cyclegan, cut or casnet."),
    ] = None,
    width: Annotated[
        int | None, Option(min=4, max=256, help="Of an unpaired method's networks.")
    ] = None,
    height: Annotated[
        int | None, Option(min=64, max=2048, help="Of an unpaired method's images.")
    ] = None,
    rate: Annotated[
        float, Option(min=0, help="A factor on an unpaired method's learning rates.")
    ] = 1.0,
    ablation: Annotated[str, Option(help="no-consistency, no-texture or raster-texture.")] = "none",
    backbone: Annotated[
        str | None, Option(help="casnet's VGG: a Hugging Face name, or a folder.")
    ] = None,
    steps: Steps = None,
    seed: Seed = 0,
    logdir: LogDir = None,
    no_log: NoLog = False,
    overwrite: Overwrite = False,
) -> None:
    """Learn a translator from photos. Run it again after a kill, and it carries on."""
    if len(inputs) != (1 if scenes else 2):
        raise BadParameter("give RIG PHOTOS, or --scenes DIR PHOTOS.")
    name = method or ("triton-paper" if scenes else "self-pairing")
    backbone = backbone or sim2real_env.Unpaired.backbone
    unpaired = sim2real_env.Unpaired(name, width, height, rate, ablation, backbone)
    if name == "self-pairing" and unpaired != sim2real_env.Unpaired(name):
        raise BadParameter(
            "--width, --height, --rate, --ablation and --backbone need an unpaired --method."
        )
    translator = sim2real_env.fit(
        None if scenes else inputs[0],
        inputs[-1],
        out,
        states=states_source(states, no_log),
        start=start,
        method=name if name == "self-pairing" else unpaired,
        scenes=scenes,
        steps=steps,
        seed=seed,
        logdir=logdir,
        overwrite=overwrite,
    )
    for entry in translator.record.get("set_aside", []):
        print(f"Set aside {entry['photo']}: {entry['reason']}.")
    for known, share in translator.record.get("inherited", {}).items():
        print(f"Knew {known} already, and found it in {share:.0%} of the photos.")
    print(f"Wrote {out} in {translator.record['seconds']:.0f} s. See {out}.preview.png.")
