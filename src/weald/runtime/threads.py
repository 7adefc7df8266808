"""One pool of threads for kernels that release the GIL.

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
    """An executor that is as large as the greatest demand so far.

    A larger one would fill up over many calls, as it loses count of its idle threads.
    """

    def __init__(self) -> None:
        self.lock, self.demand, self.size = threading.Lock(), 0, 1
        self.executor = ThreadPoolExecutor(self.size, "weald")

    @contextmanager
    def reserving(self, n_threads: int) -> Iterator[None]:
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


def _open_pool() -> None:
    global _pool
    _pool = _Pool()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open_pool)  # A child inherits no threads.


def count_threads(n_jobs: int | None) -> int:
    """Resolve `n_jobs`, of which -2 is all cores but one.

    None is one in a joblib worker, and else what `joblib.parallel_config` says, or every core.
    """
    if n_jobs is None:
        backend, configured = joblib.parallel.get_active_backend()
        n_jobs = 1 if backend.nesting_level else configured or -1
    if n_jobs < 0:
        n_jobs = max(joblib.cpu_count() + 1 + n_jobs, 1)
    return min(n_jobs, _MAX_THREADS)


def run_on_threads(
    work: Callable[[int], object], n_threads: int, dismiss: Callable[[], object]
) -> None:
    """Run `work(0)` here, and `work(1)`, `work(2)`, ... on threads that start before it ends.

    `dismiss` must make the others return soon. It is called when any of them fails, and when
    `work(0)` ends, by Ctrl-C too.
    """

    def assist(worker: int) -> None:
        try:
            work(worker)
        except BaseException:
            dismiss()
            raise

    assistants = []
    with _pool.reserving(max(n_threads - 1, 0)):
        try:
            for worker in range(1, n_threads):
                assistants.append(_pool.submit(assist, worker))
            work(0)
        finally:
            dismiss()
            for assistant in assistants:
                if not assistant.cancel():
                    assistant.result()


def parallel_map(function: Callable[[T], R], items: Sequence[T], n_threads: int) -> list[R]:
    """Return `[function(item) for item in items]`.

    Each thread starts on its own stretch of the items, whose data it may have in its cache from
    the last call, and then helps the others from their far ends.
    """
    n_items = len(items)
    n_threads = min(n_threads, n_items)
    if n_threads <= 1:
        return [function(item) for item in items]
    results: dict[int, R] = {}
    ends = [worker * n_items // n_threads for worker in range(n_threads + 1)]
    stretches = [deque(range(start, stop)) for start, stop in pairwise(ends)]

    def work(worker: int) -> None:
        for take in [stretches[worker].popleft, *(other.pop for other in stretches)]:
            while True:
                try:
                    position = take()
                except IndexError:
                    break
                results[position] = function(items[position])

    def dismiss() -> None:
        for stretch in stretches:
            stretch.clear()

    run_on_threads(work, n_threads, dismiss)
    return [results[position] for position in range(len(items))]


class _Abandoned(Exception):
    """Another of the jobs has failed."""


def cancellable_map(
    function: Callable[[T, Callable[..., None]], R], items: Sequence[T], n_threads: int
) -> list[R]:
    """Like `parallel_map`, but a failure or Ctrl-C need not wait for the other threads' jobs.

    Each job is given a function to call now and then, with any arguments, which then ends it.
    """
    failed = threading.Event()

    def listen(*_: object) -> None:
        if failed.is_set():
            raise _Abandoned

    def run(item: T) -> Any:
        try:
            listen()
            return function(item, listen)
        except _Abandoned:
            return None
        except BaseException:
            failed.set()
            raise

    return parallel_map(run, items, n_threads)


class StopSignal:
    """Like `threading.Event`, but a kernel can read its `flag` too, by `atomic_load`."""

    def __init__(self) -> None:
        self.flag = np.zeros(1, np.int64)

    def set(self) -> None:
        self.flag[0] = 1

    def is_set(self) -> bool:
        return bool(self.flag[0])


def run_interruptibly(work: Callable[[], object], stop: StopSignal) -> None:
    """Call `work` on another thread, so that this one is in no kernel and hears Ctrl-C at once.

    Then `stop` is set, which must make the work end soon.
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
