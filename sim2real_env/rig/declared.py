"""The shapes that a rig file declares, as meshes of a likely size."""

from pathlib import Path

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig.meshes import (
    MAX_PART_M,
    MIN_PART_M,
    Mesh,
    box,
    cylinder,
    read_mesh,
    sphere,
)
from sim2real_env.rig.schema import (
    ShapeSpec,
)

USUAL_MESH_M, _USUAL_SHAPE_M = 0.6, 1.0  # anything larger needs a `scale`, if only of 1
_UNITS_M = {"millimetres": 0.001, "centimetres": 0.01, "inches": 0.0254, "metres": 1}


def file_in(folder: Path, name: str) -> Path:
    return folder / Path(name.replace("\\", "/")).expanduser()


def shape_of(name: str, spec: ShapeSpec, folder: Path) -> Mesh:
    if spec.box:
        mesh = box(spec.box)
    elif spec.cylinder:
        mesh = cylinder(spec.cylinder.radius_m, spec.cylinder.height)
    elif spec.sphere:
        mesh = sphere(spec.sphere.radius_m)
    else:
        mesh = read_mesh(file_in(folder, spec.mesh or ""))
    mesh = scaled_and_turned(mesh, spec)
    # A small thing in inches or centimetres passes for a large one in metres.
    usual_m = USUAL_MESH_M if spec.mesh else _USUAL_SHAPE_M
    check_size(name, mesh, MAX_PART_M if "scale" in spec.model_fields_set else usual_m, spec.scale)
    return mesh


def scaled_and_turned(mesh: Mesh, spec: ShapeSpec) -> Mesh:
    return mesh.moved(turn_of(spec.rpy_deg) * [spec.scale, spec.scale, spec.scale, 1])


def turn_of(rpy_deg: tuple[float, float, float]) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("xyz", rpy_deg, degrees=True).as_matrix()
    return pose


def check_size(name: str, mesh: Mesh, most_m: float = MAX_PART_M, scale: float = 1.0) -> None:
    across = np.ptp(mesh.bounds, axis=0).max()
    if not MIN_PART_M < across < most_m:
        options = [
            f"if it is in {unit}, scale it by {factor:g} ({1000 * size:.0f} mm)"
            for unit, factor in _UNITS_M.items()
            if 10 * MIN_PART_M < (size := across / scale * factor) < MAX_PART_M
        ]
        hint = "; ".join(options).capitalize() or "Check its scale"
        raise Sim2RealError(f"{name!r} is {across:.3g} m across. {hint}.")
