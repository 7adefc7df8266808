"""Hold a search to the relations that its model's training rows all obey."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from weald.design.search.space import Space
from weald.runtime.arrays import F64, F64x2, Maskx2
from weald.tables.names import quote_list
from weald.tables.summary.relations import Equation, Relations

LIFT = "relations=False (on the command line, --no-relations)"

_SWEEPS, _SLACK = 2, 1e-9


@dataclass(frozen=True)
class KeptRelations:
    """The relations that bind a free column. Their sums are among the `space`'s constraints."""

    space: Space
    relations: Relations
    labels: Sequence[str]

    @classmethod
    def of(cls, space: Space, relations: Relations, labels: Sequence[str]) -> "KeptRelations":
        """Leave out what the user's fixed values or own constraints settle, and add the sums."""
        kept, point, own = [], space.low[None], space.constraints.weights
        for equation in relations.equations:
            if np.isnan(point[0, equation.columns]).any():
                continue
            if not space.is_free[equation.columns].any():
                if excess(equation, point)[0]:
                    _warn_of_fixed(equation.in_words(labels))
            elif equation.of_logs:
                kept.append(equation)
            elif (narrower := _with_sum(space, equation, own, labels)) is not None:
                space = narrower
                kept.append(equation)
        pairs = relations.excluded
        is_settled = ~space.is_free[relations.column_of_slot[pairs]].any(axis=1)
        if (clashes := relations.indicators(point)[0, pairs].all(axis=1) & is_settled).any():
            first, second = (labels[j] for j in relations.column_of_slot[pairs[clashes][0]])
            _warn_of_fixed(f"these values of {first!r} and {second!r} do not occur together")
        return cls(space, Relations(tuple(kept), relations.axes, pairs[~is_settled]), labels)

    @cached_property
    def products(self) -> list[Equation]:
        return [x for x in self.relations.equations if x.of_logs]

    def notes(self) -> Iterator[str]:
        """Yield a sentence for each kind of relation that is kept."""
        for equation in self.relations.equations:
            yield f"As in the training rows, {equation.in_words(self.labels)}."
        if len(pairs := self.relations.excluded):
            names = [self.labels[j] for j in np.unique(self.relations.column_of_slot[pairs])]
            yield f"Values of {quote_list(names, 4)} that never occur together are kept apart."

    def violation(self, points: F64x2) -> F64:
        """Return the number of excluded pairs, plus how far the products are off, in logs."""
        amounts = [np.abs(excess(x, points)) for x in self.products]
        return np.asarray(self._clashes(points).sum(axis=1) + sum(amounts), np.float64)

    def shortfalls(self, point: F64) -> Iterator[str]:
        broken = [x.in_words(self.labels) for x in self.products if excess(x, point[None])[0]]
        pairs = self.relations.excluded[self._clashes(point[None])[0]]
        for first, second in self.relations.column_of_slot[pairs[:1]].tolist():
            broken.append(f"which {self.labels[first]!r} goes with which {self.labels[second]!r}")
        for relation in broken:
            yield (
                f"no inputs were found that keep a relation of the training rows: {relation}. Free "
                f"one of those columns, or pass {LIFT}"
            )

    def separate(
        self, points: F64x2, rng: np.random.Generator, held: Maskx2 | None = None
    ) -> F64x2:
        """Give each column that is not `held` the value that is in the fewest excluded pairs."""
        relations, points = self.relations, points.copy()
        for _ in range(_SWEEPS):
            if not len(rows := np.flatnonzero(self._clashes(points).any(axis=1))):
                break
            marks = relations.indicators(points[rows])
            for j in rng.permutation(list(self._options)).tolist():
                now, options = relations.slots(j, points[rows, j]), self._options[j]
                n_now = (marks & relations.is_excluded[now]).sum(axis=1)
                own = np.flatnonzero(n_now if held is None else n_now * ~held[rows, j])
                slots = relations.slots(j, options)
                counts = (marks[own, None] & relations.is_excluded[slots]).sum(axis=2)
                far = np.nan_to_num(np.abs(options - points[rows[own], j, None]) / np.ptp(options))
                ties = rng.random(counts.shape) if j in self.space.levels else far.clip(0, 1)
                best = (counts + ties / 2).argmin(axis=1)
                helps = counts.min(axis=1) < n_now[own]
                own, best = own[helps], best[helps]
                points[rows[own], j] = options[best]
                marks[own, now[own]], marks[own, slots[best]] = False, True
        return points

    def solve_products(self, points: F64x2, rng: np.random.Generator | None) -> F64x2:
        """Restore each product through one of its columns that is in no sum.

        That is a random one or, with no `rng`, the one that is the product of the others.
        """
        space, points = self.space, points.copy()
        for equation in self.products:
            columns = equation.columns[np.argsort(equation.weights * equation.weights.sum())]
            free = columns[space.is_free[columns]]
            free = free if space.constrained[free].all() else free[~space.constrained[free]]
            chosen = rng.choice(free, len(points)) if rng else free[:1].repeat(len(points))
            for j in free.tolist():
                points[chosen == j] = solved_for(space, equation, points[chosen == j], j)
        return points

    def _clashes(self, points: F64x2) -> Maskx2:
        return np.asarray(self.relations.indicators(points)[:, self.relations.excluded].all(axis=2))

    @cached_property
    def _options(self) -> dict[int, F64]:
        """For each free column with slots, its allowed values: for a number, one in each slot."""
        space, options = self.space, {}
        for j, axis in self.relations.axes.items():
            if j in space.levels:
                options[j] = space.levels[j] * 1.0
            elif space.is_free[j]:
                ends = np.r_[space.low[j], axis.edges, space.high[j]].clip(
                    space.low[j], space.high[j]
                )
                options[j] = np.unique(space.snap(j, ends[1:] / 2 + ends[:-1] / 2))
        return {j: x for j, x in options.items() if len(x) > 1}


