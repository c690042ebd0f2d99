"""Who may import whom. docs/architecture.md gives the reasons."""

from pathlib import Path

import pytest

from harness.imports import Sources

PACKAGE = "sim2real_env"
LAYERS = [
    ("errors", "plugins", "progress", "solver"),
    ("files",),
    ("stored", "videos", "recordings", "yaml_files"),
    ("rig", "drawing"),
    ("photos", "render", "control"),
    ("formats", "training", "sim", "standin", "tasks"),
    ("translate",),
    ("perception", "envs"),
    ("fitting", "policies", "datasets"),
    ("learning",),
    ("real", "realigning"),
    ("report", "demo"),
    ("__init__",),
    ("cli",),
    ("baselines",),
]
"""A part imports only from earlier rows."""


def inside(*parts):
    return [f"{PACKAGE}.{part}" for part in parts]


RULES = {
    "layers": lambda code: code.against_layers(PACKAGE, LAYERS),
    "no cycle": lambda code: code.cycle(),
    "the core imports no baseline": lambda code: code.importing(
        inside("baselines"), [PACKAGE], but=inside("baselines")
    ),
    "only plugins.py names a baseline": lambda code: code.naming(
        r"([\w.]*\.)?baselines([.:][\w.:]+)?", [PACKAGE], but=inside("baselines", "plugins")
    ),
    "only physics and the collision check use PyBullet": lambda code: code.importing(
        ["pybullet", "pybullet_utils", "pybullet_data", *inside("sim.bullet")],
        [PACKAGE],
        but=inside("sim", "real.clearance"),
    ),
    "the stand-in shares nothing with the shader": lambda code: code.importing(
        ["moderngl", *inside("render")], inside("standin")
    ),
    "only tests import tests": lambda code: code.importing(
        ["tests", "conftest"], [PACKAGE, "benchmarks", "harness", "experiments", "examples"]
    ),
    "the package needs nothing that the wheel leaves out": lambda code: code.importing(
        ["benchmarks", "harness", "experiments", "examples"], [PACKAGE]
    ),
}


def task_names(code):
    """`pose` is also the key of a camera's pose in rig files."""
    allowed = inside("tasks", "formats.upgrades", "demo")
    return code.naming("reach", [PACKAGE], but=allowed) + code.naming(
        "pose", [PACKAGE], but=allowed + inside("rig", "fitting.calibration")
    )


RULES["only tasks/ names a task"] = task_names


def sources(root):
    return Sources(root, PACKAGE, "benchmarks", "harness", "experiments", "examples")


def planted(root, files):
    """A small project that keeps every rule, with `files` written over it."""
    clean = {f"{part}/__init__": "" for part in ("rig", "render", "baselines")} | {
        "__init__": "",
        "rig/arm": "import numpy",
        "rig/rig": "from . import arm",
        "render/gl": "from sim2real_env.rig import arm",
        "sim/bullet": "import pybullet",
        "baselines/cut": "import sim2real_env.render.gl",
        "plugins": "HOME = 'baselines.cut:Cut'",
        "tasks/reach": "NAME = 'reach'",
    }
    for name, text in (clean | files).items():
        path = (root / PACKAGE / f"{name}.py").resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return sources(root)


@pytest.fixture(scope="module")
def project():
    return sources(Path(__file__).parent.parent)


@pytest.mark.parametrize("rule", RULES)
def test_the_project_keeps_the_rule(project, rule):
    assert f"{PACKAGE}.errors" in project.imports[f"{PACKAGE}.files"]
    assert RULES[rule](project) == []


def test_a_clean_project_breaks_no_rule(tmp_path):
    code = planted(tmp_path, {})
    assert [check(code) for check in RULES.values()] == [[]] * len(RULES)


@pytest.mark.parametrize(
    "text",
    [
        "import sim2real_env.render.gl",
        "import os, sim2real_env.render.gl as drawing",
        "from sim2real_env.render.gl import Pass",
        "from sim2real_env.render import gl",
        "from ..render import gl",
        "from ..render.gl import *",
        "class Arm:\n def draw(self):\n  from sim2real_env.render import gl",
        "if TYPE_CHECKING:\n import sim2real_env.render.gl",
        "try:\n import sim2real_env.render.gl\nexcept ImportError:\n pass",
        "importlib.import_module('sim2real_env.render.gl')",
    ],
)
def test_every_form_of_import_is_seen(tmp_path, text):
    code = planted(tmp_path, {"rig/arm": text})
    assert RULES["layers"](code) == ["sim2real_env.rig.arm imports sim2real_env.render.gl"]
    assert code.cycle() == inside("render.gl", "rig.arm")


@pytest.mark.parametrize(
    ("rule", "name", "text"),
    [
        ("layers", "photos", "from sim2real_env import render"),
        ("layers", "rig/__init__", "from .. import render"),
        ("layers", "newcomer", ""),
        ("no cycle", "rig/arm", "def load():\n from .rig import Rig"),
        ("the core imports no baseline", "plugins", "from .baselines import cut"),
        ("only plugins.py names a baseline", "rig/arm", "HOME = 'sim2real_env.baselines.cut'"),
        ("only physics and the collision check use PyBullet", "envs/cell", "import pybullet as p"),
        ("only physics and the collision check use PyBullet", "demo", "from .sim import bullet"),
        ("the stand-in shares nothing with the shader", "standin/paint", "from ..render import gl"),
        ("only tests import tests", "../benchmarks/speed", "from tests.conftest import CAMERA"),
        ("only tests import tests", "../harness/cells", "def cell():\n import tests.test_rig"),
        ("the package needs nothing that the wheel leaves out", "demo", "import harness.cells"),
    ],
)
def test_a_planted_violation_is_caught(tmp_path, rule, name, text):
    assert RULES[rule](planted(tmp_path, {name: text}))


@pytest.mark.parametrize("task", ["reach", "pose"])
def test_a_planted_task_name_is_caught(tmp_path, task):
    code = planted(tmp_path, {"real/env": f"special = task == '{task}'"})
    assert task_names(code) == [f"sim2real_env.real.env:1 names '{task}'"]
