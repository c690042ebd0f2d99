"""Folders of stand-in photos, with their true states."""

import itertools
from pathlib import Path

import numpy as np

from sim2real_env.files import PathLike, check_output
from sim2real_env.photos import write_picture
from sim2real_env.progress import ITEM, counted, progress
from sim2real_env.rig import Rig, States, load_rig, write_table
from sim2real_env.rig.camera_poses import with_wrist_turned
from sim2real_env.rig.sampling import (
    sample_hovering,
    sample_joints,
    sample_objects,
    sample_within,
    with_random_grip,
)
from sim2real_env.standin.camera import StandInCamera


def photograph(
    rig: Rig | PathLike,
    out: PathLike,
    count: int = 120,
    *,
    seed: int = 0,
    world: int = 0,
    camera: str | None = None,
    overwrite: bool = False,
) -> States:
    """Write photos of random states to the folder `out`, and the true states to `out`.csv.

    The first camera's photos lie in `out`, and each other's in a sub-folder of its name. With
    `camera`, only that one takes photos, into `out`. One seed gives the same states either way.

    With objects, the arm is on its way to a point above the table; without, it is anywhere in its
    joint range. An arm that carries a camera turns its wrist, and is over the table at least half
    of the time.
    """
    rig, folder, rng = load_rig(rig), Path(out), np.random.default_rng(seed)
    first = rig.through(camera or rig.camera_name).camera_name  # refuses an unknown name
    folders = {first: folder} | {
        name: folder / name for name in rig.cameras if not camera and name != first
    }
    names = [f"{index:03d}.jpg" for index in range(count)]
    table = check_output(folder.with_name(f"{folder.name}.csv"), overwrite)
    for own, name in itertools.product(folders.values(), names):
        check_output(own / name, overwrite)
    states = with_random_grip(rig, _random_states(rig, count, rng), rng)
    room = StandInCamera(rig, world=world, seed=seed, camera=first)
    with progress("path tracing", {ITEM: count * len(folders)}):
        for each, own in folders.items():
            shoot = room if each == first else room.through(each)
            for index, name in enumerate(counted(names, f"path tracing {each}")):
                write_picture(own / name, shoot(states[index])[0])
    write_table(table, rig, names, states.joints, states.planar, openings=states.openings)
    return states


def _random_states(rig: Rig, count: int, rng: np.random.Generator) -> States:
    def over_the_table() -> np.ndarray:
        goals = rig.hover_points(sample_within(rig.object_area, (count,), rng))
        return with_wrist_turned(rig, sample_hovering(rig, goals, rng), rng)

    joints = over_the_table() if rig.objects else sample_joints(rig, count, rng)
    if not rig.objects and any(camera.mount for camera in rig.cameras.values()):
        joints[::2] = over_the_table()[::2]
    return rig.states(joints, sample_objects(rig, count, rng) if rig.objects else None)
