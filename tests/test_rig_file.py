"""Shapes, objects that are alike, cameras and the YAML that they are written in."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sim2real_env import Sim2RealError, load_rig
from sim2real_env.rig.editing import write_camera
from sim2real_env.rig.sampling import sample_objects

LENS = "size: [160, 120], matrix: [[150, 0, 81], [0, 151, 58], [0, 0, 1]]"
AIMED = "pose: {position: [1.1, 0.3, 0.7], looking_at: [0.35, 0, 0.2]}"
SIDE = f"{{{LENS}, {AIMED}}}"
WRIST = f"{{{LENS}, mount: panda_hand, pose: {{xyz: [0.05, 0, 0], quat_wxyz: [1, 0, 0, 0]}}}}"


@pytest.mark.parametrize(
    ("shape", "height"),
    [
        ("cylinder: {diameter: 0.06, height: 0.1}", 0.1),
        ("cylinder: {Radius: 0.03, height: 0.1}", 0.1),
        ("cylinder: [0.03, 0.1]", 0.1),
        ("sphere: {diameter: 0.06}", 0.06),
        ("sphere: 0.03", 0.06),
    ],
)
def test_round_shapes_have_the_size_that_was_measured(write_rig, shape, height):
    rig = load_rig(write_rig(f"objects: {{a: {{{shape}}}}}\nrobot: {{tool: {{{shape}}}}}"))
    bounds = [[-0.03, -0.03, 0], [0.03, 0.03, height]]
    np.testing.assert_allclose(rig.objects[0].bounds, bounds, atol=1e-9)
    np.testing.assert_allclose(np.ptp(rig.links[-1].bounds, axis=0), [0.06, 0.06, height])


def test_alike_objects_are_numbered_by_increasing_y(write_rig):
    rig = load_rig(write_rig("objects: {nut: {sphere: 0.01, count: 3}, tin: {sphere: 0.05}}"))
    assert [(part.name, part.asset, part.body) for part in rig.objects] == [
        ("nut_1", "nut", 8),
        ("nut_2", "nut", 9),
        ("nut_3", "nut", 10),
        ("tin", None, 11),
    ]
    placed = sample_objects(rig, 100, np.random.default_rng(0))
    assert (np.diff(placed[:, :3, 1]) > 0).all()
    assert 0.05 < (placed[:, 3, 1] > placed[:, 2, 1]).mean() < 0.6
    assert np.linalg.norm(placed[:, :3, :2] - placed[:, 3:, :2], axis=-1).min() > 0.059


def test_a_camera_on_a_link_is_placed_in_that_links_frame(write_rig):
    text = f"robot: {{model: panda}}\ncameras: {{wrist: {WRIST}, side: {SIDE}}}"
    rig = load_rig(write_rig(camera=text))
    assert list(rig.cameras) == ["wrist", "side"]
    assert rig.cameras["side"].mount is None
    camera_to_tool = np.eye(4)
    camera_to_tool[:3, 3] = 0.05, 0, -0.1034  # the URDF has the tool point 103.4 mm beyond the hand
    np.testing.assert_allclose(
        rig.camera.camera_to_base, rig.arm.tool_pose(rig.home) @ camera_to_tool, atol=1e-9
    )
    joints, mount = rig.home + 0.3, rig.camera.mount
    moved = rig.poses(rig.states(joints[None]))[0, mount.part] @ mount.camera_to_part
    np.testing.assert_allclose(moved, rig.arm.tool_pose(joints) @ camera_to_tool, atol=1e-9)


@pytest.mark.parametrize(
    "spelling",
    [
        "{x: 1.1, y: 0.3, z: 0.7, qx: X, qy: Y, qz: Z, qw: W}",
        "{transformation: {qw: W, qx: X, qy: Y, qz: Z, x: 1.1, y: 0.3, z: 0.7}}",
        "{translation: {x: 1.1, y: 0.3, z: 0.7}, rotation: {x: X, y: Y, z: Z, w: W}}",
        "{position: [1.1, 0.3, 0.7], orientation: {w: W, x: X, y: Y, z: Z}}",
        "{position: [1.1, 0.3, 0.7], quaternion_xyzw: [X, Y, Z, W]}",
        "{position: [1.1, 0.3, 0.7], quaternion_wxyz: [W, X, Y, Z]}",
        "{translation: [1.1, 0.3, 0.7], rotation: R}",
        "{position: [1.1, 0.3, 0.7], looking_at: [0.35, 0, 0.2], up: [0, 0, 3]}",
    ],
)
def test_a_hand_eye_result_in_any_spelling(write_rig, spelling):
    true = load_rig(write_rig()).camera.camera_to_base
    numbers = [*Rotation.from_matrix(true[:3, :3]).as_quat().round(5), true[:3, :3].tolist()]
    pose = spelling.translate(dict(zip(b"XYZWR", map(str, numbers), strict=True)))
    found = load_rig(write_rig(camera=f"camera: {{{LENS}, pose: {pose}}}"))
    np.testing.assert_allclose(found.camera.camera_to_base, true, atol=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        f"Cameras: {{Left: &c {SIDE}, right: *c}}",
        f"cameras: {{Left: &c {SIDE}, right: {{<<: *c}}}}",
        f"camera: {{{LENS.replace('matrix:', 'matrix: &m')}, {AIMED}}}\n"
        f"other_cameras: {{right: {{size: [160, 120], matrix: *m, {AIMED}}}}}",
    ],
)
@pytest.mark.parametrize(("name", "focals"), [(None, [99, 150]), ("right", [150, 99])])
def test_only_the_camera_that_was_calibrated_changes(write_rig, text, name, focals):
    path = write_rig(camera=text)
    write_camera(path, path, {"matrix": np.array([[99, 0, 80], [0, 99, 60], [0, 0, 1]])}, name)
    assert [camera.matrix[0, 0] for camera in load_rig(path).cameras.values()] == focals


def bomb(form):
    rows = [f"k{n + 1}: &a{n + 1} {form.replace('?', f'*a{n}, ' * 8)}" for n in range(12)]
    return "\n".join(["k0: &a0 {x: 1}", *rows])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("objects: {a: {sphere: 0.02, count: 2}, A 2: {sphere: 0.03}}", "would be named 'a_2'"),
        ("objects: {a: {sphere: 0.02, count: 1000000000000}}", "over the limit of 255"),
        ("objects: {a: {sphere: 0.02, count: 250}}", "258 links and objects"),
        ("objects: {a: {sphere: 0.02, count: 0}}", "a.count"),
        ("objects: {a: {sphere: {radius: 0.02, diameter: 0.04}}}", "one of radius, diameter"),
        ("objects: {a: {cylinder: [0.1, 0.1, 0.1]}}", r"\[radius, height\]"),
        ("objects: {a: {cylinder: {diameter: 66, height: 100}}}", "millimetres"),
        (f"cameras: {{a: {SIDE}}}", "either `camera`"),
        (f"other_cameras: {{Camera: {SIDE}}}", "have one name"),
        (f"other_cameras: {{../up: {SIDE}}}", "could not name its folder"),
        (f"other_cameras: {{a: {WRIST}}}", r"link_eef.*not 'panda_hand'"),
        (f"other_cameras: {{a: {{{LENS}, pose: [1, 0, 1, 0, 0, 0, 1]}}}}", "quaternion_xyzw"),
        (f"other_cameras: {{a: {WRIST.replace('quat_wxyz', 'quat')}}}", "quaternion_xyzw"),
        (f"other_cameras: {{a: {WRIST.replace('[1, 0, 0', '[1, 1, 0')}}}", "length is 1.41"),
        (f"other_cameras: {{a: {SIDE.replace('160, 120', '7000, 7000')}}}", "limit of 8192"),
        pytest.param(bomb("{<<: [?]}"), "limit of 100,000 values", id="merges"),
        pytest.param(bomb("[?]"), "limit of 100,000 values", id="aliases"),
        ("walls: &w [*w]", "an alias holds itself"),
        pytest.param("#" * 2**20, "limit of 1 MiB", id="huge"),
    ],
)
def test_a_bad_rig_file_names_its_fault(write_rig, text, message):
    with pytest.raises(Sim2RealError, match=message):
        load_rig(write_rig(text))
