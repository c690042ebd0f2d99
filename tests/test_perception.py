import cv2
import numpy as np
import pytest

import sim2real_env
from harness.cells import POSE, REACH, random_states
from sim2real_env import locate, read_table, track
from sim2real_env.perception.photometric import PhotometricObjective
from sim2real_env.perception.refine_joints import refine_joints, scan_joints
from sim2real_env.photos import Photos, read_photo, write_picture
from sim2real_env.rig.light import COLOUR, FALLOFF, LAMP, SHADOW
from sim2real_env.rig.table import known_states


def test_locate_on_stand_in_photos(rig, translator, tmp_path):
    truth = read_table(REACH / "val.csv", rig)
    sim2real_env.write_table(tmp_path / "joints.csv", rig, truth.photos, truth.states.joints)
    located = locate(
        rig, REACH / "val", translator, tmp_path / "out.csv", states=tmp_path / "joints.csv"
    )
    found = read_table(tmp_path / "out.csv", rig).states.planar
    misses = np.linalg.norm((found - truth.states.planar)[..., :2], axis=-1)
    assert np.isnan(misses).mean() < 0.04
    assert np.nanmean(misses) < 1.5e-3
    assert located.residuals.max() < 0.03


def test_locate_leaves_out_an_absent_object(rig, translator, tmp_path):
    state = rig.states(objects=random_states(rig, 1).object_poses)
    state.object_poses[0, 1] = np.nan
    write_picture(tmp_path / "a.png", translator.camera()(state)[0])
    found = locate(rig, tmp_path, translator).states.planar
    np.testing.assert_allclose(found[..., :2], state.planar[..., :2], atol=1e-3)


def test_joints_are_pulled_onto_a_photo():
    translator = sim2real_env.load_translator(POSE / "translator.safetensors")
    rig, objective = translator.rig, PhotometricObjective(translator.rig, translator.appearance)
    truth, errors = read_table(POSE / "val.csv", rig), []
    for row in range(5):
        true = truth.states.joints[row]
        start = rig.states(true + np.array([[0.1, 0.01, -0.1, 0.02, 0.1, -0.05, 0]]))
        found = objective.compare(
            objective.target(read_photo(POSE / "val" / truth.photos[row])), start
        )
        for _ in range(2):
            found = refine_joints(objective, scan_joints(objective, found), (0.8,) * 3)
        errors.append(np.degrees(np.linalg.norm((found.state.joints[0] - true)[:6])))
    assert np.median(errors) < 2


def test_another_lamp_is_found_written_and_drawn_again(rig, translator, tmp_path):
    state = rig.states(objects=random_states(rig, 1).object_poses)
    state.lights[0, COLOUR], state.lights[0, FALLOFF] = (-0.1, -0.2, -0.4), (0.3, -0.1, 0, 0, 0)
    state.lights[0, SHADOW], state.lights[0, LAMP] = 0.5, (2.0, -0.35, 0)
    write_picture(tmp_path / "photos/a.png", photo := translator.still_camera()(state)[0])
    found = locate(rig, tmp_path / "photos", translator, tmp_path / "found.csv").states
    np.testing.assert_allclose(found.positions, state.positions, atol=2e-3)
    np.testing.assert_allclose(found.lights[0, :8], state.lights[0, :8], atol=0.08)
    assert found.lights[0, LAMP][0] == pytest.approx(2.0, abs=0.25)
    (fake,) = sim2real_env.render_states(
        rig, tmp_path / "found.csv", tmp_path, translator=translator
    )
    usual = translator.camera()(rig.states(objects=state.object_poses))[0]
    assert cv2.absdiff(read_photo(fake), photo).mean() < 0.2 * cv2.absdiff(usual, photo).mean()


def test_the_joint_log_beside_the_photos_is_read_unless_refused(rig, tmp_path):
    (tmp_path / "shots").mkdir()
    states = random_states(rig, 1)
    assert known_states(None, rig, tmp_path / "shots") is None
    sim2real_env.write_table(
        tmp_path / "shots.csv", rig, ["a.jpg"], states.joints, states.object_poses
    )
    table = known_states(None, rig, tmp_path / "shots")
    np.testing.assert_allclose(table.states.joints, states.joints, atol=1e-6)
    assert not table.has_objects  # true states are for scoring, and are used only if given
    assert known_states(False, rig, tmp_path / "shots") is None
    (tmp_path / "shots.csv").write_text("my,notes\n1,2\n")
    with pytest.raises(sim2real_env.Sim2RealError, match=r"shots\.csv.*--no-log"):
        known_states(None, rig, tmp_path / "shots")


def test_tracks_keep_their_numbers_through_a_crossing_and_end_when_an_object_goes(
    rig, translator, tmp_path
):
    objects = np.full((40, 5, 3), np.nan)
    objects[:, 0] = np.linspace([0.56, -0.12, 0], [0.56, 0.16, 1], 40)
    objects[:, 1] = np.linspace([0.47, 0.12, 0], [0.47, -0.14, 0], 40)
    objects[:12, 4] = objects[28:, 4] = 0.4, 0.22, 1
    for index, frame in enumerate(translator.camera()(rig.states(objects=objects))):
        write_picture(tmp_path / f"frames/{index}.png", frame)
    tracked = track(
        rig, tmp_path / "frames", translator, tmp_path / "out.csv", overlay=tmp_path / "out.mp4"
    )
    np.testing.assert_allclose(tracked.objects[..., :2], objects[..., :2], atol=5e-3)
    assert [len(set(numbers[np.isfinite(numbers)])) for numbers in tracked.numbers.T] == [
        1,
        1,
        0,
        0,
        2,
    ]
    assert (
        Photos.open(tmp_path / "out.mp4").count
        == len(read_table(tmp_path / "out.csv", rig).photos)
        == 40
    )
