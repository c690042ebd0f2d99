"""What the files of encoders and agents hold. docs/formats.md says what it means."""

from typing import Any

from sim2real_env.formats.files import Kind
from sim2real_env.formats.schema import Node, Rig, Weights


class Layout(Node):
    images: dict[str, tuple[int, int]]
    views: dict[str, tuple[int, int]]
    vectors: dict[str, int]
    keypoints: int
    labelled: bool
    selectors: tuple[str, ...]
    positions: tuple[str, ...]
    headings: tuple[str, ...]


class Encoder(Node):
    layout: Layout
    weights: Weights
    record: dict[str, Any]


class Cell(Node):
    task: str
    action_mode: str
    control_hz: float
    rig: Rig
    look: str


class Agent(Encoder):
    actions: int
    cell: Cell | None


ENCODER, AGENT = Kind("keypoint encoder", Encoder, ()), Kind("cloned agent", Agent, ())
