"""Tilting a node's best axis split into a better hyperplane.

As in OC1, one weight at a time is moved for as long as the gain rises. That alone sticks in
local optima, and seldom finds the narrow gap between two classes. So it starts from a logistic
regression of the side that each row would rather be on. Each further term must pay for itself.
"""

import math

import numpy as np

from weald.runtime.arrays import F64, U32, Record
from weald.runtime.compiling import inlined, outlined
from weald.runtime.elementary import exp
from weald.training.cart.linear.algebra import dot, eliminate, standardise, substitute
from weald.training.cart.linear.state import MAX_TERMS
from weald.training.cart.splitting.oblique import (
    BEST_CUT,
    EXACT,
    Site,
    adopt,
    beats,
    fill_pool,
    is_stopped,
    project,
    score_projection,
)

_PRICE = 3.0  # Of a term, in the impurity that is left to one row.
_REFITS = 3
_NEWTON_STEPS = 25
_N_SCALES = 5  # Of the moves of one weight, each half the last.
_SWEEPS = 2  # Over all the weights, at each scale.
_BINS, _PLANE_BINS = 64, 16
_MOST_PERTURBED = 2**21  # Of rows times terms. In a larger node it would take too long.


@outlined
def improve(node: Record, i: int, site: Site, goes_left: U32) -> None:
    """`goes_left` is each row's side in the node's axis split."""
    own, n = site.linear.hyperplanes, len(site.rows)
    size = min(len(own.eligible), MAX_TERMS)
    _find_preferences(site, goes_left)
    if size < len(own.eligible):
        _choose_pool(node, site)
    fill_pool(site, size)
    best, trial, worth = own.directions[0, :size], own.directions[1, :size], node.gain
    for j in range(size):
        best[j] = site.linear.numbers.column[own.eligible[j]] == node.feature
    for _ in range(_REFITS):
        _regress_logistic(site, size)
        found, cut = _worth(node, site, trial, EXACT)
        if not beats(found, worth, node):
            break
        worth = found
        _copy(best, trial)
        for r in range(n):
            goes_left[r] = site.work.scan.cell[r] <= cut
        _find_preferences(site, goes_left)
    _copy(trial, best)
    if worth < node.impurity * (1 - 1e-9) and n * size <= _MOST_PERTURBED:
        _perturb(node, site, trial)
    for j in range(-1, size):  # Try what that found, and then do without each term in turn.
        if j >= 0 and not best[j]:
            continue
        if j >= 0:
            _copy(trial, best)
            trial[j] = 0.0
        found, _ = _worth(node, site, trial, EXACT)
        if found >= 0 and not beats(worth, found, node):
            worth = found
            _copy(best, trial)
    if beats(worth, node.gain, node):
        adopt(node, i, site, size, BEST_CUT)


@outlined
def _perturb(node: Record, site: Site, direction: F64) -> None:
    """Move each weight either way, by ever smaller steps, and keep each move that pays."""
    n_bins = min(_PLANE_BINS if site.linear.planes.is_wanted else _BINS, 2 * len(site.rows))
    worth = _worth(node, site, direction, n_bins)[0]
    for scale in range(_N_SCALES):
        for _ in range(_SWEEPS):
            step = math.sqrt(dot(direction, direction, len(direction))) / (1 << scale) or 1.0
            before = worth
            for j in range(len(direction)):
                start = direction[j]
                for move in (step, -step):
                    direction[j] = start + move
                    found = _worth(node, site, direction, n_bins)[0]
                    if beats(found, worth, node):
                        worth = found
                        break
                    direction[j] = start
            if worth == before:
                break


@outlined
def _worth(node: Record, site: Site, direction: F64, n_bins: int) -> tuple[float, int]:
    """Return a direction's gain less the price of its terms beyond the first, and its cut."""
    n, n_terms = len(site.rows), 0
    for weight in direction:
        n_terms += weight != 0
    if 2 * n_terms > n or is_stopped(site):  # With so few rows to a term, anything separates.
        return -1.0, 0
    project(site.linear.hyperplanes, direction, n)
    gain, cut = score_projection(site, n_bins, BEST_CUT)
    return gain - _PRICE * (n_terms - 1) * (node.impurity - gain) / n, cut


