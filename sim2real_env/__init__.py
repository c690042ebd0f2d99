"""Photos of a robot cell in; a Gymnasium environment that looks like its camera feed out.

Importing this registers the environments. The names below load on first use, so that the import
brings in neither torch nor OpenGL.
"""

import importlib
from typing import Any

import gymnasium

from sim2real_env.errors import Sim2RealError

EPISODE_STEPS = 50

_HOMES = {
    "rig": ("Rig", "States", "load_rig", "read_table", "write_table"),
    "render": ("Renderer",),
    "translate": ("Translator", "load_translator"),
    "translate.export": ("render_states", "translate_scenes"),
    "translate.settings": ("Unpaired",),
    "fitting": ("fit",),
    "perception": ("locate", "track"),
    "policies": ("Policy", "load_policy", "predict", "train"),
    "policies.dataset": ("ExpertDataset",),
    "envs": ("CameraObservation", "TranslateObservation"),
    "envs.sb3": ("make_sb3_vec",),
    "standin": ("StandInCamera", "photograph"),
    "real": ("RealCellEnv", "capture", "deploy", "doctor", "overlay"),
    "real.drivers": ("ArmFault", "Driver"),
    "fitting.calibration": ("Board", "calibrate_board", "calibrate_intrinsics", "calibrate_pose"),
    "rig.editing": ("init_rig",),
    "report": ("write_report",),
    "files": ("shipped",),
    "demo": ("run_demo",),
}
__all__ = ["EPISODE_STEPS", "Sim2RealError"]
__all__ += [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


for _task in ("reach", "pose"):
    gymnasium.register(
        f"XArm{_task.title()}UVL-v0",
        "sim2real_env.envs.cell:CellEnv",
        max_episode_steps=EPISODE_STEPS,
        kwargs={"task": _task},
    )
    gymnasium.register(
        f"RealXArm{_task.title()}-v0",
        "sim2real_env.real.env:RealCellEnv",
        max_episode_steps=3 * EPISODE_STEPS,  # the guard keeps a real arm slower
        nondeterministic=True,
        kwargs={"task": _task},
    )
    gymnasium.register(
        f"TritonXArm{_task.title()}-v0",
        "sim2real_env.envs.wrappers:make_translated",
        vector_entry_point="sim2real_env.envs.vector:TranslatedVectorEnv",
        max_episode_steps=EPISODE_STEPS,
        kwargs={"task": _task},
    )
