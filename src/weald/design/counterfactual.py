"""Find the few, small and possible changes to one row that give a wanted result."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from weald.design.goals import Goal, read_goal
from weald.design.result import LEVEL, Design, describe, inputs_frame
from weald.design.search.evolution import evolve, ranking
from weald.design.search.kept_relations import excess, solved_for
from weald.design.search.region import Region
from weald.design.search.rounding import rounded, tidy
from weald.design.search.space import TOLERANCE
from weald.estimators.base.estimator import model_of
from weald.estimators.parameters import is_auto, read_seed
from weald.estimators.parameters.domains import integers
from weald.estimators.wrapping.pipelines import unfrozen
from weald.models.model import Model
from weald.runtime.arrays import F64, I64, F64x2, Maskx2
from weald.runtime.state import require
from weald.runtime.streams import RandomState, stream
from weald.runtime.threads import count_threads
from weald.tables.formatting import format_cell
from weald.tables.frames import as_frame
from weald.tables.reading.columns import error_context
from weald.tables.reading.scalars import Kind
from weald.tables.schema import Schema
from weald.tables.summary.relations import Equation, Relations

MAX_ALTERNATIVES = 100

_BEAM, _MOST_CHANGES, _MOST_LEVELS, _ROUNDS = 8, 6, 64, 40
_NEAR = np.array([-0.1, -0.03, 0.03, 0.1])  # Of a number's range. A grid over it is tried too.
_ROOM = 0.1  # Of the range of a relation's values.
_FRACTIONS = np.array([0.0, 0.25, 0.5, 0.7, 0.85, 0.95])  # Of a change, to which it is cut.


def counterfactual(
    model: Any,
    row: Any,
    target: Any,
    *,
    fixed: Any = None,
    n: int = 3,
    bounds: Mapping[Any, Any] | None = None,
    constraints: Iterable[tuple[Any, float | None, float | None]] | None = None,
    integer: Iterable[Any] | None = None,
    max_novelty: float | str | None = "auto",
    relations: bool = True,
    random_state: RandomState = None,
) -> Design:
    """Find the fewest and smallest changes to a row that give the target, and alternatives.

    Return a `Design`, whose `x` is the nearest such row. Each of its `candidates` changes other
    columns, and has the `changes` in words, `n_changes` and `distance`. They describe the model,
    and need not be causes.

    Parameters
    ----------
    model : any of weald's fitted models
    row : a table of one row, a Series, a dict or a list
    target : a class, a range or a value, as in `inverse_design`
    fixed : the columns that may not change
        Nor do missing values, times and free text, unless they have `bounds`.
    n : the most alternatives
    bounds, constraints, integer, max_novelty, relations : as in `inverse_design`
    """
    fitted, rng = model_of(unfrozen(model)), stream(read_seed(random_state))
    integers(1, MAX_ALTERNATIVES).check(n=n)
    require(target is not None, "Give a target: a class, or a range such as weald.at_least(50).")
    schema, origin = _read_row(fitted, row)
    goal = read_goal(fitted, target, count_threads(model.n_jobs), schema)
    summary = fitted.summary and replace(
        fitted.summary, relations=_allowing(fitted.summary.relations, origin)
    )
    region = Region.read(
        schema, summary, rng, max_novelty, relations, bounds=bounds, integer=integer,
        fixed=_read_fixed(schema, origin, fixed, bounds), constraints=constraints,
    )  # fmt: skip
    if is_auto(max_novelty):  # An unusual row may stay as unusual.
        own = 1.1 * region.novelty(origin[None])[0]
        region = replace(region, max_novelty=max(region.max_novelty, own))
    search = _Search(goal, region, origin, rng)
    points = search.run(n)
    before, after = (inputs_frame(schema, region, x) for x in (origin[None], points))
    changes = [_in_words(before, after[i : i + 1], x) for i, x in enumerate(search.changed(points))]
    sizes = search.sizes(points)
    more = (
        ("changes", np.array(changes)),
        ("n_changes", sizes[:, 0].astype(int)),
        ("distance", sizes[:, 1]),
    )
    if shortfall := "; ".join([*region.shortfalls(points[0]), *goal.shortfalls(points[0])]):
        warnings.warn(f"The target is out of reach: {shortfall}.", stacklevel=2)
    candidates = describe(goal, region, points, LEVEL, more)
    return Design(after[:1], candidates, not shortfall, tuple(region.kept.notes()))


@dataclass(frozen=True)
class _Search:
    """A beam search that changes one more column at each step, and then shrinks the changes."""

    goal: Goal
    region: Region
    origin: F64
    rng: np.random.Generator

    def run(self, n: int) -> F64x2:
        """Return up to n points that meet the goal, nearest first, or else the best one tried."""
        start = self._start()
        if not self._scores(start)[0, :2].any():
            return start
        found, beam, last = start[:0], start, _MOST_CHANGES
        for depth in range(1, _MOST_CHANGES + 1):
            tried = self._moved(*self._moves(beam))[0]
            misses = self._scores(tried)[:, 1]
            found = self._alternatives(np.r_[found, tried[misses == 0]], 4 * n)
            last = min(last, depth + 1) if len(found) else last
            if depth == last or np.count_nonzero(self.sizes(found)[:, 0] <= depth) >= n:
                break
            gains = (self._scores(start)[0, 1] - misses) / self.sizes(tried)[:, 0].clip(1)
            order = np.argsort(-gains, kind="stable")
            beam = self._first_of_each_set(tried[order[misses[order] > 0]])[:_BEAM]
        if not len(found):  # No single change helped, or many are needed.
            points = evolve(self._scores, self.region, _BEAM, self.rng)
            scores = self._scores(points)
            if not len(found := points[~scores[:, :2].any(axis=1)]):
                return points[ranking(scores)[:1]]
        found = self._alternatives(self._shrunk(found), n)
        limits, held = self._scores(found)[:, :3], ~self.changed(found)
        return tidy(
            self.region, found, self.rng, lambda x: self._scores(x)[:, :3], limits, held=held
        )

    def changed(self, points: F64x2) -> Maskx2:
        return np.asarray((points != self.origin) & ~(np.isnan(points) & np.isnan(self.origin)))

    def sizes(self, points: F64x2) -> F64x2:
        """Return the number of changes, and their sum in the columns' ranges. A level counts ½."""
        changed, width = self.changed(points), self.region.space.width
        distances = np.abs(points - self.origin) / np.where(width > 0, width, np.nan)
        return np.asarray(
            np.c_[changed.sum(axis=1), (np.nan_to_num(distances, nan=0.5) * changed).sum(axis=1)]
        )

    def _scores(self, points: F64x2) -> F64x2:
        """Return how far each point is outside the region, how far it misses, and its sizes."""
        if not len(points):
            return np.empty((0, 4))
        scores = self.goal.evaluate(points)
        outside = self.region.violation(points) + ~self.region.space.allows(points, TOLERANCE)
        return np.asarray(
            np.c_[outside, scores.shortfall + scores.guided_offset(), self.sizes(points)]
        )

    def _start(self) -> F64x2:
        """Return the row, moved into any bounds that the user gave."""
        space = self.region.space
        inside = np.fmin(np.fmax(self.origin, space.low), space.high)
        for j, codes in space.levels.items():
            inside[j] = self.origin[j] if self.origin[j] in codes else codes[0]
        for j in space.choices:
            inside[j] = space.snap(j, inside[j : j + 1])[0]
        return np.where(space.is_given, inside, self.origin)[None]

    def _moves(self, points: F64x2) -> tuple[F64x2, I64, F64]:
        """Return each point once for each change that it can take, with its column and value."""
        columns, values = self._options
        rows, moves = np.nonzero(points[:, columns] != values)
        return points[rows], columns[moves], values[moves]

    def _moved(self, points: F64x2, columns: I64, values: F64) -> tuple[F64x2, I64]:
        """Set a column of each point, and change others as the relations and constraints demand.

        A broken sum or product is restored through each of its other columns in turn. Return the
        results that are in the region, with the position of the point that each came from.
        """
        space, points, source = self.region.space, points.copy(), np.arange(len(points))
        points[source, columns] = values
        held = np.equal.outer(columns, np.arange(points.shape[1]))
        points = self.region.kept.separate(points, self.rng, held)
        for equation in self._equations:
            is_broken = excess(equation, points) != 0
            parts = [(points[~is_broken], source[~is_broken])]
            for j in equation.columns[space.is_free[equation.columns]].tolist():
                own = is_broken & (columns[source] != j)
                solved = solved_for(space, equation, points[own], j)
                digits = 4 if math.isnan(equation.usual) else 12
                solved[:, j] = rounded(space, solved, digits)[:, j]
                parts.append((solved, source[own]))
            points, source = (np.concatenate(x) for x in zip(*parts, strict=True))
        if (is_inside := space.allows(points, TOLERANCE)).any():
            is_inside[is_inside] = self.region.violation(points[is_inside]) == 0
        return points[is_inside], source[is_inside]

    def _shrunk(self, points: F64x2) -> F64x2:
        """Undo or cut one change of each point at a time, for as long as it meets the goal."""
        space, points, active = self.region.space, points.copy(), np.arange(len(points))
        for _ in range(_ROUNDS):
            cut = self.origin + _FRACTIONS[:, None, None] * (points[active] - self.origin)
            cut = rounded(space, space.snapped(np.concatenate(cut)), 2).reshape(cut.shape)
            cut[0] = self._start()
            is_tried = self.changed(points[active]) & (cut != points[active])
            is_tried[1:] &= space.width > 0
            _, rows, columns = np.nonzero(is_tried)
            tried, source = self._moved(points[active[rows]], columns, cut[is_tried])
            pool, family = np.r_[points[active], tried], np.r_[active, active[rows[source]]]
            order = ranking(np.c_[family, self._scores(pool)])
            best = order[np.unique(family[order], return_index=True)[1]]
            points[active] = pool[best]
            if not len(active := active[best >= len(active)]):
                break
        return points

    def _alternatives(self, points: F64x2, n: int) -> F64x2:
        """Return the nearest points, without any that changes all the columns of an earlier one."""
        points, kept = self._first_of_each_set(points[ranking(self.sizes(points))]), list[int]()
        changed = self.changed(points)
        for i in range(len(points)):
            if len(kept) < n and (changed[kept] & ~changed[i]).any(axis=1).all():
                kept.append(i)
        return points[kept]

    def _first_of_each_set(self, points: F64x2) -> F64x2:
        return points[np.sort(np.unique(self.changed(points), axis=0, return_index=True)[1])]

    @cached_property
    def _options(self) -> tuple[I64, F64]:
        """The column and the value of each single change that is tried."""
        space, columns, values = self.region.space, list[int](), list[float]()
        near = np.nan_to_num(self.origin) + _NEAR[:, None] * space.width
        grid = rounded(space, np.r_[np.linspace(space.core[0], space.core[1], 9), near], 2)
        grid = space.snapped(grid.clip(space.low, space.high))
        for j in np.flatnonzero(space.is_free).tolist():
            own = (
                self.rng.permutation(space.levels[j])[:_MOST_LEVELS]
                if j in space.levels
                else np.unique(grid[:, j])
            )
            columns += [j] * len(own)
            values += own.tolist()
        return np.array(columns, np.int64), np.array(values, np.float64)

    @cached_property
    def _equations(self) -> list[Equation]:
        """The linear constraints, and the products among the relations."""
        sums = [
            Equation(
                np.flatnonzero(x), x[x != 0], False, low, low if low == high else math.nan, high
            )
            for x, low, high in zip(*self.region.space.constraints, strict=True)
        ]
        return [*sums, *self.region.kept.products]


