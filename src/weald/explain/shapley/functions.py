"""`shap_values` and `shap_interaction_values`."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from weald.estimators.parameters import read_seed
from weald.estimators.parameters.domains import NONE, VERBOSITY, integers
from weald.explain.outputs import explained_model, feature_names, output_names, without_lone_output
from weald.explain.shapley.computation import Found, Job
from weald.explain.shapley.inputs import Inputs
from weald.explain.shapley.results import ShapInteractions, ShapValues
from weald.models.model import Model
from weald.runtime.lanes import WIDTH
from weald.runtime.progress import progress_bar
from weald.runtime.state import require
from weald.runtime.streams import RandomState
from weald.runtime.threads import count_threads
from weald.tables.reading.columns import error_context
from weald.tables.reading.sources import is_dask
from weald.tables.table import Table
from weald.tables.unseen import read_new_rows

MAX_VALUES = 2**30
"""The most numbers in one result, which then takes 8 GB."""


def shap_values(
    model: Any,
    X: Any,
    background: Any = None,
    *,
    n_permutations: int | None = None,
    random_state: RandomState = None,
    verbose: bool = False,
) -> ShapValues:
    """Return how much each column adds to each row's answer, beyond the mean answer.

    Parameters
    ----------
    model : any of weald's fitted estimators
    X : the rows to explain
        For a Dask collection, `values` and `base_values` are lazy too, and `compute()` returns the
        usual result.
    background : rows to compare with, optional
        A column that is left out takes their values. Without them, axis-parallel trees follow both
        sides of a split by its training rows, and other models use 64 synthetic rows.
    n_permutations : for a soft or oblique model or Auto, the orders of the columns to sample
        They are shared among the background rows, at least two to each. None is 256, or the exact
        values for a model of at most 8 columns.
    verbose : show a progress bar
    """
    if is_dask(X):
        return _lazily(shap_values, model, X, background, n_permutations, random_state, verbose)  # type: ignore[no-any-return]
    return ShapValues(*_explain(model, X, background, False, n_permutations, random_state, verbose))


def shap_interaction_values(
    model: Any,
    X: Any,
    background: Any = None,
    *,
    n_permutations: int | None = None,
    random_state: RandomState = None,
    verbose: bool = False,
) -> ShapInteractions:
    """Split each SHAP value into the column's own effect and its interactions with the others.

    The arguments are those of `shap_values`. With a background, hard trees too are enumerated or
    sampled.
    """
    if is_dask(X):
        options = background, n_permutations, random_state, verbose
        return _lazily(shap_interaction_values, model, X, *options)  # type: ignore[no-any-return]
    parts = _explain(model, X, background, True, n_permutations, random_state, verbose)
    return ShapInteractions(*parts)


def _lazily(
    explain: Callable[..., Any],
    model: Any,
    X: Any,
    background: Any,
    n_orders: int | None,
    random_state: RandomState,
    verbose: bool,
) -> Any:
    from weald.explain.shapley.lazy import LazyShapValues  # It imports Dask.

    if verbose:
        warnings.warn("verbose has no effect on lazy values; Dask shows progress.", stacklevel=3)
    return LazyShapValues(
        explain, model, X, background=background.compute() if is_dask(background) else background,
        n_permutations=n_orders, random_state=read_seed(random_state),
    )  # fmt: skip


def _explain(
    estimator: Any,
    X: Any,
    background: Any,
    pairs: bool,
    n_orders: int | None,
    random_state: RandomState,
    verbose: bool,
) -> tuple[Any, ...]:
    model = explained_model(estimator)
    (NONE | integers(1, 2**20)).check(n_permutations=n_orders)
    VERBOSITY.check(verbose=verbose)
    seed = read_seed(random_state)
    table, others, names = (
        read_new_rows(model.schema, X),
        _background(model, background),
        output_names(model),
    )
    _check_size(table, pairs, len(names))
    explainer = None if pairs and others else model.member.contributions(model.feature_map)
    if n_orders is not None and explainer is not None:
        warnings.warn("n_permutations has no effect: these values are exact.", stacklevel=3)
    with progress_bar(verbose) as report:
        job = Job(model, table, pairs, count_threads(estimator.n_jobs), report)
        if explainer is not None:
            found = job.exactly(explainer, others)
        else:
            assert others is not None
            found = job.by_coalition(others, n_orders and int(n_orders), seed)
    if pairs:
        _leave_own_effects(found)
    base = without_lone_output(np.tile(found.base, (table.n_rows, 1)))
    about = feature_names(model), names, model.target, Inputs.of(model.schema, X, table)
    return without_lone_output(found.values), base, found.units, found.exact, *about


def _background(model: Model, given: Any) -> Table | None:
    if given is None:
        if model.has_exact_shap:
            return None
        kept = model.summary.sample.background if model.summary else np.empty((0, 0))
        require(len(kept), "This model keeps no rows to compare with; pass a background.")
        return Table(kept)
    with error_context("background"):
        table = model.schema.read(given)
    require(table.n_rows, "background has no rows.")
    return table


def _check_size(table: Table, pairs: bool, n_outputs: int) -> None:
    per_row = table.n_columns ** (1 + pairs) * n_outputs
    remedy = "Explain fewer rows at a time"
    if WIDTH * per_row > MAX_VALUES:
        remedy = "Fit a model to fewer columns"
    require(
        max(table.n_rows, WIDTH) * per_row <= MAX_VALUES,
        f"That takes {per_row:,} values for each row, and the limit is {MAX_VALUES:,} in all, "
        f"for at least {WIDTH} rows. {remedy}.",
    )


def _leave_own_effects(found: Found) -> None:
    """Take each column's interactions out of the diagonal."""
    diagonal = np.einsum("riik->rik", found.values)
    diagonal -= found.values.sum(axis=2) - diagonal
