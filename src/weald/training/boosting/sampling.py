"""Drawing the rows and the features of one tree."""

import math
from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import U32, Mask
from weald.runtime.compiling import kernel
from weald.runtime.streams import fork
from weald.training.boosting.restrictions import thin_out
from weald.training.boosting.state import Gradients


class Quota(NamedTuple):
    """Keep the `n_top` rows of largest gradient, and draw `n_drawn` of the others."""

    n_top: int
    n_drawn: int
    amplification: float  # Of the drawn rows' gradients.
    feature_share: float

    @classmethod
    def of(
        cls, n_rows: int, subsample: float, goss: tuple[float, float] | None, feature_share: float
    ) -> "Quota":
        if goss is None:
            return cls(0, max(round(subsample * n_rows), 1), 1.0, float(feature_share))
        n_top = min(round(goss[0] * n_rows), n_rows - 1)
        n_drawn = min(max(round(goss[1] * n_rows), 1), n_rows - n_top)
        return cls(n_top, n_drawn, (n_rows - n_top) / n_drawn, float(feature_share))


def draw(
    order: U32, usable: Mask, gradients: Gradients, quota: Quota, seed: int, tree_number: int
) -> int:
    """Put the sampled rows first in `order`, thin out `usable`, and return the tree's own seed.

    `gradients` covers the training rows, and `order` the validation rows too.
    """
    least, n_ties = math.inf, 0
    if quota.n_top:
        sizes = np.abs(gradients["g"])
        sizes.partition(-quota.n_top)
        least = float(sizes[-quota.n_top])
        n_ties = int(np.count_nonzero(sizes[-quota.n_top :] == least))
    return _draw(order, usable, gradients, quota, least, n_ties, seed, tree_number)


@kernel
def _draw(
    order: U32,
    usable: Mask,
    gradients: Gradients,
    quota: Quota,
    least: float,
    n_ties: int,
    seed: int,
    tree_number: int,
) -> int:
    """Selection sampling, in one pass that leaves both parts of `order` ascending."""
    seed = fork(seed, tree_number)
    if quota.feature_share < 1:
        thin_out(usable, quota.feature_share, len(usable), fork(seed, 1))
    for row in range(len(order)):
        order[row] = row
    n_wanted, n_left, row_seed = quota.n_drawn, len(gradients) - quota.n_top, fork(seed, 2)
    inside, outside = 0, quota.n_top + quota.n_drawn
    for row in range(len(gradients) if n_wanted < n_left else 0):
        size = abs(gradients[row].g)
        tied = (size == least) & (n_ties > 0)
        top = (size > least) | tied
        drawn = ((fork(row_seed, row) & 0xFFFFFFFF) * n_left >> 32 < n_wanted) & (not top)
        n_ties, n_left, n_wanted = n_ties - tied, n_left - 1 + top, n_wanted - drawn
        order[np.uint64(inside if top | drawn else outside)] = row
        inside, outside = inside + top + drawn, outside + 1 - top - drawn
        if quota.amplification != 1:
            factor = quota.amplification if drawn else 1.0
            gradients[row].g *= factor
            gradients[row].h *= factor
    return fork(seed, 0)
