"""Several of a rig's cameras at once."""

import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack

from sim2real_env.errors import Sim2RealError
from sim2real_env.real.feed import CameraLost, Feed, Frame, Source, picture_fault
from sim2real_env.rig import Rig

Sources = Source | Mapping[str, Source]
"""The source of the first camera, or sources by the names of the rig's cameras."""

_LOST_AFTER_S = 3.0


def named_sources(rig: Rig, camera: Sources, needed: Sequence[str] = ()) -> dict[str, Source]:
    """By name, with the `needed` cameras first. A source without a name is the first one's."""
    given = dict(camera) if isinstance(camera, Mapping) else {[*needed, rig.camera_name][0]: camera}
    for name in given:
        rig.through(name)  # refuses an unknown one
    if missing := [name for name in needed or [*given, rig.camera_name][:1] if name not in given]:
        example = " ".join(f"--camera {name}={n}" for n, name in enumerate(needed or missing))
        raise Sim2RealError(
            f"The camera {missing[0]!r} has no source. Give each its own, as in {example} or, in "
            "Python, in a dict by name."
        )
    sources = [each if callable(each) else str(each) for each in given.values()]
    if any(sources.count(each) > 1 for each in sources):
        raise Sim2RealError("Two cameras have the same source. Give each its own.")
    return {name: given[name] for name in (*needed, *given)}


class Feeds(AbstractContextManager["Feeds"]):
    """`frames` holds the last one that was taken from each camera, by name."""

    def __init__(self, rig: Rig, camera: Sources, needed: Sequence[str] = ()) -> None:
        sources = named_sources(rig, camera, needed)
        self.sizes = {name: rig.cameras[name].size for name in sources}
        self._labels = {name: name if len(sources) > 1 else None for name in sources}
        with ExitStack() as stack:
            self.each = {
                name: stack.enter_context(Feed(source, self.sizes[name], self._labels[name]))
                for name, source in sources.items()
            }
            self._open = stack.pop_all()
        self.live = all(feed.live for feed in self.each.values())
        self.frames: dict[str, Frame] = {}
        self.newer_than(0, 0)

    def newer_than(self, moment: float, timeout_s: float) -> dict[str, Frame]:
        """The newest frame of each camera that has one from after `moment` in time.

        One that has sent nothing for three seconds is lost.
        """
        deadline = time.monotonic() + timeout_s
        for feed in self.each.values():
            feed.newer_than(moment, deadline - time.monotonic())
        fresh = {}
        for name, feed in self.each.items():  # again, as the first ones have aged meanwhile
            newest = feed.newer_than(0, 0)
            assert newest is not None
            if (frame := feed.newer_than(moment, 0)) is not None:
                fresh[name] = self.frames[name] = frame
            elif time.monotonic() - newest.arrived > _LOST_AFTER_S:
                raise CameraLost(f"Lost {feed.name}: no frame for {_LOST_AFTER_S:.0f} s.")
        return fresh

    def all_newer_than(self, moment: float, patience_s: float = _LOST_AFTER_S) -> dict[str, Frame]:
        """Likewise, but it raises unless every camera has one by `patience_s` later."""
        fresh = self.newer_than(moment, max(0, moment - time.monotonic()) + patience_s)
        for name in self.each.keys() - fresh.keys():
            raise CameraLost(f"Lost {self.each[name].name}: it sends no more frames.")
        return fresh

    def fault(self) -> str | None:
        """Why one of `frames` is no use at all, or None."""
        for name, frame in self.frames.items():
            if fault := picture_fault(frame, self.sizes[name]):
                return about(self._labels[name], fault)
        return None

    def __exit__(self, *_: object) -> None:
        self._open.close()


def about(camera: str | None, objection: str | None) -> str | None:
    """With several cameras, a message names the one that it is about."""
    return objection and (f"{objection}, at the camera {camera!r}" if camera else objection)
