"""From a rig file to a `Rig`, with the checks that need its meshes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.rig.arm import Arm
from sim2real_env.rig.camera import Camera, Mount
from sim2real_env.rig.camera_schema import CameraSpec
from sim2real_env.rig.jaws import with_gripper
from sim2real_env.rig.meshes import (
    MAX_PART_M,
    MIN_PART_M,
    Mesh,
    box,
    cylinder,
    join,
    read_mesh,
    sphere,
)
from sim2real_env.rig.rig import MIN_HOVER_GAP_M, Part, Rig
from sim2real_env.rig.schema import (
    MAX_LABELS,
    GripperSpec,
    ObjectSpec,
    RigSpec,
    RobotSpec,
    ShapeSpec,
    SimulatorSpec,
    ToolSpec,
    read_spec,
)
from sim2real_env.rig.states import transform
from sim2real_env.rig.surface import LINK_TOLERANCE_M, OBJECT_TOLERANCE_M
from sim2real_env.rig.urdf import BUILT_IN, UFACTORY_GRIPPER, Link, Robot, read_urdf

_HOVER_GAP_M = 0.06
USUAL_MESH_M, _USUAL_SHAPE_M = 0.6, 1.0  # anything larger needs a `scale`, if only of 1
_UNITS_M = {"millimetres": 0.001, "centimetres": 0.01, "inches": 0.0254, "metres": 1}


def load_rig(rig: Rig | PathLike) -> Rig:
    """Read a rig file. A `Rig` passes through, so that functions can take either."""
    if isinstance(rig, Rig):
        return rig
    path = Path(rig)
    spec = read_spec(path)
    try:
        return _build(spec, path.parent)
    except Sim2RealError as error:
        raise Sim2RealError(f"{path}: {error}") from error.__cause__


def _build(spec: RigSpec, folder: Path) -> Rig:
    robot, home = read_robot(spec.robot, folder)
    arm, links = robot.arm, robot.links
    home = np.clip(0, *arm.limits.T) if home is None else home
    labels = len(links) + sum(given.count or 1 for given in spec.objects.values())
    if labels > MAX_LABELS:
        raise Sim2RealError(f"{labels} links and objects are over the limit of {MAX_LABELS}.")
    objects: list[Part] = []
    for name, given in spec.objects.items():
        first = _object(name, given, len(arm) + 1 + len(objects), folder)
        objects += [
            replace(first, name=each, body=first.body + n, asset=name if given.count else None)
            for n, each in enumerate(given.names(name))
        ]
    tallest = max((part.bounds[1, 2] for part in objects), default=0.0)
    if spec.hover_height is not None and spec.hover_height < tallest + MIN_HOVER_GAP_M:
        raise Sim2RealError(
            f"hover_height must clear the tallest object ({tallest:.3f} m) by 2 cm."
        )
    centre, size = np.array(spec.table.centre), np.array(spec.table.size)
    rig = Rig(
        cameras={name: _camera(given, robot, home) for name, given in spec.named_cameras.items()},
        arm=arm,
        parts=(*(_link(link, robot) for link in links), *objects),
        model=(spec.robot.model or "").lower() or Path(spec.robot.urdf or "").name,
        home=home,
        joint_range=_joint_range(spec.robot, arm, home),
        parked=bool(objects) and spec.robot.joint_range_deg is None,
        table=np.stack([centre - size / 2, centre + size / 2]).astype(float),
        object_area=np.array([spec.object_area.x, spec.object_area.y], float).T,
        hover_m=spec.hover_height or float(tallest + _HOVER_GAP_M),
        walls=np.array(spec.walls, float).reshape(-1, 3, 3),
        gripper=robot.gripper,
        world_to_base=_world_to_base(spec.simulator),
        left_out=tuple(spec.simulator.leave_out),
    )
    _check_view(rig, spec)
    return rig


def _link(link: Link, robot: Robot) -> Part:
    part = _part(link.name, link.body, link.mesh, LINK_TOLERANCE_M)
    own_frame = robot.places[link.name][1] if link.name in robot.places else part.own_frame
    return replace(part, finger=link.finger, own_frame=own_frame)


def _world_to_base(spec: SimulatorSpec) -> np.ndarray | None:
    if spec.xyz is None:
        return None
    base_to_world = _turn(spec.rpy_deg)
    base_to_world[:3, 3] = spec.xyz
    return np.linalg.inv(base_to_world)


def _camera(spec: CameraSpec, robot: Robot, home: np.ndarray) -> Camera:
    pose, mount = spec.rigid_pose(), None
    if spec.mount is not None:
        if spec.mount not in robot.places:
            raise Sim2RealError(
                f"A camera's mount is a link of the robot ({', '.join(robot.places)}), not "
                f"{spec.mount!r}."
            )
        body, link_to_body = robot.places[spec.mount]
        camera_to_body = link_to_body @ pose
        pose = robot.arm.forward_kinematics(home)[body] @ camera_to_body
        if body > 0:  # a camera on the base is a fixed one
            carriers = [
                index
                for index, link in enumerate(robot.links)
                if link.body == body and link.finger is None
            ]
            if not carriers:
                raise Sim2RealError(
                    f"A camera's mount {spec.mount!r} has no shape, nor has any link fixed to it. "
                    "Give it a visual in the URDF, or give the robot a tool."
                )
            mount = Mount(carriers[0], camera_to_body)
    distortion = np.array(spec.distortion or [0.0] * 8)
    return Camera(spec.size, np.array(spec.matrix, float), distortion, pose, mount)


def read_robot(spec: RobotSpec, folder: Path) -> tuple[Robot, np.ndarray | None]:
    """The robot with any tool, and its home if one is given or built in."""
    home_deg = spec.home_deg
    if spec.model is None:
        path = _file(folder, spec.urdf or "")
        robot = read_urdf(path, spec.flange, spec.fixed_joints, rigid=home_deg == [])
    elif known := BUILT_IN.get(spec.model.lower()):
        robot = read_urdf(known.path, spec.flange or known.flange, spec.fixed_joints)
        if home_deg is None and len(known.home_deg) == len(robot.arm):
            home_deg = list(known.home_deg)
    else:
        raise Sim2RealError(
            f"robot.model {spec.model!r} is not one of {', '.join(BUILT_IN)}. "
            "For another robot, give robot.urdf."
        )
    if spec.tip is not None:
        robot = replace(robot, arm=_ending_at(np.array(spec.tip), robot.arm))
    if spec.tool is not None:
        arm, tool = _tool(spec.tool, robot.arm, folder)
        robot = replace(robot, arm=arm, links=[*robot.links, tool])
    if spec.gripper is not None:
        robot = with_gripper(_mounted(spec.gripper, robot, folder), spec.gripper)
    for link in robot.links:
        _check_size(link.name, link.mesh)
    if home_deg is None:
        return robot, None
    return robot, _from_degrees(np.reshape(home_deg, (-1, 1)), robot.arm, "home_deg")[:, 0]


def _ending_at(tip: np.ndarray, arm: Arm) -> Arm:
    from scipy.spatial.transform import Rotation

    tip_to_flange = np.eye(4)
    tip_to_flange[:3, :3] = Rotation.align_vectors(tip, [0, 0, 1])[0].as_matrix()
    tip_to_flange[:3, 3] = tip
    return replace(arm, tool_to_last=arm.tool_to_last @ tip_to_flange)


def _from_degrees(values: np.ndarray, arm: Arm, key: str) -> np.ndarray:
    if len(values) != len(arm):
        raise Sim2RealError(f"robot.{key} has {len(values)} entries for {len(arm)} joints.")
    turns = np.abs(values[~arm.prismatic])
    if turns.size and turns.max() <= 2 * np.pi and (turns % 0.5).any():
        raise Sim2RealError(f"robot.{key} looks like radians. Give degrees.")
    joints = np.where(arm.prismatic[:, None], values, np.radians(values))
    clipped = np.clip(joints, arm.limits[:, :1], arm.limits[:, 1:])
    for j in np.flatnonzero(np.abs(clipped - joints).max(1) > 0.01):
        low, high = arm.limits[j] if arm.prismatic[j] else np.degrees(arm.limits[j])
        raise Sim2RealError(f"robot.{key}: joint {j + 1} can only go from {low:.4g} to {high:.4g}.")
    return clipped


def _joint_range(spec: RobotSpec, arm: Arm, home: np.ndarray) -> np.ndarray:
    if spec.joint_range_deg is not None:
        return _from_degrees(np.array(spec.joint_range_deg, float), arm, "joint_range_deg")
    around_home = home[:, None] + np.radians([-60, 60])
    return np.clip(around_home, arm.limits[:, :1], arm.limits[:, 1:])


def _tool(spec: ToolSpec, arm: Arm, folder: Path) -> tuple[Arm, Link]:
    if spec.urdf is None:
        mesh = _shape("tool", spec, folder)
    else:
        links = read_urdf(_file(folder, spec.urdf), None, spec.fixed_joints, rigid=True).links
        if not links:
            raise Sim2RealError(f"{spec.urdf} has no link with a shape to draw.")
        mesh = _placed(join([link.mesh for link in links]), spec)
    mesh = replace(mesh, vertices=mesh.vertices + spec.xyz)
    tip_to_flange = np.eye(4)
    tip_to_flange[:3, 3] = spec.tip or (0, 0, max(0, mesh.bounds[1, 2]))
    link = Link("tool", len(arm), mesh.moved(arm.tool_to_last))
    return replace(arm, tool_to_last=arm.tool_to_last @ tip_to_flange), link


def _mounted(spec: GripperSpec, robot: Robot, folder: Path) -> Robot:
    """The robot with the gripper's links on its tool point, and only their joints held."""
    if spec.model == "own":
        return robot
    path = _file(folder, spec.urdf) if spec.urdf else UFACTORY_GRIPPER.path
    root = None if spec.urdf else UFACTORY_GRIPPER.flange
    hand, body = read_urdf(path, root, spec.fixed_joints, rigid=True), len(robot.arm)
    if taken := {link.name for link in hand.links} & {link.name for link in robot.links}:
        raise Sim2RealError(f"The robot and its gripper both have a link {min(taken)!r}.")
    pose = _turn(spec.rpy_deg)
    pose[:3, 3] = spec.xyz
    pose = robot.arm.tool_to_last @ pose
    links = (replace(link, body=body, mesh=link.mesh.moved(pose)) for link in hand.links)
    return replace(
        robot,
        links=[*(replace(link, joint=None) for link in robot.links), *links],
        places={name: (body, pose @ at) for name, (_, at) in hand.places.items()} | robot.places,
        held=[replace(joint, body=body, pose=pose @ joint.pose) for joint in hand.held],
    )


