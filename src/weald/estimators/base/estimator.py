"""The base class of the estimators that fit one `Model`: reading rows, and keeping the fit."""

import warnings
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self

import numpy as np
from sklearn.utils import Tags
from typing_extensions import TypeVar

from weald.estimators.base.common import WealdEstimator
from weald.estimators.base.search_results import discard_search_results
from weald.estimators.parameters import is_auto, to_builtin
from weald.estimators.parameters.constraints import constrained_columns
from weald.models.member import Member
from weald.models.model import Model
from weald.models.storing import model_from_state, model_to_state
from weald.runtime.arrays import F64, Array
from weald.runtime.state import State, require
from weald.tables.examples import Examples, learn_examples, read_examples, warn_of_new_levels
from weald.tables.schema import Schema
from weald.tables.targets.censoring import censored_rows
from weald.tables.targets.target import Target
from weald.training.calibration.settings import Calibration
from weald.training.features.text_columns import find_text_columns
from weald.training.offsets import find_offset
from weald.training.outliers import clip_outliers
from weald.training.support_inference import (
    declare_support,
    infer_support,
    refuse_outside_support,
    widen_support,
)
from weald.training.time.folds import find_time_column
from weald.training.time.validation import Refit, validate_in_time, with_growth

if TYPE_CHECKING:
    import pandas as pd

_REMEDIES = {
    "named_steps": "; pass its last step, with rows as the other steps leave them",
    "best_estimator_": "; pass its best_estimator_",
    "n_calibration_rows_": "; pass its estimator_",
    "predict": "; weald.distill turns any model into one",
}
"""The advice for an object that is not a weald model, by an attribute that reveals its kind."""

_FEWEST_LATER_ROWS = 10

H = TypeVar("H", default=Any)
M = TypeVar("M", bound=Member, default=Any)


