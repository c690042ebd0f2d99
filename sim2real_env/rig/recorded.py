"""A LeRobot data set in a rig's terms: which camera is which, the joints and the gripper.

A data set states no units, so what its numbers leave open is asked of the user, never guessed.
"""

import re
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import field_validator, model_validator

from sim2real_env.errors import Sim2RealError
from sim2real_env.recordings.layout import NOTES, STATE, Recording
from sim2real_env.rig.arm import Arm
from sim2real_env.rig.joint_logs import joint_indices, joint_names
from sim2real_env.rig.rig import Rig
from sim2real_env.rig.schema import name_key
from sim2real_env.rig.sections import Section, validated
from sim2real_env.rig.state_columns import OPENING_COLUMN, beyond_limits
from sim2real_env.rig.states import States
from sim2real_env.yaml_files import yaml_documents, yaml_text

_NUMBERED = re.compile(r"(?:.*[_./])?joint[_ ]?(\d+)(?:[._](?:pos|position|rad|deg|m))?", re.I)
_GRIPPER = re.compile(r"grip|finger|jaw|claw|opening|drive_joint|^(motor_)?\d+$", re.IGNORECASE)
_MOST_NORMALISED = 110  # LeRobot's range is ±100, and its older releases let it overshoot
_OPENING_SLACK = 0.1


class GripperNote(Section):
    name: str
    closed: float
    open: float

    @model_validator(mode="after")
    def _apart(self) -> "GripperNote":
        if self.closed == self.open:
            raise ValueError("closed and open are equal")
        return self


class Notes(Section):
    """What `meta/sim2real.yaml` may say about a data set. docs/datasets.md has each key."""

    state: str = STATE
    joints: list[str] | None = None
    angles: Literal["radians", "degrees"] | None = None
    gripper: GripperNote | None = None
    cameras: dict[str, str] = {}  # noqa: RUF012

    @field_validator("angles", mode="before")
    @classmethod
    def _spelt_out(cls, given: object) -> object:
        word = str(given).lower()
        return next((u for u in ("radians", "degrees") if word in (u, u[:-1], u[:3])), given)

    @classmethod
    def read(cls, path: Path) -> "Notes":
        documents = yaml_documents(yaml_text(path), path) if path.is_file() else []
        return validated(cls, documents[0] if documents else {}, path)


def camera_feature(recording: Recording, rig: Rig | None) -> str:
    """The feature that holds the frames of the camera that `rig` is seen by."""
    root, offered, picked = recording.root, recording.cameras, _picked(recording)
    if not offered:
        raise Sim2RealError(f"{root} has no colour camera.")
    is_alone = rig is None or len(rig.cameras) == 1
    if is_alone and picked is not None:
        return picked
    if rig is not None:
        ours, notes = rig.camera_name, Notes.read(root / NOTES)
        alias = {name_key(a): b for a, b in notes.cameras.items()}.get(name_key(ours))
        if (key := _feature_named(recording, alias or ours)) is not None:
            if picked not in (None, key):
                raise Sim2RealError(
                    f"The frames of the rig's camera {ours!r} are needed here, so leave "
                    f"{recording.camera!r} out of the path after {root}."
                )
            return key
        if alias or not is_alone:
            raise Sim2RealError(
                f"{root} has no camera {alias or ours!r}, only {', '.join(offered)}. Say which is "
                f"the rig's {ours!r} in {root / NOTES}, as in "
                f"`cameras: {{{ours}: {min(offered)}}}`."
            )
    if len(offered) > 1:
        raise Sim2RealError(
            f"Which camera of {root} is meant? It has {', '.join(offered)}. Add one to the path, "
            f"as in {root / min(offered)}."
        )
    return offered[min(offered)]


def _feature_named(recording: Recording, name: str) -> str | None:
    pairs = recording.cameras.items()
    return next(
        (key for short, key in pairs if name_key(name) in map(name_key, (short, key))), None
    )


def _picked(recording: Recording) -> str | None:
    """The feature of the camera that the path names."""
    name = recording.camera
    if (key := name and _feature_named(recording, name)) or name is None:
        return key
    raise Sim2RealError(
        f"{recording.root} has no file or camera {name!r}. Its cameras are "
        f"{', '.join(recording.cameras) or 'none'}."
    )


def recorded_states(recording: Recording, rig: Rig) -> tuple[States, bool]:
    """Each frame's state, with no objects, and whether the gripper's opening is logged."""
    _picked(recording)  # or a misspelt table inside the folder would mean the data set itself
    notes, features = Notes.read(recording.root / NOTES), recording.info.features
    try:
        if notes.state not in features:
            raise ValueError(
                f"it has no {notes.state}. Write which of {', '.join(features)} holds the joints "
                "as `state: NAME`"
            )
        values = recording.column(notes.state)
        width = values.shape[1]
        names = features[notes.state].column_names(width) or list(map(str, range(width)))
        order = _joint_order(names, rig.arm, notes)
        others = {name: values[:, n] for n, name in enumerate(names) if n not in order}
        joints = _in_radians(recording, values[:, order], [names[n] for n in order], rig.arm, notes)
        openings = None if rig.gripper is None else _openings(recording, others, notes)
    except ValueError as question:
        raise Sim2RealError(f"{recording.root}: {question} in {recording.root / NOTES}.") from None
    # What is not logged is a view of one row, since a long recording has a million.
    usual = {
        k: np.broadcast_to(v, (len(joints), *v.shape[1:])) for k, v in vars(rig.states()).items()
    }
    logged = {"joints": joints} | ({} if openings is None else {"openings": openings})
    return States(**usual | logged), openings is not None


