"""Learning the table and the room as surfaces, from a camera that moves with the arm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from sim2real_env.render import Renderer
from sim2real_env.render.room import Room, RoomView
from sim2real_env.render.shading import FLOOR_FEATURES
from sim2real_env.rig import Rig
from sim2real_env.rig.camera import resize
from sim2real_env.rig.light import falloff_basis
from sim2real_env.translate.backdrop import (
    OUTLIER,
    exposure,
    floor_tint_of,
    grown,
    regress,
    spread,
)
from sim2real_env.translate.scenery import View

_SIDES = 64, 1280  # the fewest and the most texels along a texture
_ROUNDS = 5
_FLOORS_M = -0.01, -0.25, -0.5, -0.75, -1.0
_RADII = 1, 1.4, 2, 2.8, 4  # as factors on the smallest dome
_TRIAL_PIXELS, _TRIAL_PHOTOS, _TRIAL_SIDE = 64 * 48, 80, 128
_PRIOR_PIXELS = 0.5  # how many pixels a texel's surroundings count as


@dataclass(frozen=True, eq=False)
class RoomFit:
    room: Room
    floor_tint: np.ndarray  # (FLOOR_FEATURES, 3)
    exposures: np.ndarray  # (N, 3) each photo's gain
    gain: np.ndarray  # (3,) this camera's over the fixed ones', or ones if there are none


class _Texels:
    """Where N pictures' pixels lie in a room's two textures, which are stacked as one."""

    def __init__(self, renderer: Renderer, room: Room, poses: np.ndarray, side: int) -> None:
        view, self._side = RoomView(renderer, room), side
        self._places, self.on_table = [], []
        for each in poses:
            places = view.places(each[None])[0]
            self.on_table.append(places[..., 2] == 0)
            own = (places[..., :2] * side - 0.5).clip(0, side - 1)
            own[..., 1] += side * places[..., 2]
            self._places.append(own)

    def read(self, texture: np.ndarray, row: int) -> np.ndarray:
        return cv2.remap(texture, self._places[row], None, cv2.INTER_LINEAR)

    def add(self, sums: np.ndarray, row: int, values: np.ndarray, weights: np.ndarray) -> None:
        """Add a picture's weighted (H, W, 3) values, and the weights, to (2T, T, 4) `sums`."""
        x, y = (self._places[row] + 0.5).astype(np.int32).reshape(-1, 2).T
        first = 4 * (y * self._side + x)
        for channel, own in enumerate((*cv2.split(values * weights[..., None]), weights)):
            np.add.at(sums.reshape(-1), first + channel, own.ravel())


def _no_sums(side: int) -> np.ndarray:
    return np.zeros((2 * side, side, 4), np.float32)


