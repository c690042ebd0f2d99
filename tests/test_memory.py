"""What each of many environments costs."""

import sys
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from sim2real_env.sim.world import World
from sim2real_env.sim.zero_pages import zero_pages_returned

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux takes pages back")

MB = 1 << 20


def resident_mb():
    return int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0]) / 1024


def written_zeros():
    """40 MB, which is past the size that the allocator would take from its heap."""
    return np.full(40 * MB, 0, np.uint8)


def test_zeros_are_given_back_and_all_else_is_kept():
    earlier, before = written_zeros(), resident_mb()
    with zero_pages_returned():
        block = written_zeros()
        block[:: 10 * MB + 1] = 7
    assert -1 < resident_mb() - before < 10
    assert np.flatnonzero(block).tolist() == list(range(0, 40 * MB, 10 * MB + 1))
    block[:] = 1
    assert block.all() and not earlier.any()


def test_another_threads_zeros_are_left_alone():
    blocks, before = [], resident_mb()
    with zero_pages_returned():
        (thread := threading.Thread(target=lambda: blocks.append(written_zeros()))).start()
        thread.join()
    assert resident_mb() - before > 38


def test_a_world_takes_half_of_what_a_bullet_client_does(rig):
    worlds, before = [World(rig)], resident_mb()
    worlds += [World(rig) for _ in range(8)]
    assert (resident_mb() - before) / 8 < 14.5


def test_vector_environments_share_one_rig():
    envs = gymnasium.make_vec("TritonXArmPickPlace-v0", 2, observation="state")
    first, second = envs.get_attr("rig")
    assert first is second
