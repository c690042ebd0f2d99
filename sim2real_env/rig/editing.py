"""Writing rig files: a new one to edit, and changes that keep the user's comments."""

import io
import json
import os
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from sim2real_env.files import PathLike, atomic, check_output, read_text
from sim2real_env.rig.load import read_robot
from sim2real_env.rig.schema import RobotSpec
from sim2real_env.rig.urdf import BUILT_IN


def init_rig(out: PathLike, robot: str = "xarm7", *, overwrite: bool = False) -> Path:
    """Write a commented rig for a built-in robot or a URDF file. It loads as it is."""
    path = check_output(out, overwrite)
    if Path(robot).suffix:
        key, value = "urdf", os.path.relpath(robot, path.parent)
    else:
        key, value = "model", robot.lower()
    arm, _, home = read_robot(RobotSpec.model_validate({key: value}), path.parent)
    units = np.where(arm.prismatic, 1, 180 / np.pi)
    ranges = (
        np.clip(home[:, None] + np.radians([-30, 30]), arm.limits[:, :1], arm.limits[:, 1:])
        * units[:, None]
    )
    points = arm.frames(home)[:, :3, 3]
    centre, reach = (
        (points.min(0) + points.max(0)) / 2,
        np.linalg.norm(arm.origins[:, :3, 3], axis=1).sum(),
    )

    def listed(values: np.ndarray, digits: int) -> str:
        return "[" + ", ".join(f"{value:g}" for value in values.round(digits) + 0) + "]"

    others = ", ".join(name for name in BUILT_IN if name != value)
    text = Template(Path(__file__).with_name("template.yaml").read_text()).substitute(
        robot=f"model: {value}  # or {others}, or `urdf: FILE`"
        if key == "model"
        else f"urdf: {json.dumps(value, ensure_ascii=False)}",
        home=listed(home * units, 2),
        ranges="\n".join(f"  - {listed(pair, 2)}" for pair in ranges),
        position=listed(centre + reach * np.array([0.95, -0.65, 0.35]), 2),
        looking_at=listed(centre, 2),
    )
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")
    return path


def write_camera(source: Path, out: Path, values: Mapping[str, np.ndarray]) -> None:
    """Copy a rig with new values for some camera keys. Its paths still find their files."""
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 200
    document = yaml.load(read_text(source))
    camera = document[_spelling(document, "camera")]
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
    return next((given for given in section if str(given).lower() == key), key)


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
