"""Fit clones of any estimator, weald's or scikit-learn's, to subsets of the user's rows."""

import inspect
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from weald.estimators.wrapping.pipelines import last_step, params_named
from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3
from weald.runtime.state import require
from weald.runtime.warning import quietly
from weald.tables.examples import Examples, learn_examples
from weald.tables.holdout.plan import HoldOutPlan
from weald.tables.holdout.user_folds import Fold, is_count, read_folds
from weald.tables.reading.columns import error_context
from weald.tables.reading.sources import as_indexable
from weald.tables.schema import Schema
from weald.tables.sharding.shard import Shard
from weald.tables.targets.censoring import censored_rows
from weald.tables.targets.target import Target
from weald.tables.weights import read_groups, read_weights
from weald.training.offsets import find_offset
from weald.training.outliers import Wording, clip_outliers


@dataclass(frozen=True)
class FitData:
    """The arguments of a `fit`, ready to be split into folds.

    X, y and `user_groups` are as the user gave them. The other fields, and the row numbers that
    the methods take and return, cover only the rows of positive weight.
    """

    X: Any
    y: Any
    user_groups: Any
    target: Target
    row_numbers: I64  # Positions in X.
    truth: Array  # (n, d) numbers, with NaN for a gap or a censored value; or codes of classes.
    weights: F64 | None
    groups: I64 | None
    examples: Examples | None  # As weald would read them, if X is a table that it can read.
    bounds: F64x3 | None  # As in `Observations`.
    schema: Schema | None  # That of `examples`.

    @classmethod
    def read(
        cls, X: Any, y: Any, sample_weight: Any, groups: Any, classify: bool, several: bool = False
    ) -> Self:
        """Read y, the weights and the groups. `several` lets a classifier have several outputs.

        X is left for the estimator to read, since it may be text for a pipeline.
        """
        X = np.asarray(X) if not hasattr(X, "shape") and hasattr(X, "__array__") else X
        with error_context("X"):
            n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        require(n_rows, "X has 0 sample(s), while a minimum of 1 is required.")
        weights = read_weights(sample_weight, n_rows)
        kept = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
        target, (truth, bounds) = Target.learn(y, n_rows, classify, kept, several)
        bounds = bounds[kept] if bounds is not None and censored_rows(bounds[kept]).any() else None
        schema, examples = _as_examples(X, y, weights, groups, classify)
        codes = read_groups(groups, n_rows)
        weights, codes = (None if x is None else x[kept] for x in (weights, codes))
        codes = codes if examples is None else examples.groups
        weights = None if weights is None or not np.ptp(weights) else weights
        X, y = indexable(X)[0], as_indexable(y)
        return cls(
            X, y, groups, target, kept, truth[kept], weights, codes, examples, bounds, schema
        )

    @property
    def holdout(self) -> HoldOutPlan:
        """The plan for holding rows out, which is stratified by class and keeps groups whole."""
        strata = self.truth if self.truth.ndim == 1 else None
        return HoldOutPlan(Shard.whole(len(self)), strata, self.groups)

    def clipped_truth(self, estimator: Any, wording: Wording | None = None) -> Array:
        """Return `truth` after any clipping of outliers by the estimator, and warn of those."""
        clips = any(params_named(estimator, "clip_outliers").values())
        if self.examples is None or self.schema is None or not clips:
            return self.truth
        exposure, offset = (
            next(iter(params_named(estimator, name).values()), None)
            for name in ("exposure", "offset")
        )
        try:
            found = find_offset(exposure, offset, self.schema)
        except ValueError:  # A pipeline may make that column.
            return self.truth
        return clip_outliers(self.examples, self.target, wording=wording, offset=found).y

    def folds(self, cv: Any, rng: np.random.Generator) -> list[Fold]:
        """Return the folds for `cv`: a fraction to hold out, a number of folds, or a splitter."""
        if is_count(cv):
            masks = self.holdout.folds(int(cv), rng)
        elif isinstance(cv, float | np.floating):
            masks = [self.holdout.split(float(cv), rng)]
        else:
            is_kept = np.isin(np.arange(len(self.y)), self.row_numbers)
            return read_folds(cv, (self.X, self.y, self.user_groups), is_kept, self.groups)
        require(
            masks and masks[0].any(),
            f"No row can be held out of {len(self)} sample(s): there are too few rows, groups or "
            "rows of each class.",
        )
        return list(map(Fold.of, masks))

    def __len__(self) -> int:
        return len(self.row_numbers)

    def inputs(self, rows: I64) -> Any:
        return take(self.X, self.row_numbers[rows])

    def targets(self, rows: I64) -> Any:
        """Return some rows of y, in the form that the user gave it."""
        return take(self.y, self.row_numbers[rows])

    def fit(self, template: Any, rows: I64) -> Any:
        """Fit a clone to some rows. Repeats of a row form a group, so that no hold-out leaks."""
        weights, groups = (None if x is None else x[rows] for x in (self.weights, self.groups))
        if groups is None and len(np.unique(rows)) < len(rows):
            groups = rows if has_fit_parameter(last_step(template)[1], "groups") else None
        return fit_with(clone(template), self.inputs(rows), self.targets(rows), weights, groups)


