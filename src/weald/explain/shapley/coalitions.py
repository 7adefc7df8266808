"""Model-agnostic SHAP values, by enumerating coalitions of columns or sampling permutations.

A row is explained against one background row at a time, and the players are only the columns in
which the two differ. A coalition takes the row's values, and the other columns the background's.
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

MAX_ENUMERATED = 8
"""By default, every coalition is evaluated if the model uses at most so many columns."""

PERMUTATIONS = 256
"""Otherwise, so many permutations are sampled in all, over the background rows."""

_BLOCK_VALUES = 2**21
_BLOCK_POINTS = 2**13


class Plan(NamedTuple):
    """The coalitions of d players to evaluate, and the weights that turn those into SHAP values."""

    coalitions: Maskx2  # (n_coalitions, d): True where the row's own value is used.
    weights: Any  # Sparse, (d or d * d, n_coalitions). The diagonal of d * d gives SHAP values.


class CoalitionExplainer:
    """Computes the SHAP values of `predict`, which maps points to outputs on this thread.

    Attributes:
        is_used: marks the columns that can change a prediction.
        base: the predictions for the background rows.
        is_exact: whether every coalition has been evaluated for every row so far.
    """

    def __init__(
        self,
        predict: Callable[[F64x2], F64x2],
        is_used: Mask,
        background: F64x2,
        n_permutations: int | None,
        pairs: bool,
        seed: int,
    ) -> None:
        self.predict, self.is_used, self.background = predict, is_used, background
        self.pairs, self.seed, self.is_exact = pairs, seed, True
        self._n_draws = -(-(n_permutations or PERMUTATIONS) // (2 * len(background)))
        self._always_enumerated = not n_permutations and is_used.sum() <= MAX_ENUMERATED
        self.base = predict(background)

    def explain(self, rows: F64x2, b: int) -> Array:
        """Return the rows' values against background row b, (n_rows, [p,] p, n_outputs)."""
        other, p, k = self.background[b], rows.shape[1], self.base.shape[1]
        differs = self.is_used & (rows != other) & ~(np.isnan(rows) & np.isnan(other))
        values, sizes = np.zeros((len(rows), *[p] * (1 + self.pairs), k)), differs.sum(axis=1)
        for d in np.unique(sizes[sizes > 0]).tolist():
            plan, of_size = self._plan(d, b), np.flatnonzero(sizes == d)
            for part in blocks(len(of_size), max(_max_points(p) // len(plan.coalitions), 1)):
                batch = of_size[part]
                players = np.nonzero(differs[batch])[1].reshape(-1, d)
                outputs = self._evaluate(rows[batch], other, players, plan.coalitions)
                phi = plan.weights @ (outputs - self.base[b]).reshape(len(outputs), -1)
                phi = np.moveaxis(phi.reshape(*[d] * (1 + self.pairs), -1, k), -2, 0)
                if self.pairs:
                    values[batch[:, None, None], players[:, :, None], players[:, None]] = phi
                else:
                    values[batch[:, None], players] = phi
        return values

    def _evaluate(self, rows: F64x2, other: Array, players: Array, coalitions: Maskx2) -> Array:
        """Predict each row's coalitions of its players, (n_coalitions, n_rows, n_outputs)."""
        outputs = []
        for batch in blocks(len(coalitions), max(_max_points(len(other)) // len(rows), 1)):
            is_own = np.zeros((batch.stop - batch.start, *rows.shape), bool)
            is_own[:, np.arange(len(rows))[:, None], players] = coalitions[batch, None]
            outputs.append(self.predict(np.where(is_own, rows, other).reshape(-1, len(other))))
        return np.concatenate(outputs).reshape(len(coalitions), len(rows), -1)

    def _plan(self, d: int, b: int) -> Plan:
        """Return the plan for d players and background row b: exact, if that costs no more."""
        cost = 2 * self._n_draws * (d + self.pairs * d * (d + 1) // 2)
        if self._always_enumerated or 2**d <= cost:
            return _enumerated(d, self.pairs)
        self.is_exact = False
        plan = _antithetic_permutations(d, self._n_draws, stream(self.seed, b, d))
        if not self.pairs:
            return plan
        return _with_interactions(plan, self._n_draws, stream(self.seed, b, d, 1))


def _max_points(n_columns: int) -> int:
    return max(min(_BLOCK_VALUES // n_columns, _BLOCK_POINTS), 1)


@functools.lru_cache(16)
def _enumerated(d: int, pairs: bool) -> Plan:
    """Return every coalition with its Shapley weight for each player, or pair of players."""
    coalitions = (np.arange(1, 2**d)[:, None] >> np.arange(d) & 1).astype(bool)
    signs, others = np.where(coalitions, 1.0, -1.0), coalitions.sum(axis=1)[:, None] - coalitions
    weights = signs * beta(others + 1, d - others)
    if pairs:
        rest = (others[:, :, None] - coalitions[:, None]).clip(0, max(d - 2, 0))
        both = signs[:, :, None] * signs[:, None] * beta(rest + 1, max(d - 1, 1) - rest) / 2
        weights = np.where(np.eye(d, dtype=bool), weights[:, None], both)
    return Plan(coalitions, sparse.csr_array(weights.reshape(len(coalitions), -1).T))


def _antithetic_permutations(d: int, n_draws: int, rng: np.random.Generator) -> Plan:
    """Sample permutations, each with its reverse, which is exact for pairwise effects.

    A permutation's marginal contributions add up to the whole difference, and so do the values.
    """
    permutations = rng.permuted(np.tile(np.arange(d), (n_draws, 1)), axis=1)
    permutations = np.concatenate([permutations, permutations[:, ::-1]])
    prefixes = permutations.argsort(axis=1)[:, None] <= np.arange(d - 1)[:, None]
    coalitions = np.concatenate([prefixes.reshape(-1, d), np.ones((1, d), bool)])
    identity = sparse.eye_array(d, format="csc")
    steps = identity[:, permutations[:, :-1].ravel()] - identity[:, permutations[:, 1:].ravel()]
    last = np.bincount(permutations[:, -1], minlength=d)[:, None]
    return Plan(coalitions, sparse.hstack([steps, last], format="csr") / len(permutations))


def _with_interactions(single: Plan, n_draws: int, rng: np.random.Generator) -> Plan:
    """Add interactions: each pair's second difference at random coalitions and complements."""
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
        entries = np.r_[np.tile(i * d + j, 4), np.tile(j * d + i, 4)], np.tile(corners, 2)
        parts.append(sparse.csr_array((amounts, entries), (d * d, len(flips))))
    coalitions = np.concatenate([single.coalitions, *(centres[:, None] ^ flips)])
    return Plan(coalitions, sparse.hstack(parts, format="csr"))
