"""`ConformalClassifier`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from weald.cluster.dispatch import lazy
from weald.estimators.base.prediction import ScoredByAccuracy
from weald.estimators.boosting import GradientBoostingClassifier
from weald.estimators.conformal.base import Conformal
from weald.estimators.conformal.parameters import CLASSIFIER
from weald.estimators.conformal.quantile import needed_weight, warn_if_unbounded
from weald.estimators.conformal.row_hash import row_draws
from weald.estimators.conformal.scores import Record
from weald.estimators.parameters import documented
from weald.estimators.parameters.domains import FRACTION
from weald.estimators.wrapping.fitting import FitData, probabilities
from weald.runtime.arrays import I64, F64x2, Maskx2
from weald.tables.targets import Target


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ConformalClassifier(ScoredByAccuracy, Conformal):
    """Sets of classes that hold the true one with a guaranteed probability, from any classifier."""

    method: str = "lac"
    class_weight: dict[Any, float] | str | None = None

    _role = "classifier"
    _specs = CLASSIFIER
    _default = GradientBoostingClassifier

    @property
    def classes_(self) -> Any:
        """The labels, sorted, in the order of the columns of `predict_set` and `predict_proba`."""
        self._require_fit()
        return self._record.target.classes

    @lazy
    def predict_proba(self, X: Any) -> F64x2:
        """Return the probabilities of `estimator_`, (n_rows, n_classes)."""
        fitted = self.estimator_
        return probabilities(self._record.target, fitted, X)

    @lazy
    def predict_set(self, X: Any, level: float = 0.9) -> Maskx2:
        """Return whether each class is in each row's set, (n_rows, n_classes)."""
        self._require_fit()
        FRACTION.check(level=level)
        record = self._record
        warn_if_unbounded(record.weights, level, "every set holds every class")
        conformity = _conformity(record.method, self.estimator_, X, record.seed)
        with self._asking_copies(X):
            new = self._judges(lambda copy: conformity(probabilities(record.target, copy, X)))
        below = np.zeros((*new.shape[:2], record.weights.shape[1]))
        for judge in range(new.shape[2]):  # Add the weight of its rows that conform better.
            own = np.flatnonzero(record.judges == judge)
            own = own[record.scores[own].argsort()]
            totals = np.pad(record.weights[own].cumsum(axis=0), [(1, 0), (0, 0)])
            below += totals[np.searchsorted(record.scores[own], new[:, :, judge])]
        return np.asarray((below < [needed_weight(x, level) for x in record.weights.T]).any(axis=2))

    def _frozen_target(self, fitted: Any, found: Target) -> Target:
        """It may know classes that these rows lack."""
        return Target(found.names, 1, np.asarray(fitted.classes_))

    def _score(
        self, target: Target, rows: FitData, copies: list[Any], held: list[I64], seed: int
    ) -> Record:
        scores = []
        for copy, some in zip(copies, held, strict=False):
            X = rows.inputs(some)
            by_class = _conformity(self.method, copies[-1], X, seed)(probabilities(target, copy, X))
            scores.append(by_class[np.arange(len(some)), rows.truth[some]])
        record = self._record_of(target, rows, held, scores)
        return record._replace(seed=seed) if self.method == "aps" else record


def _conformity(method: str, fitted: Any, X: Any, seed: int | None) -> Callable[[F64x2], F64x2]:
    """Return the function from these rows' probabilities to each class's score."""
    if method == "lac":
        return lambda shares: 1 - shares
    return partial(_adaptive_scores, 0.0 if seed is None else row_draws(fitted, X, seed)[:, None])


def _adaptive_scores(draws: F64x2 | float, shares: F64x2) -> F64x2:
    """Return the probability of all likelier classes, plus the row's drawn part of the class's."""
    order = np.argsort(-shares, axis=1, kind="stable")
    ordered, scores = np.take_along_axis(shares, order, 1), np.empty_like(shares)
    before = np.c_[np.zeros(len(ordered)), ordered.cumsum(axis=1)[:, :-1]]
    np.put_along_axis(scores, order, before + draws * ordered, 1)
    return scores
