"""Growing many trees, one to a thread."""

import itertools
import threading
from collections.abc import Sequence
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F64, Mask
from weald.runtime.progress import Report
from weald.runtime.streams import stream
from weald.runtime.threads import parallel_map
from weald.tables.weights import weigh_classes
from weald.training.cart.bags import TREE_STREAM, Bags, draw_columns
from weald.training.cart.dataset import Dataset
from weald.training.cart.grove import Grove
from weald.training.cart.grower import Cancelled, Grower
from weald.training.cart.settings import Sampling, Settings


class Seedling(NamedTuple):
    """A tree to grow. Its number decides its random streams. It must not see the `held` rows."""

    number: int
    held: Mask | None = None


def plant(
    data: Dataset,
    settings: Settings,
    alpha: float,
    sampling: Sampling,
    bags: Bags,
    seedlings: Sequence[Seedling],
    report: Report,
    phase: str = "Fitting",
) -> list[Grove]:
    task, cancelled, done = data.task, threading.Event(), itertools.count(1)
    growers: SimpleQueue[Grower] = SimpleQueue()
    for _ in range(min(task.n_threads, len(seedlings))):
        growers.put(Grower(data, cancelled))

    def grow(seedling: Seedling) -> Grove | None:
        grower = growers.get()
        try:
            columns = draw_columns(sampling, task.schema.n_columns, task.seed, seedling.number)
            seed = int(stream(task.seed, TREE_STREAM, seedling.number).integers(2**63))
            grove = grower.grow(
                settings, alpha, _weigh(data, sampling, bags, seedling), columns, seed
            )
        except Cancelled:
            return None
        except BaseException:
            cancelled.set()  # The other threads' trees may have minutes to go.
            raise
        finally:
            growers.put(grower)
        report(phase, next(done), len(seedlings), "")
        return grove

    try:
        return [grove for grove in parallel_map(grow, seedlings, task.n_threads) if grove]
    finally:
        cancelled.set()


def _weigh(data: Dataset, sampling: Sampling, bags: Bags, seedling: Seedling) -> F64:
    counts = bags.counts(seedling.number).astype(np.float64)
    if seedling.held is not None:
        counts[seedling.held] = 0
        counts = counts if counts.any() else 1.0 - seedling.held
    if sampling.balanced:
        balanced = weigh_classes("balanced", data.task.target, data.examples.y, counts)
        assert balanced is not None
        counts = balanced
    return counts * data.weights
