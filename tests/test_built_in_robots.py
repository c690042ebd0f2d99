import pytest

from sim2real_env import shipped
from sim2real_env.rig.urdf import read_urdf
from sim2real_env.stored import fingerprint


@pytest.mark.parametrize(
    ("model", "flange", "digest"),
    [("xarm7", "link_eef", "203e0e277930"), ("panda", "panda_hand_tcp", "326f7fb6602c")],
)
def test_the_packed_robots_have_the_triangles_that_stored_files_were_fitted_on(
    model, flange, digest
):
    """The digests are of example-robot-data 6.0.0's own files, in whole tenths of a millimetre."""
    robot = read_urdf(shipped(f"assets/robots/{model}/{model}.urdf"), flange, {})
    lengths = [robot.arm.origins, *(link.mesh.vertices[link.mesh.faces] for link in robot.links)]
    # The offset keeps a CAD model's round numbers away from the edge between two whole ones.
    whole = [(each * 1e4 + 0.123456).round().astype(int) for each in lengths]
    assert fingerprint([[link.name for link in robot.links], whole])[:12] == digest
