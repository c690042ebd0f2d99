"""From each released version of a file to the current one."""

import numpy as np

from sim2real_env.rig.states import upright_poses
from sim2real_env.stored import Tree

_UNKNOWNS = {"reach": "objects", "pose": "joints"}  # all the tasks that version 1 had


def _rig_from_1(old: Tree) -> Tree:
    rig: Tree = dict(old, arm=old["arm"] | {"names": []}, walls=np.empty((0, 3, 3)))
    rig["cameras"] = {"camera": rig.pop("camera") | {"mount": None}}
    renamed = {"frame": "body", "source": "surface", "bounds": "declared_bounds"}
    rig["parts"] = [
        {renamed.get(key, key): value for key, value in part.items()} | {"asset": None}
        for part in old["parts"]
    ]
    return rig


def translator_from_1(old: Tree) -> Tree:
    record, is_texture = dict(old["record"]), old["method"] == "texture"
    if "finders" in record:
        record["initialisers"] = {_UNKNOWNS[k]: v for k, v in record.pop("finders").items()}
    if "states" in record:
        record["states"] = {
            "joints": record["states"]["joints"],
            "object_poses": upright_poses(record["states"]["objects"]),
        }
    return {
        "method": old["method"],
        "rig": old["rig"] and _rig_from_1(old["rig"]),
        "appearance": old["look"] if is_texture else None,
        "network": None if is_texture else {k: old[k] for k in ("settings", "labels", "weights")},
        "record": record,
    }


def policy_from_1(old: Tree) -> Tree:
    return old | {
        "unknown": _UNKNOWNS[old["task"]],
        "architecture": old["record"]["architecture"],
        "rig": _rig_from_1(old["rig"]),
        "appearance": None,
    }


def _rig_from_2(old: Tree) -> Tree:
    parts = [part | {"friction": 0.5, "finger": None} for part in old["parts"]]
    return old | {"parts": parts, "gripper": None}


def translator_from_2(old: Tree) -> Tree:
    return old | {"rig": old["rig"] and _rig_from_2(old["rig"])}


def policy_from_2(old: Tree) -> Tree:
    # A user's task of such a name is not the shipped one, whose expert must not move their arm.
    task = f"own-{old['task']}" if old["task"] in ("pick-place", "push") else old["task"]
    return old | {"task": task, "rig": _rig_from_2(old["rig"])}
