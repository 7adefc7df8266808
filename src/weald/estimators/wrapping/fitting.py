"""Fitting copies of a wrapped estimator, whether it is weald's or scikit-learn's."""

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

from weald.estimators.wrapping.pipelines import last_step
from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.runtime.state import require
from weald.runtime.warning import quietly
from weald.tables.examples import Examples, learn_examples
from weald.tables.holdout.plan import HoldOutPlan
from weald.tables.holdout.user_folds import Fold, is_count, read_folds
from weald.tables.reading.columns import error_context
from weald.tables.reading.sources import as_indexable
from weald.tables.sharding.shard import Shard
from weald.tables.targets import Target
from weald.tables.weights import read_groups, read_weights
from weald.training.outliers import clip_outliers


@dataclass(frozen=True)
class FitData:
    """The user's own X and y. The other fields are only of the rows of positive weight."""

    X: Any
    y: Any
    target: Target
    row_numbers: I64  # Their numbers in X.
    truth: Array  # (n, d) numbers, or codes of classes.
    weights: F64 | None
    groups: I64 | None
    examples: Examples | None  # As weald would read them, if X is a table that it can read.

    @classmethod
    def read(
        cls, X: Any, y: Any, sample_weight: Any, groups: Any, classify: bool, several: bool = False
    ) -> tuple[Target, Self]:
        """X is left for the estimator to read, since it may be text for a pipeline."""
        X = np.asarray(X) if not hasattr(X, "shape") and hasattr(X, "__array__") else X
        with error_context("X"):
            n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        require(n_rows, "X has 0 sample(s), while a minimum of 1 is required.")
        weights = read_weights(sample_weight, n_rows)
        row_numbers = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
        target, truth = Target.learn(y, n_rows, classify, row_numbers, several)
        examples = _as_examples(X, y, weights, groups, classify)
        codes = read_groups(groups, n_rows)
        weights, codes = (None if x is None else x[row_numbers] for x in (weights, codes))
        codes = codes if examples is None else examples.groups
        weights = None if weights is None or not np.ptp(weights) else weights
        X, y = indexable(X)[0], as_indexable(y)
        return target, cls(X, y, target, row_numbers, truth[row_numbers], weights, codes, examples)

    @property
    def holdout(self) -> HoldOutPlan:
        """How to hold some of these rows out."""
        strata = self.truth if self.truth.ndim == 1 else None
        return HoldOutPlan(Shard.whole(len(self)), strata, self.groups)

    def clipped_truth(self, estimator: Any) -> Array:
        """Return `truth` as the estimator takes it, and warn of any outliers that it clips."""
        if self.examples is None or not _clips_outliers(estimator):
            return self.truth
        return clip_outliers(self.examples, self.target).y

    def folds(self, cv: Any, groups: Any, rng: np.random.Generator) -> list[Fold]:
        """Read a share to hold out, a number of folds or the user's splits, with their `groups`."""
        if is_count(cv):
            masks = self.holdout.folds(int(cv), rng)
        elif isinstance(cv, float | np.floating):
            masks = [self.holdout.split(float(cv), rng)]
        else:
            row_numbers = np.isin(np.arange(len(self.y)), self.row_numbers)
            return read_folds(cv, (self.X, self.y, groups), row_numbers, self.groups)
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

    def fit(self, template: Any, rows: I64) -> Any:
        """Fit a copy. A row that was drawn twice is a group, so that no hold-out leaks."""
        weights, groups = (None if x is None else x[rows] for x in (self.weights, self.groups))
        if groups is None and len(np.unique(rows)) < len(rows):
            groups = rows if has_fit_parameter(last_step(template)[1], "groups") else None
        y = take(self.y, self.row_numbers[rows])
        return fit_with(clone(template), self.inputs(rows), y, weights, groups)


@quietly()
def _as_examples(X: Any, y: Any, weights: Any, groups: Any, classify: bool) -> Examples | None:
    try:
        return learn_examples(
            X, y, weights, groups,
            classify=classify, class_weight=None, categorical_features=None, multi_output=True,
        )[2]  # fmt: skip
    except (TypeError, ValueError):  # The estimator will read it, or say why it cannot.
        return None


def _clips_outliers(estimator: Any) -> bool:
    """Tell whether the estimator, or one that it wraps, clips outlying targets."""
    found = estimator.get_params().items()
    return any(value for name, value in found if name.split("__")[-1] == "clip_outliers")


def fit_with(estimator: Any, X: Any, y: Any, weights: F64 | None, groups: I64 | None) -> Any:
    """Fit an estimator, with weights for its last step and groups for whatever can use them."""
    prefix, last = last_step(estimator)
    given = {k: x for k, x in {"sample_weight": weights, "groups": groups}.items() if x is not None}
    if weights is not None:
        takes = has_fit_parameter(last, "sample_weight") or _hands_options_on(last)
        require(takes, f"A {type(last).__name__} takes no sample_weight.")
    if given and get_config()["enable_metadata_routing"] and _hands_options_on(estimator):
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
    """Return one for each of the target's classes. A class that the copy never saw gets 0."""
    require(
        hasattr(fitted, "predict_proba"), f"This {type(fitted).__name__} gives no probabilities."
    )
    known = fitted.predict_proba(X)
    shares = np.zeros((len(known), len(target.codes)))
    shares[:, [target.code_of(label) for label in fitted.classes_]] = known
    return shares


def seeded(template: Any, rng: np.random.Generator) -> Any:
    """Set each `random_state` in the template that is None."""
    names = [
        k for k, v in template.get_params().items() if k.endswith("random_state") and v is None
    ]
    return template.set_params(**{name: int(rng.integers(2**31)) for name in names})


def _complete_requests(estimator: Any, names: Iterable[str]) -> None:
    """Set each request for metadata that the user left open, which scikit-learn would refuse.

    As without routing, what predicts gets the metadata, and what only transforms does not.
    """
    parts = [x for x in estimator.get_params().values() if isinstance(x, BaseEstimator)]
    for part, method in itertools.product(parts, ("fit", "score")):
        if isinstance(routing := get_routing_for_object(part), MetadataRequest):
            requests = getattr(routing, method).requests
            if unset := [name for name in names if requests.get(name, False) is None]:
                answers = dict.fromkeys(unset, hasattr(part, "predict"))
                getattr(part, f"set_{method}_request")(**answers)


def _hands_options_on(estimator: Any) -> bool:
    return inspect.getfullargspec(inspect.unwrap(estimator.fit)).varkw is not None


def _is_search(estimator: Any) -> bool:
    """A search for parameters gives `groups` to its splitter."""
    return {"estimator", "cv", "refit"}.issubset(estimator.get_params(deep=False))
