"""Finding the simulator inside an environment, by looking through what it holds."""

import functools
import re
import sys
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from sim2real_env.errors import Sim2RealError
from sim2real_env.sim.adapters.bullet_scene import BulletScene
from sim2real_env.sim.adapters.mujoco_scene import MujocoScene
from sim2real_env.sim.adapters.scene import Scene

_MOST_HOLDERS, _MOST_ITEMS = 2000, 32
_MOST_CLIENTS = 1024  # PyBullet's own limit
_CLIENT = re.compile(r"(.*client|.*physics|_*cid)_?(id)?", re.IGNORECASE)
_ANY_ID = re.compile(r"_*(p|u?id|(sim|conn|server|world|bullet)[a-z]*_?(id)?)", re.IGNORECASE)


def scene_in(env: Any, last: Scene | None = None) -> Scene:
    """The scene of the simulator that lies nearest the surface of `env`, or `last` if it holds."""
    source, holders = _simulator(env)
    if source is None:
        raise Sim2RealError(
            f"Found no running PyBullet client and no MjData in {type(env).__name__}."
        )
    if not isinstance(source, int):
        is_same = isinstance(last, MujocoScene) and last.data is source
        return last if last and is_same and last.is_current() else MujocoScene(source)
    if isinstance(last, BulletScene) and last.client == source and last.is_current():
        return last
    tables = [
        value
        for holder in holders
        for value in vars(holder).values()
        if isinstance(value, dict)
        and all(isinstance(name, str) and type(body) is int for name, body in value.items())
    ]
    return BulletScene(source, tables, _packages(holders))


def may_simulate(env: Any) -> bool:
    """Whether it has a simulator now, or code that could start one at its first reset."""
    holders = islice(_held_by(env), _MOST_HOLDERS)
    # Its code is asked first: before that reset, any running client is another environment's.
    uses_one = any(_imports(each.__class__, "pybullet", "mujoco") for each in holders)
    return uses_one or _simulator(env)[0] is not None


def _simulator(env: Any) -> tuple[Any, list[Any]]:
    """An `MjData`, a client id or None; and the objects that were looked through to find it."""
    mujoco, bullet = sys.modules.get("mujoco"), sys.modules.get("pybullet")
    holders: list[Any] = []
    for holder in islice(_held_by(env), _MOST_HOLDERS):
        if mujoco and isinstance(holder, mujoco.MjData):
            return holder, holders
        holders.append(holder)
        for client in _client_ids(holder):
            if bullet and bullet.isConnected(client):
                return client, holders
    if not (bullet and any(_imports(holder.__class__, "pybullet") for holder in holders)):
        return None, holders
    if not any(_passes_client(holder.__class__) for holder in holders):
        return 0 if bullet.isConnected(0) else None, holders  # the client of calls that name none
    clients = [client for client in range(_MOST_CLIENTS) if bullet.isConnected(client)]
    if len(clients) > 1:
        raise Sim2RealError(
            f"{len(clients)} PyBullet clients are running, and nothing says which is "
            f"{type(env).__name__}'s. Set `env.unwrapped.client_id` to its id."
        )
    return clients[0] if clients else None, holders


def _client_ids(holder: Any) -> Iterator[int]:
    """Attributes named as a client's id or, where its code passes one, as any id."""
    for pattern in (_CLIENT, _ANY_ID)[: 1 + _passes_client(holder.__class__)]:
        for name, value in vars(holder).items():
            if type(value) is int and 0 <= value < _MOST_CLIENTS and pattern.fullmatch(name):
                yield value


def _held_by(root: Any) -> Iterator[Any]:
    """`root` and all objects with attributes that it leads to, breadth first."""
    waiting, seen = deque([root]), {id(root)}
    while waiting:
        holder = waiting.popleft()
        if isinstance(holder, dict | list | tuple):
            held = islice(holder.values() if isinstance(holder, dict) else holder, _MOST_ITEMS)
        else:
            yield holder
            held = islice(getattr(holder, "__dict__", {}).values(), None)
        for value in held:
            if id(value) not in seen and _can_hold(value.__class__):
                seen.add(id(value))
                waiting.append(value)


@functools.cache
def _can_hold(kind: type) -> bool:
    if issubclass(kind, dict | list | tuple) or kind.__name__ == "MjData":
        return True
    return kind.__dictoffset__ != 0 and not issubclass(kind, type | ModuleType | FunctionType)


def _methods(kind: type) -> list[FunctionType]:
    return [f for base in kind.__mro__ for f in vars(base).values() if isinstance(f, FunctionType)]


@functools.cache
def _passes_client(kind: type) -> bool:
    """Whether its methods say which client their calls are for."""
    constants = (each for method in _methods(kind) for each in method.__code__.co_consts)
    return any(isinstance(each, tuple) and "physicsClientId" in each for each in constants)


@functools.cache
def _imports(kind: type, *packages: str) -> bool:
    """Whether its methods can see a module or a class from a package whose name starts so."""
    for method in _methods(kind):
        used = [method.__globals__.get(name, name) for name in method.__code__.co_names]
        for value in used:
            home = (
                value.__module__ if isinstance(value, type) else getattr(value, "__name__", value)
            )
            if isinstance(home, str) and home.startswith(packages):
                return True
    return False


def _packages(holders: list[Any]) -> list[Path]:
    """The folders of the packages whose code calls PyBullet."""
    kinds = [type(holder) for holder in holders if _imports(holder.__class__, "pybullet")]
    modules = [sys.modules.get(kind.__module__.partition(".")[0]) for kind in kinds]
    return sorted(
        {Path(file).parent for each in modules if (file := getattr(each, "__file__", ""))}
    )