def _object(name: str, spec: ObjectSpec, body: int, folder: Path) -> Part:
    """Stand the mesh on the table, and centre it if its origin is not under it."""
    mesh = _shape(name, spec, folder)
    low, high = mesh.bounds
    under_it = (low[:2] <= 0).all() and (high[:2] >= 0).all()
    origin = [0, 0, low[2]] if under_it else [*(low[:2] + high[:2]) / 2, low[2]]
    part = _part(name, body, replace(mesh, vertices=mesh.vertices - origin), OBJECT_TOLERANCE_M)
    part = replace(part, own_frame=_turn(spec.rpy_deg))
    colour = list(spec.colour) if spec.colour else None
    return replace(part, mass_kg=spec.mass_kg, friction=spec.friction, colour=colour)


def _file(folder: Path, name: str) -> Path:
    return folder / Path(name.replace("\\", "/")).expanduser()


def _shape(name: str, spec: ShapeSpec, folder: Path) -> Mesh:
    if spec.box:
        mesh = box(spec.box)
    elif spec.cylinder:
        mesh = cylinder(spec.cylinder.radius_m, spec.cylinder.height)
    elif spec.sphere:
        mesh = sphere(spec.sphere.radius_m)
    else:
        mesh = read_mesh(_file(folder, spec.mesh or ""))
    mesh = _placed(mesh, spec)
    # A small thing in inches or centimetres passes for a large one in metres.
    usual_m = USUAL_MESH_M if spec.mesh else _USUAL_SHAPE_M
    _check_size(name, mesh, MAX_PART_M if "scale" in spec.model_fields_set else usual_m, spec.scale)
    return mesh


