"""Multi-start gradient ascent for soft trees: projected Adam, and local search for integers."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from weald.design.search.region import Region
from weald.design.search.space import Space
from weald.runtime.arrays import F64, Array, F64x2

Score: TypeAlias = Callable[[F64x2], tuple[F64, F64x2]]
"""Maps points to their log-likelihoods, and the derivatives of those by the columns."""

_DRAWS_PER_START = 16
_STEPS = 80
_FIRST_RATE, _LAST_RATE = 0.1, 1e-4  # As fractions of the columns' ranges.
_BETA_1, _BETA_2 = 0.7, 0.9  # Low, as a narrow density's gradient falls fast near its top.
_EPSILON = 1e-4
_ROUNDS = 3
_MAX_LEVELS = 64
_MAX_MOVES = 256


def ascend(score: Score, region: Region, n_starts: int, rng: np.random.Generator) -> F64x2:
    """Return the local maximum of the likelihood that each start leads to, within the space.

    Integer columns are first relaxed to real values, then rounded and held while the rest adjust.
    """
    space = region.space
    points = _adam(score, space, _starts(score, region, n_starts, rng), space.width)
    for _ in range(_ROUNDS if space.levels else 0):
        points = _adam(score, space, _try_levels(score, space, points, rng), space.width)
    points = space.make_feasible(points)
    if space.width[space.is_integer].any():
        real_width = space.width * ~space.is_integer
        points = space.make_feasible(_adam(score, space, points, real_width))
        points = _try_levels(score, space, _try_neighbours(score, space, points, rng), rng)
        points = space.make_feasible(_adam(score, space, points, real_width))
    return points


def _starts(score: Score, region: Region, n_starts: int, rng: np.random.Generator) -> F64x2:
    """Return the starting points: half are random, and half are the best of many draws."""
    points = region.draw(_DRAWS_PER_START * n_starts, rng)
    n_random = n_starts // 2
    best = np.argsort(-score(points[n_random:])[0], kind="stable")[: n_starts - n_random]
    return np.vstack([points[:n_random], points[n_random + best]])


def _adam(score: Score, space: Space, points: F64x2, width: F64) -> F64x2:
    """Run projected Adam from each point, moving only the columns whose `width` is not 0.

    A start has one second moment, not one per column: rescaling columns would turn a gradient
    that only pushes against a constraint into one that moves along it.
    """
    if not width.any():
        return points
    mean, square = np.zeros(points.shape), np.zeros((len(points), 1))
    for step, rate in enumerate(np.geomspace(_FIRST_RATE, _LAST_RATE, _STEPS), 1):
        gradient = _projected_gradient(score, space, points, width)
        mean = _BETA_1 * mean + (1 - _BETA_1) * gradient
        square = _BETA_2 * square + (1 - _BETA_2) * (gradient**2).sum(axis=1, keepdims=True)
        direction = mean / (1 - _BETA_1**step) / np.sqrt(square / (1 - _BETA_2**step) + 1e-300)
        length = rate * np.sqrt(np.count_nonzero(width))
        points = space.project(points + length * width * direction, width)
    return points


def _projected_gradient(score: Score, space: Space, points: F64x2, width: F64) -> F64x2:
    """Return the gradients without the components that a bound or a constraint would cancel."""
    gradient = np.nan_to_num(score(points)[1] * width).clip(-1e100, 1e100)
    lengths = np.linalg.norm(gradient, axis=1, keepdims=True) + 1e-300
    moved = space.project(points + _EPSILON * width * gradient / lengths, width)
    moved -= space.project(points, width)
    return np.asarray(np.nan_to_num(moved / np.where(width > 0, width, 1)) * lengths / _EPSILON)


def _try_levels(score: Score, space: Space, points: F64x2, rng: np.random.Generator) -> F64x2:
    """Set each category column in turn to its best level."""
    for j, codes in space.levels.items():
        tried = rng.permutation(codes)[:_MAX_LEVELS]
        neighbours = points[:, None].repeat(1 + len(tried), axis=1)
        neighbours[:, 1:, j] = tried
        points = _best_neighbour(score, space, neighbours)
    return points


def _try_neighbours(score: Score, space: Space, points: F64x2, rng: np.random.Generator) -> F64x2:
    """Step each integer by 1, and constrained integers by a few together, while that helps."""
    free = np.flatnonzero(space.is_integer & (space.width > 0))
    steps = np.equal.outer(free, np.arange(points.shape[1])) * 1.0
    moves = np.vstack([steps, -steps, _joint_moves(space, rng)])
    for _ in range(_ROUNDS * 3):
        some = np.vstack([0 * moves[0], rng.permutation(moves)[:_MAX_MOVES]])
        points, before = _best_neighbour(score, space, points[:, None] + some), points
        if np.array_equal(points, before, equal_nan=True):
            break
    return points


def _joint_moves(space: Space, rng: np.random.Generator) -> F64x2:
    """Return short random steps of up to four constrained integers that keep every equality."""
    constrained = np.flatnonzero(space.is_integer & (space.width > 0) & space.constrained)
    (weights, low, high), n_drawn = space.constraints, 64 * _MAX_MOVES
    steps = np.zeros((n_drawn, len(constrained)))
    for _ in range(4 if len(constrained) > 1 else 0):
        sizes = rng.normal(0, 2, n_drawn)
        steps[np.arange(n_drawn), rng.integers(len(constrained), size=n_drawn)] = sizes
    steps = steps.round()
    changes = np.abs(steps @ weights[low == high][:, constrained].T).sum(axis=1)
    steps = np.unique(steps[changes <= 1e-12 * np.abs(weights).max(initial=0)], axis=0)
    steps = steps[np.abs(steps).sum(axis=1).argsort(kind="stable")[1 : 1 + _MAX_MOVES]]
    moves = np.zeros((len(steps), len(space.low)))
    moves[:, constrained] = steps
    return moves


def _best_neighbour(score: Score, space: Space, neighbours: Array) -> F64x2:
    """Return the best of each start's neighbours, (n_starts, n_neighbours, n_columns).

    The first neighbour is the start itself. A feasible start moves only to a feasible neighbour.
    """
    n_starts, _, n_columns = neighbours.shape
    flat = neighbours.reshape(-1, n_columns)
    is_feasible = space.allows(flat).reshape(n_starts, -1)
    allowed = (is_feasible >= is_feasible[:, :1]).ravel()
    scores = np.full(len(flat), -np.inf)
    scores[allowed] = score(flat[allowed])[0]
    return np.asarray(neighbours[np.arange(n_starts), scores.reshape(n_starts, -1).argmax(axis=1)])
