"""Checking a machine, and any rig, camera or arm that the user names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from sim2real_env.control import CONTROL_HZ
from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.real.connection import Connection
from sim2real_env.real.drivers import ArmSource
from sim2real_env.real.feed import Feed, Source
from sim2real_env.real.feeds import Feeds, Sources
from sim2real_env.render import context
from sim2real_env.rig import Rig, load_rig
from sim2real_env.rig.sampling import sample_objects

_WATCH_S = 1.0
_MIN_FRAMES_PER_SECOND = 0.8 * CONTROL_HZ


@dataclass(frozen=True)
class Finding:
    subject: str
    fine: bool
    text: str  # what was found and, if it is not fine, the remedy


def doctor(
    rig: PathLike | None = None, camera: Sources | None = None, arm: ArmSource | None = None
) -> list[Finding]:
    """The arm and its gripper are only read, never enabled or moved."""
    findings: list[Finding] = []
    cell: Rig | None = None

    def check(subject: str, probe: Callable[[], str]) -> None:
        place = len(findings)  # ahead of any that the probe adds
        try:
            findings.insert(place, Finding(subject, True, probe()))
        except Sim2RealError as error:
            findings.insert(place, Finding(subject, False, str(error)))

    def read_arm() -> str:
        assert arm is not None
        with Connection(arm, cell) as connection:
            found = f"{connection.description}, {len(connection.joints())} joints, no fault"
            if cell is not None and cell.gripper is not None:
                check("gripper", partial(_gripper, connection))
        return found

    def read_rig() -> str:
        nonlocal cell
        assert rig is not None
        cell = load_rig(rig)
        sample_objects(cell, 1, np.random.default_rng(0))
        return f"{cell.model} with {len(cell.objects)} objects"

    check("OpenGL", context.device_name)
    check("torch", _torch)
    if rig is not None:
        check("rig", read_rig)
    if isinstance(camera, Mapping):
        for name, source in camera.items():
            check(f"camera {name}", partial(_camera, source, cell, name))
        if cell is not None and len(camera) > 1:
            check("cameras", partial(_cameras, camera, cell))
    elif camera is not None:
        check("camera", partial(_camera, camera, cell))
    if arm is not None:
        check("arm", read_arm)
    return findings


def _torch() -> str:
    if torch.cuda.is_available():
        return f"{torch.__version__} on {torch.cuda.get_device_name()}"
    why = "no GPU or driver was found" if torch.version.cuda else "this build has no CUDA"
    return f"{torch.__version__} on {torch.get_num_threads()} CPU threads ({why}), which is enough"


def _cameras(camera: Sources, rig: Rig) -> str:
    """Two cameras on one USB controller may each work, and not together."""
    with Feeds(rig, camera) as feeds:
        for name, feed in feeds.each.items():
            feed.watch(feeds.sizes[name], _WATCH_S)
    return "they work at the same time"


def _camera(source: Source, rig: Rig | None, name: str | None = None) -> str:
    size = None if rig is None else rig.through(name or rig.camera_name).camera.size
    with Feed(source, size) as feed:
        frame, rate = feed.watch(size, _WATCH_S)
    height, width = frame.image.shape[:2]
    found = f"{width}×{height}, {rate:.1f} frames a second"
    if feed.live and rate < _MIN_FRAMES_PER_SECOND:
        raise Sim2RealError(
            f"{found}, and control needs {_MIN_FRAMES_PER_SECOND:.0f}. Try more light, which "
            "shortens the exposure, a smaller size, or a USB port of its own."
        )
    return found


def _gripper(connection: Connection) -> str:
    connection.require_fingers()
    return f"{connection.opening():.0%} open, no fault"