class Estimator(WealdEstimator, Generic[H, M]):
    """An estimator that keeps a `Model` with a member of type M, and a training history H."""

    _fitted_attributes = ("model_", "_kept_history", "_views")
    _member_type: ClassVar[type[Member]]
    _takes_censored: ClassVar[bool] = False
    model_: Model[M]

    def calibrate(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Refit only the calibration, on rows that the model was not fitted on.

        The arguments are as in `fit`. `groups` matters only to a noise model, which
        cross-validates on these rows. The predictions of a soft model or of Auto can move a little.
        Rows that are later than all of training calibrate a regressor's intervals for such rows.
        """
        before = self._model
        target, rows = self._read_rows(before.target, X, y, sample_weight, groups)
        horizon, is_later = before.output.horizon, np.zeros(len(rows), bool)
        if horizon is not None and before.noise is not None:
            is_later = horizon.distances(rows.table) > 0
        try:
            self.model_ = before.with_output(target=target)
            if is_later.sum() < _FEWEST_LATER_ROWS:
                self._calibrate(rows)
            else:
                if is_later.mean() < 0.5:
                    self._calibrate(rows.where(~is_later))
                self.model_ = with_growth(self.model_, [(self.model_, rows.where(is_later))])
        except BaseException:
            self.model_ = before
            raise
        return self

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in `fit`."""
        return self._model.schema.n_columns

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns seen in `fit`. It exists only if all the names were strings."""
        names = self._model.schema.names
        if names is None or not all(isinstance(name, str) for name in names):
            raise AttributeError("feature_names_in_ needs a fit on columns with string names.")
        return np.array(names, object)

    @property
    def feature_importances_(self) -> F64:
        """Each column's fraction of the total split gain. This favours columns with many values.

        For a soft model, it is the column's fraction of the change in the predictions when each
        column in turn is shuffled.
        """
        return self._model.importances()

    @property
    def forward_scores_(self) -> "pd.DataFrame":
        """The errors on later rows, of models that were fitted to earlier rows only.

        Each line is a stretch of time after a fold's `cut`, with its number of `rows`, its `rmse`
        or `log_loss`, and that of a constant `baseline`. It exists only if the model has a `time`.
        """
        model = self._model
        if model.output.horizon is None:
            raise AttributeError("forward_scores_ needs a column of times, with enough rows.")
        return model.output.horizon.scores_frame(model.schema, model.target)

    @property
    def _model(self) -> Model[M]:
        if "model_" not in vars(self):
            self._require_fit()
        return self.model_

    @property
    def _history(self) -> H:
        self._require_fit()
        return self._kept_history

    @property
    def _target(self) -> Target:
        return self._model.target

    @property
    def _aims_at_mean(self) -> bool:
        """Whether it predicts means or probabilities, as against a median or a quantile."""
        return self._effective_params().get("criterion") != "absolute_error"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._role == "regressor"
        return tags

    def _effective_params(self) -> dict[str, Any]:
        """Return the parameters that training follows. A forest adds those of its trees."""
        return dict(vars(self))

    def _explicit_params(self) -> dict[str, Any]:
        """Return the parameters that are not "auto", as Python's own types."""
        return {name: to_builtin(x) for name, x in self.get_params().items() if not is_auto(x)}

    def _params_in(self, settings: Any) -> dict[str, Any]:
        """Return the fields of a learner's settings that are parameters of this estimator."""
        return {name: x for name, x in asdict(settings).items() if hasattr(self, name)}

    def _warn_if_set(self, names: Iterable[str], cause: str) -> None:
        """Warn of each parameter that differs from its default although `cause` disables it."""
        for name in names:
            if getattr(self, name, None) != getattr(type(self), name, None):
                warnings.warn(f"{name} has no effect with {cause}; leave it unset.", stacklevel=4)

    def _read_training(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, is_warm: bool = False
    ) -> tuple[Schema, Target, Examples]:
        """Read the arguments of `fit`. A warm start keeps the fitted schema and target."""
        if is_warm:
            target = self.model_.target
            if not target.classifies:
                target = declare_support(self._effective_params()["support"], target)
            target, rows = self._read_rows(target, X, y, sample_weight, groups)
            warn_of_new_levels(self.model_.schema, rows)
            return self.model_.schema, target, rows
        params = self._effective_params()
        schema, target, rows = learn_examples(
            X, y, sample_weight, groups,
            classify=self._role == "classifier", class_weight=params.get("class_weight"),
            categorical_features=params["categorical_features"],
            multi_output=self.__sklearn_tags__().target_tags.multi_output,
            constrained=partial(constrained_columns, params.get("monotonic_cst")),
            find_text=partial(find_text_columns, params["text_features"]),
        )  # fmt: skip
        offset = find_offset(params.get("exposure"), params.get("offset"), schema)
        time = find_time_column(params["time"], schema, rows, offset and offset.column)
        if target.classifies:
            return schema, target, rows
        target = declare_support(params["support"], target)
        _require_exact_values(target, rows)
        has_offset = offset is not None
        if rows.bounds is not None:
            inferred = infer_support(target, rows, has_offset)
            if inferred.real_support.is_integer.any():  # Only now does "<5" mean at most 4.
                rows = read_examples(schema, inferred, X, y, sample_weight, groups, None)
        rows = self._screen_targets(schema, target, rows, "y")
        self._check_targets(target := infer_support(target, rows, has_offset, time), rows)
        return schema, target, rows

    def _read_rows(
        self, target: Target, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[Target, Examples]:
        """Read further rows with the fitted schema. Return the target too, as they widen it."""
        model, class_weight = self._model, self._effective_params().get("class_weight")
        rows = read_examples(model.schema, target, X, y, sample_weight, groups, class_weight)
        return self._check_further_rows(model.schema, target, rows, "y")

    def _read_validation(
        self, schema: Schema, target: Target, X: Any, y: Any, sample_weight: Any, groups: Any = None
    ) -> tuple[Target, Examples | None]:
        """Like `_read_rows`, for `fit`'s `X_val`, `y_val` and `sample_weight_val`, if any."""
        if X is None and y is None and sample_weight is None:
            return target, None
        require(X is not None and y is not None, "Validation rows need both X_val and y_val.")
        class_weight = self._effective_params().get("class_weight")
        try:
            rows = read_examples(schema, target, X, y, sample_weight, groups, class_weight)
            return self._check_further_rows(schema, target, rows, "y_val")
        except ValueError as error:
            raise ValueError(f"In X_val, y_val or sample_weight_val: {error}") from error

    def _check_further_rows(
        self, schema: Schema, target: Target, rows: Examples, name: str
    ) -> tuple[Target, Examples]:
        """Check rows other than the first fit's, and widen an inferred support to hold them."""
        if not target.classifies:
            rows = self._screen_targets(schema, target, rows, name)
            self._check_targets(target := widen_support(target, rows), rows)
        return target, rows

    def _screen_targets(
        self, schema: Schema, target: Target, rows: Examples, name: str
    ) -> Examples:
        """Refuse a regressor's impossible targets, and clip outlying ones if asked to."""
        if not self._takes_censored:
            refuse_censored(self, rows, name)
        refuse_outside_support(target, rows, name)
        if not (params := self._effective_params())["clip_outliers"]:
            return rows
        offset = find_offset(params.get("exposure"), params.get("offset"), schema)
        return clip_outliers(rows, target, name, offset=offset)

    def _check_targets(self, target: Target, rows: Examples) -> None:
        """Raise for a regressor's targets that this estimator's settings cannot fit."""

    @abstractmethod
    def _calibrate(self, rows: Examples) -> None:
        """Replace the model by one that is calibrated on these rows."""

    def _calibration_settings(self, **options: Any) -> Calibration:
        n_trained = self.model_.n_training_rows
        return Calibration(n_trained=n_trained, n_threads=self._n_threads, **options)

    def _validate_in_time(
        self, model: Model[M], train: Examples, refit: Refit, is_warm: bool = False
    ) -> Model[M]:
        """Give the model a horizon, if it has a time. A warm start renews it on later rows."""
        column = find_time_column(self._effective_params()["time"], model.schema, train)
        if column is None:
            return model.with_output(horizon=None) if model.output.horizon else model
        horizon = self.model_.output.horizon if is_warm else None
        if horizon is None or horizon.column != column:
            return validate_in_time(model, train, column, refit, self._n_threads)
        if train.shard.comm.max(len(horizon.later_rows(train.table))):
            return validate_in_time(model, train, column, refit, self._n_threads)
        output, before = replace(model.output, horizon=horizon), self.model_.summary
        summary = model.summary and before and replace(model.summary, open_ended=before.open_ended)
        return replace(model, output=output, summary=summary)

    def _calibrate_on_later_rows(self, validation: Examples | None) -> None:
        """Calibrate again if any validation row is later, since its prediction has now changed."""
        horizon = self.model_.output.horizon
        if validation is None or horizon is None or self.model_.noise is None:
            return
        is_later = horizon.distances(validation.table) > 0
        if self.calibration is not None and validation.shard.is_whole and is_later.any():
            self._calibrate(validation)

    def _set_model(self, model: Model[M], history: H) -> None:
        self.model_, self._kept_history = model, history
        self._views: dict[str, Any] = {}  # Caches attributes that are slow to derive.

    def _finish_fit(self, model: Model[M], history: H) -> None:
        """Keep the result of a new fit, which no earlier call of `tune` describes."""
        discard_search_results(self)
        self._set_model(model, history)

    @abstractmethod
    def _read_history(self, state: State, model: Model[M]) -> H:
        """Return a saved history, after checking that it and the model suit this estimator."""

    def _fitted_state(self) -> State:
        history: Any = self._history
        history = {} if history is None else history.to_state()
        return {"model": model_to_state(self.model_), "history": history}

    def _restore_fit(self, state: State) -> None:
        model: Model[Any] = model_from_state(state["model"])
        fits = model.target.classifies == (self._role == "classifier")
        fits &= isinstance(model.member, self._member_type)
        require(fits, f"its model does not fit a {type(self).__name__}")
        self._set_model(model, self._read_history(state["history"], model))


class Distillable(Estimator):
    """A single tree, hard or soft, which `distill` can fit to another model's predictions."""

    @property
    def fidelity_(self) -> float:
        """How well the tree matches the model that it was distilled from, on held-out rows."""
        if self._model.fidelity is None:
            raise AttributeError("Only a tree that weald.distill returned has a fidelity_.")
        return self._model.fidelity


def refuse_censored(estimator: object, rows: Examples, name: str) -> None:
    """Raise if any target is censored, and name the estimators that can learn from those."""
    if rows.bounds is not None:
        rows.refuse_rows(
            censored_rows(rows.bounds),
            f"{name} is censored",
            f"{type(estimator).__name__} cannot learn from that. GradientBoostingRegressor, "
            "SoftTreeRegressor, SoftForestRegressor, AdditiveRegressor and AutoRegressor can.",
        )


def _require_exact_values(target: Target, rows: Examples) -> None:
    """Refuse an output with no exact value or closed interval, which nothing would pin down."""
    low, high = rows.intervals
    is_pinned = rows.shard.comm.max((np.isfinite(low) & np.isfinite(high)).any(axis=0))
    for k in np.flatnonzero(~is_pinned).tolist():
        name = target.describe(k, "y")
        remedy = "With no exact value at all there is nothing to learn from."
        rows.refuse_rows(np.ones(len(rows), bool), f"{name} is missing or only a bound", remedy)


def model_of(estimator: object) -> Model:
    """Return a fitted estimator's `Model`. For any other object, raise `TypeError` with advice."""
    if not isinstance(estimator, Estimator):
        kind = type(estimator).__name__
        remedy = next((x for name, x in _REMEDIES.items() if hasattr(estimator, name)), "")
        raise TypeError(f"This takes one of weald's models, not a {kind}{remedy}.")
    return estimator._model
