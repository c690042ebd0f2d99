"""Holding outlines against a photo's edges."""

import numpy as np

import sim2real_env
from harness.cells import REACH
from sim2real_env.fitting.edges import snap_to_edges
from sim2real_env.photos import read_photo
from sim2real_env.real.monitors import ArmOffsetMonitor

LAYOUT = np.array(
    [[0.6, 0.14, 0], [0.42, -0.2, 1], [0.55, -0.1, 2], [0.38, 0.2, 0], [0.48, 0.03, 1]]
)


def test_a_guess_beside_its_object_moves_onto_it(translator):
    rig = translator.rig
    photos = translator.still_camera(translator.size)(rig.states(objects=LAYOUT[None]))
    snapped = snap_to_edges(rig, photos, translator.backdrop, LAYOUT[None] + [0.012, -0.018, 0])
    assert np.abs(snapped[0, :3] - LAYOUT[:3])[:, :2].max() < 0.005


def test_a_guess_with_nothing_near_stays(translator):
    bare = translator.backdrop
    assert np.array_equal(snap_to_edges(translator.rig, bare[None], bare, LAYOUT[None])[0], LAYOUT)


def test_an_arm_that_shows_elsewhere_is_objected_to_until_it_shows_in_place(translator):
    rig, monitor = translator.rig, ArmOffsetMonitor(translator.rig)
    joints = sim2real_env.read_table(REACH / "val.csv", rig).states.joints[0]
    photo, monitor.is_due = read_photo(REACH / "val/000.jpg"), True
    monitor.see(np.roll(photo, 8, 1), rig.states(joints[None]))
    assert "not where" in monitor.objection(joints)
    monitor.see(photo, rig.states(joints[None]))
    assert monitor.objection(joints) is None
