"""Hulls enclose what they stand for."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import ConvexHull

from sim2real_env import load_rig
from sim2real_env.rig.hulls import enclosing_hull, hull_around, hull_of


def sticks_out_m(points, corners):
    planes = ConvexHull(corners).equations
    return (points @ planes[:, :3].T + planes[:, 3]).max()


@pytest.mark.parametrize("model", [None, "xarm6"])
def test_the_makers_meshes_lie_inside_even_when_only_the_surface_was_kept(rig, write_rig, model):
    for part in (load_rig(write_rig(f"robot: {{model: {model}}}")) if model else rig).parts:
        mesh = part.mesh.vertices[ConvexHull(part.mesh.vertices).vertices]
        for hull, loosest in ((part, 3), (replace(part, source=part.surface), 7)):
            corners = enclosing_hull(hull)
            assert sticks_out_m(mesh, corners) < 1e-9
            assert sticks_out_m(corners, mesh) < loosest * part.tolerance_m
            assert len(corners) < 400


def test_the_hull_for_physics_holds_the_surface_and_is_no_taller(rig):
    for part in rig.parts:
        assert sticks_out_m(part.surface.vertices, hull_of(part)) < 1e-9
        assert hull_of(part)[:, 2].min() == pytest.approx(part.surface.vertices[:, 2].min())


@pytest.mark.parametrize("count", [1, 2, 3, 50])
def test_a_point_a_line_and_a_sheet_have_hulls(count):
    points = np.random.default_rng(0).random((count, 2)) @ [[1, 0, 0.5], [0, 1, 0.2]]
    assert sticks_out_m(points, hull_around(points, 0, 1e-3)) < 0
    assert sticks_out_m(points, hull_around(points, 0.01, 1e-3)) < -0.01
