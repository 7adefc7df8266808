"""The `predict` and `score` methods that every regressor, or every classifier, has."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from weald.cluster.dispatch import gather_predictions, lazy
from weald.distributions.mixture import Mixture
from weald.estimators.base.estimator import Estimator
from weald.estimators.parameters import with_parameters
from weald.estimators.scoring import default_score, observe_truth
from weald.models import uncertainty
from weald.models.model import Model
from weald.models.uncertainty import Parts
from weald.runtime.arrays import Array, F64x2
from weald.runtime.state import require
from weald.tables.weights import read_weights


class ScoredByR2(RegressorMixin):  # type: ignore[misc]
    """A `score` that reads y as `fit` does, and also takes Dask collections."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², the fraction of y's variance that the predictions explain.

        If y is censored, or was in `fit`, return Harrell's concordance instead: the fraction of
        comparable pairs of rows that are predicted in the right order. Of several outputs, each is
        scored on the rows that have it, and the scores are averaged.
        """
        return _score(self, X, y, sample_weight)


class ScoredByAccuracy(ClassifierMixin):  # type: ignore[misc]
    """Like `ScoredByR2`, for a classifier."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy: the fraction of rows in which every output is predicted right."""
        return _score(self, X, y, sample_weight)


def _score(fitted: Any, X: Any, y: Any, sample_weight: Any) -> float:
    y, predictions, weights = gather_predictions(fitted, X, y, sample_weight)
    target, n_rows = fitted._target, len(predictions)
    require(n_rows, "X has no rows to score.")
    truth, bounds = observe_truth(target, y, n_rows)
    return default_score(target, truth, predictions, read_weights(weights, n_rows), bounds)


@with_parameters
class Regressor(ScoredByR2, Estimator):
    """Predictions, variances and distributions for one or several numeric targets."""

    support: Any = "auto"
    clip_outliers: bool = True

    _role = "regressor"

    @property
    def support_(self) -> Any:
        """The values that the target can take, in the form of `support`: inferred, or as declared.

        For several outputs it is a dict by name or position.
        """
        return self._model.target.support_as_parameter()

    @lazy
    def predict(self, X: Any, return_std: bool = False, return_components: bool = False) -> Any:
        """Return the predictions: (n_rows,), or (n_rows, n_outputs) for several outputs.

        With `return_std`, also return the standard deviations of `predict_dist`. With
        `return_components`, also return its variances: `.total`, and the parts `.aleatoric`,
        `.routing` and `.epistemic`. Each has the shape of the predictions.
        """
        return self._predict(self._model, X, return_std, return_components)

    @lazy
    def predict_full_cov(self, X: Any) -> tuple[Array, Parts]:
        """Return the predictions, and the covariances between the outputs.

        The covariances have the same parts as `predict`'s `return_components`, each of shape
        (n_rows, n_outputs, n_outputs).
        """
        means, parts, scale = self._moments(self._model, X, full=True)
        return means, Parts(*(part * scale * scale[:, None] for part in parts))

    @lazy
    def predict_dist(self, X: Any) -> Mixture:
        """Return each row's predictive distribution, with `interval`, `quantile`, `sample` etc."""
        return uncertainty.distribution(self._model, self._model.read(X), self.n_jobs)

    def _predict(self, model: Model, X: Any, return_std: bool, return_components: bool) -> Any:
        if not (return_std or return_components):
            return self._from_raw(model.raw(X, self.n_jobs))
        if return_std and return_components:
            raise ValueError("Set return_std or return_components, not both.")
        means, parts, scale = self._moments(model, X, full=False)
        if return_std:
            return means, squeeze_outputs(np.sqrt(parts.total) * scale)
        return means, Parts(*(squeeze_outputs(part * scale * scale) for part in parts))

    def _moments(self, model: Model, X: Any, full: bool) -> tuple[Array, Parts, Array]:
        """Return the predictions, the variance's parts in standard units, and those units."""
        features = model.read(X)
        parts, unit = uncertainty.split_variance(model, features, self.n_jobs, full)
        return self._from_raw(model.predict_raw(features, self.n_jobs)), parts, unit

    def _from_raw(self, raw: F64x2) -> Array:
        return squeeze_outputs(self.model_.output.transform(raw))


@with_parameters
class Classifier(ScoredByAccuracy, Estimator):
    """Labels and probabilities. With several outputs, per-class results are lists by output."""

    class_weight: dict[Any, float] | list[dict[Any, float]] | str | None = None

    _role = "classifier"

    @property
    def classes_(self) -> Any:
        """The class labels, sorted, in the order of `predict_proba`'s columns."""
        return _one_or_list([output.classes for output in self._model.target.outputs])

    @property
    def n_classes_(self) -> Any:
        """The number of classes."""
        return _one_or_list([len(output.codes) for output in self._model.target.outputs])

    @lazy
    def predict(self, X: Any) -> Array:
        """Return each row's most probable class."""
        model = self._model
        return model.target.decode(model.output.link.invert(model.raw(X, self.n_jobs)))

    @lazy
    def predict_proba(self, X: Any) -> Any:
        """Return the class probabilities, (n_rows, n_classes)."""
        return self._predict_proba(self._model, X, False)

    @lazy
    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithms of the class probabilities."""
        model = self._model
        with np.errstate(divide="ignore"):
            return self._by_class(np.log(model.output.transform(model.raw(X, self.n_jobs))))

    def _predict_proba(self, model: Model[Any], X: Any, return_components: bool) -> Any:
        if not return_components:
            return self._by_class(model.output.transform(model.raw(X, self.n_jobs)))
        features = model.read(X)
        probabilities = model.output.transform(model.predict_raw(features, self.n_jobs))
        parts = uncertainty.split_entropy(model, features, probabilities, self.n_jobs)
        return self._by_class(probabilities), Parts(*map(squeeze_outputs, parts))

    def _by_class(self, columns: F64x2) -> Any:
        target = self.model_.target
        return target.split_columns(columns) if target.subtargets else columns


class EnsembleClassifier(Classifier):
    """A classifier of hard trees or of blended models, which can decompose its entropy."""

    @lazy
    def predict_proba(self, X: Any, return_components: bool = False) -> Any:
        """Return the class probabilities, (n_rows, n_classes).

        With `return_components`, also return each row's entropy in nats: `.total`, and its parts.
        `.aleatoric` is within leaves, `.epistemic` is between trees, and `.routing` is 0. For Auto,
        the first two are within and between the members of the blend.
        """
        return self._predict_proba(self._model, X, return_components)


def _one_or_list(by_output: list[Any]) -> Any:
    return by_output if len(by_output) > 1 else by_output[0]


def squeeze_outputs(by_output: F64x2) -> Array:
    """Drop the axis of outputs, which is the second, if there is only one output."""
    return by_output[:, 0] if by_output.shape[1] == 1 else by_output
