"""Rebuilds assets/robots and tests/robots from the package that they were taken from.

    pip install example-robot-data==6.0.0; python -m harness.pack_robots

Each mesh becomes a zipped PLY, which trimesh reads as it does any mesh. It holds the original's
triangles to the last bit and in their order, and none of its colours or normals.
"""

import importlib.metadata
import io
import re
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import trimesh

from sim2real_env.rig.meshes import Mesh, read_mesh

ROOT = Path(__file__).parent.parent
_MESH = re.compile(r'package://example-robot-data/robots/([^"]+)')
_NOTICE = "<!-- Changed for sim2real-env: only the meshes' file names. See ../README.md. -->"


def upstream() -> Path:
    package = importlib.metadata.distribution("example-robot-data")
    return Path(str(package.locate_file("cmeel.prefix/share/example-robot-data/robots")))


def without_repeats(mesh: Mesh) -> Mesh:
    """Each vertex once, where it first appeared. Unlike welding, this moves none."""
    _, first, index = np.unique(mesh.vertices, axis=0, return_index=True, return_inverse=True)
    kept = np.sort(first)
    return Mesh(mesh.vertices[kept], np.searchsorted(kept, first[index])[mesh.faces])


def ply(mesh: Mesh) -> bytes:
    """In the narrowest types that lose nothing."""
    single = np.array_equal(mesh.vertices, mesh.vertices.astype("<f4"))
    number, number_name = ("<f4", "float") if single else ("<f8", "double")
    index, index_name = ("<u2", "ushort") if len(mesh.vertices) <= 1 << 16 else ("<u4", "uint")
    header = [
        "ply\nformat binary_little_endian 1.0",
        f"element vertex {len(mesh.vertices)}",
        *(f"property {number_name} {axis}" for axis in "xyz"),
        f"element face {len(mesh.faces)}",
        f"property list uchar {index_name} vertex_indices\nend_header\n",
    ]
    faces = np.empty(len(mesh.faces), [("count", "u1"), ("corners", index, 3)])
    faces["count"], faces["corners"] = 3, mesh.faces
    return "\n".join(header).encode() + mesh.vertices.astype(number).tobytes() + faces.tobytes()


def zipped(name: str, data: bytes) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 9)
    return buffer.getvalue()


def pack(urdf: str, folder: Path, reduce: Callable[[str, Mesh], Mesh] = lambda _, m: m) -> None:
    folder.mkdir(parents=True, exist_ok=True)

    def packed(found: re.Match[str]) -> str:
        source = upstream() / found[1]
        name = source.stem + "_collision" * (source.parent.name == "collision")
        mesh, path = reduce(name, read_mesh(source)), folder / f"{name}.zip"
        path.write_bytes(zipped(f"{name}.ply", ply(without_repeats(mesh))))
        back = read_mesh(path)
        assert np.array_equal(back.vertices[back.faces], mesh.vertices[mesh.faces])
        return path.name

    declaration, rest = _MESH.sub(packed, (upstream() / urdf).read_text("utf-8")).split("\n", 1)
    (folder / Path(urdf).name).write_text(f"{declaration}\n{_NOTICE}\n{rest}", "utf-8")


def for_tests(name: str, mesh: Mesh) -> Mesh:
    """A coarse hull, but for the one link whose every triangle a test needs."""
    if name in ("upper_arm_so101_v1", "sts3215_03a_v1"):
        return mesh
    outermost = (mesh.vertices @ trimesh.creation.icosphere(2).vertices.T).argmax(0)
    return Mesh.of(trimesh.convex.convex_hull(mesh.vertices[outermost]))


if __name__ == "__main__":
    pack("xarm_description/urdf/xarm7.urdf", ROOT / "assets/robots/xarm7")
    pack("panda_description/urdf/panda.urdf", ROOT / "assets/robots/panda")
    for model in ("so100", "so101"):
        pack(f"so_arm_description/urdf/{model}.urdf", ROOT / "tests/robots" / model, for_tests)
