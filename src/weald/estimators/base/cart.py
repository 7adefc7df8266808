"""The base classes of decision trees and forests: tree parameters, `fit` and calibration."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.utils import Tags

from weald.cluster.dispatch import fit_on_cluster
from weald.cluster.strategy import MAX_COPIED, Strategy
from weald.estimators.base.estimator import Estimator
from weald.estimators.base.prediction import EnsembleClassifier, Regressor
from weald.estimators.parameters import (
    Auto,
    check_parameters,
    select_fields,
    with_parameters,
)
from weald.estimators.parameters.constraints import read_directions
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.runtime.arrays import Array
from weald.runtime.communicator import LOCAL
from weald.runtime.progress import ProgressFn, progress_bar
from weald.runtime.state import State, require
from weald.runtime.streams import root_seed
from weald.tables.examples import Examples
from weald.tables.features.feature_map import Features
from weald.tables.reading.sources import is_dask
from weald.tables.schema import Schema
from weald.tables.sharding.shard import ReplicatedInput
from weald.tables.targets.target import Target
from weald.training.calibration.calibrate import calibrate
from weald.training.cart.data.dataset import require_every_output
from weald.training.cart.forest.distributed import fit_distributed
from weald.training.cart.forest.fitting import ForestFit
from weald.training.cart.forest.held_out import calibration_sample
from weald.training.cart.forest.history import History
from weald.training.cart.linear.state import MAX_OUTPUTS
from weald.training.cart.settings import ForestSettings, Sampling, Task, TreeSettings
from weald.training.time.validation import Refit

_FORWARD_TREES = 32  # In the forest of a forward fold.


@with_parameters
class TreeParameters:
    """The parameters that control how each tree grows."""

    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float | Literal["cv"] = 0.0
    monotonic_cst: Sequence[int] | Array | dict[Any, int] | None = None
    split_type: str = "axis"
    split_selection: str = "gain"
    significance: float = 0.05
    pruning: str | None = None


@with_parameters
class LeafParameters:
    """The parameters of a regression tree's leaves."""

    leaf_type: str = "constant"
    smoothing: float = 15.0


@with_parameters
class CartEstimator(Estimator[History, HardTrees]):
    """Runs the CART learner. A single tree is fitted as a forest of one that sees every row."""

    _member_type = HardTrees
    _history_type: ClassVar[type[History]] = History
    _cluster_strategy: ClassVar[Strategy] = Strategy.SINGLE_WORKER

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model to the rows, and return the estimator.

        Parameters
        ----------
        X : a NumPy array, a pandas, Polars or Arrow table, or a SciPy sparse matrix
            Text, categories, dates and missing values need no preparation. With a Dask DataFrame
            or array, the workers of the current client each grow some of a forest's trees.
        y : one value per row, or one column per output
            With several outputs, a row may lack some (NaN or None), and teaches the others.
        sample_weight : one number per row, optional
            Weights are relative, and 0 leaves a row out.
        groups : one label per row, optional
            Rows with the same label stay together in every bag and fold.
        """
        check_parameters(self)
        if is_dask(X):
            return fit_on_cluster(self, self._cluster_strategy, X, y, sample_weight, groups)
        X, comm = X if isinstance(X, ReplicatedInput) else (X, LOCAL)
        params = self._effective_params()
        is_warm = bool(params.get("warm_start")) and self._is_fitted
        require(
            not is_warm or self._history.bags,
            "warm_start cannot add to a forest whose trees each saw one worker's rows. Fit a new "
            "forest with more trees.",
        )
        schema, target, train = self._read_training(X, y, sample_weight, groups, is_warm)
        seed = self._history.bags[0].seed if is_warm else root_seed(self.random_state)
        task, settings = self._task(params, schema, target, seed), forest_settings(params)
        with progress_bar(bool(self.verbose)) as report:
            if train.shard.is_whole:
                earlier = (self.model_, self._history) if is_warm else None
                model, history = ForestFit(task, settings, train, earlier).run(report, comm)
                model, history = model.with_summary(train), self._score_oob(model, history, train)
            else:
                _check_distributed(params)
                model, history = fit_distributed(task, settings, train, report)
        refit = self._forward_refit(task, settings)
        self._finish_fit(self._validate_in_time(model, train, refit, is_warm), history)
        return self

    @property
    def n_outputs_(self) -> int:
        """The number of outputs."""
        return self._model.target.n_outputs

    @property
    def ccp_alpha_(self) -> float:
        """The cost-complexity parameter that the trees were pruned with."""
        return self._history.alpha and self._history.alpha * self._history.impurity_unit

    def _forward_refit(self, task: Task, settings: ForestSettings) -> Refit:
        few = replace(settings, n_trees=min(settings.n_trees, _FORWARD_TREES), out_of_bag=False)
        return Refit(
            lambda rows: ForestFit(task, few, rows, None).run(lambda *_: None)[0],
            may_average=settings.n_trees > 1,
            is_free=np.zeros(task.schema.n_columns) + task.monotonic_cst == 0,
        )

    def _score_oob(self, model: Model[HardTrees], history: History, train: Examples) -> History:
        """Return the history with its out-of-bag score. Only a forest has one."""
        return history

    def _calibrate(self, rows: Examples) -> None:
        require_every_output(self._target, rows)
        held_out, settings = [calibration_sample(self.model_, rows)], self._calibration_settings()
        self._set_model(calibrate(self.model_, held_out, settings), self._history)

    def _task(self, params: dict[str, Any], schema: Schema, target: Target, seed: int) -> Task:
        directions = read_directions(params["monotonic_cst"], schema, target)
        require(
            target.n_outputs == 1 or not directions.any(),
            "monotonic_cst does not apply to trees of several outputs. Fit each output separately.",
        )
        _check_leaves(params, directions, target)
        _check_splits(TreeSettings(**select_fields(TreeSettings, params)))
        return Task(
            schema=schema,
            target=target,
            monotonic_cst=directions,
            max_set_levels=params["max_set_levels"],
            seed=seed,
            n_threads=self._n_threads,
        )

    def _fit_ensemble(
        self, schema: Schema, target: Target, train: Examples, report: ProgressFn
    ) -> tuple[Model, Features]:
        """Fit trees to all the rows, for RuleFit. Return the model and the rows' features."""
        params = self._effective_params() | {"oob_score": False}
        task = self._task(params, schema, target, root_seed(self.random_state))
        fit = ForestFit(task, forest_settings(params), train, None)
        return fit.run(report)[0], fit.data.fresh_features

    def _read_history(self, state: State, model: Model[HardTrees]) -> History:
        return self._history_type.from_state(state, model)


