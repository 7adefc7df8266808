"""`HoldOutPlan`: draws the validation splits and folds for early stopping and calibration."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from weald.runtime.arrays import I64, Array, Mask
from weald.tables.holdout.random_splits import assign_folds, hold_out, keep_every_class
from weald.tables.sharding.shard import Shard

_MAX_BUCKETS = 2**17 - 1  # A prime, so that no usual period in the rows keeps step with it.


@dataclass(frozen=True, eq=False)
class HoldOutPlan:
    """Draws hold-outs that keep `groups` whole and the classes in `strata` in proportion.

    No class is ever held out entirely. On a cluster no worker knows all the strata, so there the
    proportions are left to chance, and every method that draws is collective.
    """

    shard: Shard
    strata: Array | None = None
    groups: I64 | None = None

    @classmethod
    def of_groups(cls, n_rows: int, groups: I64 | None) -> Self:
        """Return the plan for rows in memory that have no classes."""
        return cls(Shard.whole(n_rows), None, groups)

    def count_groups(self) -> int:
        """Return the number of groups. Without `groups`, each row is its own group."""
        if self.groups is None:
            return self.shard.n_rows
        return len(np.unique(self.shard.comm.concatenate(np.unique(self.groups))))

    def take(self, rows: Array) -> Self:
        """Return the plan for some of the rows of a table in memory."""
        strata, groups = (None if x is None else x[rows] for x in (self.strata, self.groups))
        return type(self)(Shard.whole(len(rows)), strata, groups)

    def split(self, fraction: float, rng: np.random.Generator) -> Mask:
        """Return a mask that holds out about this fraction of the rows, if any can be spared."""
        if self.shard.is_whole:
            return hold_out(self.shard.n_rows, fraction, rng, self.strata, self.groups)
        n_buckets, bucket = self._buckets()
        return self._keep_every_class(hold_out(n_buckets, fraction, rng)[bucket])

    def folds(self, n_folds: int, rng: np.random.Generator) -> list[Mask]:
        """Return each fold's hold-out mask. Too few rows, groups or classes give fewer folds."""
        n_folds = min(n_folds, self.shard.n_rows)
        if self.shard.is_whole:
            numbers = assign_folds(self.shard.n_rows, n_folds, rng, self.strata, self.groups)
        else:
            numbers = self.unstratified_folds(n_folds, rng)
        masks = [self._keep_every_class(numbers == fold) for fold in range(n_folds)]
        sizes = self.shard.comm.sum(np.array(list(map(np.count_nonzero, masks))))
        return [x for x, size in zip(masks, sizes, strict=True) if 0 < size < self.shard.n_rows]

    def unstratified_folds(self, n_folds: int, rng: np.random.Generator) -> Array:
        """Return each row's fold, drawn in the same way on one machine and on a cluster."""
        n_buckets, bucket = self._buckets()
        return np.asarray(assign_folds(n_buckets, n_folds, rng)[bucket])

    def _buckets(self) -> tuple[int, I64]:
        """Return a number of buckets, and each row's: that of its group, or of its position.

        Workers draw for buckets and not for rows, since all rows may not fit in one's memory.
        """
        shard = self.shard
        if self.groups is None:
            return min(shard.n_rows, _MAX_BUCKETS), shard.positions() % _MAX_BUCKETS
        n_groups = int(shard.comm.max(self.groups.max(initial=0))) + 1
        return min(n_groups, _MAX_BUCKETS), self.groups % _MAX_BUCKETS

    def _keep_every_class(self, held_out: Mask) -> Mask:
        return keep_every_class(held_out, self.strata, self.groups, self.shard.comm)
