"""Rigs and appearances, to and from the trees that `schema` describes."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from sim2real_env.formats import schema
from sim2real_env.render import Appearance, Lamp
from sim2real_env.render.appearance import CameraLook
from sim2real_env.render.room import Room
from sim2real_env.rig import Arm, Camera, Part, Rig
from sim2real_env.rig.camera import Mount
from sim2real_env.rig.gripper import Fingers, Gripper
from sim2real_env.rig.surface import Surface
from sim2real_env.stored import Tree


def _picked(node: type[schema.Node], value: Any) -> Tree:
    """The attributes that the schema names, and so nothing that a class gains later."""
    return node.model_validate(value, from_attributes=True).model_dump()


def rig_to_tree(rig: Rig) -> Tree:
    return _picked(schema.Rig, rig)


def rig_from_tree(tree: Tree) -> Rig:
    def camera(node: Tree) -> Camera:
        return replace(Camera(**node), mount=node["mount"] and Mount(**node["mount"]))

    def part(surface: Tree, **rest: Any) -> Part:
        return Part(source=Surface(**surface), **rest)

    def gripper(fingers: Tree, **rest: Any) -> Gripper:
        return Gripper(fingers=Fingers(**fingers), **rest)

    pieces: Tree = {
        "gripper": tree["gripper"] and gripper(**tree["gripper"]),
        "cameras": {name: camera(node) for name, node in tree["cameras"].items()},
        "arm": Arm(**tree["arm"]),
        "parts": tuple(part(**node) for node in tree["parts"]),
    }
    return Rig(**tree | pieces)


def appearance_to_tree(appearance: Appearance) -> Tree:
    tree = _picked(schema.Appearance, appearance)
    if (textures := appearance.textures) is not None:
        stacked = textures.reshape(-1, *textures.shape[2:])
        tree["textures"] = cv2.imencode(".png", stacked, [cv2.IMWRITE_PNG_COMPRESSION, 6])[1]
    return tree


def appearance_from_tree(tree: Tree) -> Appearance:
    def with_room(node: Tree) -> Tree:
        return node | {"room": node["room"] and Room(**node["room"])}

    if (textures := tree["textures"]) is not None and textures.ndim == 1:
        stacked = np.asarray(cv2.imdecode(textures, cv2.IMREAD_UNCHANGED))
        tree = tree | {"textures": stacked.reshape(-1, stacked.shape[1], *stacked.shape[1:])}
    others = {name: CameraLook(**with_room(node)) for name, node in tree["others"].items()}
    return replace(Appearance(**with_room(tree)), lamp=Lamp(**tree["lamp"]), others=others)
