"""The rig file's keys, and the checks that need no mesh."""

import re
from collections import Counter
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, Self
from unicodedata import normalize

import numpy as np
from PIL import ImageColor
from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig.camera_schema import CameraSpec
from sim2real_env.rig.rig import MAIN_CAMERA, USUAL_FRICTION
from sim2real_env.rig.sections import Length, Metres, Point, Row3, Section, validated
from sim2real_env.yaml_files import yaml_documents, yaml_text

RIG_VERSION = 1
MAX_LABELS = 255


def _in_degrees(value: float) -> float:
    if np.isclose(abs(value), [np.pi / 2, np.pi, 3 * np.pi / 2], atol=0.005).any():
        raise ValueError(f"{value:g} looks like radians. Give degrees")
    return value


def _in_order(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError(f"a range is [lowest, highest], not {list(pair)}")
    return pair


def _has_a_direction(point: tuple[float, ...]) -> tuple[float, ...]:
    if not any(point):
        raise ValueError("the arm points from the flange to here, so it cannot be all zeros")
    return point


def _rgb(value: Any) -> Any:
    if isinstance(value, str):
        return [channel / 255 for channel in ImageColor.getrgb(value)[:3]]
    return value


Degrees = Annotated[float, AfterValidator(_in_degrees)]
Share = Annotated[float, Field(ge=0, le=1)]
Colour = Annotated[tuple[Share, Share, Share], BeforeValidator(_rgb)]


class SphereSpec(Section):
    radius: Length | None = None
    diameter: Length | None = None

    @model_validator(mode="after")
    def _has_a_width(self) -> Self:
        self._one_of("radius", "diameter")
        return self

    @property
    def radius_m(self) -> float:
        return self.radius or (self.diameter or 0) / 2


class CylinderSpec(SphereSpec):
    height: Length


def _sphere_keys(given: Any) -> Any:
    return {"radius": given} if isinstance(given, int | float) else given


def _cylinder_keys(given: Any) -> Any:
    if isinstance(given, list) and len(given) != 2:
        raise ValueError("give [radius, height], or the keys diameter and height")
    return {"radius": given[0], "height": given[1]} if isinstance(given, list) else given


_SHAPES = ("mesh", "box", "cylinder", "sphere")


class ShapeSpec(Section):
    mesh: str | None = None
    box: tuple[Length, Length, Length] | None = None
    cylinder: Annotated[CylinderSpec, BeforeValidator(_cylinder_keys)] | None = None
    sphere: Annotated[SphereSpec, BeforeValidator(_sphere_keys)] | None = None
    scale: float = Field(1.0, gt=0)
    rpy_deg: tuple[Degrees, Degrees, Degrees] = (0, 0, 0)


class ToolSpec(ShapeSpec):
    urdf: str | None = None
    fixed_joints: dict[str, float] = Field(default={})
    xyz: tuple[Metres, Metres, Metres] = (0, 0, 0)
    tip: tuple[Metres, Metres, Metres] | None = None

    @model_validator(mode="after")
    def _has_a_shape(self) -> Self:
        self._one_of(*_SHAPES, "urdf")
        return self


class GripperSpec(Section):
    model: Literal["ufactory", "own"] | None = None
    urdf: str | None = None
    fixed_joints: dict[str, float] = Field(default={})
    xyz: tuple[Metres, Metres, Metres] = (0, 0, 0)
    rpy_deg: tuple[Degrees, Degrees, Degrees] = (0, 0, 0)
    force_n: float = Field(30.0, gt=0, le=1000)
    friction: float = Field(1.0, gt=0, le=3)
    stroke_s: float = Field(0.5, ge=0.05, le=10)

    @model_validator(mode="after")
    def _one_gripper(self) -> Self:
        self._one_of("model", "urdf")
        if self.model == "own" and {"fixed_joints", "xyz", "rpy_deg"} & self.model_fields_set:
            raise ValueError("the robot's own fingers take no xyz, rpy_deg or fixed_joints here")
        return self

    @property
    def name(self) -> str:
        return self.model or PureWindowsPath(self.urdf or "").name


def _gripper_keys(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    return {"urdf": given} if given.lower().endswith(".urdf") else {"model": given.lower()}


class ObjectSpec(ShapeSpec):
    mass_kg: float = Field(0.1, gt=0)
    friction: float = Field(USUAL_FRICTION, gt=0, le=3)
    colour: Colour | None = None
    count: int | None = Field(None, ge=1, strict=True)

    @model_validator(mode="after")
    def _has_a_shape(self) -> Self:
        self._one_of(*_SHAPES)
        return self

    def names(self, name: str) -> list[str]:
        """Of the objects that this entry, called `name`, stands for."""
        return [name] if self.count is None else [f"{name}_{n + 1}" for n in range(self.count)]


class RobotSpec(Section):
    model: str | None = None
    urdf: str | None = None
    flange: str | None = None
    tip: Annotated[tuple[Metres, Metres, Metres], AfterValidator(_has_a_direction)] | None = None
    fixed_joints: dict[str, float] = Field(default={})
    home_deg: list[float] | None = None
    joint_range_deg: list[Annotated[tuple[float, float], AfterValidator(_in_order)]] | None = None
    tool: ToolSpec | None = None
    gripper: Annotated[GripperSpec, BeforeValidator(_gripper_keys)] | None = None

    @model_validator(mode="after")
    def _one_robot(self) -> Self:
        if self.model is None and self.urdf is None:
            self.model = "xarm7"
        self._one_of("model", "urdf")
        return self


class TableSpec(Section):
    centre: tuple[Metres, Metres] = (0, 0)
    size: tuple[Length, Length] = (2, 2)


class AreaSpec(Section):
    x: Annotated[tuple[Metres, Metres], AfterValidator(_in_order)] = (0.3, 0.6)
    y: Annotated[tuple[Metres, Metres], AfterValidator(_in_order)] = (-0.25, 0.25)


def _spans_an_area(corners: tuple[Row3, Row3, Row3]) -> tuple[Row3, Row3, Row3]:
    if np.linalg.norm(np.cross(*np.diff(corners, axis=0))) < 1e-4:
        raise ValueError("give three corners in a row of a rectangle; these lie on a line")
    return corners


Rectangle = Annotated[tuple[Point, Point, Point], AfterValidator(_spans_an_area)]


class SimulatorSpec(Section):
    xyz: Row3 | None = None
    rpy_deg: tuple[Degrees, Degrees, Degrees] = (0, 0, 0)
    leave_out: list[str] = Field(default=[])

    @model_validator(mode="after")
    def _has_a_place(self) -> Self:
        if self.xyz is None and any(self.rpy_deg):
            raise ValueError("give xyz beside rpy_deg")
        return self


class RigSpec(Section):
    version: int = RIG_VERSION
    robot: RobotSpec = RobotSpec()
    camera: CameraSpec | None = None
    cameras: dict[str, CameraSpec] = Field(default={})
    other_cameras: dict[str, CameraSpec] = Field(default={})
    table: TableSpec = TableSpec()
    walls: list[Rectangle] = Field([], max_length=64)
    objects: dict[str, ObjectSpec] = Field(default={})
    object_area: AreaSpec = AreaSpec()
    hover_height: Length | None = None
    simulator: SimulatorSpec = SimulatorSpec()

    @model_validator(mode="before")
    @classmethod
    def _not_newer(cls, given: Any) -> Any:
        version = given.get("version") if isinstance(given, dict) else None
        if isinstance(version, int) and version > RIG_VERSION:
            raise ValueError(f"version {version} needs a newer release of sim2real-env")
        return given

    @field_validator("objects")
    @classmethod
    def _distinct_names(cls, objects: dict[str, ObjectSpec]) -> dict[str, ObjectSpec]:
        if (total := sum(spec.count or 1 for spec in objects.values())) > MAX_LABELS:
            raise ValueError(f"{total} objects are over the limit of {MAX_LABELS} labels")
        # The name of several alike stands for their paint, so no other object may take it.
        names = [each for name, spec in objects.items() for each in {name, *spec.names(name)}]
        for name, times in Counter(map(name_key, names)).most_common(1):
            if times > 1:
                raise ValueError(
                    f"two objects would be named {name!r}. Tables ignore letter case and take "
                    "spaces for underscores, and `count` names objects NAME_1, NAME_2 and so on"
                )
        return objects

    @model_validator(mode="after")
    def _has_cameras(self) -> Self:
        if (self.camera is None) == (not self.cameras) or (self.cameras and self.other_cameras):
            raise ValueError("give either `camera`, with any `other_cameras`, or `cameras`")
        names = [*self.cameras] or [MAIN_CAMERA, *self.other_cameras]
        if len({name.casefold() for name in names}) < len(names):
            raise ValueError(f"two of the cameras {', '.join(names)} have one name")
        for name in names:
            if not name.strip(". ") or {"/", "\\"} & set(name):
                raise ValueError(f"the camera's name {name!r} could not name its folder of photos")
        return self

    @property
    def named_cameras(self) -> dict[str, CameraSpec]:
        """All of them, whichever way they were given. Pictures are drawn through the first."""
        if self.camera is None:
            return self.cameras
        return {MAIN_CAMERA: self.camera} | self.other_cameras

    def camera_keys(self, name: str | None) -> tuple[str, ...]:
        """The keys under which a camera lies in the file. `None` stands for the first camera."""
        names = list(self.named_cameras)
        if name is not None and name not in names:
            raise Sim2RealError(f"The rig's cameras are {', '.join(names)}, not {name!r}.")
        if self.cameras:
            return "cameras", name or names[0]
        return ("other_cameras", name) if name in self.other_cameras and name else (MAIN_CAMERA,)


def name_key(name: str) -> str:
    """What is left of an object's or a column's name once case and spacing are set aside."""
    return re.sub(r"[\s_]+", "_", normalize("NFC", name).casefold().strip())


def read_spec(path: Path) -> RigSpec:
    documents = yaml_documents(yaml_text(path), path)
    if len(documents) > 1:
        raise Sim2RealError(f"{path} holds several YAML documents, and a rig is one.")
    if not documents or not isinstance(documents[0], dict):
        raise Sim2RealError(f"{path} is not a rig: it needs keys such as `robot` and `camera`.")
    return validated(RigSpec, documents[0], path)
