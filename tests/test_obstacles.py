"""What the rig does not explain keeps the arm away, and light and shadow do not."""

import copy
from dataclasses import replace
from itertools import product

import cv2
import gymnasium
import numpy as np
import pytest
from scipy.spatial import Delaunay

import sim2real_env
from harness.cells import REACH, random_states
from harness.edits import SKIN
from harness.fake_controller import FakeController
from sim2real_env.perception.estimator import Estimate
from sim2real_env.perception.photometric import PhotometricObjective
from sim2real_env.perception.verification import Verified
from sim2real_env.photos import Photos, write_picture
from sim2real_env.real.contacts import OBJECT
from sim2real_env.real.limits import Limits
from sim2real_env.real.obstacles import KEPT_FRAMES, ObstacleTracker
from sim2real_env.rig.envelope import Envelope
from sim2real_env.rig.light import sample_lights
from sim2real_env.rig.resting import resting_poses
from sim2real_env.rig.states import transform, upright_poses
from sim2real_env.translate import TextureTranslator
from tests.test_deploy import Cell

ABSENT = [np.nan] * 3
LAYOUT = np.array([[0.6, 0.14, 0], [0.42, -0.2, 1], ABSENT, ABSENT, ABSENT])
BLUE = (40, 60, 170)


def box(centre, size):
    return np.array(list(product([-0.5, 0.5], repeat=3))) * size + centre


def pasted(rig, photo, corners, colour=BLUE):
    outline = cv2.convexHull(rig.camera.project(corners)[:, :2].round().astype(np.int32))
    return cv2.fillConvexPoly(photo.copy(), outline, colour)


def holds(obstacles, points):
    return any((Delaunay(each).find_simplex(points) >= 0).all() for each in obstacles)


class Scene:
    """A tracker that is told the true state, and the guard's limits."""

    def __init__(self, translator):
        self.rig, self.paint = translator.rig, translator.camera()
        self.objective = PhotometricObjective(self.rig, translator.appearance)
        self.limits = Limits(self.rig, Envelope.above_objects(self.rig))
        self.state = self.rig.states(objects=LAYOUT[None])
        self.photo = self.paint(self.state)[0]
        self.above_can = self.rig.hover_points(LAYOUT[0])

    def see(self, photo, state=None, declined=()):
        state, confidence = (state or self.state).copy(), np.ones(5)
        comparison = self.objective.compare(self.objective.target(photo), state.copy())
        confidence[list(declined)], state.object_poses[0, list(declined)] = 0, np.nan
        self.tracker.see(Estimate(state, confidence, check=Verified(state, {}, comparison)), state)
        return self.tracker.obstacles

    def joints(self, point):
        return self.rig.arm.inverse_kinematics(np.array(point), self.rig.home)

    def objection(self):
        goal = self.joints(self.above_can)
        return self.limits.objection(self.rig.home, goal, None, self.tracker.obstacles)


@pytest.fixture(scope="module")
def shared(translator):
    return Scene(translator)


@pytest.fixture
def scene(shared):
    shared.tracker = ObstacleTracker(shared.objective)
    return shared


def test_no_light_shadow_or_paint_of_the_arm_is_in_the_way(scene):
    rig = scene.rig
    states = random_states(rig, 12)
    lit = scene.paint(replace(states, lights=sample_lights(12, np.random.default_rng(0))))
    traced = Photos.open(REACH / "val").load(rig.camera, rig.camera.size, 99)[1][:12]
    truth = sim2real_env.read_table(REACH / "val.csv", rig).states
    labels = sim2real_env.Renderer(rig).labels(states)
    lit[(labels > 0) & (labels <= len(rig.links))] = 200, 30, 30
    assert [len(scene.see(photo, states[i])) for i, photo in enumerate(lit)] == [0] * 12
    for i, photo in enumerate(traced):  # a speck of a grainy shadow may count, as something low
        assert all(each[:, 2].max() < scene.rig.tallest_m for each in scene.see(photo, truth[i]))


def test_a_frame_that_lags_the_arm_is_no_obstacle(scene):
    start = scene.rig.arm.tool_pose(scene.rig.home)[:3, 3]
    points = start + np.maximum(np.arange(-3, 7), 0)[:, None] * [0.015, 0.025, 0]
    states = scene.rig.states(scene.joints(points), np.tile(LAYOUT, (10, 1, 1)))
    for shown, measured in zip(range(7), range(3, 10), strict=True):
        assert not scene.see(scene.paint(states[shown])[0], states[measured])


