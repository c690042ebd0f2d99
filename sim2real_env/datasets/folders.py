"""A folder that appears only when it is whole, and replaces only one that was written likewise."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sim2real_env.errors import Sim2RealError

MANIFEST = "sim2real_record.json"


def check_folder(path: Path, overwrite: bool) -> None:
    if not path.exists():
        return
    if not path.is_dir():
        raise Sim2RealError(f"{path} is a file; name a folder to write.")
    if Path.cwd().is_relative_to(path):
        raise Sim2RealError(f"{path} holds the working folder. Name a new one inside it.")
    if not any(path.iterdir()):
        return
    try:
        ours = set(json.loads((path / MANIFEST).read_bytes())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        raise Sim2RealError(
            f"{path} is not a data set that `sim2real record` wrote, so it is never replaced. "
            "Choose another folder."
        ) from None
    for name in sorted(_files(path) - ours - {MANIFEST})[:1]:
        raise Sim2RealError(
            f"{path} holds {name}, which `sim2real record` did not write. Move that away, or "
            "choose another folder."
        )
    if not overwrite:
        raise Sim2RealError(f"{path} already exists. Choose another name, or pass --overwrite.")


def write_manifest(folder: Path, facts: dict[str, Any]) -> None:
    text = json.dumps(facts | {"files": sorted(_files(folder))}, indent=1)
    (folder / MANIFEST).write_text(text, "utf-8")


@contextmanager
def atomic_folder(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a hidden folder, which becomes `path` once it is whole."""
    partial, old = (path.with_name(f".{uuid.uuid4().hex}") for _ in range(2))
    partial.mkdir(parents=True)
    try:
        yield partial
        try:
            check_folder(path, overwrite)
        except Sim2RealError:
            spare = partial.rename(path.with_name(f"{path.name}-{uuid.uuid4().hex[:6]}"))
            raise Sim2RealError(
                f"Something else wrote in {path} while this ran, so this result is in {spare}."
            ) from None
        if path.exists():
            path.rename(old)
        partial.rename(path)
    finally:
        if old.exists() and not path.exists():
            old.rename(path)
        shutil.rmtree(partial, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)


def _files(folder: Path) -> set[str]:
    """But for the one that macOS leaves in any folder that is looked at."""
    found = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return {path.relative_to(folder).as_posix() for path in found if path.name != ".DS_Store"}
