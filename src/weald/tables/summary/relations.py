"""The relations that a sample of training rows all obey: sums, products, orders and exclusions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy

from weald.runtime.arrays import F64, I64, F64x2, I64x2, Maskx2
from weald.runtime.blas import one_blas_thread
from weald.runtime.state import State, array, require
from weald.tables.features.generated import Axis
from weald.tables.reading.scalars import Kind
from weald.tables.schema import Schema

_EXACT, _NEARLY = 1e-5, 0.03  # What a relation leaves unexplained, in standard deviations.
_FEW_VALUES, _N_BINS, _MOST_LEVELS, _MOST_SLOTS = 8, 6, 64, 1024
_MOST_ORDERS, _MOST_ORDERED = 12, 64  # Of pairs, and of the columns that are compared.
_BY_CHANCE = 0.01  # The chance that independent columns get any order or excluded pair.


class Equation(NamedTuple):
    """A weighted sum of columns, or of their logs, that always lay from `low` to `high`.

    `usual` is the sum that many rows have exactly, as parts that were rounded do. If there is none,
    it is NaN. An order of two columns is their difference, from 0 to infinity.
    """

    columns: I64
    weights: F64
    of_logs: bool
    low: float
    usual: float
    high: float

    def sums(self, points: F64x2) -> F64:
        values = points[:, self.columns]
        terms = np.log(np.maximum(values, 1e-300)) if self.of_logs else values
        return np.asarray((terms * self.weights).sum(axis=1))

    def in_words(self, labels: Sequence[str]) -> str:
        if self.high == math.inf:
            return " is at least ".join(labels[j] for j in self.columns)
        pairs, text = zip(self.columns.tolist(), self.weights.tolist(), strict=True), ""
        for j, weight in sorted(pairs, key=lambda x: (x[1] < 0, x[0])):
            size = f"{abs(weight):.4g}"
            term = f"{labels[j]}^{size}" if self.of_logs else f"{size}*{labels[j]}"
            sign = ("*/" if self.of_logs else "+-")[weight < 0]
            text += f" {sign} " * bool(text) + (labels[j] if size == "1" else term)
        ends = [self.low, self.high] if math.isnan(self.usual) else [self.usual]
        ends_text = " to ".join(f"{math.exp(x) if self.of_logs else x:.6g}" for x in ends)
        return f"{text} {'=' if len(ends) == 1 else 'is'} {ends_text}"

    @classmethod
    def from_state(cls, state: State, schema: Schema) -> Self:
        columns = array(state, "columns", np.int64, (None,))
        weights = array(state, "weights", np.float64, columns.shape)
        low, usual, high = array(state, "ends", np.float64, (3,)).tolist()
        valid = len(columns) and np.isin(columns, np.flatnonzero(schema.kinds == Kind.NUMBER)).all()
        valid = valid and np.isfinite([*weights, low]).all() and weights.all() and low <= high
        require(valid and not math.isinf(usual), "a relation among its columns is invalid")
        return cls(columns, weights, state["of_logs"] is True, low, usual, high)


@dataclass(frozen=True, eq=False)
class Relations:
    """What holds among the columns of every row.

    Each of the `axes` cuts a column into slots, which are numbered through all the axes in turn.
    The `excluded` pairs of slots are in no row together, though by chance they would be.
    """

    equations: tuple[Equation, ...]
    axes: dict[int, Axis]
    excluded: I64x2

    @classmethod
    def learn(cls, schema: Schema, block: F64x2, columns: I64, n_independent: int) -> Self:
        """Find the relations among these columns. So many of the rows are not replicates."""
        with one_blas_thread():
            numbers = columns[schema.kinds[columns] == Kind.NUMBER]
            equations = tuple(_find_equations(block, numbers, n_independent))
            equations += tuple(_find_orders(block, numbers, n_independent, equations))
            return cls(equations, *_find_exclusions(schema, block, columns, n_independent))

    @classmethod
    def none(cls) -> Self:
        return cls((), {}, np.empty((0, 2), np.int64))

    @cached_property
    def starts(self) -> dict[int, int]:
        """The number of each column's first slot."""
        ends = np.cumsum([0, *(x.size for x in self.axes.values())])
        return dict(zip(self.axes, ends.tolist(), strict=False))

    @cached_property
    def column_of_slot(self) -> I64:
        return np.repeat(np.array(list(self.axes), np.int64), [x.size for x in self.axes.values()])

    @cached_property
    def is_excluded(self) -> Maskx2:
        """The excluded pairs as a symmetric matrix."""
        matrix = np.zeros((len(self.column_of_slot),) * 2, bool)
        matrix[tuple(self.excluded.T)] = True
        return np.asarray(matrix | matrix.T)

    def slots(self, j: int, values: F64) -> I64:
        axis = self.axes[j]
        own = axis.slots(np.minimum(values, axis.n_levels) if axis.n_levels else values)
        return self.starts[j] + own.astype(np.int64)

    def indicators(self, points: F64x2) -> Maskx2:
        """Mark the slots that each point is in."""
        marks = np.zeros((len(points), len(self.column_of_slot)), bool)
        for j in self.axes:
            marks[np.arange(len(points)), self.slots(j, points[:, j])] = True
        return marks

    def to_state(self) -> State:
        equations = [
            {"columns": columns, "weights": weights, "of_logs": of_logs, "ends": np.array(ends)}
            for columns, weights, of_logs, *ends in self.equations
        ]
        axes = [{"column": j, "edges": x.edges} for j, x in self.axes.items()]
        return {"equations": equations, "axes": axes, "excluded": self.excluded}

    @classmethod
    def from_state(cls, state: State | None, schema: Schema) -> Self:
        if state is None:
            return cls.none()
        edges = {x["column"]: array(x, "edges", np.float64, (None,)) for x in state["axes"]}
        require(set(edges) <= set(range(schema.n_columns)), "a relation has no column")
        axes = {int(j): Axis(int(schema.n_levels[int(j)]), x) for j, x in edges.items()}
        excluded, n_slots = array(state, "excluded", np.int64, (None, 2)), _count_slots(axes)
        valid = n_slots <= _MOST_SLOTS and ((excluded >= 0) & (excluded < n_slots)).all()
        require(valid, "a relation among its columns is invalid")
        equations = tuple(Equation.from_state(x, schema) for x in state["equations"])
        return cls(equations, axes, excluded)


