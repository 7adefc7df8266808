"""The shared thread pool, and parallel loops over kernels that release the GIL.

The caller always works too, and never waits for a thread that has not started. Calls may
therefore nest, come from many threads at once, or meet a busy machine, and still finish.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from itertools import pairwise
from typing import Any, TypeVar

import joblib
import numpy as np

T = TypeVar("T")
R = TypeVar("R")

_MAX_THREADS = 256


class _Pool:
    """A thread pool that is as large as the greatest demand so far.

    A larger one would fill up over many calls, as it loses count of its idle threads.
    """

    def __init__(self) -> None:
        self.lock, self.demand, self.size = threading.Lock(), 0, 1
        self.executor = ThreadPoolExecutor(self.size, "weald")

    @contextmanager
    def reserving(self, n_threads: int) -> Iterator[None]:
        """Count `n_threads` in the demand during the block, and enlarge the pool if need be."""
        with self.lock:
            self.demand += n_threads
            if self.size < (wanted := min(self.demand, _MAX_THREADS)):
                self.size, self.executor = wanted, ThreadPoolExecutor(wanted, "weald")
        try:
            yield
        finally:
            with self.lock:
                self.demand -= n_threads

    def submit(self, work: Callable[[int], None], worker: int) -> Future[None]:
        return self.executor.submit(copy_context().run, work, worker)


def _reset_pool() -> None:
    global _pool
    _pool = _Pool()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_pool)  # A child inherits no threads.


def count_threads(n_jobs: int | None) -> int:
    """Return the number of threads that `n_jobs` stands for. -2 is all cores but one.

    None is one thread in a joblib worker, and elsewhere what `joblib.parallel_config` says, or
    every core.
    """
    if n_jobs is None:
        backend, configured = joblib.parallel.get_active_backend()
        n_jobs = 1 if backend.nesting_level else configured or -1
    if n_jobs < 0:
        n_jobs = max(joblib.cpu_count() + 1 + n_jobs, 1)
    return min(n_jobs, _MAX_THREADS)


def run_on_threads(
    work: Callable[[int], object], n_threads: int, stop: Callable[[], object]
) -> None:
    """Run `work(0)` here, and `work(1)`, `work(2)`, ... on threads that start before it ends.

    `stop` must make the other calls return soon. It is called when any call fails, and when
    `work(0)` ends, even by Ctrl-C.
    """

    def run_other(worker: int) -> None:
        try:
            work(worker)
        except BaseException:
            stop()
            raise

    futures: list[Future[None]] = []
    with _pool.reserving(max(n_threads - 1, 0)):
        try:
            futures.extend(_pool.submit(run_other, worker) for worker in range(1, n_threads))
            work(0)
        finally:
            stop()
            for future in futures:
                if not future.cancel():
                    future.result()


def parallel_map(function: Callable[[T], R], items: Sequence[T], n_threads: int) -> list[R]:
    """Return `[function(item) for item in items]`.

    Each thread starts on its own range of the items, whose data it may have in its cache from
    the last call, and then helps the others from their far ends.
    """
    n_threads = min(n_threads, len(items))
    if n_threads <= 1:
        return [function(item) for item in items]
    results: dict[int, R] = {}
    ends = [worker * len(items) // n_threads for worker in range(n_threads + 1)]
    queues = [deque(range(*pair)) for pair in pairwise(ends)]

    def work(worker: int) -> None:
        for take in [queues[worker].popleft, *(other.pop for other in queues)]:
            while True:
                try:
                    position = take()
                except IndexError:
                    break
                results[position] = function(items[position])

    def stop() -> None:
        for queue in queues:
            queue.clear()

    run_on_threads(work, n_threads, stop)
    return [results[position] for position in range(len(items))]


class _Cancelled(Exception):
    """Raised inside a job of `cancellable_map` because another job has failed."""


def cancellable_map(
    function: Callable[[T, Callable[..., None]], R], items: Sequence[T], n_threads: int
) -> list[R]:
    """Map long jobs like `parallel_map`, but cancel the others on a failure or Ctrl-C.

    Each job gets a second argument: a function to call now and then, with any arguments, which
    raises once the job is cancelled.
    """
    failed = threading.Event()

    def check_cancelled(*_: object) -> None:
        if failed.is_set():
            raise _Cancelled

    def run(item: T) -> Any:
        try:
            check_cancelled()
            return function(item, check_cancelled)
        except _Cancelled:
            return None
        except BaseException:
            failed.set()
            raise

    return parallel_map(run, items, n_threads)


class StopSignal:
    """A flag like `threading.Event`, which a kernel can read too, by `atomic_load(flag, 0)`."""

    def __init__(self) -> None:
        self.flag = np.zeros(1, np.int64)

    def set(self) -> None:
        self.flag[0] = 1

    def is_set(self) -> bool:
        return bool(self.flag[0])


def run_interruptibly(work: Callable[[], object], stop: StopSignal) -> None:
    """Call `work` on another thread, so that this one is in no kernel and sees Ctrl-C at once.

    `stop` is set on the way out, also by Ctrl-C, and must make the work end soon.
    """
    with ThreadPoolExecutor(1, thread_name_prefix="weald") as pool:
        try:
            outcome = pool.submit(work)
            while not wait([outcome], 0.1).done:  # On Windows, nothing interrupts an endless wait.
                pass
        finally:
            stop.set()
    outcome.result()


def blocks(n_items: int, size: int) -> list[slice]:
    """Cut `range(n_items)` into slices of `size`; the last may be shorter."""
    return [slice(start, min(start + size, n_items)) for start in range(0, n_items, size)]
