import numpy as np

import sim2real_env
from harness.cells import POSE, REACH, random_states
from sim2real_env import locate, read_table, track
from sim2real_env.perception.photometric import PhotometricObjective
from sim2real_env.perception.refine_joints import refine_joints, scan_joints
from sim2real_env.perception.refine_objects import fit_sizes, poses_of
from sim2real_env.photos import Photos, read_photo, write_picture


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
    objective, truth = (
        PhotometricObjective(translator.rig, translator.appearance),
        read_table(POSE / "val.csv", translator.rig),
    )
    misses = []
    for row in range(5):
        target, true = (
            objective.target(read_photo(POSE / "val" / truth.photos[row])),
            truth.states.joints[row],
        )
        joints, nothing = true + np.array([0.1, 0.01, -0.1, 0.02, 0.1, -0.05, 0]), np.empty((0, 3))
        for _ in range(3):
            joints = refine_joints(
                objective, target, scan_joints(objective, target, joints, nothing), nothing
            )
        misses.append(np.degrees(np.linalg.norm((joints - true)[:6])))
    assert np.median(misses) < 3


def test_a_wrong_size_is_measured_along_each_axis(translator):
    rig, states = translator.rig, random_states(translator.rig, 12)
    true = np.dstack([states.planar, np.tile([1.0, 1.0, 1.04], (12, 5, 1))])
    photos = translator.still_camera()(
        np.stack([poses_of(rig, *pair) for pair in zip(states.joints, true, strict=True)])
    )
    sizes = fit_sizes(
        PhotometricObjective(rig, translator.appearance), photos, states, np.ones((5, 3))
    )
    np.testing.assert_allclose(np.median(sizes, axis=0), [1, 1, 1.04], atol=0.015)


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
