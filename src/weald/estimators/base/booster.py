"""The base class of the gradient boosting estimators: parameters, `fit` and fitted attributes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Never, Self

import numpy as np

from weald.cluster.dispatch import fit_on_cluster
from weald.cluster.strategy import Strategy
from weald.estimators.base.eval_metric import bind_metric
from weald.estimators.base.loss import LossEstimator
from weald.estimators.base.stages import staged_sums
from weald.estimators.parameters import (
    Auto,
    check_parameters,
    check_values,
    domains_of,
    is_auto,
    select_fields,
    with_parameters,
)
from weald.estimators.parameters.boosting import BOOSTING
from weald.estimators.parameters.constraints import read_directions, read_interactions
from weald.estimators.parameters.foreign import refuse_in_fit
from weald.estimators.views.generated import generated_features
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.models.output import Output
from weald.runtime.arrays import F64, Array, F64x2
from weald.runtime.progress import ProgressFn, progress_bar
from weald.runtime.state import State, require
from weald.runtime.streams import root_seed
from weald.tables.examples import Examples
from weald.tables.features.feature_map import Features
from weald.tables.reading.columns import error_context
from weald.tables.reading.sources import is_dask
from weald.tables.schema import Schema
from weald.tables.targets.target import Target
from weald.training.boosting.callbacks import BoostingRound
from weald.training.boosting.defaults import candidates
from weald.training.boosting.feature_search import search_features
from weald.training.boosting.fitting import Fit
from weald.training.boosting.history import History, LearningCurve
from weald.training.boosting.losses.base import Loss
from weald.training.boosting.settings import BoosterSettings, FitOptions, LearningTask
from weald.training.offsets import check_offset, without_limits
from weald.training.time.folds import find_time_column

if TYPE_CHECKING:
    import pandas as pd

_STOPPING_PARAMETERS = "n_iter_no_change", "validation_fraction"


@with_parameters
class BoostingEstimator(LossEstimator[History]):
    """Translates the parameters into the boosting learner's settings, and runs the learner."""

    n_estimators: int | Auto = "auto"
    learning_rate: float | Auto = "auto"
    max_leaf_nodes: int | Auto | None = "auto"
    max_depth: int | None = None
    min_samples_leaf: int | Auto = "auto"
    min_child_weight: float = 1e-3
    min_split_gain: float = 0.0
    reg_alpha: float = 0.0
    reg_lambda: float | Auto = "auto"
    subsample: float | Auto = "auto"
    colsample_bytree: float = 1.0
    max_features: float | str | None = "auto"
    goss: tuple[float, float] | None = None
    dropout: float = 0.0
    split_noise: float | Auto = "auto"
    max_bins: int = 255
    grow_policy: str = "auto"
    leaf_type: str = "auto"
    monotonic_cst: Sequence[int] | Array | dict[Any, int] | None = None
    interaction_cst: Sequence[Any] | str | None = None
    generate_features: bool = False
    early_stopping: bool | Auto = "auto"
    n_iter_no_change: int | Auto = "auto"
    validation_fraction: float | Auto = "auto"
    eval_metric: Any = None
    callbacks: Sequence[Callable[[BoostingRound], Any]] | None = None
    warm_start: bool = False

    _specs = BOOSTING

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
        **refused: Never,
    ) -> Self:
        """Fit the model to the rows, and return the estimator.

        After Ctrl-C the estimator keeps the rounds fitted so far, and `KeyboardInterrupt` is
        raised as usual.

        Parameters
        ----------
        X : a NumPy array, a pandas, Polars or Arrow table, or a SciPy sparse matrix
            Text, categories, dates and missing values need no preparation. With a Dask DataFrame
            or array, the workers of the current client fit together, and Ctrl-C keeps nothing.
        y : one value per row or, for a regressor, one column per output
        sample_weight : one number per row, optional
            Weights are relative, and 0 leaves a row out.
        groups : one label per row, optional
            Rows with the same label stay together in every hold-out and fold.
        X_val, y_val, sample_weight_val : optional
            Your own rows for early stopping and calibration. They are never trained on.
        refused : no further keyword is accepted
            Another library's keyword, such as `eval_set`, gives an error that names weald's own.
        """
        refuse_in_fit(refused, domains_of(self))
        return self._fit(X, y, sample_weight, groups, X_val, y_val, sample_weight_val)

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, X_val: Any, y_val: Any,
        sample_weight_val: Any, groups_val: Any = None,
    ) -> Self:  # fmt: skip
        check_parameters(self)
        require(
            self.goss is None or self.subsample in ("auto", 1),
            "goss and subsample are two ways to sample rows; set only one.",
        )
        if is_dask(X):
            return fit_on_cluster(
                self, self._cluster_strategy(X_val is not None), X, y, sample_weight, groups,
                X_val=X_val, y_val=y_val, sample_weight_val=sample_weight_val,
            )  # fmt: skip
        is_warm = self.warm_start and self._is_fitted
        schema, target, train = self._read_training(X, y, sample_weight, groups, is_warm)
        offset = self._read_offset(schema, target, train, is_warm)
        target, validation = self._read_validation(
            schema, target, X_val, y_val, sample_weight_val, groups_val
        )
        if offset is not None and validation is not None:
            with error_context("X_val or y_val"):
                check_offset(offset, validation)
        self._warn_of_unused_parameters(target)
        task = self._task(without_limits(schema, offset), target, is_warm)
        task = replace(task, offset=offset, time=self._time_of_line(schema, target, train))
        options = self._fit_options(validation is not None, is_warm)
        if self.eval_metric is not None:
            loss = task.make_loss()
            output = Output(target, loss.link, levels=loss.levels, offset=offset)
            options = replace(
                options, bind_metric=partial(bind_metric, self.eval_metric, schema, output)
            )
        if is_warm and not self._has_rounds_to_add(task.make_loss(), options):
            return self

        earlier = (self.model_, self._history) if is_warm else None
        with progress_bar(bool(self.verbose)) as report:
            if self.generate_features and not is_warm:
                task = replace(task, generated=search_features(task, target, train, report))
            fit = Fit(task, options, target, earlier, report)
            try:
                fit.run(train, validation)
            except KeyboardInterrupt:
                if fit.has_rounds:
                    model, history = fit.result()
                    self._finish_fit(self._summarised(model, train), history)
                raise
        model, history = fit.result()
        refit = fit.forward_refit(history)
        model = self._validate_in_time(self._summarised(model, train), train, refit, is_warm)
        self._finish_fit(model, history)
        self._calibrate_on_later_rows(validation)
        return self

    def _summarised(self, model: Model[HardTrees], train: Examples) -> Model[HardTrees]:
        return model.with_summary(train)

    def _time_of_line(self, schema: Schema, target: Target, train: Examples) -> int | None:
        """Return the time along which to start from a line, if the settings allow a slope."""
        column = find_time_column(self.time, schema, train)
        if column not in schema.cycles or self.interaction_cst is not None or self.dropout:
            return None
        is_free = not read_directions(self.monotonic_cst, schema, target)[column]
        return column if is_free and self.leaf_type != "constant" else None

    def _fit_ensemble(
        self, schema: Schema, target: Target, train: Examples, report: ProgressFn
    ) -> tuple[Model[HardTrees], Features]:
        """Fit trees to all the rows, for RuleFit. Return the model and its training features."""
        for name in "exposure", "offset", "eval_metric":
            require(getattr(self, name, None) is None, f"RuleFit's booster cannot take an {name}.")
        task = self._task(schema, target, False)
        task.make_loss().check_targets(train)
        options = replace(self._fit_options(False, False), early_stopping=False)
        fit = Fit(task, options, target, None, report)
        fit.run(train, None)
        assert fit.final is not None
        return fit.result()[0], fit.final.data.features[0]

    def _cluster_strategy(self, has_validation: bool) -> Strategy:
        """Choose how to fit on Dask, and refuse a loss that workers cannot fit from their sums.

        A fit that races candidate settings runs on one worker if the table is small.
        """
        if reason := self._loss_class.why_not_distributed:
            loss = getattr(self, "loss", None)
            what = f"loss={loss!r}" if isinstance(loss, str) else type(self).__name__
            raise ValueError(
                f"{what} cannot run on a Dask cluster, as {reason}. Use a built-in loss of the "
                "mean, or fit on a sample in memory."
            )
        for name in "eval_metric", "callbacks":
            require(
                not getattr(self, name), f"{name} cannot run on a Dask cluster; leave it unset."
            )
        options = self._fit_options(has_validation, self.warm_start and self._is_fitted)
        races = options.early_stopping is not False and len(candidates(options.fixed, 0)) > 1
        races |= self.generate_features
        return Strategy.DATA_PARALLEL_IF_LARGE if races else Strategy.DATA_PARALLEL

    def _warn_of_unused_parameters(self, target: Target) -> None:
        if not self.early_stopping:
            self._warn_if_set(_STOPPING_PARAMETERS, "early_stopping=False")
        self._warn_of_other_losses(target)

    def _task(self, schema: Schema, target: Target, is_warm: bool) -> LearningTask:
        interaction_sets, max_path_columns = read_interactions(self.interaction_cst, schema)
        return LearningTask(
            schema=schema,
            make_loss=partial(self._make_loss, target),
            monotonic_cst=read_directions(self.monotonic_cst, schema, target),
            interaction_sets=interaction_sets,
            max_path_columns=max_path_columns,
            max_bins=int(self.max_bins),
            seed=self._history.seed if is_warm else root_seed(self.random_state),
            n_threads=self._n_threads,
        )

    def _fit_options(self, has_validation: bool, is_warm: bool) -> FitOptions:
        """Collect the explicit parameters. A warm start keeps what each "auto" resolved to."""
        explicit = self._explicit_params()
        given = asdict(self._history.settings) if is_warm else {}
        if given.get("max_depth") != self.max_depth:
            given.pop("max_leaf_nodes", None)
        if self.goss is not None:
            given.pop("subsample", None)
        early_stopping = explicit.get("early_stopping")
        if early_stopping is None:
            if has_validation or explicit.keys() & _STOPPING_PARAMETERS:
                early_stopping = True
            elif "n_estimators" in explicit:
                early_stopping = False
        return FitOptions(
            fixed=given | select_fields(BoosterSettings, explicit),
            n_rounds=explicit.get("n_estimators"),
            early_stopping=early_stopping,
            patience=explicit.get("n_iter_no_change"),
            validation_fraction=explicit.get("validation_fraction"),
            may_refit=not self.warm_start,
            calibrate=self.calibration is not None,
            callbacks=self.callbacks or (),
        )

    def _has_rounds_to_add(self, loss: Loss, options: FitOptions) -> bool:
        """Check that a warm start can continue the model, and tell whether it adds any round."""
        require(
            loss.link is self.model_.output.link,
            "A warm start cannot change to a loss with another link; fit a new model.",
        )
        require(
            np.array_equal(loss.levels, self.model_.output.levels),  # type: ignore[arg-type]
            "A warm start cannot change the quantiles; fit a new model.",
        )
        require(
            options.n_rounds is None or options.n_rounds >= self.n_estimators_,
            f"With warm_start, n_estimators={options.n_rounds} must be at least the "
            f"{self.n_estimators_} rounds already fitted.",
        )
        return options.n_rounds != self.n_estimators_

    @property
    def n_estimators_(self) -> int:
        """The number of boosting rounds in the model."""
        trees = self._model.member.trees
        return len(trees) // len(trees.baseline)

    @property
    def generated_features_(self) -> "pd.DataFrame":
        """The features that `generate_features` kept, each with its fraction of the gain."""
        return generated_features(self._model)

    @property
    def params_(self) -> dict[str, Any]:
        """The parameters that the trees were grown with, each "auto" replaced by its value."""
        return {"n_estimators": self.n_estimators_, **self._params_in(self._history.settings)}

    @property
    def learning_rate_(self) -> float:
        """The learning rate of the model's trees."""
        return float(self.params_["learning_rate"])

    @property
    def train_score_(self) -> F64:
        """The mean loss on the training rows after each of the model's rounds.

        Several outputs count equally, whatever their units. For a custom loss function, this is
        the change in the loss since the call of `fit` began.
        """
        return self._history.train_loss

    @property
    def learning_curve_(self) -> LearningCurve:
        """The training and validation losses, or `eval_metric`, by round, and the best round."""
        return self._history.curve

    def _staged_raw(self, X: Any) -> Iterator[F64x2]:
        """Yield the raw scores after each round."""
        model = self._model
        features = model.read(X)
        return (model.output.raw(sums, features.table) for sums in staged_sums(model, features))

    def _leaves(self, X: Any) -> Array:
        """Return each row's leaf in each tree, (n_rows, n_rounds, trees per round)."""
        member = self._model.member
        leaves = member.apply(self._model.read(X), self.n_jobs)
        return leaves.reshape(len(leaves), self.n_estimators_, len(member.trees.baseline))

    def _read_history(self, state: State, model: Model[HardTrees]) -> History:
        history, trees = History.from_state(state), model.member.trees
        whole_rounds = len(trees) == len(history.train_loss) * len(trees.baseline)
        require(len(trees) and whole_rounds, "its trees do not match its rounds")
        settings = asdict(history.settings)  # A warm start hands these to the kernels.
        check_values(self, settings)
        require(not any(map(is_auto, settings.values())), "a setting of its trees is still 'auto'")
        return history
