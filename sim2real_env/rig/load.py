"""From a rig file to a `Rig`, with the checks that need its meshes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.rig.camera import Camera, Mount
from sim2real_env.rig.camera_schema import CameraSpec
from sim2real_env.rig.declared import shape_of, turn_of
from sim2real_env.rig.meshes import (
    Mesh,
)
from sim2real_env.rig.rig import MIN_HOVER_GAP_M, Part, Rig
from sim2real_env.rig.robots import joint_range, read_robot
from sim2real_env.rig.schema import (
    MAX_LABELS,
    ObjectSpec,
    RigSpec,
    SimulatorSpec,
    read_spec,
)
from sim2real_env.rig.states import transform
from sim2real_env.rig.surface import LINK_TOLERANCE_M, OBJECT_TOLERANCE_M
from sim2real_env.rig.urdf import Link, Robot

_HOVER_GAP_M = 0.06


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
        joint_range=joint_range(spec.robot, arm, home),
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
    base_to_world = turn_of(spec.rpy_deg)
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


def _object(name: str, spec: ObjectSpec, body: int, folder: Path) -> Part:
    """Stand the mesh on the table, and centre it if its origin is not under it."""
    mesh = shape_of(name, spec, folder)
    low, high = mesh.bounds
    under_it = (low[:2] <= 0).all() and (high[:2] >= 0).all()
    origin = [0, 0, low[2]] if under_it else [*(low[:2] + high[:2]) / 2, low[2]]
    part = _part(name, body, replace(mesh, vertices=mesh.vertices - origin), OBJECT_TOLERANCE_M)
    part = replace(part, own_frame=turn_of(spec.rpy_deg))
    colour = list(spec.colour) if spec.colour else None
    return replace(part, mass_kg=spec.mass_kg, friction=spec.friction, colour=colour)


def _part(name: str, body: int, mesh: Mesh, tolerance_m: float) -> Part:
    return Part(name, body, mesh, mesh.bounds, mesh.area, tolerance_m)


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