@quietly()
def _as_examples(
    X: Any, y: Any, weights: Any, groups: Any, classify: bool
) -> tuple[Schema | None, Examples | None]:
    """Read the rows as weald's estimators would, or return Nones if X is not a table."""
    try:
        schema, _, rows = learn_examples(
            X, y, weights, groups,
            classify=classify, class_weight=None, categorical_features=None, multi_output=True,
        )  # fmt: skip
    except (TypeError, ValueError):  # The estimator will read it, or say why it cannot.
        return None, None
    return schema, rows


def fit_with(estimator: Any, X: Any, y: Any, weights: F64 | None, groups: I64 | None) -> Any:
    """Fit an estimator, with weights for its last step and groups for whatever can use them."""
    prefix, last = last_step(estimator)
    given = {k: x for k, x in {"sample_weight": weights, "groups": groups}.items() if x is not None}
    if weights is not None:
        takes = has_fit_parameter(last, "sample_weight") or _takes_any_keyword(last)
        require(takes, f"A {type(last).__name__} takes no sample_weight; leave it out.")
    if given and get_config()["enable_metadata_routing"] and _takes_any_keyword(estimator):
        _complete_requests(estimator, given)
        routing = get_routing_for_object(estimator)
        if isinstance(routing, MetadataRouter):
            return estimator.fit(X, y, **{k: given[k] for k in routing.consumes("fit", given)})
    if not (has_fit_parameter(last, "groups") or _is_search(last)):
        given.pop("groups", None)
    return estimator.fit(X, y, **{prefix + name: x for name, x in given.items()})


def take(table: Any, rows: I64) -> Any:
    return _safe_indexing(table, rows)


def probabilities(target: Target, fitted: Any, X: Any) -> F64x2:
    """Return a probability for each of the target's classes, and 0 for any that the fit lacked."""
    if not hasattr(fitted, "predict_proba"):
        raise ValueError(f"This {type(fitted).__name__} gives no probabilities; use another.")
    known = fitted.predict_proba(X)
    result = np.zeros((len(known), len(target.codes)))
    result[:, [target.code_of(label) for label in fitted.classes_]] = known
    return result


def seeded(template: Any, rng: np.random.Generator) -> Any:
    """Give a seed to each `random_state` in the template that is None, and return the template."""
    unset = [name for name, x in template.get_params().items() if x is None]
    names = [name for name in unset if name.endswith("random_state")]
    return template.set_params(**{name: int(rng.integers(2**31)) for name in names})


def _complete_requests(estimator: Any, names: Iterable[str]) -> None:
    """Set each request for metadata that the user left open, which scikit-learn would refuse.

    As without routing, a step that predicts gets the metadata, and a transformer does not.
    """
    parts = [x for x in estimator.get_params().values() if isinstance(x, BaseEstimator)]
    for part, method in itertools.product(parts, ("fit", "score")):
        routing = get_routing_for_object(part)  # A router holds its owner's requests inside it.
        if isinstance(own := getattr(routing, "_self_request", routing), MetadataRequest):
            requests = getattr(own, method).requests
            if unset := [name for name in names if requests.get(name, False) is None]:
                wanted = dict.fromkeys(unset, hasattr(part, "predict"))
                getattr(part, f"set_{method}_request")(**wanted)


def _takes_any_keyword(estimator: Any) -> bool:
    return inspect.getfullargspec(inspect.unwrap(estimator.fit)).varkw is not None


def _is_search(estimator: Any) -> bool:
    """Tell whether this is a parameter search, which passes `groups` to its splitter."""
    return {"estimator", "cv", "refit"}.issubset(estimator.get_params(deep=False))
