"""The rig file's keys, and the checks that need no mesh."""

import difflib
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from PIL import ImageColor
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import read_text

RIG_VERSION = 1
MAX_SIDE_PX = 12_000
_MAX_LENGTH_M = 20.0


def _in_metres(value: float) -> float:
    if abs(value) > _MAX_LENGTH_M:
        raise ValueError(f"{value:g} is too long for metres. Is it in millimetres?")
    return value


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


Metres = Annotated[float, AfterValidator(_in_metres)]
Degrees = Annotated[float, AfterValidator(_in_degrees)]
Length = Annotated[Metres, Field(gt=0)]
Side = Annotated[int, Field(ge=16, le=MAX_SIDE_PX)]
Row3 = tuple[float, float, float]
Row4 = tuple[float, float, float, float]
Share = Annotated[float, Field(ge=0, le=1)]
Colour = Annotated[tuple[Share, Share, Share], BeforeValidator(_rgb)]


class Section(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, cls):
            return given
        if not isinstance(given, dict):
            raise ValueError(f"give keys under it, such as {next(iter(cls.model_fields))!r}")
        keys = {str(key).lower(): value for key, value in given.items()}
        if len(keys) < len(given):
            raise ValueError("a key is given twice, in different letter case")
        for key in keys.keys() - cls.model_fields.keys():
            nearest = difflib.get_close_matches(key, cls.model_fields, n=1, cutoff=0)[0]
            raise ValueError(f"unknown key {key!r}. Did you mean {nearest!r}?")
        if keys.get("colour", "") is None:
            raise ValueError("colour is empty. YAML reads # as a comment, so write '#rrggbb'")
        return {key: value for key, value in keys.items() if value is not None}

    def _one_of(self, *names: str) -> None:
        if sum(getattr(self, name, None) is not None for name in names) != 1:
            raise ValueError(f"give exactly one of {', '.join(names)}")


class ShapeSpec(Section):
    mesh: str | None = None
    box: tuple[Length, Length, Length] | None = None
    scale: float = Field(1.0, gt=0)
    rpy_deg: tuple[Degrees, Degrees, Degrees] = (0, 0, 0)


class ToolSpec(ShapeSpec):
    urdf: str | None = None
    fixed_joints: dict[str, float] = {}
    xyz: tuple[Metres, Metres, Metres] = (0, 0, 0)
    tip: tuple[Metres, Metres, Metres] | None = None

    @model_validator(mode="after")
    def _has_a_shape(self) -> Self:
        self._one_of("mesh", "box", "urdf")
        return self


class ObjectSpec(ShapeSpec):
    mass_kg: float = Field(0.1, gt=0)
    colour: Colour | None = None

    @model_validator(mode="after")
    def _has_a_shape(self) -> Self:
        self._one_of("mesh", "box")
        return self


class RobotSpec(Section):
    model: str | None = None
    urdf: str | None = None
    flange: str | None = None
    tip: Annotated[tuple[Metres, Metres, Metres], AfterValidator(_has_a_direction)] | None = None
    fixed_joints: dict[str, float] = {}
    home_deg: list[float] | None = None
    joint_range_deg: list[Annotated[tuple[float, float], AfterValidator(_in_order)]] | None = None
    tool: ToolSpec | None = None

    @model_validator(mode="after")
    def _one_robot(self) -> Self:
        if self.model is None and self.urdf is None:
            self.model = "xarm7"
        self._one_of("model", "urdf")
        return self


class RoughPose(Section):
    position: tuple[Metres, Metres, Metres]
    looking_at: tuple[Metres, Metres, Metres]

    def rows(self) -> list[list[float]]:
        """The camera held level; looking straight down, it has the base's x axis up its image."""
        forward = np.subtract(self.looking_at, self.position)
        if not forward.any():
            raise ValueError("position and looking_at are the same point")
        right = np.cross(forward, [0, 0, 1] if forward[:2].any() else [1, 0, 0])
        axes = np.column_stack([right, np.cross(forward, right), forward])
        return [
            *np.column_stack([axes / np.linalg.norm(axes, axis=0), self.position]).tolist(),
            [0, 0, 0, 1],
        ]


