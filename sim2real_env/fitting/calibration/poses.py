"""Placing a rig's cameras with no marker, from photos and their joint log."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.fitting.calibration.hand_eye import fit_mount
from sim2real_env.fitting.calibration.markerless import PIXELS, fit_fixed
from sim2real_env.fitting.calibration.result import Calibration, Destination
from sim2real_env.perception.camera_photos import photos_by_camera, photos_of
from sim2real_env.photos import Photos
from sim2real_env.rig import StateTable
from sim2real_env.rig.camera import pose_distance
from sim2real_env.rig.table import known_states

_MIN_PHOTOS, _MOST_PHOTOS = 4, 60


def calibrate_pose(
    rig: PathLike,
    photos: PathLike,
    states: PathLike | None = None,
    out: PathLike | None = None,
    *,
    masks: PathLike | None = None,
    camera: str | None = None,
    overwrite: bool = False,
) -> Calibration:
    """Every camera that has photos, laid out as for `fit`, or else only the one named.

    A fixed one is placed by the arm, from a pose in the rig within about 10 cm and 10°. One on the
    arm is placed by the table's pattern, from within about 2 cm and 5°. The result is the first
    camera's, with the rest under `others`. `masks` are for that first one. Without `states`, the
    joints are a LeRobot data set's own, or are in the log beside the photos.
    """
    destination = Destination(rig, out, overwrite, camera)
    cell = destination.rig()
    sources = (
        photos_by_camera(cell, photos) if camera is None else {camera: photos_of(cell, photos)}
    )
    table = known_states(states, cell, photos, *sources.values())
    if table is None:
        raise Sim2RealError(f"There is no joint log beside {photos}. Give one as --states.")
    (name, source), *rest = sources.items()
    destination = Destination(rig, out, overwrite, name)
    done = [_place(destination, source, table, masks)]
    for name, source in rest:
        try:
            done.append(_place(Destination(done[0].rig, None, False, name), source, table, None))
        except Sim2RealError as error:
            placed = ", ".join(repr(each.camera) for each in done)
            raise Sim2RealError(
                f"{done[0].rig} has the new pose of {placed}, but not of {name!r}. {error}"
            ) from None
    return replace(done[0], others=tuple(done[1:]))


def _place(
    destination: Destination, source: Photos, table: StateTable, masks: PathLike | None
) -> Calibration:
    cell = destination.rig()
    names, images = source.load(cell.camera, cell.camera.size_of_at_most(PIXELS), _MOST_PHOTOS)
    known = table.states[table.rows_for(names)]
    if not table.has_joints or len(np.unique(known.joints.round(2), axis=0)) < _MIN_PHOTOS:
        raise Sim2RealError(
            f"This needs photos of at least {_MIN_PHOTOS} different poses, with their joints."
        )
    if cell.camera.mount is None:
        found = fit_fixed(cell, names, images, known, None if masks is None else Path(masks))
    elif masks is None:
        found = fit_mount(cell, images, cell.poses(known))
    else:
        raise Sim2RealError(f"The camera {cell.camera_name!r} is on the arm, and takes no masks.")
    pose = found.camera.camera_to_base
    metres, radians = pose_distance(cell.camera.camera_to_base, pose)
    summary = f"the camera moved by {1000 * metres:.1f} mm and {np.degrees(radians):.2f}°"
    return destination.write({"pose": pose}, summary, found.error_px, found.picture, found.fault)
