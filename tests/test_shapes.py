"""Learning an object's true shape and size from photos of it."""

import numpy as np
import pytest
import torch
import trimesh

from sim2real_env import Renderer, fit, load_translator
from sim2real_env.fitting.carving import SizeFit
from sim2real_env.fitting.deformation import refine_shapes
from sim2real_env.fitting.outlines import Outlines, outlines_of
from sim2real_env.fitting.shapes import learn_shape, shows_shape, with_object_surfaces
from tests.tabletop import RED, layouts, objective_of, painted, photos_of, rig_with, saved

BOX = "box: [0.07, 0.05, 0.1]"


@pytest.fixture(autouse=True)
def fewer_rays(monkeypatch):
    """These photos have few pixels, so the usual pool would hold each ray several times."""
    monkeypatch.setattr("sim2real_env.fitting.carving._POOL", 20_000)


@pytest.fixture
def bottle(tmp_path):
    """A rig whose one object has an oval body and a neck, and just fits in `BOX`."""
    profile = np.array([[0, 0], [35, 0], [35, 55], [14, 75], [14, 100], [0, 100]]) / 1000
    mesh = trimesh.creation.revolve(profile, sections=24).apply_scale([1, 5 / 7, 1])
    mesh.export(tmp_path / "bottle.stl")
    return rig_with(tmp_path, a="mesh: bottle.stl")


def learned(declared, photos, states, posed):
    """The shape, and the states that go with it."""
    (outlines,) = outlines_of(objective_of(declared, RED), photos, states)
    shape, states = learn_shape(declared.objects[0], outlines, posed, not posed), states.copy()
    states.object_poses[tuple(outlines.sightings.T)] @= shape.motions
    return shape, states


def overlap(rig, true):
    """Intersection over union of the object's outlines, in layouts that were not learned from."""
    a, b = (Renderer(each).labels(layouts(true, 8, 5)) > len(rig.links) for each in (rig, true))
    return (a & b).sum() / (a | b).sum()


def test_fit_carves_a_bottle_from_its_box(bottle, tmp_path):
    declared, states = rig_with(tmp_path, a=BOX), layouts(bottle, 16)
    table = saved(tmp_path, bottle, photos_of(painted(bottle, RED), states), states)
    fit(declared, tmp_path / "photos", tmp_path / "t", states=table, steps=70)
    carved = load_translator(tmp_path / "t").adopt(declared)
    assert overlap(declared, bottle) < 0.7 < 0.9 < overlap(carved, bottle)
    np.testing.assert_allclose(carved.objects[0].bounds, bottle.objects[0].bounds, atol=0.004)


def test_a_shape_is_learned_from_rough_places_and_keeps_the_declared_origin(bottle, tmp_path):
    declared, truth = rig_with(tmp_path, a=BOX), layouts(bottle, 24)
    rough = truth.copy()
    rough.positions[..., :2] += np.random.default_rng(1).normal(0, 0.004, (24, 1, 2))
    shape, states = learned(declared, photos_of(painted(bottle, RED), truth), rough, posed=False)
    assert shape.carved
    assert overlap(with_object_surfaces(declared, [shape.surface]), bottle) > 0.9
    np.testing.assert_allclose(shape.surface.mesh.bounds, bottle.objects[0].bounds, atol=0.001)
    assert np.median(np.linalg.norm(states.positions - truth.positions, axis=-1)) < 0.0025


def test_a_ray_that_meets_an_object_just_above_its_foot_is_inside_it(tmp_path):
    rig = rig_with(tmp_path, a=BOX)
    eye, front_m = np.array([0.4, 0, 0.4]), rig.objects[0].bounds[1, 0]
    aims = np.array([[front_m, 0, 0.006], [front_m + 0.006, 0, 0]]) - eye
    directions = (aims / np.linalg.norm(aims, axis=1, keepdims=True)).astype(np.float32)
    rays = np.zeros(2, int), directions, np.zeros(2, np.float32)
    outlines = Outlines(np.zeros((1, 2), int), eye[None].astype(np.float32), *rays, 0.002, 1.0)
    job = SizeFit(rig.objects[0], outlines, posed=True)
    inside, outside = job._clearances(torch.arange(2), job._field()).tolist()
    assert inside < -2
    assert outside == pytest.approx(3, abs=0.5)  # pixels


def test_a_box_that_was_measured_wrongly_is_resized_and_stays_a_box(tmp_path):
    declared, true = rig_with(tmp_path, a=BOX), rig_with(tmp_path, a="box: [0.075, 0.05, 0.093]")
    states = layouts(true, 16)
    shape, _ = learned(declared, photos_of(painted(true, RED), states), states, posed=True)
    assert shape.is_resized and not shape.carved
    # A pixel is 1.9 mm here, and outlines overstate a top by about one.
    np.testing.assert_allclose(shape.surface.mesh.bounds, true.objects[0].bounds, atol=0.0025)


def test_no_shape_is_learned_from_few_photos_one_side_or_an_object_like_the_table(tmp_path):
    rig = rig_with(tmp_path, a=BOX)

    def shows(states, colour=RED):
        photos = photos_of(painted(rig, colour), states)
        return shows_shape(outlines_of(objective_of(rig, colour), photos, states)[0])

    states = layouts(rig, 12)
    assert shows(states)
    assert not shows(states[:9])
    assert not shows(rig.states(objects=states.planar * [1, 1, 0]))
    assert not shows(states, (120, 120, 120))
    assert not shows(rig.states(objects=states.planar[:1] * np.nan))


@pytest.mark.parametrize("scale", [0.94, 1.06])
def test_render_and_compare_finds_the_size_that_alike_objects_share(tmp_path, scale):
    rig = rig_with(tmp_path, a=f"{BOX}, count: 2")
    true = with_object_surfaces(rig, [rig.objects[0].surface.scaled(np.full(3, scale))] * 2)
    truth = states = layouts(true, 8)
    photos = photos_of(painted(true, RED, RED), truth)
    for _ in range(4):
        surfaces, states = refine_shapes(
            objective_of(rig, RED, RED), photos, states, np.zeros(2, bool), np.ones(8, bool)
        )
        rig = with_object_surfaces(rig, surfaces)
    np.testing.assert_array_equal(surfaces[0].vertices, surfaces[1].vertices)
    np.testing.assert_allclose(rig.objects[0].bounds, true.objects[0].bounds, atol=0.001)
    np.testing.assert_allclose(states.positions, truth.positions, atol=0.002)
