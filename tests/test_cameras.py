"""Drawing through named and mounted cameras, in the shader and in the stand-in."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

import sim2real_env
from harness.cells import REACH, lightened, random_states, with_wrist
from sim2real_env import Renderer, Sim2RealError, StandInCamera
from sim2real_env.cli import app
from sim2real_env.photos import read_photo
from sim2real_env.render import Painter
from sim2real_env.rig.states import transform

BOX = "{box: [0.06, 0.06, 0.04]}"


def standing(camera, poses):
    """A fixed camera where a mounted one is in one state."""
    to_base = poses[camera.mount.part] @ camera.mount.camera_to_part
    return replace(camera, camera_to_base=to_base, mount=None)


@pytest.fixture(scope="module")
def cell(rig):
    return with_wrist(rig)


def test_each_frame_of_a_batch_is_seen_from_where_the_mount_then_is(rig):
    cell = with_wrist(rig, np.zeros(8)).through("wrist")
    poses, renderer = cell.poses(random_states(cell, 7)), Renderer(cell)
    depths, normals = renderer.depths(poses), renderer.normals(poses)
    assert (depths[..., 2] > len(cell.links)).mean() > 0.02
    for row, each in enumerate(poses):
        fixed = Renderer(cell.with_camera(standing(cell.camera, each)))
        assert (np.abs(depths[row] - fixed.depths(each[None])).max(-1) > 1e-3).mean() < 2e-3
        assert (np.abs(normals[row] - fixed.normals(each[None])).max(-1) > 0.01).mean() < 2e-3


def test_a_mounted_lens_bends_the_long_edges_of_a_box_close_by(write_rig):
    cell = with_wrist(sim2real_env.load_rig(write_rig(f"objects: {{box: {BOX}}}")))
    cell, box = cell.through("wrist"), cell.objects[0]
    state = cell.states(objects=np.zeros((1, 1, 3)))
    state.object_poses[0, 0] = cell.camera.camera_to_base
    state.positions[0, 0] = transform(cell.camera.camera_to_base, np.array([0.02, 0.01, 0.08]))
    scene = Renderer(cell).depths(state)[0]
    y, x = np.nonzero(scene[..., 2] == len(cell.parts))
    u, v = (scene[y, x, :2] * 512 - 0.5).T[:, None]
    points = cv2.remap(box.surface.texel_points(512)[0], u, v, cv2.INTER_LINEAR)[0]
    seen = cell.camera.project(transform(state.object_poses[0, 0], points))
    assert len(x) > 4000
    assert np.percentile(np.linalg.norm(seen[:, :2] - np.column_stack([x, y]), axis=1), 95) < 0.2


def test_a_camera_on_an_absent_part_sees_nothing(cell):
    poses = cell.poses(random_states(cell, 2))
    poses[0, len(cell.links) - 1] = np.nan
    renderer = Renderer(cell.through("wrist"))
    for draw in (renderer.depths, renderer.normals):
        assert draw(poses).any((1, 2, 3)).tolist() == [False, True]


class Marked(StandInCamera):
    """Pure green objects on a tiny arm, which loads quickly."""

    def colours(self, index, shape, hue, rng):
        return np.tile([0.5] * 3 if hue is None else [0, 0.8, 0], (len(shape.faces), 1))


def test_the_stand_in_and_the_shader_see_the_same_through_a_mount(cell):
    cell, states = lightened(cell), random_states(cell, 3)
    photos = Marked(cell, samples=4, camera="wrist")(states).astype(int)
    green = photos[..., 1] - photos[..., [0, 2]].max(-1) > 35
    drawn = Renderer(cell.through("wrist")).labels(states) > len(cell.links)
    assert ((green & drawn).sum((1, 2)) / (green | drawn).sum((1, 2)) > 0.9).all()


def test_the_stand_in_paints_objects_of_one_asset_alike(write_rig):
    rig = lightened(sim2real_env.load_rig(write_rig(f"objects: {{a: {BOX}, b: {BOX}, c: {BOX}}}")))
    objects = [replace(p, asset=name) for p, name in zip(rig.objects, "xyx", strict=True)]
    rig, layouts = replace(rig, parts=(*rig.links, *objects)), np.full((3, 3, 3), np.nan)
    layouts[range(3), range(3)] = 0.6, 0.1, 0.4
    states = rig.states(objects=layouts)
    a, b, c = (StandInCamera(rig, samples=1)(states[row]) for row in range(3))
    np.testing.assert_array_equal(a, c)
    assert np.abs(a.astype(int) - b).max() > 60


def test_painting_through_a_mount_is_refused(cell, translator, tmp_path):
    with pytest.raises(Sim2RealError, match="'wrist' moves with the arm"):
        Painter(cell.through("wrist"), translator.appearance)
    with pytest.raises(Sim2RealError, match="and not the camera 'wrist'"):
        sim2real_env.render_states(
            cell, REACH / "val.csv", tmp_path / "out", translator=translator, camera="wrist"
        )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("camera", [None, "wrist"])
def test_labels_have_the_translators_shapes_through_any_camera(cell, translator, camera, tmp_path):
    states = random_states(cell, 1)
    sim2real_env.write_table(tmp_path / "t.csv", cell, ["a.jpg"], states.joints, states.planar)
    surfaces = [part.surface.scaled(np.full(3, 0.8)) for part in translator.rig.parts]
    shrunk = type(translator)(translator.rig.with_surfaces(surfaces), translator.appearance, {})
    (path,) = sim2real_env.render_states(
        cell, tmp_path / "t.csv", tmp_path, translator=shrunk, labels=True, camera=camera
    )
    seen = cell.through(camera or "camera")
    for rig, alike in ((seen.with_surfaces(surfaces), True), (seen, False)):
        assert ((read_photo(path)[..., 0] != Renderer(rig).labels(states)).mean() < 1e-3) == alike


def test_stand_in_photos_are_taken_through_the_camera_that_is_named(cell, tmp_path):
    cell = lightened(cell)
    states = sim2real_env.photograph(cell, tmp_path / "photos", 1, camera="wrist")
    expected = StandInCamera(cell, camera="wrist")(states)[0].astype(int)
    assert np.abs(read_photo(tmp_path / "photos/000.jpg") - expected).mean() < 2
    sim2real_env.photograph(cell.with_camera(cell.camera.resized((32, 24))), tmp_path / "all", 1)
    assert read_photo(tmp_path / "all/000.jpg").shape == (24, 32, 3)
    assert np.abs(read_photo(tmp_path / "all/wrist/000.jpg") - expected).mean() < 8
    with pytest.raises(Sim2RealError, match="cameras are camera, wrist, not 'top'"):
        sim2real_env.photograph(cell, tmp_path / "top", 1, camera="top")
    assert not (tmp_path / "top").exists()


def test_the_commands_take_a_camera_from_the_rig_file(write_rig, tmp_path, monkeypatch):
    path = write_rig(
        f"""objects: {{box: {BOX}}}