def _find_equations(block: F64x2, columns: I64, n_independent: int) -> Iterator[Equation]:
    """Yield the exact sums, the exact products, and then those that hold to within rounding.

    Each determines its first column, which takes no part in the later searches.
    """
    is_known = np.isfinite(values := block[:, columns]) & (np.abs(values) < 1e100)
    is_usable = is_known.mean(axis=0) > 0.9
    is_complete = is_known[:, is_usable].all(axis=1)
    block, columns = block[is_complete], columns[is_usable]
    n_rows = round(n_independent * float(is_complete.mean()))
    if n_rows < max(len(columns), 3):
        return
    columns = columns[np.ptp(block[:, columns], axis=0) > 1e-100]
    for tolerance, of_logs in (_EXACT, False), (_EXACT, True), (_NEARLY, False), (_NEARLY, True):
        own = columns[(block[:, columns] > 0).all(axis=0)] if of_logs else columns
        if len(own) < 2:
            continue
        enough = len(own) + 4 if tolerance == _EXACT else 2 * len(own) + 10
        values = np.log(block[:, own]) if of_logs else block[:, own]
        for terms, weights in _dependencies(values, tolerance):
            is_plain_sum = (weights == 1).all() and len(terms) > 2 and not of_logs
            if n_rows >= enough or is_plain_sum:  # With fewer rows it may be chance.
                ends = _ends(values[:, terms], weights)
                yield Equation(own[terms], weights, of_logs, *ends)
                columns = columns[columns != own[terms[0]]]


def _find_orders(
    block: F64x2, columns: I64, n_independent: int, equations: Sequence[Equation]
) -> Iterator[Equation]:
    """Yield the pairs of which one is never below the other, though by chance it would be."""
    columns = np.setdiff1d(columns, [x.columns[0] for x in equations])[:_MOST_ORDERED]
    head, found = block[:64, columns], []
    is_above = ~(head[:, :, None] < head[:, None]).any(axis=0)
    is_above &= np.fmin.reduce(head)[:, None] < np.fmax.reduce(head)
    for pair in columns[np.argwhere(is_above & ~np.eye(len(columns), dtype=bool))]:
        first, second = block[np.isfinite(block[:, pair]).all(axis=1)][:, pair].T
        if len(first) > 0.9 * len(block) and (first >= second).all():
            found.append((np.sort(first).searchsorted(second).mean() / len(first), pair))
    for chance, pair in sorted(found, key=lambda x: -x[0])[:_MOST_ORDERS]:
        if chance > 0.05 and (1 - chance) ** n_independent < _BY_CHANCE / len(columns) ** 2:
            yield Equation(pair, np.array([1.0, -1.0]), False, 0.0, math.nan, math.inf)


