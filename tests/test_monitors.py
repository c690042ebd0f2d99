"""What is believed of the cell, and when the arm may act on it."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sim2real_env.perception.estimator import Estimate
from sim2real_env.perception.multiview import MultiView
from sim2real_env.real.belief import BeliefMonitor
from sim2real_env.real.feed import Frame
from sim2real_env.real.monitors import CameraMonitors

HERE, THERE, YONDER = [0.4, -0.15, 0], [0.55, 0.15, 0], [0.6, -0.1, 0]


class Scripted:
    """An estimator that reports whatever it is told to."""

    verifier = appearance = None

    def __init__(self, rig, backdrop, unknown="objects"):
        self.rig, self.backdrop, self.unknown = rig, backdrop, unknown
        self.camera = rig.camera.resized(backdrop.shape[1::-1])
        self.report()

    def eval(self):
        return self

    def report(self, *places):
        planar = np.full((1, len(self.rig.objects), 3), np.nan)
        for k, place in enumerate(places):
            planar[0, k] = place
        self.state = self.rig.states(objects=planar)

    def estimate(self, image, *_):
        return Estimate(self.state, np.ones(5 if self.unknown == "objects" else 1))


@pytest.fixture(scope="module")
def backdrop(rig, translator):
    return translator.camera()(rig.states())[0]


def objection(monitors, joints):
    return next(
        filter(None, (each.objection(joints) for each in (*monitors.all, monitors.belief))), None
    )


BLACKOUTS = {
    "frozen": lambda frame: replace(frame, changed=frame.arrived - 1),
    "black": lambda frame: replace(frame, image=frame.image // 40),
    "is 160×120": lambda frame: replace(frame, image=frame.image[::2, ::2]),
    "has moved": lambda frame: replace(frame, image=np.roll(frame.image, 5, 1)),
    "stale": None,
}


@pytest.mark.parametrize("unknown", ["objects", "joints"])
@pytest.mark.parametrize("blackout", BLACKOUTS)
def test_nothing_from_before_a_blackout_is_acted_on(rig, backdrop, monkeypatch, blackout, unknown):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("sim2real_env.real.monitors.time", clock)
    estimator = Scripted(rig, backdrop, unknown)
    monitors = CameraMonitors(MultiView(estimator), rig)
    monitors.belief.needed = [0]

    def see(spoil=lambda frame: frame):
        clock.now += 0.1
        monitors.see({rig.camera_name: spoil(Frame(backdrop, clock.now, clock.now))})
        return objection(monitors, rig.home)

    estimator.report(HERE, YONDER)
    assert [see() is None for _ in range(5)] == [False, False, True, True, True]
    if BLACKOUTS[blackout] is None:
        clock.now += 0.6
        assert blackout in objection(monitors, rig.home)
    else:
        assert blackout in see(BLACKOUTS[blackout])
    estimator.report(THERE)
    estimator.state.joints[0] += 0.3
    for allowed in (False, False, True):
        assert (see() is None) == allowed
        if unknown == "joints":
            np.testing.assert_allclose(monitors.belief.state.joints[0], rig.home + 0.3)
        else:
            np.testing.assert_allclose(monitors.belief.state.positions[0, 0], THERE)
            assert not monitors.belief.state.present[0, 1]


def test_one_wrong_frame_moves_nothing_and_a_lying_object_stays_lying(rig, backdrop):
    estimator = Scripted(rig, backdrop)
    belief = BeliefMonitor(MultiView(estimator), rig)
    estimator.report(HERE)
    lying = estimator.state.object_poses[0, 0]
    lying[:3, :3], lying[2, 3] = Rotation.from_euler("xz", [90, 179], True).as_matrix(), 0.03
    for _ in range(3):
        belief.see(backdrop)
    estimator.report(THERE)
    belief.see(backdrop)
    np.testing.assert_allclose(belief.state.object_poses[0, 0], lying)


def test_an_object_that_was_moved_out_of_sight_is_not_sought_where_it_was(rig, backdrop):
    estimator = Scripted(rig, backdrop)
    belief = BeliefMonitor(MultiView(estimator), rig)
    for place in (HERE, HERE, HERE, HERE, np.nan, THERE):
        estimator.report(place)
        belief.see(backdrop)
    belief.needed = [0]
    assert "can is absent" in belief.objection(rig.home)
    np.testing.assert_allclose(belief.state.positions[0, 0], THERE)


def test_alike_objects_keep_their_places_whatever_order_they_are_found_in(rig, backdrop):
    cans = [replace(rig.objects[0], body=part.body, asset="can") for part in rig.objects[:3]]
    rig = replace(rig, parts=(*rig.links, *cans, *rig.objects[3:]))
    estimator = Scripted(rig, backdrop)
    belief = BeliefMonitor(MultiView(estimator), rig)

    def places(*found):
        estimator.report(*found)
        for _ in range(3):
            belief.see(backdrop)
        return belief.state.positions[0, :3]

    nowhere = [np.nan] * 3
    np.testing.assert_allclose(places(HERE, THERE), [HERE, THERE, nowhere])
    np.testing.assert_allclose(places(THERE, nowhere, HERE), [HERE, THERE, nowhere])
    np.testing.assert_allclose(places(YONDER, THERE), [HERE, THERE, YONDER])  # one is hidden
    belief.forget()
    np.testing.assert_allclose(places(THERE, YONDER), [nowhere, THERE, YONDER])


def test_an_arm_that_hides_its_target_carries_on(rig, reacher, translator):
    objects = np.full((1, 5, 3), np.nan)
    objects[0, 1] = 0.34, -0.1, 0
    towards_camera = rig.camera.position - [0.34, -0.1, 0.02]
    hiding = rig.arm.inverse_kinematics(
        np.array([0.34, -0.1, -0.05]) + 0.38 * towards_camera, rig.home
    )
    belief, paint = BeliefMonitor(reacher.views, rig), translator.camera()
    belief.needed = [1]

    def see(joints, placed):
        photo = paint(rig.states(joints[None], placed))[0]
        belief.see(np.ascontiguousarray(rig.camera.prepare(photo, reacher.estimator.camera.size)))
        return belief.objection(joints)

    assert [see(rig.home, objects) is None for _ in range(3)] == [False, False, True]
    assert see(hiding, objects) is None
    assert not belief._sure[1]
    assert "absent" in see(rig.home, objects * np.nan)
    assert "absent" in see(hiding, objects * np.nan)


def test_what_a_blackout_lost_is_avoided_until_its_place_is_in_plain_view(rig, backdrop):
    estimator = Scripted(rig, backdrop)
    belief = BeliefMonitor(MultiView(estimator), rig)
    estimator.report(HERE, THERE)
    belief.see(backdrop)
    belief.forget()
    estimator.report()
    over = rig.arm.inverse_kinematics(np.add([HERE], [0, 0, 0.12]), rig.home, 20)
    belief.see(backdrop, rig.states(over))
    assert not belief.state.present.any()
    assert belief.avoided.present[0].tolist() == [True, False, False, False, False]
