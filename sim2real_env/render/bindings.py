"""Which OpenGL context a thread has current, asked of the system itself.

moderngl cannot be trusted to put that back. Creating a context makes it current and remembers
nothing, and leaving one under EGL leaves the thread with none.
"""

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any

_EGL_DRAW, _EGL_READ = 0x3059, 0x305A


class Binding:
    """`getters` name the calls that give the arguments of `setter`, of which the context is last.

    Each is a function's name, then any arguments of its own.
    """

    def __init__(self, library: Any, setter: str, *getters: tuple[Any, ...]) -> None:
        self._set = getattr(library, setter)
        self._set.argtypes = [ctypes.c_void_p] * len(getters)
        self._getters: list[Callable[[], int | None]] = []
        for name, *arguments in getters:
            getattr(library, name).restype = ctypes.c_void_p
            self._getters.append(functools.partial(getattr(library, name), *arguments))

    def get(self) -> list[int | None]:
        """The handles of this thread's context, which are None if it has none."""
        return [getter() for getter in self._getters]

    def restore(self, handles: list[int | None]) -> None:
        if self._getters[-1]() != handles[-1]:
            self._set(*handles)


@functools.cache
def system_binding() -> Binding:
    """WGL's on Windows, CGL's on macOS and EGL's elsewhere. Raises OSError without the library."""
    if sys.platform == "win32":
        wgl = ctypes.WinDLL("opengl32")
        return Binding(wgl, "wglMakeCurrent", ("wglGetCurrentDC",), ("wglGetCurrentContext",))
    if sys.platform == "darwin":
        cgl = ctypes.CDLL("/System/Library/Frameworks/OpenGL.framework/OpenGL")
        return Binding(cgl, "CGLSetCurrentContext", ("CGLGetCurrentContext",))
    return Binding(
        ctypes.CDLL("libEGL.so.1"),
        "eglMakeCurrent",
        ("eglGetCurrentDisplay",),
        ("eglGetCurrentSurface", _EGL_DRAW),
        ("eglGetCurrentSurface", _EGL_READ),
        ("eglGetCurrentContext",),
    )
