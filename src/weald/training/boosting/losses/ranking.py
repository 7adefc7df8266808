"""`LambdaRank`: the loss of LambdaMART, whose value is one minus the queries' mean NDCG."""

import math
from typing import NamedTuple, Self

import numpy as np

from weald.runtime.arrays import F32, F64, I64, U32, Array, F32x2, F64x2
from weald.runtime.compiling import helper, kernel
from weald.runtime.intrinsics import add_in_any_order
from weald.runtime.streams import stream
from weald.runtime.threads import parallel_map
from weald.tables.examples import Examples
from weald.tables.sharding.shard import Shard
from weald.training.boosting.losses.base import Loss, Targets
from weald.training.boosting.records import RowState

MAX_RELEVANCE = 31

_BLOCK_ROWS = 2**14
_TRUNCATION = 3  # Pairs count if one of the two is in the top so many times `top_k`.


class Queries(NamedTuple):
    """The rows of query q are `order[starts[q] : starts[q + 1]]`, as they were last ranked.

    Attributes:
        gains: for each row, 2 ** relevance - 1, over its query's best possible DCG.
        weights: for each query the mean of its rows', or 0 if none of them is relevant.
        discounts: 1 / log2(rank + 1), for each rank from 1.
    """

    starts: I64
    order: U32
    gains: F64
    weights: F64
    discounts: F64
    top_k: int

    @classmethod
    def of(cls, relevance: Array, groups: I64, weights: Array, top_k: int) -> Self:
        """Group the rows. They start in random order, so that their own order cannot matter."""
        query = np.unique(groups, return_inverse=True)[1]
        sizes, gains = np.bincount(query), np.exp2(relevance, dtype=np.float64) - 1
        starts, discounts = np.r_[0, sizes.cumsum()], 1 / np.log2(np.arange(sizes.max()) + 2)
        best = np.lexsort([-gains, query])
        ranks = np.arange(len(query)) - starts[query[best]]
        ideal = np.bincount(query[best], gains[best] * discounts[ranks] * (ranks < top_k))
        shuffled = stream(0).permutation(len(query))
        order = shuffled[query[shuffled].argsort(kind="stable")].astype(np.uint32)
        mean_weights = np.bincount(query, weights) / sizes * (ideal > 0)
        return cls(starts, order, gains / ideal.clip(1e-300)[query], mean_weights, discounts, top_k)

    def ndcg(self, scores: F64) -> float:
        """Return the weighted mean over the queries that have a relevant row."""
        return rank(self, scores, 0, len(self.weights)) / float(self.weights.sum())


class LambdaRank(Loss):
    """Each pair in a query has a logistic loss, weighted by the change in NDCG if they swapped."""

    parameters = ("top_k",)
    why_not_distributed = "a query's rows may lie on several workers"
    aims_at_mean = False
    row_hessian = 0.1

    def __init__(self, n_outputs: int, top_k: float) -> None:
        super().__init__(n_outputs)
        self.top_k = int(top_k)

    def check_targets(self, examples: Examples) -> None:
        is_valid = (examples.y >= 0) & (examples.y <= MAX_RELEVANCE)
        remedy = "Give each row a grade, such as 0 for irrelevant up to 4 for perfect."
        examples.refuse_rows(~is_valid[:, 0], f"y is not from 0 to {MAX_RELEVANCE}", remedy)

    def bind_targets(self, targets: Targets) -> None:
        groups, first = [], 0
        for part in targets.parts:  # A validation query is never one of training's.
            assert part.groups is not None
            groups.append(first + np.unique(part.groups, return_inverse=True)[1])
            first = groups[-1].max() + 1
        self.queries = Queries.of(
            targets.values[0], np.concatenate(groups), targets.weights, self.top_k
        )
        self.n_training, self.total_weights = int(groups[0].max()) + 1, targets.total_weights
        rows = np.arange(0, self.queries.starts[-1], _BLOCK_ROWS)
        self.cuts = np.unique(
            [*self.queries.starts.searchsorted(rows), self.n_training, first]
        ).tolist()

    def best_constant(self, targets: F32x2, weights: list[F32], shard: Shard) -> F64:
        return np.zeros(1)

    def shown(self, train: float, validation: float) -> tuple[float, float]:
        return 1 - train, 1 - validation

    def evaluate(self, states: list[RowState], n_train: int, n_threads: int) -> tuple[float, float]:
        queries, state, cuts = self.queries, states[0], self.cuts

        def of_block(k: int) -> float:
            total = rank(queries, state.scores[0], cuts[k], cuts[k + 1])
            if cuts[k] < self.n_training:
                add_lambdas(
                    queries, state, cuts[k], cuts[k + 1], np.empty((5, len(queries.discounts)))
                )
            return total

        totals = parallel_map(of_block, range(len(cuts) - 1), n_threads)
        n_blocks, weights = (
            cuts.index(self.n_training),
            np.split(queries.weights, [self.n_training]),
        )
        found = np.array([sum(totals[:n_blocks]), sum(totals[n_blocks:])])
        train, validation = self.total_weights * (1 - found / [x.sum() or 1.0 for x in weights])
        return train, validation


