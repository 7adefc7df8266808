"""Sharing tasks between threads without leaving a kernel.

A hand-off through Python costs tens of microseconds, as much as a small split. So threads stay
inside one kernel and take numbered tasks from a board of atomic counters. Only the leader posts
tasks, and it waits for tasks, never for threads: one that is late or descheduled just takes none.
"""

import numpy as np

from weald.runtime.arrays import I64
from weald.runtime.compiling import helper
from weald.runtime.intrinsics import atomic_add, atomic_load, atomic_swap, yield_core

_UNCLAIMED, _UNFINISHED, _CLOSED = 0, 8, 16  # A cache line apart.
_SPINS_PER_YIELD = 256


def open_board() -> I64:
    return np.zeros(_CLOSED + 1, np.int64)


def close_board(board: I64) -> None:
    """Send every thread home."""
    board[_CLOSED] = 1


@helper
def post(board: I64, n_tasks: int) -> None:
    atomic_swap(board, _UNFINISHED, n_tasks)
    atomic_swap(board, _UNCLAIMED, n_tasks)


@helper
def finish(board: I64) -> None:
    atomic_add(board, _UNFINISHED, -1)


ALL_FINISHED, DISMISSED = -1, -2


@helper
def claim(board: I64, leading: bool) -> int:
    """Wait for a task and return its number, or DISMISSED, or to the leader ALL_FINISHED."""
    spins = 0
    while not atomic_load(board, _CLOSED):
        if atomic_load(board, _UNCLAIMED) > 0:
            task = atomic_add(board, _UNCLAIMED, -1) - 1
            if task >= 0:
                return task
        elif leading and atomic_load(board, _UNFINISHED) == 0:
            return ALL_FINISHED
        spins += 1
        if spins % _SPINS_PER_YIELD == 0:
            yield_core()  # Spinning alone takes milliseconds when threads share a core.
    return DISMISSED