def _placed(mesh: Mesh, spec: ShapeSpec) -> Mesh:
    return mesh.moved(_turn(spec.rpy_deg) * [spec.scale, spec.scale, spec.scale, 1])


def _turn(rpy_deg: tuple[float, float, float]) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("xyz", rpy_deg, degrees=True).as_matrix()
    return pose


def _part(name: str, body: int, mesh: Mesh, tolerance_m: float) -> Part:
    return Part(name, body, mesh, mesh.bounds, mesh.area, tolerance_m)


def _check_size(name: str, mesh: Mesh, most_m: float = MAX_PART_M, scale: float = 1.0) -> None:
    across = np.ptp(mesh.bounds, axis=0).max()
    if not MIN_PART_M < across < most_m:
        options = [
            f"if it is in {unit}, scale it by {factor:g} ({1000 * size:.0f} mm)"
            for unit, factor in _UNITS_M.items()
            if 10 * MIN_PART_M < (size := across / scale * factor) < MAX_PART_M
        ]
        hint = "; ".join(options).capitalize() or "Check its scale"
        raise Sim2RealError(f"{name!r} is {across:.3g} m across. {hint}.")


def _check_view(rig: Rig, spec: RigSpec) -> None:
    poses = rig.poses(rig.states(np.stack([rig.home, rig.joint_range.mean(1)])))
    centres = np.reshape([link.centre for link in rig.links], (-1, 3))
    links = transform(poses[:, : len(rig.links)], centres)
    area = np.pad(np.linspace(rig.object_area[0], rig.object_area[1], 5), ((0, 0), (0, 1)))
    for name, camera in rig.cameras.items():
        key, frame = ".".join(spec.camera_keys(name)), spec.named_cameras[name].mount or "base"
        # A camera on the arm may well look elsewhere while the arm is at home.
        if camera.mount is None and not camera.sees(area if rig.objects else links).any():
            raise Sim2RealError(
                f"The camera does not see the {'object_area' if rig.objects else 'robot'}. "
                f"{key}.pose must be camera-to-{frame} (not its inverse), with x right, y down "
                "and z forward."
            )
