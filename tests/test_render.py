import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import moderngl
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.cells import REACH, random_states
from sim2real_env import Renderer, Sim2RealError, load_rig, read_table
from sim2real_env.render import Lamp, Shading, context, gl
from sim2real_env.render.detail import half_sides_m
from sim2real_env.rig.states import transform
from sim2real_env.translate.scene_files import read_scene, write_scene

lenses = st.tuples(
    st.floats(-0.3, 0.2),
    st.floats(0, 0.1),
    *[st.floats(-0.005, 0.005)] * 2,
    *[st.floats(0, 0.02)] * 4,
)


def opencv_pixels(camera, points):
    pixels = cv2.projectPoints(
        camera.to_camera(points), np.zeros(3), np.zeros(3), camera.matrix, camera.distortion
    )
    return pixels[0].reshape(-1, 2)


@given(lens=lenses, seed=st.integers(0, 99))
def test_rays_and_projection_undo_each_other_as_in_opencv(rig, lens, seed):
    camera, rng = replace(rig.camera, distortion=np.array(lens)), np.random.default_rng(seed)
    pixels = rng.uniform(0, camera.size, (50, 2))
    points = camera.position + camera.rays(pixels) * rng.uniform(0.2, 3, (50, 1))
    np.testing.assert_allclose(opencv_pixels(camera, points), pixels, atol=0.02)
    np.testing.assert_allclose(camera.project(points)[:, :2], pixels, atol=0.02)


@pytest.mark.parametrize("lens", [[0] * 8, [-0.3, 0.1, 0.004, -0.003, 0, 0.02, 0, 0]])
def test_each_pixels_uv_names_a_point_that_opencv_projects_onto_it(rig, lens):
    bent = rig.with_camera(replace(rig.camera, distortion=np.array(lens, float)))
    poses = bent.poses(random_states(bent, 1))
    scene = Renderer(bent).scenes(poses)[0]
    errors_px = []
    for label in np.unique(scene[..., 2]).astype(int)[1:]:
        y, x = np.nonzero(scene[..., 2] == label)
        u, v = (scene[y, x, :2] * 512 - 0.5).T[:, None]
        points = cv2.remap(
            bent.parts[label - 1].surface.texel_points(512)[0], u, v, cv2.INTER_LINEAR
        )[0]
        found = opencv_pixels(bent.camera, transform(poses[0, label - 1], points))
        errors_px.append(np.linalg.norm(found - np.column_stack([x, y]), axis=1))
    assert len(errors_px) > 8
    assert np.percentile(np.concatenate(errors_px), 97) < 0.15


def test_depth_agrees_with_pyrender_on_the_full_meshes():
    script = "from harness.peers import depth_agreement; print(depth_agreement())"
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    overlap, depth_m = json.loads(result.stdout.splitlines()[-1])
    assert overlap > 0.985
    assert depth_m < 1e-3


def test_skew_shears_the_image(rig):
    matrix = rig.camera.matrix.copy()
    matrix[0, 1] = 40
    skewed, state = rig.with_camera(replace(rig.camera, matrix=matrix)), random_states(rig, 1)
    y, x = np.nonzero(Renderer(skewed).labels(state)[0] == 11)
    centre = transform(rig.poses(state)[0, 10], rig.parts[10].centroid)
    np.testing.assert_allclose([x.mean(), y.mean()], skewed.camera.project(centre)[:2], atol=0.7)


def test_a_batch_equals_its_frames_and_labels_never_blend(rig):
    renderer, states = Renderer(rig, (64, 48)), random_states(rig, 37)
    scenes = renderer.scenes(states)
    assert set(np.unique(scenes[..., 2])) <= set(range(len(rig.parts) + 1))
    singly = np.concatenate([renderer.scenes(states[i]) for i in range(37)])
    assert (np.abs(scenes - singly).max(-1) > 0.02).mean() < 1e-3


def test_another_aspect_is_padded_as_photos_are(rig):
    state = random_states(rig, 1)
    square = Renderer(rig, (128, 128)).scenes(state)[0]
    np.testing.assert_array_equal(square[16:112], Renderer(rig, (128, 96)).scenes(state)[0])
    photo = rig.camera.prepare(np.full((240, 320, 3), 9, np.uint8), (128, 128))
    assert np.flatnonzero(photo[:, 0, 0]).tolist() == list(range(16, 112))


def test_normals_face_the_camera_and_an_absent_object_is_not_drawn(rig):
    renderer, state = Renderer(rig), random_states(rig, 1)
    assert 11 in renderer.labels(state)
    state.object_poses[0, 2] = np.nan
    labels = renderer.labels(state)[0]
    assert 11 not in labels
    facing = (renderer.normals(state)[0] * rig.camera.pixel_rays).sum(-1)[labels > 0]
    assert (facing < 0.05).mean() > 0.99


def test_a_shadow_falls_where_the_lamp_casts_it(rig):
    lamp = Lamp.over(rig, azimuth=1.5, elevation=0.6, size=0.01)
    poses = np.full((1, len(rig.parts), 4, 4), np.nan)
    poses[0, 10] = np.eye(4)
    poses[0, 10, :3, 3] = 0.5, 0.05, 0.08
    cast = Shading(rig, None, lamp).features(poses)[2][0, ..., :2].sum(-1)
    ball = transform(poses[0, 10], rig.parts[10].centroid)
    on_table = ball - (lamp.position - ball) * ball[2] / (lamp.position - ball)[2]
    y, x = np.nonzero(cast > 0.5)
    np.testing.assert_allclose([x.mean(), y.mean()], rig.camera.project(on_table)[:2], atol=2.5)


