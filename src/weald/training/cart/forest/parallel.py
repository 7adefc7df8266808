"""Growing many trees, one to a thread."""

import itertools
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from weald.runtime.arrays import Mask
from weald.runtime.communicator import Communicator
from weald.runtime.progress import ProgressFn
from weald.runtime.streams import stream
from weald.runtime.threads import StopSignal, run_interruptibly, run_on_threads
from weald.training.cart.data.dataset import Dataset
from weald.training.cart.forest.bags import Bags, draw_columns
from weald.training.cart.forest.collector import Collector, Grove, join_groves
from weald.training.cart.forest.sample_weights import (
    least_leaf_share,
    needs_least_weight,
    weigh_rows,
)
from weald.training.cart.settings import TREE_STREAM, Sampling, TreeSettings
from weald.training.cart.tree.grower import Cancelled, Grower

_LARGE = 2**19  # Of rows times columns. One node of a larger table can hold up Ctrl-C.


class Bed(NamedTuple):
    """Trees to grow without the `held` rows, and to join to any `earlier` ones.

    A tree's number decides its random streams.
    """

    numbers: range
    held: Mask | None = None
    earlier: Grove | None = None


def plant(
    data: Dataset,
    settings: TreeSettings,
    alpha: float,
    sampling: Sampling,
    bags: Bags,
    beds: Sequence[Bed],
    report: ProgressFn,
    phase: str = "Fitting",
) -> list[Grove]:
    """Return a grove for each bed."""
    task, done = data.task, itertools.count(1)
    cancelled, all_taken = StopSignal(), threading.Event()
    collectors = [Collector(bed.numbers, bed.earlier) for bed in beds]
    listed = [(bed, c, t) for bed, c in zip(beds, collectors, strict=True) for t in bed.numbers]
    jobs = iter(listed)  # The threads share it, and so take the trees nearly in order.
    limits_leaves = needs_least_weight(data, settings, sampling)

    def grow(grower: Grower, bed: Bed, collector: Collector, t: int) -> None:
        columns = draw_columns(sampling, task.schema.n_columns, task.seed, t)
        seed = int(stream(task.seed, TREE_STREAM, t).integers(2**63))
        weights, own = weigh_rows(data, sampling, bags, t, bed.held), settings
        if limits_leaves:
            least = least_leaf_share(data.examples.y, weights)
            own = replace(own, min_weight_fraction_leaf=max(own.min_weight_fraction_leaf, least))
        collector.add(t, grower.grow(own, alpha, weights, columns, seed))
        report(phase, next(done), len(listed), "")

    def work(worker: int) -> None:
        grower = Grower(data, cancelled)
        try:
            for job in jobs:
                grow(grower, *job)
            all_taken.set()
        except Cancelled:
            return
        except BaseException:
            cancelled.set()  # The other threads' trees may have minutes to go.
            raise

    def dismiss() -> None:
        if not all_taken.is_set():  # Ctrl-C came before this thread began to grow.
            cancelled.set()

    grow_all = partial(run_on_threads, work, min(task.n_threads, len(listed)), dismiss)
    try:
        if len(data.order) * task.schema.n_columns > _LARGE:
            run_interruptibly(grow_all, cancelled)
        else:
            grow_all()
    finally:
        cancelled.set()
    return [collector.result() for collector in collectors]


def plant_together(
    comm: Communicator, beds: list[Bed], plant_own: Callable[[list[Bed]], list[Grove]]
) -> list[Grove]:
    """Let each peer grow a stretch of every bed. Only the first gets the groves, and goes on."""
    own = {}
    for b, (numbers, held, earlier) in enumerate(beds):
        start, stop = (len(numbers) * (comm.rank + k) // comm.size for k in range(2))
        bed = Bed(numbers[start:stop], held, None if comm.rank else earlier)
        if bed.numbers or bed.earlier:
            own[b] = bed
    parts = comm.gather(dict(zip(own, plant_own(list(own.values())), strict=True)))
    return [join_groves([part[b] for part in parts if b in part]) for b in range(len(beds))]
