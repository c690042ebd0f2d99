"""The key with which a person asks for the next photo."""

import sys
import time

from sim2real_env.drawing import Window, caption, side_by_side
from sim2real_env.real.feeds import Feeds


class Finished(Exception):
    pass


class Keys:
    """Space in a window that shows the cameras or, without a screen, Enter in the terminal."""

    def __init__(self, feeds: Feeds) -> None:
        self._feeds = feeds
        self._window = Window("sim2real capture") if Window.possible() else None
        self.show(0)

    def show(self, after: float) -> str:
        """Frames from after that time. Returns the key that was pressed, if any."""
        if self._window is None:
            return ""
        frames = self._feeds.all_newer_than(after)
        picture = side_by_side([frame.image for frame in frames.values()])
        caption(picture, "Space takes a photo, Q finishes")
        if (key := self._window.show(picture)) == "q":
            raise Finished
        return key

    def wait(self) -> bool:
        """Keys pressed before now are dropped: one could move the arm as a person reaches in."""
        if self._window is not None:
            while self.show(0):
                pass
            while self.show(time.monotonic()) != " ":
                pass
            return True
        if sys.stdin.isatty():
            _drop_typed_keys()
        try:
            return input("Enter takes a photo, Q then Enter finishes: ").strip().lower() != "q"
        except EOFError:
            return False

    def close(self) -> None:
        if self._window is not None:
            self._window.close()


def _drop_typed_keys() -> None:
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
