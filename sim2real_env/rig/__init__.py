"""One work cell: its file, camera, arm, meshes and states."""

from sim2real_env.rig.arm import Arm
from sim2real_env.rig.camera import Camera
from sim2real_env.rig.load import load_rig
from sim2real_env.rig.rig import Part, Rig
from sim2real_env.rig.states import States
from sim2real_env.rig.table import StateTable, read_table, write_table

__all__ = [
    "Arm",
    "Camera",
    "Part",
    "Rig",
    "StateTable",
    "States",
    "load_rig",
    "read_table",
    "write_table",
]
