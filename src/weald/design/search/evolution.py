"""An evolution strategy that searches the inputs of any model, with no need for gradients."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from weald.design.search.region import Region
from weald.design.search.space import TOLERANCE, Space
from weald.runtime.arrays import I64, F64x2

Objectives: TypeAlias = Callable[[F64x2], F64x2]
"""Maps points to (n_points, n_objectives). Lower is better; later objectives break ties."""

_DRAWS_PER_START = 64
_GENERATIONS, _OFFSPRING = 30, 16
_STAGES = (1, 4, 16)  # In each stage, one start in so many goes on, with more offspring.
_FIRST_STEP, _LAST_STEP = 0.3, 1e-3  # As fractions of the columns' ranges.


def evolve(
    objectives: Objectives, region: Region, n_starts: int, rng: np.random.Generator
) -> F64x2:
    """Return the best point found from each start, within the space.

    In each generation, a start's point is replaced by the best of itself and its offspring.
    """
    space = region.space
    drawn = region.repair(region.draw(_DRAWS_PER_START * n_starts, rng), rng)
    best = ranking(np.c_[~space.allows(drawn, TOLERANCE), objectives(drawn)])[:n_starts]
    points = space.make_feasible(drawn[best])
    scores = objectives(points)
    for stage, thinning in enumerate(_STAGES):
        active = ranking(scores)[: max(n_starts // thinning, min(n_starts, 2))]
        n_offspring = _OFFSPRING * max(min(n_starts // len(active), 8), 32 // n_starts)
        family = np.r_[np.arange(len(active)), np.arange(len(active)).repeat(n_offspring)]
        for step in np.geomspace(_FIRST_STEP / 2**stage, 30 * _LAST_STEP / 5**stage, _GENERATIONS):
            parents = points[active].repeat(n_offspring, axis=0)
            offspring = region.repair(mutate(parents, points, space, step, rng), rng)
            offspring = np.where(space.allows(offspring, TOLERANCE)[:, None], offspring, parents)
            pool = np.vstack([points[active], offspring])
            pool_scores = np.vstack([scores[active], objectives(offspring)])
            fittest = ranking(np.c_[family, pool_scores])[:: 1 + n_offspring]
            points[active], scores[active] = pool[fittest], pool_scores[fittest]
    return space.make_feasible(points)


def ranking(scores: F64x2) -> I64:
    """Return the order that sorts the rows lexicographically, best first."""
    return np.lexsort(scores.T[::-1])


def mutate(
    parents: F64x2, population: F64x2, space: Space, step: float, rng: np.random.Generator
) -> F64x2:
    """Return an offspring of each parent, by mutation, differential mutation or crossover.

    Most change a few columns, which suits trees. A quarter move along the difference between two
    points of the population, which follows any narrow ridge that the constraints have left.
    """
    n, free = len(parents), space.is_free
    chances = rng.random(parents.shape) + ~free
    rate = rng.random((n, 1)) ** 2
    chosen = free & ((chances < rate) | (chances == chances.min(axis=1, keepdims=True)))
    lengths = step * np.exp(rng.normal(0, 1, (n, 1)))
    deviations = np.maximum(lengths * space.width, 0.7 * space.step)
    moves = chosen * rng.normal(size=parents.shape) * deviations

    first, second = np.nan_to_num(rng.choice(population, (2, n)))
    differences = (first - second) * (space.width > 0) * np.minimum(3 * lengths, 1)
    operator = rng.random((n, 1))
    offspring = parents + np.where(operator < 0.25, differences + 0.1 * moves, moves)
    offspring = np.where((operator > 0.9) & chosen, first, offspring)  # Crossover.
    for j, codes in space.levels.items():
        changes = chosen[:, j] & (rng.random(n) < 0.5)
        offspring[:, j] = np.where(changes, rng.choice(codes, n), parents[:, j])
    return np.asarray(offspring)
