"""Sample orders of the columns quickly, for a member whose first layer is affine.

When one column takes the row's value, that layer's sums change by a few of its matrix's rows.
"""

from collections.abc import Callable

import numpy as np

from weald.models.member import FirstLayer
from weald.runtime.arrays import F64, I64, F64x2, F64x3, I64x2
from weald.runtime.compiling import kernel
from weald.tables.features.feature_map import FeatureMap

_BLOCK_VALUES = 2**17


class OrderSampler:
    """Finds what each column adds to `link` of the member's sums, when columns join in an order.

    A feature of several columns is a player of its own, whose value they share.
    """

    def __init__(
        self, layer: FirstLayer, feature_map: FeatureMap, link: Callable[[F64x2], F64x2]
    ) -> None:
        self.layer, self.link = layer, link
        players, player = np.unique(feature_map.players[layer.feature], return_inverse=True)
        self.inputs = np.argsort(player, kind="stable")
        self.starts = np.searchsorted(player[self.inputs], np.arange(len(players) + 1))
        self.columns, self.shares = feature_map.shares_of(players)
        self.n_players = len(players)
        self.block_rows = max(_BLOCK_VALUES // max(len(players) * layer.matrix.shape[1], 1), 8)

    def marginals(self, inputs: F64x2, other: F64, order: I64) -> F64x3:
        """Return each row's gains from a background row's inputs on, (n_rows, len(columns), k)."""
        matrix, n = self.layer.matrix, len(inputs)
        sums, steps = (
            np.empty((1 + n * len(order), matrix.shape[1])),
            np.empty((n * len(order), 2), np.int64),
        )
        sums[0] = matrix[0] + np.einsum("i,ih->h", other, matrix[1:])
        count = _accumulate(inputs - other, matrix, self.inputs, self.starts, order, sums, steps)
        outputs, (rows, players) = self.link(self.layer.finish(sums[: 1 + count])), steps[:count].T
        before = np.arange(count) * (np.diff(rows, prepend=-1) == 0)
        gains = np.zeros((n, self.n_players, outputs.shape[1]))
        gains[rows, players] = outputs[1:] - outputs[before]
        return gains if self.shares is None else np.einsum("rpk,pc->rck", gains, self.shares)


@kernel
def _accumulate(
    changes: F64x2, matrix: F64x2, inputs: I64, starts: I64, order: I64, sums: F64x2, steps: I64x2
) -> int:
    """Write the sums after each player that changes anything, and return the number of those.

    Each row starts from `sums[0]`. Player p has `inputs[starts[p]:starts[p + 1]]`. Step s has its
    sums in `sums[1 + s]`, and its row and player in `steps[s]`.
    """
    count = 0
    for row in range(len(changes)):
        last = 0
        for player in order:
            for i in inputs[starts[player] : starts[player + 1]]:
                change, terms, before, after = (
                    changes[row, i],
                    matrix[1 + i],
                    sums[last],
                    sums[1 + count],
                )
                if change == 0:
                    continue
                if last <= count:
                    for k in range(len(terms)):
                        after[k] = before[k] + change * terms[k]
                else:
                    for k in range(len(terms)):
                        after[k] += change * terms[k]
                last = 1 + count
            if last > count:
                steps[count, 0], steps[count, 1] = row, player
                count += 1
    return count
