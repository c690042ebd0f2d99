"""Knowing when an estimate is wrong, on path-traced photos and on edits of them."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import sim2real_env
from harness import edits
from harness.cells import POSE, REACH, random_states
from sim2real_env.perception.landmarks import Landmarks
from sim2real_env.perception.verification import CONFIDENT, Verifier
from sim2real_env.photos import Photos, read_photo
from sim2real_env.rig.light import sample_lights
from sim2real_env.rig.resting import resting_poses
from sim2real_env.rig.states import upright_poses

LAYOUT = np.array(
    [[0.6, 0.14, 0], [0.42, -0.2, 1], [0.55, -0.1, 2], [0.38, 0.2, 0], [0.48, 0.03, 1]]
)


def held_out(folder, rig):
    photos = Photos.open(folder / "val").load(rig.camera, rig.camera.size, 99)[1]
    return photos, sim2real_env.read_table(folder / "val.csv", rig).states


@pytest.mark.parametrize("edit", edits.OBJECT_EDITS)
def test_an_edited_object_is_placed_rightly_or_declined(reacher, edit):
    photos, states = held_out(REACH, rig := reacher.rig)
    for row in range(10):
        k = row % 5
        photo, true = edit(rig, reacher.estimator.backdrop, photos[row], states[row], k)
        estimate = reacher.estimate(photo, states.joints[row])
        error_m = np.linalg.norm(estimate.state.positions[0, k] - true)
        assert estimate.confidence[k] < CONFIDENT or error_m < 0.01, (row, error_m)


def test_an_object_that_is_drawn_in_the_air_is_not_placed_on_the_table(reacher, translator):
    states, camera = held_out(REACH, reacher.rig)[1], translator.still_camera()
    for row in range(10):
        state, k = states[row], row % 5
        state.positions[0, k, 2] += 0.05
        estimate = reacher.estimate(camera(state)[0], state.joints[0])
        error_m = np.linalg.norm((estimate.state.positions - state.positions)[0, k])
        assert estimate.confidence[k] < CONFIDENT or error_m < 0.01, (row, error_m)


def test_clean_photos_are_not_declined(reacher, imitator):
    for policy, folder in ((reacher, REACH), (imitator, POSE)):
        photos, states = held_out(folder, policy.rig)
        sure = [
            policy.estimate(*each).confidence
            for each in zip(photos[:15], states.joints, strict=False)
        ]
        assert np.mean(np.array(sure) >= CONFIDENT) > 0.93


def test_a_covered_forearm_is_declined(imitator):
    photos, states = held_out(POSE, imitator.rig)
    for row in range(6):
        estimate = imitator.estimate(edits.forearm_covered(imitator.rig, photos[row], states[row]))
        error = np.degrees(np.linalg.norm((estimate.state.joints - states.joints[row])[0, :6]))
        assert estimate.confidence < CONFIDENT or error < 15


def test_a_state_that_is_off_has_no_confidence(translator):
    rig, verifier = translator.rig, Verifier(translator.rig, translator.appearance)
    true = rig.states(objects=LAYOUT[None])
    target = verifier.objective.target(translator.still_camera()(true)[0])

    def confidence(state):
        return verifier.judge_objects(verifier.objective.compare(target, state)).confidence

    assert confidence(true).min() > 0.9
    assert confidence(rig.states(objects=LAYOUT[None] + [0, 0.012, 0])).max() < CONFIDENT
    assert confidence(rig.states(objects=np.roll(LAYOUT, 1, 0)[None])).max() < 0.05


@pytest.mark.parametrize("how", ["lying", "stacked"])
def test_an_object_that_lies_down_or_stands_on_another_gets_its_full_pose(reacher, translator, how):
    rig = translator.rig
    state = rig.states(objects=LAYOUT[None])
    if how == "lying":
        lying = next(pose for pose in resting_poses(rig.objects[3]) if abs(pose[2, 2]) < 0.1)
        state.object_poses[0, 3] = upright_poses(np.array([0.4, 0.19, 0.7])) @ lying
    else:
        state.positions[0, 1] = state.positions[0, 0] + [0, 0, rig.objects[0].bounds[1, 2]]
    estimate = reacher.estimate(translator.still_camera()(state)[0], rig.home)
    moved = 3 if how == "lying" else 1
    assert estimate.confidence[moved] >= CONFIDENT
    np.testing.assert_allclose(
        estimate.state.positions[0, moved], state.positions[0, moved], atol=3e-3
    )
    np.testing.assert_allclose(
        estimate.state.object_poses[0, moved, :3, 2], state.object_poses[0, moved, :3, 2], atol=0.1
    )


def test_a_box_rests_on_six_sides_with_its_centre_over_the_origin(write_rig):
    (box,) = sim2real_env.load_rig(write_rig("objects: {a: {box: [0.08, 0.06, 0.04]}}")).objects
    centres = resting_poses(box) @ [0, 0, 0.02, 1]
    np.testing.assert_allclose(
        np.sort(centres[:, 2]), [0.02, 0.02, 0.03, 0.03, 0.04, 0.04], atol=1e-4
    )
    np.testing.assert_allclose(centres[:, :2], 0, atol=1e-4)


def test_a_change_of_light_is_not_a_moved_camera_and_a_bump_declines_everything(
    reacher, translator
):
    states = replace(
        random_states(translator.rig, 20), lights=sample_lights(20, np.random.default_rng(1))
    )
    landmarks, photos = Landmarks(translator.backdrop), translator.camera()(states)
    assert not any(map(landmarks.moved, photos))
    bumped = cv2.warpAffine(
        photos[0], np.array([[1.0, 0, 4], [0, 1, 2]]), (320, 240), borderMode=cv2.BORDER_REFLECT
    )
    assert reacher.estimate(photos[0]).confidence.max() > CONFIDENT
    assert reacher.estimate(bumped).confidence.max() == 0


def test_a_stream_searches_once_and_still_notices_a_change(reacher, translator, monkeypatch):
    rig, estimator = reacher.rig, reacher.estimator
    lying = rig.states(objects=LAYOUT[None])
    lying.object_poses[0, 0] = upright_poses(LAYOUT[0]) @ resting_poses(rig.objects[0])[1]
    camera = translator.still_camera(estimator.camera.size)
    first = estimator.estimate(camera(lying)[0], rig.home)
    assert first.confidence[0] >= CONFIDENT

    with monkeypatch.context() as patch:
        patch.setattr(estimator.verifier, "_search", None)
        second = estimator.estimate(camera(lying)[0], rig.home, first)
    assert second.confidence[0] >= CONFIDENT
    assert np.abs(second.state.positions - lying.positions)[0, 0].max() < 0.003

    standing = rig.states(objects=LAYOUT[None])
    third = estimator.estimate(camera(standing)[0], rig.home, second)
    assert third.confidence[0] >= CONFIDENT
    assert np.abs(third.state.positions - standing.positions)[0, 0].max() < 0.003


def test_a_corner_of_a_block_that_peeps_from_behind_the_arm_is_declined():
    """It fits as well 13 mm away, and a quarter turn round."""
    policy = sim2real_env.load_policy(sim2real_env.shipped("policies/reach.safetensors"))
    table = sim2real_env.read_table(REACH / "val.csv", policy.rig)
    true = table.states[table.rows_for(["016.jpg"])]
    estimate = policy.estimate(read_photo(REACH / "val/016.jpg"), true.joints[0])
    errors_m = np.linalg.norm(estimate.state.positions - true.positions, axis=-1)[0]
    sure = estimate.confidence >= CONFIDENT
    assert sure.sum() >= 3
    assert errors_m[sure].max() < 0.01
