"""Search a model's inputs for those that give a wanted prediction: `inverse_design`."""

import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from weald.design.costs import Cost, read_cost
from weald.design.exact.solving import ExactSearch
from weald.design.goals import Goal, read_goal
from weald.design.result import (
    LEVEL,
    Design,
    describe,
    in_words,
    inputs_frame,
    warn_of_extrapolation,
)
from weald.design.search.evolution import Objectives, evolve, ranking
from weald.design.search.gradient_ascent import ascend
from weald.design.search.new_levels import with_asked_levels
from weald.design.search.region import Region
from weald.design.search.rounding import tidy
from weald.design.search.space import Space
from weald.estimators.base.estimator import model_of
from weald.estimators.parameters import is_auto, read_seed
from weald.estimators.parameters.domains import BOOLEAN, FRACTION, NONE, POSITIVE, integers
from weald.estimators.wrapping.pipelines import unfrozen
from weald.runtime.arrays import I64, F64x2, Mask
from weald.runtime.state import require
from weald.runtime.streams import RandomState, stream
from weald.runtime.threads import count_threads

MAX_STARTS = 10_000

_MIN_DISTANCE = 0.05  # Distinct optima differ in some column by this fraction of its range.
_MIN_IMPORTANCE = 1e-3  # A less important column does not make an optimum distinct.
_TIME_LIMIT = 60.0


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
    max_novelty: float | str | None = "auto",
    relations: bool = True,
    exact: bool = False,
    time_limit: float | None = None,
    n_starts: int = 32,
    level: float = LEVEL,
    random_state: RandomState = None,
) -> Design:
    """Find the inputs that make the target likeliest or, with a cost, the cheapest that meet it.

    Return a `Design`. If the target is out of reach, warn and return the best inputs found. A
    probability allows for the search, and with several ranges is the chance of meeting all.

    Parameters
    ----------
    model : any of weald's fitted models
    target : what the model should predict: {output: goal}, or a goal for each output in order
        A regressor's goal is a value, `at_least`, `at_most` or `between`. A classifier's is a
        class, or `in_class`. An output that a dict leaves out may take any value. Ranges
        include their ends. A goal that the output's support rules out is an error.
    minimize, maximize : the cost: an input, an output, {column: weight}, or a function
        A function takes a DataFrame of candidates, and returns a number for each row.
    bounds : {column: (low, high), `one_of` or `steps`}, or for a category {column: [levels]}
        A column that is left out, or an end that is None, is bounded as in the training rows.
    fixed : {column: value}, for inputs that may not change
        A value of None means that the input is missing.
    constraints : a list of ({column: weight} or a function, low, high)
        Each weighted sum or function stays from low to high. The two may be equal, or None.
    integer : the columns that must be integers
        By default, the columns that held only integers in training.
    max_novelty : the highest `weald.novelty` that the inputs may have
        "auto" stays where the model can be trusted, and infinity lifts the limit.
    relations : whether to keep the sums, products and pairs of values that all training rows obey
    exact : whether to prove the optimum of hard trees, under bounds and linear constraints
        The result's `gap` says how far from it the answer can be.
    time_limit : the most seconds for that proof; by default 60
    n_starts : the number of starting points of the search
    level : the probability that the candidates' intervals cover
    """
    fitted, rng = model_of(unfrozen(model)), stream(read_seed(random_state))
    integers(1, MAX_STARTS).check(n_starts=n_starts)
    FRACTION.check(level=level)
    BOOLEAN.check(exact=exact)
    (NONE | POSITIVE).check(time_limit=time_limit)
    require(exact or time_limit is None, "time_limit is for exact=True; leave it out.")
    if fitted.target.classifies and level != LEVEL:
        warnings.warn("level has no effect with a classifier; leave it out.", stacklevel=2)
    schema = with_asked_levels(fitted.schema, fitted.schema.vocabularies, bounds, fixed)
    goal = read_goal(fitted, target, count_threads(model.n_jobs), schema)
    cost = read_cost(goal, minimize, maximize)
    require(target is not None or cost, "Give a target, or something to minimize or maximize.")
    region = Region.read(
        schema, fitted.summary, rng, max_novelty, relations, bounds=bounds, fixed=fixed,
        integer=integer, constraints=constraints,
    )  # fmt: skip
    proof = None
    if exact:
        is_uncapped = is_auto(max_novelty) or region.max_novelty == math.inf
        require(
            is_uncapped,
            "exact=True takes no max_novelty, which is not linear. Narrow the bounds instead.",
        )
        region = region if len(goal.required) else replace(region, max_novelty=math.inf)
        proof = ExactSearch(goal, cost, region, time_limit or _TIME_LIMIT)
    points, gap = _search(goal, cost, region, proof, n_starts, rng)

    more = [("cost", cost.function(points))] if cost and cost.column is None else []
    more += [] if target is None else [("log_likelihood", goal.evaluate(points).log_likelihood)]
    candidates, experiment = describe(goal, region, points, level, more), None
    shortfalls = [*region.shortfalls(points[0]), *goal.shortfalls(points[0])]
    novelty, summary = region.novelty(points)[0], fitted.summary
    is_default = is_auto(max_novelty) or max_novelty is None
    if summary and is_default and novelty > summary.trusted_novelty:
        unlike = f"inputs are unlike those in training (novelty {novelty:.3g})"
        if len(goal.required) and is_auto(max_novelty):
            shortfalls.append(f"the allowed {unlike}, so no probability there can be trusted")
        else:
            warnings.warn(f"The best {unlike}, so the model may be wrong there.", stacklevel=2)
    warn_of_extrapolation(goal, points[:1])
    if shortfalls:
        message = f"The target is out of reach: {'; '.join(shortfalls)}."
        if len(goal.required) and (experiment := _next_experiment(goal, region, rng)) is not None:
            message += " The data cannot support the request. The experiment that would help "
            message += f"most is {in_words(experiment)}."
        warnings.warn(message, stacklevel=2)
    x, notes = inputs_frame(schema, region, points)[:1], tuple(region.kept.notes())
    return Design(x, candidates, not shortfalls, notes, gap, experiment)


