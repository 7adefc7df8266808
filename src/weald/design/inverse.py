"""Search a model's inputs for those that give a wanted prediction: `inverse_design`."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from weald.design.costs import Cost, read_cost
from weald.design.evolution import evolve, ranking
from weald.design.goals import Goal, read_goal
from weald.design.gradient_ascent import ascend
from weald.design.new_levels import NewLevels, with_asked_texts
from weald.design.region import Region
from weald.design.space import Space
from weald.estimators.base.estimator import model_of
from weald.estimators.parameters import read_seed
from weald.estimators.parameters.domains import FRACTION, integers
from weald.estimators.wrapping.pipelines import unfrozen
from weald.runtime.arrays import I64, F64x2, Mask
from weald.runtime.state import require
from weald.runtime.streams import RandomState, stream
from weald.runtime.threads import count_threads
from weald.tables.frames import add_columns, as_frame

MAX_STARTS = 10_000

_MIN_DISTANCE = 0.05  # Distinct optima differ in some column by this fraction of its range.
_MIN_IMPORTANCE = 1e-3  # A less important column does not make an optimum distinct.
_MARGIN = 0.1  # A prediction this fraction of the training range beyond it gets a warning.
_LEVEL = 0.9


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """The result of `inverse_design`.

    Attributes:
        x: the best inputs, as a DataFrame of one row that `predict` accepts.
        candidates: a row for each distinct optimum, best first. It has the inputs; each output's
            `mean_`, `lower_` and `upper_`; the `probability` of a range or a class; any `cost`;
            the target's `log_likelihood`; and the inputs' `novelty`.
        feasible: whether the best inputs meet the target and every constraint.
    """

    x: pd.DataFrame
    candidates: pd.DataFrame
    feasible: bool

    def __repr__(self) -> str:
        status = "reached" if self.feasible else "out of reach"
        return f"The target is {status}. The best candidates:\n{self.candidates.head()}"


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

    Return a `Design`. If the target is out of reach, warn and return the best inputs found.

    Parameters
    ----------
    model : any of weald's fitted trees, forests, boosters or Auto
    target : what the model should predict: {output: goal}, or a goal for each output in order
        A regressor's goal is a value, `at_least`, `at_most` or `between`. A classifier's is a
        class, or `in_class`. An output that a dict leaves out may take any value. Ranges
        include their ends. A goal that the output's support rules out is an error.
    minimize, maximize : the cost: an input, an output, {column: weight}, or a function
        A function takes a DataFrame of candidates, and returns a number for each row.
    bounds : {column: (low, high)}, or for a category {column: [levels]}
        A column that is left out, or an end that is None, is bounded as in the training rows.
    fixed : {column: value}, for inputs that may not change
        A value of None means that the input is missing.
    constraints : a list of ({column: weight} or a function, low, high)
        Each weighted sum or function stays from low to high. The two may be equal, or None.
    integer : the columns that must be integers
        By default, the columns that held only integers in training.
    max_novelty : the highest `weald.novelty` that the inputs may have
        About 1.5 keeps the inputs among the training rows.
    n_starts : the number of starting points of the search
    level : the probability that the candidates' intervals cover
    """
    fitted, rng = model_of(unfrozen(model)), stream(read_seed(random_state))
    integers(1, MAX_STARTS).check(n_starts=n_starts)
    FRACTION.check(level=level)
    if fitted.target.classifies and level != _LEVEL:
        warnings.warn("level has no effect with a classifier; leave it out.", stacklevel=2)
    schema = with_asked_texts(fitted.schema, bounds, fixed)
    goal = read_goal(fitted, target, count_threads(model.n_jobs))
    goal = replace(goal, new_levels=NewLevels(fitted.schema, schema))
    cost = read_cost(goal, minimize, maximize)
    require(target is not None or cost, "Give a target, or something to minimize or maximize.")
    region = Region.read(
        fitted, schema, rng, bounds=bounds, fixed=fixed, integer=integer,
        constraints=constraints, max_novelty=max_novelty,
    )  # fmt: skip
    objectives = partial(_objectives, goal, cost, region)
    if goal.has_gradient and cost is None and region.is_linear:
        points = ascend(goal, region, n_starts, rng)
    else:
        points = evolve(objectives, region, n_starts, rng)
    scores = objectives(points)
    order, falls_short = ranking(scores), np.asarray(scores[:, :3].any(axis=1))
    has_cost = not cost or np.isfinite(scores[order[0], 3])
    require(has_cost, "The cost is NaN or infinite at the best inputs. Narrow the bounds.")
    order = order[falls_short[order] == falls_short[order[0]]]
    is_relevant = (fitted.importances() > _MIN_IMPORTANCE) | (cost is not None)
    if fitted.output.offset is not None:
        is_relevant[fitted.output.offset.column] = True
    points = points[_distinct(points, order, region.space, is_relevant)]

    candidates = as_frame(schema, points, schema.is_integer | region.space.is_integer)
    x, columns = candidates[:1].copy(), list(goal.describe(points, level))
    if cost is not None and not cost.is_shown:
        columns.append(("cost", cost.function(points)))
    if target is not None:
        columns.append(("log_likelihood", goal.evaluate(points).log_likelihood))
    if fitted.summary is not None:
        columns.append(("novelty", novelty := region.novelty(points)))
        if max_novelty is None and novelty[0] > fitted.summary.trusted_novelty:
            warnings.warn(
                f"The best inputs are unlike those in training (novelty {novelty[0]:.3g}), so the "
                "model may be wrong there. Set max_novelty, or narrow the bounds.",
                stacklevel=2,
            )
    _warn_of_extrapolation(goal, points[:1])
    add_columns(candidates, columns)
    if shortfall := "; ".join([*region.shortfalls(points[0]), *goal.shortfalls(points[0])]):
        warnings.warn(f"The target is out of reach: {shortfall}.", stacklevel=2)
    return Design(x, candidates, not shortfall)


