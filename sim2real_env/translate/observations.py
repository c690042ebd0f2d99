"""Drawing every photo's scene once, and keeping what a paired fit needs of each pixel."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from sim2real_env.errors import Sim2RealError
from sim2real_env.render import Lamp, Shading
from sim2real_env.render.room import Room, RoomView
from sim2real_env.render.shading import FLOOR_FEATURES, SURFACE_FEATURES
from sim2real_env.rig import Rig
from sim2real_env.rig.light import falloff_basis
from sim2real_env.rig.surface import TEXTURE_SIZE
from sim2real_env.translate.backdrop import exposure, fit_backdrop, spread
from sim2real_env.translate.room_fit import fit_room
from sim2real_env.translate.scenery import View, reproject

_MOST_PART_PIXELS = 8_000_000

Pictures = np.ndarray | Sequence[np.ndarray]
"""(H, W, 3) uint8 RGB photos. Each camera's come together, and have one size."""


@dataclass(frozen=True, eq=False)
class Background:
    """What lies behind the parts in one camera's photos."""

    view: View  # for a camera on the arm, from home
    floor_tint: np.ndarray
    gain: np.ndarray  # (3,) its exposure over the first camera's, as far as the table tells
    room: Room | None = None

    @property
    def evened(self) -> View:
        """The view at the first camera's exposure."""
        backdrop = (self.view.backdrop / self.gain).round().clip(0, 255).astype(np.uint8)
        return replace(self.view, backdrop=backdrop)


@dataclass(frozen=True, eq=False)
class Observations:
    """Of `arrays`, `rows`, `photo` and `floor` have every pixel of the photos kept. `rows` counts
    from 1 into `points`, `uvl` and `features`, which like `pixel_m` have those that show a part.

    For each photo, `size` has the width and height, `view` the camera, and `starts` where its
    pixels begin in `photo`, `backdrops` and `falloff_basis`.
    """

    arrays: dict[str, np.ndarray]
    pixel_m: np.ndarray  # a pixel's size on the part
    backgrounds: list[Background]  # one a camera


