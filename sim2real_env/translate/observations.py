"""Drawing every photo's scene once, and keeping what a paired fit needs of each pixel."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates

from sim2real_env.errors import Sim2RealError
from sim2real_env.render import Lamp, Shading
from sim2real_env.render.shading import FLOOR_FEATURES
from sim2real_env.rig import Rig
from sim2real_env.rig.light import falloff_basis
from sim2real_env.rig.surface import TEXTURE_SIZE
from sim2real_env.translate.backdrop import fit_backdrop, spread
from sim2real_env.translate.scenery import View

_MOST_PART_PIXELS = 8_000_000


@dataclass(frozen=True, eq=False)
class Observations:
    """Of `arrays`, `rows`, `photo` and `floor` have every pixel of the photos kept. `rows` counts
    from 1 into `points`, `uvl` and `features`, which like `pixel_m` have those that show a part."""

    arrays: dict[str, np.ndarray]
    pixel_m: np.ndarray  # a pixel's size on the part
    views: list[View]  # one a camera
    floor_tint: np.ndarray


def gather(
    rig: Rig, rigs: Sequence[Rig], photos: np.ndarray, poses: np.ndarray, lamp: Lamp
) -> Observations:
    count, height, width, _ = photos.shape
    cameras = list(dict.fromkeys(each.camera for each in rigs))
    view_of = np.array([cameras.index(each.camera) for each in rigs])
    shadings = [
        Shading(rigs[(view_of == k).argmax()], (width, height), lamp) for k in range(len(cameras))
    ]
    at_rest = functools.cache(lambda index: rig.parts[index].surface.texel_points(TEXTURE_SIZE)[0])

    def each_photo() -> Iterator[tuple[int, Shading]]:
        for index, own in enumerate(rigs):
            shading = shadings[view_of[index]]
            if shading.renderer.rig is not own:
                shading.renderer.reshape(own)
            yield index, shading

    labels = np.stack([s.renderer.labels(poses[index, None])[0] for index, s in each_photo()])
    if not labels.any():
        raise Sim2RealError("The camera sees no part in any photo. Check its pose in the rig.")
    kept = spread(count, max(1, count * _MOST_PART_PIXELS // np.count_nonzero(labels)))
    floor = np.empty((count, height, width, FLOOR_FEATURES), np.uint8)
    points, uvs, sizes, features = [], [], [], []
    for index, shading in each_photo():
        scene, surface, on_floor = (each[0] for each in shading.features(poses[index, None]))
        floor[index] = on_floor * 255 + 0.5
        if index not in kept:
            continue
        camera, shown = shading.renderer.camera, labels[index] > 0
        parts, uv, depths = labels[index][shown] - 1, scene[shown, :2], scene[shown, 3:]
        pose = poses[index, parts]
        offsets = camera.position + camera.pixel_rays[shown] * depths - pose[:, :3, 3]
        own = np.einsum("pa,pab->pb", offsets, pose[:, :3, :3]).astype(np.float32)
        for part, (now, rest) in enumerate(zip(rigs[index].parts, rig.parts, strict=True)):
            if now.surface is not rest.surface:  # paint stays where it was before deforming
                texels = uv[parts == part, ::-1].T * TEXTURE_SIZE - 0.5
                for axis, grid in enumerate(at_rest(part).transpose(2, 0, 1)):
                    own[parts == part, axis] = map_coordinates(grid, texels, None, 1, "nearest")
        points.append(own)
        uvs.append(np.column_stack([uv, labels[index][shown]]))
        sizes.append(depths[:, 0] / camera.focal_px)
        features.append(np.nan_to_num(surface[shown]).astype(np.float16))

    views, tints, exposures = [], [], np.empty((count, 3), np.float32)
    falloffs = np.empty((count, 5), np.float32)
    for k, shading in enumerate(shadings):
        which = view_of == k if len(cameras) > 1 else slice(None)  # a slice copies nothing
        shown = labels[which] > 0
        backdrop, tint, exposures[which], falloffs[which] = fit_backdrop(
            photos[which], shown, floor[which]
        )
        views.append(View(shading.renderer.camera, backdrop, np.asarray(shown.all(0))))
        tints.append(tint)
    places = np.flatnonzero(labels[kept])
    rows = np.zeros(len(kept) * height * width, np.int32)
    rows[places] = np.arange(1, len(places) + 1)
    arrays = {
        "rows": rows,
        "photo": photos[kept].reshape(-1, 3),
        "floor": floor[kept].reshape(-1, FLOOR_FEATURES),
        "backdrops": np.stack([view.backdrop.reshape(-1, 3) for view in views]) / np.float32(255),
        "view": view_of[kept],
        "exposure": exposures[kept],
        "falloff": falloffs[kept],
        "falloff_basis": falloff_basis(width, height).reshape(-1, 5),
        "points": np.concatenate(points),
        "uvl": np.concatenate(uvs),
        "features": np.concatenate(features),
    }
    return Observations(arrays, np.concatenate(sizes), views, np.mean(tints, axis=0))
