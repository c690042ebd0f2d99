"""Writing rig files: a new one to edit, and changes that keep the user's comments."""

import io
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from sim2real_env.files import PathLike, atomic, check_output
from sim2real_env.rig.arm import Arm
from sim2real_env.rig.flange import missing_tip
from sim2real_env.rig.layout import Layout, lay_out
from sim2real_env.rig.robots import read_robot
from sim2real_env.rig.schema import RobotSpec, read_spec
from sim2real_env.rig.urdf import BUILT_IN, Robot, read_urdf
from sim2real_env.yaml_files import yaml_text


def init_rig(out: PathLike, robot: str = "xarm7", *, overwrite: bool = False) -> Path:
    """Write a commented rig for a built-in robot or a URDF file. It loads as it is."""
    path = check_output(out, overwrite)
    if Path(robot).suffix:
        spec, lines = _urdf_keys(Path(robot).expanduser(), path.parent)
    else:
        spec = RobotSpec(model=robot.lower())
        others = ", ".join(name for name in BUILT_IN if name != spec.model)
        lines = [f"model: {spec.model}  # or {others}, or `urdf: FILE`"]
    found, home = read_robot(spec, Path())
    with atomic(path) as partial:
        text = rig_text(lines, found.arm, lay_out(found, home))
        # YAML reads the escapes back, so a path that is not UTF-8 still finds its file.
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")
    return path


def rig_text(robot: list[str], arm: Arm, layout: Layout, objects: Sequence[str] = ()) -> str:
    """The commented template, with these lines under `robot` and `objects`."""

    def typed(joints: np.ndarray) -> np.ndarray:
        return np.where(arm.prismatic, joints.round(3), np.degrees(joints).round())

    return Template(Path(__file__).with_name("template.yaml").read_text("utf-8")).substitute(
        robot="\n  ".join(robot),
        joints=", ".join(flow(name)[1:-1] for name in arm.names),
        home=_listed(typed(layout.home), 3),
        ranges="\n".join(f"  - {_listed(pair, 3)}" for pair in typed(layout.joint_range).T),
        position=_listed(layout.camera_position),
        looking_at=_listed(layout.looking_at),
        table_centre=_listed(layout.table.mean(0)),
        table_size=_listed(np.ptp(layout.table, axis=0)),
        objects="".join(f"\n  {line}" for line in objects),
        cube=_listed(np.full(3, max(0.01, layout.reach_m / 16))),
        area_x=_listed(layout.object_area[:, 0]),
        area_y=_listed(layout.object_area[:, 1]),
    )


def _urdf_keys(urdf: Path, folder: Path) -> tuple[RobotSpec, list[str]]:
    """What is guessed about a URDF's end, and lines that say so in a rig in `folder`."""
    robot = read_urdf(urdf, None, {})
    apart = urdf.is_absolute() and not urdf.is_relative_to(folder.resolve())
    name = urdf if apart else os.path.relpath(urdf.parent.resolve() / urdf.name, folder.resolve())
    tip, ends = end_keys(robot)
    spec = RobotSpec.model_validate({"urdf": str(urdf), "flange": robot.flange, "tip": tip})
    return spec, [f"urdf: {flow(str(name))}", *ends]


def end_keys(robot: Robot) -> tuple[np.ndarray | None, list[str]]:
    """The `tip` that a robot needs, if any, and the lines that give it and the flange."""
    lines = [
        "# A guess: the link at which the arm ends. Joints beyond it, such as fingers, stay still.",
        f"flange: {flow(robot.flange)}",
    ]
    if (tip := missing_tip(robot.arm, robot.hand)) is not None:
        lines += [
            "# Another: the end of the hand in that link's frame. The arm points this way.",
            f"tip: {_listed(tip, 4)}",
        ]
    return tip, lines


def flow(value: Any, key: bool = False) -> str:
    """YAML on one line. Text is quoted, unless it is a `key` that can only be read as text."""
    if isinstance(value, str):
        is_plain = key and re.fullmatch(r"(?!(true|false|null)$)[a-z]\w+", value, re.I | re.A)
        return value if is_plain else json.dumps(value, ensure_ascii=False)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{flow(k, key=True)}: {flow(v)}" for k, v in value.items()) + "}"
    return "[" + ", ".join(map(flow, value)) + "]" if np.ndim(value) else f"{value + 0:.7g}"


def _listed(values: np.ndarray, digits: int = 2) -> str:
    return flow(values.round(digits))


def write_camera(
    source: Path, out: Path, values: Mapping[str, np.ndarray], name: str | None = None
) -> None:
    """Copy a rig with new values for some keys of the camera `name`, or else of the first.

    Its paths still find their files.
    """
    spec, yaml = read_spec(source), YAML()
    yaml.preserve_quotes, yaml.width = True, 200
    document, seen = yaml.load(yaml_text(source)), set[int]()
    for each in spec.named_cameras:
        parent, spelt = _holder(document, spec.camera_keys(each))
        # Cameras that share values by an alias are parted, so that only one of them changes.
        if parent[spelt].merge or seen & (ids := _containers(parent[spelt])):
            parent[spelt] = _unshared(parent[spelt])
        else:
            seen |= ids
    parent, spelt = _holder(document, spec.camera_keys(name))
    camera = parent[spelt]
    for key, value in values.items():
        spelt = _spelling(camera, key)
        camera[spelt] = _refilled(camera.get(spelt), value.round(8).tolist())
    if source.parent.resolve() != out.parent.resolve():
        _repoint(document, source.parent, out.parent, set())
    text = io.StringIO()
    yaml.dump(document, text)
    with atomic(out) as partial:
        partial.write_text(text.getvalue(), encoding="utf-8")


def _spelling(section: CommentedMap, key: str) -> Any:
    return next((given for given in section if str(given).lower() == key.lower()), key)


def _holder(section: CommentedMap, keys: tuple[str, ...]) -> tuple[CommentedMap, Any]:
    """The section that holds the last of the nested `keys`, and that key as it is spelt there."""
    for key in keys[:-1]:
        section = section[_spelling(section, key)]
    return section, _spelling(section, keys[-1])


def _containers(node: Any) -> set[int]:
    if not isinstance(node, dict | list):
        return set()
    return {id(node)}.union(*map(_containers, node.values() if isinstance(node, dict) else node))


def _unshared(node: Any) -> Any:
    if isinstance(node, dict):
        return CommentedMap((key, _unshared(value)) for key, value in node.items())
    return _refilled(None, node) if isinstance(node, list) and node else node


def _refilled(old: Any, new: list[Any]) -> CommentedSeq:
    """Change a list in place where possible, because comments hang on its items."""
    nested = isinstance(new[0], list)
    if not isinstance(old, CommentedSeq):
        old = CommentedSeq()
        old.fa.set_flow_style()  # then a comment after the old value still has a line to end
    for index, value in enumerate(new):
        if index == len(old):
            old.append(None)
        old[index] = _refilled(old[index], value) if nested else value
    while len(old) > len(new):
        old.pop()
    return old


def _repoint(node: Any, old: Path, new: Path, done: set[int]) -> None:
    if id(node) in done:  # an alias of one that is already repointed
        return
    done.add(id(node))
    for key, value in list(node.non_merged_items()) if isinstance(node, CommentedMap) else ():
        if str(key).lower() in ("mesh", "urdf") and isinstance(value, str):
            if not Path(value).expanduser().is_absolute():
                node[key] = os.path.relpath((old / value).resolve(), new.resolve())
        else:
            _repoint(value, old, new, done)
