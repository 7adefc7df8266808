"""The functions `shap_values` and `shap_interaction_values`: check arguments, choose a method."""

import warnings
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from weald.estimators.parameters import read_seed
from weald.estimators.parameters.domains import NONE, VERBOSITY, integers
from weald.explain.outputs import (
    explained_model,
    explained_outputs,
    feature_names,
    output_names,
    without_lone_output,
)
from weald.explain.shapley.by_members import by_members, has_quick_shap, shared_out
from weald.explain.shapley.coalitions import MAX_ENUMERATED
from weald.explain.shapley.computation import ShapArrays, ShapComputation
from weald.explain.shapley.inputs import Inputs
from weald.explain.shapley.results import ShapInteractions, ShapValues
from weald.models.blend import Blend
from weald.models.model import Model, has_member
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

_MOST_COALITIONS = 512  # Of a blend, for one row over all the background.
_MANY_ROWS = 16

R = TypeVar("R", ShapValues, ShapInteractions)


def shap_values(
    model: Any,
    X: Any,
    background: Any = None,
    *,
    n_permutations: int | None = None,
    random_state: RandomState = None,
    verbose: bool = False,
) -> ShapValues:
    """Return how much each column adds to each row's prediction, beyond the mean prediction.

    The result is a `ShapValues`, which prints as a table and which `weald.plot` draws.

    Parameters
    ----------
    model : any of weald's fitted estimators
    X : the rows to explain
        For a Dask collection, `values` and `base_values` are lazy too, and `compute()` returns the
        usual result.
    background : rows to compare with, optional
        A column outside a coalition takes these rows' values (interventional SHAP). Without them,
        axis-parallel trees weight both sides of a split by its training rows (path-dependent
        TreeSHAP), and other models use 64 synthetic rows.
    n_permutations : for a soft or oblique model or Auto, how many orders of the columns to sample
        They are divided among the background rows, with at least two for each. None is 256, or
        gives exact values for a model of at most 8 columns. For Auto, None is far quicker than
        any number, as it explains each member by itself.
    random_state : the seed of the orders. None is 0, so that the values are repeatable.
    verbose : whether to show a progress bar
    """
    return _explain(ShapValues, model, X, background, n_permutations, random_state, verbose)


def shap_interaction_values(
    model: Any,
    X: Any,
    background: Any = None,
    *,
    n_permutations: int | None = None,
    random_state: RandomState = None,
    verbose: bool = False,
) -> ShapInteractions:
    """Split each SHAP value into the column's main effect and its interactions with the others.

    Return a `ShapInteractions`. The arguments are those of `shap_values`. With a background, even
    hard trees are explained by enumerating or sampling coalitions.
    """
    return _explain(ShapInteractions, model, X, background, n_permutations, random_state, verbose)


def _explain(
    result_type: type[R],
    estimator: Any,
    X: Any,
    background: Any,
    n_permutations: int | None,
    random_state: RandomState,
    verbose: bool,
) -> R:
    """Compute SHAP values or interaction values, as `result_type` says. For Dask they are lazy."""
    pairs, seed = (
        result_type is ShapInteractions,
        read_seed(0 if random_state is None else random_state),
    )
    if is_dask(X):
        from weald.explain.shapley.lazy import LazyShapValues  # It imports Dask.

        if verbose:
            warnings.warn("verbose has no effect on lazy values; use Dask's bar.", stacklevel=3)
        rows = background.compute() if is_dask(background) else background
        options = {"background": rows, "n_permutations": n_permutations, "random_state": seed}
        function = shap_interaction_values if pairs else shap_values
        return cast(R, LazyShapValues(function, estimator, X, **options))
    model = explained_model(estimator)
    (NONE | integers(1, 2**20)).check(n_permutations=n_permutations)
    VERBOSITY.check(verbose=verbose)
    table, names = read_new_rows(model.schema, X), output_names(model)
    others = _background(model, background)
    _check_size(table, pairs, len(names))
    explainer = None if pairs and others else model.member.contributions(model.feature_map)
    if n_permutations is not None and explainer is not None:
        warnings.warn("n_permutations has no effect: these values are exact.", stacklevel=3)
    with progress_bar(verbose) as report:
        computation = ShapComputation(model, table, pairs, count_threads(estimator.n_jobs), report)
        if explainer is not None:
            arrays = computation.by_member(explainer, others)
        else:
            assert others is not None
            arrays = _sample(computation, others, n_permutations and int(n_permutations), seed)
    if background is None and model.summary and len(shift := model.summary.sample.base_shift):
        wholes = np.einsum("riik->rik", arrays.values) if pairs else arrays.values
        wholes -= shared_out(shift := shift[explained_outputs(model)], wholes, model)
        arrays = arrays._replace(base=arrays.base + shift)
    if pairs:  # Leave only the main effects on the diagonal.
        diagonal = np.einsum("riik->rik", arrays.values)
        with np.errstate(invalid="ignore"):  # An exposure of 0 has an infinite main effect.
            diagonal -= np.where(np.isinf(diagonal), 0, arrays.values.sum(axis=2) - diagonal)
    base = without_lone_output(np.tile(arrays.base, (table.n_rows, 1)))
    about = feature_names(model), names, model.target, Inputs.of(model.schema, X, table)
    return result_type(without_lone_output(arrays.values), base, arrays.units, arrays.exact, *about)


def _sample(
    computation: ShapComputation, background: Table, n_permutations: int | None, seed: int
) -> ShapArrays:
    """Explain a model that has no exact method. Interactions add up to its usual values."""
    if n_permutations is not None or not _is_quick(computation.model, background):
        return computation.by_coalition(background, n_permutations, seed)
    quick = by_members(replace(computation, pairs=False), background, seed)
    if not computation.pairs:
        return quick
    arrays = computation.by_coalition(background, None, seed)
    np.einsum("riik->rik", arrays.values)[:] = quick.values
    return arrays._replace(exact=False)


def _is_quick(model: Model, background: Table) -> bool:
    """Tell whether to go by members, and not to enumerate the coalitions of a few columns."""
    n_columns = int(model.used_columns().sum())
    if has_member(model, Blend):
        is_costly = (
            n_columns > MAX_ENUMERATED or 2**n_columns * background.n_rows > _MOST_COALITIONS
        )
    else:  # Few background rows get many orders each, or all of them.
        is_costly = n_columns > MAX_ENUMERATED and background.n_rows >= _MANY_ROWS
    return is_costly and has_quick_shap(model)


def _background(model: Model, given: Any) -> Table | None:
    """Return the background rows: the given ones, else the model's own, or None for TreeSHAP."""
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
    """Raise `ValueError` if the result would be too large to hold."""
    per_row = table.n_columns ** (1 + pairs) * n_outputs
    is_too_wide = WIDTH * per_row > MAX_VALUES
    remedy = "Fit a model to fewer columns" if is_too_wide else "Explain fewer rows at a time"
    require(
        max(table.n_rows, WIDTH) * per_row <= MAX_VALUES,
        f"That takes {per_row:,} values for each row, and the limit is {MAX_VALUES:,} in all, "
        f"for at least {WIDTH} rows. {remedy}.",
    )
