"""What single trees and forests share: `fit` and calibration."""

import warnings
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Literal, Self

from sklearn.utils import Tags

from weald.cluster.dispatch import fit_on_cluster, lazy
from weald.cluster.strategy import MAX_COPIED, Strategy
from weald.estimators.base.estimator import WithHistory
from weald.estimators.base.prediction import Classifier, Regressor
from weald.estimators.parameters import Auto, check_parameters, to_builtin
from weald.estimators.parameters.constraints import read_directions
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.runtime.arrays import Array
from weald.runtime.communicator import LOCAL
from weald.runtime.progress import ProgressFn, progress_bar
from weald.runtime.state import State, require
from weald.runtime.streams import RandomState, root_seed
from weald.runtime.threads import count_threads
from weald.tables.examples import Examples, warn_of_new_levels
from weald.tables.features.feature_map import Features
from weald.tables.reading.sources import is_dask
from weald.tables.schema import Schema
from weald.tables.sharding.shard import ReplicatedInput
from weald.tables.targets import Target
from weald.training.calibration.calibrate import calibrate
from weald.training.cart.forest.distributed import fit_distributed
from weald.training.cart.forest.fitting import ForestFit
from weald.training.cart.forest.held_out import calibration_sample
from weald.training.cart.forest.history import History
from weald.training.cart.linear.state import MAX_OUTPUTS
from weald.training.cart.settings import ForestSettings, Sampling, Task, TreeSettings


@dataclass(kw_only=True, eq=False, repr=False)
class TreeShape:
    """The parameters that limit each tree."""

    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float | Literal["cv"] = 0.0
    monotonic_cst: Sequence[int] | Array | dict[Any, int] | None = None
    split_type: str = "axis"


@dataclass(kw_only=True, eq=False, repr=False)
class LeafShape:
    """The parameters of a regression tree's leaves."""

    leaf_type: str = "constant"
    smoothing: float = 15.0


