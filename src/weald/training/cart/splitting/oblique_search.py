"""Oblique splits for a single tree: a local search that starts from the best axis-aligned split.

As in OC1, one coefficient at a time is moved for as long as the gain rises. That alone sticks in
local optima, and seldom finds the narrow gap between two classes. So the search first fits a
logistic regression of the side that suits each row better. Each further term pays a penalty.
"""

import math

import numpy as np

from weald.runtime.arrays import F64, U32, Record
from weald.runtime.compiling import outlined
from weald.runtime.elementary import exp
from weald.training.cart.linear.algebra import back_substitute, copy, dot, eliminate, standardise
from weald.training.cart.linear.state import MAX_TERMS
from weald.training.cart.splitting import oblique
from weald.training.cart.splitting.oblique import BEST_CUT, EXACT, NodeContext, beats, is_stopped

_TERM_PENALTY = 3.0  # In units of one row's impurity after the split.
_REFITS = 3
_NEWTON_STEPS = 25
_N_SCALES = 5  # Of the moves of one coefficient, each half the last.
_SWEEPS = 2  # Over all the coefficients, at each scale.
_BINS, _LINEAR_LEAF_BINS = 64, 16
_MAX_PERTURBED = 2**21  # Of rows times terms. In a larger node the moves would take too long.


@outlined
def search_direction(node: Record, i: int, ctx: NodeContext, goes_left: U32) -> None:
    """Replace node i's axis-aligned split by an oblique one, if the search finds a better one.

    `goes_left` (n_rows,) is each row's side in the axis-aligned split, and is overwritten.
    """
    splits, n = ctx.linear.oblique, len(ctx.rows)
    size = min(len(splits.eligible), MAX_TERMS)
    _find_preferences(ctx, goes_left)
    if size < len(splits.eligible):
        _screen_columns(node, ctx)
    oblique.select_columns(ctx, size)
    best, trial, best_score = splits.directions[0, :size], splits.directions[1, :size], node.gain
    for j in range(size):
        best[j] = ctx.linear.numeric.column[splits.eligible[j]] == node.feature
    for _ in range(_REFITS):
        _fit_logistic(ctx, size)
        score, cut = _penalised_gain(node, ctx, trial, EXACT)
        if not beats(score, best_score, node):
            break
        best_score = score
        copy(best, trial)
        for r in range(n):
            goes_left[r] = ctx.work.hist.bins[r] <= cut
        _find_preferences(ctx, goes_left)
    copy(trial, best)
    if best_score < node.impurity * (1 - 1e-9) and n * size <= _MAX_PERTURBED:
        _perturb(node, ctx, trial)
    for j in range(-1, size):  # Try the perturbed direction, and then drop each term in turn.
        if j >= 0 and not best[j]:
            continue
        if j >= 0:
            copy(trial, best)
            trial[j] = 0.0
        score, _ = _penalised_gain(node, ctx, trial, EXACT)
        if score >= 0 and not beats(best_score, score, node):
            best_score = score
            copy(best, trial)
    if beats(best_score, node.gain, node):
        oblique.store_split(node, i, ctx, size, BEST_CUT)


@outlined
def _perturb(node: Record, ctx: NodeContext, direction: F64) -> None:
    """Move each coefficient either way, by ever smaller steps, and keep each move that gains."""
    n_bins = min(_LINEAR_LEAF_BINS if ctx.linear.leaves.enabled else _BINS, 2 * len(ctx.rows))
    best_score = _penalised_gain(node, ctx, direction, n_bins)[0]
    for scale in range(_N_SCALES):
        for _ in range(_SWEEPS):
            step = math.sqrt(dot(direction, direction, len(direction))) / (1 << scale) or 1.0
            before = best_score
            for j in range(len(direction)):
                start = direction[j]
                for move in (step, -step):
                    direction[j] = start + move
                    score = _penalised_gain(node, ctx, direction, n_bins)[0]
                    if beats(score, best_score, node):
                        best_score = score
                        break
                    direction[j] = start
            if best_score == before:
                break


@outlined
def _penalised_gain(node: Record, ctx: NodeContext, coef: F64, n_bins: int) -> tuple[float, int]:
    """Return a direction's gain less the penalty for its terms beyond the first, and its cut."""
    n, n_terms = len(ctx.rows), 0
    for value in coef:
        n_terms += value != 0
    if 2 * n_terms > n or is_stopped(ctx):  # With so few rows to a term, anything separates.
        return -1.0, 0
    oblique.project(ctx.linear.oblique, coef, n)
    gain, cut = oblique.score_projection(ctx, n_bins, BEST_CUT)
    return gain - _TERM_PENALTY * (n_terms - 1) * (node.impurity - gain) / n, cut