@outlined
def _find_preferences(site: Site, goes_left: U32) -> None:
    """Find how much less each row's squared error is by the right side's means than by the left's.

    Of a class, the mean is its share. Every criterion ranks the sides much as that error does.
    """
    sample, n, left_weight, weight = site.work.sample, len(site.rows), 0.0, 0.0
    preference, offset = site.linear.hyperplanes.by_row[1], 0.0
    for r in range(n):
        left_weight = left_weight + sample.weight[r] * goes_left[r]
        weight = weight + sample.weight[r]
        preference[r] = 0.0
    for amounts in sample.amounts:
        for run in range(site.n_runs):
            start, stop, left, total = sample.run_start[run], sample.run_start[run + 1], 0.0, 0.0
            for r in range(start, stop):
                left, total = left + amounts[r] * goes_left[r], total + amounts[r]
            left, right = left / left_weight, (total - left) / max(weight - left_weight, 1e-300)
            offset += (right * right - left * left) / 2
            for r in range(start, stop):
                preference[r] += amounts[r] * (right - left)
    for r in range(n):
        preference[r] -= sample.weight[r] * offset


@outlined
def _choose_pool(node: Record, site: Site) -> None:
    """Bring to the front the axis split's own number, and those most related to the preferences."""
    own, numbers, n = site.linear.hyperplanes, site.linear.numbers, len(site.rows)
    eligible, ties = own.eligible, own.by_number
    for j in range(len(eligible)):
        if is_stopped(site):
            return
        column, weights = numbers.values[eligible[j]], site.work.sample.weight
        standardise(own.pool[0], own.spreads[0], column, site.rows, weights)
        is_own = numbers.column[eligible[j]] == node.feature
        ties[j] = math.inf if is_own else abs(dot(own.pool[0], own.by_row[1], n))
    for j in range(MAX_TERMS):
        for other in range(j + 1, len(eligible)):
            if ties[other] > ties[j]:
                ties[j], ties[other] = ties[other], ties[j]
                eligible[j], eligible[other] = eligible[other], eligible[j]


@outlined
def _regress_logistic(site: Site, size: int) -> None:
    """Set the second direction by Newton's method. A row weighs as much as it prefers its side."""
    own, n = site.linear.hyperplanes, len(site.rows)
    weights, system, pool = own.directions[1, : size + 1], own.system, own.pool
    margin, preference, pull, curvature = own.by_row[0], own.by_row[1], own.by_row[2], own.by_row[3]
    total = 0.0
    for r in range(n):
        pool[size, r], total = 1.0, total + abs(preference[r])
    for j in range(size + 1):
        weights[j] = 0.0
    for _ in range(_NEWTON_STEPS if 0 < total < math.inf else 0):
        if is_stopped(site):
            return
        project(own, weights, n)
        for r in range(np.uint64(n)):
            p, care = 1 / (1 + exp(min(max(-margin[r], -50.0), 50.0))), abs(preference[r]) / total
            pull[r], curvature[r] = care * ((preference[r] > 0) - p), care * p * (1 - p)
        for a in range(size + 1):
            for r in range(np.uint64(n)):
                margin[r] = curvature[r] * pool[a, r]
            for b in range(a, size + 1):
                system[a, b] = system[b, a] = dot(margin, pool[b], n)
            system[a, a] += 1e-12 + 1e-9 * system[a, a]
            system[a, size + 1] = dot(pull, pool[a], n) - 1e-12 * weights[a]
        for a in range(size + 1):
            eliminate(system, a, size + 1)
        substitute(system, size + 1, size + 1)
        moved, length = 0.0, dot(weights, weights, size + 1)
        for a in range(size + 1):
            moved += system[a, size + 1] * system[a, size + 1]
        if not moved <= 1e4 * (1 + length):  # Newton's method has lost its way.
            return
        for a in range(size + 1):
            weights[a] += system[a, size + 1]
        if moved < 1e-4 * length:
            return


@inlined
def _copy(out: F64, values: F64) -> None:
    for j in range(len(out)):
        out[j] = values[j]
