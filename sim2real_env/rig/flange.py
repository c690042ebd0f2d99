"""Guessing where an arm ends and which way it points, for URDFs that do not say."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sim2real_env.rig.arm import Arm
from sim2real_env.rig.meshes import Mesh
from sim2real_env.rig.states import transform

_FINGER = re.compile(r"(?!.*(roll|rotat|pitch|yaw|wrist)).*(grip|jaw|finger|claw)", re.IGNORECASE)
_ALIGNED_COS = 0.9
_OVERHANG_M = 0.015  # makers put a tool frame between the fingertips, a little short of their ends


def arm_joints(chains: Sequence[list[Any]], is_free: Mapping[str, bool]) -> list[Any]:
    """The free joints of the longest chain, up to a fork into fingers or a joint named as one."""

    def free(chain: list[Any]) -> list[Any]:
        return [joint for joint in chain if is_free[joint.name]]

    longest = free(max(chains, key=lambda chain: len(free(chain))))
    carriers = [
        [joint.name for joint in free(chain[:-1])]
        for chain in chains
        if chain and chain[-1].type != "fixed"
    ]
    names = [joint.name for joint in longest]
    end = next((n for n in range(1, len(names)) if carriers.count(names[:n]) > 1), len(names))
    named_as_arm = [n + 1 for n in range(end) if not _FINGER.match(names[n])]
    return longest[: max(named_as_arm, default=end)]


def best_flange(arm: Arm, hand: Sequence[Mesh], poses: Mapping[str, np.ndarray]) -> str:
    """Of links at `poses` in the last joint's frame, the farthest out whose z axis points out."""
    out = _outwards(arm, hand)

    def merit(name: str) -> tuple[bool, float]:
        z, position = poses[name][:3, 2:].T
        aside = np.linalg.norm(np.cross(position, out))
        return z @ out > _ALIGNED_COS, round(position @ out - 2 * aside, 4)

    return max(reversed(list(poses)), key=merit)


def missing_tip(arm: Arm, hand: Sequence[Mesh]) -> np.ndarray | None:
    """The end of the `hand`'s meshes in the flange's frame, unless the flange stands for it."""
    if not hand:
        return None
    out = _outwards(arm, hand) @ arm.tool_to_last[:3, :3]
    to_flange = np.linalg.inv(arm.tool_to_last)
    length = max((transform(to_flange, mesh.vertices) @ out).max() for mesh in hand)
    if out[2] > _ALIGNED_COS:
        return np.array([0, 0, length]) if length > _OVERHANG_M else None
    return out * max(length, _OVERHANG_M / 3)


def _outwards(arm: Arm, hand: Sequence[Mesh]) -> np.ndarray:
    """Along the last joint's axis if that runs through the hand, else from the axis to the hand."""
    corners = np.concatenate([mesh.bounds for mesh in hand] or [np.zeros((1, 3))])
    centre, axis = (corners.min(0) + corners.max(0)) / 2, arm.axes[-1]
    aside = centre - axis * (centre @ axis)
    if np.linalg.norm(aside) > np.ptp(corners, axis=0).max() / 4:
        return aside / np.linalg.norm(aside)
    joint_before = np.linalg.inv(arm.origins[-1])[:3, 3]
    return axis if (centre - joint_before) @ axis >= 0 else -axis
