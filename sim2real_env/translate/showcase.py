"""Pictures of what a translator recovered for each part."""

from dataclasses import replace

import numpy as np

from sim2real_env.photos import contact_sheet
from sim2real_env.render import Appearance, Painter
from sim2real_env.rig import Camera, Rig, States
from sim2real_env.rig.states import upright_poses

_SIDE = 96


def showcase(rig: Rig, appearance: Appearance, parts: list[int], turns: int = 6) -> np.ndarray:
    """A row for each of `parts`, which shows its texture, evenly lit, from all around."""
    tilt = np.radians(25)
    forward, right = np.array([-np.cos(tilt), 0, -np.sin(tilt)]), np.array([0, 1, 0])
    pose = np.eye(4)
    pose[:3] = np.column_stack([right, np.cross(forward, right), forward, -forward])
    matrix = np.array([[4 * _SIDE, 0, _SIDE / 2], [0, 4 * _SIDE, _SIDE / 2], [0, 0, 1]])
    stage = rig.with_camera(Camera((_SIDE, _SIDE), matrix, np.zeros(8), pose))
    even = replace(
        appearance,
        backdrop=np.full((_SIDE, _SIDE, 3), 60, np.uint8),
        floor_tint=0 * appearance.floor_tint,
        light=[[np.zeros((8, 16)), np.zeros(8)]],
    )
    painter, rows = Painter(stage, even), []
    angles = np.linspace(0, 2 * np.pi, turns, endpoint=False)
    for index in parts:
        part = rig.parts[index]
        turned = upright_poses(np.column_stack([0 * angles, 0 * angles, angles]))
        turned[:, :3, :3] *= 0.13 / part.radius_m
        turned[:, :3, 3] = -turned[:, :3, :3] @ part.centroid
        poses = np.full((turns, len(rig.parts), 4, 4), np.nan)
        poses[:, index] = turned
        rows.append(painter.smooth(poses))
    return contact_sheet(rows)


def part_colours(rig: Rig, appearance: Appearance, states: States) -> np.ndarray:
    """(parts, 3) mean colours in [0, 1], as the camera sees each part in some of `states`."""
    frames, scenes = Painter(rig, appearance, rig.camera.size_of_at_most(160 * 120)).with_depths(
        states[:24]
    )
    labels, count = scenes[..., 2].astype(int).ravel(), len(rig.parts) + 1
    sums = np.stack([np.bincount(labels, channel, count) for channel in frames.reshape(-1, 3).T], 1)
    return (sums / np.maximum(np.bincount(labels, minlength=count), 1)[:, None] / 255)[1:]
