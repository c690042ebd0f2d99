"""Fitting and calibrating a camera on the arm. The shader takes the photos, in a made-up room."""

import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from harness.cells import lightened, random_states
from sim2real_env import Sim2RealError, calibrate_pose, fit, load_rig, load_translator, write_table
from sim2real_env.fitting.calibration.hand_eye import fit_mount, moved
from sim2real_env.fitting.judging import judge_camera
from sim2real_env.photos import write_picture
from sim2real_env.real.capturing import _candidates
from sim2real_env.render import Lamp, Painter, Renderer
from sim2real_env.render.plain import plain_appearance, plain_palettes
from sim2real_env.render.room import Room, RoomView
from sim2real_env.rig.camera import pose_distance
from sim2real_env.rig.camera_poses import with_wrist_turned
from sim2real_env.rig.editing import write_camera
from sim2real_env.training import Run
from sim2real_env.translate.lamp import find_lamp

WRIST = """cameras:
  wrist:
    size: [128, 80]
    matrix: [[90, 0, 65], [0, 90, 39], [0, 0, 1]]
    distortion: [-0.1, 0.02, 0, 0]
    mount: link_eef
    pose: {position: [0.07, 0, 0], looking_at: [0.05, 0, 0.3], up: [1, 0, 0]}
"""
OFF = np.array([0.6, -0.48, 0.64, -0.64, 0.6, 0.48])  # 5° and 2 cm


def room(contrast=25):
    noise = np.random.default_rng(0).normal(size=(2, 60, 60, 1))
    blotches = [cv2.resize(each, (480, 480), interpolation=cv2.INTER_CUBIC) for each in noise]
    textures = (
        np.array([[150, 120, 90], [70, 90, 130]])[:, None, None]
        + contrast * np.stack(blotches)[..., None]
    )
    focus, centre, vignette = np.array([[0.4, 0, 0.6], [0.4, 0, 0.3], [-0.12, -0.06, 0]])
    return Room(textures.clip(0, 255).astype(np.uint8), focus, centre, -0.5, 2, vignette[:2])


def turning(rig, count, seed=0):
    rng = np.random.default_rng(seed)
    states = random_states(rig, count, seed)
    return replace(states, joints=with_wrist_turned(rig, states.joints, rng))


def shots(rig, states, contrast=25):
    bare = RoomView(Renderer(rig), room(contrast)).colours(states[0])[0]
    backdrop = (255 * bare).round().astype(np.uint8)
    painter = Painter(rig, replace(plain_appearance(rig, backdrop), room=room(contrast)))
    frames, rng = painter(states, plain_palettes(rig, len(states))), np.random.default_rng(0)
    noisy = frames * rng.normal(1, 0.01, (len(frames), 1, 1, 1)) + rng.normal(0, 2, frames.shape)
    return noisy.clip(0, 255).astype(np.uint8)


def saved(folder, rig, states, photos, objects=True):
    """Photos by sub-folder, and their table beside them."""
    names = [f"{row}.png" for row in range(len(states))]
    for sub, own in photos.items():
        for name, photo in zip(names, own, strict=True):
            write_picture(folder / sub / name, photo)
    table = folder.with_suffix(".csv")
    write_table(table, rig, names, states.joints, states.planar if objects else None)
    return table


def mse(a, b):
    return float(((a / 255 - b / 255) ** 2).mean())


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("wrist") / "rig.yaml"
    objects = "objects: {cube: {box: [0.04, 0.04, 0.04]}}\n"
    path.write_text(WRIST + objects + "table: {centre: [0.35, 0], size: [1.1, 0.9]}\n")
    return path


@pytest.fixture(scope="module")
def cell(path):
    return load_rig(path)


@pytest.fixture
def quick_fit(monkeypatch):
    """Without the search for shapes and for the lamp."""
    monkeypatch.setattr("sim2real_env.fitting.self_pairing.SelfPairing.pair", lambda self: None)
    monkeypatch.setattr(
        sys.modules["sim2real_env.fitting.fit"], "find_lamp", lambda rig, *_: Lamp.over(rig)
    )


def test_the_lamp_is_found_from_the_shadows_under_the_wrist(cell):
    states, true = turning(cell, 16), Lamp.over(cell)
    found = find_lamp(cell, shots(cell, states), states)
    ways = [each.position - each.cell[:3] for each in (true, found)]
    assert ways[0] @ ways[1] > np.cos(np.radians(12)) * np.linalg.norm(ways, axis=1).prod()