def gather(
    rig: Rig, rigs: Sequence[Rig], photos: Pictures, poses: np.ndarray, lamp: Lamp
) -> Observations:
    """Fixed cameras should come first, since they fill in what one on the arm never sees."""
    counts = [len(list(own)) for _, own in itertools.groupby(each.camera for each in rigs)]
    pieces: list[Observations] = []
    for rows in itertools.starmap(slice, itertools.pairwise(np.cumsum([0, *counts]))):
        own = _OneCamera(rig, rigs[rows], np.asarray(photos[rows]), poses[rows], lamp)
        earlier = [piece.backgrounds[0] for piece in pieces]
        fixed = [each.evened for each in earlier if each.room is None]
        pieces.append(own.observations(_MOST_PART_PIXELS // len(counts), fixed))
    if not any(len(each.pixel_m) or each.backgrounds[0].room for each in pieces):
        raise Sim2RealError("The camera sees no part in any photo. Check its pose in the rig.")
    if len(pieces) == 1:
        return pieces[0]
    before = np.zeros(4, int)
    for number, arrays in enumerate(piece.arrays for piece in pieces):
        arrays["rows"][arrays["rows"] > 0] += before[3]
        arrays["starts"] += before[:3]
        arrays["view"] += number
        before += [len(arrays[name]) for name in ("photo", "backdrops", "falloff_basis", "points")]
    return Observations(
        {name: np.concatenate([each.arrays[name] for each in pieces]) for name in pieces[0].arrays},
        np.concatenate([each.pixel_m for each in pieces]),
        [each.backgrounds[0] for each in pieces],
    )


class _OneCamera:
    def __init__(
        self, rig: Rig, rigs: Sequence[Rig], photos: np.ndarray, poses: np.ndarray, lamp: Lamp
    ) -> None:
        self._rig, self._rigs, self._photos, self._poses = rig, rigs, photos, poses
        self._shading = Shading(rigs[0], photos.shape[2:0:-1], lamp)
        self._at_rest = functools.cache(
            lambda index: rig.parts[index].surface.texel_points(TEXTURE_SIZE)[0]
        )

    def _shaped_for(self, row: int) -> Shading:
        if self._shading.renderer.rig is not self._rigs[row]:
            self._shading.renderer.reshape(self._rigs[row])
        return self._shading

    def observations(self, most_part_pixels: int, fixed: list[View]) -> Observations:
        photos, poses = self._photos, self._poses
        count, height, width, _ = photos.shape
        labels = np.stack(
            [self._shaped_for(row).renderer.labels(poses[row, None])[0] for row in range(count)]
        )
        kept = spread(count, max(1, count * most_part_pixels // max(1, np.count_nonzero(labels))))
        floor, on_parts = np.empty((count, height, width, FLOOR_FEATURES), np.uint8), []
        for row in range(count):
            scene, surface, on_floor = self._shaped_for(row).features(poses[row, None])
            floor[row] = on_floor[0] * 255 + 0.5
            if row in kept:
                on_parts.append(self._on_parts(row, labels[row], scene[0], surface[0]))
        points, uvl, sizes, features = map(np.concatenate, zip(*on_parts, strict=True))

        background, backdrops, exposures, falloffs = self._background(
            labels > 0, floor, kept, fixed
        )
        places = np.flatnonzero(labels[kept])
        rows = np.zeros(len(kept) * height * width, np.int32)
        rows[places] = np.arange(1, len(places) + 1)
        arrays = {
            "rows": rows,
            "photo": photos[kept].reshape(-1, 3),
            "floor": floor[kept].reshape(-1, FLOOR_FEATURES),
            "backdrops": backdrops.reshape(-1, 3),
            "falloff_basis": falloff_basis(width, height).reshape(-1, 5),
            "starts": np.outer(np.arange(len(kept)) * height * width, [1, len(backdrops) > 1, 0]),
            "size": np.tile([width, height], (len(kept), 1)),
            "view": np.zeros(len(kept), int),
            "exposure": exposures[kept].astype(np.float32),
            "falloff": falloffs[kept].astype(np.float32),
            "points": points,
            "uvl": uvl,
            "features": features.reshape(-1, SURFACE_FEATURES),
        }
        return Observations(arrays, sizes, [background])

    def _on_parts(
        self, row: int, labels: np.ndarray, scene: np.ndarray, surface: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Of the pixels that show a part: its own points, UVL, sizes in metres and features."""
        camera, shown = self._shading.renderer.camera.placed(self._poses[row]), labels > 0
        parts, uv, depths = labels[shown] - 1, scene[shown, :2], scene[shown, 3:]
        pose = self._poses[row, parts]
        offsets = camera.position + camera.pixel_rays[shown] * depths - pose[:, :3, 3]
        own = np.einsum("pa,pab->pb", offsets, pose[:, :3, :3]).astype(np.float32)
        for part, (now, rest) in enumerate(
            zip(self._rigs[row].parts, self._rig.parts, strict=True)
        ):
            if now.surface is not rest.surface:  # paint stays where it was before deforming
                texels = uv[parts == part, ::-1].T * TEXTURE_SIZE - 0.5
                for axis, grid in enumerate(self._at_rest(part).transpose(2, 0, 1)):
                    own[parts == part, axis] = map_coordinates(grid, texels, None, 1, "nearest")
        features = np.nan_to_num(surface[shown]).astype(np.float16)
        return own, np.column_stack([uv, labels[shown]]), depths[:, 0] / camera.focal_px, features

    def _background(
        self, shown: np.ndarray, floor: np.ndarray, kept: np.ndarray, fixed: list[View]
    ) -> tuple[Background, np.ndarray, np.ndarray, np.ndarray]:
        """Also the one backdrop or one a `kept` photo, and each photo's exposure and falloff."""
        renderer, hidden = self._shading.renderer, np.asarray(shown.all(0))
        rig, camera = renderer.rig, renderer.camera
        if camera.mount is None:
            backdrop, tint, exposures, falloffs = fit_backdrop(self._photos, shown, floor)
            gain = exposure(backdrop, reproject(rig, fixed, camera)[0]) if fixed else np.ones(3)
            background = Background(View(camera, backdrop, hidden), tint, gain)
            return background, backdrop[None], exposures, falloffs
        found = fit_room(rig, self._photos, self._poses, shown, floor, fixed)

        def drawn(room: Room, poses: np.ndarray) -> np.ndarray:
            view = RoomView(renderer, room)
            return np.vstack(
                [cv2.convertScaleAbs(view.colours(p[None])[0], alpha=255)[None] for p in poses]
            )

        home = View(camera, drawn(found.room, rig.poses(rig.states()))[0], hidden)
        backdrops = drawn(replace(found.room, vignette=np.zeros(2)), self._poses[kept])
        falloffs = np.zeros((len(shown), 5))
        falloffs[:, [2, 4]] = found.room.vignette
        background = Background(home, found.floor_tint, found.gain, found.room)
        return background, backdrops, found.exposures, falloffs
