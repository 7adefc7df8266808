"""What all estimators share: the fitted `Model`, and the state that saves and pickles it."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Generic, Protocol, Self

import numpy as np
from sklearn.utils import Tags
from typing_extensions import TypeVar

from weald.estimators.base.persistence import PersistentEstimator
from weald.estimators.base.search_results import pop_trials
from weald.estimators.parameters.constraints import constrained_columns
from weald.models.member import Member
from weald.models.model import Model
from weald.models.storing import model_from_state, model_to_state
from weald.runtime.arrays import F64, Array
from weald.runtime.state import State, require
from weald.runtime.threads import count_threads
from weald.tables.examples import Examples, learn_examples, read_examples
from weald.tables.schema import Schema
from weald.tables.targets import Target
from weald.training.calibration.settings import Calibration
from weald.training.outliers import clip_outliers

_REMEDIES = {
    "named_steps": "; pass its last step, with rows as the other steps leave them",
    "best_estimator_": "; pass its best_estimator_",
    "n_calibration_rows_": "; pass its estimator_",
    "predict": "; weald.distill turns any model into one",
}
"""What to do with another object, by an attribute that tells its kind."""


class _Storable(Protocol):
    def to_state(self) -> State: ...


H = TypeVar("H", bound=_Storable)
M = TypeVar("M", bound=Member, default=Any)


class Estimator(PersistentEstimator, Generic[M]):
    """An estimator of one `Model`, from which its other fitted attributes derive."""

    _fitted_attributes: ClassVar[tuple[str, ...]] = ("model_",)
    _member_type: ClassVar[type[Member]]
    model_: Model[M]
    categorical_features: Sequence[Any] | Array | str | None

    def calibrate(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Refit only the calibration, on rows of your own that the model was not fitted on.

        The arguments are as in `fit`. Only a noise model holds some of these rows out in turn,
        and keeps `groups` whole in that. A soft model's or Auto's `predict` can move a little.
        """
        rows, trials = self._read(X, y, sample_weight, groups), pop_trials(self)
        try:
            self._calibrate(rows)
        finally:
            self.__dict__.update(trials)  # They are still of the search that chose this model.
        return self

    @property
    def n_features_in_(self) -> int:
        """The number of columns in training."""
        return self._model.schema.n_columns

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns in training, if they all were text."""
        names = self._model.schema.names
        if names is None or not all(isinstance(name, str) for name in names):
            raise AttributeError("The columns in training had no names, or not all were text.")
        return np.array(names, object)

    @property
    def feature_importances_(self) -> F64:
        """Each column's share of the gains of all splits, which favours columns of many values.

        Of a soft model, its share of how far the answers move when each column is shuffled.
        """
        return self._model.importances()

    @property
    def _model(self) -> Model[M]:
        self._require_fit()
        return self.model_

    @property
    def _target(self) -> Target:
        return self._model.target

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def _class_weight(self) -> Any:
        """What multiplies the rows' weights as they are read."""
        return getattr(self, "class_weight", None)

    @property
    def _categorical_features(self) -> Any:
        return self.categorical_features

    @property
    def _monotonic_cst(self) -> Any:
        return getattr(self, "monotonic_cst", None)

    def _learn(
        self, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[Schema, Target, Examples]:
        """Read the rows of a first fit, and learn their columns and target."""
        schema, target, rows = learn_examples(
            X, y, sample_weight, groups,
            classify=self._role == "classifier", class_weight=self._class_weight,
            categorical_features=self._categorical_features,
            multi_output=self.__sklearn_tags__().target_tags.multi_output,
            constrained=partial(constrained_columns, self._monotonic_cst),
        )  # fmt: skip
        return schema, target, self._screen(rows, target)

    def _read(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Examples:
        """Read further rows by the fitted model's columns and target."""
        schema, target = self._model.schema, self._model.target
        rows = read_examples(schema, target, X, y, sample_weight, groups, self._class_weight)
        return self._screen(rows, target)

    def _read_validation(
        self, schema: Schema, target: Target, X: Any, y: Any, sample_weight: Any
    ) -> Examples | None:
        """Read `fit`'s `X_val`, `y_val` and `sample_weight_val`, if any is given."""
        if X is None and y is None and sample_weight is None:
            return None
        require(X is not None and y is not None, "Validation rows need both X_val and y_val.")
        try:
            rows = read_examples(schema, target, X, y, sample_weight, None, self._class_weight)
            return self._screen(rows, target, "y_val")
        except ValueError as error:
            raise ValueError(f"In X_val, y_val or sample_weight_val: {error}") from error

    def _screen(self, rows: Examples, target: Target, what: str = "y") -> Examples:
        """Return the rows as they are to be learnt from, or refuse targets that cannot be."""
        return clip_outliers(rows, target, what) if getattr(self, "clip_outliers", False) else rows

    @abstractmethod
    def _calibrate(self, rows: Examples) -> None:
        """Replace the model by one that is calibrated on these rows."""

    def _calibration(self, **options: Any) -> Calibration:
        n_trained, n_threads = self.model_.n_training_rows, count_threads(self.n_jobs)
        return Calibration(n_trained=n_trained, n_threads=n_threads, **options)

    def _history_to_state(self) -> State:
        """Return what the estimator knows of its training, beyond the model."""
        return {}

    @abstractmethod
    def _history_from_state(self, state: State) -> None:
        """Check and undo `_history_to_state`, once `model_` is set."""

    def _fitted_state(self) -> State:
        return {"model": model_to_state(self.model_), "history": self._history_to_state()}

    def _restore_fit(self, state: State) -> None:
        model: Model[Any] = model_from_state(state["model"])
        fits = model.target.classifies == (self._role == "classifier")
        fits &= isinstance(model.member, self._member_type)
        require(fits, f"its model does not fit a {type(self).__name__}")
        self.model_ = model
        self._history_from_state(state["history"])


class WithHistory(Estimator[M], Generic[H, M]):
    """An estimator that also keeps what its learner tells of the training."""

    _fitted_attributes: ClassVar[tuple[str, ...]] = ("model_", "_kept_history")

    @property
    def _history(self) -> H:
        self._require_fit()
        return self._kept_history

    def _keep(self, model: Model[M], history: H) -> None:
        if "_kept_history" in vars(self):
            pop_trials(self)
        self.model_, self._kept_history = model, history

    def _history_to_state(self) -> State:
        return self._history.to_state()


class Distillable(Estimator):
    """One tree, which `distill` can fit."""

    @property
    def fidelity_(self) -> float:
        """How well it matches the model that it was distilled from, on rows that it never saw."""
        if self._model.fidelity is None:
            raise AttributeError("Only a tree that weald.distill returned has a fidelity_.")
        return self._model.fidelity


def model_of(estimator: object) -> Model:
    """Return the `Model` of what a user passed as a fitted estimator."""
    if not isinstance(estimator, Estimator):
        kind = type(estimator).__name__
        remedy = next((x for name, x in _REMEDIES.items() if hasattr(estimator, name)), "")
        raise TypeError(f"This takes one of weald's models, not a {kind}{remedy}.")
    return estimator._model
