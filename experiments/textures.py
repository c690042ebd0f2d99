"""What the shipped reach translator recovered: a textured GLB, swapped textures, and shadows.

python -m experiments.textures WORK
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image
from scipy.spatial import KDTree

import sim2real_env
from experiments.common import options
from sim2real_env.photos import Photos, contact_sheet, write_picture
from sim2real_env.render import Painter
from sim2real_env.rig.sampling import sample_hovering, sample_objects
from sim2real_env.translate.backdrop import exposure, grown
from sim2real_env.translate.showcase import showcase

TEXELS = 64  # a side of the mean recovered texture

given, rng = options(__doc__), np.random.default_rng(0)
cell = sim2real_env.shipped("assets/reach")
translator = sim2real_env.load_translator(cell / "translator.safetensors")
rig, appearance = translator.rig, translator.appearance
objects = list(range(len(rig.links), len(rig.parts)))
names, photos = Photos.open(cell / "val").load(rig.camera, rig.camera.size, given.some(30))
table = sim2real_env.read_table(cell / "val.csv", rig)
states = table.states[table.rows_for(names)]


def export(path: Path) -> None:
    """The cell as in the first photo. glTF has y up, and trimesh counts v from the bottom."""
    scene, upright = trimesh.Scene(), np.eye(4)[[1, 2, 0, 3]]
    for part, texture, pose in zip(
        rig.parts, appearance.textures, rig.poses(states)[0], strict=True
    ):
        surface, picture = part.surface, Image.fromarray(texture[..., :3])
        material = trimesh.visual.material.PBRMaterial(baseColorTexture=picture, metallicFactor=0)
        visual = trimesh.visual.TextureVisuals(surface.uv * [1, -1] + [0, 1], material)
        mesh = trimesh.Trimesh(
            surface.vertices, surface.faces, None, surface.normals, visual=visual, process=False
        )
        scene.add_geometry(mesh, geom_name=part.name, transform=upright @ pose)
    scene.export(path)


def paint_agreement(path: Path) -> float:
    """How the exported arm's colours correlate with the paint that the stand-in used.

    Brightness is taken out, because photos cannot split it between paint and light. The objects
    are left out, because a symmetric one's texture may be turned on its mesh.
    """
    meshes, pairs = trimesh.load(path, process=False).geometry, []

    class Witness(sim2real_env.StandInCamera):
        def colours(
            self, index: int, shape: trimesh.Trimesh, hue: float | None, rng: np.random.Generator
        ) -> np.ndarray:
            paint, mesh = super().colours(index, shape, hue, rng), meshes[rig.parts[index].name]
            if hue is None:
                points, faces = trimesh.sample.sample_surface(mesh, 4000, seed=0)
                weights = trimesh.triangles.points_to_barycentric(mesh.triangles[faces], points)
                uv = np.einsum("nc,nca->na", weights, mesh.visual.uv[mesh.faces[faces]])
                coverage = Image.fromarray(translator.record["coverage"][index])
                seen = trimesh.visual.uv_to_color(uv, coverage)[:, 0] == 2
                true = paint[KDTree(shape.triangles_center).query(points)[1]] ** (1 / 2.2)
                pairs.append(np.dstack([mesh.visual.material.to_color(uv)[:, :3], true])[seen])
            return paint

    Witness(cell / "rig.yaml")
    both = np.concatenate(pairs)
    return np.corrcoef((both - both.mean(1, keepdims=True)).reshape(-1, 2).T)[0, 1]


def swapped(shift: int) -> Painter:
    """Each object in another's paint. Their UV layouts differ, so points are matched in 3-D."""
    textures, points = appearance.textures.copy(), {}
    for index in objects:
        own = rig.parts[index].surface.texel_points(len(textures[index]))[0].reshape(-1, 3)
        points[index] = (own - rig.parts[index].centre) / np.ptp(rig.parts[index].bounds, axis=0)
    for wearer, giver in zip(objects, np.roll(objects, shift), strict=True):
        nearest = KDTree(points[giver][::7]).query(points[wearer], eps=0.3)[1] * 7
        textures[wearer].flat = appearance.textures[giver].reshape(-1, 4)[nearest]
    return Painter(rig, replace(appearance, textures=textures))


def unproject(states: sim2real_env.States) -> tuple[np.ndarray, np.ndarray]:
    """Fake photos, and the number of the texel that each pixel shows. The backdrop's are pixels."""
    fakes, scenes = Painter(rig, appearance).with_depths(states)
    u, v = np.minimum(scenes[..., :2] * TEXELS, TEXELS - 1).astype(int).transpose(3, 0, 1, 2)
    labels, pixels = scenes[..., 2].astype(int), np.arange(u[0].size).reshape(u[0].shape)
    return fakes, np.where(labels, pixels.size + (labels * TEXELS + v) * TEXELS + u, pixels)


def isolated_shadows() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As in the paper: fakes less the reprojection of the mean recovered texture of 100 frames."""
    layouts = sample_objects(rig, given.some(100), rng)
    joints = sample_hovering(rig, rig.hover_points(layouts[:, 0]), rng)
    (fakes, texels), (others, theirs) = unproject(states), unproject(rig.states(joints, layouts))
    counts = np.bincount(theirs.ravel(), minlength=texels.max() + 1)
    sums = [np.bincount(theirs.ravel(), c, len(counts)) for c in others.reshape(-1, 3).T]
    usual = (np.column_stack(sums) / np.maximum(counts, 1)[:, None])[texels]
    usual = np.where(counts[texels][..., None], usual, fakes)
    true = np.stack([p / exposure(p, u) - u for p, u in zip(photos, usual, strict=True)])
    on_table = ~np.stack([grown(each >= each.size) for each in texels])
    return (fakes - usual).mean(-1), true.mean(-1), on_table


export(glb := given.work / "cell.glb")
print(f"Wrote {glb}. Its arm's colours correlate with the true paint by {paint_agreement(glb):.2f}")
write_picture(given.work / "textures.jpg", showcase(rig, appearance, objects[::2], turns=8))
swaps = np.concatenate([swapped(shift).smooth(states[0]) for shift in range(3)])
write_picture(given.work / "swapped.jpg", contact_sheet([swaps]))
ours, true, on_table = isolated_shadows()
agreement = np.corrcoef(ours[on_table], true[on_table])[0, 1]
print(f"On the table, isolated shadows correlate with the photos' by {agreement:.2f}")
greys = [np.dstack([(160 + 3 * each[0]).clip(0, 255).astype("u1")] * 3) for each in (true, ours)]
write_picture(given.work / "shadows.jpg", contact_sheet([np.stack([photos[0], *greys])]))
