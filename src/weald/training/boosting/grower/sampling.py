"""Drawing the rows and the features of one tree.

Each partition of the table has its own quota and stream, so it does not matter who holds it.
"""

from typing import Annotated, TypeAlias

import numpy as np

from weald.runtime.arrays import U32, Array, Layout, Mask
from weald.runtime.compiling import kernel
from weald.runtime.streams import derive_seed
from weald.tables.sharding.shard import Shard
from weald.training.boosting.splits.feature_mask import thin_out
from weald.training.boosting.state import Gradients

QUOTA = np.dtype(
    [
        ("partition", np.int64),
        ("start", np.int64),  # Its rows, among those here.
        ("stop", np.int64),
        ("n_top", np.int64),  # Keep so many rows of largest gradient,
        ("n_drawn", np.int64),  # and draw so many of the others,
        ("amplification", np.float64),  # whose gradients are multiplied by this.
        ("least", np.float64),  # The least size of a gradient that is kept,
        ("n_ties", np.int64),  # and how many of that size are.
    ]
)

Quotas: TypeAlias = Annotated[Array, Layout(QUOTA)]


class Sampler:
    """Each tree gets `n_sampled` of the rows that are here, and `n_all_sampled` of all."""

    def __init__(
        self, shard: Shard, subsample: float, goss: tuple[float, float] | None, feature_share: float
    ) -> None:
        n_rows, (top, drawn) = shard.sizes, goss or (0, subsample)
        n_top = np.minimum(np.rint(top * n_rows), np.maximum(n_rows - 1, 0))
        n_drawn = np.minimum(np.maximum(np.rint(drawn * n_rows), 1), n_rows - n_top)
        factors = (n_rows - n_top) / np.maximum(n_drawn, 1) if goss else np.ones(len(n_rows))
        held, self.feature_share = shard.local_partitions, float(feature_share)
        self.quotas = quotas = np.zeros(len(held), QUOTA)
        quotas["partition"], quotas["stop"] = held, n_rows[held].cumsum()
        quotas["start"], quotas["least"] = quotas["stop"] - n_rows[held], np.inf
        quotas["n_top"], quotas["n_drawn"] = n_top[held], n_drawn[held]
        quotas["amplification"] = factors[held]
        self.n_sampled = int((n_top + n_drawn)[held].sum())
        self.n_all_sampled = int((n_top + n_drawn).sum())
        self.with_top = [quota for quota in quotas if quota["n_top"]]

    def draw(self, order: U32, usable: Mask, gradients: Gradients, seed: int, number: int) -> int:
        """Put the sampled rows first in `order`, thin out `usable`, and return the tree's seed.

        `gradients` covers the training rows, and `order` the validation rows too.
        """
        for quota in self.with_top:
            sizes, n_top = np.abs(gradients["g"][quota["start"] : quota["stop"]]), quota["n_top"]
            sizes.partition(-n_top)
            quota["least"] = sizes[-n_top]
            quota["n_ties"] = np.count_nonzero(sizes[-n_top:] == sizes[-n_top])
        return _draw(
            order, usable, gradients, self.quotas, self.n_sampled, self.feature_share, seed, number
        )


@kernel
def _draw(
    order: U32,
    usable: Mask,
    gradients: Gradients,
    quotas: Quotas,
    n_sampled: int,
    feature_share: float,
    seed: int,
    tree_number: int,
) -> int:
    """Selection sampling, in one pass that leaves both parts of `order` ascending."""
    seed = derive_seed(seed, tree_number)
    if feature_share < 1:
        thin_out(usable, feature_share, len(usable), derive_seed(seed, 1))
    for row in range(len(order)):
        order[row] = row
    inside, outside = 0, n_sampled
    for k in range(len(quotas) if n_sampled < len(gradients) else 0):
        quota = quotas[k]
        start, least, n_ties, amplification = (
            quota.start, quota.least, quota.n_ties, quota.amplification
        )  # fmt: skip
        n_wanted, n_left = quota.n_drawn, quota.stop - start - quota.n_top
        row_seed = derive_seed(seed, 2 + quota.partition)
        for row in range(start, quota.stop):
            pair = gradients[np.uint64(row)]
            tied = (abs(pair.g) == least) & (n_ties > 0)
            top = (abs(pair.g) > least) | tied
            lot = derive_seed(row_seed, row - start) & 0xFFFFFFFF
            drawn = (lot * n_left >> 32 < n_wanted) & (not top)
            n_ties, n_left, n_wanted = n_ties - tied, n_left - 1 + top, n_wanted - drawn
            order[np.uint64(inside if top | drawn else outside)] = row
            inside, outside = inside + top + drawn, outside + 1 - top - drawn
            if amplification != 1:
                pair.g *= amplification if drawn else 1.0
                pair.h *= amplification if drawn else 1.0
    return derive_seed(seed, 0)
