"""A camera's keys in a rig file, with its pose in the forms that other tools print."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, field_validator, model_validator

from sim2real_env.rig.quaternions import UNIT_SLACK, quaternion_poses
from sim2real_env.rig.sections import Point, Row3, Row4, Section, in_metres

MAX_SIDE_PX = 8192
MAX_CAMERA_PIXELS = 25_000_000
_UNORDERED = (
    "tools disagree on the order of a quaternion's numbers. Give `position` with "
    "`quaternion_xyzw` (as in ROS and SciPy) or `quaternion_wxyz`"
)
_SYNONYMS = {
    "translation": "position",
    "xyz": "position",
    "orientation": "rotation",
    "quaternion": "rotation",
    "quat": "rotation",
    "quat_xyzw": "quaternion_xyzw",
    "quat_wxyz": "quaternion_wxyz",
}


def can_be_drawn(size: tuple[int, int]) -> bool:
    return max(size) <= MAX_SIDE_PX and size[0] * size[1] <= MAX_CAMERA_PIXELS


def _by_axis(axes: str) -> BeforeValidator:
    """Turns ROS's `{x: , y: , z: }` into a list."""

    def listed(given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        named = {str(key).lower().removeprefix("q"): value for key, value in given.items()}
        if len(given) != len(axes) or set(named) != set(axes):
            raise ValueError(f"give the keys {', '.join(axes)}")
        return [named[axis] for axis in axes]

    return BeforeValidator(listed)


class PoseSpec(Section):
    """A place, with a point that the camera looks at, a quaternion or a rotation matrix."""

    position: Annotated[Point, _by_axis("xyz")]
    looking_at: Point | None = None
    up: Row3 | None = None
    quaternion_xyzw: Annotated[Row4, _by_axis("xyzw")] | None = None
    quaternion_wxyz: Annotated[Row4, _by_axis("wxyz")] | None = None
    rotation: tuple[Row3, Row3, Row3] | None = None

    @classmethod
    def of(cls, given: dict[Any, Any]) -> "PoseSpec":
        keys = {_SYNONYMS.get(str(key).lower(), str(key).lower()): v for key, v in given.items()}
        if len(keys) < len(given):
            raise ValueError("two keys give the same thing")
        wrapped = next(iter(keys.values()), None)
        if list(keys) in (["transform"], ["transformation"]) and isinstance(wrapped, dict):
            return cls.of(wrapped)
        for whole, parts in (("position", "x y z"), ("rotation", "qx qy qz qw")):
            if whole not in keys and keys.keys() & parts.split():
                keys[whole] = {part: keys.pop(part) for part in parts.split() if part in keys}
        turn = keys.get("rotation")
        if isinstance(turn, list) and len(turn) == 4:
            raise ValueError(_UNORDERED)
        if isinstance(turn, dict) and "quaternion_xyzw" not in keys:
            keys["quaternion_xyzw"] = keys.pop("rotation")
        return cls.model_validate(keys)

    def rows(self) -> list[list[float]]:
        self._one_of("looking_at", "quaternion_xyzw", "quaternion_wxyz", "rotation")
        if self.up is not None and self.looking_at is None:
            raise ValueError("`up` goes only with `looking_at`")
        pose = np.eye(4)
        if self.looking_at is not None:
            pose[:3, :3] = self._aimed(np.subtract(self.looking_at, self.position))
        elif self.rotation is not None:
            pose[:3, :3] = self.rotation
        else:
            wxyz = np.array(self.quaternion_wxyz or np.roll(self.quaternion_xyzw or (), 1))
            if abs((length := np.linalg.norm(wxyz)) - 1) > UNIT_SLACK:
                raise ValueError(f"the quaternion's length is {length:.3g}, not 1")
            pose = quaternion_poses(np.zeros(3), wxyz)
        pose[:3, 3] = self.position
        return pose.tolist()

    def _aimed(self, forward: np.ndarray) -> np.ndarray:
        """Without `up` the camera is level; looking along z, it has the x axis up its image."""
        if not forward.any():
            raise ValueError("position and looking_at are the same point")
        right = np.cross(forward, self.up or ([0, 0, 1] if forward[:2].any() else [1, 0, 0]))
        if not right.any():
            raise ValueError("`up` lies along the line of sight")
        axes = np.column_stack([right, np.cross(forward, right), forward])
        return axes / np.linalg.norm(axes, axis=0)


class CameraSpec(Section):
    size: tuple[Annotated[int, Field(ge=16)], Annotated[int, Field(ge=16)]]
    matrix: tuple[Row3, Row3, Row3]
    distortion: list[float] = Field(default=[])
    pose: tuple[Row4, Row4, Row4, Row4]  # camera-to-base, or camera-to-link with a mount
    mount: str | None = None

    @field_validator("size")
    @classmethod
    def _not_too_large(cls, size: tuple[int, int]) -> tuple[int, int]:
        if not can_be_drawn(size):
            raise ValueError(
                f"{size[0]}×{size[1]} is over the limit of {MAX_SIDE_PX} pixels a side and "
                f"{MAX_CAMERA_PIXELS:,} in all. Scale size and matrix down; photos may stay larger"
            )
        return size

    @field_validator("distortion")
    @classmethod
    def _known_lens(cls, terms: list[float]) -> list[float]:
        if 0 < len(terms) < 4 or any(terms[8:]):
            raise ValueError("give OpenCV's 4, 5 or 8 coefficients: k1, k2, p1, p2, k3, k4, k5, k6")
        return [*terms, *[0.0] * 8][:8]

    @field_validator("pose", mode="before")
    @classmethod
    def _as_matrix(cls, given: Any) -> Any:
        if isinstance(given, list) and len(given) == 7:
            raise ValueError(_UNORDERED)
        return PoseSpec.of(given).rows() if isinstance(given, dict) else given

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
        in_metres(np.abs(pose[:3, 3]).max())
        return rows

    @model_validator(mode="after")
    def _matrix_suits_size(self) -> Self:
        (fx, _, cx), (zero, fy, cy), last = self.matrix
        if min(fx, fy) <= 0 or zero != 0 or last != (0, 0, 1):
            raise ValueError("matrix must be [[fx, skew, cx], [0, fy, cy], [0, 0, 1]]")
        if not (0 < cx < self.size[0] and 0 < cy < self.size[1]):
            raise ValueError("the matrix's centre is outside the image. Is it for another size?")
        return self

    def rigid_pose(self) -> np.ndarray:
        """(4, 4), with the rounding of typed numbers undone."""
        pose = np.array(self.pose, float)
        left, _, right = np.linalg.svd(pose[:3, :3])
        pose[:3, :3] = left @ right
        return pose
