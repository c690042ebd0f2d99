"""The physics: pushing, falling, end stops and exact replay."""

import pickle

import numpy as np
import pytest

from sim2real_env import load_rig
from sim2real_env.rig.hulls import hull_of
from sim2real_env.rig.states import transform, upright_poses
from sim2real_env.sim.world import World

SHAPES = {
    "cube": "box: [0.04, 0.04, 0.04]",
    "slab": "box: [0.1, 0.06, 0.03]",
    "tower": "box: [0.03, 0.03, 0.09]",
    "can": "cylinder: {radius: 0.03, height: 0.06}",
}


def behind_a(shape, write_rig, robot="panda"):
    rig = load_rig(
        write_rig(f"robot: {{model: {robot}}}\nobjects:\n  thing: {{{SHAPES[shape]}}}\n")
    )
    joints = rig.arm.inverse_kinematics(np.array([0.36, 0, 0.02]), rig.home, 100)
    world = World(rig)
    world.reset(rig.states(joints[None], np.array([[[0.47, 0.004, 0.1]]])))
    return world


def push(world, step_m):
    joints, arm = world.joints(), world.rig.arm
    point = [arm.tool_pose(joints)[0, 3] + step_m, 0, 0.02]
    world.drive(10 * (arm.inverse_kinematics(np.array(point), joints) - joints))
    return world.current_state().object_poses[0, 0]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("robot", "step_m"), [("panda", 0.006), ("xarm7", 0.03)])
def test_a_pushed_object_stays_on_the_table(write_rig, shape, robot, step_m):
    world = behind_a(shape, write_rig, robot)
    poses = np.array([push(world, step_m) for _ in range(int(0.16 / step_m))])
    corners = transform(poses[:, None], hull_of(world.rig.objects[0]))
    assert corners[..., 2].min() > -0.002
    assert corners[-1, :, 0].mean() > 0.5


def test_a_dropped_object_lands_and_one_left_alone_never_stirs(rig):
    poses = upright_poses(np.array([[[0.4 + 0.1 * k, 0.3, k] for k in range(5)]], float))
    poses[0, 1, 2, 3] = 0.1
    world = World(rig)
    world.reset(rig.states(objects=poses))
    for _ in range(10):
        world.drive(np.zeros(7))
    after = world.current_state().object_poses
    assert abs(after[0, 1, 2, 3]) < 0.002
    np.testing.assert_array_equal(np.delete(after, 1, 1), np.delete(poses, 1, 1))


def test_a_copy_made_mid_push_goes_on_exactly_as_the_original(write_rig):
    world = behind_a("tower", write_rig)
    while not world.contacts:
        push(world, 0.01)
    twin = pickle.loads(pickle.dumps(world))
    for _ in range(8):
        np.testing.assert_array_equal(push(twin, 0.01), push(world, 0.01))


def test_a_long_run_keeps_a_short_snapshot_that_still_replays(rig):
    world, twin = World(rig), World(rig)
    for velocities in np.random.default_rng(0).normal(0, 0.1, (300, 7)):
        world.drive(velocities)
    twin.restore(snapshot := world.snapshot())
    assert len(snapshot.commands) < 100
    np.testing.assert_array_equal(twin.joints(), world.joints())


def test_joints_stop_at_their_limits(rig):
    world = World(rig, objects=False)
    for _ in range(10):
        world.drive(np.array([0, 0, 0, -2.0, 0, 0, 0]))
    assert world.joints()[3] == rig.arm.limits[3, 0]
