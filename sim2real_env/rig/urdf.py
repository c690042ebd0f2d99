"""Reading a URDF as a chain of moving joints, with each link's mesh in the frame that moves it."""

import importlib.metadata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig.arm import Arm
from sim2real_env.rig.meshes import Mesh, box, join, read_mesh


@dataclass(frozen=True)
class BuiltIn:
    distribution: str
    urdf: str
    flange: str
    home_deg: tuple[float, ...]

    @property
    def path(self) -> Path:
        try:
            files = importlib.metadata.distribution(self.distribution)
        except importlib.metadata.PackageNotFoundError:
            raise Sim2RealError(f"This robot needs `pip install {self.distribution}`.") from None
        return Path(str(files.locate_file(self.urdf)))


_ROBOTS = "cmeel.prefix/share/example-robot-data/robots"
BUILT_IN = {
    "xarm7": BuiltIn(
        "example-robot-data",
        f"{_ROBOTS}/xarm_description/urdf/xarm7.urdf",
        "link_eef",
        (0, -35, 0, 35, 0, 70, 0),
    ),
    "xarm6": BuiltIn(
        "pybullet", "pybullet_data/xarm/xarm6_robot.urdf", "link6", (0, -35, -35, 0, 70, 0)
    ),
    "panda": BuiltIn(
        "example-robot-data",
        f"{_ROBOTS}/panda_description/urdf/panda.urdf",
        "panda_hand_tcp",
        (0, -45, 0, -135, 0, 90, 45),
    ),
}


@dataclass(frozen=True, eq=False)
class Link:
    name: str
    frame: int
    mesh: Mesh


def read_urdf(
    path: Path, flange: str | None, fixed: Mapping[str, float], rigid: bool = False
) -> tuple[Arm, list[Link]]:
    """Joints from the root to `flange` move; the rest, such as fingers, are held at `fixed`.

    With `rigid`, no joint moves, which is how a gripper's URDF becomes a tool.
    """
    robot = _parse(path)
    joints = {joint.name: joint for joint in robot.joints}
    parent_joint = {joint.child: joint for joint in robot.joints}
    if unknown := set(fixed) - set(joints):
        raise Sim2RealError(f"{path} has no joint {min(unknown)!r}; it has {', '.join(joints)}.")

    def chain_to(link: str) -> list[Any]:
        chain: list[Any] = []
        while link in parent_joint:
            if len(chain) > len(joints):
                raise Sim2RealError(f"{path} has a loop of joints through {link!r}.")
            chain.insert(0, parent_joint[link])
            link = chain[0].parent
        return chain

    names = [link.name for link in robot.links]
    if flange is None:
        flange = _find_flange({name: chain_to(name) for name in names}, fixed)
    if flange not in names:
        raise Sim2RealError(f"{path} has no link {flange!r}; it has {', '.join(names)}.")
    moving = [] if rigid else [j for j in chain_to(flange) if _is_free(j, fixed)]
    if not rigid and not moving:
        raise Sim2RealError(f"{path} has no moving joint between its root and {flange!r}.")
    frame_of = {joint.name: index + 1 for index, joint in enumerate(moving)}
    origins = np.zeros((len(moving), 4, 4))

    def held_at(joint: Any) -> float:
        if joint.name in fixed or joint.type == "fixed":
            return fixed.get(joint.name, 0.0)
        if joint.mimic is not None:
            if joint.mimic.joint in frame_of or joint.mimic.joint not in joints:
                raise Sim2RealError(
                    f"In {path}, {joint.name!r} mimics {joint.mimic.joint!r}, which is not a held "
                    "joint. Give it a value under robot.fixed_joints."
                )
            return held_at(joints[joint.mimic.joint]) * joint.mimic.multiplier + joint.mimic.offset
        return float(np.clip(0, *_limits(joint)))

    def place(link: str) -> tuple[int, np.ndarray]:
        frame, pose = 0, np.eye(4)
        for joint in chain_to(link):
            pose = pose @ _origin(joint)
            if joint.name in frame_of:
                frame = frame_of[joint.name]
                origins[frame - 1], pose = pose, np.eye(4)
            elif value := held_at(joint):
                pose = pose @ _arm([joint], np.eye(4)[None]).frames(np.array([value]))[1]
        return frame, pose

    links, masses = [], np.zeros(len(moving) + 1)
    for link in robot.links:
        frame, pose = place(link.name)
        masses[frame] += (link.inertial and link.inertial.mass) or 0
        shapes = [
            _shape(s.geometry, path).moved(_origin(s)) for s in link.visuals or link.collisions
        ]
        if shapes:
            links.append(Link(link.name, frame, join(shapes).moved(pose)))
    if not links:
        raise Sim2RealError(f"{path} has no link with a shape to draw.")
    return _arm(moving, origins, masses[1:], place(flange)[1]), links


