"""Giving back memory that holds only zeros. A Bullet client clears 20 MB that it hardly uses.

Linux reads a page that was given back as zeros, and supplies it again when it is written. So no
result changes, and a buffer costs only the part that is used.
"""

import ctypes
import mmap
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

_PAGE = mmap.PAGESIZE
_SHORTEST_RUN = (1 << 19) // _PAGE  # shorter ones may be the allocator's spare room


@contextmanager
def zero_pages_returned() -> Iterator[None]:
    """Give back the long runs of pages that the block brought into memory and left as zeros."""
    if sys.platform != "linux":
        yield
        return
    faults, before = _other_threads_faults(), _resident_runs()
    yield
    after = _resident_runs()
    # A page that another thread brought in could be written between our reading it and giving it
    # back, and that write would be lost.
    if _other_threads_faults() != faults:
        return
    for first, end in _long(_without(after, before)):
        words = (ctypes.c_uint64 * ((end - first) * _PAGE // 8)).from_address(first * _PAGE)
        zero = np.ctypeslib.as_array(words).reshape(end - first, -1).max(1) == 0
        for low, high in _long(first + _runs(zero)):
            ctypes.CDLL(None).madvise(*_span(low, high), mmap.MADV_DONTNEED)


def _other_threads_faults() -> int:
    import resource  # Windows has none

    def faults(who: int) -> int:
        usage = resource.getrusage(who)
        return usage.ru_minflt + usage.ru_majflt

    while True:  # again, if this thread's own count moved between the two readings
        own, everyone = faults(resource.RUSAGE_THREAD), faults(resource.RUSAGE_SELF)
        if own == faults(resource.RUSAGE_THREAD):
            return everyone - own


def _resident_runs() -> np.ndarray:
    """(N, 2) the first and the end page of each run of private, anonymous pages in memory."""
    mincore, runs = ctypes.CDLL(None).mincore, [np.empty((0, 2), int)]
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        if b" rw-p 00000000 00:00 0 " in line and line.rstrip().endswith((b" 0", b"[heap]")):
            first, end = (int(each, 16) // _PAGE for each in line.split()[0].split(b"-"))
            flags = np.empty(end - first, np.uint8)
            if mincore(*_span(first, end), ctypes.c_void_p(flags.ctypes.data)) == 0:
                runs.append(first + _runs(flags & 1 == 1))
    return np.concatenate(runs)


def _runs(chosen: np.ndarray) -> np.ndarray:
    """(N, 2) the first and the end index of each run of True."""
    return np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)


def _without(runs: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The parts of sorted runs that lie in none of the others."""
    edges = np.union1d(runs, others)
    inside, taken = (np.searchsorted(r.ravel(), edges[:-1], "right") % 2 for r in (runs, others))
    return edges[_runs(inside > taken)]


def _long(runs: np.ndarray) -> list[list[int]]:
    return runs[runs[:, 1] - runs[:, 0] >= _SHORTEST_RUN].tolist()


def _span(first: int, end: int) -> tuple[ctypes.c_void_p, ctypes.c_size_t]:
    return ctypes.c_void_p(first * _PAGE), ctypes.c_size_t((end - first) * _PAGE)
