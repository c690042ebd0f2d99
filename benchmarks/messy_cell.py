"""A second messy cell, path-traced, for checking what was tuned on others. Tune nothing on it.

    python -m benchmarks.messy_cell DIR

The rig file gives five objects only as boxes and cylinders, measured to 2 mm. Daylight drifts
beside a lamp, exposure is automatic, and things come and go at the table's edge. `train` has no
states, and each other split has a table of full poses:

    val      as `train`
    evening  another lamp, and no daylight
    crowded  three unknown things among the objects
    toppled  one object lies down, or stands on another
    bumped   the camera moved 15 mm and turned 1.7°
"""

import argparse
import colorsys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from sim2real_env import StandInCamera, load_rig
from sim2real_env.photos import write_picture
from sim2real_env.rig import Rig, States, write_table
from sim2real_env.rig.resting import resting_poses, toppled
from sim2real_env.rig.sampling import sample_objects
from sim2real_env.rig.states import upright_poses

COUNTS = {"train": 100, "val": 30, "evening": 12, "crowded": 12, "toppled": 12, "bumped": 12}
CELL = """\
robot:
  model: xarm7
  home_deg: [0, -55, 0, 20, 0, 75, 0]
camera:
  size: [320, 240]
  matrix: [[292, 0, 162.4], [0, 292.8, 117.3], [0, 0, 1]]
  distortion: [-0.11, 0.04, -0.0006, 0.0008, 0]
  pose: {position: [0.97, -0.5, 0.6], looking_at: [0.41, 0.02, 0.04]}
table: {centre: [0.4, 0], size: [1.5, 1.3]}
object_area: {x: [0.33, 0.66], y: [-0.25, 0.25]}
objects:
"""
DECLARED = {
    "cup": "cylinder: {diameter: 0.086, height: 0.104}",
    "bottle": "cylinder: {diameter: 0.062, height: 0.168}",
    "tub": "box: [0.122, 0.084, 0.056]",
    "wedge": "box: [0.108, 0.058, 0.066]",
    "carton": "box: [0.072, 0.046, 0.124]",
}
PAINT = {  # linear RGB of the body, the label and the top
    "cup": ([0.62, 0.58, 0.5], [0.2, 0.07, 0.03], [0.04, 0.04, 0.04]),
    "bottle": ([0.03, 0.2, 0.07], [0.65, 0.62, 0.45], [0.55, 0.04, 0.03]),
    "tub": ([0.66, 0.66, 0.64], [0.05, 0.16, 0.5], [0.7, 0.5, 0.06]),
    "wedge": ([0.62, 0.2, 0.03], [0.05, 0.04, 0.04], [0.62, 0.2, 0.03]),
    "carton": ([0.22, 0.06, 0.3], [0.6, 0.55, 0.6], [0.22, 0.06, 0.3]),
}
_STRAYS = 9
_FLAT_TOPS = [2, 4]  # the tub and the carton


def true_shapes() -> dict[str, trimesh.Trimesh]:
    """Each stands on z = 0, with its bounding box centred on the z axis."""

    def turned(*profile_mm: tuple[float, float]) -> trimesh.Trimesh:
        return trimesh.creation.revolve(np.array(profile_mm) / 1000, sections=40)

    def hull(points_mm: Any) -> trimesh.Trimesh:
        return trimesh.convex.convex_hull(np.array(points_mm) / 1000)

    turns = np.linspace(0, 2 * np.pi, 40, endpoint=False) + np.pi / 40
    arcs = np.column_stack([np.cos(turns), np.sin(turns)])
    rings = [
        np.column_stack([np.sign(arcs) * [34.5, 15] + radius * arcs, np.full(len(arcs), z)])
        for radius, z in ((18, 0), (27, 47), (27, 55))
    ]
    side = [(-54.5, 0), (54.5, 0), (54.5, 8), (-40, 67), (-54.5, 67)]
    neck = [(31.5, 92), (27, 110), (13, 132), (12, 150), (14.5, 150), (14.5, 169), (0, 169)]
    return {
        "cup": turned((0, 0), (28, 0), (40, 94), (42.5, 94), (42.5, 100), (37, 105), (0, 105)),
        "bottle": turned((0, 0), (28, 0), (31.5, 6), *neck),
        "tub": hull(np.vstack(rings)),
        "wedge": hull([(x, y, z) for x, z in side for y in (-28.5, 28.5)]),
        "carton": hull([(x, y, z) for x in (-36.5, 36.5) for y in (-22.5, 22.5) for z in (0, 123)]),
    }