def _joint_order(names: list[str], arm: Arm, notes: Notes) -> list[int]:
    listed = ", ".join(names)
    if notes.joints is not None:
        if len({*notes.joints} & {*names}) != len(arm) or len(notes.joints) != len(arm):
            raise ValueError(f"the rig has {len(arm)} joints. List as many of {listed} as `joints`")
        return [names.index(name) for name in notes.joints]
    if (by_name := joint_indices(names, arm)) is not None:
        return by_name
    numbered = sorted(
        (int(found[1]), n) for n, name in enumerate(names) if (found := _NUMBERED.fullmatch(name))
    )
    if [number for number, _ in numbered] in ([*range(len(arm))], [*range(1, len(arm) + 1)]):
        return [n for _, n in numbered]
    raise ValueError(
        f"its {notes.state} holds {listed}, and the rig's joints are "
        f"{', '.join(joint_names(arm))}. A tool's pose cannot stand in for them. If they are there "
        "under other names, write those from the base outwards as `joints: [NAME, ...]`"
    )


def _in_radians(
    recording: Recording, values: np.ndarray, names: list[str], arm: Arm, notes: Notes
) -> np.ndarray:
    for row, joint in np.argwhere(~np.isfinite(values))[:1]:
        raise Sim2RealError(
            f"{recording.root}: {names[joint]} is empty in {recording.index.names(row[None])[0]}."
        )
    unit = notes.angles or _evident_unit(values[:, ~arm.prismatic], names)
    joints = np.where(arm.prismatic | (unit == "radians"), values, np.radians(values))
    for row, joint in np.argwhere(beyond_limits(joints, arm))[:1]:
        raise ValueError(
            f"{names[joint]} is {values[row, joint]:.4g} in {recording.index.names(row[None])[0]}, "
            f"which as {'metres' if arm.prismatic[joint] else unit} is beyond the limits of the "
            f"rig's {joint_names(arm)[joint]}. Joints must have the URDF's zeros and directions, "
            "and motors' steps cannot be read. Check `angles` and `joints`"
        )
    return joints


def _evident_unit(angles: np.ndarray, names: list[str]) -> str:
    peak = np.abs(angles).max(initial=0)
    for ending, unit in (("deg", "degrees"), ("rad", "radians")):
        if any(re.search(f"[._]{ending}$", name, re.IGNORECASE) for name in names):
            return unit
    if not angles.size or 1.01 < peak <= 2.1 * np.pi:
        return "radians"
    if peak > _MOST_NORMALISED:
        return "degrees"
    unit, span = ("radians", 1) if peak <= 1.01 else ("degrees", 100)
    raise ValueError(
        f"its joints run from {angles.min():.3g} to {angles.max():.3g}, so they may be {unit} or "
        f"normalised to ±{span}. Normalised joints do not say where the arm is: record again with "
        f"--robot.use_degrees=true. If they are {unit}, write `angles: {unit}`"
    )


def _openings(
    recording: Recording, others: dict[str, np.ndarray], notes: Notes
) -> np.ndarray | None:
    """`others` are the state's columns that are not joints. A feature of its own counts too."""
    own = [
        key
        for key, feature in recording.info.features.items()
        if feature.shape == [1] and feature.dtype != "string" and key.startswith("observation")
    ]

    def read(name: str) -> np.ndarray:
        return others[name] if name in others else recording.column(name)[:, 0]

    note = notes.gripper
    if note is None and OPENING_COLUMN in others:
        note = GripperNote(name=OPENING_COLUMN, closed=0, open=1)
    if note is None:
        for name in filter(_GRIPPER.search, [*others, *own]):
            raise ValueError(
                f"{name} runs from {np.nanmin(read(name)):.4g} to {np.nanmax(read(name)):.4g}, and "
                "each gripper has its own scale. Write what it reads when empty and shut, and when "
                f"wide open, as `gripper: {{name: {name}, closed: NUMBER, open: NUMBER}}`"
            )
        return None
    if note.name not in (known := [*others, *own]):
        raise ValueError(
            f"it has no {note.name}, only {', '.join(known) or 'joints'}. Mend `gripper`"
        )
    openings = ((values := read(note.name)) - note.closed) / (note.open - note.closed)
    for row in np.flatnonzero(~(np.abs(openings - 0.5) <= 0.5 + _OPENING_SLACK))[:1]:
        raise ValueError(
            f"{note.name} is {values[row]:.4g} in {recording.index.names(row[None])[0]}, outside "
            f"{note.closed:g} (closed) to {note.open:g} (open). Give its range as `gripper`"
        )
    return openings.clip(0, 1)
