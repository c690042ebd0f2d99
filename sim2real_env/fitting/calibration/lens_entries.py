"""The named values in a calibration file, whichever container holds them."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sim2real_env.errors import Sim2RealError
from sim2real_env.yaml_files import yaml_documents, yaml_text

SUFFIXES = (".yaml", ".yml", ".json", ".xml", ".npz")
_MAX_ARRAY_BYTES = 1 << 20


@dataclass(frozen=True)
class Entry:
    keys: tuple[str, ...]  # as the file spells them, outermost first
    value: Any

    def __str__(self) -> str:
        return f"`{'.'.join(self.keys)}`"

    @property
    def key(self) -> str:
        return squashed(self.keys[-1])

    @property
    def numbers(self) -> np.ndarray | None:
        """All of the value in one row, or `None` if it is not numbers."""
        value = self.value
        if isinstance(value, str):
            value = re.findall(r"[^\s,;\[\]()]+", value)
        try:
            return np.array(value, float).ravel()
        except (TypeError, ValueError, OverflowError):
            return None


def squashed(name: str) -> str:
    """`Camera_Matrix` and `cameraMatrix` are both `cameramatrix`."""
    return re.sub(r"[\W_]", "", name.lower())


def read_documents(path: Path) -> list[list[Entry]]:
    """`rostopic echo` prints one document for each message. Other files hold one."""
    try:
        return [list(_flattened(tree, ())) for tree in _trees(path) if isinstance(tree, dict)]
    except (ElementTree.ParseError, zipfile.BadZipFile, RecursionError, EOFError) as error:
        raise Sim2RealError(f"Cannot read the calibration file {path}: {error}.") from None


def _trees(path: Path) -> list[Any]:
    if path.suffix.lower() == ".npz":
        return [_arrays(path)]
    text = yaml_text(path)
    if path.suffix.lower() == ".xml":
        return [_xml_tree(ElementTree.fromstring(text.lstrip()))]
    plain = re.sub(r"(?m)%YAML:1\.0|!!opencv-[\w-]+|^[ \t]*//.*", "", text)  # OpenCV's dialect
    if "!!python/" in (plain := plain.replace("!!python/tuple", "")):
        raise Sim2RealError(f"{path} holds Python objects. Save its arrays with `.tolist()`.")
    return yaml_documents(plain.expandtabs() if path.suffix.lower() == ".json" else plain, path)


def _arrays(path: Path) -> dict[str, Any]:
    """Unpickling would run the file's code, so a pickled array is only named as one."""
    arrays: dict[str, Any] = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.file_size <= _MAX_ARRAY_BYTES:  # a larger one holds corners or remap tables
                try:
                    value = np.load(archive.open(member), allow_pickle=False).tolist()
                except (ValueError, MemoryError):
                    value = "pickled or damaged"
                arrays[member.filename.removesuffix(".npy")] = value
    return arrays


def _xml_tree(node: ElementTree.Element) -> Any:
    if not len(node):
        return (node.text or "").strip().strip('"')
    if len({child.tag for child in node}) < len(node):
        return [{child.tag: _xml_tree(child)} for child in node]
    return {child.tag: _xml_tree(child) for child in node}


def _flattened(node: Any, keys: tuple[str, ...]) -> Iterator[Entry]:
    if isinstance(node, list) and any(isinstance(each, dict) for each in node):
        node = dict(enumerate(node))
    if not isinstance(node, dict):
        if node not in (None, "", []):
            yield Entry(keys, node)
        return
    for key, value in node.items():
        if keys and str(key).lower() == "data" and not isinstance(value, dict):  # a matrix's cells
            yield from _flattened(value, keys)
        elif str(key).lower() not in ("rows", "cols"):
            yield from _flattened(value, (*keys, *str(key).split(".")))  # as in `Camera.fx`
