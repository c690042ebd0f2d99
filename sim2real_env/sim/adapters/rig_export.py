"""Writing a rig for a user's own environment: `sim2real init --env`."""

import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from scipy.spatial.transform import Rotation

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, atomic, check_output
from sim2real_env.rig import load_rig
from sim2real_env.rig.declared import USUAL_MESH_M
from sim2real_env.rig.editing import end_keys, flow, rig_text
from sim2real_env.rig.layout import lay_out_around
from sim2real_env.rig.robots import read_robot
from sim2real_env.rig.schema import RobotSpec
from sim2real_env.rig.states import transform
from sim2real_env.rig.urdf import Robot
from sim2real_env.sim.adapters.binding import AdaptedSimulator, names_of
from sim2real_env.sim.adapters.scene import ball_angles
from sim2real_env.sim.adapters.survey import EPISODES, Sighting, Survey
from sim2real_env.sim.adapters.urdf_export import Mechanics, MeshFolder

_URDF = "robot.urdf"
_AREA_MARGIN_M = 0.05
_SQUARE_COS = np.cos(np.radians(10))


def init_rig_from_env(
    out: PathLike,
    env: gymnasium.Env | str,
    *,
    leave_out: Collection[str] = (),
    overwrite: bool = False,
) -> Path:
    """Write a rig for a PyBullet or MuJoCo environment, or its id, and its meshes beside it.

    The environment is reset and stepped at random, to see what moves. `leave_out` names bodies
    that no camera would see, beyond the markers that are found to be such.
    """
    path = check_output(out, overwrite)
    if isinstance(env, str):
        with closing(_make(env)) as made:
            return init_rig_from_env(path, made, leave_out=leave_out, overwrite=overwrite)
    survey = Survey(env, names_of(leave_out))
    with tempfile.TemporaryDirectory() as scratch:
        draft, meshes = Path(scratch, path.name), MeshFolder(Path(scratch, f"{path.stem}_meshes"))
        meshes.path.mkdir()
        text = _rig_text(survey, meshes, names_of(leave_out))
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        try:
            simulator = AdaptedSimulator(env.unwrapped, load_rig(draft))
            for seed in range(EPISODES, 2 * EPISODES):
                env.reset(seed=seed)
                simulator.refresh()
        except Sim2RealError as error:
            cause = str(error).replace(f"{draft}: ", "").partition(" Write a rig")[0]
            raise Sim2RealError(f"No one rig holds this environment's episodes: {cause}") from None
        files = [*sorted(meshes.path.iterdir()), draft]
        places = [check_output(path.parent / f.relative_to(scratch), overwrite) for f in files]
        for file, place in zip(files, places, strict=True):
            with atomic(place) as partial:
                shutil.copyfile(file, partial)
    return path


def _make(name: str) -> gymnasium.Env:
    try:
        return gymnasium.make(name)
    except (gymnasium.error.Error, ImportError) as error:
        raise Sim2RealError(
            f"Cannot make {name!r}: {error} An id that a package registers is given as "
            "PACKAGE:ID, and MuJoCo is the extra `mujoco`."
        ) from None


def _rig_text(survey: Survey, meshes: MeshFolder, leave_out: tuple[str, ...]) -> str:
    mechanics, links = Mechanics(survey), survey.roles.links
    mechanics.write(meshes.path / _URDF, meshes)
    robot, lines = _robot(mechanics, meshes.path)
    joints = np.array([survey.positions[name] for name in robot.arm.names]).T
    layout = lay_out_around(
        robot, joints if len(robot.arm) else np.empty((1, 0)), _object_box(survey), survey.table
    )
    to_world = np.linalg.inv(survey.world_to_base)
    turn = np.degrees(ball_angles(to_world)[::-1])
    more = [
        "",
        "simulator:",
        "  # Where this rig's frame lies in the simulator's world.",
        f"  xyz: {flow(to_world[:3, 3].round(6))}",
        *[f"  rpy_deg: {flow(turn.round(6))}"] * bool(turn.round(6).any()),
        "  # Bodies that are not drawn. A fixed one shows as the photos have it.",
        f"  leave_out: {flow([*leave_out, *(links[i].name for i in mechanics.far)])}",
    ]
    for why, found in (
        ("markers or decoration", survey.markers),
        ("table or room", mechanics.backdrop),
    ):
        more += [f"  # Also left out, as {why}: {flow([links[i].name for i in found])}"] * bool(
            found
        )
    objects = list(_object_lines(survey.objects, meshes))
    return rig_text(lines, robot.arm, layout, objects) + "\n".join([*more, ""])


