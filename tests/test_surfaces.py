"""Meshes as CAD and scanners make them, drawn beside the full mesh."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from sim2real_env import Renderer
from sim2real_env.rig import Camera, Part, decimation
from sim2real_env.rig.meshes import Mesh, join
from sim2real_env.rig.surface import Surface, surface_of
from sim2real_env.rig.urdf import BUILT_IN, read_urdf

SO101 = Path(__file__).parent / "robots/so101/so101.urdf"


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def ball(subdivisions=3, radius=0.04):
    return Mesh.of(trimesh.creation.icosphere(subdivisions, radius))


def overlap(rig, mesh, surface):
    """Intersection over union of the outlines of a surface and its full mesh, from 12 sides."""
    both_ways = np.vstack([mesh.faces, mesh.faces[:, ::-1]])
    full = Surface(mesh.vertices, mesh.vertices, mesh.vertices[:, :2], both_ways, None, None)
    camera = Camera(
        (160, 160), np.array([[450, 0, 80], [0, 450, 80], [0, 0, 1]]), np.zeros(8), np.eye(4)
    )
    part = Part("part", 0, mesh, mesh.bounds, mesh.area, 1e-3)
    poses = np.tile(np.eye(4), (12, 1, 1, 1))
    poses[:, 0, :3, :3] = turns = Rotation.random(12, np.random.default_rng(0)).as_matrix()
    poses[:, 0, :3, 3] = [0, 0, 6 * part.radius_m] - turns @ part.centre
    a, b = (
        Renderer(
            replace(rig, cameras={"camera": camera}, parts=(replace(part, source=each),))
        ).labels(poses)
        > 0
        for each in (full, surface)
    )
    return (a & b).sum() / (a | b).sum()


@pytest.mark.parametrize(
    ("urdf", "name", "most"),
    [
        (BUILT_IN["panda"].path, "panda_link6", 1500),
        (SO101, "upper_arm_link", 1800),
        (BUILT_IN["xarm7"].path, "link6", 500),
    ],
)
def test_cad_assemblies_lose_their_triangles_and_keep_their_outline(rig, urdf, name, most):
    mesh = next(link.mesh for link in read_urdf(urdf, None, {}).links if link.name == name)
    surface = surface_of(mesh, 1e-3)
    assert len(surface.shadow_faces) < len(surface.faces) < most
    assert overlap(rig, mesh, surface) > 0.97


def test_windings_are_mended_and_hidden_parts_dropped():
    outer = ball()
    outer.faces[::3] = outer.faces[::3, ::-1]
    twice = replace(outer, faces=outer.faces[:, ::-1])
    surface = surface_of(join([outer, twice, ball(radius=0.02)]), 3e-4)
    for mesh in (surface.mesh, Mesh(surface.shadow_vertices, surface.shadow_faces)):
        assert ((mesh.face_normals * mesh.vertices[mesh.faces].mean(1)).sum(1) > 0).all()
        assert mesh.area == pytest.approx(outer.area, rel=0.05)


@pytest.mark.parametrize(
    "mesh",
    [
        pytest.param(replace(ball(), faces=ball().faces[:500]), id="open shell"),
        pytest.param(Mesh.of(trimesh.creation.cylinder(0.05, 4e-4, 48)), id="thin disc"),
        pytest.param(Mesh.of(trimesh.creation.cylinder(6e-4, 0.03, 12)), id="needle"),
        pytest.param(Mesh.of(trimesh.creation.annulus(0.008, 0.01, 0.1)), id="tube"),
        pytest.param(ball(2, 0.004), id="bead"),
        pytest.param(Mesh(np.eye(3) / 20, np.array([[0, 1, 2], [0, 1, 1]])), id="one triangle"),
    ],
)
def test_thin_open_and_tiny_shapes_survive(rig, mesh):
    surface = surface_of(mesh, 1e-3)
    assert overlap(rig, mesh, surface) > 0.9
    assert len(surface.shadow_faces)


def test_a_dense_rough_scan_is_held_to_the_most_triangles(rig, monkeypatch):
    monkeypatch.setattr(decimation, "_DENSE_FACES", 10_000)
    monkeypatch.setattr(decimation, "MAX_FACES", 500)
    scan = ball(5)
    scan = scan.scaled(np.random.default_rng(0).normal(1, 0.005, (len(scan.vertices), 1)))
    surface = surface_of(scan, 1e-5)
    assert 200 < len(surface.faces) <= 500
    assert overlap(rig, scan, surface) > 0.97


def test_a_round_objects_centroid_stays_on_its_axis(rig):
    holed = replace(ball(), faces=ball().faces[1:])
    for part in (rig.objects[3], Part("holed", 0, holed, holed.bounds, holed.area, 3e-4)):
        assert np.abs(replace(part).centroid[:2]).max() < 2e-4
