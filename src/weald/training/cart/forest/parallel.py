"""Growing a forest's trees in parallel: one tree to a thread, and a range of trees to a worker."""

import itertools
import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from weald.runtime.arrays import Mask
from weald.runtime.communicator import Communicator
from weald.runtime.progress import ProgressFn
from weald.runtime.streams import stream
from weald.runtime.threads import StopSignal, run_interruptibly, run_on_threads
from weald.training.cart.data.dataset import Dataset
from weald.training.cart.forest.bags import Bags, draw_columns
from weald.training.cart.forest.collector import Collector, concatenate
from weald.training.cart.forest.sample_weights import min_leaf_fraction, tree_weights
from weald.training.cart.settings import TREE_STREAM, Sampling
from weald.training.cart.tree.assembly import GrownTrees
from weald.training.cart.tree.grower import Cancelled, Grower

_LARGE_TABLE = 2**19  # In rows times columns. One node of a larger table can hold up Ctrl-C.


class TreeBatch(NamedTuple):
    """Trees to grow without the `held_out` rows, and to append to any `earlier` ones.

    A tree's number decides its random streams.
    """

    numbers: range
    held_out: Mask | None = None
    earlier: GrownTrees | None = None


def grow_trees(
    data: Dataset,
    alpha: float,
    sampling: Sampling,
    bags: Bags,
    batches: list[TreeBatch],
    report: ProgressFn,
    phase: str = "Fitting",
) -> list[GrownTrees]:
    """Grow and prune the trees of all the batches on one pool of threads. Return them by batch."""
    task, done = data.task, itertools.count(1)
    cancelled, all_taken = StopSignal(), threading.Event()
    collectors = [Collector(batch.numbers, batch.earlier) for batch in batches]
    jobs = [(b, t) for b, batch in enumerate(batches) for t in batch.numbers]
    queue = iter(jobs)  # All threads read it, and so take the trees nearly in order.

    def work(thread: int) -> None:
        grower = Grower(data, cancelled)
        try:
            for b, t in queue:
                columns = draw_columns(sampling, task.schema.n_columns, task.seed, t)
                seed = int(stream(task.seed, TREE_STREAM, t).integers(2**63))
                weights = tree_weights(data, sampling, bags, t, batches[b].held_out)
                fraction = min_leaf_fraction(data, sampling, weights)
                collectors[b].add(t, grower.grow(weights, columns, fraction, alpha, seed))
                report(phase, next(done), len(jobs), "")
            all_taken.set()
        except Cancelled:
            return
        except BaseException:
            cancelled.set()  # The other threads' trees may have minutes to go.
            raise

    def cancel_if_unfinished() -> None:
        if not all_taken.is_set():  # Ctrl-C came before this thread began to grow.
            cancelled.set()

    grow_all = partial(run_on_threads, work, min(task.n_threads, len(jobs)), cancel_if_unfinished)
    try:
        if len(data.order) * task.schema.n_columns > _LARGE_TABLE:
            run_interruptibly(grow_all, cancelled)
        else:
            grow_all()
    finally:
        cancelled.set()
    return [collector.result() for collector in collectors]


def grow_across_workers(
    comm: Communicator, batches: list[TreeBatch], grow: Callable[..., list[GrownTrees]]
) -> list[GrownTrees]:
    """Let each worker `grow` a range of every batch. Only the first gets the trees, and goes on."""
    own = {}
    for b, (numbers, held_out, earlier) in enumerate(batches):
        start, stop = (len(numbers) * (comm.rank + k) // comm.size for k in range(2))
        batch = TreeBatch(numbers[start:stop], held_out, None if comm.rank else earlier)
        if batch.numbers or batch.earlier:
            own[b] = batch
    parts = comm.gather(dict(zip(own, grow(list(own.values())), strict=True)))
    return [concatenate([part[b] for part in parts if b in part]) for b in range(len(batches))]
