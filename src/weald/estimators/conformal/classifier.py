"""`ConformalClassifier`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from weald.cluster.entry import lazy
from weald.estimators.answers import ScoredByAccuracy
from weald.estimators.boosting import GradientBoostingClassifier
from weald.estimators.conformal.base import Conformal
from weald.estimators.conformal.parameters import CLASSIFIER
from weald.estimators.conformal.ranks import warn_if_unbounded
from weald.estimators.parameters import documented
from weald.estimators.parameters.kinds import FRACTION
from weald.estimators.wrapping import probabilities
from weald.runtime.arrays import Array, F64x2, Maskx2
from weald.tables.targets import Target


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ConformalClassifier(ScoredByAccuracy, Conformal):
    """Sets of classes that hold the true one with a guaranteed probability, from any classifier."""

    method: str = "lac"
    class_weight: dict[Any, float] | str | None = None

    _role = "classifier"
    _meanings = CLASSIFIER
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
        record, n_rows = self._record, len(self._record.scores)
        warn_if_unbounded(n_rows, level, "every set holds every class")
        weights = np.ones(n_rows) if record.weights is None else record.weights
        new = self._judges(lambda x: _conformity(record.method, probabilities(record.target, x, X)))
        below = np.zeros(new.shape[:2])  # The weight of the held-out rows that conform better.
        for judge in range(new.shape[2]):
            own = np.flatnonzero(record.judges == judge)
            own = own[record.scores[own].argsort()]
            totals = np.r_[0, (weights[own] / weights.mean()).cumsum()]
            below += totals[np.searchsorted(record.scores[own], new[:, :, judge])]
        return np.asarray(below < (n_rows + 1) * level - 1e-9)

    def _frozen_target(self, fitted: Any, found: Target) -> Target:
        """It may know classes that these rows lack."""
        return Target(found.names, 1, np.asarray(fitted.classes_))

    def _scores(self, target: Target, fitted: Any, X: Any, truth: Array) -> Array:
        scores = _conformity(self.method, probabilities(target, fitted, X))
        return scores[np.arange(len(truth)), truth]


def _conformity(method: str, shares: F64x2) -> F64x2:
    """Return each class's score. For "aps" that is the probability of all the likelier ones."""
    if method == "lac":
        return 1 - shares
    order = np.argsort(-shares, axis=1, kind="stable")
    ordered, scores = np.take_along_axis(shares, order, 1), np.empty_like(shares)
    before = np.c_[np.zeros(len(ordered)), ordered.cumsum(axis=1)[:, :-1]]
    np.put_along_axis(scores, order, before, 1)
    return scores