@pytest.mark.parametrize(
    ("place", "height_m", "held"),
    [((0.57, 0.05), 0.25, True), ((0.57, 0.05), 0.04, False), ((0.55, -0.25), 0.2, False)],
)
def test_a_standing_thing_holds_the_arm_only_if_it_is_tall_and_in_the_way(
    scene, place, height_m, held
):
    thing = box([*place, height_m / 2], [0.05, 0.05, height_m])
    assert holds(scene.see(pasted(scene.rig, scene.photo, thing)), thing.clip([0, -1, 1e-4]))
    assert scene.objection() == ("the arm would come too close to an obstacle" if held else None)


@pytest.mark.parametrize("colour", [SKIN, (120, 70, 35), (25, 25, 25), (90, 90, 95)])
def test_a_forearm_from_the_edge_may_be_at_any_height(scene, colour):
    forearm = box(scene.above_can + np.array([0, 0.4, 0.03]), [0.06, 0.9, 0.05])
    obstacles = scene.see(pasted(scene.rig, scene.photo, forearm, colour))
    assert holds(obstacles, forearm[forearm[:, 1] < 0.2])
    assert "an obstacle" in scene.objection()


def test_a_thing_that_arrives_may_be_in_the_air_and_counts_until_it_has_been_gone_a_while(scene):
    hand = box([0.56, 0.06, 0.2], 0.05)
    for photo in (scene.photo, scene.photo, pasted(scene.rig, scene.photo, hand, SKIN)):
        obstacles = scene.see(photo)
    assert holds(obstacles, hand)
    assert "an obstacle" in scene.objection()
    counts = [len(scene.see(scene.photo)) for _ in range(KEPT_FRAMES)]
    assert counts == [1] * (KEPT_FRAMES - 1) + [0]


def test_what_the_arm_hides_is_still_there_but_a_hand_is_not_waited_for(scene):
    rig, thing = scene.rig, box([0.36, -0.05, 0.03], 0.06)
    between = thing.mean(0) + 0.3 * (rig.camera.position - thing.mean(0)) - [0, 0, 0.07]
    hiding = rig.states(scene.joints(between)[None], LAYOUT[None])
    for frames_before, stays in ((0, True), (2, False)):
        scene.tracker = ObstacleTracker(scene.objective)
        for photo in [scene.photo] * frames_before + [pasted(rig, scene.photo, thing)]:
            scene.see(photo)
        for _ in range(KEPT_FRAMES + 1):
            obstacles = scene.see(scene.paint(hiding)[0], hiding)
        assert holds(obstacles, thing.mean(0)) == stays


def test_a_declined_object_is_an_obstacle_even_on_top_of_another(scene):
    state = scene.state.copy()
    state.object_poses[0, 3] = state.object_poses[0, 0]
    state.positions[0, 3, 2] = scene.rig.objects[0].bounds[1, 2]
    obstacles = scene.see(scene.paint(state)[0], state, declined=[3])
    assert holds(obstacles, state.positions[0, 3] + [[0, 0, 0.04], [0, 0, 0.1]])
    assert "an obstacle" in scene.objection()


@pytest.mark.parametrize(("target", "how"), [(0, "stacked"), (3, "stacked"), (3, "lying")])
def test_reaching_ends_over_the_middle_and_above_the_top_and_the_guard_allows_it(rig, target, how):
    poses, bottle = upright_poses(LAYOUT), rig.objects[3]
    poses[3] = poses[0]
    poses[3, 2, 3] = rig.objects[0].bounds[1, 2]
    centre, height_m = LAYOUT[0, :2], poses[3, 2, 3] + bottle.bounds[1, 2] + 0.06
    if how == "lying":
        lying = next(pose for pose in resting_poses(bottle) if abs(pose[2, 2]) < 0.1)
        poses[3] = upright_poses(np.array([0.5, -0.05, 1])) @ lying
        centre, height_m = transform(poses[3], bottle.centre)[:2], rig.hover_m
    with gymnasium.make("XArmReachUVL-v0", image_size=16, tolerance=0.004) as env:
        cell, over = env.unwrapped, False
        limits = Limits(rig, cell.task.envelope())
        observation, _ = env.reset(options={"objects": list(poses), "target": target})
        while not over:
            before = observation["joints"]
            observation, _, *ends, info = env.step(cell.expert_action())
            assert limits.objection(before, observation["joints"], poses) is None
            over = any(ends)
    assert info["is_success"]
    np.testing.assert_allclose(observation["tool_position"], [*centre, height_m], atol=0.012)
    if how == "stacked":
        low = rig.arm.inverse_kinematics(rig.hover_points(LAYOUT[0]), rig.home)
        assert "close to an object" in limits.objection(rig.home, low, poses)