class CameraSpec(Section):
    size: tuple[Side, Side]
    matrix: tuple[Row3, Row3, Row3]
    distortion: list[float] = []
    pose: tuple[Row4, Row4, Row4, Row4]

    @field_validator("distortion")
    @classmethod
    def _known_lens(cls, terms: list[float]) -> list[float]:
        if 0 < len(terms) < 4 or any(terms[8:]):
            raise ValueError("give OpenCV's 4, 5 or 8 coefficients: k1, k2, p1, p2, k3, k4, k5, k6")
        return [*terms, *[0.0] * 8][:8]

    @field_validator("pose", mode="before")
    @classmethod
    def _from_rough(cls, given: Any) -> Any:
        return RoughPose.model_validate(given).rows() if isinstance(given, dict) else given

    @field_validator("pose")
    @classmethod
    def _rigid(cls, rows: Any) -> Any:
        pose = np.array(rows)
        turn = pose[:3, :3]
        if not (
            np.allclose(turn @ turn.T, np.eye(3), atol=0.02)
            and np.linalg.det(turn) > 0
            and np.allclose(pose[3], [0, 0, 0, 1])
        ):
            raise ValueError("not rigid: it needs a rotation, and a last row of 0, 0, 0, 1")
        _in_metres(np.abs(pose[:3, 3]).max())
        return rows

    @model_validator(mode="after")
    def _matrix_suits_size(self) -> Self:
        (fx, _, cx), (zero, fy, cy), last = self.matrix
        if min(fx, fy) <= 0 or zero != 0 or last != (0, 0, 1):
            raise ValueError("matrix must be [[fx, skew, cx], [0, fy, cy], [0, 0, 1]]")
        if not (0 < cx < self.size[0] and 0 < cy < self.size[1]):
            raise ValueError("the matrix's centre is outside the image. Is it for another size?")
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


Point = tuple[Metres, Metres, Metres]
Rectangle = Annotated[tuple[Point, Point, Point], AfterValidator(_spans_an_area)]


class RigSpec(Section):
    version: int = RIG_VERSION
    robot: RobotSpec = RobotSpec()
    camera: CameraSpec
    other_cameras: dict[str, CameraSpec] = {}
    table: TableSpec = TableSpec()
    walls: list[Rectangle] = Field([], max_length=64)
    objects: dict[str, ObjectSpec] = {}
    object_area: AreaSpec = AreaSpec()
    hover_height: Length | None = None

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
        if len({name.strip().casefold() for name in objects}) < len(objects):
            raise ValueError("two names differ only in letter case, which tables ignore")
        return objects


def rig_text(path: Path) -> str:
    return read_text(path).replace("\N{NO-BREAK SPACE}", " ")  # as copied from a web page


def read_spec(path: Path) -> RigSpec:
    text = rig_text(path)
    try:
        document = YAML(typ="safe").load(text)
    except MarkedYAMLError as error:
        number = error.problem_mark.line
        line = "".join(text.splitlines()[number : number + 1])
        raise Sim2RealError(
            f"{path} is not valid YAML at line {number + 1}, {line[:60]!r}: {error.problem}."
        ) from None
    except (YAMLError, ValueError) as error:
        raise Sim2RealError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(document, dict):
        raise Sim2RealError(f"{path} is not a rig: it needs keys such as `robot` and `camera`.")
    return _validated(RigSpec, document, path)


def check_camera(path: Path, camera: dict[str, Any]) -> None:
    """Refuse camera values from `path` that a rig could not hold."""
    _validated(CameraSpec, camera, path)


def _validated(kind: type[Section], document: dict[str, Any], path: Path) -> Any:
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        faults = [
            ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
            for fault in error.errors()[:5]
        ]
        raise Sim2RealError(f"{path}: {'; '.join(faults).replace('Value error, ', '')}") from None