def test_a_mount_is_found_from_the_table_alone(path, cell, tmp_path):
    captured = _candidates(cell, cell.home[None], np.random.default_rng(0))[:50]
    states, start = replace(turning(cell, 50), joints=captured), moved(cell.camera, OFF)
    log = saved(tmp_path / "photos", cell, states, {"wrist": shots(cell, states)}, objects=False)
    write_camera(path, tmp_path / "rig.yaml", {"pose": start.mount.camera_to_part})
    apart = pose_distance(
        load_rig(tmp_path / "rig.yaml").camera.camera_to_base, cell.camera.camera_to_base
    )
    np.testing.assert_allclose(apart, [0.02, np.radians(5)], rtol=0.01)
    found = load_rig(calibrate_pose(tmp_path / "rig.yaml", tmp_path / "photos", log).rig)
    metres, radians = pose_distance(found.camera.camera_to_base, cell.camera.camera_to_base)
    assert metres < 0.001
    assert radians < np.radians(0.15)
    bare = replace(cell.with_camera(start), parts=cell.links)
    with pytest.raises(Sim2RealError, match=r"20 mm and 5\.0° from its mount"):
        fit(bare, tmp_path / "photos")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("plain", "If it is plain"),
        ("log", "check the joint log"),
        ("focal", "focal length that is -"),
        ("unturned", "turns too little"),
        ("still", "at least 8 different poses"),
    ],
)
def test_photos_that_cannot_tell_the_mount_are_refused(cell, fault, message):
    states, start = turning(cell, 24), moved(cell.camera, OFF / 2)
    if fault == "unturned":
        tools = cell.arm.tool_pose(states.joints)
        for _ in range(3):  # the last joint takes out the turn about the vertical
            states.joints[:] = cell.arm.inverse_kinematics(tools[:, :3, 3], states.joints)
            ahead = cell.arm.tool_pose(states.joints)[:, :2, 0]
            states.joints[:, -1] += np.arctan2(ahead[:, 1], ahead[:, 0])
    states = states[[0, 1] * 12] if fault == "still" else states
    photos = shots(cell, states, contrast=0 if fault == "plain" else 25)
    if fault == "focal":
        start = replace(start, matrix=start.matrix @ np.diag([1.04, 1.04, 1]))
    photos = np.roll(photos, 1, 0) if fault == "log" else photos
    try:
        said = fit_mount(cell.with_camera(start), photos, cell.poses(states)).fault
    except Sim2RealError as error:
        said = str(error)
    assert message in said


def test_a_wrist_camera_alone_learns_the_table_and_the_room(cell, tmp_path, quick_fit):
    cell, both = lightened(replace(cell, parts=cell.links)), turning(cell, 50)
    both.joints[::2, 5] -= np.linspace(0.3, 1.3, 25)  # up from the table, to see past it
    both = cell.states(both.joints)
    held_out = np.arange(50) % 9 == 4
    saved(tmp_path / "photos", cell, both[~held_out], {"": shots(cell, both[~held_out])}, False)
    fit(cell, tmp_path / "photos", tmp_path / "t", steps=5)
    fitted = load_translator(tmp_path / "t")
    assert mse(fitted.camera()(both[held_out]), shots(cell, both[held_out])) < 1e-3
    assert fitted.appearance.room.floor_m == -0.5
    np.testing.assert_allclose(fitted.appearance.room.vignette, [-0.12, -0.06], atol=0.02)
    with pytest.raises(Sim2RealError, match="need a joint log"):
        fit(cell, tmp_path / "photos", states=False)


def test_a_wrist_camera_alone_cannot_find_objects(cell, tmp_path):
    states = turning(cell, 2)
    saved(tmp_path / "photos", cell, states, {"": shots(cell, states)}, objects=False)
    with pytest.raises(Sim2RealError, match="only through a fixed camera"):
        fit(cell, tmp_path / "photos")


def test_one_translator_paints_each_camera_at_its_own_size_and_exposure(
    cell, rig, tmp_path, quick_fit
):
    cell = lightened(
        replace(cell, cameras=cell.cameras | {"front": rig.camera.resized((160, 120))})
    )
    gains = {"wrist": np.array([0.6, 0.7, 0.8]), "front": 1}

    def seen(name, states):
        return (shots(cell.through(name), states) * gains[name]).astype(np.uint8)

    states, others = turning(cell, 10), turning(cell, 3, seed=1)
    photos = {"": seen("wrist", states), "front": seen("front", states)}
    table = saved(tmp_path / "photos", cell, states, photos)
    fit(cell, tmp_path / "photos", tmp_path / "t", states=table, steps=50)
    fitted = load_translator(tmp_path / "t")
    assert fitted.cameras == ("wrist", "front")
    for name in fitted.cameras:
        assert mse(fitted.through(name).camera()(others), seen(name, others)) < 1e-3
    np.testing.assert_allclose(fitted.appearance.gain, gains["wrist"], atol=0.1)
    with pytest.raises(Sim2RealError, match="photos of the camera 'wrist'"):
        judge_camera(Run(), fitted, photos[""][::-1], states)
