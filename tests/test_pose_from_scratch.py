"""From photos of an arm, with no joint log, to a policy that reads its pose."""

from pathlib import Path

import numpy as np
import pytest

import sim2real_env
from sim2real_env.perception.verification import CONFIDENT, Verifier
from sim2real_env.rig.sampling import sample_joints
from tests.tabletop import painted, photos_of, saved

CELL = f"""\
robot:
  urdf: '{Path(__file__).parent / "formats/v1/pointer.urdf"}'
  home_deg: [90, 0]
  joint_range_deg: [[50, 130], [-35, 25]]
camera:
  size: [128, 96]
  matrix: [[190, 0, 64], [0, 190, 48], [0, 0, 1]]
  pose: {{position: [0.5, 0.1, 0.45], looking_at: [0.1, 0.1, 0.15]}}
"""


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """The fitted translator, and 20 photos with their states, of which it has seen the first 12."""
    folder = tmp_path_factory.mktemp("pointer")
    (folder / "rig.yaml").write_text(CELL, "utf-8")
    rig = sim2real_env.load_rig(folder / "rig.yaml")
    states = rig.states(sample_joints(rig, 20, np.random.default_rng(0)))
    photos = photos_of(painted(rig), states)
    saved(folder, rig, photos[:12], states[:12])
    return sim2real_env.fit(rig, folder / "photos", steps=30), photos, states


def test_self_pairing_finds_the_joints(cell):
    translator, _, states = cell
    errors = np.degrees(np.abs(translator.record["states"]["joints"] - states.joints[:12]))
    assert np.median(errors.max(1)) < 2


def test_the_pose_policy_learns(cell):
    translator, photos, states = cell
    policy = sim2real_env.train(translator.rig, translator, "pose", steps=60)
    images = [policy.rig.camera.prepare(each, policy.estimator.camera.size) for each in photos[12:]]
    guesses = np.concatenate([policy.estimator.guess(each).state.joints for each in images])
    truth = states.joints[12:]
    assert np.abs(guesses - truth).mean() < 0.5 * np.abs(truth - truth.mean(0)).mean()
    assert np.mean([policy.estimate(each).confidence >= CONFIDENT for each in photos[12:]]) > 0.6


@pytest.mark.parametrize(("focal", "trusted"), [(190, True), (30, False)])
def test_a_wrist_that_is_too_small_to_judge_is_declined(tmp_path, focal, trusted):
    (tmp_path / "rig.yaml").write_text(CELL.replace("190", str(focal)), "utf-8")
    rig = sim2real_env.load_rig(tmp_path / "rig.yaml")
    translator, state = painted(rig), rig.states()
    found = Verifier(rig, translator.appearance).joints(photos_of(translator, state)[0], state)
    assert (found.confidence >= CONFIDENT) == trusted
