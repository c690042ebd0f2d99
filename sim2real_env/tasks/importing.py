"""A user's own code, as the command line names it."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from sim2real_env.errors import Sim2RealError


def import_user_code(module: str) -> ModuleType:
    """Run a `.py` file, or a module as `python -m` would find it."""
    path = Path(module).resolve()
    is_file = module.endswith(".py")
    if is_file and not path.is_file():
        raise Sim2RealError(f"There is no file {module}.")
    name = path.stem if is_file else module
    sys.path.insert(0, str(path.parent if is_file else Path.cwd()))
    try:
        loaded = importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise Sim2RealError(f"Cannot import {module}: {error}.") from None
    if is_file and getattr(loaded, "__file__", None) != str(path):
        raise Sim2RealError(f"Python has another module called {name}, so rename {module}.")
    return loaded


def import_expert(named: str) -> Callable[..., Any]:
    source, _, name = named.rpartition(":")
    if source and callable(function := getattr(import_user_code(source), name, None)):
        return function
    raise Sim2RealError(f"--expert is FILE.py:FUNCTION, and {named} names no function.")
