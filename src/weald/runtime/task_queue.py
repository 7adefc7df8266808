"""A lock-free queue from which threads take tasks without leaving a kernel.

A hand-off through Python costs tens of microseconds, as much as a small split. So threads stay
inside one kernel and take numbered tasks from an array of atomic counters. Only thread 0 posts
tasks. It waits for tasks and never for threads, so a late or descheduled thread just takes none.
"""

import numpy as np

from weald.runtime.arrays import I64
from weald.runtime.compiling import helper
from weald.runtime.intrinsics import atomic_add, atomic_load, atomic_swap, yield_core

ALL_FINISHED, CLOSED = -1, -2

_IS_CLOSED, _UNFINISHED, _TICKETS, _N_TASKS, _WAITING = 0, 8, 16, 17, 18  # Three cache lines.
_SPINS_PER_YIELD = 256


def new_queue(max_tasks: int) -> I64:
    return np.zeros(_WAITING + max_tasks, np.int64)


def close_queue(queue: I64) -> None:
    """Make `claim` return CLOSED on every thread."""
    queue[_IS_CLOSED] = 1


@helper
def post(queue: I64, n_tasks: int) -> None:
    """Offer tasks 0 to `n_tasks` - 1. All earlier tasks must be finished."""
    queue[_N_TASKS] = n_tasks
    for task in range(n_tasks):
        queue[_WAITING + task] = 1
    atomic_swap(queue, _UNFINISHED, n_tasks)
    atomic_swap(queue, _TICKETS, n_tasks)


@helper
def finish(queue: I64) -> None:
    """Record that a claimed task is done."""
    atomic_add(queue, _UNFINISHED, -1)


@helper
def claim(queue: I64, worker: int, n_workers: int) -> int:
    """Wait for a task and return its number, or CLOSED, or to worker 0 ALL_FINISHED.

    A ticket entitles a worker to one task. The worker looks first in its own range of the tasks, as
    it had that range last time, and moving data between cores' caches can cost more than the work.
    """
    spins = 0
    while not atomic_load(queue, _IS_CLOSED):
        if atomic_load(queue, _TICKETS) > 0 and atomic_add(queue, _TICKETS, -1) > 0:
            n_tasks = queue[_N_TASKS]
            task: int = worker * n_tasks // n_workers
            while not atomic_swap(queue, _WAITING + task, 0):
                task = task + 1 if task + 1 < n_tasks else 0
            return task
        if worker == 0 and atomic_load(queue, _UNFINISHED) == 0:
            return ALL_FINISHED
        spins += 1
        if spins % _SPINS_PER_YIELD == 0:
            yield_core()  # Spinning alone takes milliseconds when threads share a core.
    return CLOSED
