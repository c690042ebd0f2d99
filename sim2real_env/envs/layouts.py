"""The reset options that say where things start, under what light and with what physics."""

from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from sim2real_env.errors import Sim2RealError
from sim2real_env.rig import Rig
from sim2real_env.rig.light import LIGHT_COLUMNS, usual_lights
from sim2real_env.rig.states import upright_poses
from sim2real_env.sim.physics import LIMITS, NOMINAL, Physics
from sim2real_env.tasks.task import object_index


def given_joints(rig: Rig, given: Any, option: str) -> np.ndarray:
    """(J,) within the arm's limits, but for the rounding of an observation's float32."""
    joints, (low, high) = _numbers(given), rig.arm.limits.T
    if joints.shape != low.shape or not (np.abs(joints - joints.clip(low, high)) < 1e-6).all():
        raise Sim2RealError(
            f"The option {option} is {len(low)} positions in radians, within the arm's limits, "
            f"not {given!r}."
        )
    return joints.clip(low, high)


def given_objects(rig: Rig, given: Any) -> np.ndarray:
    """(K, 4, 4) from poses by name, where the others are absent, or from one for each object."""
    if not isinstance(given, Mapping):
        if not (isinstance(given, Collection) and len(given) == len(rig.objects)):
            raise Sim2RealError(
                f"The option objects has poses by name, or one for each of the "
                f"{len(rig.objects)} objects, not {given!r}."
            )
        given = dict(enumerate(given))
    poses = rig.states().object_poses[0]
    for name, pose in given.items():
        k = object_index(rig, name)
        poses[k] = _pose(pose, rig.objects[k].name)
    return poses


def given_light(given: Any) -> np.ndarray | None:
    """(L,) from "usual", from numbers by name or from all of them. None is for "varied"."""
    if isinstance(given, str) and given in ("varied", "usual"):
        return usual_lights(1)[0] if given == "usual" else None
    named = isinstance(given, Mapping) and set(given) <= set(LIGHT_COLUMNS)
    light = _numbers([given.get(name, 0) for name in LIGHT_COLUMNS] if named else given)
    if light.shape != (len(LIGHT_COLUMNS),) or not (np.abs(light) <= 2 * np.pi).all():
        raise Sim2RealError(
            f"The option light is 'varied', 'usual', or numbers within ±2π for "
            f"{', '.join(LIGHT_COLUMNS)}, in that order or some by name, not {given!r}."
        )
    return light


def given_physics(given: Any) -> Physics | None:
    """From "nominal", or numbers by name. None is for "varied"."""
    if isinstance(given, str) and given in ("varied", "nominal"):
        return NOMINAL if given == "nominal" else None
    if isinstance(given, Mapping) and all(
        name in LIMITS
        and isinstance(value, Real)
        and LIMITS[name][0] <= float(value) <= LIMITS[name][1]
        for name, value in given.items()
    ):
        return Physics(**given)
    ranges = ", ".join(f"{name} ({low:g} to {high:g})" for name, (low, high) in LIMITS.items())
    raise Sim2RealError(
        f"The option physics is 'varied', 'nominal', or some of {ranges} by name, not {given!r}."
    )


def given_opening(given: Any) -> float:
    opening = _numbers(given).ravel()
    if opening.shape != (1,) or not 0 <= opening[0] <= 1:
        raise Sim2RealError(f"The option opening is 0 (closed) to 1 (open), not {given!r}.")
    return float(opening[0])


def _pose(given: Any, name: str) -> np.ndarray:
    values, pose = _numbers(given), np.eye(4)
    if given is None or (values.size and np.isnan(values).all()):
        return pose * np.nan
    if np.isfinite(values).all():
        if values.shape == (3,):
            return upright_poses(values)
        if values.shape == (7,) and abs(np.linalg.norm(values[3:]) - 1) < 0.02:
            pose[:3, :3] = Rotation.from_quat(values[3:], scalar_first=True).as_matrix()
            pose[:3, 3] = values[:3]
            return pose
        if values.shape == (4, 4) and _is_rigid(values):
            return values
    raise Sim2RealError(
        f"The pose of {name} is (x, y, yaw), (x, y, z, qw, qx, qy, qz) with a unit quaternion, "
        f"a rigid 4×4 transform or None, not {given!r}."
    )


def _is_rigid(pose: np.ndarray) -> bool:
    rotation = pose[:3, :3]
    orthonormal = np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3)
    return orthonormal and np.linalg.det(rotation) > 0 and np.allclose(pose[3], [0, 0, 0, 1])


def _numbers(given: Any) -> np.ndarray:
    try:
        return np.array(given, float)
    except (TypeError, ValueError):
        return np.empty(0)
