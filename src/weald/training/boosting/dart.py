"""DART: some rounds are fitted without a random set of earlier ones, and share their place.

If k rounds are left out, the new trees count rate / (k + rate), and those rounds shrink to
k / (k + rate) of what they were. So whatever the new trees relearn is counted once.
"""

from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.streams import stream
from weald.runtime.threads import blocks, parallel_map
from weald.training.boosting.data.dataset import DROP_STREAM, Dataset
from weald.training.boosting.grower.scoring import add_tree
from weald.training.boosting.grower.tree_grower import GrownTree
from weald.training.boosting.settings import BoosterSettings
from weald.training.boosting.state import NODE, TERM, Tree

_SKIPPED = 0.5  # The share of rounds that drop nothing.
_MOST_DROPPED = 50


class Drop(NamedTuple):
    """The `rounds` that one leaves out, the factor that they are `kept` by, and its own `rate`."""

    rounds: I64
    kept: float
    rate: float


def draw_drop(settings: BoosterSettings, seed: int, n_rounds: int, n_earlier: int) -> Drop:
    """Choose among the `n_rounds` of this run. Those of an earlier model stay as they are."""
    rounds, rate = np.empty(0, np.int64), float(settings.learning_rate)
    if (
        settings.dropout
        and (rng := stream(seed, DROP_STREAM, n_earlier + n_rounds)).random() >= _SKIPPED
    ):
        count = min(rng.binomial(n_rounds, settings.dropout), _MOST_DROPPED)
        rounds = np.sort(rng.choice(n_rounds, count, replace=False))
    k = len(rounds)
    return Drop(rounds, k / (k + rate), rate / (k + rate)) if k else Drop(rounds, 1.0, rate)


def settle_rates(drops: list[Drop]) -> F64:
    """Return what each round's trees count, after all these rounds."""
    rates = np.array([drop.rate for drop in drops])
    for drop in drops:
        if len(drop.rounds):
            rates[drop.rounds] *= drop.kept
    return rates


def sum_rounds(
    rounds: list[list[GrownTree]], rates: F64, data: Dataset, is_affine: bool, n_threads: int
) -> F64x2:
    """Return what these rounds add to the scores. Their trees must have kept all their sides."""
    sums = np.zeros((len(rounds[0]), data.n_rows))
    values = data.regressors.values if is_affine else np.empty((0, 0), np.float32)

    def add(share: slice) -> None:
        rows = np.arange(share.start, share.stop, dtype=np.uint32)
        for trees, rate in zip(rounds, rates.tolist(), strict=True):
            for scores, grown in zip(sums, trees, strict=True):
                nodes = np.frombuffer(bytearray(grown.nodes), NODE)
                nodes["start"] = nodes["stop"] = 0  # No row counts as sampled.
                sides = np.frombuffer(bytearray(grown.sides), np.uint8).reshape(len(nodes), -1)
                terms = np.frombuffer(bytearray(grown.terms), TERM)
                tree = Tree(nodes, sides, terms, rows.copy(), np.empty_like(rows))
                spans = np.empty((len(nodes), 2), np.int64)
                add_tree(
                    scores, tree, len(nodes), rate, data.columns, values, spans,
                    share.start, share.stop,
                )  # fmt: skip

    parallel_map(add, blocks(data.n_rows, max(-(-data.n_rows // n_threads), 8192)), n_threads)
    return sums
