from dataclasses import replace

import numpy as np
import pybullet
import pytest
import trimesh

from sim2real_env import Renderer, Sim2RealError, init_rig, load_rig
from sim2real_env.rig.meshes import Mesh
from sim2real_env.rig.sampling import sample_joints, sample_objects
from sim2real_env.rig.surface import surface_of
from sim2real_env.rig.urdf import BUILT_IN
from tests.conftest import CAMERA

URDF = """<robot name="toy">
<link name="foot"><visual>
  <geometry><cylinder radius="0.06" length="0.1"/></geometry></visual></link>
<link name="mast"><visual><origin xyz="0 0 0.2"/>
  <geometry><mesh filename="package://toy/meshes/mast.stl" scale="0.001 0.001 0.001"/>
  </geometry></visual></link>
<link name="boom"><visual><geometry><box size="0.3 0.04 0.04"/></geometry></visual></link>
<link name="left"><visual><geometry><sphere radius="0.02"/></geometry></visual></link>
<link name="right"><visual><geometry><sphere radius="0.02"/></geometry></visual></link>
<joint name="turn" type="continuous"><parent link="foot"/><child link="mast"/>
  <axis xyz="0 0 1"/></joint>
<joint name="slide" type="prismatic"><parent link="mast"/><child link="boom"/>
  <origin xyz="0.1 0 0.4"/>
  <axis xyz="1 0 0"/><limit lower="0" upper="0.3" effort="9" velocity="1"/></joint>
<joint name="a" type="prismatic"><parent link="boom"/><child link="left"/><axis xyz="0 1 0"/>
  <limit lower="0" upper="0.05" effort="9" velocity="1"/></joint>
<joint name="b" type="prismatic"><parent link="boom"/><child link="right"/><axis xyz="0 1 0"/>
  <mimic joint="a" multiplier="-1"/><limit lower="-0.05" upper="0" effort="9" velocity="1"/></joint>
</robot>"""


@pytest.fixture
def toy(tmp_path):
    (tmp_path / "meshes").mkdir()
    trimesh.creation.box([50, 50, 400]).export(tmp_path / "meshes/mast.stl")
    (tmp_path / "toy.urdf").write_text(URDF)


@pytest.mark.parametrize("name", ["arm", "objects", "real_panda", "real_xarm7"])
def test_the_data_sets_rigs_load_as_they_are(data, name):
    rig = load_rig(data / name / "rig.yaml")
    assert len(rig.arm) == 7
    assert len(rig.objects) == (5 if name == "objects" else 0)


@pytest.mark.parametrize("model", BUILT_IN)
def test_kinematics_match_pybullets_link_frames(write_rig, model):
    rig = load_rig(write_rig(f"robot: {{model: {model.upper()}}}"))
    joints = sample_joints(rig, 1, np.random.default_rng(0))[0]
    client = {"physicsClientId": pybullet.connect(pybullet.DIRECT)}
    body = pybullet.loadURDF(str(BUILT_IN[model].path), useFixedBase=True, **client)
    infos = [
        pybullet.getJointInfo(body, i, **client)
        for i in range(pybullet.getNumJoints(body, **client))
    ]
    moving = [info[0] for info in infos if info[2] == pybullet.JOINT_REVOLUTE]
    for index, angle in zip(moving, joints, strict=True):
        pybullet.resetJointState(body, index, angle, **client)
    for index, frame in zip(moving, rig.arm.frames(joints)[1:], strict=True):
        position, turn = pybullet.getLinkState(
            body, index, computeForwardKinematics=True, **client
        )[4:]
        np.testing.assert_allclose(frame[:3, 3], position, atol=1e-5)
        np.testing.assert_allclose(
            frame[:3, :3].ravel(), pybullet.getMatrixFromQuaternion(turn), atol=1e-4
        )
    pybullet.disconnect(**client)


def test_inverse_kinematics_reaches_the_object_area_pointing_down(rig):
    points = rig.hover_points(np.random.default_rng(0).uniform(*rig.object_area, (50, 2)))
    tools = rig.arm.tool_pose(rig.arm.reach(points, rig.home))
    np.testing.assert_allclose(tools[:, :3, 3], points, atol=1e-3)
    assert tools[:, 2, 2].max() < -0.999


def test_a_urdf_with_primitives_scale_a_slide_and_mimic_fingers(write_rig, toy):
    rig = load_rig(write_rig("robot: {urdf: toy.urdf, fixed_joints: {a: 0.04}}"))
    assert rig.arm.prismatic.tolist() == [False, True]
    np.testing.assert_allclose(
        rig.arm.tool_pose(np.array([np.pi / 2, 0.2]))[:3, 3], [0, 0.3, 0.4], atol=1e-9
    )
    assert [round(part.centre[1], 3) for part in rig.parts[-2:]] == [0.04, -0.04]
    np.testing.assert_allclose(rig.parts[1].bounds[:, 2], [0, 0.4], atol=1e-6)
    assert len(load_rig(write_rig("robot: {urdf: toy.urdf}")).arm) == 2  # fingers are not the arm


@pytest.mark.parametrize(
    ("tool", "length"),
    [("box: [0.02, 0.02, 0.1], xyz: [0, 0, 0.05]", 0.1), ("urdf: toy.urdf", 0.42)],
)
def test_a_tool_gets_a_label_and_moves_the_tool_point(write_rig, toy, tool, length):
    bare, rig = (load_rig(write_rig(text)) for text in ("", f"robot: {{tool: {{{tool}}}}}"))
    assert rig.parts[-1].name == "tool"
    drop = bare.arm.tool_pose(bare.home)[2, 3] - rig.arm.tool_pose(rig.home)[2, 3]
    assert drop == pytest.approx(length, abs=1e-4)


