"""Tells a process from its forks without a system call, which would be half the cost of a key.

os.register_at_fork is no help: a server that forks in C, as uWSGI does, runs none of its hooks.
"""

import mmap
import os
import sys
from contextlib import suppress

_MADV_WIPEONFORK = 18
_NO_SUCH_ADVICE = -1

_page = mmap.mmap(-1, mmap.PAGESIZE, access=mmap.ACCESS_COPY)


def _accepts(advice: int) -> bool:
    with suppress(OSError):
        if sys.platform == "linux":
            _page.madvise(advice)
            return True
    return False


# Some emulators accept any advice and follow none.
_cleared_by_fork = _accepts(_MADV_WIPEONFORK) and not _accepts(_NO_SUCH_ADVICE)

known_pid = memoryview(_page).cast("q")
"""Its first item is this process's ID or 0, and never a parent's."""


def learn_pid() -> int:
    pid = os.getpid()
    if _cleared_by_fork:
        known_pid[0] = pid
    return pid
