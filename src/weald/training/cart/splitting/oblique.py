"""Oblique splits: score a direction like any column, and record the best as a node's terms.

A direction weighs the node's pool, which is a few of its numbers, standardised.
"""

import math
from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F64, U32, Record
from weald.runtime.compiling import inlined, outlined
from weald.runtime.intrinsics import atomic_load
from weald.runtime.streams import derive_seed, uniform
from weald.training.cart.binning.exact import exact_cells
from weald.training.cart.criteria.gains import greatest, score_cuts
from weald.training.cart.linear.algebra import standardise
from weald.training.cart.linear.leaf_gains import score_planes
from weald.training.cart.linear.state import MAX_TERMS, Hyperplanes, Linear
from weald.training.cart.splitting.axis import TIE
from weald.training.cart.state import FORBIDDEN, HEAVIER, Rules, Workspace
from weald.training.numeric_columns import Numbers
from weald.training.rounding import round_coarsely

EXACT, BEST_CUT = 0, -1.0
"""For `n_bins`, and for `at`."""

_FINEST = 2**22  # Closer projections than this share of their range count as equal.


class Site(NamedTuple):
    """A node's rows, with all that scoring a split of them takes."""

    rows: U32
    n_runs: int
    rules: Rules
    work: Workspace
    linear: Linear


@inlined
def is_stopped(site: Site) -> bool:
    return atomic_load(site.work.stop, 0) != 0


@outlined
def fill_pool(site: Site, size: int) -> None:
    """Standardise the first of the eligible numbers."""
    own = site.linear.hyperplanes
    for j in range(size):
        column = site.linear.numbers.values[own.eligible[j]]
        standardise(own.pool[j], own.spreads[j], column, site.rows, site.work.sample.weight)


@outlined
def project(own: Hyperplanes, direction: F64, n: int) -> None:
    out = own.by_row[0]
    for r in range(np.uint64(n)):
        out[r] = 0.0
    for j in range(len(direction)):
        weight, scores = direction[j], own.pool[j]
        for r in range(np.uint64(n if weight else 0)):
            out[r] += weight * scores[r]


@outlined
def score_projection(site: Site, n_bins: int, at: float) -> tuple[float, int]:
    """Return the gain of the best of so many even cuts, and the last cell on its left.

    Or else try just the cut `at` a share of the projection's range.
    """
    work, n, projection = site.work, len(site.rows), site.linear.hyperplanes.by_row[0]
    cell, rank, (low, high) = work.scan.cell, work.sample.rank, _extent(projection, n)
    if not 0 < high - low < math.inf:
        return FORBIDDEN, 0
    if at >= 0:
        n_cells, threshold = 2, low + at * (high - low)
        for r in range(np.uint64(n)):
            cell[r] = projection[r] > threshold
    else:
        n_cells = n_bins or _FINEST
        out, factor = cell if n_bins else rank, (n_cells - 0.5) / (high - low)
        for r in range(np.uint64(n)):
            out[r] = np.int32((projection[r] - low) * factor) + (n_bins == EXACT)
        if n_bins == EXACT:
            n_cells = exact_cells(cell, rank[:n], 1, _FINEST, 0, work.keys)
    if site.linear.planes.is_wanted:
        score_planes(n, n_cells, site.linear.planes, site.rules, work.scan, work.keys, 0.0)
    else:
        score_cuts(work.sample, site.n_runs, n_cells, site.rules, work)
    gains, cut = work.scan.gains[: n_cells - 1], 0
    gain = greatest(gains)
    while gain >= 0 and gains[cut] < gain * (1 - 1e-9):
        cut += 1
    return gain, cut


@inlined
def _extent(values: F64, n: int) -> tuple[float, float]:
    low = high = values[0]
    for r in range(np.uint64(n)):
        low, high = min(low, values[r]), max(high, values[r])
    return low, high


@inlined
def beats(gain: float, other: float, node: Record) -> bool:
    """Projections round more than sums of targets do, so ties are wider than among axis splits."""
    return bool(gain >= 0 and (other < 0 or gain > other + 1000 * TIE * node.impurity))


