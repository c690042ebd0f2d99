"""One headless OpenGL context for the process, shared safely between threads and across a fork."""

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
from sim2real_env.render.bindings import system_binding

_DRIVER_ADVICE = {
    "win32": "Install the graphics card's own driver: Windows' fallback has only OpenGL 1.1.",
    "darwin": "macOS has it built in, but may withhold it in a virtual machine or over SSH.",
}
_EGL_ADVICE = (
    "On Debian or Ubuntu, run `apt install libegl1 libgl1 libgl1-mesa-dri`; on Fedora, "
    "`dnf install mesa-libEGL mesa-libGL mesa-dri-drivers`. No screen or GPU is needed."
)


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
    """A new context. The thread is left with the one that it had."""
    # Mesa's own threads cost more than they save on small frames, fight with torch's and with
    # worker processes, and are lost in a fork.
    single_threaded = os.environ.setdefault("LP_NUM_THREADS", "0") == "0"
    backend: dict[str, Any] = {} if sys.platform in ("win32", "darwin") else {"backend": "egl"}
    try:
        before = system_binding().get()
        context = moderngl.create_context(require=330, standalone=True, **backend)
    except Exception as error:  # glcontext raises a bare Exception
        advice = _DRIVER_ADVICE.get(sys.platform, _EGL_ADVICE)
        raise Sim2RealError(f"OpenGL 3.3 is not available ({error}). {advice}") from None
    # It is current already, but on Windows and macOS leaving reads what entering saved.
    with context:
        context.front_face = "cw"  # image rows run downwards, which mirrors OpenGL's window
        context.blend_func = moderngl.ONE, moderngl.ONE
        _Process.survives_fork = single_threaded and "llvmpipe" in context.info["GL_RENDERER"]
    system_binding().restore(before)  # or no other thread could take it
    return context


@contextmanager
def current() -> Iterator[moderngl.Context]:
    """Hold the context for this thread, then give the thread back the one that it had."""
    with _Process.lock:
        if _Process.broken_by_fork:
            raise Sim2RealError(
                "This process was forked after its parent had used OpenGL, and the driver does not "
                "survive that. Start workers with 'spawn' or 'forkserver': for example "
                "make_vec(..., vector_kwargs={'context': 'spawn'})."
            )
        context = _Process.context = _Process.context or _create()
        if outermost := _Process.depth == 0:
            before = system_binding().get()
            context.__enter__()
        _Process.depth += 1
        try:
            while _Process.garbage:
                for resource in _Process.garbage.pop():
                    resource.release()
            yield context
        finally:
            _Process.depth -= 1
            if outermost:
                context.__exit__(None, None, None)
                system_binding().restore(before)


@functools.cache
def device_name() -> str:
    with current() as context:
        return str(context.info["GL_RENDERER"])


@functools.cache
def longest_side() -> int:
    """Of a picture that the driver can draw, in pixels."""
    with current() as context:
        info = context.info
    sides = info["GL_MAX_TEXTURE_SIZE"], info["GL_MAX_RENDERBUFFER_SIZE"]
    return int(min(*sides, *info["GL_MAX_VIEWPORT_DIMS"]))


@functools.cache
def is_software() -> bool:
    return bool(re.search("llvmpipe|softpipe|swrast|software", device_name(), re.IGNORECASE))


def discard(resources: list[Any]) -> None:
    """Free OpenGL objects on the context's next use. Any thread may call this at any time."""
    _Process.garbage.append(resources)