def forest_settings(params: dict[str, Any]) -> ForestSettings:
    """Translate an estimator's effective parameters into the learner's settings."""
    return ForestSettings(
        tree=TreeSettings(**select_fields(TreeSettings, params)),
        sampling=Sampling(**select_fields(Sampling, params)),
        n_trees=int(params.get("n_estimators", 1)),
        min_variance=float(params.get("min_variance", 0)),
        calibrate=params["calibration"] is not None,
        out_of_bag=bool(params.get("oob_score")),
    )


def _check_leaves(params: dict[str, Any], directions: Array, target: Target) -> None:
    """Refuse what affine leaves cannot do, and warn of `smoothing` without them."""
    if params.get("leaf_type") == "affine":
        require(
            params["criterion"] in ("squared_error", "friedman_mse"),
            "leaf_type='affine' fits by least squares; set criterion='squared_error'.",
        )
        require(
            target.n_outputs <= MAX_OUTPUTS,
            f"leaf_type='affine' takes up to {MAX_OUTPUTS} outputs, not {target.n_outputs}. "
            "Fit them in smaller sets.",
        )
        require(
            not directions.any(),
            "monotonic_cst needs leaf_type='constant' in a tree or a forest. A booster takes both.",
        )
    elif params.get("smoothing", LeafParameters.smoothing) != LeafParameters.smoothing:
        warnings.warn("smoothing has no effect with leaf_type='constant'.", stacklevel=4)


def _check_splits(tree: TreeSettings) -> None:
    """Refuse the settings that contradict each other, and warn of `significance` without a test."""
    require(
        not (tree.criterion == "gain_ratio" or tree.split_selection == "test")
        or not (tree.is_oblique or tree.is_affine),
        "criterion='gain_ratio' and split_selection='test' choose one column for a split of "
        "constant leaves. They go with neither split_type='oblique' nor leaf_type='affine'.",
    )
    require(
        not (tree.is_rotated and tree.is_affine),
        "split_type='rotated' needs leaf_type='constant'. Affine leaves take 'oblique'.",
    )
    require(
        not (tree.pruning and (tree.ccp_alpha or tree.is_affine)),
        "pruning='pessimistic' needs constant leaves, and takes the place of ccp_alpha; set one.",
    )
    if tree.split_selection != "test" and tree.significance != TreeSettings.significance:
        warnings.warn("significance has no effect with split_selection='gain'.", stacklevel=4)


def _check_distributed(params: dict[str, Any]) -> None:
    """Refuse the options that cannot work when each worker has only some of the rows."""
    needs_all = {name: params[name] for name in ("oob_score", "warm_start")}
    for name, is_set in (needs_all | {"ccp_alpha='cv'": params["ccp_alpha"] == "cv"}).items():
        require(
            not is_set,
            f"{name} needs the whole table on every worker, and it is too large. Do without it, "
            f"or raise {MAX_COPIED!r} in Dask's configuration.",
        )


class CartRegressor(Regressor, CartEstimator):
    """A regression tree or forest."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = getattr(self, "criterion", None) == "poisson"
        return tags


@with_parameters
class CartClassifier(EnsembleClassifier, CartEstimator):
    """A classification tree or forest, for one or several outputs."""

    calibration: Auto | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = True
        return tags
