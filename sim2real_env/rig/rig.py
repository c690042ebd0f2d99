"""The rig: everything known about a work cell before any photo is seen."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig.arm import Arm
from sim2real_env.rig.camera import Camera
from sim2real_env.rig.gripper import Gripper
from sim2real_env.rig.meshes import Mesh
from sim2real_env.rig.states import PosedStates, States, upright_poses
from sim2real_env.rig.surface import Surface, surface_of

MIN_HOVER_GAP_M = 0.02
USUAL_FRICTION = 0.5
MAIN_CAMERA = "camera"
"""The name of the camera under a rig file's `camera` key."""


@dataclass(frozen=True, eq=False)
class Part:
    """A rigid piece with its own label: a link, the tool or an object."""

    name: str
    body: int  # an index into `Rig.body_poses`
    source: Mesh | Surface  # in that body's frame; a stored rig keeps only the surface
    declared_bounds: np.ndarray  # (2, 3) of the shape in the rig file, which fitting may correct
    area_m2: float  # of that shape too
    tolerance_m: float  # how far the drawn surface may stray from the mesh
    mass_kg: float = 0.1
    colour: list[float] | None = None  # a rough RGB in [0, 1] that tells equal shapes apart
    asset: str | None = None  # objects that share this name are alike in shape and in paint
    friction: float = USUAL_FRICTION  # an object's coefficient against the table
    finger: int | None = None  # the gripper's joint that moves it; its mesh is as it lies when open
    # (4, 4) a simulator's frame for it in the part's: its URDF link's, or the axes of its shape
    own_frame: np.ndarray = field(default_factory=lambda: np.eye(4))

    @cached_property
    def surface(self) -> Surface:
        return (
            self.source
            if isinstance(self.source, Surface)
            else surface_of(self.source, self.tolerance_m)
        )

    @property
    def mesh(self) -> Mesh:
        """The most detailed triangles at hand."""
        return self.source.mesh if isinstance(self.source, Surface) else self.source

    @cached_property
    def bounds(self) -> np.ndarray:
        """(2, 3) lowest and highest corner of the shape as it now is."""
        return self.mesh.bounds.astype(float)

    @property
    def centre(self) -> np.ndarray:
        return self.bounds.mean(0)

    @cached_property
    def centroid(self) -> np.ndarray:
        """Of the surface. If the part has an axis of symmetry, it passes through here."""
        mesh = self.surface.mesh
        areas = np.linalg.norm(mesh.face_normals, axis=1)
        return np.average(mesh.vertices[mesh.faces].mean(1), axis=0, weights=areas).astype(float)

    @property
    def radius_m(self) -> float:
        """Of a sphere about `centre` that holds the part."""
        return float(np.linalg.norm(self.bounds[1] - self.centre))

    @cached_property
    def is_round(self) -> bool:
        """Whether it is about as wide every way round its vertical, and so rolls when it lies."""
        bearings = np.linspace(0, np.pi, 12, endpoint=False)
        across = self.surface.vertices[:, :2] @ np.array([np.cos(bearings), np.sin(bearings)])
        return bool(np.ptp(across, axis=0).min() > 0.93 * np.ptp(across, axis=0).max())

    @cached_property
    def footprint_m(self) -> float:
        """The radius of a circle about the origin that an object covers at any yaw."""
        return float(np.linalg.norm(self.surface.vertices[:, :2], axis=1).max())


