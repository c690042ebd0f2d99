"""Where shipped files lie, and how outputs are written without losing anything."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sim2real_env.errors import Sim2RealError

PathLike = str | os.PathLike[str]

_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}

_promised_new: set[Path] = set()
"""Outputs that did not exist when they were checked, and that may not replace anything."""


def legible(name: str) -> str:
    """A file's name as text that can be written. Bytes that are not UTF-8 are read as Latin-1."""
    return name.translate(_LATIN_1)


def shipped(relative: str) -> Path:
    """A path under `assets/` or `policies/`, in a wheel or a checkout."""
    package = Path(__file__).parent
    in_wheel = package / "shipped"
    return (in_wheel if in_wheel.is_dir() else package.parent) / relative


def check_output(path: PathLike, overwrite: bool) -> Path:
    """Fail before a long job, not after it, if its result could not be written to `path`.

    Without `overwrite`, `atomic` also refuses to replace a file that appears there meanwhile.
    """
    path = Path(path)
    if path.is_dir():
        raise Sim2RealError(f"{path} is a folder; name a file to write.")
    if path.exists() and not overwrite:
        raise Sim2RealError(f"{path} already exists. Choose another name, or pass --overwrite.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise Sim2RealError(f"Cannot write in {path.parent}.")
    (_promised_new.discard if overwrite else _promised_new.add)(path.absolute())
    return path


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a hidden name with the same suffix, which becomes `path` only once it is whole."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if path.absolute() in _promised_new:
            _claim(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _claim(path: Path, result: Path) -> None:
    """Take the name in one step, or else keep the finished `result` under another."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        spare = result.replace(path.with_stem(f"{path.stem}-{uuid.uuid4().hex[:6]}"))
        raise Sim2RealError(
            f"Something else wrote {path} while this ran, so this result is in {spare}."
        ) from None
    _promised_new.discard(path.absolute())


def read_text(path: PathLike) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Sim2RealError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise Sim2RealError(f"Cannot read {path}: {error.strerror}.") from None
