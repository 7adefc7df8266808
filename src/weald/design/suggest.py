"""Choose the next batch of experiments by Bayesian optimisation: `suggest`."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from weald.design.acquisition import ExpectedImprovement
from weald.design.costs import read_direction
from weald.design.evolution import evolve
from weald.design.new_levels import NewLevels, with_asked_texts
from weald.design.observed import are_new, read_observed
from weald.design.region import Region
from weald.estimators.base.estimator import model_of
from weald.estimators.parameters import read_seed
from weald.estimators.parameters.domains import FINITE, integers
from weald.estimators.wrapping.pipelines import unfrozen
from weald.models.model import Model
from weald.runtime.arrays import F64, I64, F64x2, Mask
from weald.runtime.state import require
from weald.runtime.streams import RandomState, stream
from weald.runtime.threads import count_threads
from weald.tables.frames import add_columns, as_frame
from weald.tables.names import find_position, quote_list
from weald.tables.reading.columns import error_context
from weald.tables.schema import Schema

MAX_BATCH = 1000

_STARTS = 16


def suggest(
    model: Any,
    *,
    maximize: Any = None,
    minimize: Any = None,
    n: int = 8,
    candidates: Any = None,
    measured: Any = None,
    best: float | None = None,
    bounds: Mapping[Any, Any] | None = None,
    fixed: Mapping[Any, Any] | None = None,
    constraints: Iterable[tuple[Any, float | None, float | None]] | None = None,
    integer: Iterable[Any] | None = None,
    max_novelty: float | None = None,
    random_state: RandomState = None,
) -> pd.DataFrame:
    """Choose a diverse batch of next experiments, by expected improvement.

    Return a DataFrame of the experiments in the order chosen. Beside the inputs, it has the
    output's predicted `mean` and `std`, and the `expected_improvement`. If the best so far is at a
    bound of the output's support, warn, and choose the experiments likeliest to reach it again.

    Parameters
    ----------
    model : any of weald's fitted regressors that has a `predict_dist`
    maximize, minimize : the output to improve, by name or position
    n : the size of the batch
    candidates : a table of experiments to choose from, whose index the result keeps
        Without candidates, the inputs are searched as in `inverse_design`. If the table has a
        partly filled column with the output's name, the rows with a value count as measured.
    measured : a table of experiments already done, whose inputs are not chosen again
        If it has a partly filled column with the output's name, only the rows with a value count.
    best : the value to improve on
        By default, the best of the training targets and of any results in `measured`. A
        result such as ">120" counts as the least that it guarantees.
    bounds, fixed, constraints, integer, max_novelty : as in `inverse_design`
        Candidates that violate these are not chosen.
    """
    fitted, rng = model_of(unfrozen(model)), stream(read_seed(random_state))
    integers(1, MAX_BATCH).check(n=n)
    output, sign = _read_output(fitted, minimize, maximize)
    name = fitted.target.names[output] if fitted.target.names else maximize or minimize
    name = name if fitted.target.names or isinstance(name, str) else None  # No position is a name.
    with error_context("candidates"):
        schema = with_asked_texts(fitted.schema, bounds, fixed)
        schema = schema if candidates is None else schema.extended_to(candidates)
    observed, results = read_observed(schema, name, candidates, measured)
    incumbent = _read_best(fitted, output, sign, best, results)
    n_threads, new_levels = count_threads(model.n_jobs), NewLevels(fitted.schema, schema)
    acquisition = ExpectedImprovement(fitted, new_levels, output, sign < 0, incumbent, n_threads)
    if (bound := acquisition.reached_bound) is not None:
        warnings.warn(
            f"{fitted.target.labels[output]!r} has reached its bound of {bound:g}, so the batch "
            "holds the experiments likeliest to reach it again. If it can go further, fit with "
            "another support.",
            stacklevel=2,
        )
    region = Region.read(
        fitted, schema, rng, bounds=bounds, fixed=fixed, integer=integer, constraints=constraints,
        max_novelty=max_novelty,
    )  # fmt: skip
    if candidates is None:
        points, improvements = _maximize(acquisition, region, rng)
        usable = region.space.contains(points)
    else:
        points = schema.read(candidates).block()
        is_complete = _are_complete(fitted.schema, points)
        # The others get stand-ins, since a model refuses a row without its exposure.
        improvements = acquisition.evaluate(
            np.where(is_complete[:, None], points, fitted.schema.low)
        )
        usable = region.space.contains(points) & is_complete
    is_new = are_new(points, observed)
    usable &= region.violation(points, region.novelty(points)) == 0
    rows = np.flatnonzero(usable & is_new)
    rows = rows[acquisition.select_batch(points[rows], improvements[rows], n)]
    if len(rows) < n:
        message = f"Only {len(rows)} new and distinct experiment(s) obey the request."
        if candidates is not None and (n_done := np.count_nonzero(~is_new)):
            message += f" Of the {len(points):,} candidates, {n_done:,} are measured already."
        warnings.warn(message, stacklevel=2)
    if candidates is None:
        points = region.space.make_feasible(points[rows])
        batch = as_frame(schema, points, schema.is_integer | region.space.is_integer)
    else:
        points, batch = points[rows], _rows_of(candidates, rows)
    add_columns(batch, acquisition.describe(points))
    return batch


def _read_output(model: Model, minimize: Any, maximize: Any) -> tuple[int, float]:
    """Return the position of the output to improve, and 1 to minimise it or else -1."""
    name, what, sign = read_direction(minimize, maximize)
    target, is_text = model.target, isinstance(what, str)
    names = target.names or tuple(target.labels)
    listed = quote_list(names)
    require(not target.classifies, "suggest needs a regressor: a class has no size to improve on.")
    require(what is not None, f"Name the output to maximize or minimize: {listed}.")
    with error_context(name):
        is_input = is_text and what in (model.schema.names or ()) and what not in names
        require(not is_input, f"{what!r} is an input; suggest improves an output: {listed}")
        is_only = target.names is None and target.n_outputs == 1 and is_text
        return 0 if is_only else find_position(names, target.n_outputs, what), sign


def _read_best(model: Model, output: int, sign: float, best: Any, results: F64x2) -> float:
    """Return the incumbent: `best`, or else the best of the training targets and the results."""
    if best is not None:
        FINITE.check(best=best)
        return float(best)
    if model.summary is None:
        raise ValueError("This model keeps no summary of its rows, so give best.")
    values = np.r_[model.summary.target_range[:, output], results[:, int(sign > 0)]]
    return float(sign * np.min(sign * values[np.isfinite(values)]))


def _maximize(
    acquisition: ExpectedImprovement, region: Region, rng: np.random.Generator
) -> tuple[F64x2, F64]:
    """Maximise the acquisition function, and return every point tried with its value.

    Unless `max_novelty` is set, the value is discounted away from the training rows. The spread
    there is only ignorance, and would draw the whole batch into a corner.
    """
    tried: list[tuple[F64x2, F64]] = []

    def objectives(points: F64x2) -> F64x2:
        improvements, novelty = acquisition.evaluate(points), region.novelty(points)
        if region.max_novelty is None and (summary := region.model.summary) is not None:
            excess = np.maximum(novelty - summary.radius / summary.median_distance, 0)
            improvements *= np.exp(-10 * excess)
        tried.append((points.copy(), improvements))
        return np.column_stack([region.violation(points, novelty), -improvements, novelty])

    evolve(objectives, region, _STARTS, rng)
    points, improvements = map(np.concatenate, zip(*tried, strict=True))
    return points, improvements


def _are_complete(schema: Schema, points: F64x2) -> Mask:
    """Mark the candidates that have no infinite value and no unexpected missing one.

    The model is unsure of the other rows, which would pass for a high expected improvement.
    """
    invalid = np.isinf(points) | (np.isnan(points) & ~schema.has_missing)
    if (incomplete := invalid.any(axis=1)).any():
        name = schema.label(int(invalid.any(axis=0).argmax()))
        warnings.warn(
            f"Passed over {incomplete.sum()} candidate(s) with a value that is infinite, or "
            f"missing where training had none, as in {name!r}. If that column is known only "
            "after an experiment, fit again without it.",
            stacklevel=3,
        )
    return np.asarray(~incomplete)


def _rows_of(table: Any, rows: I64) -> pd.DataFrame:
    """Return these rows as a DataFrame. If the table has no index, they get their positions."""
    if isinstance(table, pd.DataFrame):
        return table.iloc[rows].copy()
    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame[rows].to_pandas().set_axis(rows)
    values = table.tocsr()[rows].toarray() if sparse.issparse(table) else [table[i] for i in rows]
    return pd.DataFrame(values, rows)
