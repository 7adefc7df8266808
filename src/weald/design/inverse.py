"""`inverse_design`: the inputs that give a wanted result."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from weald.design.costs import Cost, read_cost
from weald.design.evolution import evolve, ranking
from weald.design.goals import Goal, read_goal
from weald.design.gradient_ascent import climb
from weald.design.region import Region
from weald.design.space import Space
from weald.estimators.base.estimator import model_of
from weald.estimators.parameters import read_seed
from weald.estimators.parameters.domains import FRACTION, integers
from weald.estimators.wrapping.pipelines import unfrozen
from weald.models.model import Model
from weald.runtime.arrays import I64, F64x2, Mask
from weald.runtime.state import require
from weald.runtime.streams import RandomState, stream
from weald.runtime.threads import count_threads
from weald.tables.frames import add_columns, as_frame
from weald.tables.table import Table

if TYPE_CHECKING:
    import pandas as pd

MAX_STARTS = 10_000

_SAME = 0.05  # Optima are one if no column differs by more than this share of its range.
_IDLE = 1e-3  # A column of less importance makes no optimum distinct.
_MARGIN = 0.1  # Of an output's range in training. Further out, an answer gets a warning.
_LEVEL = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """What `inverse_design` found.

    Attributes:
        x: the best inputs, as one row that `predict` takes.
        candidates: the distinct optima, best first: their inputs; each output's `mean_`, `lower_`
            and `upper_`; the `probability` of a range or a class; any `cost`; `log_likelihood`;
            and `novelty`.
        feasible: whether the best meets the whole request.
    """

    x: "pd.DataFrame"
    candidates: "pd.DataFrame"
    feasible: bool

    def __repr__(self) -> str:
        verdict = "reached" if self.feasible else "out of reach"
        return f"The target is {verdict}. The best candidates:\n{self.candidates.head()}"


def inverse_design(
    model: Any,
    target: Any = None,
    *,
    minimize: Any = None,
    maximize: Any = None,
    bounds: Mapping[Any, Any] | None = None,
    fixed: Mapping[Any, Any] | None = None,
    constraints: Iterable[tuple[Any, float | None, float | None]] | None = None,
    integer: Iterable[Any] | None = None,
    max_novelty: float | None = None,
    n_starts: int = 32,
    level: float = _LEVEL,
    random_state: RandomState = None,
) -> Design:
    """Find the inputs that make the target likeliest or, with a cost, the cheapest that meet it.

    Parameters
    ----------
    model : any of weald's fitted trees, forests, boosters or Auto
    target : {output: wanted} for some or all outputs, or what is wanted of each
        That is a value, `at_least`, `at_most` or `between`; or a class, or `in_class`.
    minimize, maximize : an input, an output, {column: weight}, or a function
        A function takes a DataFrame of candidates, and returns a number for each row.
    bounds : {column: (low, high)}, or for a category {column: [levels]}
        By default, and for an end that is None, what training saw.
    fixed : {column: value}
        None leaves the column missing.
    constraints : a list of ({column: weight} or a function, low, high)
        Each weighted sum or function stays between its ends, which may be equal, or None.
    integer : the columns that must be whole
        By default, those that were in training.
    max_novelty : the most `weald.novelty` that the inputs may have
        About 1.5 keeps them among the training rows.
    n_starts : the number of searches
    level : that of the candidates' intervals
    """
    fitted, rng = model_of(unfrozen(model)), stream(read_seed(random_state))
    _check(fitted, n_starts, level)
    goal = read_goal(fitted, target, count_threads(model.n_jobs))
    cost = read_cost(goal, minimize, maximize)
    require(target is not None or cost, "Give a target, or something to minimize or maximize.")
    region = Region.read(
        fitted, fitted.schema, rng, bounds=bounds, fixed=fixed, integer=integer,
        constraints=constraints, max_novelty=max_novelty,
    )  # fmt: skip
    keys = partial(_keys, goal, cost, region)
    if goal.has_gradient and cost is None and region.is_linear:
        points = climb(goal, region, n_starts, rng)
    else:
        points = evolve(keys, region, n_starts, rng)
    scores = keys(points)
    order, falls_short = ranking(scores), np.asarray(scores[:, :3].any(axis=1))
    require(
        np.isfinite(scores[order[0], 3]) or not cost,
        "The cost is NaN or infinite at the best inputs.",
    )
    order = order[falls_short[order] == falls_short[order[0]]]
    matters = (fitted.importances() > _IDLE) | (cost is not None)
    points = points[_distinct(points, order, region.space, matters)]

    candidates = as_frame(fitted.schema, points, fitted.schema.is_integer | region.space.whole)
    x, found = candidates[:1].copy(), list(goal.describe(points, level))
    if cost is not None and not cost.is_shown:
        found.append(("cost", cost.amount(points)))
    if target is not None:
        found.append(("log_likelihood", goal.judge(points).log_likelihood))
    if fitted.summary is not None:
        found.append(("novelty", novelty := fitted.summary.novelty(points)))
        if max_novelty is None and novelty[0] > fitted.summary.trusted_novelty:
            warnings.warn(
                f"The best inputs are unlike those in training (novelty {novelty[0]:.3g}), so the "
                "model may be wrong there. Set max_novelty, or narrow the bounds.",
                stacklevel=2,
            )
    _warn_if_unheard_of(fitted, points[:1])
    add_columns(candidates, found)
    if shortfall := "; ".join([*region.shortfalls(points[0]), *goal.shortfalls(points[0])]):
        warnings.warn(f"The target is out of reach: {shortfall}.", stacklevel=2)
    return Design(x, candidates, not shortfall)


def _keys(goal: Goal, cost: Cost | None, region: Region, points: F64x2) -> F64x2:
    """Stay in the region, then meet the request, be cheap, be likely, and last be ordinary."""
    verdict, novelty = goal.judge(points), region.novelty(points)
    offset, loss = 0 * novelty, (surprise := -verdict.log_likelihood.round(6))
    if cost is not None:
        # A rank levels off far from the wanted value, where the likelihood still shows the way.
        offset = verdict.offset + (verdict.offset > 0) * (1 + np.arcsinh(loss) / 1000)
        loss = cost(points)
    violation = region.violation(points, novelty)
    return np.column_stack([violation, verdict.miss, offset, loss, surprise, novelty])


def _warn_if_unheard_of(model: Model, point: F64x2) -> None:
    """Inputs can each be ordinary, and together promise what no training row came near."""
    if model.target.classifies or model.summary is None:
        return
    answers = model.predict(Table(point), 1)[0]
    for label, y, low, high in zip(
        model.target.labels, answers, *model.summary.target_range, strict=True
    ):
        if abs(y - np.clip(y, low, high)) / 2 > _MARGIN * (high / 2 - low / 2) > 0:
            warnings.warn(
                f"At the best inputs, the model extrapolates {label!r} to {y:.4g}; in training it "
                f"ran from {low:.4g} to {high:.4g}.",
                stacklevel=3,
            )


def _check(model: Model, n_starts: int, level: float) -> None:
    integers(1, MAX_STARTS).check(n_starts=n_starts)
    FRACTION.check(level=level)
    if model.target.classifies and level != _LEVEL:
        warnings.warn("An interval's level has no effect with a classifier.", stacklevel=3)


def _distinct(points: F64x2, order: I64, space: Space, matters: Mask) -> list[int]:
    kept: list[int] = []
    for i in order.tolist():
        differs = np.abs(points[kept] - points[i]) > _SAME * space.width
        if differs.any(where=matters, axis=1).all():
            kept.append(i)
    return kept