def _read_row(model: Model, row: Any) -> tuple[Schema, F64]:
    """Return the schema, with levels and ranges that hold the row, and the row as a point."""
    if isinstance(row, pd.Series):
        row = row.to_frame().T.infer_objects()
    elif isinstance(row, Mapping) or np.ndim(row) == 1:
        row = [row]
    with error_context("row"):
        schema = model.schema.extended_to(row)
        points = schema.read(row).block()
        require(len(points) == 1, f"give one row, not {len(points):,}")
        require(not np.isinf(points).any(), "it has an infinite value")
    low, high = model.summary.ranges if model.summary else (model.schema.low, model.schema.high)
    ranges = {"low": np.fmin(low, points[0]), "high": np.fmax(high, points[0])}
    return replace(model.schema, levels=schema.levels, **ranges), points[0].astype(np.float64)


def _read_fixed(schema: Schema, origin: F64, fixed: Any, bounds: Any) -> dict[Any, Any]:
    """Return the row's value of each column that may not change."""
    with error_context("fixed"):
        require(
            not isinstance(fixed, Mapping), "give a list of columns, which keep the row's values"
        )
        named = [] if fixed is None else schema.positions(fixed)
    is_held = (
        np.isnan(origin)
        | (schema.kinds == Kind.DATETIME)
        | schema.is_pooled & (origin >= schema.high)
    )
    is_held[schema.free_text] = True
    with error_context("bounds"):
        is_held[[schema.position(x) for x in bounds or ()]] = False
    is_held[named] = True
    row = as_frame(schema, origin[None], schema.is_integer)
    return {name: x.iloc[0] for (name, x), held in zip(row.items(), is_held, strict=True) if held}


def _allowing(relations: Relations, origin: F64) -> Relations:
    """Return the relations as the row itself obeys them. A loose one stays near the row's value."""

    def own_equations() -> Iterator[Equation]:
        for x in relations.equations:
            own, room = float(x.sums(origin[None])[0]), _ROOM * (x.high - x.low)
            low, high = max(min(x.low, own), own - room), min(max(x.high, own), own + room)
            yield x._replace(low=low, usual=x.usual if math.isnan(x.usual) else own, high=high)

    is_own = relations.indicators(origin[None])[0, relations.excluded].all(axis=1)
    return Relations(tuple(own_equations()), relations.axes, relations.excluded[~is_own])


def _in_words(before: pd.DataFrame, after: pd.DataFrame, changed: Iterable[bool]) -> str:
    return "; ".join(
        f"{before.columns[j]}: {format_cell(before.iloc[0, j])} to {format_cell(after.iloc[0, j])}"
        for j in np.flatnonzero(list(changed)).tolist()
    )