@dataclass(kw_only=True, eq=False, repr=False)
class CartEstimator(WithHistory[History, HardTrees]):
    categorical_features: Sequence[Any] | Array | str | None = None
    random_state: RandomState = None
    n_jobs: int | None = None
    verbose: bool | int = False

    _fitted_attributes = (*WithHistory._fitted_attributes, "_views")
    _member_type = HardTrees
    _cluster_strategy: ClassVar[Strategy] = Strategy.SINGLE_WORKER

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : a NumPy array, a pandas, Polars or Arrow table, or a SciPy sparse matrix
            Text, categories, dates and missing values need no preparation. With a Dask DataFrame
            or array, the workers of the current client share a forest's trees.
        y : one value per row, or one column per output
        sample_weight : one number per row, optional
            Weights are relative, and 0 leaves a row out.
        groups : one label per row, optional
            Rows with the same label stay together in every bag and fold.
        """
        check_parameters(self)
        if is_dask(X):
            return fit_on_cluster(self, self._cluster_strategy, X, y, sample_weight, groups)
        X, comm = X if isinstance(X, ReplicatedInput) else (X, LOCAL)
        recipe = self._recipe()
        earlier = (
            (self.model_, self._history) if recipe.get("warm_start") and self._is_fitted else None
        )
        require(
            earlier is None or earlier[1].bags,
            "warm_start cannot add to a forest that was grown on patches of a cluster's rows.",
        )
        if earlier is None:
            schema, target, train = self._learn(X, y, sample_weight, groups)
            seed = root_seed(self.random_state)
        else:
            schema, target, seed = self.model_.schema, self.model_.target, earlier[1].bags[0].seed
            train = self._read(X, y, sample_weight, groups)
            warn_of_new_levels(schema, train)
        task, plan = self._task(recipe, schema, target, seed), self._plan(recipe)
        with progress_bar(bool(self.verbose)) as report:
            if train.shard.is_whole:
                model, history = ForestFit(task, plan, train, earlier).run(report, comm)
                model, history = model.with_summary(train), self._scored(model, history, train)
            else:
                _check_for_patches(recipe)
                model, history = fit_distributed(task, plan, train, report)
        self._keep(model, history)
        return self

    @property
    def n_outputs_(self) -> int:
        """The number of outputs."""
        return self._model.target.n_outputs

    @property
    def ccp_alpha_(self) -> float:
        """The alpha that the trees were pruned with."""
        return self._history.alpha and self._history.alpha * self._history.impurity_unit

    @abstractmethod
    def _recipe(self) -> dict[str, Any]:
        """Return the parameters of a tree, with those of `Sampling` and others of a forest."""

    def _scored(self, model: Model[HardTrees], history: History, train: Examples) -> History:
        return history

    @property
    def _class_weight(self) -> Any:
        recipe = self._recipe()
        return None if recipe.get("balanced") else recipe.get("class_weight")

    @property
    def _categorical_features(self) -> Any:
        return self._recipe()["categorical_features"]

    @property
    def _monotonic_cst(self) -> Any:
        return self._recipe()["monotonic_cst"]

    def _calibrate(self, rows: Examples) -> None:
        held_out = [calibration_sample(self.model_, rows)]
        self._keep(calibrate(self.model_, held_out, self._calibration()), self._history)

    def _task(self, recipe: dict[str, Any], schema: Schema, target: Target, seed: int) -> Task:
        directions = read_directions(recipe["monotonic_cst"], schema, target)
        require(
            target.n_outputs == 1 or not directions.any(),
            "monotonic_cst has no meaning for trees of several outputs.",
        )
        _check_leaves(recipe, directions, target)
        n_threads = count_threads(self.n_jobs)
        return Task(
            schema=schema,
            target=target,
            monotonic_cst=directions,
            max_set_levels=recipe["max_set_levels"],
            seed=seed,
            n_threads=n_threads,
        )

    def _grow_plainly(
        self, schema: Schema, target: Target, train: Examples, report: ProgressFn
    ) -> tuple[Model, Features]:
        """Return the trees of all these rows, with features like those they were trained on."""
        recipe = self._recipe()
        task = self._task(recipe, schema, target, root_seed(self.random_state))
        fit = ForestFit(task, replace(self._plan(recipe), out_of_bag=False), train, None)
        return fit.run(report)[0], fit.data.fresh_features

    def _plan(self, recipe: dict[str, Any]) -> ForestSettings:
        def given(cls: Any) -> Any:
            return cls(
                **{f.name: to_builtin(recipe[f.name]) for f in fields(cls) if f.name in recipe}
            )

        return ForestSettings(
            tree=given(TreeSettings),
            sampling=given(Sampling),
            n_trees=int(recipe.get("n_estimators", 1)),
            min_variance=float(recipe.get("min_variance", 0)),
            calibrate=recipe["calibration"] is not None,
            out_of_bag=bool(recipe.get("oob_score")),
        )

    def _keep(self, model: Model[HardTrees], history: History) -> None:
        super()._keep(model, history)
        self._views: dict[str, Any] = {}

    def _history_from_state(self, state: State) -> None:
        self._keep(self.model_, History.from_state(state, self.model_))


def _check_leaves(recipe: dict[str, Any], directions: Array, target: Target) -> None:
    if recipe.get("leaf_type") == "affine":
        require(
            recipe["criterion"] in ("squared_error", "friedman_mse"),
            f"leaf_type='affine' fits by least squares, not by criterion={recipe['criterion']!r}.",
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
    elif recipe.get("smoothing", LeafShape.smoothing) != LeafShape.smoothing:
        warnings.warn("smoothing has no effect with leaf_type='constant'.", stacklevel=4)


def _check_for_patches(recipe: dict[str, Any]) -> None:
    needs_all = {name: recipe[name] for name in ("oob_score", "warm_start")}
    for name, is_set in (needs_all | {"ccp_alpha='cv'": recipe["ccp_alpha"] == "cv"}).items():
        require(
            not is_set,
            f"{name} needs the whole table on every worker, and it is too large. Do without it, "
            f"or raise {MAX_COPIED!r} in Dask's configuration.",
        )


@dataclass(kw_only=True, eq=False, repr=False)
class CartRegressor(Regressor, CartEstimator):
    calibration: Auto | None = "auto"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = getattr(self, "criterion", None) == "poisson"
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class CartClassifier(Classifier, CartEstimator):
    class_weight: dict[Any, float] | list[dict[Any, float]] | str | None = None
    calibration: Auto | None = None

    @lazy
    def predict_proba(self, X: Any, return_components: bool = False) -> Any:
        """Return the probabilities, (n_rows, n_classes).

        With `return_components`, also return each row's entropy in nats: `.total`, and the parts
        `.aleatoric` within leaves, `.epistemic` between trees, and `.routing`, which is 0.
        """
        return self._predict_proba(self._model, X, return_components)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = True
        return tags
