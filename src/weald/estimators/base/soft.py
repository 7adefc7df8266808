"""The base class of soft trees and soft forests: parameters, `fit` and fitted attributes."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from weald.cluster.dispatch import fit_on_cluster, lazy
from weald.cluster.strategy import Strategy
from weald.estimators.base.estimator import Estimator
from weald.estimators.parameters import (
    Auto,
    check_parameters,
    check_values,
    select_fields,
    with_parameters,
)
from weald.estimators.parameters.soft import SOFT
from weald.estimators.views.soft_tree import Gates, Leaves, input_names
from weald.models.model import Model
from weald.models.soft.member import SoftTrees
from weald.runtime.arrays import F64, Array, F64x2
from weald.runtime.progress import progress_bar
from weald.runtime.state import State, require
from weald.runtime.streams import root_seed
from weald.tables.examples import Examples
from weald.tables.reading.sources import is_dask
from weald.training.calibration.calibrate import calibrate
from weald.training.calibration.settings import Calibration
from weald.training.soft.fitting import fit, recalibrate
from weald.training.soft.history import History
from weald.training.soft.known_derivatives import read_derivatives
from weald.training.soft.settings import Calibrator, Plan, Settings
from weald.training.time.validation import Refit

_FORWARD_TREES = 4  # In the forest of a forward fold.


@with_parameters
class SoftEstimator(Estimator[History, SoftTrees]):
    """Runs the soft-tree learner. The defaults are the published ones for a single tree."""

    depth: int | Auto = 5
    leaf_type: str = "constant"
    n_epochs: int | Auto = 200
    batch_size: int = 256
    learning_rate: float = 0.01
    learning_rate_schedule: str = "constant"
    max_gradient_norm: float = 1.0
    gamma_init: float = 1.0
    gamma_max: float = 5.0
    gamma_step: float | Auto = 0.1
    weight_decay: float | Auto = 0.0
    whiten: bool | Auto = False
    validation_fraction: float = 0.1

    _specs = SOFT
    _member_type = SoftTrees
    _is_forest: ClassVar[bool] = False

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
        dydx: Any = None,
    ) -> Self:
        """Fit the model to the rows, and return the estimator.

        If training diverges, `FloatingPointError` is raised.

        Parameters
        ----------
        X : a NumPy array, a pandas, Polars or Arrow table, or a SciPy sparse matrix
            Text, categories, dates and missing values need no preparation.
        y : one value per row or, for a regressor, one column per output
            A regressor's values may be `weald.censored`, and NaN is an output that a row lacks.
        sample_weight : one number per row, optional
            Weights are relative, and 0 leaves a row out.
        groups : one label per row, optional
            Rows with the same label stay together in every hold-out.
        X_val, y_val, sample_weight_val : optional
            Your own rows for calibration, so that none are held out. They are never trained on.
        dydx : (n_rows, [n_outputs,] n_columns), optional
            Known derivatives, for a regressor's affine leaves to match. NaN is unknown.
        """
        check_parameters(self)
        if is_dask(X):
            return fit_on_cluster(
                self, Strategy.SINGLE_WORKER, X, y, sample_weight, groups,
                X_val=X_val, y_val=y_val, sample_weight_val=sample_weight_val, dydx=dydx,
            )  # fmt: skip
        self._check_combinations(dydx is not None, X_val is not None)
        schema, target, train = self._read_training(X, y, sample_weight, groups)
        target, validation = self._read_validation(schema, target, X_val, y_val, sample_weight_val)
        dydx = None if dydx is None else read_derivatives(dydx, schema, target, train)
        params = self._explicit_params()
        plan = Plan(
            n_trees=params.get("n_estimators", 1),
            calibrate=None if self.calibration is None else self._calibrator(len(train)),
            validation_fraction=params["validation_fraction"],
            seed=root_seed(self.random_state),
            n_threads=self._n_threads,
        )
        with progress_bar(bool(self.verbose)) as report:
            given = select_fields(Settings, params)
            model, history = fit(schema, target, train, validation, dydx, given, plan, report)
            few = replace(plan, n_trees=min(plan.n_trees, _FORWARD_TREES))
            refit = Refit(lambda rows: fit(schema, target, rows, None, None, given, few, report)[0])
            self._finish_fit(self._validate_in_time(model, train, refit), history)
        self._calibrate_on_later_rows(validation)
        return self

    @lazy
    def apply(self, X: Any) -> Array:
        """Return each row's leaf when the gates route by sign: (n_rows[, n_trees])."""
        return self._over_leaves(X, True, lambda paths: paths.argmax(axis=-1))

    @lazy
    def path_probabilities(self, X: Any) -> Array:
        """Return the probability that each row reaches each leaf, (n_rows, [n_trees,] n_leaves)."""
        return self._over_leaves(X, False, lambda paths: paths)

    @property
    def input_names_(self) -> list[str]:
        """The names of the gates' and leaves' inputs: numbers, levels and missing-value flags."""
        return input_names(self._model)

    @property
    def gates_(self) -> Gates:
        """The gates, in the columns' own units. A forest's arrays start with an axis of trees."""
        return Gates(*map(self._by_tree, Gates.of(self._model)))

    @property
    def leaves_(self) -> Leaves:
        """The leaves, in the columns' and the targets' own units, or in logs on a log scale."""
        return Leaves(*map(self._by_tree, Leaves.of(self._model)))

    @property
    def steepness_(self) -> Any:
        """The gates' calibrated steepness at each depth, from the root down."""
        return self._by_tree(self._model.member.soft.steepness)

    @property
    def loss_curve_(self) -> F64:
        """The trees' mean negative log-likelihood of their training rows during each epoch."""
        return self._history.train_loss

    @property
    def validation_loss_curve_(self) -> F64:
        """The loss on held-out rows after each epoch, before calibration. NaN if there are none."""
        return self._history.validation_loss

    @property
    def params_(self) -> dict[str, Any]:
        """The parameters that the trees were trained with, each "auto" replaced by its value."""
        return self._params_in(self._history.settings)

    def _check_combinations(self, has_dydx: bool, has_validation: bool) -> None:
        """Refuse parameters that contradict each other, and warn of any that have no effect."""
        require(self.gamma_init <= self.gamma_max, "gamma_init must not be above gamma_max.")
        if has_dydx:
            require(self._role == "regressor", "dydx is for regressors; leave it out.")
            require(self.leaf_type == "affine", "To match dydx, set leaf_type='affine'.")
        else:
            self._warn_if_set(["jacobian_weight"], "no dydx")
        if has_validation or self.calibration is None:
            cause = "X_val" if has_validation else "calibration=None"
            self._warn_if_set(["validation_fraction"], cause)

    def _routed(self, hard: bool) -> Model[SoftTrees]:
        """Return the model, with gates that route by sign if `hard`."""
        if not hard:
            return self._model
        return replace(self._model, member=SoftTrees(replace(self._model.member.soft, hard=True)))

    def _over_leaves(self, X: Any, hard: bool, reduce: Any) -> Array:
        """Apply `reduce` to each block's path probabilities, (n_rows, n_trees, n_leaves)."""
        model = self._routed(hard)
        member, shape = model.member, model.member.soft.leaves.shape[:2]

        def of_block(block: F64x2) -> Array:
            return np.asarray(reduce(shape[0] * member.route(block).weights.reshape(-1, *shape)))

        result = member.map(of_block, model.read(X), self.n_jobs)
        return result if self._is_forest else result[:, 0]

    def _by_tree(self, values: Any) -> Any:
        """Copy an array whose first axis is the trees. A single tree drops that axis."""
        return None if values is None else values[... if self._is_forest else 0].copy()

    def _calibrate(self, rows: Examples) -> None:
        calibrator = self._calibrator(self.model_.n_training_rows)
        self.model_ = recalibrate(self.model_, rows, calibrator, self._n_threads)

    def _calibrator(self, n_trained: int) -> Calibrator:
        n_threads, is_forest = self._n_threads, self._is_forest
        settings = Calibration(n_trained=n_trained, n_threads=n_threads, is_forest=is_forest)
        return partial(calibrate, settings=settings)

    def _read_history(self, state: State, model: Model[SoftTrees]) -> History:
        history = History.from_state(state)
        require(len(model.member.soft) == 1 or self._is_forest, "it holds more than one tree")
        check_values(self, self._params_in(history.settings))
        return history