@outlined
def adopt(node: Record, i: int, site: Site, size: int, at: float) -> None:
    """Make the best direction node i's split, if it still wins once it is in the user's units.

    Its largest term gets a slope of 1. The threshold is set on the very sums that a predictor
    will compute, so that each row takes the branch that it took in training.
    """
    own, n, n_terms, lead, squares = site.linear.hyperplanes, len(site.rows), 0, 0, 0.0
    best, terms = own.directions[0], own.terms[i]
    for j in range(size):
        best[j] *= own.spreads[j].deviation > 0
        lead, squares = j if abs(best[j]) > abs(best[lead]) else lead, squares + best[j] * best[j]
    unit = own.spreads[lead].deviation / best[lead]
    for j in range(size):
        if best[j]:
            term, spread, n_terms = terms[n_terms], own.spreads[j], n_terms + 1
            term.number = own.eligible[j]
            term.centre = _rounded_mean(spread, n, site.linear.numbers, term.number)
            term.slope = 1.0 if j == lead else best[j] / spread.deviation * unit
            term.share = best[j] * best[j] / squares
    if n_terms < 2:
        return
    sum_terms(site.linear, i, n_terms, site.rows)
    at = 1 - at if at >= 0 and unit < 0 else at
    gain, cut = score_projection(site, EXACT, at)
    if not beats(gain, node.gain, node):
        return
    projection, below, above = own.by_row[0], -math.inf, math.inf
    for r in range(n):
        if site.work.scan.cell[r] <= cut:
            below = max(below, projection[r])
        else:
            above = min(above, projection[r])
    low, high = _extent(projection, n)
    threshold = low + at * (high - low) if at >= 0 else below / 2 + above / 2
    node.threshold = threshold if threshold < above else below
    node.gain, node.feature = gain, site.linear.numbers.column[own.eligible[lead]]
    node.missing, own.n_terms[i] = HEAVIER, n_terms


@outlined
def _rounded_mean(spread: Record, n: int, numbers: Numbers, j: int) -> float:
    """Round it to about twice its standard error. The exact means of a node and of one child would
    give the row in the other."""
    low, width = numbers.low[j], numbers.high[j] - numbers.low[j]
    step = width * round_coarsely(2 * spread.deviation / math.sqrt(n) / width)
    return float(low + step * np.rint((spread.centre - low) / step))


@outlined
def sum_terms(linear: Linear, i: int, n_terms: int, rows: U32) -> None:
    """Project the rows on node i's terms."""
    out = linear.hyperplanes.by_row[0]
    for r in range(len(rows)):
        out[r] = 0.0
    for term in linear.hyperplanes.terms[i, :n_terms]:
        column, slope, centre = linear.numbers.values[term.number], term.slope, term.centre
        for r in range(len(rows)):
            x = column[rows[r]]
            out[r] += slope * (x - centre) if x == x else 0.0


@outlined
def try_projections(node: Record, i: int, site: Site, seed: int) -> None:
    """Draw sparse directions: by turns a pair of numbers, and the best so far with one more."""
    own, rules, n = site.linear.hyperplanes, site.rules, len(site.rows)
    eligible, size = own.eligible, min(len(own.eligible), 2 * rules.max_features + 1, MAX_TERMS)
    for j in range(size):
        drawn = j + _below(len(eligible) - j, seed, j)
        eligible[j], eligible[drawn] = eligible[drawn], eligible[j]
    fill_pool(site, size)
    best, trial, record, best_at = own.directions[0, :size], own.directions[1, :size], -1.0, 0.0
    n_bins = min(rules.max_bins, 2 * n, len(site.work.scan.gains)) or EXACT
    for t in range(2 * min(rules.max_features, MAX_TERMS)):
        if is_stopped(site):
            return
        draws, extends = derive_seed(seed, -1 - t), t % 2 == 1 and record >= 0
        for j in range(size):
            trial[j] = best[j] if extends else 0.0
        first = _below(size, draws, 0)
        trial[first] += 2 * uniform(draws, 1) - 1
        if not extends:
            trial[(first + 1 + _below(size - 1, draws, 2)) % size] = 1.0
        at = uniform(draws, 3) if rules.random_cuts else BEST_CUT
        project(own, trial, n)
        gain, _ = score_projection(site, n_bins, at)
        if beats(gain, record, node):
            record, best_at = gain, at
            for j in range(size):
                best[j] = trial[j]
    if beats(record, node.gain, node):
        adopt(node, i, site, size, best_at)


@inlined
def _below(limit: int, seed: int, index: int) -> int:
    return int(uniform(seed, index) * limit)
