"""Painting a batch on several cores. A software renderer holds Python's lock, so threads cannot."""

import os
import pickle
import subprocess
import sys
import weakref
from contextlib import suppress
from typing import Any

import numpy as np

from sim2real_env.render import context
from sim2real_env.rig import States
from sim2real_env.rig.camera import Size
from sim2real_env.translate import TextureTranslator, Translator

_FRAMES_A_CORE = 4  # fewer do not repay a process's memory


def usual_helpers(translator: Translator, batch: int) -> int:
    """A GPU needs none, and a network translator has torch's threads."""
    if not (isinstance(translator, TextureTranslator) and context.is_software()):
        return 0
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(0, min(cores, batch // _FRAMES_A_CORE) - 1)


class HelpedCamera:
    """A translator's camera that shares each batch with `helpers` processes.

    They are plain subprocesses, so the user's script needs no `__main__` guard. If one is lost, or
    a call is interrupted, this process paints alone from then on.
    """

    def __init__(self, translator: Translator, size: Size, helpers: int) -> None:
        self._camera, self._size, self._owner = translator.camera(size), size, os.getpid()
        self._helpers: list[Any] = []
        self.close = weakref.finalize(self, _stop, self._helpers, self._owner)
        for _ in range(helpers):
            helper = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as h; h.serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,  # Ctrl-C is for the user's program to handle
                pipesize=1 << 20,
            )
            self._helpers.append(helper)
        for helper in self._helpers:
            _send(helper, (translator, size))

    def __call__(self, states: States) -> np.ndarray:
        helpers = self._helpers[: len(states) // 2] if os.getpid() == self._owner else []
        if not helpers:
            return self._camera(states)
        frames = np.empty((len(states), *self._size[::-1], 3), np.uint8)
        own_rows, *asked = np.array_split(np.arange(len(states)), len(helpers) + 1)
        own, *answers = np.array_split(frames, len(helpers) + 1)
        try:
            for helper, rows in zip(helpers, asked, strict=True):
                _send(helper, states[rows])
            own[:] = self._camera(states[own_rows])
            for helper, answer in zip(helpers, answers, strict=True):
                if helper.stdout.readinto(answer) < answer.nbytes:
                    raise BrokenPipeError
        except BaseException as error:
            self.close()  # an answer that is still on its way would be taken for the next one
            if isinstance(error, OSError):
                return self._camera(states)
            raise
        return frames


def _send(helper: Any, message: object) -> None:
    pickle.dump(message, helper.stdin)
    helper.stdin.flush()


def _stop(helpers: list[Any], owner: int) -> None:
    while helpers and os.getpid() == owner:
        with suppress(OSError), helpers.pop() as helper:
            helper.kill()


def serve() -> None:
    """A helper's life, which ends with its parent's."""
    with suppress(EOFError, BrokenPipeError), os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)
        translator, size = pickle.load(sys.stdin.buffer)
        camera = translator.camera(size)
        while True:
            answers.write(camera(pickle.load(sys.stdin.buffer)).data)
            answers.flush()