@kernel
def rank(queries: Queries, scores: F64, first: int, stop: int) -> float:
    """Sort some queries' rows by descending score, and return their total weighted NDCG.

    Rows of equal score share their ranks' discounts.
    """
    total = 0.0
    for q in range(first, stop):
        rows = queries.order[queries.starts[q] : queries.starts[q + 1]]
        _sort(rows, scores)
        start = 0
        while start < min(len(rows), queries.top_k):
            end, gain, discount = start, 0.0, 0.0
            while end < len(rows) and (end == start or scores[rows[end]] == scores[rows[start]]):
                gain += queries.gains[rows[end]]
                discount += queries.discounts[end] if end < queries.top_k else 0.0
                end += 1
            total += queries.weights[q] * gain * discount / (end - start)
            start = end
    return total


@kernel
def add_lambdas(queries: Queries, state: RowState, first: int, stop: int, scratch: F64x2) -> None:
    """Set the gradients of some ranked queries' rows. `scratch` is (5, the most rows in a query).

    A pair counts less the further apart its scores are, and a query by the log of its total.
    """
    scores, powers, gains, g, h = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for q in range(first, stop):
        rows = queries.order[queries.starts[q] : queries.starts[q + 1]]
        for i in range(len(rows)):
            scores[i], gains[i] = state.scores[0, rows[i]], queries.gains[rows[i]]
            powers[i], g[i], h[i] = math.exp(max(scores[i] - scores[0], -300.0)), 0.0, 0.0
        floor, total = 0.01 if scores[0] > scores[len(rows) - 1] else 1.0, 0.0
        for i in range(np.uint64(min(len(rows), _TRUNCATION * queries.top_k))):
            own_g, own_h, own_total = 0.0, 0.0, 0.0
            power, gain, score, discount = powers[i], gains[i], scores[i], queries.discounts[i]
            for j in range(i + np.uint64(1), np.uint64(len(rows))):
                change = (gain - gains[j]) * (discount - queries.discounts[j])
                change /= floor + score - scores[j]
                behind = powers[j] / (power + powers[j])  # The probability that j beats i.
                pull = change * (behind if change > 0 else 1 - behind)
                curvature = abs(change) * behind * (1 - behind)
                g[j], h[j] = g[j] + pull, h[j] + curvature
                own_g, own_h = add_in_any_order(own_g, pull), add_in_any_order(own_h, curvature)
                own_total = add_in_any_order(own_total, abs(pull))
            g[i], h[i], total = g[i] - own_g, h[i] + own_h, total + 2 * own_total
        factor = math.log2(1 + total) / total if total > 0 else 0.0
        for i in range(len(rows)):
            gradient, weight = state.gradients[0, rows[i]], factor * state.weights[rows[i]]
            gradient.g, gradient.h = weight * g[i], weight * h[i]


@helper
def _sort(rows: U32, scores: F64) -> None:
    """Sort by Shell's method, which is quick where the order has changed little."""
    gap = 1
    while gap < len(rows) // 9:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, len(rows)):
            row, j = rows[i], i
            while j >= gap and scores[rows[j - gap]] < scores[row]:
                rows[j], j = rows[j - gap], j - gap
            rows[j] = row
        gap //= 3