def _dependencies(values: F64x2, tolerance: float) -> Iterator[tuple[I64, F64]]:
    """Yield the columns and the weights of each sum that hardly varies.

    The null space of the correlations says which columns depend on the rest. Each of those is
    regressed on the rest, and then on only the significant ones.
    """
    deviations = values.std(axis=0).clip(1e-300)
    standard = (values - values.mean(axis=0)) / deviations
    variances, axes = np.linalg.eigh(standard.T @ standard / len(values))
    if not (null := axes[:, variances < tolerance**2]).size:
        return
    order = scipy.linalg.qr(null.T.round(9), mode="r", pivoting=True)[1]
    dependent, others = np.sort(order[: null.shape[1]]), np.sort(order[null.shape[1] :])
    inverse = np.linalg.pinv(standard[:, others])
    for j in dependent:
        slopes = inverse @ standard[:, j]
        error = max((standard[:, j] - standard[:, others] @ slopes).std(), 1e-7)
        kept = others[np.abs(slopes) > 5 * error * np.linalg.norm(inverse, axis=1)]
        if len(kept):
            slopes, terms = np.linalg.lstsq(standard[:, kept], standard[:, j])[0], np.r_[j, kept]
            weights = np.r_[1.0, -slopes * deviations[j] / deviations[kept]]
            yield terms, _simplest(weights, values[:, terms], 1e-9 * deviations[j])


def _simplest(weights: F64, values: F64x2, slack: float) -> F64:
    """Return the weights with the fewest digits under which the sum varies hardly more."""
    for digits in range(1, 12):
        short = np.array([float(f"{x:.{digits}g}") for x in weights])
        if (values @ short).std() <= 1.2 * (values @ weights).std() + slack:
            return short
    return weights


def _ends(values: F64x2, weights: F64) -> tuple[float, float, float]:
    """Return the least, the usual and the greatest of the rows' weighted sums."""
    terms = values * weights
    sums, size = terms.sum(axis=1), np.abs(terms).sum(axis=1).mean()
    middle, digits = float(np.median(sums)), -math.floor(math.log10(size))
    close = min(1e-6 * size, 1e-3 * terms.std(axis=0).max())
    usual = next(x for n in range(digits, 400) if abs((x := round(middle, n)) - middle) <= close)
    share = (np.abs(sums - usual) <= 2 * close).mean()
    is_usual = share == 1 or (share > 0.25 and (np.abs(weights) == 1).all())
    return float(sums.min()), usual + 0.0 if is_usual else math.nan, float(sums.max())


def _find_exclusions(
    schema: Schema, block: F64x2, columns: I64, n_independent: int
) -> tuple[dict[int, Axis], I64x2]:
    """Return the axes and their excluded pairs. One column of each pair has few values."""
    none = dict[int, Axis](), np.empty((0, 2), np.int64)
    levels, is_number = schema.n_levels, schema.kinds == Kind.NUMBER
    head = np.sort(block[:64, columns], axis=0)
    may_be_few = (head[1:] > head[:-1]).sum(axis=0) < _FEW_VALUES
    if not (may_be_few | (levels[columns] > 0)).any():
        return none
    axes, is_discrete, n_slots = {}, [], 0
    for j in columns[(is_number | ((levels > 1) & (levels <= _MOST_LEVELS)))[columns]].tolist():
        axis, has_few = (
            (Axis(int(levels[j]), np.empty(0)), True) if levels[j] else _cut(block[:, j])
        )
        if (n_slots := n_slots + axis.size) <= _MOST_SLOTS:
            axes[j] = axis
            is_discrete += [has_few] * axis.size
    every = Relations((), axes, none[1])
    marks = every.indicators(block).astype(np.float32)
    first, shares = np.flatnonzero(is_discrete), marks.mean(axis=0, dtype=np.float64)
    rarer, commoner = (f.outer(shares[first], shares) for f in (np.minimum, np.maximum))
    log_chance = n_independent * rarer * np.log1p(-commoner.clip(0, 1 - 1e-9))
    is_pair = (marks[:, first].T @ marks == 0) & (rarer > 0)
    is_pair &= every.column_of_slot[first, None] != every.column_of_slot
    n_tests = max(np.count_nonzero(rarer) / 2, 1)
    rows, second = np.nonzero(is_pair & (log_chance < math.log(_BY_CHANCE / n_tests)))
    pairs = np.unique(np.sort(np.c_[first[rows], second]), axis=0)
    is_used = np.isin(every.column_of_slot, every.column_of_slot[pairs])
    kept = {j: x for j, x in axes.items() if is_used[every.starts[j]]}
    return kept, (is_used.cumsum() - 1)[pairs]


def _cut(values: F64) -> tuple[Axis, bool]:
    """Cut a number between its values if they are few, which is told too, or else at quantiles."""
    values = np.sort(values[np.isfinite(values)])
    distinct = np.unique(values / 2)
    edges = distinct[1:] + distinct[:-1]
    if len(distinct) <= _FEW_VALUES:
        return Axis(0, edges), True
    quantiles = values[np.arange(1, _N_BINS) * len(values) // _N_BINS]
    return Axis(0, np.unique(edges[edges.searchsorted(quantiles).clip(0, len(edges) - 1)])), False


def _count_slots(axes: dict[int, Axis]) -> int:
    return sum(x.size for x in axes.values())
