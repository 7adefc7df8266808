"""Workers that are threads, so that distributed fits are quick to test in many shapes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
from sklearn.utils import _safe_indexing

from weald.models.storing import model_to_state
from weald.runtime.communicator import Communicator, WorkerStopped
from weald.tables.sharding.shard import Shard, ShardedInput


class ThreadCommunicator(Communicator):
    def __init__(self, rank, items, barrier):
        self.rank, self.size, self.items, self.barrier = rank, len(items), items, barrier
        self.n_trips = 0

    def allreduce(self, item, combine):
        self.n_trips += 1
        self.items[self.rank] = deepcopy(item), combine
        self.barrier.wait()
        items, combines = zip(*self.items, strict=True)
        self.barrier.wait()
        assert len(set(combines)) == 1, "the workers are out of step"
        return combine(list(deepcopy(items)))

    def gather(self, item):
        items = self.allgather(item)
        if self.rank:
            raise WorkerStopped
        return items


def run_on_workers(size, work):
    """Return what `work(comm)` gives in each of so many threads, or None if it stops."""
    items, barrier = [None] * size, threading.Barrier(size, timeout=120)

    def run(rank):
        try:
            return work(ThreadCommunicator(rank, items, barrier))
        except (WorkerStopped, threading.BrokenBarrierError):
            return None
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(run, range(size)))


def own_rows(comm, sizes, holders, **columns):
    """Return a worker's rows of each argument of `fit`. The first is the table."""
    shard = Shard(comm, np.array(sizes), np.flatnonzero(np.array(holders) == comm.rank))
    rows = shard.positions()
    own = {name: None if x is None else _safe_indexing(x, rows) for name, x in columns.items()}
    table = next(iter(own))
    return own | {table: ShardedInput(own[table], shard)}


def fit_on_workers(model, sizes, holders, X, y, sample_weight=None, groups=None, validation=None):
    """Fit on partitions of these sizes, each held by the worker of that rank."""

    def fit(comm):
        own = own_rows(comm, sizes, holders, X=X, y=y, sample_weight=sample_weight, groups=groups)
        if validation is not None:
            X_val, y_val = validation
            own |= own_rows(comm, [len(y_val)], [comm.size - 1], X_val=X_val, y_val=y_val)
        return deepcopy(model).fit(**own)

    return run_on_workers(max(holders) + 1, fit)[0]


def assert_same_model(fitted, other):
    """Assert that all that a file would hold of the two models is the same, to the last bit."""
    np.testing.assert_equal(model_to_state(fitted.model_), model_to_state(other.model_))
