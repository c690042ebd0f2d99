"""One headless OpenGL context for the process, shared safely between threads and across a fork."""

import ctypes
import functools
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import moderngl

from sim2real_env.errors import Sim2RealError

_EGL_DRAW_AND_READ = 0x3059, 0x305A


class _Process:
    lock = threading.RLock()
    context: moderngl.Context | None = None
    depth = 0
    survives_fork = False
    broken_by_fork = False
    garbage: list[list[Any]] = []  # noqa: RUF012


def _after_fork() -> None:
    _Process.lock, _Process.depth = threading.RLock(), 0
    _Process.broken_by_fork = _Process.context is not None and not _Process.survives_fork


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _Process.lock.acquire(),
        after_in_parent=lambda: _Process.lock.release(),
        after_in_child=_after_fork,
    )


def _create() -> moderngl.Context:
    # Mesa's own threads cost more than they save on small frames, fight with torch's and with
    # worker processes, and are lost in a fork.
    single_threaded = os.environ.setdefault("LP_NUM_THREADS", "0") == "0"
    backend: dict[str, Any] = {"backend": "egl"} if sys.platform == "linux" else {}
    try:
        context = moderngl.create_context(require=330, standalone=True, **backend)
    except Exception as error:  # glcontext raises a bare Exception
        raise Sim2RealError(
            f"OpenGL 3.3 is not available ({error}). On Debian or Ubuntu, run "
            "`apt install libegl1 libgl1 libgl1-mesa-dri`; on Fedora, "
            "`dnf install mesa-libEGL mesa-libGL mesa-dri-drivers`. No screen or GPU is needed."
        ) from None
    context.front_face = "cw"  # image rows run downwards, which mirrors OpenGL's window
    context.blend_func = moderngl.ONE, moderngl.ONE
    _Process.survives_fork = single_threaded and "llvmpipe" in context.info["GL_RENDERER"]
    context.__exit__(None, None, None)
    return context


@functools.cache
def _egl() -> Any:
    """None where there is no EGL."""
    try:
        library = ctypes.CDLL("libEGL.so.1")
    except OSError:
        return None
    for what in ("Context", "Display", "Surface"):
        getattr(library, f"eglGetCurrent{what}").restype = ctypes.c_void_p
    library.eglMakeCurrent.argtypes = [ctypes.c_void_p] * 4
    return library


def _others_context() -> tuple[int, ...] | None:
    """What another library has made current in this thread, which moderngl would not put back."""
    if (egl := _egl()) is None or not (context := egl.eglGetCurrentContext()):
        return None
    return egl.eglGetCurrentDisplay(), *map(egl.eglGetCurrentSurface, _EGL_DRAW_AND_READ), context


@contextmanager
def current() -> Iterator[moderngl.Context]:
    """Hold the context for this thread."""
    with _Process.lock:
        if _Process.broken_by_fork:
            raise Sim2RealError(
                "This process was forked after its parent had used OpenGL, and the driver does not "
                "survive that. Start workers with 'spawn' or 'forkserver': for example "
                "make_vec(..., vector_kwargs={'context': 'spawn'})."
            )
        others = None if _Process.depth else _others_context()
        context = _Process.context = _Process.context or _create()
        if _Process.depth == 0:
            context.__enter__()
        _Process.depth += 1
        try:
            while _Process.garbage:
                for resource in _Process.garbage.pop():
                    resource.release()
            yield context
        finally:
            _Process.depth -= 1
            if _Process.depth == 0:
                context.__exit__(None, None, None)
            if others is not None:
                _egl().eglMakeCurrent(*others)


@functools.cache
def device_name() -> str:
    with current() as context:
        return str(context.info["GL_RENDERER"])


@functools.cache
def is_software() -> bool:
    return bool(re.search("llvmpipe|softpipe|swrast|software", device_name(), re.IGNORECASE))


def discard(resources: list[Any]) -> None:
    """Free OpenGL objects on the context's next use. Any thread may call this at any time."""
    _Process.garbage.append(resources)
