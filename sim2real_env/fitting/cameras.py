"""The photos of a rig's several cameras, and the state behind each."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.fitting.calibration.hand_eye import fit_mount
from sim2real_env.perception.arm_outline import arm_offset
from sim2real_env.perception.camera_photos import photos_by_camera
from sim2real_env.photos import Photos
from sim2real_env.rig import Rig, States, StateTable
from sim2real_env.rig.camera import pose_distance
from sim2real_env.rig.states import Unknown
from sim2real_env.rig.table import photo_stem
from sim2real_env.translate.backdrop import spread

MAX_PIXELS = 1280 * 720
_MAX_PIXELS_IN_ALL = 80_000_000  # more photos than fit in this are thinned, to bound memory
_CHECKED, _MOUNT_M, _MOUNT_RAD = 40, 0.005, np.radians(1)

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Shots:
    """One camera's photos, all of one size."""

    camera: str
    names: list[str]
    photos: np.ndarray

    def __getitem__(self, rows: np.ndarray | list[int]) -> "Shots":
        return Shots(self.camera, np.array(self.names)[rows].tolist(), self.photos[rows])


def open_sources(rig: Rig, path: Path) -> dict[str, Photos]:
    """The fixed cameras' photos and then the others'. States are found through the first."""
    found = photos_by_camera(rig, path)
    fixed = [name for name in found if rig.cameras[name].mount is None]
    for name, camera in rig.cameras.items():
        is_first = name == rig.camera_name
        if name in found or (is_first and camera.mount is None and fixed):
            continue  # the other fixed cameras give the first its backdrop
        if is_first or camera.mount is None:
            raise Sim2RealError(f"The rig's camera {name!r} needs its photos in {path / name}.")
        _log.warning("There is no %s, so the camera %r will not be painted.", path / name, name)
    return {name: found[name] for name in fixed} | found


def check_known(
    rig: Rig, names: list[str], table: StateTable | None, unknowns: list[Unknown]
) -> None:
    """Refuses photos from the arm whose states cannot be had. `names` are the cameras with any."""
    mounted = [name for name in names if rig.cameras[name].mount is not None]
    logged = table is not None and table.has_joints
    if mounted and not logged and ("joints" in unknowns or mounted == names):
        raise Sim2RealError(
            f"The camera {mounted[0]!r} moves with the arm, so its photos need a joint log. "
            "Put one beside their folder, as `capture` does, or give --states."
        )
    if mounted == names and unknowns:
        raise Sim2RealError(
            "Objects are found only through a fixed camera. Add one to the rig, or give --states "
            "with each object's x, y and yaw."
        )


def load_shots(rig: Rig, sources: dict[str, Photos]) -> list[Shots]:
    """Cameras with as many photos keep the same moments."""
    sizes = {name: rig.cameras[name].size_of_at_most(MAX_PIXELS) for name in sources}
    most = _MAX_PIXELS_IN_ALL // sum(width * height for width, height in sizes.values())
    return [
        Shots(name, *each.load(rig.cameras[name], sizes[name], most))
        for name, each in sources.items()
    ]


def check_pose(rig: Rig, photos: np.ndarray, states: States) -> None:
    """Refuses a fixed camera that the arm's outline shows to be elsewhere.

    Self-pairing would explain such photos well, with every object in the wrong place.
    """
    some = spread(len(photos), _CHECKED // 2)
    if fault := (offset := arm_offset(rig, photos[some], states[some])) and offset.fault:
        raise Sim2RealError(f"{fault} If the camera is right, then `home` or the joint log is not.")


def check_mount(rig: Rig, shots: Shots, table: StateTable) -> None:
    """Refuses a mount that the photos show to be wrong, before minutes are spent on it."""
    seen, some = rig.through(shots.camera), shots[spread(len(shots.names), _CHECKED)]
    try:
        found = fit_mount(seen, some.photos, seen.poses(table.states[table.rows_for(some.names)]))
    except Sim2RealError:  # these photos cannot tell, and need not
        return
    metres, radians = pose_distance(seen.camera.camera_to_base, found.camera.camera_to_base)
    if found.fault is None and (metres > _MOUNT_M or radians > _MOUNT_RAD):
        raise Sim2RealError(
            f"The photos put the camera {shots.camera!r} {1000 * metres:.0f} mm and "
            f"{np.degrees(radians):.1f}° from its mount in the rig. Run `sim2real calibrate pose` "
            f"on them, with --camera {shots.camera}."
        )


def with_states(
    shots: Shots, lead: Shots, states: States, table: StateTable | None
) -> tuple[Shots, States]:
    """The photos whose state is known, and those states.

    Without a full `table`, a photo has the state of the lead camera's photo of the same name.
    """
    if table is not None:
        return shots, table.states[table.rows_for(shots.names)]
    rows = {photo_stem(name).casefold(): row for row, name in enumerate(lead.names)}
    stems = [photo_stem(name).casefold() for name in shots.names]
    kept = [index for index, stem in enumerate(stems) if stem in rows]
    if not kept:
        raise Sim2RealError(
            "Without a full state table, the cameras must take their photos at the same "
            f"moments and give them the same names. No other has one like {shots.names[0]}."
        )
    return shots[kept], states[[rows[stems[index]] for index in kept]]
