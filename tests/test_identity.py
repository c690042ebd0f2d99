"""Which object is which, where shapes do not say."""

import re

import numpy as np
import pytest

from sim2real_env import Sim2RealError
from sim2real_env.fitting.identity import quarter_turns, true_order, twins_of
from sim2real_env.photos import read_photo
from sim2real_env.rig.states import planar_poses
from sim2real_env.training import Run
from tests.tabletop import BLUE, GREEN, RED, layouts, objective_of, painted, photos_of, rig_with

CUBE = "box: [0.05, 0.05, 0.05]"


def twins(rig, carved=False):
    count = len(rig.objects)
    return twins_of(rig, np.ones((count, count)), np.full(count, carved))


def order_of(rig, *colours, out=None):
    """The sightings have these colours, in the order of the rig's objects."""
    states = layouts(rig, 3)
    photos = photos_of(painted(rig, *colours), states)
    return true_order(Run(out), rig, objective_of(rig, *colours), photos, states, twins(rig))


def test_twins_are_equal_shapes_or_carved_ones_of_about_one_size_but_never_alike_objects(tmp_path):
    assert twins(rig_with(tmp_path, a=f"{CUBE}, count: 3")) == []
    assert twins(rig_with(tmp_path, a=f"{CUBE}, count: 2", b=CUBE, c="sphere: 0.04")) == [[0, 2]]
    rig = rig_with(tmp_path, a="box: [0.08, 0.04, 0.1]", b="box: [0.05, 0.07, 0.08]", c=CUBE)
    assert (twins(rig), twins(rig, carved=True)) == ([], [[0, 1]])


@pytest.mark.parametrize(
    ("hints", "colours", "expected"),
    [
        (("red", None), (RED, BLUE), [0, 1]),
        (("red", None), (BLUE, RED), [1, 0]),
        (("white", "gold"), ((210, 180, 40), (200, 200, 190)), [1, 0]),
        (("green", None, "'#2030a0'"), (BLUE, GREEN, RED), [1, 2, 0]),
    ],
)
def test_colour_hints_settle_twins(tmp_path, hints, colours, expected):
    entries = [f"{CUBE}, colour: {hint}" if hint else CUBE for hint in hints]
    assert (
        order_of(rig_with(tmp_path, **dict(zip("abc", entries, strict=False))), *colours)
        == expected
    )


def test_alike_objects_change_names_together_and_only_with_as_many(tmp_path):
    pair = f"{CUBE}, count: 2"
    rig = rig_with(tmp_path, a=f"{pair}, colour: red", b=pair)
    assert order_of(rig, BLUE, BLUE, RED, RED) == [2, 3, 0, 1]
    with pytest.raises(Sim2RealError, match="cannot tell 'a' from 'b'"):
        order_of(rig_with(tmp_path, a=f"{pair}, colour: red", b=CUBE), BLUE, BLUE, RED)


@pytest.mark.parametrize(
    ("hint", "colours"),
    [("", (RED, BLUE)), (", colour: red", (RED, (190, 45, 40)))],
    ids=["no hint", "a hint that suits both"],
)
def test_ambiguous_twins_are_shown_and_asked_about(tmp_path, hint, colours):
    with pytest.raises(Sim2RealError, match=r"cannot tell 'a' from 'b'.*t\.preview\.png.*colour"):
        order_of(rig_with(tmp_path, a=CUBE + hint, b=CUBE), *colours, out=tmp_path / "t")
    rows = np.split(read_photo(tmp_path / "t.preview.png"), 2)
    np.testing.assert_allclose([row[48, 48] for row in rows], colours, atol=20)


def test_the_hint_that_the_question_suggests_answers_it(tmp_path):
    with pytest.raises(Sim2RealError) as question:
        order_of(rig_with(tmp_path, a=CUBE, b=CUBE), RED, BLUE)
    hint = re.search("`(colour: '#.{6}')`", str(question.value))[1]
    assert order_of(rig_with(tmp_path, a=CUBE, b=f"{CUBE}, {hint}"), RED, BLUE) == [1, 0]


def test_hints_that_contradict_the_shapes_are_refused(tmp_path):
    rig = rig_with(tmp_path, a=f"{CUBE}, colour: red", b="sphere: 0.04, colour: blue")
    assert order_of(rig, RED, BLUE) == [0, 1]
    with pytest.raises(Sim2RealError, match="'a' has the colour that the rig gives 'b'"):
        order_of(rig, BLUE, RED)


def test_an_object_takes_over_sightings_with_its_long_side_along_theirs(tmp_path):
    rig = rig_with(tmp_path, a="box: [0.08, 0.04, 0.1]", b="box: [0.04, 0.08, 0.1]", c=CUBE)
    np.testing.assert_allclose(
        planar_poses(quarter_turns(rig, [1, 0, 2]))[:, 2], [np.pi / 2] * 2 + [0]
    )
