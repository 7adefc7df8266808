"""Estimators whose trees were not grown by their own `fit`, as `convert` and `compress` return."""

from dataclasses import field
from typing import Any, NamedTuple, NoReturn

from weald.cluster.dispatch import lazy
from weald.estimators.base.estimator import Estimator
from weald.estimators.base.prediction import Classifier, Regressor
from weald.estimators.parameters import public_estimator, read_seed, with_parameters
from weald.estimators.parameters.common import COMMON
from weald.estimators.views.hard_tree import find_leaves
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.models.output import Link
from weald.runtime.arrays import Array
from weald.runtime.state import State, require
from weald.tables.examples import Examples
from weald.training.calibration.calibrate import calibrate
from weald.training.calibration.residuals import add_residual_noise
from weald.training.calibration.settings import Calibration
from weald.training.held_out import HeldOut


class Provenance(NamedTuple):
    """What made the trees, and whether they predict a mean, as against a median or a quantile."""

    source: str
    aims_at_mean: bool

    def to_state(self) -> State:
        return self._asdict()


@with_parameters
class TreeEnsembleEstimator(Estimator[Provenance, HardTrees]):
    """A sum or a mean of given trees. It can be calibrated, and not refitted."""

    categorical_features: None = field(default=None, init=False)
    text_features: None = field(default=None, init=False)
    time: None = field(default=None, init=False)
    calibration: None = field(default=None, init=False)
    verbose: bool = field(default=False, init=False)

    _specs = COMMON
    _member_type = HardTrees

    def fit(self, X: Any, y: Any, **unused: Any) -> NoReturn:
        """Raise `TypeError`, since it does not know how its trees were grown."""
        raise TypeError(
            f"A {type(self).__name__} cannot be refitted. Call calibrate, wrap it in "
            "scikit-learn's FrozenEstimator, or fit a GradientBoosting estimator."
        )

    @lazy
    def apply(self, X: Any) -> Array:
        """Return each row's leaf in each tree, (n_rows, n_trees)."""
        return find_leaves(self._model, self._model.read(X), self.n_jobs)

    @property
    def n_leaves_(self) -> int:
        """The number of leaves in all the trees."""
        return int((self._model.member.trees.feature < 0).sum())

    @property
    def source_(self) -> str:
        """What made the trees, such as "LightGBM" or "compress"."""
        return self._history.source

    @property
    def _aims_at_mean(self) -> bool:
        return self._history.aims_at_mean

    def _effective_params(self) -> dict[str, Any]:
        return {"clip_outliers": False}

    def _calibrate(self, rows: Examples) -> None:
        model: Model[Any] = self.model_
        held = HeldOut.sampled(model, rows)
        settings = Calibration(
            n_trained=max(round(model.member.trees.cover[0]), len(rows)),
            n_threads=self._n_threads,
            seed=read_seed(self.random_state or 0),
            aims_at_mean=self._history.aims_at_mean,
        )
        if model.target.classifies:
            self.model_ = calibrate(model, [held], settings)
        else:
            self.model_ = add_residual_noise(model, [held], [model.spread(held.features)], settings)

    def _read_history(self, state: State, model: Model[HardTrees]) -> Provenance:
        trees = model.member.trees
        require(len(trees) and (trees.cover > 0).all(), "a node of its trees has no rows")
        return Provenance(str(state["source"]), state["aims_at_mean"] is True)


@public_estimator
class TreeEnsembleRegressor(TreeEnsembleEstimator, Regressor):
    """The regressor that `convert` and `compress` return. `calibrate` gives it distributions."""

    support: str = field(default="auto", init=False)
    clip_outliers: bool = field(default=False, init=False)


@public_estimator
class TreeEnsembleClassifier(TreeEnsembleEstimator, Classifier):
    """The classifier that `convert` and `compress` return."""

    class_weight: None = field(default=None, init=False)

    @lazy
    def decision_function(self, X: Any) -> Array:
        """Return the raw sums: a booster's log-odds or logits, or a forest's probabilities."""
        raw = self._model.raw(X, self.n_jobs)
        is_binary = self._model.output.link is Link.LOGISTIC or raw.shape[1] == 2
        return raw[:, -1] if is_binary else raw


def as_estimator(model: Model[HardTrees], provenance: Provenance, n_jobs: int | None = None) -> Any:
    cls = TreeEnsembleClassifier if model.target.classifies else TreeEnsembleRegressor
    estimator = cls(n_jobs=n_jobs)
    estimator._set_model(model, provenance)
    return estimator
