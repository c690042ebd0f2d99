"""Ctrl-C, SIGTERM and SIGHUP as exceptions that cannot get lost."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]


class Interruptions:
    """Takes over the signals that the program has no handler of its own for."""

    def __init__(self) -> None:
        self._raised: BaseException | None = None
        defaults = (signal.SIG_DFL, signal.default_int_handler)
        unclaimed = [number for number in _SIGNALS if signal.getsignal(number) in defaults]
        self._handlers = _handle(dict.fromkeys(unclaimed, self._interrupt))

    def reraise(self) -> None:
        """The SDK swallows any exception that is raised while it waits for a reply, even Ctrl-C."""
        if self._raised is not None:
            raise self._raised

    @contextmanager
    def ending(self) -> Iterator[None]:
        """Ignore the signals within the block, then give them back."""
        impatient = _handle(dict.fromkeys(_SIGNALS, signal.SIG_IGN))
        try:
            yield
        finally:
            _handle(impatient | self._handlers)

    def _interrupt(self, number: int, _: object) -> None:
        self._raised = KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
        self.reraise()


def _handle(handlers: dict[Any, Any]) -> dict[Any, Any]:
    """Set signal handlers, which only the main thread may, and return the old ones."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    return {
        number: signal.signal(number, handler) or signal.SIG_DFL
        for number, handler in handlers.items()
    }
