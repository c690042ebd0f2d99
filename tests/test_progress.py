import io

import pytest

import sim2real_env
from harness.cells import REACH
from sim2real_env import progress
from sim2real_env.perception import initialiser
from sim2real_env.progress import Forecast, Work, counted

QUICK, SLOW = Work(0.1), Work(1.0)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def bars(monkeypatch):
    """Every bar that is opened."""
    opened, real = [], progress._Bar

    def recorded(*arguments):
        opened.append(real(*arguments))
        return opened[-1]

    monkeypatch.setattr(progress, "_Bar", recorded)
    return opened


def test_work_that_has_not_begun_goes_at_the_pace_of_the_rest():
    forecast = Forecast({QUICK: 100, SLOW: 10})
    forecast.took(QUICK, 50, 15.0)  # three times as slow as guessed
    assert forecast.seconds_left == pytest.approx(15 + 30)


def test_a_wrong_guess_gives_way_to_the_measured_pace():
    forecast = Forecast({QUICK: 1000, SLOW: 200})
    forecast.took(QUICK, 1000, 100.0)
    forecast.took(SLOW, 100, 20.0)
    assert forecast.seconds_left == pytest.approx(20, rel=0.1)


def test_stages_share_one_bar_and_what_one_leaves_undone_is_struck_off(bars):
    with progress.progress("all", {QUICK: 10, SLOW: 4}):
        with progress.progress("read from a checkpoint", {QUICK: 6}):
            pass
        list(counted(range(3), "second", work=SLOW))
    (bar,) = bars
    assert bar.forecast.left == {QUICK: 4, SLOW: 1}


def test_a_terminal_shows_the_stage_and_the_time_left(monkeypatch):
    ticks = iter(range(0, 1000, 10))
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    monkeypatch.setattr(progress, "monotonic", lambda: next(ticks))
    list(counted(range(4), "counting"))
    assert " 25%" in terminal.getvalue()
    assert "about 00:30 left: counting" in terminal.getvalue()


def test_a_failure_leaves_no_bar_behind(bars):
    with pytest.raises(KeyError), progress.progress("failing", {QUICK: 1}):
        raise KeyError
    list(counted(range(2), "next"))
    assert len(bars) == 2


def test_locating_after_learning_a_first_guess_is_one_bar_that_ends_at_nothing_left(
    bars, translator, monkeypatch, tmp_path
):
    monkeypatch.setitem(initialiser._STEPS, "objects", 2)
    (tmp_path / "a.jpg").write_bytes((REACH / "val/000.jpg").read_bytes())
    bare = type(translator)(translator.rig, translator.appearance, {})
    sim2real_env.locate(translator.rig, tmp_path, bare)
    (bar,) = bars
    assert len(bar.forecast.left) == 2
    assert bar.forecast.seconds_left == 0