def true_rig(folder: Path) -> Rig:
    """The cell as it is: the true shapes, and then the stray things."""
    rng, lines = np.random.default_rng(0), []
    for name, shape in true_shapes().items():
        shape.export(folder / f"{name}.stl")
        lines.append(f"  {name}: {{mesh: {name}.stl}}\n")
    for k in range(_STRAYS):
        x, y, z = rng.uniform([0.035, 0.035, 0.02], [0.08, 0.07, 0.13]).round(3)
        shape = f"box: [{x}, {y}, {z}]" if k % 2 else f"cylinder: [{x / 2}, {z}]"
        lines.append(f"  stray{k}: {{{shape}}}\n")
    (folder / "rig.yaml").write_text(CELL + "".join(lines))
    return load_rig(folder / "rig.yaml")


class MessyCamera(StandInCamera):
    """A grey bench under a lamp and a window, through a camera that sets its own exposure."""

    def exposure(self, light: np.ndarray) -> np.ndarray:
        means = light.mean((0, 1))
        return 0.25 / means.mean() * (means.mean() / means) ** 0.3  # a partial white balance

    def colours(
        self, index: int, shape: Any, hue: float | None, rng: np.random.Generator
    ) -> np.ndarray:
        name, points = self.rig.parts[index].name, shape.triangles_center
        if hue is None:
            return super().colours(index, shape, hue, rng)
        if name not in PAINT:
            return np.tile(
                colorsys.hsv_to_rgb(hue % 1, *rng.uniform(0.2, 0.8, 2)), (len(points), 1)
            )
        body, label, top = PAINT[name]
        height = points[:, 2] / points[:, 2].max()
        turn = np.arctan2(points[:, 1], points[:, 0]) / (2 * np.pi) + 0.5
        labelled = (height > 0.2) & (height < 0.58) & (turn < 0.8)
        print_ = (rng.random((30, 14)) < 0.3)[(turn * 29).astype(int), (height * 13).astype(int)]
        colours = np.where((labelled & ~print_)[:, None], label, body)
        colours[height > 0.88] = top
        logo = rng.choice(points[height > 0.6])
        colours[np.linalg.norm(points - logo, axis=1) < 0.016] = label
        return colours

    def light(self, hour: float | None) -> None:
        """The daylight at an `hour` from 0 to 1, with passing clouds. None is the evening."""
        day = 0.0 if hour is None else (0.35 + np.sin(np.pi * hour)) * self._rng.uniform(0.5, 1.1)
        warmth = 0.0 if hour is None else 0.4 * abs(hour - 0.5)
        bearing = 0.5 + 1.2 * (hour or 0)
        places = {
            "window": ([0.45 + 1.5 * np.cos(bearing), 1.5 * np.sin(bearing), 1.2], 0.45),
            "lamp": ([1.1, 0.55, 0.95], 0.1) if hour is None else ([0.2, -0.9, 1.6], 0.18),
        }
        for name, (place, radius) in places.items():
            self._parameters[f"{name}.to_world"] = self._facing_the_table(place, radius)
        for name, radiance in {
            "window.emitter": day * 11 * np.array([0.9 + warmth, 1, 1.15 - warmth]),
            "lamp.emitter": [170, 125, 75] if hour is None else [40, 39, 34],
            "sky": (0.1 + 0.22 * day) * np.array([0.95, 1, 1.08]),
        }.items():
            self._parameters[f"{name}.radiance.value"] = self._mi.Color3f(*map(float, radiance))

    def _facing_the_table(self, place: list[float], radius: float) -> Any:
        start = self._mi.ScalarAffineTransform4f()
        return start.look_at(list(map(float, place)), [0.45, 0, 0], [0, 0, 1]).scale(radius)

    def _room(self, rng: np.random.Generator) -> dict[str, Any]:
        room = super()._room(rng)
        room["table"]["bsdf"]["reflectance"]["bitmap"] = self._mi.Bitmap(_bench(rng))
        window = {"type": "area", "radiance": {"type": "rgb", "value": [1.0, 1.1, 1.2]}}
        return room | {"window": {"type": "disk", "emitter": window}}


