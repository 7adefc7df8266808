"""Sampling each tree's rows (`subsample` or GOSS) and features (`colsample_bytree`).

Each partition of the table has its own quota and random stream, so the sample does not depend on
which worker holds the partition.
"""

from typing import Annotated, TypeAlias

import numpy as np

from weald.runtime.arrays import U32, Array, Layout, Mask
from weald.runtime.compiling import kernel
from weald.runtime.streams import derive_seed
from weald.tables.sharding.shard import Shard
from weald.training.boosting.records import Gradients
from weald.training.boosting.settings import BoosterSettings
from weald.training.boosting.splits.feature_mask import sample_features

QUOTA = np.dtype(  # How many rows to sample from one partition.
    [
        ("partition", np.int64),
        ("start", np.int64),  # The partition's rows, among this worker's.
        ("stop", np.int64),
        ("n_top", np.int64),  # Keep this many rows of largest gradient,
        ("n_drawn", np.int64),  # and draw this many of the others,
        ("amplification", np.float64),  # whose gradients are multiplied by this.
        ("threshold", np.float64),  # The least |g| among the rows kept,
        ("n_ties", np.int64),  # and how many rows with just that |g| are kept.
    ]
)

Quotas: TypeAlias = Annotated[Array, Layout(QUOTA)]


class Sampler:
    """Draws each tree's sample: `n_sampled` rows on this worker, and `n_all_sampled` in all.

    With `gaps`, it draws among the other training rows alone, and making it is collective.
    """

    def __init__(self, shard: Shard, settings: BoosterSettings, gaps: Mask | None = None) -> None:
        self.rows = None if gaps is None else np.flatnonzero(~gaps)
        shard = shard if gaps is None else shard.where(~gaps)
        n_rows, goss = shard.sizes, settings.goss
        top, drawn = goss or (0, settings.subsample)
        n_top = np.minimum(np.rint(top * n_rows), np.maximum(n_rows - 1, 0))
        n_drawn = np.minimum(np.maximum(np.rint(drawn * n_rows), 1), n_rows - n_top)
        factors = (n_rows - n_top) / np.maximum(n_drawn, 1) if goss else np.ones(len(n_rows))
        local, self.feature_fraction = shard.local_partitions, float(settings.colsample_bytree)
        self.quotas = quotas = np.zeros(len(local), QUOTA)
        quotas["partition"], quotas["stop"] = local, n_rows[local].cumsum()
        quotas["start"], quotas["threshold"] = quotas["stop"] - n_rows[local], np.inf
        quotas["n_top"], quotas["n_drawn"] = n_top[local], n_drawn[local]
        quotas["amplification"] = factors[local]
        self.n_sampled = int((n_top + n_drawn)[local].sum())
        self.n_all_sampled = int((n_top + n_drawn).sum())
        self.with_top = [quota for quota in quotas if quota["n_top"]]

    def draw(self, order: U32, by_tree: Mask, gradients: Gradients, seed: int, number: int) -> int:
        """Put the sampled rows first in `order`, sample the features, and return the tree's seed.

        `gradients` covers the training rows, and `order` the validation rows too. `by_tree` is
        the mask of features to sample from, in place. `number` counts the model's trees.
        """
        if self.rows is None:
            return self._draw_all(order, by_tree, gradients, seed, number)
        own, is_left_out = gradients[self.rows], np.ones(len(order), bool)
        seed = self._draw_all(order[: len(own)], by_tree, own, seed, number)
        gradients[self.rows], is_left_out[self.rows[order[: self.n_sampled]]] = own, False
        order[:] = is_left_out.argsort(kind="stable")
        return seed

    def _draw_all(
        self, order: U32, by_tree: Mask, gradients: Gradients, seed: int, number: int
    ) -> int:
        for quota in self.with_top:
            g, n_top = np.abs(gradients["g"][quota["start"] : quota["stop"]]), quota["n_top"]
            g.partition(-n_top)
            quota["threshold"] = g[-n_top]
            quota["n_ties"] = np.count_nonzero(g[-n_top:] == g[-n_top])
        sample = self.quotas, self.n_sampled, self.feature_fraction
        return _draw(order, by_tree, gradients, *sample, seed, number)


@kernel
def _draw(
    order: U32,
    by_tree: Mask,
    gradients: Gradients,
    quotas: Quotas,
    n_sampled: int,
    feature_fraction: float,
    seed: int,
    tree_number: int,
) -> int:
    """Draw by selection sampling, in one pass that leaves both parts of `order` ascending."""
    seed = derive_seed(seed, tree_number)
    if feature_fraction < 1:
        sample_features(by_tree, feature_fraction, len(by_tree), derive_seed(seed, 1))
    for row in range(len(order)):
        order[row] = row
    inside, outside = 0, n_sampled
    for k in range(len(quotas) if n_sampled < len(gradients) else 0):
        quota = quotas[k]
        start, threshold, n_ties = quota.start, quota.threshold, quota.n_ties
        n_wanted, n_left = quota.n_drawn, quota.stop - start - quota.n_top
        row_seed, amplification = derive_seed(seed, 2 + quota.partition), quota.amplification
        has_goss = quota.n_top > 0 or amplification != 1
        for row in range(start, start if has_goss else quota.stop):
            drawn = (derive_seed(row_seed, row - start) & 0xFFFFFFFF) * n_left >> 32 < n_wanted
            order[np.uint64(inside if drawn else outside)] = row
            n_left, n_wanted = n_left - 1, n_wanted - drawn
            inside, outside = inside + drawn, outside + 1 - drawn
        for row in range(start, quota.stop if has_goss else start):
            pair = gradients[np.uint64(row)]
            tied = (abs(pair.g) == threshold) & (n_ties > 0)
            top = (abs(pair.g) > threshold) | tied
            random = derive_seed(row_seed, row - start) & 0xFFFFFFFF
            drawn = (random * n_left >> 32 < n_wanted) & (not top)
            n_ties, n_left, n_wanted = n_ties - tied, n_left - 1 + top, n_wanted - drawn
            order[np.uint64(inside if top | drawn else outside)] = row
            inside, outside = inside + top + drawn, outside + 1 - top - drawn
            pair.g *= amplification if drawn else 1.0
            pair.h *= amplification if drawn else 1.0
    return derive_seed(seed, 0)
