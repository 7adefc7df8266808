"""What the boosting estimators share: their parameters, `fit`, and what a fit leaves behind."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from typing import Any, Never, Self

import numpy as np

from weald.cluster.dispatch import fit_on_cluster
from weald.cluster.strategy import Strategy
from weald.estimators.base.estimator import WithHistory
from weald.estimators.parameters import (
    Auto,
    check_parameters,
    check_values,
    domains_of,
    is_auto,
    to_builtin,
)
from weald.estimators.parameters.boosting import BOOSTING
from weald.estimators.parameters.constraints import read_directions, read_interactions
from weald.estimators.parameters.foreign import refuse_in_fit
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.runtime.arrays import F64, Array, F64x2
from weald.runtime.precompiling import compiling_ahead
from weald.runtime.progress import ProgressFn, progress_bar
from weald.runtime.state import State, require
from weald.runtime.streams import RandomState, root_seed
from weald.runtime.threads import count_threads
from weald.tables.examples import Examples, warn_of_new_levels
from weald.tables.features.feature_map import Features
from weald.tables.reading.sources import is_dask
from weald.tables.schema import Schema
from weald.tables.targets import Target
from weald.training.boosting.defaults import candidates
from weald.training.boosting.fitting import LATE_KERNELS, Fit
from weald.training.boosting.history import History, LearningCurve
from weald.training.boosting.losses.base import Loss
from weald.training.boosting.losses.registry import loss_class
from weald.training.boosting.settings import BoosterSettings, FitOptions, LearningTask
from weald.training.calibration.calibrate import calibrate
from weald.training.held_out import HeldOut


@dataclass(kw_only=True, eq=False, repr=False)
class BoostingEstimator(WithHistory[History, HardTrees]):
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
    early_stopping: bool | Auto = "auto"
    n_iter_no_change: int | Auto = "auto"
    validation_fraction: float | Auto = "auto"
    warm_start: bool = False
    categorical_features: Sequence[Any] | Array | str | None = None
    calibration: Auto | None = "auto"
    random_state: RandomState = None
    n_jobs: int | None = None
    verbose: bool | int = False

    _specs = BOOSTING
    _member_type = HardTrees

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
        """Fit the model. After Ctrl-C it holds the rounds so far, and the interrupt goes on.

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
        refused : none is taken
            The error for another library's keyword, such as `eval_set`, names weald's.
        """
        refuse_in_fit(refused, domains_of(self))
        check_parameters(self)
        require(
            self.goss is None or self.subsample in ("auto", 1),
            "goss and subsample are two ways to sample rows; set only one.",
        )
        if is_dask(X):
            self._check_for_cluster()
            return fit_on_cluster(
                self, self._cluster_strategy(X_val is not None), X, y, sample_weight, groups,
                X_val=X_val, y_val=y_val, sample_weight_val=sample_weight_val,
            )  # fmt: skip
        for name, cause in self._idle_parameters().items():
            warnings.warn(f"{name} has no effect with {cause}.", stacklevel=2)
        earlier = (self.model_, self._history) if self.warm_start and self._is_fitted else None
        if earlier is None:
            schema, target, train = self._learn(X, y, sample_weight, groups)
        else:
            schema, target = self.model_.schema, self.model_.target
            train = self._read(X, y, sample_weight, groups)
            warn_of_new_levels(schema, train)
        task = self._task(schema, target, earlier is not None)
        validation = self._read_validation(schema, target, X_val, y_val, sample_weight_val)
        plan = self._plan(validation is not None, earlier is not None)
        if earlier is not None and not self._has_rounds_to_add(task.make_loss(), plan):
            return self

        with compiling_ahead(LATE_KERNELS, task.n_threads):
            with progress_bar(bool(self.verbose)) as report:
                fit = Fit(task, plan, target, earlier, report)
                try:
                    fit.run(train, validation)
                except KeyboardInterrupt:
                    if fit.has_rounds:
                        self._keep_rounds(fit, train)
                    raise
            self._keep_rounds(fit, train)
        return self

    def _screen(self, rows: Examples, target: Target, what: str = "y") -> Examples:
        self._make_loss(target).check_targets(rows)
        return super()._screen(rows, target, what)

    def _calibrate(self, rows: Examples) -> None:
        aims_at_mean = self._loss_class.aims_at_mean
        settings = self._calibration(seed=self._history.seed, aims_at_mean=aims_at_mean)
        self.model_ = calibrate(self.model_, [HeldOut.sampled(self.model_, rows)], settings)

    def _grow_plainly(
        self, schema: Schema, target: Target, train: Examples, report: ProgressFn
    ) -> tuple[Model[HardTrees], Features]:
        """Return the trees of all these rows, with the features that they were trained on."""
        task = self._task(schema, target, False)
        task.make_loss().check_targets(train)
        plan = replace(self._plan(False, False), early_stopping=False)
        fit = Fit(task, plan, target, None, report)
        fit.run(train, None)
        assert fit.final is not None
        return fit.result()[0], fit.final.data.features[0]

    def _keep_rounds(self, fit: Fit, train: Examples) -> None:
        model, history = fit.result()
        self._keep(model.with_summary(train), history)

    def _cluster_strategy(self, has_validation: bool) -> Strategy:
        plan = self._plan(has_validation, self.warm_start and self._is_fitted)
        races = plan.early_stopping is not False and len(candidates(plan.fixed, 0)) > 1
        return Strategy.DATA_PARALLEL_IF_LARGE if races else Strategy.DATA_PARALLEL

    def _check_for_cluster(self) -> None:
        """Refuse a loss that workers cannot fit by adding up their sums."""
        loss = getattr(self, "loss", None)
        what = f"loss={loss!r}" if isinstance(loss, str) else type(self).__name__
        if reason := self._loss_class.why_not_distributed:
            raise ValueError(
                f"{what} cannot run on a Dask cluster, as {reason}. Use a built-in loss of the "
                "mean, or fit on a sample in memory."
            )

    def _idle_parameters(self) -> dict[str, str]:
        """Return the parameters that were set in vain, each with the setting that overrules it."""
        stopping = [
            x for x in ("n_iter_no_change", "validation_fraction") if not is_auto(getattr(self, x))
        ]
        return {} if self.early_stopping else dict.fromkeys(stopping, "early_stopping=False")

    @property
    def _loss_class(self) -> type[Loss]:
        """The class of the loss, whose attributes hold what is known of it before a fit."""
        return loss_class(getattr(self, "loss", None))

    @abstractmethod
    def _make_loss(self, target: Target) -> Loss: ...

    def _task(self, schema: Schema, target: Target, is_warm: bool) -> LearningTask:
        directions = read_directions(self.monotonic_cst, schema, target)
        interaction_sets, max_path_columns = read_interactions(self.interaction_cst, schema)
        return LearningTask(
            schema=schema,
            make_loss=partial(self._make_loss, target),
            monotonic_cst=directions,
            interaction_sets=interaction_sets,
            max_path_columns=max_path_columns,
            max_bins=int(self.max_bins),
            seed=self._history.seed if is_warm else root_seed(self.random_state),
            n_threads=count_threads(self.n_jobs),
        )

    def _plan(self, has_validation: bool, is_warm: bool) -> FitOptions:
        """Collect what is not "auto". On a warm start, that keeps the values it came to before."""
        explicit = {k: to_builtin(v) for k, v in self.get_params().items() if not is_auto(v)}
        given = asdict(self._history.settings) if is_warm else {}
        if given.get("max_depth") != self.max_depth:
            given.pop("max_leaf_nodes", None)
        if self.goss is not None:
            given.pop("subsample", None)
        given |= {f.name: explicit[f.name] for f in fields(BoosterSettings) if f.name in explicit}
        early_stopping = explicit.get("early_stopping")
        if early_stopping is None:
            if has_validation or {"n_iter_no_change", "validation_fraction"} & explicit.keys():
                early_stopping = True
            elif "n_estimators" in explicit:
                early_stopping = False
        return FitOptions(
            fixed=given,
            n_rounds=explicit.get("n_estimators"),
            early_stopping=early_stopping,
            patience=explicit.get("n_iter_no_change"),
            validation_fraction=explicit.get("validation_fraction"),
            may_refit=not self.warm_start,
            calibrate=self.calibration is not None,
        )

    def _has_rounds_to_add(self, loss: Loss, plan: FitOptions) -> bool:
        require(
            loss.link is self.model_.output.link,
            "A warm start cannot change to a loss with another link; fit a new model.",
        )
        require(
            np.array_equal(loss.levels, self.model_.output.levels),  # type: ignore[arg-type]
            "A warm start cannot change the quantiles; fit a new model.",
        )
        require(
            plan.n_rounds is None or plan.n_rounds >= self.n_estimators_,
            f"With warm_start, n_estimators={plan.n_rounds} must be at least the "
            f"{self.n_estimators_} rounds already fitted.",
        )
        return plan.n_rounds != self.n_estimators_

    @property
    def n_estimators_(self) -> int:
        """The number of rounds in the model."""
        trees = self._model.member.trees
        return len(trees) // len(trees.baseline)

    @property
    def params_(self) -> dict[str, Any]:
        """The settings that the model's trees were grown with, every "auto" resolved."""
        settings = {"n_estimators": self.n_estimators_, **asdict(self._history.settings)}
        return {name: x for name, x in settings.items() if hasattr(self, name)}

    @property
    def learning_rate_(self) -> float:
        """The learning rate of the model's trees."""
        return float(self.params_["learning_rate"])

    @property
    def train_score_(self) -> F64:
        """The mean loss on the training rows after each of the model's rounds.

        Several outputs count equally, whatever their units. Of a loss function of your own, this
        is the change since that call of `fit` began.
        """
        return self._history.train_loss

    @property
    def learning_curve_(self) -> LearningCurve:
        """The training and validation losses by round, and the best round."""
        return self._history.curve

    def _staged_raw(self, X: Any) -> Iterator[F64x2]:
        model = self._model
        stages = model.member.staged(model.read(X), model.output.n_sums)
        return map(model.output.scaled, stages)

    def _leaves(self, X: Any) -> Array:
        predictor = self._model.member
        leaves = predictor.apply(self._model.read(X), self.n_jobs)
        return leaves.reshape(len(leaves), self.n_estimators_, len(predictor.trees.baseline))

    def _history_from_state(self, state: State) -> None:
        self._keep(self.model_, History.from_state(state))
        trees = self.model_.member.trees
        whole_rounds = len(trees) == len(self._history.train_loss) * len(trees.baseline)
        require(len(trees) and whole_rounds, "its trees do not match its rounds")
        settings = asdict(self._history.settings)  # A warm start hands these to the kernels.
        check_values(self, settings)
        require(not any(map(is_auto, settings.values())), "a setting of its trees is still 'auto'")
