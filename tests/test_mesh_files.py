"""Meshes and URDFs as exporters really write them."""

import base64
import json
import sys

import numpy as np
import pytest
import trimesh

from sim2real_env import Sim2RealError, load_rig
from sim2real_env.rig.meshes import read_mesh

BRICK = trimesh.creation.box([0.02, 0.04, 0.08])
OBJ = BRICK.export(file_type="obj", header=None).strip().encode()
STL = BRICK.export(file_type="stl")


def gltf(*extensions):
    """The brick with 8-bit positions that are fractions of 127."""
    data = np.pad(np.sign(BRICK.vertices) * 127, [(0, 0), (0, 1)]).astype(np.int8).tobytes()
    data += BRICK.faces.astype(np.uint8).tobytes()
    uri = f"data:application/octet-stream;base64,{base64.b64encode(data).decode()}"
    header = {
        "asset": {"version": "2.0"},
        "extensionsRequired": ["KHR_mesh_quantization", *extensions],
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0, "scale": [0.01, 0.02, 0.04]}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "indices": 1}]}],
        "buffers": [{"byteLength": 68, "uri": uri}],
        "bufferViews": [
            {"buffer": 0, "byteLength": 32, "byteStride": 4},
            {"buffer": 0, "byteOffset": 32, "byteLength": 36},
        ],
        "accessors": [
            {
                "bufferView": 0,
                "componentType": 5120,
                "normalized": True,
                "count": 8,
                "type": "VEC3",
            },
            {"bufferView": 1, "componentType": 5121, "count": 36, "type": "SCALAR"},
        ],
    }
    return json.dumps(header).encode()


SOUND = {
    "bom.obj": b"\xef\xbb\xbf" + OBJ,
    "tabs.obj": OBJ.replace(b" ", b"\t"),
    "indented.obj": OBJ.replace(b"\n", b"\r\n  "),
    "latin.obj": b"# pi\xe8ce\n" + OBJ,
    "padded.stl": b"solid" + STL[5:] + bytes(340),
    "bom.stl": b"\xef\xbb\xbf" + BRICK.export(file_type="stl_ascii").encode(),
    "quantised.gltf": gltf(),
}
UNSOUND = {
    "cut.stl": (STL[:400], "holds 6 of its 12 triangles"),
    "miscounted.stl": (STL[:80] + b"\x06" + STL[81:], "more than the 6 triangles"),
    "cut.glb": (BRICK.export(file_type="glb")[:-20], "cut short"),
    "packed.gltf": (gltf("EXT_meshopt_compression"), "compressed with meshopt"),
    "draco.gltf": (gltf("KHR_draco_mesh_compression"), "compressed with Draco"),
    "pointer.stl": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_mesh_is_read_whole(tmp_path, name):
    (tmp_path / name).write_bytes(SOUND[name])
    mesh = read_mesh(tmp_path / name)
    np.testing.assert_allclose(mesh.bounds, BRICK.bounds, atol=1e-6)
    assert mesh.area == pytest.approx(BRICK.area, rel=1e-4)


@pytest.mark.parametrize("name", UNSOUND)
def test_another_is_refused_with_the_true_cause(tmp_path, monkeypatch, name):
    monkeypatch.setitem(sys.modules, "DracoPy", None)
    (tmp_path / name).write_bytes(UNSOUND[name][0])
    with pytest.raises(Sim2RealError, match=UNSOUND[name][1]):
        read_mesh(tmp_path / name)


@pytest.mark.parametrize("inches", [1, 4])
def test_a_mesh_in_inches_is_not_taken_for_metres(write_rig, tmp_path, inches):
    trimesh.creation.box([inches] * 3).export(tmp_path / "a.stl")
    with pytest.raises(
        Sim2RealError, match=rf"inches, scale it by 0.0254 \({25.4 * inches:.0f} mm"
    ):
        load_rig(write_rig("objects: {a: {mesh: a.stl}}"))
    rig = load_rig(write_rig("objects: {a: {mesh: a.stl, scale: 0.0254}}"))
    assert rig.tallest_m == pytest.approx(0.0254 * inches)


def test_only_the_parts_of_a_urdf_that_are_drawn_can_refuse_it(write_rig, tmp_path):
    (tmp_path / "frame.STL").write_bytes(bytes(84))
    urdf = """<robot name="r"><link name="foot"><visual><geometry/></visual></link>
    <link name="boom"><visual><geometry><capsule radius="0.05" length="0.2"/></geometry></visual>
      <collision><geometry><ellipsoid a="1" b="1" c="1"/></geometry></collision></link>
    <link name="tip"><visual><geometry><mesh filename="frame.STL"/></geometry></visual></link>
    <joint name="j" type="continuous"><parent link="foot"/><child link="boom"/></joint>
    <joint name="t" type="fixed"><parent link="boom"/><child link="tip"/></joint>
    <transmission><actuator><mechanicalReduction/></actuator></transmission></robot>"""
    (tmp_path / "r.urdf").write_text(urdf)
    (boom,) = load_rig(rig := write_rig("robot: {urdf: r.urdf}")).parts
    np.testing.assert_allclose(boom.bounds[:, 2], [-0.15, 0.15], atol=1e-6)
    (tmp_path / "r.urdf").write_text(urdf.replace("capsule", "cone"))
    with pytest.raises(Sim2RealError, match="has a <cone> to draw"):
        load_rig(rig)
