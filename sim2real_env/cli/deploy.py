from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Exit, Option

import sim2real_env
from sim2real_env.cli.options import ArmAddress, Overwrite, PolicyFile, TaskModule
from sim2real_env.cli.sources import CameraSources, sources


def deploy(
    policy: PolicyFile,
    camera: CameraSources,
    arm: ArmAddress = None,
    agent: Annotated[
        Path | None, Option(help="A file from clone, which acts while POLICY watches.")
    ] = None,
    target: Annotated[str | None, Option(help="The object that the task is about.")] = None,
    place: Annotated[
        str | None, Option(metavar="X,Y", help="Where it goes, in metres from the robot's base.")
    ] = None,
    option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Another of the task's options.")
    ] = None,
    rig: Annotated[Path | None, Option(help="Take ranges and hover height from this rig.")] = None,
    seconds: Annotated[float | None, Option(min=0, help="Stop after this long.")] = None,
    record: Annotated[Path | None, Option(help="A video of the overlay to write.")] = None,
    window: Annotated[bool, Option(help="Show the overlay, if there is a screen.")] = True,
    module: TaskModule = None,
    overwrite: Overwrite = False,
) -> None:
    """Run a policy on a camera. Q or Ctrl-C stops the arm in place."""
    from sim2real_env.drawing import Window

    said, mishaps = [""], list[str]()

    def narrate(run: Any) -> None:
        for mishap in run.mishaps[len(mishaps) :]:
            print(f"Mishap: {mishap}.", flush=True)
            mishaps.append(mishap)
        status = (
            f"Holding still: {run.held}."
            if run.held
            else "Done."
            if run.done
            else "At the goal."
            if run.resting
            else "Moving."
        )
        if status != said[0]:
            print(status, flush=True)
            said[0] = status

    run = sim2real_env.deploy(
        policy,
        sources(camera),
        arm=arm,
        agent=agent,
        target=target,
        place=None if place is None else _numbers(place),
        options=dict(each.partition("=")[::2] for each in option or ()),
        rig=rig,
        seconds=seconds,
        record=record,
        show=window and Window.possible(),
        on_step=narrate,
        overwrite=overwrite,
    )
    print(f"The {'real' if arm else 'simulated'} arm is stopped, after {run.steps} steps.")
    if run.gave_up:
        print("It gave up. See with `sim2real overlay` that the camera and the fingers line up.")
        raise Exit(1)


def _numbers(text: str) -> list[float]:
    try:
        return [float(each) for each in text.strip("()[] ").split(",")]
    except ValueError:
        raise BadParameter(
            f"{text!r} is not two numbers, such as 0.45,0.1", param_hint="--place"
        ) from None
