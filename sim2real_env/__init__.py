"""Photos of a robot cell in; a Gymnasium environment that looks like its camera feed out.

Importing this registers the environments. The names below load on first use, so that the import
brings in neither torch nor OpenGL.
"""

import importlib
from typing import Any

from sim2real_env.errors import Sim2RealError
from sim2real_env.tasks import register_task
from sim2real_env.tasks.defaults import EPISODE_STEPS

_HOMES = {
    "rig": ("Rig", "States", "load_rig", "read_table", "write_table"),
    "render": ("Renderer",),
    "translate": ("Translator", "load_translator"),
    "translate.export": ("render_states", "translate_scenes"),
    "translate.settings": ("Unpaired",),
    "fitting": ("fit",),
    "realigning": ("realign",),
    "perception.locating": ("locate",),
    "perception.tracking": ("track",),
    "policies": ("Policy", "load_policy", "predict", "train"),
    "policies.dataset": ("ExpertDataset",),
    "learning.agent": ("Agent", "Encoder", "load_agent", "load_encoder"),
    "learning.cloning": ("clone_env",),
    "learning.commands": ("clone",),
    "learning.features": ("VecEncode", "train_encoder"),
    "datasets": ("LeRobotObservation", "record"),
    "tasks.task": ("Moment", "TargetTask", "Task", "object_index"),
    "control.modes": ("JointTarget", "ToolTarget"),
    "rig.envelope": ("Envelope",),
    "sim": ("Simulator",),
    "envs": ("CameraObservation", "TranslateObservation"),
    "envs.sb3": ("make_sb3_vec",),
    "standin": ("StandInCamera", "photograph"),
    "real": ("RealCellEnv", "capture", "deploy", "doctor", "overlay"),
    "real.drivers": ("ArmFault", "Driver", "GripperDriver"),
    "fitting.calibration": ("Board", "calibrate_board", "calibrate_intrinsics", "calibrate_pose"),
    "rig.editing": ("init_rig",),
    "sim.adapters.rig_export": ("init_rig_from_env",),
    "report": ("write_report",),
    "files": ("shipped",),
    "demo": ("run_demo",),
}
__all__ = ["EPISODE_STEPS", "Sim2RealError", "register_task"]
__all__ += [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