@outlined
def _find_preferences(ctx: NodeContext, goes_left: U32) -> None:
    """Set `by_row[1]` to how much each row prefers the right side's means to the left side's.

    The measure is the squared error, with a class's probability as its mean. Every criterion ranks
    the sides much as that error does.
    """
    samples, n, has_gaps = ctx.work.samples, len(ctx.rows), len(ctx.work.samples.observed) > 0
    preference, offset, left_weight, right_weight = ctx.linear.oblique.by_row[1], 0.0, 0.0, 0.0
    for r in range(n):
        preference[r] = 0.0
    for k in range(len(samples.weighted_y)):
        weighted_y = samples.weighted_y[k]
        weights = samples.observed[k] if has_gaps else samples.weight
        if has_gaps or k == 0:
            left_weight, right_weight = _side_sums(weights[:n], goes_left)
        for run in range(ctx.n_runs):
            start, stop = samples.run_start[run], samples.run_start[run + 1]
            left, right = _side_sums(weighted_y[start:stop], goes_left[start:])
            left, right = left / max(left_weight, 1e-300), right / max(right_weight, 1e-300)
            offset += (right * right - left * left) / 2
            for r in range(start, stop):
                preference[r] += weighted_y[r] * (right - left)
        if has_gaps or k == len(samples.weighted_y) - 1:  # Outputs of the same weights share this.
            for r in range(n):
                preference[r] -= weights[r] * offset
            offset = 0.0


@outlined
def _side_sums(terms: F64, goes_left: U32) -> tuple[float, float]:
    left = total = 0.0
    for r in range(len(terms)):
        left, total = left + terms[r] * goes_left[r], total + terms[r]
    return left, total - left


@outlined
def _screen_columns(node: Record, ctx: NodeContext) -> None:
    """Move to the front the axis split's column, and those most correlated with the preferences."""
    splits, numeric, n = ctx.linear.oblique, ctx.linear.numeric, len(ctx.rows)
    eligible, relevance = splits.eligible, splits.relevance
    for j in range(len(eligible)):
        if is_stopped(ctx):
            return
        column, weights = numeric.values[eligible[j]], ctx.work.samples.weight
        standardise(splits.selected[0], splits.stats[0], column, ctx.rows, weights)
        is_axis = numeric.column[eligible[j]] == node.feature
        relevance[j] = math.inf if is_axis else abs(dot(splits.selected[0], splits.by_row[1], n))
    for j in range(MAX_TERMS):
        for other in range(j + 1, len(eligible)):
            if relevance[other] > relevance[j]:
                relevance[j], relevance[other] = relevance[other], relevance[j]
                eligible[j], eligible[other] = eligible[other], eligible[j]


@outlined
def _fit_logistic(ctx: NodeContext, size: int) -> None:
    """Fit the trial direction, with an intercept, to the rows' preferred sides by Newton's method.

    A row weighs as much as it prefers its side.
    """
    splits, by_row, n = ctx.linear.oblique, ctx.linear.oblique.by_row, len(ctx.rows)
    coef, system, x = splits.directions[1, : size + 1], splits.newton_system, splits.selected
    margin, preference, gradient, hessian = by_row[0], by_row[1], by_row[2], by_row[3]
    total = 0.0
    for r in range(n):
        x[size, r], total = 1.0, total + abs(preference[r])
    for j in range(size + 1):
        coef[j] = 0.0
    for _ in range(_NEWTON_STEPS if 0 < total < math.inf else 0):
        if is_stopped(ctx):
            return
        oblique.project(splits, coef, n)
        for r in range(np.uint64(n)):
            p, weight = 1 / (1 + exp(min(max(-margin[r], -50.0), 50.0))), abs(preference[r]) / total
            gradient[r], hessian[r] = weight * ((preference[r] > 0) - p), weight * p * (1 - p)
        for a in range(size + 1):
            for r in range(np.uint64(n)):
                margin[r] = hessian[r] * x[a, r]
            for b in range(a, size + 1):
                system[a, b] = system[b, a] = dot(margin, x[b], n)
            system[a, a] += 1e-12 + 1e-9 * system[a, a]
            system[a, size + 1] = dot(gradient, x[a], n) - 1e-12 * coef[a]
        for a in range(size + 1):
            eliminate(system, a, size + 1)
        back_substitute(system, size + 1, size + 1)
        squared_step, squared_norm = 0.0, dot(coef, coef, size + 1)
        for a in range(size + 1):
            squared_step += system[a, size + 1] * system[a, size + 1]
        if not squared_step <= 1e4 * (1 + squared_norm):  # Newton's method has diverged.
            return
        for a in range(size + 1):
            coef[a] += system[a, size + 1]
        if squared_step < 1e-4 * squared_norm:
            return
