"""The OpenGL context on Windows and macOS, against a model of glcontext's backends there."""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import moderngl
import pytest

from sim2real_env import Sim2RealError
from sim2real_env.render import bindings, context

OURS, THEIRS = 1, 2


class System:
    """A thread has one context, and a context is current in one thread at most."""

    def __init__(self):
        self.bound = {}

    def get(self):
        return self.bound.get(threading.get_ident())

    def set(self, handle):
        if handle in (None, self.get()) or handle not in self.bound.values():
            self.bound[threading.get_ident()] = handle

    def library(self, _name):
        return SimpleNamespace(
            wglGetCurrentDC=lambda: self.get(),
            wglGetCurrentContext=lambda: self.get(),
            wglMakeCurrent=lambda _device, handle: self.set(handle),
            CGLGetCurrentContext=lambda: self.get(),
            CGLSetCurrentContext=lambda handle: self.set(handle),
        )


class Context:
    """Current from birth. Leaving restores what entering saved, which until then is garbage."""

    def __init__(self, system, require, standalone):
        self.system, self.info = system, {"GL_RENDERER": "a GPU"}
        system.set(OURS)

    def __enter__(self):
        self.saved = self.system.get()
        self.system.set(OURS)

    def __exit__(self, *_):
        self.system.set(self.saved)


@pytest.fixture(params=["win32", "darwin"])
def system(request, monkeypatch):
    system = System()
    for module in (bindings, context):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform=request.param))
    loaders = SimpleNamespace(CDLL=system.library, WinDLL=system.library, c_void_p=ctypes.c_void_p)
    monkeypatch.setattr(bindings, "ctypes", loaders)
    monkeypatch.setattr(context, "system_binding", bindings.system_binding.__wrapped__)
    monkeypatch.setattr(moderngl, "create_context", lambda **options: Context(system, **options))
    for name, value in (("context", None), ("survives_fork", False), ("garbage", NoGarbage())):
        monkeypatch.setattr(context._Process, name, value)
    return system


class NoGarbage(list):
    """Other tests' real OpenGL objects must not be freed under the model."""

    def append(self, _resources):
        pass


@pytest.mark.parametrize("before", [None, THEIRS])
def test_the_thread_gets_back_the_context_that_it_had(system, before):
    system.set(before)
    for _ in range(2):
        with context.current():
            with context.current():
                assert system.get() == OURS
            assert system.get() == OURS
        assert system.get() == before


def test_another_thread_can_take_the_context(system):
    def held():
        with context.current():
            return system.get()

    with ThreadPoolExecutor(1) as pool:
        assert [held(), pool.submit(held).result(), held()] == [OURS] * 3


def test_the_advice_without_opengl_suits_the_system(system, monkeypatch):
    def fail(**_):
        raise Exception("no pixel format")

    monkeypatch.setattr(moderngl, "create_context", fail)
    named = {"win32": "Windows", "darwin": "macOS"}[context.sys.platform]
    with pytest.raises(Sim2RealError, match=f"no pixel format.*{named}"), context.current():
        pass
