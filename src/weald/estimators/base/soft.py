"""What soft trees and soft forests share: `fit`, calibration, and their fitted attributes."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from weald.cluster.dispatch import fit_on_cluster, lazy
from weald.cluster.strategy import Strategy
from weald.estimators.base.estimator import WithHistory
from weald.estimators.parameters import Auto, check_parameters, check_values, is_auto, to_builtin
from weald.estimators.parameters.soft import SOFT
from weald.estimators.views.soft_tree import Gates, Leaves, input_names
from weald.models.model import Model
from weald.models.soft.member import SoftTrees
from weald.runtime.arrays import F64, Array, F64x2
from weald.runtime.progress import progress_bar
from weald.runtime.state import State, require
from weald.runtime.streams import RandomState, root_seed
from weald.runtime.threads import count_threads
from weald.tables.examples import Examples
from weald.tables.reading.sources import is_dask
from weald.training.calibration.calibrate import calibrate
from weald.training.calibration.settings import Calibration
from weald.training.soft.fitting import fit, recalibrate
from weald.training.soft.history import History
from weald.training.soft.known_derivatives import read_derivatives
from weald.training.soft.settings import Calibrator, Plan, Settings


@dataclass(kw_only=True, eq=False, repr=False)
class SoftEstimator(WithHistory[History, SoftTrees]):
    """The defaults are the published ones of a single tree."""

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
    categorical_features: Sequence[Any] | Array | str | None = None
    calibration: Auto | None = "auto"
    random_state: RandomState = None
    n_jobs: int | None = None
    verbose: bool | int = False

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
        """Fit the model. If training diverges, raise FloatingPointError.

        Parameters
        ----------
        X : a NumPy array, a pandas, Polars or Arrow table, or a SciPy sparse matrix
            Text, categories, dates and missing values need no preparation.
        y : one value per row or, for a regressor, one column per output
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
        self._check_together(dydx is not None, X_val is not None)
        schema, target, train = self._learn(X, y, sample_weight, groups)
        validation = self._read_validation(schema, target, X_val, y_val, sample_weight_val)
        slopes = None if dydx is None else read_derivatives(dydx, schema, target, train)
        parameters = {
            name: to_builtin(x) for name, x in self.get_params().items() if not is_auto(x)
        }
        given = {f.name: parameters[f.name] for f in fields(Settings) if f.name in parameters}
        plan = Plan(
            n_trees=parameters.get("n_estimators", 1),
            calibrate=None if self.calibration is None else self._calibrator(len(train)),
            validation_fraction=parameters["validation_fraction"],
            seed=root_seed(self.random_state),
            n_threads=count_threads(self.n_jobs),
        )
        with progress_bar(bool(self.verbose)) as report:
            fitted = fit(schema, target, train, validation, slopes, given, plan, report)
        self._keep(*fitted)
        return self

    @lazy
    def apply(self, X: Any) -> Array:
        """Return the leaf that the gates' signs send each row to: (n_rows,), or one per tree."""
        return self._over_leaves(X, True, lambda paths: paths.argmax(axis=-1))

    @lazy
    def path_probabilities(self, X: Any) -> Array:
        """Return each row's probability of each leaf: (n_rows, [n_trees,] n_leaves)."""
        return self._over_leaves(X, False, lambda paths: paths)

    @property
    def input_names_(self) -> list[str]:
        """What gates and leaves read: each number, each level, and whether a value is missing."""
        return input_names(self._model)

    @property
    def gates_(self) -> Gates:
        """The gates, in the columns' own units. A forest's arrays start with an axis of trees."""
        return Gates(*map(self._by_tree, Gates.of(self._model)))

    @property
    def leaves_(self) -> Leaves:
        """The leaves, in the columns' and the targets' own units."""
        return Leaves(*map(self._by_tree, Leaves.of(self._model)))

    @property
    def steepness_(self) -> Any:
        """The calibrated steepness of each depth, from the root down."""
        return self._by_tree(self._model.member.soft.steepness)

    @property
    def loss_curve_(self) -> F64:
        """The trees' mean negative log-likelihood of their training rows during each epoch."""
        return self._history.train_loss

    @property
    def validation_loss_curve_(self) -> F64:
        """That of their held-out rows after each epoch, before calibration; NaN if none were."""
        return self._history.validation_loss

    @property
    def params_(self) -> dict[str, Any]:
        """The settings that the trees were trained with, every "auto" resolved."""
        settings = asdict(self._history.settings)
        return {name: x for name, x in settings.items() if hasattr(self, name)}

    def _check_together(self, has_slopes: bool, has_own_rows: bool) -> None:
        require(self.gamma_init <= self.gamma_max, "gamma_init must not be above gamma_max.")
        if has_slopes:
            require(self._role == "regressor", "dydx is for regressors.")
            require(
                self.leaf_type == "affine", "dydx needs slopes to match: set leaf_type='affine'."
            )
        idle = {} if has_slopes else {"jacobian_weight": "no dydx"}
        if has_own_rows or self.calibration is None:
            idle["validation_fraction"] = "X_val" if has_own_rows else "calibration=None"
        for name, cause in idle.items():
            if getattr(self, name, None) != getattr(type(self), name, None):
                warnings.warn(f"{name} has no effect with {cause}.", stacklevel=3)

    def _routed(self, hard: bool) -> Model[SoftTrees]:
        model = self._model
        return (
            replace(model, member=SoftTrees(replace(model.member.soft, hard=True)))
            if hard
            else model
        )

    def _over_leaves(self, X: Any, hard: bool, reduce: Any) -> Array:
        model = self._routed(hard)
        predictor, shape = model.member, model.member.soft.leaves.shape[:2]

        def of_block(block: F64x2) -> Array:
            return np.asarray(reduce(shape[0] * predictor.route(block).weights.reshape(-1, *shape)))

        found = predictor.map(of_block, model.read(X), self.n_jobs)
        return found if self._is_forest else found[:, 0]

    def _by_tree(self, values: Any) -> Any:
        return None if values is None else values[... if self._is_forest else 0].copy()

    def _calibrate(self, rows: Examples) -> None:
        calibrator = self._calibrator(self.model_.n_training_rows)
        self.model_ = recalibrate(self.model_, rows, calibrator, count_threads(self.n_jobs))

    def _calibrator(self, n_trained: int) -> Calibrator:
        n_threads = count_threads(self.n_jobs)
        settings = Calibration(n_trained=n_trained, n_threads=n_threads, is_forest=self._is_forest)
        return partial(calibrate, settings=settings)

    def _history_from_state(self, state: State) -> None:
        self._keep(self.model_, History.from_state(state))
        require(len(self.model_.member.soft) == 1 or self._is_forest, "it holds more than one tree")
        check_values(self, self.params_)
