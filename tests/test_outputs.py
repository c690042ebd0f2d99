"""Two runs with one output."""

import subprocess
import sys

import pytest

from sim2real_env import Sim2RealError
from sim2real_env.files import atomic, check_output
from sim2real_env.training import Run

HOLD = "import filelock, sys; (k := filelock.FileLock(sys.argv[1])).acquire(0); print(); input()"


def holder(out):
    """Another process, which holds the lock of a run on `out` if it can."""
    command = [sys.executable, "-uc", HOLD, f"{out}.resume/lock"]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)


def test_one_process_at_a_time_works_on_an_output_until_it_dies(tmp_path):
    with holder(out := tmp_path / "out") as other:
        assert other.stdout.readline()
        with pytest.raises(Sim2RealError, match="Another run is working on"):
            Run(out, "inputs")
        other.kill()
    run = Run(out, "inputs")
    with holder(out) as other:
        assert not other.stdout.readline()
    run.finish()
    assert not list(tmp_path.iterdir())


def test_finishing_leaves_what_a_run_with_other_inputs_saved(tmp_path):
    interrupted = Run(tmp_path / "out", "these")
    interrupted.remember("stage", lambda: {"answer": 1})
    Run(tmp_path / "out", "those").finish()
    assert Run(tmp_path / "out", "these").remember("stage", dict) == {"answer": 1}


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_result_that_appears_during_a_job_is_replaced_only_if_asked(tmp_path, overwrite):
    path, message = check_output(tmp_path / "out.csv", overwrite), ""
    path.write_text("theirs")
    try:
        with atomic(path) as partial:
            partial.write_text("ours")
    except Sim2RealError as error:
        message = str(error)
    spares = [file for file in tmp_path.iterdir() if file != path]
    assert path.read_text() == ("ours" if overwrite else "theirs")
    assert [(f.read_text(), f.name in message) for f in spares] == [("ours", True)] * (
        not overwrite
    )