def _filled(sums: np.ndarray) -> np.ndarray:
    """(2T, T, 3) weighted means. Push-pull gives a texel with few pixels its surroundings'."""
    usual = sums[..., :3].sum((0, 1)) / max(float(sums[..., 3].sum()), 1e-9)

    def pulled(level: np.ndarray) -> np.ndarray:
        around = usual
        if len(level) > 1:
            half = ((len(level) + 1) // 2,) * 2
            around = resize(pulled(4 * resize(level, half)), level.shape[1::-1])
        return (level[..., :3] + _PRIOR_PIXELS * around) / (level[..., 3:] + _PRIOR_PIXELS)

    return np.vstack([pulled(layer) for layer in np.split(sums, 2)])


def fit_room(
    rig: Rig,
    photos: np.ndarray,
    poses: np.ndarray,
    shown: np.ndarray,
    floor_features: np.ndarray | None = None,
    fixed: Sequence[View] = (),
) -> RoomFit:
    """The textures, the shadows' tint, the vignette and the exposures, each in turn, robustly.

    `shown` is (N, H, W), true on parts; `floor_features` is (N, H, W, features) uint8. What no
    photo shows is taken from the backdrops of the `fixed` cameras.
    """
    count, height, width, _ = photos.shape
    usable = np.stack([~grown(mask) for mask in shown])
    room, side = _laid_out(rig, photos, poses, usable)
    texels = _Texels(Renderer(rig, (width, height)), room, poses, side)
    basis = falloff_basis(width, height)[..., [2, 4]]
    texture, gain = _from_fixed(rig, room, side, fixed, poses[:1]), np.ones(3, np.float32)
    if fixed:
        some = spread(count, 20)
        gain = np.median([exposure(photos[row], texels.read(texture, row)) for row in some], 0)
    texture *= gain
    exposures, vignette = np.ones((count, 3), np.float32), np.zeros(2, np.float32)
    tint, few = np.zeros((FLOOR_FEATURES, 3), np.float32), (slice(None, None, 1 + width // 60),) * 2
    for turn in range(_ROUNDS):
        sums, across, ratios = _no_sums(side), np.exp(basis @ vignette)[..., None], []
        for row, photo in enumerate(photos):
            lit = (
                across
                if floor_features is None
                else across * (1 - floor_features[row] @ (tint / 255))
            )
            bare = texels.read(texture, row)
            if turn:
                exposures[row] = exposure(photo, lit * bare * usable[row, ..., None])
            residuals = photo / (lit * exposures[row]) - bare
            misses = np.einsum("yxc,yxc->yx", residuals, residuals) / (255 * OUTLIER) ** 2
            texels.add(sums, row, residuals, usable[row] / (1 + misses * bool(turn)) ** 2)
            ratios.append(photo[few] / (exposures[row] * np.maximum(bare[few], 8)))
        texture += _filled(sums)
        texture *= exposures.mean(0)
        exposures /= exposures.mean(0)
        if 0 < turn < _ROUNDS - 1:
            where = usable[:, *few] & np.stack(texels.on_table)[:, *few]
            ratio, terms = (
                np.stack(ratios)[where],
                np.broadcast_to(basis[few], (*where.shape, 2))[where],
            )
            if floor_features is not None and where.any():
                features = floor_features[:, *few][where, None]
                tint = floor_tint_of(features, (ratio / np.exp(terms @ vignette)[:, None])[:, None])
                ratio /= 1 - features[:, 0] @ (tint / 255)
            terms = np.vstack([np.ones(len(terms), np.float32), terms.T])
            vignette = regress(terms, np.log(ratio.mean(1) + 1e-3), 1.0)[1:]
    textures = texture.clip(0, 255).round().astype(np.uint8).reshape(2, side, side, 3)
    return RoomFit(replace(room, textures=textures, vignette=vignette), tint, exposures, gain)


def _from_fixed(
    rig: Rig, room: Room, side: int, views: Sequence[View], pose: np.ndarray
) -> np.ndarray:
    """(2T, T, 3) textures from fixed cameras' backdrops, or zeros."""
    sums = _no_sums(side)
    for view in views:
        # One far pixel covers many texels, which would otherwise come out speckled.
        size = 3 * view.camera.size[0], 3 * view.camera.size[1]
        texels = _Texels(Renderer(rig.with_camera(view.camera), size), room, pose, side)
        weights = resize((~grown(view.hidden)).astype(np.float32), size) / 9
        texels.add(sums, 0, resize(view.backdrop, size).astype(np.float32), weights)
    return _filled(sums)


def _laid_out(
    rig: Rig, photos: np.ndarray, poses: np.ndarray, usable: np.ndarray
) -> tuple[Room, int]:
    """A blank room, and its textures' side. The table's is finest where the camera looks most.

    The floor's height and the dome's radius are those under which one half of the photos best
    foretells the other.
    """
    rows, focal_px = (
        spread(len(photos), _TRIAL_PHOTOS),
        rig.camera.resized(photos.shape[2:0:-1]).focal_px,
    )
    renderer = Renderer(rig, rig.camera.size_of_at_most(_TRIAL_PIXELS))
    eyes = rig.camera.poses_in(poses[rows])[:, :3, 3]
    centre = eyes.mean(0)
    smallest = max(1.0, 1.5 * np.linalg.norm(eyes - centre, axis=1).max())
    blank, focus = np.zeros((2, 2, 2, 3), np.uint8), np.append(rig.table.mean(0), 0.5)
    room = Room(blank, focus, centre, _FLOORS_M[3], smallest * _RADII[2], np.zeros(2))

    places = RoomView(renderer, room).places(poses[rows])
    rays = np.stack([renderer.camera.placed(each).pixel_rays for each in poses[rows]])
    table, side = places[..., 2] == 0, 2 * focal_px
    if table.any():
        points = (eyes[:, None, None] + rays * places[..., 3:])[table, :2]
        middle = np.median(points, 0)
        reach = max(0.1, 1.3 * np.percentile(np.abs(points - middle).max(1), 85))
        room = replace(room, focus=np.append(middle, reach))
        side = max(side, 1.5 * reach * focal_px / np.median(places[table, 3]))

    size = renderer.camera.size
    small = [resize(photos[row], size).astype(np.float32) for row in rows]
    beyond = ~table & np.stack([resize(usable[row].astype("f4"), size) > 0.99 for row in rows])

    def error(trial: Room) -> float:
        texels, total = _Texels(renderer, trial, poses[rows], _TRIAL_SIDE), 0.0
        sums = _no_sums(_TRIAL_SIDE)
        for row in range(0, len(rows), 2):
            texels.add(sums, row, small[row], beyond[row].astype(np.float32))
        texture = _filled(sums)
        for row in range(1, len(rows), 2):
            total += np.abs(texels.read(texture, row) - small[row])[beyond[row]].sum()
        return total

    if beyond[::2].any() and beyond[1::2].any():
        room = min((replace(room, floor_m=each) for each in _FLOORS_M), key=error)
        room = min((replace(room, radius_m=smallest * each) for each in _RADII), key=error)
    return room, int(np.clip(side, *_SIDES))
