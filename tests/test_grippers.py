"""Grippers in rigs, states and tables."""

import numpy as np
import pytest
import yourdfpy

import sim2real_env
from harness.cells import GRASP, panda_cell
from sim2real_env import Sim2RealError
from sim2real_env.formats.trees import rig_from_tree, rig_to_tree
from sim2real_env.perception.refine_opening import first_opening, scan_opening
from sim2real_env.rig.grasps import held_objects, moved_by_hand
from sim2real_env.rig.states import transform
from sim2real_env.rig.urdf import UFACTORY_GRIPPER
from tests.tabletop import BLUE, GREEN, RED, objective_of


def link(name, size, centre):
    shape = f'<origin xyz="{centre}"/><geometry><box size="{size}"/></geometry>'
    return f'<link name="{name}"><visual>{shape}</visual></link>'


def joint(child, kind, xyz, axis, low, high):
    return (
        f'<joint name="{child}" type="{kind}"><parent link="palm"/><child link="{child}"/>'
        f'<origin xyz="{xyz}"/><axis xyz="{axis}"/>'
        f'<limit lower="{low}" upper="{high}" effort="9" velocity="1"/></joint>'
    )


PALM, FINGER = link("palm", "0.1 0.04 0.04", "0 0 0.02"), ("0.01 0.02 0.06", "0 0 0.03")
# They close along x, by two joints of which neither mimics the other, and one at its upper limit.
TWO_SLIDES = (
    PALM
    + link("a", *FINGER)
    + joint("a", "prismatic", "0.005 0 0.04", "1 0 0", 0, 0.04)
    + link("b", *FINGER)
    + joint("b", "prismatic", "-0.005 0 0.04", "1 0 0", -0.04, 0)
)
ONE_JAW = (
    PALM
    + link("anvil", "0.01 0.02 0.06", "-0.035 0 0.07")
    + '<joint name="bolt" type="fixed"><parent link="palm"/><child link="anvil"/></joint>'
    + link("a", *FINGER)
    + joint("a", "prismatic", "0.055 0 0.04", "-1 0 0", 0, 0.08)
)


def own_gripper(folder, body):
    (folder / "hand.urdf").write_text(f'<robot name="hand">{body}</robot>')
    text = (GRASP / "rig.yaml").read_text().replace("gripper: ufactory", "gripper: hand.urdf")
    (folder / "rig.yaml").write_text(text)
    return sim2real_env.load_rig(folder / "rig.yaml")


@pytest.fixture(scope="module")
def cell():
    return sim2real_env.load_rig(GRASP / "rig.yaml")


@pytest.mark.parametrize("opening", [0, 0.37, 1])
def test_the_linkage_moves_as_its_urdf_says(cell, opening):
    oracle = yourdfpy.URDF.load(str(UFACTORY_GRIPPER.path), load_meshes=False)

    def in_hand(name, drive):
        oracle.update_cfg({"drive_joint": np.float64(drive)})
        return oracle.get_transform(name, "link6")

    poses = cell.poses(cell.states(openings=[opening]))[0]
    flange = cell.arm.forward_kinematics(cell.home)[-1]
    assert len(cell.fingers) == 6
    for part in cell.fingers:
        moved = in_hand(part.name, 0.85 * (1 - opening)) @ np.linalg.inv(in_hand(part.name, 0))
        assert poses[cell.parts.index(part)] == pytest.approx(flange @ moved, abs=1e-4)


def test_the_built_in_grippers_open_as_wide_as_their_makers_say(cell, tmp_path):
    panda = sim2real_env.load_rig(panda_cell(tmp_path))
    assert cell.gripper.gap_m(np.array([0, 1])) == pytest.approx([0, 0.086], abs=0.004)
    assert panda.gripper.gap_m(np.array([0, 0.5, 1])) == pytest.approx([0, 0.04, 0.08], abs=0.001)


