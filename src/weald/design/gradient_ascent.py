"""Climbing to a goal from many starts: Adam for numbers, and trials for all that is discrete."""

import numpy as np

from weald.design.goals import Goal
from weald.design.region import Region
from weald.design.space import Space
from weald.runtime.arrays import F64, F64x2

_SCREENED = 16  # Points drawn for each start.
_STEPS = 80
_FIRST_RATE, _LAST_RATE = 0.1, 1e-4  # As shares of the columns' ranges.
_MOMENTUM, _MEMORY = 0.7, 0.9  # Short, as a narrow density's gradient falls fast near its top.
_PROBE = 1e-4
_ROUNDS = 3
_MOST_LEVELS = 64
_MOST_MOVES = 256


def climb(goal: Goal, region: Region, n_starts: int, rng: np.random.Generator) -> F64x2:
    """Return the local optimum that each start leads to. All obey the space.

    Whole numbers are first let take any value, and then rounded and held while the rest adjust.
    """
    space = region.space
    points = _ascend(goal, space, _starts(goal, region, n_starts, rng), space.width)
    for _ in range(_ROUNDS if space.levels else 0):
        points = _ascend(goal, space, _try_levels(goal, space, points, rng), space.width)
    points = space.settle(points)
    if space.width[space.whole].any():
        rest = space.width * ~space.whole
        points = space.settle(_ascend(goal, space, points, rest))
        points = _try_levels(goal, space, _try_neighbours(goal, space, points, rng), rng)
        points = space.settle(_ascend(goal, space, points, rest))
    return points


def _starts(goal: Goal, region: Region, n_starts: int, rng: np.random.Generator) -> F64x2:
    """Half the starts are as drawn, and half the best of many."""
    points = region.draw(_SCREENED * n_starts, rng)
    n_random = n_starts // 2
    best = np.argsort(-goal.score(points[n_random:])[0], kind="stable")[: n_starts - n_random]
    return np.vstack([points[:n_random], points[n_random + best]])


def _ascend(goal: Goal, space: Space, points: F64x2, width: F64) -> F64x2:
    """Projected Adam, on the columns that have a width.

    A start has one second moment, not one per column: rescaling columns would turn a gradient
    that only pushes against a constraint into one that moves along it.
    """
    if not width.any():
        return points
    mean, square = np.zeros(points.shape), np.zeros((len(points), 1))
    for step, rate in enumerate(np.geomspace(_FIRST_RATE, _LAST_RATE, _STEPS), 1):
        slopes = _allowed_part(space, points, np.nan_to_num(goal.score(points)[1] * width), width)
        mean = _MOMENTUM * mean + (1 - _MOMENTUM) * slopes
        square = _MEMORY * square + (1 - _MEMORY) * (slopes**2).sum(axis=1, keepdims=True)
        direction = mean / (1 - _MOMENTUM**step) / np.sqrt(square / (1 - _MEMORY**step) + 1e-300)
        length = rate * np.sqrt(np.count_nonzero(width))
        points = space.project(points + length * width * direction, width)
    return points


def _allowed_part(space: Space, points: F64x2, slopes: F64x2, width: F64) -> F64x2:
    """Take from each gradient what a bound or a constraint would cancel."""
    slopes = slopes.clip(-1e100, 1e100)
    lengths = np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300
    moved = space.project(points + _PROBE * width * slopes / lengths, width)
    moved -= space.project(points, width)
    return np.asarray(np.nan_to_num(moved / np.where(width > 0, width, 1)) * lengths / _PROBE)


def _try_levels(goal: Goal, space: Space, points: F64x2, rng: np.random.Generator) -> F64x2:
    """Give each category in turn its best level."""
    for j, codes in space.levels.items():
        tried = rng.permutation(codes)[:_MOST_LEVELS]
        trials = points[:, None].repeat(1 + len(tried), axis=1)
        trials[:, 1:, j] = tried
        points = _best(goal, space, trials)
    return points


def _try_neighbours(goal: Goal, space: Space, points: F64x2, rng: np.random.Generator) -> F64x2:
    """Step each whole number by 1, and tied ones by a few together, while that helps."""
    free = np.flatnonzero(space.whole & (space.width > 0))
    steps = np.equal.outer(free, np.arange(points.shape[1])) * 1.0
    moves = np.vstack([steps, -steps, _joint_moves(space, rng)])
    for _ in range(_ROUNDS * 3):
        some = np.vstack([0 * moves[0], rng.permutation(moves)[:_MOST_MOVES]])
        points, before = _best(goal, space, points[:, None] + some), points
        if np.array_equal(points, before, equal_nan=True):
            break
    return points


def _joint_moves(space: Space, rng: np.random.Generator) -> F64x2:
    """Return short random steps of up to four tied whole numbers, which keep every equality."""
    tied = np.flatnonzero(space.whole & (space.width > 0) & space.tied)
    (weights, low, high), n_drawn = space.constraints, 64 * _MOST_MOVES
    steps = np.zeros((n_drawn, len(tied)))
    for _ in range(4 if len(tied) > 1 else 0):
        steps[np.arange(n_drawn), rng.integers(len(tied), size=n_drawn)] = rng.normal(0, 2, n_drawn)
    steps = steps.round()
    changes = np.abs(steps @ weights[low == high][:, tied].T).sum(axis=1)
    steps = np.unique(steps[changes <= 1e-12 * np.abs(weights).max(initial=0)], axis=0)
    steps = steps[np.abs(steps).sum(axis=1).argsort(kind="stable")[1 : 1 + _MOST_MOVES]]
    moves = np.zeros((len(steps), len(space.low)))
    moves[:, tied] = steps
    return moves


def _best(goal: Goal, space: Space, trials: F64x2) -> F64x2:
    """Return the best of each start's trials. The first is the start as it is."""
    n_starts, n_trials, n_columns = trials.shape
    flat = trials.reshape(-1, n_columns)
    obeys = space.allows(flat).reshape(n_starts, n_trials)
    allowed = (obeys >= obeys[:, :1]).ravel()
    scores = np.full(len(flat), -np.inf)
    scores[allowed] = goal.score(flat[allowed])[0]
    return np.asarray(
        trials[np.arange(n_starts), scores.reshape(n_starts, n_trials).argmax(axis=1)]
    )
