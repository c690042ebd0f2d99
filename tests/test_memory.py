"""What each of many environments costs."""

import mmap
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
    """40 MB of their own, as the allocator's might be in memory already."""
    block = np.frombuffer(mmap.mmap(-1, 40 * MB, mmap.MAP_PRIVATE), np.uint8)
    block[:] = 0
    return block


def megabytes_in_memory(block):
    """Linux has an entry for each page, whose top bit says whether it is present."""
    with Path("/proc/self/pagemap").open("rb") as file:
        file.seek(block.ctypes.data // mmap.PAGESIZE * 8)
        entries = np.frombuffer(file.read(len(block) // mmap.PAGESIZE * 8), np.int64)
    return (entries < 0).sum() * mmap.PAGESIZE / MB


def test_zeros_are_given_back_and_all_else_is_kept():
    earlier, blocks = written_zeros(), []
    for _ in range(3):  # another test's thread may stir during one
        with zero_pages_returned():
            blocks.append(written_zeros())
            blocks[-1][:: 10 * MB + 1] = 7
    block = min(blocks, key=megabytes_in_memory)
    assert megabytes_in_memory(block) < 1 and megabytes_in_memory(earlier) == 40
    assert np.flatnonzero(block).tolist() == list(range(0, 40 * MB, 10 * MB + 1))


def test_another_threads_zeros_are_left_alone():
    blocks = []
    with zero_pages_returned():
        (thread := threading.Thread(target=lambda: blocks.append(written_zeros()))).start()
        thread.join()
    assert megabytes_in_memory(blocks[0]) == 40


def test_a_world_takes_half_of_what_a_bullet_client_does(rig):
    worlds, before = [World(rig)], resident_mb()
    worlds += [World(rig) for _ in range(8)]
    assert (resident_mb() - before) / 8 < 14.5


def test_vector_environments_share_one_rig():
    envs = gymnasium.make_vec("TritonXArmPickPlace-v0", 2, observation="state")
    first, second = envs.get_attr("rig")
    assert first is second
