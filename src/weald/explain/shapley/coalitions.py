"""Shapley values of any function, by asking it about mixtures of a row and a background row.

The two play a game of their own, among only the columns in which they differ. A design says
which coalitions of those to evaluate, and how to weigh the answers into values.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import beta

from weald.runtime.arrays import Array, F64x2, Mask, Maskx2
from weald.runtime.streams import stream
from weald.runtime.threads import blocks

MOST_ENUMERATED = 8
"""By default, all games are played out in full if no more columns than this matter."""

ORDERS = 256
"""Otherwise they take so many orders of the players, over all background rows."""

_BLOCK_VALUES = 2**21
_BLOCK_POINTS = 2**13


class Design(NamedTuple):
    coalitions: Maskx2  # (n_coalitions, d): where the row's own value stands.
    weights: Any  # Sparse, (d or d * d, n_coalitions). Of pairs, whole values are on the diagonal.


class Games:
    """Among the columns that `matter` to `answer`, a function of points on this thread.

    Attributes:
        were_exact: whether every game so far was played out in full.
    """

    def __init__(
        self,
        answer: Callable[[F64x2], F64x2],
        matter: Mask,
        background: F64x2,
        n_orders: int | None,
        pairs: bool,
        seed: int,
    ) -> None:
        self.answer, self.matter, self.background = answer, matter, background
        self.pairs, self.seed, self.were_exact = pairs, seed, True
        self._n_draws = -(-(n_orders or ORDERS) // (2 * len(background)))
        self._always_enumerated = not n_orders and matter.sum() <= MOST_ENUMERATED
        self.base = answer(background)

    def play(self, rows: F64x2, b: int) -> Array:
        """Return the rows' values against background row b, (n_rows, [p,] p, n_outputs)."""
        other, p, k = self.background[b], rows.shape[1], self.base.shape[1]
        differs = self.matter & (rows != other) & ~(np.isnan(rows) & np.isnan(other))
        values, sizes = np.zeros((len(rows), *[p] * (1 + self.pairs), k)), differs.sum(axis=1)
        for d in np.unique(sizes[sizes > 0]).tolist():
            design, alike = self._design(d, b), np.flatnonzero(sizes == d)
            for part in blocks(len(alike), max(_most_points(p) // len(design.coalitions), 1)):
                some = alike[part]
                players = np.nonzero(differs[some])[1].reshape(-1, d)
                answers = self._ask(rows[some], other, players, design.coalitions) - self.base[b]
                found = design.weights @ answers.reshape(len(answers), -1)
                found = np.moveaxis(found.reshape(*[d] * (1 + self.pairs), -1, k), -2, 0)
                if self.pairs:
                    values[some[:, None, None], players[:, :, None], players[:, None]] = found
                else:
                    values[some[:, None], players] = found
        return values

    def _ask(self, rows: F64x2, other: Array, players: Array, coalitions: Maskx2) -> Array:
        """Return the answers for each row's coalitions of players, (n_coalitions, n_rows, k)."""
        answers = []
        for some in blocks(len(coalitions), max(_most_points(len(other)) // len(rows), 1)):
            is_own = np.zeros((some.stop - some.start, *rows.shape), bool)
            is_own[:, np.arange(len(rows))[:, None], players] = coalitions[some, None]
            answers.append(self.answer(np.where(is_own, rows, other).reshape(-1, len(other))))
        return np.concatenate(answers).reshape(len(coalitions), len(rows), -1)

    def _design(self, d: int, b: int) -> Design:
        cost = 2 * self._n_draws * (d + self.pairs * d * (d + 1) // 2)
        if self._always_enumerated or 2**d <= cost:
            return _enumerated(d, self.pairs)
        self.were_exact = False
        design = _paired_orders(d, self._n_draws, stream(self.seed, b, d))
        return (
            _with_pairs(design, self._n_draws, stream(self.seed, b, d, 1)) if self.pairs else design
        )


def _most_points(n_columns: int) -> int:
    return max(min(_BLOCK_VALUES // n_columns, _BLOCK_POINTS), 1)


@functools.lru_cache(16)
def _enumerated(d: int, pairs: bool) -> Design:
    """A coalition counts for or against each player, or pair, by how many others are in it."""
    coalitions = (np.arange(1, 2**d)[:, None] >> np.arange(d) & 1).astype(bool)
    signs, others = np.where(coalitions, 1.0, -1.0), coalitions.sum(axis=1)[:, None] - coalitions
    weights = signs * beta(others + 1, d - others)
    if pairs:
        rest = (others[:, :, None] - coalitions[:, None]).clip(0, max(d - 2, 0))
        both = signs[:, :, None] * signs[:, None] * beta(rest + 1, max(d - 1, 1) - rest) / 2
        weights = np.where(np.eye(d, dtype=bool), weights[:, None], both)
    return Design(coalitions, sparse.csr_array(weights.reshape(len(coalitions), -1).T))


def _paired_orders(d: int, n_draws: int, rng: np.random.Generator) -> Design:
    """Players join in a random order and in its reverse, which is exact for effects of two.

    Each order's steps add up to the whole difference, and so do the values.
    """
    orders = rng.permuted(np.tile(np.arange(d), (n_draws, 1)), axis=1)
    orders = np.concatenate([orders, orders[:, ::-1]])
    on_the_way = orders.argsort(axis=1)[:, None] <= np.arange(d - 1)[:, None]
    coalitions = np.concatenate([on_the_way.reshape(-1, d), np.ones((1, d), bool)])
    identity = sparse.eye_array(d, format="csc")
    steps = identity[:, orders[:, :-1].ravel()] - identity[:, orders[:, 1:].ravel()]
    last = np.bincount(orders[:, -1], minlength=d)[:, None]
    return Design(coalitions, sparse.hstack([steps, last], format="csr") / len(orders))


def _with_pairs(single: Design, n_draws: int, rng: np.random.Generator) -> Design:
    """Add each pair's second difference around random coalitions and their complements."""
    d = single.coalitions.shape[1]
    centres = rng.random((n_draws, d)) < rng.random((n_draws, 1))
    centres = np.concatenate([centres, ~centres])
    (i, j) = np.triu_indices(d, 1)
    alone = np.eye(d) > 0
    flips = np.concatenate([np.zeros((1, d), bool), alone, alone[i] | alone[j]])
    corners = np.stack([0 * i, 1 + i, 1 + j, 1 + d + np.arange(len(i))]).ravel()
    parts = [sparse.eye_array(d * d, format="csc")[:, :: d + 1] @ single.weights]
    for centre in centres:
        signs = np.where(centre[i] == centre[j], 0.5, -0.5) / len(centres)
        amounts = np.tile(np.outer([1, -1, -1, 1], signs).ravel(), 2)
        places = np.r_[np.tile(i * d + j, 4), np.tile(j * d + i, 4)], np.tile(corners, 2)
        parts.append(sparse.csr_array((amounts, places), (d * d, len(flips))))
    coalitions = np.concatenate([single.coalitions, *(centres[:, None] ^ flips)])
    return Design(coalitions, sparse.hstack(parts, format="csr"))
