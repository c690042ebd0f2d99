"""One progress bar for a whole command, whose time left follows this machine's pace.

A command plans how many steps of each kind it will take. A stage inside it plans its own share, and
draws no bar of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from operator import length_hint
from time import monotonic
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")

_TRUST_S = 2.0  # after this long on a kind of step, its own pace counts as much as the guess
_LAYOUT = "{percentage:3.0f}%|{bar:24}| {elapsed} gone{postfix}: {desc}"


@dataclass(frozen=True, eq=False)
class Work:
    """A kind of step, with a guess at how long one takes. Only the ratios of the guesses matter."""

    seconds: float


Plan = Mapping[Work, float]
"""How many steps of each kind."""

ITEM = Work(0.02)  # for a command that has only one kind


def together(*plans: Plan) -> Plan:
    total: Counter[Work] = Counter()
    for plan in plans:
        total.update(plan)
    return total


class Forecast:
    """The time left. A kind of step that has not been seen yet goes at the pace of the others."""

    def __init__(self, plan: Plan) -> None:
        self.left: dict[Work, float] = defaultdict(float, plan)
        self._spent_s: dict[Work, float] = defaultdict(float)
        self._guessed_s: dict[Work, float] = defaultdict(float)

    def took(self, work: Work, count: float, seconds: float) -> None:
        self.left[work] = max(self.left[work] - count, 0)
        self._spent_s[work] += seconds
        self._guessed_s[work] += count * work.seconds

    def without(self, plan: Plan) -> Plan:
        """What will be left of its kinds, once `plan` is done."""
        return {work: max(self.left[work] - count, 0) for work, count in plan.items()}

    @property
    def seconds_left(self) -> float:
        spent_s, guessed_s = self._spent_s, self._guessed_s
        pace = sum(spent_s.values()) / (sum(guessed_s.values()) or 1) or 1

        def seconds(work: Work) -> float:
            trusted_s = _TRUST_S / pace
            own = (spent_s[work] + _TRUST_S) / (guessed_s[work] + trusted_s)
            return own * work.seconds

        return sum(count * seconds(work) for work, count in self.left.items())


class _Bar:
    def __init__(self, name: str, plan: Plan) -> None:
        self.forecast, self._started = Forecast(plan), monotonic()
        self._stepped = self._drawn = self._started
        self.shown = tqdm(desc=name, total=1, bar_format=_LAYOUT, disable=None, leave=False)

    def step(self, name: str, work: Work, count: float = 1) -> None:
        now = monotonic()
        self.forecast.took(work, count, now - self._stepped)
        self._stepped, gone_s = now, now - self._started
        if self.shown.disable or now - self._drawn < 0.25:
            return
        self._drawn, left_s = now, self.forecast.seconds_left
        self.shown.n = max(self.shown.n, gone_s / (gone_s + left_s))
        self.shown.desc = name
        self.shown.set_postfix_str(f"about {tqdm.format_interval(left_s + 0.5)} left")


_bar: ContextVar[_Bar | None] = ContextVar("bar", default=None)


@contextmanager
def progress(name: str, plan: Plan) -> Iterator[None]:
    """Show a bar on a terminal, unless there is one already.

    Inside another, `plan` is a part of that one's. What it leaves undone is then struck off, as
    when a stage is read from a checkpoint or converges early.
    """
    if (bar := _bar.get()) is None:
        token = _bar.set(bar := _Bar(name, plan))
        try:
            yield
        finally:
            _bar.reset(token)
            bar.shown.close()
        return
    after = bar.forecast.without(plan)
    yield
    bar.forecast.left.update(after)


def step(name: str, work: Work, count: float = 1) -> None:
    """Count finished steps, if there is a bar. They took all the time since the one before."""
    if (bar := _bar.get()) is not None:
        bar.step(name, work, count)


def skip(plan: Plan) -> None:
    """Strike off steps that are not needed after all."""
    if (bar := _bar.get()) is not None:
        bar.forecast.left.update(bar.forecast.without(plan))


def expect(plan: Plan) -> None:
    """All that is left of these kinds, now that it is known."""
    if (bar := _bar.get()) is not None:
        bar.forecast.left.update(plan)


def counted(
    items: Iterable[T], name: str, count: int | None = None, work: Work = ITEM
) -> Iterator[T]:
    """Each item is a step of the bar, or else of one of their own."""
    outer = _bar.get()
    bar = outer or _Bar(name, {work: length_hint(items) if count is None else count})
    try:
        for item in items:
            yield item
            bar.step(name, work)
    finally:
        if outer is None:
            bar.shown.close()
