"""DART (dropout for boosting): fitting a round while a random set of earlier rounds is left out.

If k rounds are dropped, the new trees weigh rate / (k + rate), and the dropped rounds shrink to
k / (k + rate) of their weight. So whatever the new trees relearn is counted once.
"""

from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.streams import stream
from weald.runtime.threads import blocks, parallel_map
from weald.training.boosting.data.dataset import DART_STREAM, Dataset
from weald.training.boosting.grower.scoring import add_tree
from weald.training.boosting.records import NODE, TERM, PackedTree, Tree
from weald.training.boosting.settings import BoosterSettings

_SKIP_DROP = 0.5  # The fraction of rounds that drop nothing.
_MAX_DROP = 50


class Drop(NamedTuple):
    """One round's dropout: the `rounds` dropped, the factor they are `kept` by, and its `rate`."""

    rounds: I64
    kept: float
    rate: float


def draw_drop(
    settings: BoosterSettings, rate: float, seed: int, n_rounds: int, n_earlier: int
) -> Drop:
    """Draw the next round's dropout among this run's `n_rounds`. An earlier model's rounds stay."""
    rounds, rate = np.empty(0, np.int64), float(rate)
    rng = stream(seed, DART_STREAM, n_earlier + n_rounds) if settings.dropout else None
    if rng is not None and rng.random() >= _SKIP_DROP:
        count = min(rng.binomial(n_rounds, settings.dropout), _MAX_DROP)
        rounds = np.sort(rng.choice(n_rounds, count, replace=False))
    k = len(rounds)
    return Drop(rounds, k / (k + rate), rate / (k + rate)) if k else Drop(rounds, 1.0, rate)


def final_rates(drops: list[Drop]) -> F64:
    """Return the weight of each round's trees, after all these drops."""
    rates = np.array([drop.rate for drop in drops])
    for drop in drops:
        if len(drop.rounds):
            rates[drop.rounds] *= drop.kept
    return rates


def sum_rounds(
    rounds: list[list[PackedTree]], rates: F64, data: Dataset, is_affine: bool, n_threads: int
) -> F64x2:
    """Return what these rounds add to the scores. Their trees must have kept all their sides."""
    sums = np.zeros((len(rounds[0]), data.n_rows))
    values = data.affine_features.values if is_affine else np.empty((0, 0), np.float32)

    def add(block: slice) -> None:
        start, stop = block.start, block.stop
        rows = np.arange(start, stop, dtype=np.uint32)
        for trees, rate in zip(rounds, rates.tolist(), strict=True):
            for scores, packed in zip(sums, trees, strict=True):
                nodes = np.frombuffer(bytearray(packed.nodes), NODE)
                nodes["start"] = nodes["stop"] = 0  # No row counts as sampled.
                sides = np.frombuffer(bytearray(packed.sides), np.uint8).reshape(len(nodes), -1)
                terms = np.frombuffer(bytearray(packed.terms), TERM)
                tree = Tree(nodes, sides, terms, rows.copy(), np.empty_like(rows))
                spans = np.empty((len(nodes), 2), np.int64)
                add_tree(scores, tree, len(nodes), rate, data.columns, values, spans, start, stop)

    parallel_map(add, blocks(data.n_rows, max(-(-data.n_rows // n_threads), 8192)), n_threads)
    return sums
