"""The `sim2real` command. Each subcommand parses, calls one public function and prints."""

import atexit
import gc
import io
import signal
import sys

import typer

from sim2real_env.cli import (
    calibrate,
    capture,
    clone,
    demo,
    deploy,
    doctor,
    fit,
    init,
    locate,
    overlay,
    predict,
    realign,
    record,
    render,
    report,
    standin,
    track,
    train,
    translate,
)
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import legible

app = typer.Typer(
    help="Photos of a robot cell in; a look-alike Gymnasium environment and cloned policies out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    demo.demo,
    init.init,
    doctor.doctor,
    overlay.overlay,
    capture.capture,
    fit.fit,
    train.train,
    clone.clone,
    record.record,
    report.report,
    deploy.deploy,
    realign.realign,
    render.render,
    translate.translate,
    predict.predict,
    locate.locate,
    track.track,
    standin.standin,
):
    app.command()(_command)
app.add_typer(calibrate.app, name="calibrate")


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that files close
    atexit.register(gc.freeze)  # or Python spends over half a second freeing torch as it exits
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name need not be valid text
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (Sim2RealError, OSError) as error:
        sys.exit(f"Error: {legible(str(error))}")
