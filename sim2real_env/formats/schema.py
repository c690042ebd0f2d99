"""What each kind of file holds, in its current version. docs/formats.md says what it all means.

A tree is checked against its schema when it is written and when it is read. A change here needs a
new version of that kind, and a step in `upgrades`.
"""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

Array = np.ndarray
Weights = dict[str, Array]


class Node(BaseModel):
    model_config = ConfigDict(extra="forbid", arbitrary_types_allowed=True)


class Mount(Node):
    part: int
    camera_to_part: Array


class Camera(Node):
    size: tuple[int, int]
    matrix: Array
    distortion: Array
    camera_to_base: Array
    mount: Mount | None


class Arm(Node):
    names: tuple[str, ...]
    origins: Array
    axes: Array
    prismatic: Array
    limits: Array
    efforts: Array
    masses_kg: Array
    tool_to_last: Array


class Fingers(Node):
    parents: Array
    points: Array
    axes: Array
    prismatic: Array


class Gripper(Node):
    model: str
    fingers: Fingers
    strokes: Array
    pads_m: Array
    force_n: float
    friction: float
    stroke_s: float


class Surface(Node):
    vertices: Array
    normals: Array
    uv: Array
    faces: Array
    shadow_vertices: Array
    shadow_faces: Array


class Part(Node):
    name: str
    body: int
    asset: str | None
    surface: Surface
    declared_bounds: Array
    area_m2: float
    tolerance_m: float
    mass_kg: float
    friction: float
    finger: int | None
    own_frame: Array = Field(default_factory=lambda: np.eye(4))
    colour: list[float] | None


class Rig(Node):
    model: str
    cameras: dict[str, Camera]
    arm: Arm
    gripper: Gripper | None
    parts: list[Part]
    home: Array
    joint_range: Array
    parked: bool
    table: Array
    walls: Array
    object_area: Array
    hover_m: float
    world_to_base: Array | None = None
    left_out: tuple[str, ...] = ()


class Lamp(Node):
    position: Array
    radius_m: float
    cell: Array


class Room(Node):
    textures: Array
    focus: Array
    centre: Array
    floor_m: float
    radius_m: float
    vignette: Array


class CameraLook(Node):
    backdrop: Array
    floor_tint: Array
    blur: float
    optical: float
    gain: Array = np.ones(3)
    room: Room | None = None


class Appearance(CameraLook):
    others: dict[str, CameraLook] = {}
    lamp: Lamp
    textures: Array | None
    light: list[list[Array]] | None


class Network(Node):
    settings: dict[str, Any]
    labels: Array
    weights: Weights


class Translator(Node):
    method: str
    rig: Rig | None
    appearance: Appearance | None  # of the default method
    network: Network | None  # of any other
    record: dict[str, Any]


class FurtherEstimator(Node):
    backdrop: Array
    weights: Weights


class Policy(Node):
    task: str
    unknown: Literal["joints", "objects"]
    architecture: str
    rig: Rig
    backdrop: Array
    weights: Weights
    appearance: Appearance | None
    others: dict[str, FurtherEstimator] = {}
    record: dict[str, Any]
