"""A URDF's XML and the meshes that it names, refused with the cause where they are unsound."""

import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig.mesh_bytes import is_empty_stl
from sim2real_env.rig.meshes import (
    MAX_PART_M,
    MIN_PART_M,
    Mesh,
    box,
    capsule,
    cylinder,
    read_mesh,
    sphere,
)

MOVING_TYPES = ("revolute", "continuous", "prismatic")


def parse_urdf(path: Path) -> Any:
    """A `yourdfpy.Robot` whose joints make one tree."""
    try:
        source = re.sub(rb"<!--.*?-->", b"", path.read_bytes(), flags=re.DOTALL)
        if re.search(rb"""<xacro:|=\s*["'][^"'<>]*\$\{|<mesh[^>]*\$\(""", source):
            raise Sim2RealError(
                f"{path} is an unexpanded xacro. Run `xacro {path.name} > robot.urdf`."
            )
        root = ElementTree.fromstring(path.read_bytes())  # yourdfpy would mend bad XML in silence
    except (OSError, ElementTree.ParseError) as error:
        raise Sim2RealError(f"Cannot read the URDF {path}: {error}") from None
    if root.find("{*}link") is None:
        raise Sim2RealError(f"{path} has no <link> in a <robot>. Is it a URDF?")
    try:
        robot = _robot(root)
    except Exception as error:  # the parser lets KeyError and the like through
        raise Sim2RealError(f"Cannot read the URDF {path}: {error!r}") from error
    names = {link.name for link in robot.links}
    for joint in robot.joints:
        for fault in _faults(joint, names):
            raise Sim2RealError(f"In {path}, the joint {joint.name!r} {fault}.")
    used = {link.name for link in robot.links if link.visuals or link.collisions}
    roots = (used | {j.parent for j in robot.joints}) - {j.child for j in robot.joints}
    if len(roots) > 1:
        raise Sim2RealError(f"In {path}, no joint connects {' and '.join(sorted(roots))}.")
    return robot


def _robot(root: ElementTree.Element) -> Any:
    """Parse only what is used, so that a fault elsewhere does not refuse the robot.

    A shape that yourdfpy does not know keeps its XML element as its geometry.
    """
    import yourdfpy

    for parent in (root, *root.iterfind("link/visual")):
        parent[:] = [each for each in parent if each.tag in ("link", "joint", "origin", "geometry")]
    unknown = {}
    for number, link in enumerate(root.iterfind("link")):
        for kind in ("visual", "collision"):
            for shape in link.findall(kind):
                if shape.find("geometry/*") is None:
                    link.remove(shape)
            for index, geometry in enumerate(link.iterfind(f"{kind}/geometry")):
                if geometry[0].tag not in ("mesh", "box", "cylinder", "sphere"):
                    unknown[number, f"{kind}s", index] = geometry[0]
                    geometry[0] = ElementTree.Element("sphere", radius="0")
    source = io.BytesIO(ElementTree.tostring(root))
    robot = yourdfpy.URDF.load(source, build_scene_graph=False, load_meshes=False).robot
    for (number, shapes, index), element in unknown.items():
        getattr(robot.links[number], shapes)[index].geometry = element
    return robot


def _faults(joint: Any, links: set[str]) -> Iterator[str]:
    if joint.type not in (*MOVING_TYPES, "fixed", "floating", "planar"):
        yield f"has the unknown type {joint.type!r}"
    for name in {joint.parent, joint.child} - links:
        yield f"names {name!r}, which is not a link"
    if joint.type in MOVING_TYPES and not np.linalg.norm(joint.axis) > 0:
        yield "has an axis of no length"
    if not (np.abs(origin_of(joint)) < 2 * MAX_PART_M).all():
        yield f"is at {origin_of(joint)[:3, 3].tolist()}, which cannot be metres"


def origin_of(element: Any) -> np.ndarray:
    return np.eye(4) if element.origin is None else element.origin


def meshes_of(shapes: list[Any], urdf: Path) -> list[Mesh]:
    """Of a link's visuals or collisions, without the specks that stand in for an empty link."""
    meshes = [(_mesh(shape.geometry, urdf), origin_of(shape)) for shape in shapes]
    return [mesh.moved(origin) for mesh, origin in meshes if mesh is not None]


def _mesh(geometry: Any, urdf: Path) -> Mesh | None:
    if isinstance(geometry, ElementTree.Element):
        mesh = _capsule(geometry, urdf)
    elif geometry.mesh is not None:
        file = _resolve(geometry.mesh.filename, urdf)
        scale = 1.0 if geometry.mesh.scale is None else geometry.mesh.scale
        return None if is_empty_stl(file) else read_mesh(file).scaled(scale)
    elif geometry.box is not None:
        mesh = box(geometry.box.size)
    elif geometry.cylinder is not None:
        mesh = cylinder(geometry.cylinder.radius, geometry.cylinder.length)
    else:
        mesh = sphere(geometry.sphere.radius)
    return mesh if np.ptp(mesh.bounds, axis=0).max() > MIN_PART_M else None


def _capsule(element: ElementTree.Element, urdf: Path) -> Mesh:
    if element.tag.rpartition("}")[2] != "capsule":
        raise Sim2RealError(
            f"{urdf} has a <{element.tag}> to draw, which is not a mesh, box, cylinder, sphere or "
            "capsule."
        )
    try:
        radius, length = (float(element.get(key, "")) for key in ("radius", "length"))
    except ValueError:
        raise Sim2RealError(f"{urdf} has a capsule without a radius and a length.") from None
    return capsule(radius, length)


def _resolve(name: str, urdf: Path) -> Path:
    """Find `package://NAME/...` above the URDF, whatever its folder's name, or where ROS does."""
    scheme, _, rest = name.replace("\\", "/").rpartition("://")
    if scheme not in ("package", "model"):
        return urdf.parent / rest
    above = list(urdf.resolve().parents)
    installed = [
        Path(folder, below)
        for variable, below in (("ROS_PACKAGE_PATH", ""), ("AMENT_PREFIX_PATH", "share"))
        for folder in filter(None, os.environ.get(variable, "").split(os.pathsep))
    ]
    for folders, tail in ((above, rest), (above, rest.partition("/")[2]), (installed, rest)):
        for folder in folders:
            if (found := folder / tail).is_file():
                return found
    raise Sim2RealError(
        f"{urdf} names {name}, which is in none of the folders above it or in ROS_PACKAGE_PATH."
    )
