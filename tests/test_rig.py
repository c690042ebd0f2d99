import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pybullet
import pytest
import trimesh

from sim2real_env import Renderer, Sim2RealError, init_rig, load_rig
from sim2real_env.control.modes import ToolTarget
from sim2real_env.real.limits import Limits
from sim2real_env.rig.envelope import Envelope
from sim2real_env.rig.meshes import Mesh, read_mesh
from sim2real_env.rig.sampling import sample_joints, sample_objects
from sim2real_env.rig.surface import surface_of
from sim2real_env.rig.urdf import BUILT_IN
from sim2real_env.tasks.reach import Reach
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
def test_kinematics_match_pybullets_link_frames(write_rig, tmp_path, model):
    rig = load_rig(write_rig(f"robot: {{model: {model.upper()}}}"))
    joints = sample_joints(rig, 1, np.random.default_rng(0))[0]
    client = {"physicsClientId": pybullet.connect(pybullet.DIRECT)}
    bare = re.sub(
        r"<(visual|collision)\b.*?</\1>", "", BUILT_IN[model].path.read_text(), flags=re.S
    )
    (tmp_path / "bare.urdf").write_text(bare)  # PyBullet cannot read zipped meshes
    body = pybullet.loadURDF(str(tmp_path / "bare.urdf"), useFixedBase=True, **client)
    infos = [
        pybullet.getJointInfo(body, i, **client)
        for i in range(pybullet.getNumJoints(body, **client))
    ]
    moving = [info[0] for info in infos if info[2] == pybullet.JOINT_REVOLUTE]
    for index, angle in zip(moving, joints, strict=True):
        pybullet.resetJointState(body, index, angle, **client)
    for index, frame in zip(moving, rig.arm.forward_kinematics(joints)[1:], strict=True):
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
    tools = rig.arm.tool_pose(rig.arm.inverse_kinematics(points, rig.home))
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


def test_parts_materials_units_and_stray_vertices_leave_the_shape_alone(tmp_path):
    cube = trimesh.creation.box([0.05] * 3)
    scene = trimesh.Scene(cube)
    scene.add_geometry(cube, transform=trimesh.transformations.translation_matrix([0, 0, 0.05]))
    scene.export(tmp_path / "parts.glb")
    both = scene.to_mesh()
    head, *faces = both.export(file_type="obj").split("\nf ")
    (tmp_path / "paints.obj").write_text(
        f"mtllib gone.mtl\n{head}" + "".join(f"\nusemtl {f[0]}\nf {f}" for f in faces)
    )
    stray = trimesh.Trimesh([*both.vertices, [1, 1, -1]], both.faces, process=False)
    stray.export(tmp_path / "stray.ply")
    dae = both.copy().apply_scale(100).export(file_type="dae").decode()
    (tmp_path / "cm.dae").write_text(dae.replace("<up_", '<unit name="cm" meter="0.01"/><up_'))
    for name in ("parts.glb", "paints.obj", "stray.ply", "cm.dae"):
        mesh = read_mesh(tmp_path / name)
        np.testing.assert_allclose(mesh.bounds, both.bounds, atol=1e-6, err_msg=name)
        assert mesh.area == pytest.approx(both.area, rel=1e-4)


def test_too_many_triangles_are_refused_and_an_stl_is_not_even_read(tmp_path, monkeypatch):
    for name in ("a.ply", "a.stl"):
        trimesh.creation.box().export(tmp_path / name)
    monkeypatch.setattr("sim2real_env.rig.meshes.MAX_TRIANGLES", 11)
    for name in ("a.ply", "a.stl"):
        with pytest.raises(Sim2RealError, match=f"{name} has 12 triangles; the limit is 11"):
            read_mesh(tmp_path / name)
        monkeypatch.setattr(trimesh, "load_scene", None)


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
        ("robot:\n\tmodel: panda", r"line 7, '\\tmodel"),
        ("robot: panda", "robot: give keys under it, such as 'model'"),
        ("robot: {tip: [0, 0, 0]}", "cannot be all zeros"),
        ("robot: {urdf: toy.urdf, fixed_joints: {a: 40}}", "'a' goes from 0 to 0.05 metres"),
        ("objects: {a: {box: [0.1, 0.1, 0.1], rpy_deg: [1.5708, 0, 0]}}", "looks like radians"),
        pytest.param(
            f"objects: { {n: {'mesh': 'unread.stl'} for n in range(248)} }",
            "256 links and objects are over the limit",
            id="labels",
        ),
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


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.06", "${radius}", "unexpanded xacro"),
        ("package://toy", "$(find toy)", "unexpanded xacro"),
        ("</robot>", "<xacro:hand/></robot>", "unexpanded xacro"),
        ("mast.stl", "gone.stl", "gone.stl, which is in none of the folders"),
        ("</robot>", "", "Cannot read the URDF"),
        ('<parent link="mast"', '<parent link="mst"', "'mst', which is not a link"),
        ('<child link="left"', '<child link="right"', "no joint connects foot and left"),
        ("continuous", "revolut", "unknown type 'revolut'"),
        ('xyz="0 0 1"', 'xyz="0 0 0"', "axis of no length"),
        ("0.1 0 0.4", "100 0 400", "cannot be metres"),
        ('upper="0.3"', 'upper="0"', "limits of 'slide' leave it no travel"),
        ('mimic joint="a"', 'mimic joint="b"', "not a held joint"),
    ],
)
def test_a_bad_urdf_names_its_fault(write_rig, toy, tmp_path, old, new, message):
    (tmp_path / "arm.urdf").write_text(URDF.replace(old, new))
    with pytest.raises(Sim2RealError, match=rf"(?=.*arm\.urdf).*{message}"):
        load_rig(write_rig("robot: {urdf: arm.urdf}"))