def excess(equation: Equation, points: F64x2) -> F64:
    """Return how far each point's sum lies above the training rows' sums, or below them."""
    sums, low, high = equation.sums(points), equation.low, equation.high
    slack = _SLACK * max(abs(low), abs(high), 1.0) if math.isfinite(low + high) else 0.0
    return np.asarray(np.nan_to_num(sums - sums.clip(low - slack, high + slack)))


def solved_for(space: Space, equation: Equation, points: F64x2, j: int) -> F64x2:
    """Return the points with column j set to restore the equation, as far as its bounds allow."""
    sums, points, (low, usual, high) = equation.sums(points), points.copy(), equation[3:]
    inset = 0.02 * (high - low) if math.isfinite(high - low) else 0.0
    wanted = sums.clip(low + inset, high - inset) if math.isnan(usual) else usual
    change = (wanted - sums) / equation.weights[equation.columns == j]
    with np.errstate(over="ignore", invalid="ignore"):
        values = points[:, j] * np.exp(change) if equation.of_logs else points[:, j] + change
    points[:, j] = space.snap(j, np.nan_to_num(values).clip(space.low[j], space.high[j]))
    return points


def _with_sum(space: Space, equation: Equation, own: F64x2, labels: Sequence[str]) -> Space | None:
    """Return the space under the usual sum or, failing that, any that training had.

    Return None if one of the user's `own` constraints asks for another value of that very sum.
    """
    weights = np.zeros(len(space.low))
    weights[equation.columns] = equation.weights
    for low, high in (equation.usual,) * 2, (equation.low, equation.high):
        narrower = replace(space, constraints=space.constraints.joined(weights, low, high))
        if not math.isnan(low) and narrower.is_feasible:
            return narrower
    if any(row.any() and np.allclose(row, weights * row[equation.columns[0]]) for row in own):
        return None
    raise ValueError(
        f"The request contradicts the training rows, in all of which {equation.in_words(labels)}. "
        f"Widen the bounds, free a fixed column or, to go where no row is, pass {LIFT}."
    )


def _warn_of_fixed(relation: str) -> None:
    warnings.warn(f"The fixed values are unlike the training rows, where {relation}.", stacklevel=5)