def test_threads_share_the_context(rig):
    states = random_states(rig, 4)
    with ThreadPoolExecutor(4) as pool:
        drawn = list(pool.map(lambda i: Renderer(rig, (64, 48)).labels(states[i]), range(4)))
    for i, labels in enumerate(drawn):
        np.testing.assert_array_equal(labels, Renderer(rig, (64, 48)).labels(states[i]))


@pytest.mark.skipif(sys.platform != "linux", reason="hides the EGL drivers")
def test_without_opengl_the_error_names_the_package(tmp_path):
    arguments = ["render", REACH / "rig.yaml", "--states", REACH / "val.csv", "--out", tmp_path]
    result = subprocess.run(
        [sys.executable, "-m", "sim2real_env.cli", *arguments],
        env=os.environ | {"__EGL_VENDOR_LIBRARY_FILENAMES": "/nowhere.json"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "apt install libegl1" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_fork_that_the_driver_cannot_survive_fails_with_the_remedy(rig, monkeypatch):
    monkeypatch.setattr(context._Process, "broken_by_fork", True)
    with pytest.raises(Sim2RealError, match="spawn"):
        Renderer(rig).scenes(rig.states())


@pytest.mark.parametrize(
    ("name", "least"), [("arm", 0.96), ("objects", 0.96), ("real_xarm7", 0.91)]
)
def test_labels_cover_the_data_sets_masks(data, name, least):
    rig = load_rig(data / name / "rig.yaml")
    table = read_table(data / name / "val.csv", rig)
    drawn = Renderer(rig).labels(table.states) > 0
    masks = np.stack(
        [cv2.imread(str(data / name / "val_masks" / f"{p[:-4]}.png"), 0) > 0 for p in table.photos]
    )
    assert ((drawn & masks).sum((1, 2)) / (drawn | masks).sum((1, 2))).mean() > least


def test_keeping_still_parts_changes_no_pixel(translator, monkeypatch):
    copied, copy_from = [], gl.Target.copy_from
    monkeypatch.setattr(context, "is_software", lambda: True)  # a GPU keeps no copies
    monkeypatch.setattr(gl.Target, "copy_from", lambda a, b: copied.append(a) or copy_from(a, b))
    states = random_states(translator.rig, 9)
    poses = states.object_poses
    poses[1:4], poses[5:] = poses[0], poses[4]
    used = translator.camera((128, 128))
    for row in [*range(9), 0]:
        np.testing.assert_array_equal(used(states[row]), translator.camera((128, 128))(states[row]))
    assert len(copied) >= 10  # of the scene and of the shadow map, where the objects stood still


@pytest.mark.skipif(sys.platform != "linux", reason="uses EGL")
def test_drawing_leaves_another_librarys_context_current(rig):
    with moderngl.create_context(standalone=True, backend="egl") as theirs:
        buffer = theirs.simple_framebuffer((1, 1))
        Renderer(rig, (32, 24)).scenes(rig.states())
        buffer.clear(1, 0, 1)
        assert buffer.read() == b"\xff\x00\xff"


def test_a_picture_too_large_to_draw_is_refused_with_the_limit(rig, monkeypatch):
    with pytest.raises(Sim2RealError, match=r"14000×10500 .* 130 megapixels"):
        Renderer(rig, (14_000, 10_500)).labels(rig.states())
    with pytest.raises(Sim2RealError, match="memory limit of the OpenGL driver"):
        gl.Target((8, 2 * context.longest_side()), 1, [(4, "f4")])
    monkeypatch.setattr(context, "longest_side", lambda: 256)
    with pytest.raises(Sim2RealError, match="256 pixels a side"):
        Renderer(rig).labels(rig.states())


def test_a_resized_shape_keeps_its_declared_size_and_a_learned_one_has_its_own(rig):
    block = rig.objects[1]
    declared = np.ptp(block.declared_bounds, axis=0) / 2
    for scale, expected in (([1.1, 0.9, 1], [1, 1, 1]), ([1.4, 1, 1], [1.4, 1, 1])):
        part = replace(block, source=block.surface.scaled(np.array(scale)))
        np.testing.assert_allclose(half_sides_m(part), declared * expected, rtol=0.01)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems' names are always Unicode")
def test_a_scene_is_written_and_read_under_a_latin_1_name(tmp_path):
    scene = np.random.default_rng(0).random((6, 8, 3), np.float32)
    path = tmp_path / os.fsdecode(b"sc\xe8nes/caf\xe9.exr")
    write_scene(path, scene)
    np.testing.assert_array_equal(read_scene(path), scene)


def test_the_table_hides_what_is_under_it_and_not_what_is_beside_it(write_rig, tmp_path):
    (tmp_path / "post.urdf").write_text(
        '<robot name="r"><link name="post"><visual><geometry><box size="0.1 0.1 0.4"/></geometry>'
        '</visual></link><link name="top"/><joint name="pan" type="continuous">'
        '<parent link="post"/><child link="top"/></joint></robot>'
    )
    for table, shows in (("[2, 2]", False), ("[0.02, 0.02]", True)):
        rig = load_rig(write_rig(f"robot: {{urdf: post.urdf}}\ntable: {{size: {table}}}\n"))
        labels = Renderer(rig).labels(rig.states())[0]
        pixels = rig.camera.project(np.array([[0.05, 0, 0.1], [0.05, 0, -0.1]]))[:, :2]
        assert labels[*pixels.round().astype(int).T[::-1]].tolist() == [1, shows]