def _search(
    goal: Goal,
    cost: Cost | None,
    region: Region,
    proof: ExactSearch | None,
    n_starts: int,
    rng: np.random.Generator,
) -> tuple[F64x2, float | None]:
    """Return the distinct optima, best first and with few digits, and any proven gap."""
    objectives, model, space = partial(_objectives, goal, cost, region), goal.model, region.space
    points = None
    if goal.has_gradient and not (
        cost or region.nonlinear.constraints or region.kept.products or space.choices
    ):
        points = ascend(goal.score, region, n_starts, rng)
    if points is None or (scores := objectives(points))[scores[:, 4].argmin(), 0]:
        points = evolve(objectives, region, n_starts, rng)
    is_relevant = (model.importances() > _MIN_IMPORTANCE) | (cost is not None)
    if model.output.offset is not None:
        is_relevant[model.output.offset.column] = True
    points = points[_distinct(points, _best_first(objectives, points), space, is_relevant)]
    scores = objectives(points)
    has_cost = not cost or np.isfinite(scores[0, 3])
    require(has_cost, "The cost is NaN or infinite at the best inputs. Narrow the bounds.")
    limits = np.c_[scores[:, :3] * 1.001, scores[:, 3] + _small_change(cost, region, rng)]
    points = tidy(region, points, rng, lambda x: objectives(x)[:, :4], limits)
    points = points[_best_first(objectives, points)]
    if proof is None:
        return points, None
    best, gap = proof.solve(points[0], objectives, rng)
    points = np.r_[best[None], points]
    return points[_distinct(points, np.arange(len(points)), space, is_relevant)], gap


def _objectives(goal: Goal, cost: Cost | None, region: Region, points: F64x2) -> F64x2:
    """Return what the search minimises, most important first, (n_points, 6).

    That is the constraints' violation, the shortfall in probability, the offset from the wanted
    values, the cost, the negative log-likelihood and the novelty.
    """
    scores, novelty = goal.evaluate(points), region.novelty(points)
    offset, loss = 0 * novelty, (nll := -scores.log_likelihood.round(6))
    if cost is not None:
        offset, loss = scores.guided_offset(), cost(points)
    violation = region.violation(points, novelty)
    return np.column_stack([violation, scores.shortfall, offset, loss, nll, novelty])


def _best_first(objectives: Objectives, points: F64x2) -> I64:
    """Return the points' order. If the best meets the request, those that do not are left out."""
    scores = objectives(points)
    order, falls_short = ranking(scores), np.asarray(scores[:, :3].any(axis=1))
    return order.compress(falls_short[order] == falls_short[order[0]])


def _small_change(cost: Cost | None, region: Region, rng: np.random.Generator) -> float:
    """Return by how much rounding may worsen the cost or, without one, the log-likelihood."""
    if cost is None:
        return 1e-3
    costs = cost(region.draw(64, rng))
    return 2e-3 * float(np.ptp(costs[np.isfinite(costs)])) if np.isfinite(costs).any() else 0.0


def _next_experiment(goal: Goal, region: Region, rng: np.random.Generator) -> pd.DataFrame | None:
    """Return the inputs, of any novelty, that may meet the goal if the model errs against them."""
    region = replace(region, max_novelty=math.inf)
    objectives = partial(_objectives, replace(goal, caution=-1.0), None, region)
    points = evolve(objectives, region, 8, rng)
    point = points[ranking(objectives(points))[:1]]
    point = tidy(region, point, rng, region.violations, np.zeros((1, 1)), (2, 4, 8))
    return None if region.violation(point)[0] else inputs_frame(goal.schema, region, point)


def _distinct(points: F64x2, order: I64, space: Space, is_relevant: Mask) -> list[int]:
    """Return the positions in `order` of the points that are not near an earlier one."""
    kept: list[int] = []
    for i in order.tolist():
        differs = np.abs(points[kept] - points[i]) > _MIN_DISTANCE * space.width
        if differs.any(where=is_relevant, axis=1).all():
            kept.append(i)
    return kept