@pytest.mark.parametrize(("body", "middle_m"), [(TWO_SLIDES, 0), (ONE_JAW, 0.04)])
def test_a_users_gripper_is_found_and_picks_things_up(tmp_path, body, middle_m):
    rig = own_gripper(tmp_path, body)
    assert rig.gripper.gap_m(np.array([0, 1])) == pytest.approx([0, 0.08], abs=1e-4)
    assert abs(rig.gripper.middle_m(1)) == pytest.approx(middle_m, abs=1e-4)
    env = sim2real_env.envs.CellEnv("pick-place", rig, observation="state")
    env.reset(seed=0, options={"target": "cube"})
    assert any(env.step(env.expert_action())[4]["is_success"] for _ in range(60))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (PALM, "there are no fingers"),
        (
            PALM + link("a", *FINGER) + joint("a", "prismatic", "0 0 0.04", "1 0 0", 0, 0.04),
            "two jaws",
        ),
        (TWO_SLIDES.replace("prismatic", "continuous"), "needs limits"),
        (
            TWO_SLIDES.replace('"1 0 0"', '"0 0 1"')
            .replace('0.04" e', '0.01" e')
            .replace("-0.04", "-0.01"),
            "do not close",
        ),
        (TWO_SLIDES.replace('"a"', '"link7"'), "both have a link 'link7'"),
    ],
)
def test_what_is_no_gripper_is_refused(tmp_path, body, words):
    with pytest.raises(Sim2RealError, match=words):
        own_gripper(tmp_path, body)


def test_a_stored_rig_keeps_its_gripper_and_refuses_one_without(cell, tmp_path):
    stored, state = rig_from_tree(rig_to_tree(cell)), cell.states(openings=[0.3])
    assert np.array_equal(stored.poses(state), cell.poses(state), equal_nan=True)
    path = panda_cell(tmp_path)
    with_fingers = sim2real_env.load_rig(path)
    path.write_text(path.read_text().replace("gripper: own, ", ""))
    assert sim2real_env.load_rig(path).differences(with_fingers) == ["robot.gripper differs"]


def test_a_table_keeps_openings_and_refuses_other_units(cell, tmp_path):
    path, joints = tmp_path / "log.csv", np.tile(cell.home, (2, 1))
    sim2real_env.write_table(path, cell, ["a", "b"], joints, openings=np.array([0.25, 1]))
    table, text = sim2real_env.read_table(path, cell), path.read_text()
    assert table.has_openings
    assert table.states.openings.tolist() == [0.25, 1]
    for old, new, words in ((",0.25", ",850", "between 0"), ("_opening", "_mm", "in place of")):
        path.write_text(text.replace(old, new))
        with pytest.raises(Sim2RealError, match=words):
            sim2real_env.read_table(path, cell)


@pytest.mark.parametrize("opening", [0, 0.42])
def test_the_opening_is_found_in_a_photo(cell, opening):
    objective = objective_of(cell, RED, GREEN, BLUE)
    photo = (255 * objective.sketch(cell.states(openings=[opening]), fine=True)[0]).astype("u1")
    start = objective.compare(objective.target(photo), cell.states())
    assert scan_opening(objective, start).state.openings[0] == pytest.approx(opening, abs=0.05)
    renderer = sim2real_env.Renderer(cell, objective.camera.size)
    rough = first_opening(renderer, photo, np.full_like(photo, 120), cell.states())
    assert rough == pytest.approx(opening, abs=0.15)


def test_an_unseen_object_follows_the_hand(cell):
    def state(x, z, gap_m, cube=(0.45, 0, 0)):
        down = np.diag([1.0, -1, -1])
        joints = cell.arm.inverse_kinematics(np.array([x, 0, z]), cell.home, rotations=down)
        objects = np.array([[cube, (0.5, 0.15, 0), [np.nan] * 3]])
        return cell.states(joints[None], objects, [cell.gripper.opening_at(gap_m)])

    def cube_after(before, now):
        poses = moved_by_hand(cell, before, now)
        assert np.array_equal(poses[1:], before.object_poses[0, 1:], equal_nan=True)
        return transform(poses[0], np.zeros(3))

    held = state(0.45, 0.02, 0.04)
    assert cube_after(held, state(0.47, 0.05, 0.04)) == pytest.approx([0.47, 0, 0.03], abs=1e-3)
    assert cube_after(held, state(0.45, 0.025, 0.07)) == pytest.approx([0.45, 0, 0], abs=1e-3)
    assert np.isnan(cube_after(held, state(0.45, 0.05, 0.01))).all()  # it slipped out
    assert np.isnan(cube_after(state(0.45, 0.02, 0.06), state(0.45, 0.02, 0.02))).all()  # a miss
    passed = cube_after(state(0.40, 0.1, 0), state(0.43, 0.1, 0))
    pushed = cube_after(state(0.40, 0.02, 0), state(0.43, 0.02, 0))
    assert not held_objects(
        cell, state(0.418, 0.02, 0, cube=(0.45, 0, 0.8))
    )  # a corner at the pads
    assert passed.tolist() == [0.45, 0, 0]
    assert pushed == pytest.approx([0.465, 0, 0], abs=0.004)
