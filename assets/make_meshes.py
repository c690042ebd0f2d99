"""Write the five objects of the default reach rig."""

from pathlib import Path

import numpy as np
import trimesh


def turned(*profile_mm: tuple[float, float]) -> trimesh.Trimesh:
    return trimesh.creation.revolve(np.array(profile_mm) / 1000, sections=32)


def main() -> None:
    arc = np.linspace(0, np.pi, 17)
    handle = trimesh.creation.torus(0.022, 0.006, major_sections=20, minor_sections=8)
    handle.apply_transform(trimesh.transformations.rotation_matrix(np.pi / 2, [1, 0, 0]))
    cup = turned((0, 0), (30, 0), (34, 6), (34, 76), (30, 76), (29, 10), (0, 10))
    solid = turned((0, 0), (32, 0), (32, 76), (0, 76))
    shapes = {
        "can": turned((0, 0), (27, 0), (31, 5), (31, 100), (27, 108), (0, 108)),
        "block": trimesh.creation.box([0.07, 0.05, 0.045]).apply_translation([0, 0, 0.0225]),
        "ball": turned(*zip(38 * np.sin(arc), np.maximum(32 - 35 * np.cos(arc), 0), strict=True)),
        "bottle": turned((0, 0), (26, 0), (29, 5), (29, 55), (12, 85), (12, 105), (0, 105)),
        "mug": cup.union(handle.apply_translation([0.034, 0, 0.04]).difference(solid)),
    }
    for name, shape in shapes.items():
        shape.update_faces(shape.nondegenerate_faces())
        shape.export(Path(__file__).parent / "reach" / "meshes" / f"{name}.stl")


if __name__ == "__main__":
    main()