def test_a_real_arm_waits_for_a_hand_and_then_reaches(scene, reacher, translator):
    policy = copy.deepcopy(reacher)
    policy.estimator.appearance = translator.appearance
    policy.estimator.guess = lambda _: Estimate(scene.state.copy(), np.array([1.0, 1, 0, 0, 0]))
    rig, gaps_m = scene.rig, []
    forearm = box(scene.above_can + np.array([-0.06, 0.4, 0]), [0.06, 0.9, 0.05])
    with FakeController(rig) as controller:
        camera = Cell(translator, controller)
        camera.objects, camera.spoil = LAYOUT, lambda photo: pasted(rig, photo, forearm, SKIN)

        def on_step(run):
            if len(gaps_m) < 3 and "an obstacle" in run.held:
                tool = rig.arm.tool_pose(run.joints)[:3, 3]
                gaps_m.append(np.linalg.norm(tool - tool.clip(forearm.min(0), forearm.max(0))))
            if len(gaps_m) == 3:
                camera.spoil = lambda photo: photo
            return run.resting

        run = sim2real_env.deploy(
            policy, camera, arm=controller.address, target="can", seconds=30, on_step=on_step
        )
    assert len(gaps_m) == 3
    assert min(gaps_m) > 0.05
    np.testing.assert_allclose(rig.arm.tool_pose(run.joints)[:3, 3], scene.above_can, atol=0.005)


def test_a_carried_object_is_no_obstacle_though_the_frame_shows_it_where_it_was(scene):
    def carried_to(y):
        state = scene.state.copy()
        state.positions[0, 0] = 0.55, y, 0.02
        return state

    for handled in ([], [0]):
        scene.tracker.restart()
        for y in (0.06, 0.1, 0.14):
            photo, now = scene.paint(carried_to(y - 0.025))[0], carried_to(y)
            comparison = scene.objective.compare(scene.objective.target(photo), now)
            estimate = Estimate(now, np.arange(5.0), check=Verified(now, {}, comparison))
            scene.tracker.see(estimate, now, handled)
        assert bool(scene.tracker.obstacles) != bool(handled)


def test_without_an_arm_a_hand_is_an_obstacle_and_an_arm_away_from_home_is_not(
    scene, reacher, tmp_path
):
    forearm = box(scene.above_can + np.array([0, 0.4, 0.03]), [0.06, 0.9, 0.05])
    write_picture(tmp_path / "hand.png", pasted(scene.rig, scene.photo, forearm, SKIN))
    for photo, is_held in ((tmp_path / "hand.png", True), (REACH / "val/000.jpg", False)):
        with sim2real_env.RealCellEnv(reacher, photo) as env:
            env.reset(options={"target": "block"})
            assert bool(env._watch.obstacles) == is_held


def test_physics_and_the_guard_use_learned_shapes_beside_a_rig_file(translator):
    surfaces = [part.surface for part in translator.rig.parts]
    surfaces[-5] = replace(surfaces[-5], vertices=surfaces[-5].vertices * [1, 1, 1.8])
    taller = TextureTranslator(translator.rig.with_surfaces(surfaces), translator.appearance, {})
    with gymnasium.make("TritonXArmReach-v0", rig=REACH / "rig.yaml", translator=taller) as env:
        rig, world = env.unwrapped.rig, env.unwrapped.episode.world
        env.reset(options={"objects": {"can": LAYOUT[0]}})
        top_m = 1.8 * 0.108
        assert world.client.getAABB(world.objects[0])[1][2] == pytest.approx(top_m, abs=0.008)
    limits = Limits(rig, Envelope.within_joint_range(rig))
    joints = rig.arm.inverse_kinematics(np.array([[0.6, 0.14, top_m + 0.02]]), rig.home)
    gaps = limits._clearance.along(rig.states(joints, LAYOUT[None]), (), limits.contacts)
    assert gaps[OBJECT].min() == pytest.approx(0.02, abs=0.008)