def test_specks_and_collision_margins_are_not_drawn(write_rig, toy, tmp_path):
    margin = """<link name="margin"><collision><geometry><sphere radius="0.2"/></geometry>
    </collision></link><!-- <xacro:unused/> -->
    <joint name="m" type="fixed"><parent link="mast"/><child link="margin"/></joint></robot>"""
    text = URDF.replace('sphere radius="0.02"', 'box size="0 0 0"').replace("</robot>", margin)
    for urdf, more in ((text, []), (text.replace("visual", "collision"), ["margin"])):
        (tmp_path / "toy.urdf").write_text(urdf)
        parts = load_rig(write_rig("robot: {urdf: toy.urdf}")).parts
        assert [part.name for part in parts] == ["foot", "mast", "boom", *more]


def test_packages_are_found_where_ros_installs_them(write_rig, toy, tmp_path, monkeypatch):
    (tmp_path / "ros/share/toy").mkdir(parents=True)
    (tmp_path / "meshes").rename(tmp_path / "ros/share/toy/meshes")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "ros"))
    assert load_rig(write_rig("robot: {urdf: toy.urdf}")).parts[1].name == "mast"


def test_a_rig_saved_on_windows_with_capitals_is_the_same(write_rig):
    clean, path = load_rig(write_rig()), write_rig()
    typed = CAMERA.replace("camera", "Camera").replace("size: ", "size:\N{NO-BREAK SPACE}")
    path.write_bytes(typed.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_rig(path).differences(clean) == []


@pytest.mark.parametrize("robot", ["xarm7", "xarm6", "panda", "toy.urdf"])
def test_init_writes_a_rig_that_loads(tmp_path, toy, monkeypatch, robot):
    monkeypatch.chdir(tmp_path)
    rig = load_rig(init_rig(tmp_path / "cell/rig.yaml", robot))
    assert Renderer(rig).labels(rig.states()).any()
    with pytest.raises(Sim2RealError, match="already exists"):
        init_rig(tmp_path / "cell/rig.yaml")


@pytest.mark.parametrize(
    ("urdf", "joints", "end"),
    [
        ("industrial", 6, 'flange: "tool0"'),
        ("so101", 5, 'flange: "gripper_frame_link"'),
        ("so100", 5, "tip: [0, -0.1064, 0]"),  # it faces -y, and has no frame at its fingertips
    ],
)
def test_init_lays_out_a_cell_that_another_robot_can_work_in(tmp_path, urdf, joints, end):
    source = next(Path(__file__).with_name("robots").rglob(f"{urdf}.urdf"))
    path = init_rig(tmp_path / "rig.yaml", str(source))
    assert end in path.read_text()
    path.write_text(path.read_text().replace("# cube", "cube"))
    rig = load_rig(path)
    assert len(rig.arm) == joints
    assert rig.arm.tool_pose(rig.home)[2, 2] < -0.85
    corners = rig.hover_points(np.stack(np.meshgrid(*rig.object_area.T), -1).reshape(4, 2))
    assert rig.camera.sees(
        np.vstack([corners * [1, 1, 0], rig.arm.forward_kinematics(rig.home)[:, :3, 3]])
    ).all()
    mode, poses = Reach(rig).action_mode(None), np.tile(rig.home, (4, 1))
    with closing(Limits(rig, Envelope.above_objects(rig))) as limits:
        for _ in range(25):
            tools = rig.arm.tool_pose(poses)
            actions = list(map(mode.action_towards, map(ToolTarget, corners), poses, tools))
            goals = mode.joint_goals(poses, tools, actions)
            for start, goal in zip(poses, goals, strict=True):
                assert limits.objection(start, goal) is None
            poses = goals
    np.testing.assert_allclose(tools[:, :3, 3], corners, atol=2e-3)
