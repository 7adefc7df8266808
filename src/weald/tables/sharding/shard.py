"""`Shard`: which rows of a distributed table one worker holds, and its communicator.

Whatever is learnt through a `Shard` depends on the whole table and its order of rows, and never on
which worker holds which rows. A "collective" function must be called by every worker, in the same
order.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from weald.runtime.arrays import I64, Array, Mask
from weald.runtime.communicator import LOCAL, Communicator
from weald.runtime.streams import stream

SAMPLE_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Shard:
    """One worker's part of a table that is cut into partitions of the given `sizes`.

    The worker holds the rows of its `local_partitions`, in order. A row's position is its number in
    the whole table.
    """

    comm: Communicator
    sizes: I64
    local_partitions: I64

    @classmethod
    def whole(cls, n_rows: int) -> Self:
        """Return the shard of a table that is all on this machine."""
        return cls(LOCAL, np.array([n_rows]), np.zeros(1, np.int64))

    @property
    def is_whole(self) -> bool:
        return self.comm is LOCAL

    @cached_property
    def n_rows(self) -> int:
        """The number of rows in the whole table."""
        return int(self.sizes.sum())

    def partitions(self) -> I64:
        """Return the partition of each local row."""
        return self.local_partitions.repeat(self.sizes[self.local_partitions])

    def positions(self) -> I64:
        """Return the position of each local row."""
        shifts = self._shifts[self.local_partitions].repeat(self.sizes[self.local_partitions])
        return np.arange(len(shifts)) + shifts

    def find(self, positions: I64) -> tuple[I64, I64]:
        """Return the indices of the `positions` that are local, and their local row numbers."""
        partition = self.sizes.cumsum().searchsorted(positions, side="right")
        local = np.flatnonzero(np.isin(partition, self.local_partitions))
        return local, positions[local] - self._shifts[partition[local]]

    def where(self, kept: Mask) -> Self:
        """Return this worker's shard of the table of the `kept` rows. Collective."""
        sizes = np.zeros_like(self.sizes)
        parts = np.split(kept, self.sizes[self.local_partitions].cumsum())[:-1]
        sizes[self.local_partitions] = list(map(np.count_nonzero, parts))
        return replace(self, sizes=self.comm.sum(sizes))

    def gather(self, positions: I64, take: Callable[[I64], Array]) -> Array:
        """Return, on every worker, the values at these positions of the table. Collective.

        `take` returns the values of some local rows.
        """
        if self.is_whole:
            return take(positions)
        local, rows = self.find(positions)
        indices, values = zip(*self.comm.allgather((local, take(rows))), strict=True)
        return np.asarray(np.concatenate(values)[np.concatenate(indices).argsort()])

    @cached_property
    def sample_positions(self) -> I64:
        """The positions of a fixed sample of rows for quantiles: all rows of a small table."""
        if self.n_rows <= SAMPLE_ROWS:
            return np.arange(self.n_rows)
        return np.sort(stream(0).choice(self.n_rows, SAMPLE_ROWS, replace=False))

    def sample(self, values: Array) -> Array:
        """Return the values at `sample_positions`, plus any extremes they may lack. Collective."""
        sample = self.gather(self.sample_positions, values.__getitem__)
        if len(sample) == self.n_rows:
            return sample
        return np.concatenate([sample, self.extremes(values)])

    def extremes(self, values: Array) -> Array:
        """Return the minimum and the maximum of the values over all workers. Collective."""
        local = np.array([values.min(axis=0), values.max(axis=0)]) if len(values) else values
        ends = self.comm.concatenate(local)
        return np.array([ends.min(axis=0), ends.max(axis=0)])

    @cached_property
    def _shifts(self) -> I64:
        """For each local partition, the number of earlier rows that other workers hold."""
        absent = self.sizes.copy()
        absent[self.local_partitions] = 0
        return absent.cumsum()


class ShardedInput(NamedTuple):
    """What a worker passes as X to `fit` when it holds some of the rows."""

    data: Any
    shard: Shard


class ReplicatedInput(NamedTuple):
    """What a worker passes as X to `fit` when every worker holds all the rows."""

    data: Any
    comm: Communicator
