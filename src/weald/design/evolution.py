"""A search that needs no gradient: many lineages, whose offspring are judged in batches."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from weald.design.region import Region
from weald.design.space import NEARLY, Space
from weald.runtime.arrays import I64, F64x2

Keys: TypeAlias = Callable[[F64x2], F64x2]
"""Returns (n_points, n_keys). Less is better, and a key counts only where those before it tie."""

_SCREENED = 64  # Points drawn for each lineage.
_GENERATIONS, _OFFSPRING = 30, 16
_STAGES = (1, 4, 16)  # In each, one lineage in so many goes on, with more offspring.
_FIRST_STEP, _LAST_STEP = 0.3, 1e-3  # As shares of the columns' ranges.


def evolve(keys: Keys, region: Region, n_lineages: int, rng: np.random.Generator) -> F64x2:
    """Return the best point of each lineage. All obey the space."""
    space = region.space
    drawn = region.tidy(region.draw(_SCREENED * n_lineages, rng), rng)
    best = ranking(np.c_[~space.allows(drawn, NEARLY), keys(drawn)])[:n_lineages]
    points = space.settle(drawn[best])
    scores = keys(points)
    for stage, thinning in enumerate(_STAGES):
        going = ranking(scores)[: max(n_lineages // thinning, min(n_lineages, 2))]
        n_offspring = _OFFSPRING * max(min(n_lineages // len(going), 8), 32 // n_lineages)
        for step in np.geomspace(_FIRST_STEP / 2**stage, 30 * _LAST_STEP / 5**stage, _GENERATIONS):
            parents = points[going].repeat(n_offspring, axis=0)
            young = region.tidy(_vary(parents, points, space, step, rng), rng)
            young = np.where(space.allows(young, NEARLY)[:, None], young, parents)
            family = np.tile(np.arange(len(going)), (n_offspring, 1)).T.ravel()
            family = np.r_[np.arange(len(going)), family]
            both = np.vstack([points[going], young])
            judged = np.vstack([scores[going], keys(young)])
            fittest = ranking(np.c_[family, judged])[:: 1 + n_offspring]
            points[going], scores[going] = both[fittest], judged[fittest]
    return space.settle(points)


def ranking(keys: F64x2) -> I64:
    return np.lexsort(keys.T[::-1])


def _vary(parents: F64x2, kin: F64x2, space: Space, step: float, rng: np.random.Generator) -> F64x2:
    """Change a few columns, as suits trees, or move along the gap between two of the lineages.

    Those gaps lie along whatever narrow ridge the constraints have left.
    """
    n, free = len(parents), space.width > 0
    free[list(space.levels)] = True
    chances = rng.random(parents.shape) + ~free
    share = rng.random((n, 1)) ** 2
    chosen = free & ((chances < share) | (chances == chances.min(axis=1, keepdims=True)))
    lengths = step * np.exp(rng.normal(0, 1, (n, 1)))
    moves = (
        chosen
        * rng.normal(size=parents.shape)
        * np.maximum(lengths * space.width, 0.7 * space.whole)
    )

    first, second = np.nan_to_num(rng.choice(kin, (2, n)))
    gaps = (first - second) * (space.width > 0) * np.minimum(3 * lengths, 1)
    kind = rng.random((n, 1))
    young = parents + np.where(kind < 0.25, gaps + 0.1 * moves, moves)
    young = np.where((kind > 0.9) & chosen, first, young)  # Some columns of another lineage.
    for j, codes in space.levels.items():
        changes = chosen[:, j] & (rng.random(n) < 0.5)
        young[:, j] = np.where(changes, rng.choice(codes, n), parents[:, j])
    return np.asarray(young)