def _objectives(goal: Goal, cost: Cost | None, region: Region, points: F64x2) -> F64x2:
    """Return what the search minimises, most important first, (n_points, 6).

    That is the constraints' violation, the shortfall in probability, the offset from the wanted
    values, the cost, the negative log-likelihood and the novelty.
    """
    scores, novelty = goal.evaluate(points), region.novelty(points)
    offset, loss = 0 * novelty, (nll := -scores.log_likelihood.round(6))
    if cost is not None:
        # The CDF levels off far from the wanted value, so the likelihood guides the search there.
        offset = scores.offset + (scores.offset > 0) * (1 + np.arcsinh(loss) / 1000)
        loss = cost(points)
    violation = region.violation(points, novelty)
    return np.column_stack([violation, scores.shortfall, offset, loss, nll, novelty])


def _warn_of_extrapolation(goal: Goal, point: F64x2) -> None:
    """Warn if a prediction lies well outside the training targets, as it can at ordinary inputs."""
    model = goal.model
    if model.target.classifies or model.summary is None:
        return
    predictions, ranges = goal.predict(point)[0], model.summary.target_range
    for label, y, low, high in zip(model.target.labels, predictions, *ranges, strict=True):
        if abs(y - np.clip(y, low, high)) / 2 > _MARGIN * (high / 2 - low / 2) > 0:
            warnings.warn(
                f"At the best inputs, the model extrapolates {label!r} to {y:.4g}; in training it "
                f"ran from {low:.4g} to {high:.4g}. Check that by experiment, or set max_novelty.",
                stacklevel=3,
            )


def _distinct(points: F64x2, order: I64, space: Space, is_relevant: Mask) -> list[int]:
    """Return the positions in `order` of the points that are not near an earlier one."""
    kept: list[int] = []
    for i in order.tolist():
        differs = np.abs(points[kept] - points[i]) > _MIN_DISTANCE * space.width
        if differs.any(where=is_relevant, axis=1).all():
            kept.append(i)
    return kept
