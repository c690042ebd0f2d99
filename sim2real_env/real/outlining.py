"""The simulator's outline on a photo or a live feed, to see whether the two line up."""

from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np

from sim2real_env.drawing import Window, outline, side_by_side
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, check_output
from sim2real_env.photos import write_picture
from sim2real_env.real.connection import Connection
from sim2real_env.real.drivers import ArmSource
from sim2real_env.real.feed import RecordingEnded
from sim2real_env.real.feeds import Feeds, Sources, named_sources
from sim2real_env.render import Renderer
from sim2real_env.rig import Rig, load_rig, read_table


def overlay(
    rig: Rig | PathLike,
    camera: Sources,
    out: PathLike | None = None,
    *,
    states: PathLike | None = None,
    arm: ArmSource | None = None,
    overwrite: bool = False,
) -> np.ndarray:
    """Write one outlined frame to `out` or, without it, show them in a window until Q is pressed.

    The state is a photo's row in the table `states`, or the joints of `arm`, which is only read,
    or else the arm at home. Several cameras, given in a dict by name, show side by side.
    """
    rig, path = load_rig(rig), None if out is None else check_output(out, overwrite)
    if path is None and not Window.possible():
        raise Sim2RealError("There is no screen to show the overlay on. Name a picture with --out.")
    sources, state = named_sources(rig, camera), rig.states()
    views = [rig.through(name) for name in sources]
    renderers = [Renderer(each, each.camera.size_of_at_most(1920 * 1080)) for each in views]
    if states is not None:
        if not (photo := Path(str(next(iter(sources.values()))))).is_file():
            raise Sim2RealError("A state table needs one photo as the camera, to pick its row.")
        table = read_table(states, rig)
        state = table.states[table.rows_for([photo.name])]
    with ExitStack() as stack:
        window = None if path else stack.enter_context(closing(Window("sim2real overlay")))
        feeds = stack.enter_context(Feeds(rig, sources))
        driver = None if arm is None else stack.enter_context(Connection(arm, rig))
        stack.enter_context(suppress(RecordingEnded))
        while True:
            if driver is not None:
                state.joints[0] = driver.joints()
                state.openings[0] = driver.opening() if driver.has_fingers else 1
            pictures = []
            for name, view, renderer in zip(sources, views, renderers, strict=True):
                image = view.camera.prepare(
                    feeds.frames[name].image, renderer.size, feeds.each[name].name
                )
                pictures.append(outline(image, renderer.labels(state)[0]))
            picture = side_by_side(pictures)
            if window is None or window.show(picture) == "q":
                break
            feeds.all_newer_than(max(frame.arrived for frame in feeds.frames.values()))
    if path is not None:
        write_picture(path, picture)
    return picture