def _bench(rng: np.random.Generator) -> np.ndarray:
    """Speckled laminate with scratches, cup rings and scraps of tape, in linear RGB."""
    speckle = cv2.resize(rng.normal(0, 0.05, (200, 200)), (768, 768), interpolation=cv2.INTER_CUBIC)
    bench = (np.array([0.3, 0.33, 0.34]) * (1 + speckle[..., None])).astype(np.float32)
    for start in rng.integers(768, size=(70, 2)):
        cv2.line(bench, start, start + rng.integers(-40, 40, 2), (0.4, 0.42, 0.42))
    for centre in rng.integers(768, size=(9, 2)):
        cv2.circle(bench, centre, 19, (0.22, 0.19, 0.15), 2)
    for corner in rng.integers(768, size=(36, 2)):
        colour = (0.05, 0.1, 0.35) if rng.random() < 0.5 else (0.55, 0.5, 0.35)
        cv2.rectangle(bench, corner, corner + rng.permutation([9, 24]), colour, -1)
    return bench


def layouts(rig: Rig, split: str, rng: np.random.Generator) -> States:
    """Of the objects and the strays. A stray at the edge stays for several photos."""
    count, own = COUNTS[split], len(DECLARED)
    poses, edge = np.full((count, len(rig.objects), 4, 4), np.nan), {}
    low, high = rig.object_area + np.array([[-0.15], [0.15]])
    spots = [(x, y) for x in (0.25, 0.42, 0.6) for y in (low[1], high[1])] + [(high[0], 0.2)]
    for row in poses:
        for spot in range(len(spots)):
            if rng.random() < (0.2 if spot in edge else 0.06) and not edge.pop(spot, None):
                place = np.append(spots[spot] + rng.uniform(-0.025, 0.025, 2), rng.uniform(0, 3))
                edge[spot] = own + rng.integers(_STRAYS), upright_poses(place)
        for k, pose in edge.values():
            row[k] = pose
        among = own + rng.permutation(_STRAYS)[: 3 * (split == "crowded")]
        placed = [*range(own), *among]
        parts = [rig.objects[k] for k in placed]
        changed = int(rng.integers(own)) if split == "toppled" else None
        lies = changed is not None and rng.random() < 0.6
        if changed is not None and lies:  # it needs the room that it takes lying down
            rest = toppled(resting_poses(parts[changed]), np.zeros(3), rng)
            parts[changed] = replace(parts[changed], source=parts[changed].mesh.moved(rest))
        planar = sample_objects(replace(rig, parts=(*rig.links, *parts)), 1, rng)[0]
        row[placed] = upright_poses(planar)
        if lies:
            row[changed] = row[changed] @ rest
        elif changed is not None:
            below = rng.choice([k for k in _FLAT_TOPS if k != changed])
            row[changed, :3, 3] = [*planar[below, :2], parts[below].bounds[1, 2]]
    return rig.states(objects=poses)


def _write_rig(path: Path, objects: dict[str, str]) -> None:
    path.write_text(CELL + "".join(f"  {name}: {{{keys}}}\n" for name, keys in objects.items()))


def write_hinted_rig(path: Path) -> None:
    """The rig with what `fit` asks for: a colour for the carton, and the wedge's true mesh."""
    true_shapes()["wedge"].export(path.with_name("wedge.stl"))
    hints = {"wedge": "mesh: wedge.stl", "carton": f"{DECLARED['carton']}, colour: purple"}
    _write_rig(path, DECLARED | hints)


def is_whole(folder: Path) -> bool:
    """The last split's table is the last thing that `write_cell` writes."""
    return (folder / f"{list(COUNTS)[-1]}.csv").exists()


def write_cell(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _write_rig(folder / "rig.yaml", DECLARED)
    declared = load_rig(folder / "rig.yaml")
    with tempfile.TemporaryDirectory() as scratch:
        rig = true_rig(Path(scratch))
    bump = np.eye(4)
    bump[:3, :3] = Rotation.from_rotvec([1.0, -1.2, 0.7], degrees=True).as_matrix()
    bump[:3, 3] = 0.011, -0.006, 0.008
    bumped = replace(rig.camera, camera_to_base=rig.camera.camera_to_base @ bump)
    camera = MessyCamera(rig, world=7, samples=12)
    for seed, (split, count) in enumerate(COUNTS.items()):
        names = [f"{row:03d}.jpg" for row in range(count)]
        states = layouts(rig, split, np.random.default_rng(seed))
        camera.aim(bumped if split == "bumped" else rig.camera)
        (folder / split).mkdir(exist_ok=True)
        for row, name in enumerate(tqdm(names, split, disable=None)):
            camera.light(None if split == "evening" else (row + 0.5) / len(names))
            write_picture(folder / split / name, camera(states[row])[0])
        if split != "train":
            poses = states.object_poses[:, : len(DECLARED)]
            write_table(folder / f"{split}.csv", declared, names, None, poses)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    write_cell(parser.parse_args().folder)
