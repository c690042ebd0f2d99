import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import settings

import sim2real_env
from harness.cells import REACH

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

CAMERA = """\
camera:
  size: [160, 120]
  matrix: [[150, 0, 81], [0, 151, 58], [0, 0, 1]]
  distortion: [-0.1, 0.02, 0.001, -0.001, 0]
  pose: {position: [1.1, 0.3, 0.7], looking_at: [0.35, 0, 0.2]}
"""
SLOWEST = ["fitting", "experiments", "calibration", "policies", "shapes", "pose_from_scratch"]
SLOWEST += ["project", "learning", "report", "realign", "envs", "tasks", "wrist", "unpaired"]


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that neither worker is left with one at the end."""
    ranks = {f"test_{name}": rank for rank, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


@pytest.fixture(scope="session")
def data():
    if "SIM2REAL_DATA" not in os.environ:
        pytest.skip("SIM2REAL_DATA does not name the folder of test data")
    return Path(os.environ["SIM2REAL_DATA"])


@pytest.fixture(scope="session")
def rig():
    return sim2real_env.load_rig(REACH / "rig.yaml")


@pytest.fixture(scope="session")
def translator():
    return sim2real_env.load_translator(REACH / "translator.safetensors")


@pytest.fixture(scope="session")
def reacher():
    return sim2real_env.load_policy(sim2real_env.shipped("policies/reach.safetensors"))


@pytest.fixture(scope="session")
def imitator():
    return sim2real_env.load_policy(sim2real_env.shipped("policies/pose.safetensors"))


@pytest.fixture(scope="session")
def small_vgg(tmp_path_factory):
    """A folder with random weights in VGG-16's layout, eight channels wide."""
    folder, rng, weights = tmp_path_factory.mktemp("vgg"), np.random.default_rng(0), {}
    for index in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28):
        shape = (8, 8 if index else 3, 3, 3)
        weights[f"features.{index}.weight"] = rng.normal(0, 0.17, shape).astype(np.float32)
        weights[f"features.{index}.bias"] = np.zeros(8, np.float32)
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return folder


@pytest.fixture
def write_rig(tmp_path):
    """Writes a small rig with some more text, and returns its path."""

    def write(text="", camera=CAMERA):
        path = tmp_path / "rig.yaml"
        path.write_text(camera + text, encoding="utf-8")
        return path

    return write