@pytest.mark.parametrize(
    "kind", ["obj", "PLY", "glb", "flipped", "holed", "millimetres", "far origin"]
)
def test_meshes_as_people_save_them_draw_alike(write_rig, tmp_path, kind):
    def labels(shape, name, extra=""):
        shape.export(tmp_path / name, name.rpartition(".")[2].lower())
        rig = load_rig(write_rig(f"objects: {{thing: {{mesh: {name}{extra}}}}}"))
        return Renderer(rig).labels(rig.states(objects=[[[0.6, 0.1, 0.4]]])) == len(rig.parts)

    shape = trimesh.creation.icosphere(2, 0.07).apply_scale([1, 0.6, 0.8])
    clean = labels(shape, "clean.stl")
    if kind == "flipped":
        shape.faces[::3] = shape.faces[::3, ::-1]
    elif kind == "holed":
        shape.update_faces(np.arange(len(shape.faces)) != 5)
    shape.apply_scale(1000 if kind == "millimetres" else 1).apply_translation(
        [kind == "far origin"] * 3
    )
    name = f"other é.{kind if len(kind) == 3 else 'stl'}"
    other = labels(shape, name, ", scale: 0.001" if kind == "millimetres" else "")
    assert clean.sum() > 150
    assert (clean ^ other).sum() <= 4


def test_usable_uvs_are_kept_and_overlapping_ones_are_not():
    square = Mesh(
        np.array([[0, 0, 0], [0.04, 0, 0], [0.04, 0.04, 0], [0, 0.04, 0]]),
        np.array([[0, 1, 2], [0, 2, 3]]),
    )
    good = replace(square, uv=square.vertices[:, :2] * 20)
    kept = surface_of(good, 1e-3)
    np.testing.assert_allclose(kept.uv, kept.vertices[:, :2] * 20, atol=1e-5)
    for uv in (good.uv * 5, good.uv[[0, 1, 2, 1]]):
        redone = surface_of(replace(square, uv=uv), 1e-3)
        assert redone.uv.max() <= 1
        assert len(np.unique(redone.uv, axis=0)) == 4


def test_layouts_keep_objects_apart(rig):
    layouts = sample_objects(rig, 200, np.random.default_rng(0))
    radii = np.array([part.footprint_m for part in rig.objects])
    gaps = (
        np.linalg.norm(layouts[:, :, None, :2] - layouts[:, None, :, :2], axis=-1)
        - radii
        - radii[:, None]
    )
    assert gaps[:, ~np.eye(5, dtype=bool)].min() > 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("robbot: {}", "Did you mean 'robot'"),
        ("robot: {model: ur99}", "not one of xarm7"),
        ("robot: {home_deg: [0, 0]}", "2 entries for 7 joints"),
        ("robot: {home_deg: [0, -0.61, 0, 0.61, 0, 1.22, 0]}", "looks like radians"),
        ("robot: {home_deg: [0, 170, 0, 0, 0, 0, 0]}", "joint 2 can only go"),
        ("table: {size: [1400, 1200]}", "millimetres"),
        ("objects: {a: {mesh: nowhere.stl}}", "nowhere.stl does not exist"),
        ("objects: {a: {mesh: meshes/mast.stl}}", "scale it by 0.001"),
        ("objects: {a: {mesh: toy.urdf}}", "toy.urdf"),
        ("objects: {a: {box: [0.1, 0.1, 0.1]}, A: {box: [0.1, 0.1, 0.1]}}", "letter case"),
        ("objects: {a: {box: [0.1, 0.1, 0.1]}}\nhover_height: 0.05", "must clear"),
        ("version: 2", "newer release"),
        ("camera: {}", "not valid YAML"),
    ],
)
def test_a_bad_rig_names_its_fault(write_rig, toy, text, message):
    with pytest.raises(Sim2RealError, match=message):
        load_rig(write_rig(text))


@pytest.mark.parametrize(
    ("pose", "message"),
    [
        ("[[2, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]", "not rigid"),
        ("{position: [1, 0, 1], looking_at: [2, 0, 1]}", "does not see the robot"),
    ],
)
def test_a_bad_camera_names_its_fault(write_rig, pose, message):
    with pytest.raises(Sim2RealError, match=message):
        load_rig(write_rig(camera=CAMERA.partition("pose:")[0] + f"pose: {pose}"))


def test_an_unexpanded_xacro_is_named(write_rig, tmp_path):
    (tmp_path / "arm.urdf").write_text(URDF.replace("0.06", "${radius}"))
    with pytest.raises(Sim2RealError, match="unexpanded xacro"):
        load_rig(write_rig("robot: {urdf: arm.urdf}"))


def test_a_rig_saved_on_windows_with_capitals_is_the_same(write_rig):
    clean, path = load_rig(write_rig()), write_rig()
    path.write_bytes(CAMERA.replace("camera", "Camera").replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_rig(path).differences(clean) == []


@pytest.mark.parametrize("robot", ["xarm7", "xarm6", "panda", "toy.urdf"])
def test_init_writes_a_rig_that_loads(tmp_path, toy, monkeypatch, robot):
    monkeypatch.chdir(tmp_path)
    rig = load_rig(init_rig(tmp_path / "cell/rig.yaml", robot))
    assert Renderer(rig).labels(rig.states()).any()
    with pytest.raises(Sim2RealError, match="already exists"):
        init_rig(tmp_path / "cell/rig.yaml")
