"""Oblique splits for forests and extra trees: the best of a few sparse random projections."""

from weald.runtime.arrays import Record
from weald.runtime.compiling import inlined, outlined
from weald.runtime.streams import derive_seed, uniform
from weald.training.cart.linear.algebra import copy
from weald.training.cart.linear.state import MAX_TERMS
from weald.training.cart.splitting import oblique
from weald.training.cart.splitting.oblique import BEST_CUT, EXACT, NodeContext, beats


@outlined
def try_random_projections(node: Record, i: int, ctx: NodeContext, seed: int) -> None:
    """Draw directions, and make the best one node i's split if it beats the axis-aligned split.

    They are by turns a random pair of columns, and the best direction so far with one more column.
    """
    splits, eligible, params = ctx.linear.oblique, ctx.linear.oblique.eligible, ctx.params
    size = min(len(eligible), 2 * params.max_features + 1, MAX_TERMS)
    for j in range(size):
        drawn = j + _random_integer(len(eligible) - j, seed, j)
        eligible[j], eligible[drawn] = eligible[drawn], eligible[j]
    oblique.select_columns(ctx, size)
    best, trial = splits.directions[0, :size], splits.directions[1, :size]
    best_gain, best_at = -1.0, 0.0
    n_bins = min(params.max_bins, 2 * len(ctx.rows), len(ctx.work.hist.gains)) or EXACT
    for t in range(2 * min(params.max_features, MAX_TERMS)):
        if oblique.is_stopped(ctx):
            return
        trial_seed, extends = derive_seed(seed, -1 - t), t % 2 == 1 and best_gain >= 0
        for j in range(size):
            trial[j] = best[j] if extends else 0.0
        first = _random_integer(size, trial_seed, 0)
        trial[first] += 2 * uniform(trial_seed, 1) - 1
        if not extends:
            trial[(first + 1 + _random_integer(size - 1, trial_seed, 2)) % size] = 1.0
        at = uniform(trial_seed, 3) if params.random_cuts else BEST_CUT
        oblique.project(splits, trial, len(ctx.rows))
        gain, _ = oblique.score_projection(ctx, n_bins, at)
        if beats(gain, best_gain, node):
            best_gain, best_at = gain, at
            copy(best, trial)
    if beats(best_gain, node.gain, node):
        oblique.store_split(node, i, ctx, size, best_at)


@inlined
def _random_integer(limit: int, seed: int, index: int) -> int:
    return int(uniform(seed, index) * limit)
