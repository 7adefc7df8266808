"""The public conformal classifier, which gives sets of classes with guaranteed coverage."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from weald.cluster.dispatch import lazy
from weald.estimators.base.prediction import ScoredByAccuracy
from weald.estimators.boosting import GradientBoostingClassifier
from weald.estimators.conformal.base import Conformal
from weald.estimators.conformal.quantile import needed_weight, warn_if_unbounded
from weald.estimators.conformal.row_hash import row_draws
from weald.estimators.parameters import public_estimator
from weald.estimators.parameters.domains import FRACTION
from weald.estimators.wrapping.fitting import FitData, probabilities
from weald.runtime.arrays import I64, Array, F64x2, Maskx2
from weald.tables.targets.target import Target


@public_estimator
class ConformalClassifier(ScoredByAccuracy, Conformal):
    """Prediction sets that contain the true class with guaranteed coverage, for any classifier."""

    method: str = "lac"
    class_weight: dict[Any, float] | str | None = None

    _role = "classifier"
    _default = GradientBoostingClassifier

    @property
    def classes_(self) -> Any:
        """The class labels, sorted, in the column order of `predict_set` and `predict_proba`."""
        return self._target.classes

    @lazy
    def predict_proba(self, X: Any) -> F64x2:
        """Return the probabilities of `estimator_`, (n_rows, n_classes)."""
        return probabilities(self._target, self.estimator_, X)

    @lazy
    def predict_set(self, X: Any, level: float = 0.9) -> Maskx2:
        """Return whether each class is in each row's set, (n_rows, n_classes)."""
        self._require_fit()
        FRACTION.check(level=level)
        held_out = self._calibration_set
        warn_if_unbounded(held_out.weights, level, "every set holds every class")
        conformity = _conformity(held_out.method, self.estimator_, X, held_out.seed)
        with self._warning_once(X):
            new = self._map_copies(lambda copy: conformity(probabilities(held_out.target, copy, X)))
        below = np.zeros((*new.shape[:2], held_out.weights.shape[1]))
        for k in range(new.shape[2]):  # Add the weight of copy k's rows with lower scores.
            own = np.flatnonzero(held_out.scored_by == k)
            own = own[held_out.scores[own].argsort()]
            totals = np.pad(held_out.weights[own].cumsum(axis=0), [(1, 0), (0, 0)])
            below += totals[np.searchsorted(held_out.scores[own], new[:, :, k])]
        needed = [needed_weight(weights, level) for weights in held_out.weights.T]
        return np.asarray((below < needed).any(axis=2))

    def _frozen_target(self, fitted: Any, rows: FitData) -> Target:
        """Take the classes from the frozen estimator, which may know some that these rows lack."""
        return Target(rows.target.names, 1, np.asarray(fitted.classes_))

    def _score_rows(self, rows: FitData, held: I64, copy: Any, final: Any, seed: int) -> Array:
        X = rows.inputs(held)
        by_class = _conformity(self.method, final, X, seed)(probabilities(rows.target, copy, X))
        return by_class[np.arange(len(held)), rows.truth[held]]


def _conformity(method: str, fitted: Any, X: Any, seed: int | None) -> Callable[[F64x2], F64x2]:
    """Return the function from these rows' probabilities to each class's score."""
    if method == "lac":
        return lambda proba: 1 - proba
    return partial(_adaptive_scores, 0.0 if seed is None else row_draws(fitted, X, seed)[:, None])


def _adaptive_scores(draws: F64x2 | float, proba: F64x2) -> F64x2:
    """Return the probability of all likelier classes, plus the row's drawn part of the class's."""
    order = np.argsort(-proba, axis=1, kind="stable")
    ordered, scores = np.take_along_axis(proba, order, 1), np.empty_like(proba)
    before = np.c_[np.zeros(len(ordered)), ordered.cumsum(axis=1)[:, :-1]]
    np.put_along_axis(scores, order, before + draws * ordered, 1)
    return scores
