"""The container of all stored files: a tree of plain values and arrays in safetensors."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike, atomic

Tree = dict[str, Any]
"""Nested dicts and lists whose leaves are JSON values or NumPy arrays."""


def _split(tree: Any) -> tuple[str, dict[str, np.ndarray]]:
    arrays: dict[str, np.ndarray] = {}

    def set_aside(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        name = f"{len(arrays):05d}"
        arrays[name] = np.asarray(value, order="C")
        return {"$array": name}

    return json.dumps(tree, default=set_aside), arrays


def _checksum(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        digest.update(np.ascontiguousarray(arrays[name]).data)
    return digest.hexdigest()


def fingerprint(tree: Any) -> str:
    """A digest that is equal for equal trees."""
    return _checksum(*_split(tree))


def save_tree(path: PathLike, kind: str, tree: Tree, version: int = 1) -> None:
    text, arrays = _split(tree)
    metadata = {
        "kind": kind,
        "format_version": str(version),
        "tree": text,
        "sha256": _checksum(text, arrays),
    }
    with atomic(path) as partial:
        partial.write_bytes(safetensors.numpy.save(arrays, metadata))


def load_tree(path: PathLike, kind: str) -> Tree:
    """A file that only this release has to read, such as a checkpoint."""
    return load_versioned(path, kind, 1)[1]


def cached(kind: str, inputs: Any, compute: Callable[[], Tree]) -> Tree:
    """What `compute` gives, from the user's cache folder if these inputs have been seen before."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = home / "sim2real-env" / fingerprint(inputs)
    with suppress(Sim2RealError):
        return load_tree(path, kind)
    tree = compute()
    with suppress(OSError):  # a read-only home only makes the next start slower
        save_tree(path, kind, tree)
    return tree


def kind_of(path: PathLike) -> str | None:
    """What a file says that it holds, or None if it is not one of ours."""
    try:
        with safetensors.safe_open(str(path), "np") as file:
            return (file.metadata() or {}).get("kind")
    except (safetensors.SafetensorError, OSError):
        return None


def load_versioned(path: PathLike, kind: str, newest: int) -> tuple[int, Tree]:
    if not Path(path).is_file():
        raise Sim2RealError(f"There is no {kind} file at {path}.")
    try:
        with safetensors.safe_open(str(path), "np") as file:
            metadata = file.metadata()
            names = file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        found, version = metadata["kind"], int(metadata["format_version"])
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise Sim2RealError(f"{path} is damaged, or is not a sim2real-env {kind}.") from None
    if found != kind:
        raise Sim2RealError(f"{path} is a {found}, where a {kind} is needed.")
    if version > newest:
        raise Sim2RealError(
            f"{path} has format version {version}; this release reads up to {newest}. "
            "Upgrade sim2real-env."
        )
    if _checksum(metadata.get("tree", ""), arrays) != metadata.get("sha256"):
        raise Sim2RealError(f"{path} is damaged: its contents do not match its checksum.")
    return version, json.loads(
        metadata["tree"],
        object_hook=lambda node: arrays[node["$array"]] if "$array" in node else node,
    )
