"""`fit` judges itself, and writes nothing that its photos do not bear out."""

import numpy as np
import pytest

from sim2real_env import Sim2RealError, fit
from sim2real_env.fitting.judging import Fits, judge_fit
from sim2real_env.photos import read_photo
from sim2real_env.rig.light import COLOUR
from sim2real_env.training import Run
from tests.tabletop import BLUE, RED, layouts, painted, photos_of, rig_with, saved


@pytest.fixture
def cell(tmp_path):
    rig = rig_with(tmp_path, brick="box: [0.07, 0.05, 0.05]", tin="sphere: 0.03")
    return painted(rig, RED, BLUE)


def without_the_tin(states):
    states = states.copy()
    states.object_poses[:, 1] = np.nan
    return states


def test_photos_that_are_explained_pass_and_give_their_light(cell):
    states = layouts(cell.rig, 4)
    states.lights[2, COLOUR] = -0.1, -0.2, -0.3
    photos, states = photos_of(cell, states), layouts(cell.rig, 4)
    lights = judge_fit(Run(), cell, photos, states, np.ones(2, bool))
    np.testing.assert_allclose(lights[1:3, COLOUR], [[0, 0, 0], [-0.1, -0.2, -0.3]], atol=0.03)


def test_an_object_that_was_never_found_fails_only_if_it_was_sought(cell):
    states = without_the_tin(layouts(cell.rig, 4))
    photos = photos_of(cell, states)
    assert len(judge_fit(Run(), cell, photos, states, np.array([True, False]))) == 4
    with pytest.raises(Sim2RealError, match="learned: 'tin' in 0% of them"):
        judge_fit(Run(), cell, photos, states, np.ones(2, bool))


def test_an_arm_that_is_not_where_it_is_drawn_is_named(cell):
    states = layouts(cell.rig, 4)
    photos = photos_of(cell, states)
    states.joints[:] += 0.6
    with pytest.raises(Sim2RealError, match="learned: 'boom' in 0% of them"):
        judge_fit(Run(), cell, photos, states, np.ones(2, bool))


def test_fit_names_and_shows_an_object_that_is_not_in_the_photos_and_writes_nothing(cell, tmp_path):
    states = layouts(cell.rig, 9)
    table = saved(tmp_path, cell.rig, photos_of(cell, without_the_tin(states)), states)
    with pytest.raises(Sim2RealError, match=r"learned: 'tin' in \d+% of them\. .*t\.preview\.png"):
        fit(cell.rig, tmp_path / "photos", tmp_path / "t", states=table, steps=60)
    assert not (tmp_path / "t").exists()
    height, width, _ = read_photo(tmp_path / "t.preview.png").shape
    assert width == 3 * height  # six photos of one object, over their fakes


def test_a_photo_is_set_aside_for_a_missing_object_or_for_far_more_unexplained_than_most(cell):
    missing = np.zeros((5, 2), bool)
    missing[1, 1] = True
    reasons = Fits(np.array([0.01, 0.01, 0.03, 0.2, 0.01]), missing).reasons(cell.rig)
    assert reasons == ["", "tin not found", "", "20.0% of it is unexplained", ""]
