"""Sharing tasks between threads without leaving a kernel.

A hand-off through Python costs tens of microseconds, as much as a small split. So threads stay
inside one kernel and take numbered tasks from a board of atomic counters. Only the leader posts
tasks, and it waits for tasks, never for threads: one that is late or descheduled just takes none.
"""

import numpy as np

from weald.runtime.arrays import I64
from weald.runtime.compiling import helper
from weald.runtime.intrinsics import atomic_add, atomic_load, atomic_swap, yield_core

ALL_FINISHED, CLOSED = -1, -2

_CLOSED, _UNFINISHED, _TICKETS, _N_TASKS, _WAITING = 0, 8, 16, 17, 18  # Three cache lines.
_SPINS_PER_YIELD = 256


def new_queue(max_tasks: int) -> I64:
    return np.zeros(_WAITING + max_tasks, np.int64)


def close_queue(board: I64) -> None:
    """Send every thread home."""
    board[_CLOSED] = 1


@helper
def post(board: I64, n_tasks: int) -> None:
    board[_N_TASKS] = n_tasks
    for task in range(n_tasks):
        board[_WAITING + task] = 1
    atomic_swap(board, _UNFINISHED, n_tasks)
    atomic_swap(board, _TICKETS, n_tasks)


@helper
def finish(board: I64) -> None:
    atomic_add(board, _UNFINISHED, -1)


@helper
def claim(board: I64, worker: int, n_workers: int) -> int:
    """Wait for a task and return its number, or DISMISSED, or to worker 0 ALL_FINISHED.

    A ticket entitles a worker to one task. It looks first in its own share of the list, as it had
    that share last time, and moving data between cores' caches can cost more than the work.
    """
    spins = 0
    while not atomic_load(board, _CLOSED):
        if atomic_load(board, _TICKETS) > 0 and atomic_add(board, _TICKETS, -1) > 0:
            n_tasks = board[_N_TASKS]
            task: int = worker * n_tasks // n_workers
            while not atomic_swap(board, _WAITING + task, 0):
                task = task + 1 if task + 1 < n_tasks else 0
            return task
        if worker == 0 and atomic_load(board, _UNFINISHED) == 0:
            return ALL_FINISHED
        spins += 1
        if spins % _SPINS_PER_YIELD == 0:
            yield_core()  # Spinning alone takes milliseconds when threads share a core.
    return CLOSED