def _parse(path: Path) -> Any:
    import yourdfpy

    try:
        root = ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError) as error:
        raise Sim2RealError(f"Cannot read the URDF {path}: {error}") from None
    if any("xacro" in node.tag or "${" in "".join(node.attrib.values()) for node in root.iter()):
        raise Sim2RealError(f"{path} is an unexpanded xacro. Run `xacro {path.name} > robot.urdf`.")
    try:
        robot = yourdfpy.URDF.load(str(path), build_scene_graph=False, load_meshes=False).robot
    except Exception as error:  # the parser lets KeyError and the like through
        raise Sim2RealError(f"Cannot read the URDF {path}: {error!r}") from error
    if not robot.links:
        raise Sim2RealError(f"{path} has no <link>. Is it a URDF?")
    return robot


def _is_free(joint: Any, fixed: Mapping[str, float]) -> bool:
    can_move = joint.type in ("revolute", "continuous", "prismatic")
    return can_move and joint.mimic is None and joint.name not in fixed


def _find_flange(chains: dict[str, list[Any]], fixed: Mapping[str, float]) -> str:
    """The end of the longest chain, stopping where it forks into fingers."""
    free = {link: [j.name for j in chain if _is_free(j, fixed)] for link, chain in chains.items()}
    ends = [chain[-1] for chain in chains.values() if chain and chain[-1].type != "fixed"]
    flange = max(chains, key=lambda link: (len(free[link]), len(chains[link])))
    for joint in chains[flange]:
        forks = sum(free[end.parent] == free[joint.parent] for end in ends) > 1
        if forks and joint.type != "fixed" and free[joint.parent]:
            return str(joint.parent)
    return flange


def _origin(element: Any) -> np.ndarray:
    return np.eye(4) if element.origin is None else element.origin


def _limits(joint: Any) -> tuple[float, float]:
    limit = joint.limit
    if joint.type == "continuous" or limit is None or limit.lower is limit.upper is None:
        return -2 * np.pi, 2 * np.pi
    return limit.lower or 0.0, limit.upper or 0.0


def _arm(
    joints: list[Any],
    origins: np.ndarray,
    masses_kg: np.ndarray | None = None,
    tool_to_last: np.ndarray | None = None,
) -> Arm:
    axes = np.array([joint.axis for joint in joints], float).reshape(-1, 3)
    return Arm(
        origins=origins,
        axes=axes / np.linalg.norm(axes, axis=1, keepdims=True),
        prismatic=np.array([joint.type == "prismatic" for joint in joints], bool),
        limits=np.array([_limits(joint) for joint in joints]).reshape(-1, 2),
        efforts=np.array([(joint.limit and joint.limit.effort) or 100.0 for joint in joints]),
        masses_kg=np.zeros(len(joints)) if masses_kg is None else masses_kg,
        tool_to_last=np.eye(4) if tool_to_last is None else tool_to_last,
    )


def _shape(geometry: Any, urdf: Path) -> Mesh:
    import trimesh

    if geometry.mesh is not None:
        scale = 1.0 if geometry.mesh.scale is None else geometry.mesh.scale
        return read_mesh(_resolve(geometry.mesh.filename, urdf)).scaled(scale)
    if geometry.box is not None:
        return box(geometry.box.size)
    if geometry.cylinder is not None:
        cylinder = geometry.cylinder
        return Mesh.of(trimesh.creation.cylinder(cylinder.radius, cylinder.length))
    if geometry.sphere is not None:
        return Mesh.of(trimesh.creation.icosphere(radius=geometry.sphere.radius))
    raise Sim2RealError(f"{urdf} has a shape that is not a mesh, box, cylinder or sphere.")


def _resolve(name: str, urdf: Path) -> Path:
    """Find `package://NAME/...` in the folders above the URDF, whatever the package's is called."""
    if not name.startswith("package://"):
        return urdf.parent / name.removeprefix("file://")
    pieces = Path(name.removeprefix("package://")).parts
    for tail in (pieces, pieces[1:]):
        for folder in urdf.resolve().parents:
            if (found := folder.joinpath(*tail)).is_file():
                return found
    raise Sim2RealError(f"{urdf} names {name}, which is in none of the folders above it.")
