"""`suggest`: a varied batch of the experiments that are most worth doing next."""

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
from scipy import sparse

from weald.design.acquisition import Prospects
from weald.design.costs import read_direction
from weald.design.evolution import evolve
from weald.design.observed import are_new, read_done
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

if TYPE_CHECKING:
    import pandas as pd

MAX_BATCH = 1000

_LINEAGES = 16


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
) -> "pd.DataFrame":
    """Pick the next experiments by expected improvement, passing over those too like the others.

    Return their rows, in the order picked, with `mean`, `std` and `expected_improvement`.

    Parameters
    ----------
    model : any of weald's fitted regressors that has a `predict_dist`
    maximize, minimize : an output, by name or position
    n : the size of the batch
    candidates : a table to pick from, whose index the result keeps
        Without one, inputs are made up as in `inverse_design`. If it has a column of the output's
        name that is partly filled, the rows with a value count as measured.
    measured : a table of experiments already done, whose inputs are not picked again
        If it has a column for the output, and only some rows have a value there, only those are.
    best : the value to beat
        By default, the best among the training targets and any in `measured`.
    bounds, fixed, constraints, integer, max_novelty : as in `inverse_design`
        Of `candidates`, only those that obey them are picked.
    """
    fitted, rng = model_of(unfrozen(model)), stream(read_seed(random_state))
    integers(1, MAX_BATCH).check(n=n)
    output, sign = _read_output(fitted, minimize, maximize)
    name = fitted.target.names[output] if fitted.target.names else maximize or minimize
    name = name if fitted.target.names or isinstance(name, str) else None  # No position is a name.
    with error_context("candidates"):
        schema = fitted.schema if candidates is None else fitted.schema.extended_to(candidates)
    done, results = read_done(schema, name, candidates, measured)
    record = _read_best(fitted, output, sign, best, results)
    prospects = Prospects(fitted, output, sign < 0, record, count_threads(model.n_jobs))
    region = Region.read(
        fitted, schema, rng, bounds=bounds, fixed=fixed, integer=integer, constraints=constraints,
        max_novelty=max_novelty,
    )  # fmt: skip
    if candidates is None:
        points, improvements = _invent(prospects, region, rng)
    else:
        points = schema.read(candidates).block(slice(None))
        improvements = prospects.improvement(points)
    usable = region.space.contains(points) & are_new(points, done)
    if candidates is not None:
        usable &= _are_complete(fitted.schema, points)
    usable &= region.violation(points, region.novelty(prospects.known(points))) == 0
    rows = np.flatnonzero(usable)
    rows = rows[prospects.pick(points[rows], improvements[rows], n)]
    if len(rows) < n:
        message = f"Only {len(rows)} new and distinct experiment(s) obey the request."
        if candidates is not None and (n_done := np.count_nonzero(~are_new(points, done))):
            message += f" Of the {len(points):,} candidates, {n_done:,} are measured already."
        warnings.warn(message, stacklevel=2)
    if candidates is None:
        points = region.space.settle(points[rows])
        batch = as_frame(schema, points, schema.is_integer | region.space.whole)
    else:
        points, batch = points[rows], _rows_of(candidates, rows)
    add_columns(batch, prospects.describe(points))
    return batch


def _read_output(model: Model, minimize: Any, maximize: Any) -> tuple[int, float]:
    name, what, sign = read_direction(minimize, maximize)
    target = model.target
    require(not target.classifies, "suggest needs a regressor: a class has no size to improve on.")
    require(
        what is not None, f"Name the output to maximize or minimize: {quote_list(target.labels)}."
    )
    with error_context(name):
        names = target.names or tuple(target.labels)
        is_input = (
            isinstance(what, str) and what in (model.schema.names or ()) and what not in names
        )
        require(
            not is_input, f"{what!r} is an input; suggest improves an output: {quote_list(names)}"
        )
        is_only = target.names is None and target.n_outputs == 1 and isinstance(what, str)
        return 0 if is_only else find_position(names, target.n_outputs, what), sign


def _read_best(model: Model, output: int, sign: float, best: Any, results: F64) -> float:
    if best is not None:
        FINITE.check(best=best)
        return float(best)
    if model.summary is None:
        raise ValueError("This model keeps no summary of its rows, so give best.")
    values = np.r_[model.summary.target_range[:, output], results]
    return float(sign * np.min(sign * values[np.isfinite(values)]))


def _invent(prospects: Prospects, region: Region, rng: np.random.Generator) -> tuple[F64x2, F64]:
    """Seek the greatest improvement, and keep every point that was tried on the way.

    Unless the user says how far to go, it is discounted beyond the training rows. The spread out
    there is only ignorance, and would draw every pick into a corner.
    """
    tried: list[tuple[F64x2, F64]] = []

    def keys(points: F64x2) -> F64x2:
        improvements, novelty = prospects.improvement(points), region.novelty(points)
        if region.max_novelty is None and (summary := region.model.summary) is not None:
            improvements *= np.exp(
                -10 * np.maximum(novelty - summary.radius / summary.median_distance, 0)
            )
        tried.append((points.copy(), improvements))
        return np.column_stack([region.violation(points, novelty), -improvements, novelty])

    evolve(keys, region, _LINEAGES, rng)
    points, improvements = map(np.concatenate, zip(*tried, strict=True))
    return points, improvements


def _are_complete(schema: Schema, points: F64x2) -> Mask:
    """The model is unsure of a row with an unheard-of gap, which must not pass for promise."""
    gaps = np.isinf(points) | (np.isnan(points) & ~schema.has_missing)
    if (incomplete := gaps.any(axis=1)).any():
        name = schema.label(int(gaps.any(axis=0).argmax()))
        warnings.warn(
            f"Passed over {incomplete.sum()} candidate(s) with a value that is infinite, or "
            f"missing where training had no gap, as in {name!r}. If that is known only "
            "after an experiment, fit again without it.",
            stacklevel=3,
        )
    return np.asarray(~incomplete)


def _rows_of(table: Any, rows: I64) -> "pd.DataFrame":
    """A table that has no index gets the rows' positions."""
    import pandas as pd

    if isinstance(table, pd.DataFrame):
        return table.iloc[rows].copy()
    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame[rows].to_pandas().set_axis(rows)
    is_sparse = sparse.issparse(table)
    return pd.DataFrame(
        table.tocsr()[rows].toarray() if is_sparse else [table[i] for i in rows], rows
    )
