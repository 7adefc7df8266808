"""Which rows of a table are here, when peers hold the others.

What is learnt through a `Shard` depends on the whole table and its order of rows, and never on
who holds which. A method that says "together" must be called by all the peers.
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
    """The table is cut into partitions of these `sizes`. Those that are `local_partitions` are here, in order.

    A row's position is its number in the whole table.
    """

    comm: Communicator
    sizes: I64
    local_partitions: I64

    @classmethod
    def whole(cls, n_rows: int) -> Self:
        return cls(LOCAL, np.array([n_rows]), np.zeros(1, np.int64))

    @property
    def is_whole(self) -> bool:
        return self.comm is LOCAL

    @cached_property
    def n_rows(self) -> int:
        """Those of the whole table."""
        return int(self.sizes.sum())

    def partitions(self) -> I64:
        """Return the partition of each row here."""
        return self.local_partitions.repeat(self.sizes[self.local_partitions])

    def positions(self) -> I64:
        """Return the position of each row here."""
        shifts = self._shifts[self.local_partitions].repeat(self.sizes[self.local_partitions])
        return np.arange(len(shifts)) + shifts

    def find(self, positions: I64) -> tuple[I64, I64]:
        """Return which of these positions are here, and as which rows."""
        partition = self.sizes.cumsum().searchsorted(positions, side="right")
        here = np.flatnonzero(np.isin(partition, self.local_partitions))
        return here, positions[here] - self._shifts[partition[here]]

    def where(self, kept: Mask) -> Self:
        """Return, together, the share in the table of the rows that are kept."""
        sizes = np.zeros_like(self.sizes)
        parts = np.split(kept, self.sizes[self.local_partitions].cumsum())[:-1]
        sizes[self.local_partitions] = list(map(np.count_nonzero, parts))
        return replace(self, sizes=self.comm.sum(sizes))

    def gather(self, positions: I64, take: Callable[[I64], Array]) -> Array:
        """Return, together, what `take` finds in the rows at these positions, wherever they are."""
        if self.is_whole:
            return take(positions)
        here, rows = self.find(positions)
        places, found = map(
            np.concatenate, zip(*self.comm.allgather((here, take(rows))), strict=True)
        )
        return np.asarray(found[places.argsort()])

    @cached_property
    def sample_positions(self) -> I64:
        """The positions of enough rows to take quantiles from: all, unless they are many."""
        if self.n_rows <= SAMPLE_ROWS:
            return np.arange(self.n_rows)
        return np.sort(stream(0).choice(self.n_rows, SAMPLE_ROWS, replace=False))

    def sample(self, values: Array) -> Array:
        """Return, together, the values of the `sample_positions` rows, and any extremes they may lack."""
        some = self.gather(self.sample_positions, values.__getitem__)
        return some if len(some) == self.n_rows else np.concatenate([some, self.extremes(values)])

    def extremes(self, values: Array) -> Array:
        """Return, together, the least and the greatest of the rows' values."""
        own = np.array([values.min(axis=0), values.max(axis=0)]) if len(values) else values
        ends = self.comm.concatenate(own)
        return np.array([ends.min(axis=0), ends.max(axis=0)])

    @cached_property
    def _shifts(self) -> I64:
        """For a partition that is held, how many rows before it are not."""
        absent = self.sizes.copy()
        absent[self.local_partitions] = 0
        return absent.cumsum()


class ShardedInput(NamedTuple):
    """The X of a peer that holds some of the rows."""

    data: Any
    shard: Shard


class ReplicatedInput(NamedTuple):
    """The X of a peer that holds all the rows, as the others do."""

    data: Any
    comm: Communicator
