"""Mesh files that are sound, but that trimesh would misread, put as it expects them."""

import importlib.util
import json
import re
from pathlib import Path
from typing import Any

from sim2real_env.errors import Sim2RealError

_BOM = b"\xef\xbb\xbf"
_STL_HEADER, _STL_TRIANGLE = 84, 50
_FULL_SCALE = {5120: 127, 5121: 255, 5122: 32767, 5123: 65535}  # of glTF's integer types


def mesh_bytes(path: Path) -> bytes:
    data = path.read_bytes()
    if data.startswith(b"version https://git-lfs"):
        raise Sim2RealError(f"{path} is a Git LFS pointer. Run `git lfs pull`.")
    match path.suffix.lower():
        case ".obj":
            # trimesh skips any line that does not start with its keyword and one space.
            spaced = data.removeprefix(_BOM).replace(b"\t", b" ")
            return re.sub(rb"(?:\r\n?|\n) *", b"\n", spaced)
        case ".stl" if b"\0" in data[:4096]:
            return _binary_stl(data, path)
        case ".gltf":
            return _gltf(data, path)
        case ".glb" if data.startswith(b"glTF"):
            if int.from_bytes(data[8:12], "little") > len(data):
                raise Sim2RealError(f"{path} is cut short.")
            end = 20 + int.from_bytes(data[12:16], "little")
            text = _gltf(data[20:end], path)
            text += b" " * (-len(text) % 4)
            chunks = len(text).to_bytes(4, "little") + b"JSON" + text + data[end:]
            return data[:8] + (12 + len(chunks)).to_bytes(4, "little") + chunks
    return data.removeprefix(_BOM)


def stl_triangles(path: Path) -> int:
    """What a binary STL says that it holds, which spares reading a huge one. Otherwise 0."""
    with path.open("rb") as file:
        count = int.from_bytes(file.read(_STL_HEADER)[80:], "little")
    whole = _STL_HEADER + _STL_TRIANGLE * count <= path.stat().st_size
    return count if whole and path.suffix.lower() == ".stl" else 0


def is_empty_stl(path: Path) -> bool:
    """CAD exporters write one for a link that is only a frame."""
    if path.suffix.lower() != ".stl" or not path.is_file() or path.stat().st_size > 512:
        return False
    data = path.read_bytes()
    bare_header = len(data) in (80, _STL_HEADER) and not any(data[80:])
    return bare_header or bool(re.fullmatch(rb"\s*solid.*\s+endsolid.*\s*", data))


def _binary_stl(data: bytes, path: Path) -> bytes:
    """Without any padding after its triangles, for which trimesh would take it for text."""
    count = int.from_bytes(data[80:_STL_HEADER], "little")
    end, held = _STL_HEADER + _STL_TRIANGLE * count, (len(data) - _STL_HEADER) // _STL_TRIANGLE
    if held < count:
        raise Sim2RealError(f"{path} is cut short: it holds {held:,} of its {count:,} triangles.")
    if held > count and len(data[end:].rstrip(b"\0 ")) > _STL_TRIANGLE // 2:
        raise Sim2RealError(f"{path} holds more than the {count:,} triangles that its header says.")
    return data[:end]


def _gltf(text: bytes, path: Path) -> bytes:
    header = json.loads(text)
    for extension in header.get("extensionsRequired", ()):
        if "meshopt" in extension:
            raise Sim2RealError(f"{path} is compressed with meshopt. Export it uncompressed.")
        if "draco" in extension and importlib.util.find_spec("DracoPy") is None:
            raise Sim2RealError(
                f"{path} is compressed with Draco. Export it uncompressed, or run "
                "`pip install DracoPy`."
            )
    # trimesh ignores that quantised positions are fractions of their integer type's range.
    nodes = header.get("nodes", [])
    for node in [node for node in nodes if "mesh" in node]:
        if (full := _full_scale(header, node["mesh"], path)) != 1:
            node["children"] = [*node.get("children", ()), len(nodes)]
            nodes.append({"mesh": node.pop("mesh"), "scale": [1 / full] * 3})
    return json.dumps(header).encode()


def _full_scale(header: dict[str, Any], mesh: int, path: Path) -> int:
    attributes = [each["attributes"] for each in header["meshes"][mesh]["primitives"]]
    accessors = [header["accessors"][each["POSITION"]] for each in attributes if "POSITION" in each]
    scales = {_FULL_SCALE[a["componentType"]] if a.get("normalized") else 1 for a in accessors}
    if len(scales) > 1:
        raise Sim2RealError(f"{path} mixes kinds of quantisation. Export it without any.")
    return max(scales, default=1)
