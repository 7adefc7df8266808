"""Choose the next batch of experiments by Bayesian optimisation: `suggest`."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from weald.design.costs import as_list
from weald.design.experiments.acquisition import Acquisition, Objective
from weald.design.experiments.beliefs import Beliefs
from weald.design.experiments.observed import are_new, read_observed
from weald.design.goals import RegressionGoal, read_goal
from weald.design.result import inputs_frame
from weald.design.search.candidates import read_candidates, rows_of, rows_within
from weald.design.search.evolution import evolve
from weald.design.search.new_levels import with_asked_levels
from weald.design.search.region import Region
from weald.design.search.rounding import rounded, tidy
from weald.estimators.base.estimator import model_of
from weald.estimators.parameters import is_auto, read_seed
from weald.estimators.parameters.domains import FINITE, NONE, integers
from weald.estimators.wrapping.pipelines import unfrozen
from weald.models.model import Model
from weald.runtime import state
from weald.runtime.arrays import F64, Array, F64x2, F64x3
from weald.runtime.blas import one_blas_thread
from weald.runtime.streams import RandomState, stream
from weald.runtime.threads import count_threads
from weald.tables.frames import add_columns
from weald.tables.names import find_position, quote_list
from weald.tables.reading.columns import error_context
from weald.tables.schema import Schema

MAX_BATCH = 1000

_STARTS, _STAND_INS, _MOST_BASELINE = 16, 256, 256
_FEW_ROWS = 8  # So few do not show that a column is whole.
_MANY_ROWS = 1000  # So many show where inputs can lie.


def suggest(
    model: Any,
    *,
    maximize: Any = None,
    minimize: Any = None,
    require: Any = None,
    n: int = 8,
    candidates: Any = None,
    measured: Any = None,
    pending: Any = None,
    best: float | None = None,
    bounds: Mapping[Any, Any] | None = None,
    fixed: Mapping[Any, Any] | None = None,
    constraints: Iterable[tuple[Any, float | None, float | None]] | None = None,
    integer: Iterable[Any] | None = None,
    max_novelty: float | str | None = "auto",
    relations: bool = True,
    random_state: RandomState = None,
) -> pd.DataFrame:
    """Choose the batch of experiments that is expected to improve most on the results so far.

    Return a DataFrame of the experiments in the order chosen. Beside the inputs, it has the
    model's `mean` and `std`, for each output by name if there are several, and the
    `expected_improvement` that each experiment adds. For several goals that is in hypervolume.

    Parameters
    ----------
    model : any of weald's regressors, fitted to one row or more
    maximize, minimize : the outputs to improve: one, or a list, by name or position
    require : {output: `at_least`, `at_most` or `between`}, without which a result is of no use
    n : the size of the batch
    candidates : a table of experiments to choose from, whose index the result keeps
        Without candidates, the inputs are searched as in `inverse_design`. If the table has a
        partly filled column with an output's name, the rows with a value count as measured.
    measured : the experiments already done, with their results if you have them
        The model keeps no rows, so this shows what is still unknown. If it has a partly filled
        column with an output's name, only the rows with a value count.
    pending : experiments that are planned or under way, which the batch complements
    best : for one goal, the value to improve on; by default the best so far, without its noise
    bounds, fixed, constraints, integer, relations : as in `inverse_design`
        Candidates that violate the first four are not chosen. A level may be new to the model.
    max_novelty : the highest `weald.novelty` that the inputs may have
        "auto" sets a limit only for a model of 1,000 rows or more, without candidates or bounds.
    """
    fitted, rng = model_of(unfrozen(model)), stream(read_seed(random_state))
    integers(1, MAX_BATCH).check(n=n)
    (NONE | FINITE).check(best=best)
    objectives, names = _read_objectives(fitted, maximize, minimize)
    state.require(best is None or len(objectives) == 1, "best is for one goal; leave it out.")
    schema = _with_levels(fitted.schema, bounds, fixed, measured=measured, pending=pending)
    limits = {"bounds": bounds, "fixed": fixed, "integer": integer, "constraints": constraints}
    if candidates is None:
        region = _read_region(fitted, schema, rng, max_novelty, relations, limits)
        points, rows = region.draw(256, rng), np.arange(256)
    else:
        schema, region, points, rows = read_candidates(
            fitted, schema, candidates, rng, max_novelty, limits
        )
    goal = cast(
        RegressionGoal, read_goal(fitted, require, count_threads(model.n_jobs), schema, "require")
    )
    state.require(not len(goal.outputs), "require takes ranges, such as weald.at_most(0.05).")
    done, results = read_observed(schema, names, fitted.target.n_outputs, candidates, measured)
    planned = done[:0] if pending is None else schema.read(pending).block()
    bound = _reached_bound(fitted, objectives, best, results)

    with one_blas_thread():
        known, results = _with_stand_ins(fitted, done, results)
        outputs = list(dict.fromkeys([*(x.output for x in objectives), *goal.ranges]))
        beliefs = Beliefs.fit(goal, outputs, known, results, points[rows])
        baseline = np.r_[_leading(beliefs, objectives, known), planned[-MAX_BATCH:]]
        acquisition = Acquisition(
            beliefs, objectives, goal.ranges, baseline, best if bound is None else bound
        )
        if candidates is None:
            points, scores = _maximize(acquisition, region, rng)
            is_new = are_new(points, np.r_[done, planned])
            rows, scores = np.flatnonzero(is_new), scores[is_new]
        else:
            is_new = are_new(points, np.r_[done, planned])
            rows = rows[is_new[rows]]
            listed = np.nan_to_num(points[rows], nan=np.inf)
            rows = rows[np.sort(np.unique(listed, axis=0, return_index=True)[1])]
            scores = acquisition.evaluate(points[rows])
        picked, gains = acquisition.select_batch(points[rows], scores, n)
    if len(rows := rows[picked]) < n:
        message = f"Only {len(rows)} new and distinct experiment(s) obey the request."
        if candidates is not None and (n_done := np.count_nonzero(~is_new)):
            message += f" Of the {len(points):,} candidates, {n_done:,} are measured already."
        warnings.warn(message, stacklevel=2)
    if goal.ranges and len(rows) and not acquisition.may_meet_requirements(points[rows]):
        wanted = " and ".join(f"{fitted.target.labels[k]} {x}" for k, x in goal.ranges.items())
        warnings.warn(
            f"No experiment is likely to give {wanted}; these come nearest. Check its units.",
            stacklevel=2,
        )
    if candidates is None:
        points = region.space.make_feasible(points[rows])
        points = tidy(region, points, rng, region.violations, np.zeros((len(rows), 1)))
        batch = inputs_frame(schema, region, points)
        batch.attrs = {"notes": notes} if (notes := list(region.kept.notes())) else {}
    else:
        points, batch = points[rows], rows_of(candidates, rows)
    add_columns(
        batch, [*_describe(beliefs, points), ("expected_improvement", gains * (bound is None))]
    )
    return batch


def _read_objectives(
    model: Model, maximize: Any, minimize: Any
) -> tuple[list[Objective], dict[int, Any]]:
    """Return the outputs to improve, and the name of each output that a table may have."""
    target, objectives = model.target, list[Objective]()
    labels, names = target.names or tuple(target.labels), dict(enumerate(target.names or ()))
    state.require(
        not target.classifies, "suggest needs a regressor: a class has no size to improve on."
    )
    for argument, goals, sign in ("maximize", maximize, 1.0), ("minimize", minimize, -1.0):
        for what in as_list(goals):
            is_text = isinstance(what, str)
            with error_context(argument):
                is_input = is_text and what in (model.schema.names or ()) and what not in labels
                state.require(
                    not is_input,
                    f"{what!r} is an input; suggest improves an output: {quote_list(labels)}",
                )
                is_only = target.names is None and target.n_outputs == 1 and is_text
                k = 0 if is_only else find_position(labels, target.n_outputs, what)
                state.require(k not in dict(objectives), f"{labels[k]!r} is named twice")
            objectives.append(Objective(k, sign))
            names |= {k: what} if is_text else {}
    state.require(objectives, f"Name the output to maximize or minimize: {quote_list(labels)}.")
    return objectives, names


def _with_levels(schema: Schema, bounds: Any, fixed: Any, **tables: Any) -> Schema:
    """Return the schema with every level that the request or an experiment has."""
    for name, table in tables.items():
        with error_context(name):
            schema = (
                schema
                if table is None
                else replace(schema, levels=schema.extended_to(table).levels)
            )
    return with_asked_levels(schema, schema.levels, bounds, fixed)


def _read_region(
    model: Model,
    schema: Schema,
    rng: np.random.Generator,
    max_novelty: Any,
    relations: bool,
    limits: dict[str, Any],
) -> Region:
    """Return the region to search. It reaches as far as the bounds, wherever the rows lie."""
    summary, n_rows = model.summary, model.n_training_rows if model.summary else 0
    if is_auto(max_novelty) and (n_rows < _MANY_ROWS or limits["bounds"]):
        max_novelty = None
    if limits["integer"] is None and n_rows < _FEW_ROWS:
        limits = limits | {"integer": []}
    summary = summary and replace(summary, usual_ranges=np.nan * summary.usual_ranges)
    return Region.read(schema, summary, rng, max_novelty, relations, **limits)


def _reached_bound(
    model: Model, objectives: list[Objective], best: float | None, results: F64x3
) -> float | None:
    """If the one goal is at the end of its support, warn and return a value to reach just short."""
    (k, sign), support = objectives[0], model.target.real_support
    bound, seen = (support.high if sign > 0 else support.low)[k], results[:, k].ravel()
    seen = np.r_[seen[np.isfinite(seen)], model.summary.target_range[:, k] if model.summary else []]
    if len(objectives) > 1 or not (sign * (seen if best is None else best) >= sign * bound).any():
        return None
    warnings.warn(
        f"{model.target.labels[k]!r} has reached its bound of {bound:g}, so the batch holds the "
        "experiments likeliest to reach it again. If it can go further, fit with another support.",
        stacklevel=3,
    )
    return float(bound - sign * 0.02 * (np.ptp(seen) or 1.0))


def _with_stand_ins(model: Model, done: F64x2, results: F64x3) -> tuple[F64x2, F64x3]:
    """If most training rows are not among those done, add rows like them, without results."""
    if model.summary is None:
        state.require(len(done), "This model keeps no summary of its rows, so give measured.")
    elif 2 * len(done) < min(n_rows := model.n_training_rows, 2 * _STAND_INS):
        drawn = model.summary.draw_rows(min(n_rows, _STAND_INS), stream(0))
        unknown = np.full((len(drawn), *results.shape[1:]), np.nan)
        return np.r_[done, drawn], np.r_[results, unknown]
    return done, results


def _leading(beliefs: Beliefs, objectives: list[Objective], points: F64x2) -> F64x2:
    """Return the points that could be the best so far: all, or of many the best by mean rank."""
    if len(points) <= _MOST_BASELINE:
        return points
    predictions = beliefs.goal.predict(points)
    ranks = np.array([(-sign * predictions[:, k]).argsort().argsort() for k, sign in objectives])
    misses = beliefs.goal.evaluate(points).shortfall > 0 if beliefs.model.noise else 0 * ranks[0]
    return points[np.lexsort([ranks.min(axis=0) + ranks.mean(axis=0), misses])[:_MOST_BASELINE]]


def _maximize(
    acquisition: Acquisition, region: Region, rng: np.random.Generator
) -> tuple[F64x2, F64]:
    """Search for great gains, and return the best point tried in each cell of a coarse grid."""
    tried: list[tuple[F64x2, F64]] = []

    def objectives(points: F64x2) -> F64x2:
        tried.append((points.copy(), gains := acquisition.evaluate(points)))
        return np.column_stack([region.violation(points), -gains])

    evolve(objectives, region, _STARTS, rng)
    points, gains = map(np.concatenate, zip(*tried, strict=True))
    rows = rows_within(region, points)
    rows = rows[np.argsort(-gains[rows], kind="stable")]
    n_free = np.count_nonzero(region.space.width)
    cells = np.nan_to_num(rounded(region.space, points[rows], 2 if n_free < 3 else 1))
    rows = rows[np.unique(cells, axis=0, return_index=True)[1]]
    return points[rows], gains[rows]


def _describe(beliefs: Beliefs, points: F64x2) -> Iterator[tuple[str, Array]]:
    """Yield each output's mean and deviation. Without a noise model that is the process's."""
    goal, model = beliefs.goal, beliefs.model
    if model.noise is None or (model.noise.n_held_out or np.inf) < 10:
        means, ignorance = goal.predict(points), beliefs.moments(points)[1]
        deviations = np.zeros_like(means)
        deviations[:, beliefs.outputs] = np.hypot(
            ignorance.T, [x.noise for x in beliefs.posteriors.values()]
        )
    else:
        dist = goal.distribution(points).computed()
        means, deviations = (x.reshape(-1, dist.n_outputs) for x in (dist.mean(), dist.std()))
    for k in beliefs.outputs:
        suffix = f"_{model.target.labels[k]}" * (len(beliefs.outputs) > 1)
        yield f"mean{suffix}", means[:, k]
        yield f"std{suffix}", deviations[:, k]