cameras:
  front: {{size: [80, 60], matrix: [[75, 0, 40], [0, 75, 30], [0, 0, 1]],
    pose: {{position: [1.1, 0.3, 0.7], looking_at: [0.35, 0, 0.2]}}}}
  wrist:
    size: [64, 48]
    matrix: [[50, 0, 32], [0, 50, 24], [0, 0, 1]]
    mount: link7
    pose: {{position: [0.07, 0, 0], looking_at: [0.06, 0, 0.3]}}
""",
        camera="",
    )
    monkeypatch.setattr("sim2real_env.standin.meshes._PAINT_EDGE_M", 1)  # coarse paint is quick
    monkeypatch.chdir(tmp_path)
    for command in (
        "standin --count 1 --out shots",
        "render --labels --states shots.csv --out drawn",
    ):
        result = CliRunner().invoke(app, [*command.split(), str(path), "--camera", "wrist"])
        assert result.exit_code == 0, result.output
    rig = sim2real_env.load_rig(path)
    expected = Renderer(rig.through("wrist")).labels(
        sim2real_env.read_table("shots.csv", rig).states
    )
    assert expected.any()
    np.testing.assert_array_equal(read_photo("drawn/000.png")[..., 0], expected[0])
    assert read_photo("shots/000.jpg").shape == (48, 64, 3)


def test_the_stand_ins_recorded_trace_follows_every_change(cell):
    """It compiles once, so a value that was taken for a constant would show in later photos."""
    cell, states = lightened(cell), random_states(cell, 4)
    shoot = StandInCamera(cell, (32, 24), camera="wrist")
    states.object_poses[2, 0] = np.nan
    for row in range(4):
        if row == 3:
            shoot._parameters["lamp.to_world"] = shoot._transform(np.diag([2, 1, 1, 1.0]))
        shoot(states[row])
        fresh = shoot._mi.render(shoot._scene, sensor=shoot._film, spp=16, seed=row)
        np.testing.assert_allclose(shoot._trace(row), fresh, atol=1e-4)