@dataclass(frozen=True, eq=False)
class Rig:
    """Lengths are metres in the robot's base frame, whose plane z = 0 is the table top.

    `parts[i]` has label i + 1; label 0 is the fixed background. Objects come last.
    """

    cameras: dict[str, Camera]  # by name; pictures are drawn through the first
    arm: Arm
    parts: tuple[Part, ...] = field(repr=False)
    model: str  # a built-in robot's name, or a URDF's file name
    home: np.ndarray  # (J,)
    joint_range: np.ndarray  # (J, 2) where poses are drawn from
    parked: bool  # whether the arm stands at home in photos that have no joint log
    table: np.ndarray  # (2, 2) lowest and highest x, y
    object_area: np.ndarray  # (2, 2) likewise, for the objects' origins
    hover_m: float  # how high above the table the tool stops over an object
    walls: np.ndarray = field(default_factory=lambda: np.empty((0, 3, 3)))  # three corners each
    gripper: Gripper | None = None
    world_to_base: np.ndarray | None = None  # (4, 4) from the world of a user's simulator
    left_out: tuple[str, ...] = ()  # the bodies in that simulator that are not drawn

    @cached_property
    def camera(self) -> Camera:
        """The one that pictures are drawn through. `through` chooses another."""
        return next(iter(self.cameras.values()))

    @property
    def camera_name(self) -> str:
        return next(iter(self.cameras))

    def through(self, name: str) -> "Rig":
        """The same cell, seen by the camera of that name."""
        if name not in self.cameras:
            raise Sim2RealError(f"The rig's cameras are {', '.join(self.cameras)}, not {name!r}.")
        if name == self.camera_name:  # itself, so that what is cached for it still serves
            return self
        return replace(self, cameras={name: self.cameras[name]} | self.cameras)

    def with_camera(self, camera: Camera) -> "Rig":
        """The same cell, with `camera` in place of the one that it is seen by."""
        return replace(self, cameras=self.cameras | {self.camera_name: camera})

    @cached_property
    def objects(self) -> tuple[Part, ...]:
        return tuple(part for part in self.parts if part.body > len(self.arm))

    @cached_property
    def assets(self) -> list[list[int]]:
        """The objects' indices, in groups that are alike. Most groups have one."""
        groups: dict[str | int, list[int]] = {}
        for k, part in enumerate(self.objects):
            groups.setdefault(k if part.asset is None else part.asset, []).append(k)
        return list(groups.values())

    @cached_property
    def links(self) -> tuple[Part, ...]:
        return self.parts[: len(self.parts) - len(self.objects)]

    @cached_property
    def fingers(self) -> tuple[Part, ...]:
        return tuple(part for part in self.links if part.finger is not None)

    @cached_property
    def tallest_m(self) -> float:
        return max((float(part.bounds[1, 2]) for part in self.objects), default=0.0)

    @cached_property
    def part_bodies(self) -> np.ndarray:
        return np.array([part.body for part in self.parts], int)

    def body_poses(self, states: States) -> np.ndarray:
        """(N, 1 + J + K, 4, 4) body-to-base transforms: the base, each joint's, each object's."""
        return np.concatenate([self.arm.forward_kinematics(states.joints), states.object_poses], 1)

    def poses(self, states: States) -> np.ndarray:
        """(N, parts, 4, 4) part-to-base transforms, which is what the shader draws."""
        if isinstance(states, PosedStates):
            return states.part_poses
        poses = self.body_poses(states)[:, self.part_bodies]
        if self.gripper is not None:
            parts, joints = self._finger_joints
            poses[:, parts] @= self.gripper.motions(states.openings)[:, joints]
        return poses

    @cached_property
    def _finger_joints(self) -> np.ndarray:
        """(2, fingers) their indices in `parts`, and their joints'."""
        return np.transpose([(self.parts.index(part), part.finger) for part in self.fingers])

    def states(
        self,
        joints: np.ndarray | None = None,
        objects: np.ndarray | None = None,
        openings: np.ndarray | None = None,
    ) -> States:
        """Complete a batch: without `joints` the arm is at home; without `objects`, none shows.

        `objects` are (N, K, 4, 4) poses, or the (N, K, 3) x, y and yaw of upright ones. Without
        (N,) `openings`, a gripper is open.
        """
        count = next((len(given) for given in (joints, objects, openings) if given is not None), 1)
        absent = np.full((count, len(self.objects), 4, 4), np.nan)
        poses = absent if objects is None else np.asarray(objects, float)
        return States(
            np.tile(self.home, (count, 1)) if joints is None else np.asarray(joints, float),
            upright_poses(poses) if poses.ndim == 3 else poses,
            openings=np.ones(count) if openings is None else np.array(openings, float),
        )

    def hover_points(self, objects: np.ndarray) -> np.ndarray:
        """The (..., 3) tool positions above objects at (..., 2 or more) table positions."""
        return np.concatenate([objects[..., :2], np.full_like(objects[..., :1], self.hover_m)], -1)

    def with_surfaces(self, surfaces: list[Surface]) -> "Rig":
        """This rig drawn with other triangles and UVs, such as those a translator was fitted on."""
        rig, pairs = self, list(zip(self.parts, surfaces, strict=True))
        if any(part.source is not given for part, given in pairs):
            rig = replace(self, parts=tuple(replace(part, source=given) for part, given in pairs))
        # An object that proved taller than the rig file says must not eat the room above it.
        least_m = rig.tallest_m + MIN_HOVER_GAP_M
        return rig if rig.hover_m >= least_m else replace(rig, hover_m=least_m)

    def differences(self, other: "Rig") -> list[str]:
        """How `other` differs in ways that change its pictures. Ranges and home may differ."""
        found = self.camera.differences(other.camera)
        if len(other.arm) != len(self.arm) or not (
            np.allclose(other.arm.origins, self.arm.origins, atol=1e-4)
            and np.allclose(other.arm.axes, self.arm.axes, atol=1e-4)
        ):
            return [*found, f"the robot ({other.model}) has other joints than {self.model}"]
        if [part.finger for part in self.fingers] != [part.finger for part in other.fingers]:
            return [*found, "robot.gripper differs"]
        for kind, ours, theirs in (
            ("links", self.links, other.links),
            ("objects", self.objects, other.objects),
        ):
            names, other_names = [p.name for p in ours], [p.name for p in theirs]
            if names != other_names:
                found.append(f"the {kind} are {other_names}, not {names}")
                continue
            for a, b in zip(ours, theirs, strict=True):
                same_area = np.isclose(a.area_m2, b.area_m2, rtol=0.01)
                if not (same_area and np.allclose(a.declared_bounds, b.declared_bounds, atol=3e-4)):
                    found.append(f"the mesh of {a.name!r} differs")
        return found

    def adopt(self, other: "Rig", what: str) -> "Rig":
        """`other` with this rig's surfaces. Refuses `what`, made for this rig, if they differ."""
        if found := self.differences(other):
            moved = replace(other.camera, camera_to_base=self.camera.camera_to_base)
            advice = (
                " If the camera was bumped, `sim2real realign FILE PHOTOS --out NEW --rig RIG` "
                "gives both its new pose."
            ) * (not self.differences(other.with_camera(moved)))
            raise Sim2RealError(
                f"{what} was made for another rig. Here, {'; '.join(found)}.{advice}"
            )
        return other.with_surfaces([part.surface for part in self.parts])
