"""Policies that look through several cameras. The shader takes the photos."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest

import sim2real_env
from harness.cells import with_wrist
from sim2real_env import Policy, Sim2RealError
from sim2real_env.perception.estimator import Estimate, Estimator
from sim2real_env.perception.multiview import MultiView
from sim2real_env.perception.verification import CONFIDENT
from sim2real_env.photos import write_picture
from sim2real_env.realigning.subjects import open_subject
from sim2real_env.render import Renderer
from sim2real_env.render.room import RoomView
from sim2real_env.rig.states import turned, upright_poses
from sim2real_env.translate import TextureTranslator
from sim2real_env.translate.backdrop import grown
from tests.test_wrist import room

LAYOUT = np.array([[0.45, 0.0, 0.3], [0.58, 0.2, 1.0], *[[np.nan] * 3] * 3])


@pytest.fixture(scope="module")
def three(translator):
    """The shipped translator, with a camera at the side and one on the wrist."""
    rig = with_wrist(translator.rig)
    swing = upright_poses(turned(np.zeros(3), np.array(-1.5), np.array([0.45, 0, 0])))
    side = replace(rig.camera, camera_to_base=swing @ rig.camera.camera_to_base)
    rig = replace(rig, cameras=rig.cameras | {"side": side})
    bare = RoomView(Renderer(rig.through("side")), room()).colours(rig.states())[0]
    look = translator.appearance.look
    others = {
        "wrist": replace(look, room=room()),
        "side": replace(look, backdrop=(255 * bare).astype(np.uint8)),
    }
    return TextureTranslator(rig, replace(translator.appearance, others=others), {})


class Told(Estimator):
    """Its first guess is whatever it is told. Render-and-compare is the real one."""

    def __init__(self, translator):
        super().__init__(translator.rig, "objects", translator.backdrop)
        self.appearance, self.paint = translator.appearance, translator.camera()

    def guess(self, image):
        return Estimate(self.told, 0.3 * self.told.present[0])

    def losses(self, pool, progress, rng):
        raise NotImplementedError


@pytest.fixture(scope="module")
def look(three):
    """Estimates through cameras, each of which sees its own state and guesses that."""
    views = MultiView(Told(three), {"side": Told(three.through("side"))})
    wrist = three.through("wrist").camera()

    def estimate(joints, camera, side=None, on_wrist=None, expected=None, covered=False):
        others = {} if on_wrist is None else {"wrist": wrist(on_wrist)[0]}
        if side is not None:
            views.fixed["side"].told, others["side"] = side, views.fixed["side"].paint(side)[0]
        views.first.told = camera
        image = views.first.paint(camera)[0]
        if covered:  # by something that the rig lacks
            image[grown(Renderer(three.rig).labels(camera)[0] == len(three.rig.links) + 1)] = 30
        return views.estimate(image, joints, expected=expected, others=others)

    return estimate


def state_with_tool_at(rig, place, shift=(0, 0, 0)):
    state = rig.states(
        rig.arm.inverse_kinematics(np.array([place]), rig.home[None], 30), LAYOUT[None]
    )
    state.positions[0, 0] += shift
    return state


def miss_mm(estimate, state):
    return 1000 * np.linalg.norm(estimate.state.positions[0, 0] - state.positions[0, 0])


def test_a_second_view_rescues_what_the_arm_hides(three, look):
    state = state_with_tool_at(three.rig, [0.56, 0.05, 0.11])
    assert look(state.joints[0], state).confidence[0] < CONFIDENT
    both = look(state.joints[0], state, side=state)
    assert both.confidence[0] >= CONFIDENT
    assert miss_mm(both, state) < 1


@pytest.mark.parametrize("other", ["side", "on_wrist"])
@pytest.mark.parametrize(("apart_m", "sure"), [(0.004, True), (0.014, False)])
def test_cameras_are_averaged_until_they_disagree(three, look, other, apart_m, sure):
    one, two = (state_with_tool_at(three.rig, [0.42, 0, 0.33], [0, y, 0]) for y in (0, apart_m))
    found = look(one.joints[0], one, **{other: two})
    assert (found.confidence[:2] >= CONFIDENT).tolist() == [sure, True]
    assert not sure or max(miss_mm(found, one), miss_mm(found, two)) < 3


def test_a_view_of_the_bare_table_denies_an_object(three, look):
    state = state_with_tool_at(three.rig, [0.42, 0, 0.33])
    without = state.copy()
    without.object_poses[0, 0] = np.nan
    for other in ("side", "on_wrist"):
        assert look(state.joints[0], state, **{other: without}).confidence[0] < CONFIDENT


def test_the_wrist_alone_confirms_only_an_object_that_was_expected(three, look):
    state = state_with_tool_at(three.rig, [0.42, 0, 0.33])
    before = state.object_poses[0] + 0.003 * np.eye(4, k=3)
    assert look(state.joints[0], state, on_wrist=state, covered=True).confidence[0] < CONFIDENT
    found = look(state.joints[0], state, on_wrist=state, expected=before, covered=True)
    assert found.confidence[0] >= CONFIDENT
    assert miss_mm(found, state) < 1


def test_a_wrist_frame_of_another_moment_is_left_out(three, look):
    state, stale = (state_with_tool_at(three.rig, [0.42, y, 0.33]) for y in (0, 0.012))
    found = look(state.joints[0], state, on_wrist=stale)
    assert found.confidence[0] >= CONFIDENT
    assert miss_mm(found, state) < 1


def test_a_policy_is_trained_stored_and_run_through_every_camera(three, tmp_path):
    wrist_first = three.rig.through("wrist")
    sim2real_env.train(wrist_first, three, "reach", tmp_path / "p", steps=1)
    policy = sim2real_env.load_policy(tmp_path / "p", wrist_first)
    assert policy.cameras == ("camera", "wrist", "side")
    np.testing.assert_array_equal(
        policy.views.fixed["side"].backdrop, three.through("side").backdrop
    )

    for file in (three.through("wrist"), policy):  # realigning keeps every camera, in its order
        subject = open_subject(file)
        rebuilt = subject.rebuilt(subject.estimators(subject.rig, subject.appearance))
        assert (subject.rig.camera_name, rebuilt.cameras) == ("camera", file.cameras)

    given = []
    policy.estimate = lambda photos, *known: (
        given.append(photos) or Policy.estimate(policy, photos["camera"])
    )
    env = gymnasium.make(
        "TritonXArmReach-v0", translator=three, cameras=["wrist", "side", "camera"]
    )
    observation = env.reset(seed=0)[0]
    policy.predict(observation)
    for name, key in (("wrist", "image"), ("side", "image_side"), ("camera", "image_camera")):
        np.testing.assert_array_equal(given[0][name], observation[key][16:112])
    del observation["image_side"]
    with pytest.raises(Sim2RealError, match=r"cameras=policy\.cameras"):
        policy.predict(observation)

    for name, photo in given[0].items():
        write_picture(tmp_path / "photos" / name / "0.png", photo)
    sim2real_env.predict(policy, tmp_path / "photos")
    assert given[1].keys() == given[0].keys()
    with pytest.raises(Sim2RealError, match="needs a fixed camera"):
        sim2real_env.train(three.rig, three, "reach", cameras="wrist")
