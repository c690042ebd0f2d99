"""Finding the lamp: where its shadows and its light best explain the photos."""

import numpy as np
from scipy.optimize import minimize

from sim2real_env.progress import Work, step
from sim2real_env.render import Lamp, Renderer, Shading
from sim2real_env.render.room import RoomView
from sim2real_env.rig import Rig, States
from sim2real_env.rig.camera import resize
from sim2real_env.translate.backdrop import explain, exposure, grown, median_backdrop, spread
from sim2real_env.translate.room_fit import fit_room

FINDING_LAMP = Work(2.0)
_PIXELS = 96 * 72
_PHOTOS = 24
_LIT = 8  # the surface feature that holds the lamp's diffuse light


def _rooms(renderer: Renderer, photos: np.ndarray, states: States, at: np.ndarray) -> np.ndarray:
    """What a camera on the arm would see `at` some poses, with no part or shadow there."""
    rig, rows = renderer.rig, spread(len(photos), 4 * _PHOTOS)
    small, poses = (
        np.stack([resize(photos[row], renderer.size) for row in rows]),
        rig.poses(states[rows]),
    )
    room = fit_room(rig, small, poses, renderer.labels(poses) > 0).room
    return 255 * RoomView(renderer, room).colours(at)


def find_lamp(rig: Rig, photos: np.ndarray, states: States) -> Lamp:
    size = rig.camera.size_of_at_most(_PIXELS)
    chosen = spread(len(photos), _PHOTOS)
    poses = rig.poses(states[chosen])
    shading = Shading(rig, size, Lamp.over(rig))
    labels = shading.renderer.labels(poses)
    near = np.stack([grown(each > 0) for each in labels])
    small = np.stack([resize(photos[index], size) for index in chosen])
    if rig.camera.mount is None:
        backdrops = np.broadcast_to(median_backdrop(small, near), small.shape)
    else:
        backdrops = _rooms(shading.renderer, photos, states, poses)
    grey = np.stack(
        [(p / exposure(p, b)).mean(-1) / 255 for p, b in zip(small, backdrops, strict=True)]
    )
    plain = backdrops.mean(-1) / 255
    darker = (plain - grey).clip(-0.1, 0.4).astype(np.float32)
    pixel_labels = labels[labels > 0]

    def about_its_part(values: np.ndarray) -> np.ndarray:
        """Parts differ in colour, so only what varies within a part tells of the lamp."""
        own = pixel_labels[: len(values)]
        return values - (np.bincount(own, values) / np.maximum(np.bincount(own), 1))[own]

    def lamp_at(x: np.ndarray) -> Lamp:
        return Lamp.over(rig, x[0], x[1], float(np.exp(x[2])), float(np.exp(x[3])))

    def unexplained(x: np.ndarray, count: int) -> float:
        shading.lamp = lamp_at(x)
        _, surface, floor = shading.features(poses[:count])
        # Each pixel of a fixed camera has an offset of its own, for a shadow that never leaves it.
        rows = count if rig.camera.mount is None else darker[:count].size
        cast = floor[..., [0, 1, 3]] * plain[:count, ..., None].astype(np.float32)
        on_floor = explain(
            cast.reshape(rows, -1, 3),
            darker[:count].reshape(rows, -1, 1),
            ~near[:count].reshape(rows, -1),
        )[1]
        shown = labels[:count] > 0
        lit = about_its_part(surface[..., _LIT][shown])
        agreement = max(float(lit @ grey[:count][shown]), 0)
        # Light on the parts is muddled with their paint, so shadows on the table weigh more.
        return -(on_floor + 0.1 * agreement**2 / (lit @ lit + 1e-6))

    starts = [
        np.array([azimuth, elevation, np.log(2.5), np.log(0.2)])
        for elevation, count in ((0.45, 10), (0.85, 9), (1.25, 5))
        for azimuth in np.linspace(-np.pi, np.pi, count, endpoint=False)
    ]
    start = min(starts, key=lambda x: unexplained(x, min(12, len(poses))))
    best = minimize(
        unexplained,
        start,
        (len(poses),),
        "Nelder-Mead",
        bounds=[(-7, 7), (0.1, 2), (np.log(1.25), np.log(12)), (np.log(0.01), np.log(1))],
        options={
            "maxfev": 70,
            "initial_simplex": start + np.diag([0.35, 0.25, 0.4, -0.6], -1)[:, :4],
        },
    )
    step("finding the lamp", FINDING_LAMP)
    return lamp_at(best.x)
