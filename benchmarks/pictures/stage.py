"""The shipped grasping cell, with the things that the guide's pictures add to it."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

import sim2real_env
from harness.cells import GRASP
from sim2real_env.photos import write_picture
from sim2real_env.rig import Camera, States, write_table

RIG_FILE = GRASP / "rig.yaml"
RIG = sim2real_env.load_rig(RIG_FILE)
BOARD = sim2real_env.Board(9, 6, 0.015)
LAYOUT = np.array([[0.44, -0.09, 0.5], [0.53, 0.02, 0], [0.47, 0.13, -0.6]])  # x, y and yaw
_SKIN = {"type": "diffuse", "reflectance": {"type": "rgb", "value": [0.62, 0.33, 0.24]}}
_CARD = {"type": "diffuse", "reflectance": {"type": "rgb", "value": [0.1, 0.12, 0.16]}}


def placed(position: Any, degrees: Any = (0, 0, 0), scale: Any = 1) -> np.ndarray:
    """(4, 4), from a rotation vector in degrees and a scale along each of the thing's axes."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix() * scale
    pose[:3, 3] = position
    return pose


def moved(camera: Camera, metres: Any, degrees: Any) -> Camera:
    """Along and about its own axes."""
    return replace(camera, camera_to_base=camera.camera_to_base @ placed(metres, degrees))


def forearm(hand: Any) -> dict[str, np.ndarray]:
    """Props for a person who reaches in from the picture's right, with a fist at `hand`."""
    return {
        "fist": placed(hand, scale=0.042),
        "forearm": placed(hand, (-75, 0, 0), (0.03, 0.03, 0.6)),
    }


class Stage(sim2real_env.StandInCamera):
    """The room and paint that the shipped translator was fitted on, and props that come and go."""

    _PROPS = "board", "fist", "forearm", "carton"

    def _room(self, rng: np.random.Generator) -> dict[str, Any]:
        squares = np.indices((BOARD.rows + 1, BOARD.columns + 1)).sum(0) % 2
        printed = np.pad(0.02 + 0.75 * squares, 1, constant_values=0.77).astype("f4")
        paper = {
            "type": "bitmap",
            "bitmap": self._mi.Bitmap(np.dstack([printed] * 3)),
            "raw": True,
            "filter_type": "nearest",
        }
        shapes = [
            {"type": "rectangle", "bsdf": {"type": "diffuse", "reflectance": paper}},
            {"type": "sphere", "bsdf": _SKIN},
            {"type": "cylinder", "bsdf": _SKIN},
            {"type": "cube", "bsdf": _CARD},
        ]
        room = super()._room(rng)
        for name, shape in zip(self._PROPS, shapes, strict=True):
            room[f"{name}_shape"] = {"type": "shapegroup", "shape": shape}
            room[name] = {"type": "instance", "shape": {"type": "ref", "id": f"{name}_shape"}}
        return room

    def set_props(self, **poses: np.ndarray) -> None:
        """Each is a unit shape under its (4, 4) transform. The others go under the floor."""
        for name in self._PROPS:
            pose = poses.get(name, placed((0, 0, -50)))
            self._parameters[f"{name}.to_world"] = self._transform(pose)
        self._parameters.update()

    def seen_by(self, camera: Camera) -> "Stage":
        other = copy.copy(self)
        other.size = camera.size
        other.aim(camera)
        return other

    def shoot(self, state: States, **props: np.ndarray) -> np.ndarray:
        self.set_props(**props)
        return self(state)[0]


@cache
def stage() -> Stage:
    return Stage(RIG, samples=9)


def laid_out(planar: np.ndarray = LAYOUT) -> States:
    """The arm at home, and each object at its x, y and yaw."""
    return RIG.states(objects=planar[None])


def write_photos(folder: Path, shoot: Callable[[States], np.ndarray], states: States) -> None:
    """Photos, with their joints and objects in a table beside the folder."""
    if (table := folder.with_suffix(".csv")).exists():
        return
    names = [f"{row:03d}.jpg" for row in range(len(states))]
    for row, name in enumerate(names):
        write_picture(folder / name, shoot(states[row]))
    write_table(table, RIG, names, states.joints, states.planar, openings=states.openings)


def refusal(command: Callable[[], Any], because: str) -> None:
    """Run a command that must be refused with these words, or its picture would mislead."""
    try:
        command()
    except sim2real_env.Sim2RealError as error:
        if because not in str(error):
            raise
        print(error)
    else:
        raise AssertionError(f"It was not refused with {because!r}.")
