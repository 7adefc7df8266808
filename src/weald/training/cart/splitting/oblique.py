"""Oblique splits: project a node's rows on a direction, score its cuts, and store the best one.

A direction has a coefficient for each of the node's selected columns, which are a few of its
numeric columns, standardised. `oblique_random` and `oblique_search` propose the directions.
"""

import math
from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F64, U32, Record
from weald.runtime.compiling import inlined, outlined
from weald.runtime.intrinsics import atomic_load
from weald.training.cart.binning.exact import exact_bins
from weald.training.cart.criteria.gains import max_gain, score_cuts
from weald.training.cart.linear.algebra import standardise
from weald.training.cart.linear.leaf_gains import score_linear_cuts
from weald.training.cart.linear.state import Linear, ObliqueSplits
from weald.training.cart.state import FORBIDDEN, HEAVIER, TIE, Params, Workspace
from weald.training.numeric_columns import NumericColumns
from weald.training.rounding import round_coarsely

EXACT, BEST_CUT = 0, -1.0
"""The `n_bins` that tries every cut, and the `at` that searches for the cut."""

_RESOLUTION = 2**22  # Projections closer than their range over this number count as equal.


class NodeContext(NamedTuple):
    """A node's rows, with all that scoring a split of them takes."""

    rows: U32
    n_runs: int
    params: Params
    work: Workspace
    linear: Linear


@inlined
def is_stopped(ctx: NodeContext) -> bool:
    return atomic_load(ctx.work.stop, 0) != 0


@outlined
def select_columns(ctx: NodeContext, size: int) -> None:
    """Standardise the first `size` eligible columns over the node's rows, into `selected`."""
    oblique, weights = ctx.linear.oblique, ctx.work.samples.weight
    for j in range(size):
        column = ctx.linear.numeric.values[oblique.eligible[j]]
        standardise(oblique.selected[j], oblique.stats[j], column, ctx.rows, weights)


@outlined
def project(oblique: ObliqueSplits, direction: F64, n: int) -> None:
    """Set `oblique.by_row[0]` to the product of the direction and the selected columns."""
    out = oblique.by_row[0]
    for r in range(np.uint64(n)):
        out[r] = 0.0
    for j in range(len(direction)):
        coef, column = direction[j], oblique.selected[j]
        for r in range(np.uint64(n if coef else 0)):
            out[r] += coef * column[r]


@outlined
def score_projection(ctx: NodeContext, n_bins: int, at: float) -> tuple[float, int]:
    """Return the best gain among `n_bins` equal bins of the projection, and its cut.

    Unless `at` is BEST_CUT, try only the threshold at that fraction of the projection's range.
    """
    work, n, projection = ctx.work, len(ctx.rows), ctx.linear.oblique.by_row[0]
    bins, rank, (low, high) = work.hist.bins, work.samples.rank, _min_max(projection, n)
    if not 0 < high - low < math.inf:
        return FORBIDDEN, 0
    if at >= 0:
        size, threshold = 2, low + at * (high - low)
        for r in range(np.uint64(n)):
            bins[r] = projection[r] > threshold
    else:
        size = n_bins or _RESOLUTION
        out, factor = bins if n_bins else rank, (size - 0.5) / (high - low)
        for r in range(np.uint64(n)):
            out[r] = np.int32((projection[r] - low) * factor) + (n_bins == EXACT)
        if n_bins == EXACT:
            size = exact_bins(bins, rank[:n], 1, _RESOLUTION, 0, work.scratch)
    if ctx.linear.leaves.enabled:
        score_linear_cuts(n, size, ctx.linear.leaves, ctx.params, work.hist, work.scratch, 0.0)
    else:
        score_cuts(work.samples, ctx.n_runs, size, ctx.params, work)
    gains, cut = work.hist.gains[: size - 1], 0
    gain = max_gain(gains)
    while gain >= 0 and gains[cut] < gain * (1 - 1e-9):
        cut += 1
    return gain, cut


@inlined
def _min_max(values: F64, n: int) -> tuple[float, float]:
    low = high = values[0]
    for r in range(np.uint64(n)):
        low, high = min(low, values[r]), max(high, values[r])
    return low, high


@inlined
def beats(gain: float, other: float, node: Record) -> bool:
    """Return whether a gain is allowed and exceeds another by more than rounding.

    Projections round more than sums of targets do, so ties are wider than among axis splits.
    """
    return bool(gain >= 0 and (other < 0 or gain > other + 1000 * TIE * node.impurity))


@outlined
def store_split(node: Record, i: int, ctx: NodeContext, size: int, at: float) -> None:
    """Make the best direction node i's split, if it still wins once it is in the user's units.

    The largest term gets a coefficient of 1. The threshold is set on the very sums that a
    predictor will compute, so that each row takes the branch that it took in training.
    """
    oblique, n, n_terms, lead, squares = ctx.linear.oblique, len(ctx.rows), 0, 0, 0.0
    best, terms = oblique.directions[0], oblique.terms[i]
    for j in range(size):
        best[j] *= oblique.stats[j].std > 0
        lead, squares = j if abs(best[j]) > abs(best[lead]) else lead, squares + best[j] * best[j]
    unit = oblique.stats[lead].std / best[lead]
    for j in range(size):
        if best[j]:
            term, stats, n_terms = terms[n_terms], oblique.stats[j], n_terms + 1
            term.numeric_index = oblique.eligible[j]
            term.centre = _rounded_mean(stats, n, ctx.linear.numeric, term.numeric_index)
            term.coef = 1.0 if j == lead else best[j] / stats.std * unit
            term.gain_fraction = best[j] * best[j] / squares
    if n_terms < 2:
        return
    project_on_terms(ctx.linear, i, n_terms, ctx.rows)
    at = 1 - at if at >= 0 and unit < 0 else at
    gain, cut = score_projection(ctx, EXACT, at)
    if not beats(gain, node.gain, node):
        return
    projection, below, above = oblique.by_row[0], -math.inf, math.inf
    for r in range(n):
        if ctx.work.hist.bins[r] <= cut:
            below = max(below, projection[r])
        else:
            above = min(above, projection[r])
    low, high = _min_max(projection, n)
    threshold = low + at * (high - low) if at >= 0 else below / 2 + above / 2
    node.threshold = threshold if threshold < above else below
    node.gain, node.feature = gain, ctx.linear.numeric.column[oblique.eligible[lead]]
    node.missing, oblique.n_terms[i] = HEAVIER, n_terms


@outlined
def _rounded_mean(stats: Record, n: int, numeric: NumericColumns, j: int) -> float:
    """Return a column's mean in the node, rounded to about twice its standard error.

    The exact means of a node and of one child would reveal a row that is alone in the other.
    """
    low, width = numeric.low[j], numeric.high[j] - numeric.low[j]
    step = width * round_coarsely(2 * stats.std / math.sqrt(n) / width)
    return float(low + step * np.rint((stats.centre - low) / step))


@outlined
def project_on_terms(linear: Linear, i: int, n_terms: int, rows: U32) -> None:
    """Set `linear.oblique.by_row[0]` to each row's sum of node i's terms, in the user's units."""
    out = linear.oblique.by_row[0]
    for r in range(len(rows)):
        out[r] = 0.0
    for term in linear.oblique.terms[i, :n_terms]:
        column, coef, centre = linear.numeric.values[term.numeric_index], term.coef, term.centre
        for r in range(len(rows)):
            x = column[rows[r]]
            out[r] += coef * (x - centre) if x == x else 0.0
