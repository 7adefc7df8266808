"""The public Auto estimators, which fit several kinds of model and blend them."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from weald.cluster.dispatch import fit_on_cluster, lazy
from weald.cluster.strategy import Strategy
from weald.estimators.base.estimator import Estimator
from weald.estimators.base.prediction import (
    EnsembleClassifier,
    Regressor,
    squeeze_outputs,
)
from weald.estimators.parameters import (
    check_parameters,
    public_estimator,
    with_parameters,
)
from weald.estimators.parameters.boosting import BOOSTING
from weald.estimators.parameters.common import COMMON, SPLITS
from weald.estimators.parameters.constraints import constrained_columns, read_directions
from weald.estimators.parameters.domains import AUTO, NONE, ParameterSpecs, integers, one_of
from weald.estimators.views.generated import generated_features
from weald.models.blend import Blend
from weald.models.model import Model
from weald.runtime.arrays import Array
from weald.runtime.blas import one_blas_thread
from weald.runtime.progress import progress_bar
from weald.runtime.state import State, require
from weald.runtime.streams import root_seed
from weald.tables.examples import Examples
from weald.tables.holdout.user_folds import is_count, read_folds
from weald.tables.reading.columns import error_context
from weald.tables.reading.sources import is_dask
from weald.training.auto.blending import has_many_zeros
from weald.training.auto.fitting import AutoFit, make_folds, recalibrate
from weald.training.auto.history import History, IntervalChecks
from weald.training.auto.learners import Boosting, GeneratedBoosting
from weald.training.auto.settings import EFFORTS, Task
from weald.training.offsets import check_offset, learn_offset, without_limits
from weald.training.time.folds import find_time_column, split_validation
from weald.training.time.validation import Refit

if TYPE_CHECKING:
    import pandas as pd

_AUTO: ParameterSpecs = COMMON | {
    "effort": (
        one_of(*EFFORTS),
        "How many folds, members and features to try. Each step takes several times as long.",
    ),
    "cv": (
        NONE | integers(2) | SPLITS,
        "The folds on which members are weighted and errors measured. None chooses them by the "
        "table's size.",
    ),
    "exposure": BOOSTING["exposure"],
    "offset": (
        BOOSTING["offset"][0],
        "A column of X that is added to a regressor's prediction, or to the log-odds of the second "
        "of two classes. For censored targets on the log scale it is added to the log.",
    ),
    "calibration": (
        AUTO | NONE,
        "'auto' fits a regressor's noise model, or a classifier's temperature. None leaves the "
        "blend uncalibrated.",
    ),
}


@with_parameters
class _Auto(Estimator[History, Blend]):
    """What the Auto regressor and classifier have in common."""

    effort: str = "standard"
    cv: Any = None
    offset: Any = None
    monotonic_cst: Sequence[int] | Array | dict[Any, int] | None = None

    _specs = _AUTO
    _member_type = Blend
    _takes_censored = True

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Cross-validate the members, choose their weights, and refit the useful ones on all rows.

        Parameters
        ----------
        X : a NumPy array, a pandas, Polars or Arrow table, or a SciPy sparse matrix
            Text, categories, dates and missing values need no preparation.
        y : one value per row or, for a regressor, one column per output
        sample_weight : one number per row, optional
            Weights are relative, and 0 leaves a row out.
        groups : one label per row, optional
            Rows with the same label stay together in every fold.
        X_val, y_val, sample_weight_val : optional
            Your own rows, in place of the folds. They are never trained on. Rows that are later
            than training's are instead one more forward fold: see `forward_scores_`.
        """
        check_parameters(self)
        if is_dask(X):
            return fit_on_cluster(
                self, Strategy.SINGLE_WORKER, X, y, sample_weight, groups,
                X_val=X_val, y_val=y_val, sample_weight_val=sample_weight_val,
            )  # fmt: skip
        require(X_val is None or self.cv is None, "X_val takes the place of cv; give only one.")
        schema, target, train = self._read_training(X, y, sample_weight, groups)
        target, validation = self._read_validation(schema, target, X_val, y_val, sample_weight_val)
        offset = learn_offset(getattr(self, "exposure", None), self.offset, schema, target, train)
        if offset is not None and validation is not None:
            with error_context("X_val or y_val"):
                check_offset(offset, validation)
        task = Task(
            schema=without_limits(schema, offset),
            target=target,
            n_rows=len(train),
            monotonic_cst=read_directions(self.monotonic_cst, schema, target, offset),
            effort=EFFORTS[self.effort],
            calibrate=self.calibration is not None,
            seed=root_seed(self.random_state),
            n_threads=self._n_threads,
            offset=offset,
            has_many_zeros=has_many_zeros(target, train),
            time=find_time_column(self.time, schema, train),
        )
        validation, later = split_validation(validation, train, task.time)
        if validation is not None:
            folds = []
        elif self.cv is None or is_count(self.cv):
            folds = make_folds(task, train, self.cv and int(self.cv))
            if not folds and train.groups is not None:
                warnings.warn("There are too few groups to hold any out for a score.", stacklevel=2)
        else:
            folds = read_folds(self.cv, (X, y, groups), train.row_mask, train.groups)
        with progress_bar(bool(self.verbose)) as report, one_blas_thread():
            fit = AutoFit(task, train, folds, validation, report)
            model, history = fit.run(may_skip_refit=self.cv is None)
            refit = Refit(
                partial(fit.fit_like, model), may_stop=True, is_free=task.is_free, later=later
            )
            model = self._validate_in_time(model.with_summary(train), train, refit)
        self._finish_fit(model.with_base_shift(train, self._n_threads), history)
        return self

    @lazy
    def apply(self, X: Any) -> Array:
        """Return each row's leaf in each of the booster's trees, and then in any extra trees."""
        return self._model.member.apply(self._model.read(X), self.n_jobs)

    @property
    def members_(self) -> "pd.DataFrame":
        """A table of each member's held-out `rmse` or `log_loss`, and its `weight` in the blend.

        The weights sum to 1. For censored targets the log loss is that of logistic errors. With a
        `time`, `later_weight` is the weight for rows that are later than all of training.
        """
        import pandas as pd

        history, target = self._history, self._target
        score = "log_loss" if target.classifies or target.is_censored else "rmse"
        index = pd.Index(history.names, name="member")
        table = pd.DataFrame({score: history.scores, "weight": history.weights}, index, copy=True)
        if (horizon := self._model.output.horizon) is not None:
            blend = self._model.member
            weights = pd.Series(horizon.weights or blend.weights, list(blend.members))
            table["later_weight"] = (weights / weights.sum()).reindex(index, fill_value=0.0)
        return table

    @property
    def generated_features_(self) -> "pd.DataFrame":
        """The generated features that were kept, such as "debt / assets", most important first.

        A feature's `importance` is its fraction of the gain of the booster that uses it.
        """
        members = self._model.member.members
        return generated_features(members.get(GeneratedBoosting.name, members[Boosting.name]))

    @property
    def held_out_score_(self) -> float:
        """The blend's held-out RMSE or log loss, before any noise model.

        It is NaN if no row could be held out.
        """
        return self._history.score

    @property
    def held_out_predictions_(self) -> Array:
        """The blend's out-of-fold means or probabilities for each training row.

        A row that was never held out has NaN.
        """
        history = self._history
        predictions = np.full((history.n_rows, history.predictions.shape[1]), np.nan)
        predictions[history.rows] = history.predictions
        return squeeze_outputs(predictions) if self._role == "regressor" else predictions

    def _calibrate(self, rows: Examples) -> None:
        if (offset := self.model_.output.offset) is not None:
            check_offset(offset, rows)
        history, checks = self._history, IntervalChecks.none(self._target.n_outputs)
        may_stack = not constrained_columns(self.monotonic_cst, self.model_.schema)
        settings = self._calibration_settings(seed=history.seed)
        model = recalibrate(self.model_, rows, settings, may_stack)
        self._set_model(model, history._replace(checks=checks))

    def _read_history(self, state: State, model: Model[Blend]) -> History:
        return History.from_state(state, model)


@public_estimator
class AutoRegressor(Regressor, _Auto):
    """A blend of boosters, forests and smooth models, with a model of its own errors.

    `members_` shows what each member contributes.
    """

    exposure: Any = None


@public_estimator
class AutoClassifier(EnsembleClassifier, _Auto):
    """A calibrated blend of boosters, forests and smooth models.

    `members_` shows what each member contributes.
    """
