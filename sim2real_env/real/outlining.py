"""The simulator's outline on a photo or a live feed, to see whether the two line up."""

from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np

from sim2real_env.drawing import Window, outline
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.photos import write_picture
from sim2real_env.real.connection import Connection
from sim2real_env.real.drivers import ArmSource
from sim2real_env.real.feed import Feed, RecordingEnded, Source
from sim2real_env.render import Renderer
from sim2real_env.rig import Rig, load_rig, read_table


def overlay(
    rig: Rig | PathLike,
    camera: Source,
    out: PathLike | None = None,
    *,
    states: PathLike | None = None,
    arm: ArmSource | None = None,
    overwrite: bool = False,
) -> np.ndarray:
    """Write one outlined frame to `out` or, without it, show them in a window until Q is pressed.

    The state is a photo's row in the table `states`, or the joints of `arm`, which is only read,
    or else the arm at home.
    """
    rig, path = load_rig(rig), None if out is None else check_output(out, overwrite)
    if path is None and not Window.possible():
        raise Sim2RealError("There is no screen to show the overlay on. Name a picture with --out.")
    state, renderer = rig.states(), Renderer(rig, rig.camera.size_of_at_most(1920 * 1080))
    if states is not None:
        if not Path(str(camera)).is_file():
            raise Sim2RealError("A state table needs one photo as the camera, to pick its row.")
        table = read_table(states, rig)
        state = table.states[table.rows_for([Path(str(camera)).name])]
    with ExitStack() as stack:
        window = None if path else stack.enter_context(closing(Window("sim2real overlay")))
        feed, seen = stack.enter_context(Feed(camera, rig.camera.size)), 0.0
        driver = None if arm is None else stack.enter_context(Connection(arm, rig))
        stack.enter_context(suppress(RecordingEnded))
        while frame := feed.newer_than(seen, 3):
            seen = frame.arrived
            if driver is not None:
                state.joints[0] = driver.joints()
            picture = outline(
                rig.camera.prepare(frame.image, renderer.size, feed.name), renderer.labels(state)[0]
            )
            if window is None or window.show(picture) == "q":
                break
    if path is not None:
        write_picture(path, picture)
    return picture