def _robot(mechanics: Mechanics, folder: Path) -> tuple[Robot, list[str]]:
    """The robot, with a gripper if its fingers make one, and the lines that say so."""

    def read(grips: bool) -> tuple[Robot, list[str]]:
        held = {name: round(value, 4) for name, value in mechanics.held(grips).items()}
        keys: dict[str, Any] = {"urdf": f"{folder.name}/{_URDF}", "fixed_joints": held}
        lines = [f"urdf: {flow(keys['urdf'])}"]
        if mechanics.flange is None:
            keys["home_deg"] = []
        else:
            keys["flange"] = mechanics.flange
            keys["tip"], ends = end_keys(read_robot(RobotSpec(**keys), folder.parent)[0])
            lines += ends
        if held:
            lines += [
                "# Joints that `standin` and `fit` take to stay here. The wrapper follows all.",
                f"fixed_joints: {flow(held)}",
            ]
        keys["gripper"] = "own" if grips else None
        return read_robot(RobotSpec(**keys), folder.parent)[0], lines + ["gripper: own"] * grips

    if mechanics.fingers:
        with suppress(Sim2RealError):  # they may be legs, or a camera's head
            return read(grips=True)
    return read(grips=False)


def _object_box(survey: Survey) -> np.ndarray | None:
    """(2, 3) corners of where objects start on the table, with room for all side by side."""
    if not survey.objects:
        return None
    sizes = np.array([np.ptp(each.piece.mesh.bounds, axis=0) for each in survey.objects])
    places = np.concatenate(
        [transform(s.poses, s.piece.mesh.bounds.mean(0))[s.at_reset] for s in survey.objects]
    )
    on_table = (places[:, 2] > 0) & (np.clip(places[:, :2], *survey.table) == places[:, :2]).all(1)
    places = places[on_table] if on_table.any() else np.array([[0.5, 0, 0]])
    low, high = places[:, :2].min(0) - _AREA_MARGIN_M, places[:, :2].max(0) + _AREA_MARGIN_M
    half = np.maximum((high - low) / 2, 0.7 * np.linalg.norm(sizes) * (len(sizes) > 1))
    return np.column_stack([(low + high) / 2 + [-half, half], [0, sizes.max()]])


def _object_lines(objects: list[Sighting], meshes: MeshFolder) -> Iterator[str]:
    """Objects of one shape are counted if they have one colour, and else given colour hints."""
    kinds: dict[bytes, dict[tuple[float, ...], list[Sighting]]] = {}
    for each in objects:
        piece = each.piece
        colour = max(piece.shapes, key=lambda shape: shape.mesh.area).rgba[:3]
        shape = (piece.mesh.vertices.round(5) + 0).tobytes()
        kinds.setdefault(shape, {}).setdefault(colour, []).append(each)
    for colours in kinds.values():
        for colour, alike in colours.items():
            piece, name = alike[0].piece, alike[0].piece.name
            plain = piece.shapes[0].key if piece.is_one_shape else None
            keys = dict(plain or {"mesh": f"{meshes.path.name}/{meshes.write(name, piece.mesh)}"})
            if np.ptp(piece.mesh.bounds, axis=0).max() >= USUAL_MESH_M:
                keys["scale"] = 1
            if "sphere" not in keys and (turn := _upright_deg(alike[0])).any():
                keys["rpy_deg"] = turn
            if piece.mass_kg > 0:
                keys["mass_kg"] = piece.mass_kg
            if len(colours) > 1:
                keys["colour"] = np.clip(colour, 0, 1).round(2)
            if len(alike) > 1:
                stem, keys["count"] = re.sub(r"(?<=.)[_ ]?\d+$", "", name), len(alike)
                others = [each.piece.name for each in objects if each not in alike]
                is_taken = any(re.fullmatch(rf"{re.escape(stem)}_?\d*", each) for each in others)
                name = f"{name}_alike" if is_taken else stem
            yield f"{flow(name, key=True)}: {flow(keys)}"


def _upright_deg(sighting: Sighting) -> np.ndarray:
    """The roll, pitch and yaw that stand an object as it most often stood."""
    ups = sighting.poses[:, 2, :3]
    up = ups[(ups @ ups.T > _SQUARE_COS).sum(1).argmax()]
    up = up.round() if np.abs(up).max() > _SQUARE_COS else up
    return np.degrees(ball_angles(Rotation.align_vectors([0, 0, 1], up)[0].as_matrix()))[
        ::-1
    ].round()
