"""Screen candidates for generated features, by how much they explain of held-out residuals."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from weald.runtime.arrays import F64, I64, F64x2, Mask
from weald.tables.examples import Examples
from weald.tables.features.feature_map import MAX_SET_LEVELS
from weald.tables.features.generated import (
    OPERATORS,
    RELATIVE,
    STATISTICS,
    Arithmetic,
    Recipe,
    group_keys,
)
from weald.tables.reading.scalars import Kind
from weald.tables.schema import Schema
from weald.tables.targets.target import Target
from weald.training.features.generating import axis_of, group_means
from weald.training.held_out import effective_counts, groups_of, shuffled_sample, weights_of

FEWEST_ROWS = 150

_MOST_ROWS, _MOST_TARGETS = 12_000, 4
_FEW_VALUES = 100  # A number with at most so many may form groups.
_FALSE_DISCOVERIES, _STILL_SIGNIFICANT = 0.1, 0.08
_EXTENDED = 4  # The best formulas of two columns, to which a third is tried.


class Breadth(NamedTuple):
    """How many of the most important columns to combine, and the most features to keep."""

    n_numbers: int = 24
    n_grouping: int = 10
    n_kept: int = 24


def screen(
    schema: Schema,
    target: Target,
    rows: Examples,
    predictions: F64x2,
    importances: F64,
    is_free: Mask,
    breadth: Breadth,
) -> tuple[Recipe, ...]:
    """Return the recipes that explain what a model's held-out `predictions` missed.

    Crosses of two large categories are too sparse to test, and all pass. Only the columns that
    are `is_free` take part.
    """
    chosen = np.unique(groups_of(rows), return_index=True)[1]  # A group's rows err alike anyway.
    if len(chosen := shuffled_sample(chosen, _MOST_ROWS)) < FEWEST_ROWS:
        return ()
    residuals = _Residuals(target, rows.take(chosen), predictions[chosen])
    ranked = [j for j in np.argsort(-importances, kind="stable").tolist() if is_free[j]]
    columns = _Columns(schema, rows.take(chosen), ranked, breadth)
    tried = [*columns.formulas(), *columns.statistics(target.n_columns <= 2 * _MOST_TARGETS)]
    sparse = list(filter(columns.is_sparse_cross, tried))
    kept = _select([x for x in tried if x not in sparse], columns, residuals, breadth.n_kept)
    best = [x for x in kept if x.operation in OPERATORS][:_EXTENDED]
    extended = _select(columns.extended(best), columns, residuals, breadth.n_kept // 2)
    return (*kept, *extended, *sparse)


class _Columns:
    """The columns worth combining, and the cells into which a recipe divides the rows."""

    def __init__(self, schema: Schema, rows: Examples, ranked: list[int], breadth: Breadth) -> None:
        ranked = [j for j in ranked if j not in schema.vocabularies and j not in schema.cycles]
        self.values = {j: rows.table.column(j) for j in ranked[: 3 * breadth.n_numbers]}
        self.axes = {j: axis_of(x, schema.n_levels[j]) for j, x in self.values.items()}
        numbers = [
            j for j, x in self.axes.items() if len(x.edges) > 3 and schema.kinds[j] == Kind.NUMBER
        ]
        most = min(_FEW_VALUES, len(rows) // 10)
        grouping = [j for j, x in self.axes.items() if x.n_levels > 1 or 0 < len(x.edges) < most]
        self.numbers, self.grouping = numbers[: breadth.n_numbers], grouping[: breadth.n_grouping]
        self.slots = {j: self.axes[j].slots(self.values[j]) for j in self.grouping}
        self.is_positive = schema.low > 0
        self.n_bins = int(np.clip(math.sqrt(len(rows)) / 5, 4, 16))

    def formulas(self) -> Iterator[Recipe]:
        for pair in itertools.combinations(self.numbers, 2):
            yield from (Recipe(operator, pair) for operator in OPERATORS)

    def extended(self, formulas: list[Recipe]) -> Iterator[Recipe]:
        for (first, pair), j in itertools.product(formulas, self.numbers):
            yield from (Recipe(first + x, (*pair, j)) for x in OPERATORS if j not in pair)

    def statistics(self, with_means: bool) -> Iterator[Recipe]:
        for n in 1, 2, 3:
            for columns in itertools.combinations(self.grouping, n):
                size = math.prod(self.axes[j].size for j in columns)
                if with_means and size < 2**53 and (n > 1 or not self.axes[columns[0]].n_levels):
                    yield Recipe("mean", columns)
                if n < 3 and size > 32:
                    yield Recipe("count", columns)
        for j, by in itertools.product(self.numbers[:6], self.grouping[:6]):
            if j != by and self.axes[by].size > 5:
                yield Recipe("ratio" if self.is_positive[j] else "difference", (j, by))

    def is_sparse_cross(self, recipe: Recipe) -> bool:
        is_pair = recipe.operation in ("mean", "count") and len(recipe.columns) == 2
        return is_pair and all(self.axes[j].n_levels > MAX_SET_LEVELS for j in recipe.columns)

    def cells(self, recipe: Recipe) -> I64:
        operation, columns = recipe
        if operation not in STATISTICS:
            return self._bins(Arithmetic(recipe).of_columns([self.values[j] for j in columns]))
        grouping = columns[operation in RELATIVE :]
        keys = group_keys([self.axes[j] for j in grouping], [self.slots[j] for j in grouping])
        _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
        if operation in RELATIVE:
            means = group_means(values := self.values[columns[0]], groups, len(counts))[groups]
            return self._bins(
                Arithmetic(Recipe(RELATIVE[operation], columns)).of_columns([values, means])
            )
        return groups if operation == "mean" else self._bins(counts[groups] * 1.0)

    def _bins(self, values: F64) -> I64:
        """Return quantile bins. Missing values come last, and have their own."""
        sample = np.sort(values[:: len(values) // 500 + 1])
        sample = sample[~np.isnan(sample)]
        edges = (
            sample[np.arange(1, self.n_bins) * len(sample) // self.n_bins] if len(sample) else []
        )
        return np.append(edges, np.inf).searchsorted(values)


class _Residuals:
    """Weighted residuals and Hessians of the first few outputs or classes, (n_targets, n_rows)."""

    def __init__(self, target: Target, rows: Examples, predictions: F64x2) -> None:
        errors = np.nan_to_num(target.as_columns(rows.y) / 2 - predictions / 2).T * 2
        if target.classifies:
            own = np.argsort(-predictions.sum(axis=0))[: 1 if len(errors) == 2 else _MOST_TARGETS]
            errors, hessians = errors[own], (predictions * (1 - predictions)).T[own]
        else:
            most = np.quantile(np.abs(errors := errors[:_MOST_TARGETS]), 0.98, axis=1)[:, None]
            errors, hessians = errors.clip(-most, most) / most.clip(1e-300), np.ones_like(errors)
        counts = effective_counts(weights_of(rows))
        self.errors = counts * (errors - np.average(errors, 1, counts)[:, None])
        self.hessians, self.penalty = counts * hessians, 5 * (counts * hessians).mean() + 1e-12

    def significance(self, cells: I64) -> tuple[float, float]:
        """Return the z-score and the p-value of how alike two residuals in one cell are.

        It sums the products of each such pair, so no row counts as evidence for itself. That is
        about a chi-square, with the degrees of freedom that match its skewness.
        """
        total, freedom = 0.0, 0.0
        for errors, hessians in zip(self.errors, self.hessians, strict=True):
            squares = errors * errors
            first, second, fourth = (np.bincount(cells, x) for x in (errors, squares, squares**2))
            weights = 1 / (np.bincount(cells, hessians) + self.penalty)
            variances = (second**2 - fourth).clip(0) * weights**2 + 1e-30
            total += ((first**2 - second) * weights).sum() / math.sqrt(2 * variances.sum() + 1e-12)
            freedom += variances.sum() ** 3 / (variances**1.5).sum() ** 2
        z = total / math.sqrt(len(self.errors))
        return z, float(chdtrc(freedom, max(freedom + z * math.sqrt(2 * freedom), 0.0)))

    def discount(self, cells: I64) -> None:
        """Take out a part of what the cells explain, so that near copies of them rank lower."""
        for errors, hessians in zip(self.errors, self.hessians, strict=True):
            others = np.bincount(cells, errors)[cells] - errors
            totals = np.bincount(cells, hessians)[cells] - hessians + 4 * self.penalty
            errors -= hessians * others / totals / 4


def _select(
    recipes: Iterable[Recipe], columns: _Columns, residuals: _Residuals, most: int
) -> list[Recipe]:
    """Take the most significant, as far as Benjamini and Hochberg's rule allows."""
    scores, kept = {x: residuals.significance(columns.cells(x)) for x in recipes}, list[Recipe]()
    ranked = sorted(scores, key=lambda x: (scores[x][1], -scores[x][0]))
    limits = _FALSE_DISCOVERIES * np.linspace(0, 1, len(ranked) + 1)[1:]
    n_passed = 1 + np.flatnonzero([scores[x][1] for x in ranked] <= limits).max(initial=-1)
    for recipe in ranked[: min(n_passed, 4 * most)]:
        cells = columns.cells(recipe)
        if len(kept) < most and residuals.significance(cells)[1] < _STILL_SIGNIFICANT:
            kept.append(recipe)
            residuals.discount(cells)
    return kept
