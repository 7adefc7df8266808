"""The base classes of forests and bagging: access to the trees, and out-of-bag predictions."""

import copy
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from weald.cluster.dispatch import lazy
from weald.cluster.strategy import Strategy
from weald.estimators.base.cart import CartClassifier, CartEstimator, CartRegressor
from weald.estimators.base.prediction import squeeze_outputs
from weald.estimators.base.single_tree import SingleTree
from weald.estimators.parameters import with_parameters
from weald.estimators.scoring import as_predicted, default_score, needs_codes
from weald.estimators.views.hard_tree import find_leaves, find_paths
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.models.noise.leaves import LeafNoise
from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.tables.examples import Examples
from weald.tables.features.feature_map import MAX_SET_LEVELS
from weald.tables.targets.target import Target
from weald.training.cart.forest.history import History


@with_parameters
class Forest(CartEstimator):
    """An average of randomised trees, which is also a sequence of those trees."""

    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: bool | Callable[[Array, Array], float] = False
    warm_start: bool = False

    _cluster_strategy = Strategy.TREE_PARALLEL
    _tree_class: ClassVar[type[SingleTree]]

    @property
    def estimator_(self) -> SingleTree:
        """An unfitted tree with the parameters of the forest's trees."""
        self._require_fit()
        return self._template()

    @property
    def estimators_(self) -> list[Any]:
        """The trees, as uncalibrated estimators. Each takes only its `estimators_features_`."""
        model = self._model
        if "trees" not in self._views:
            template, trees = self._template().set_params(calibration=None), []
            for t, columns in enumerate(self.estimators_features_):
                history = self._history.of_tree(t, model.member.trees.nodes_of(t))
                trees.append(tree := clone(template))
                tree._set_model(_model_of_tree(model, t, columns), history)
            self._views["trees"] = trees
        return list(self._views["trees"])

    @property
    def estimators_features_(self) -> list[I64]:
        """The columns that each tree could use."""
        return list(map(np.flatnonzero, self._history.columns))

    @property
    def estimators_samples_(self) -> list[I64]:
        """The row numbers in each tree's sample, ascending, each as often as it was drawn.

        If the rows were drawn by weight, a saved or pickled forest lacks this attribute.
        """
        history = self._history
        if not history.bags:
            raise AttributeError("Trees that each saw one worker's rows keep no samples.")
        if not all(bags.can_redraw for bags in history.bags):
            raise AttributeError(
                "This forest drew its rows by weight, and a saved or pickled one does not keep the "
                "weights. Read estimators_samples_ before saving, or fit again with the same seed."
            )
        bags = (history.bags[b] for b in history.bags_of_tree)
        return [np.flatnonzero(b.counted).repeat(b.counts(t)) for t, b in enumerate(bags)]

    @property
    def oob_score_(self) -> float | None:
        """The score of the out-of-bag predictions, on the rows that have one."""
        self._out_of_bag()
        return self._history.out_of_bag_score

    @lazy
    def apply(self, X: Any) -> Array:
        """Return each row's leaf in each tree, (n_rows, n_trees)."""
        return find_leaves(self._model, self._model.read(X), self.n_jobs)

    def decision_path(self, X: Any) -> tuple[Any, I64]:
        """Return the nodes that each row passes, and the first node of each tree.

        The first result is a sparse matrix (n_rows, n_nodes), with the trees' nodes side by side.
        """
        model = self._model
        return find_paths(model, model.read(X), self.n_jobs), model.member.trees.roots.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copy the forest as a pickle would, but keep the weights that its rows were drawn by."""
        result = memo[id(self)] = object.__new__(type(self))
        result.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        if self._is_fitted:
            result._kept_history = copy.deepcopy(self._history, memo)
        return result

    def __len__(self) -> int:
        return len(self._model.member.trees)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    @abstractmethod
    def _template(self) -> SingleTree:
        """Return an unfitted tree with the parameters of the forest's trees."""

    @abstractmethod
    def _forest_params(self) -> dict[str, Any]:
        """Return the parameters that are added to the template's, or that override them."""

    def _effective_params(self) -> dict[str, Any]:
        params = self._template()._effective_params() | self._forest_params()
        if isinstance(weight := params.get("class_weight"), str) and weight == "balanced_subsample":
            params |= {"balanced": True, "class_weight": None}
        return params | {"max_set_levels": MAX_SET_LEVELS, "scale_outputs": True}

    def _out_of_bag(self) -> F64x2:
        if self._history.out_of_bag is None:
            raise AttributeError("Nothing was predicted out of bag; fit with oob_score=True.")
        return self._history.out_of_bag

    def _score_oob(self, model: Model, history: History, train: Examples) -> History:
        if history.out_of_bag is None:
            return history
        values = history.out_of_bag[train.row_mask]
        scored = ~np.isnan(values[:, 0])
        if not scored.all():
            warnings.warn(
                f"{np.count_nonzero(~scored)} of {len(scored)} rows were in every tree's bag. They "
                "have NaN for a prediction, and are left out of oob_score_. Use more trees.",
                stacklevel=3,
            )
            if not scored.any():
                return replace(history, out_of_bag_score=np.nan)
        rows = train.take(np.flatnonzero(scored))
        score = self._oob_metric(model.target, rows.y, values[scored], rows.weights)
        return replace(history, out_of_bag_score=float(score))

    def _oob_metric(self, target: Target, truth: Array, values: F64x2, weights: F64 | None) -> Any:
        """Score means or probabilities by the function in `oob_score`, or by R² or accuracy.

        With gaps, that function scores each output on the rows that have it, and the mean counts.
        """
        predictions = target.decode(values) if target.classifies else squeeze_outputs(values)
        if not callable(self.oob_score):
            return default_score(target, truth, predictions, weights)
        if not (known := target.known(truth)).all():
            outputs = target.subtargets or [Target(None, 1, None)] * target.n_outputs
            columns = target.split_columns(values) if target.classifies else values.T[:, :, None]
            ys = truth.T if target.classifies else truth.T[:, :, None]
            each = zip(outputs, ys, columns, known.T, strict=True)
            return np.mean(
                [self._oob_metric(t, y[k], x[k], None) for t, y, x, k in each if k.any()]
            )
        y = as_predicted(target, truth)
        if needs_codes(self.oob_score, y):
            y, predictions = truth, target.read(predictions, len(predictions))
        return self.oob_score(y, predictions)


class ForestRegressor(CartRegressor, Forest):
    """A forest of regression trees."""

    @property
    def oob_prediction_(self) -> Array:
        """Each training row's mean prediction by the trees that never saw it, or NaN if all did."""
        return squeeze_outputs(self._out_of_bag())


class ForestClassifier(CartClassifier, Forest):
    """A forest of classification trees."""

    @property
    def oob_decision_function_(self) -> Any:
        """Each training row's probabilities by the trees that never saw it, or NaN if all did."""
        return self._by_class(self._out_of_bag())


def _model_of_tree(forest: Model[HardTrees], t: int, columns: I64) -> Model[HardTrees]:
    """Return the uncalibrated model of one tree of a forest, for a table of these columns."""
    trees, noise = forest.member.trees, forest.noise
    noise = noise.of_nodes(trees.nodes_of(t)) if isinstance(noise, LeafNoise) else None
    member, output = HardTrees(trees.tree(t)), replace(forest.output, tempering=None)
    if len(columns) == forest.schema.n_columns:
        return replace(forest, member=member, output=output, noise=noise)
    feature_map, features = forest.feature_map.take(columns)
    member = HardTrees(member.trees.on_features(features))
    output = replace(output, horizon=None)
    return Model(forest.schema.take(columns), feature_map, member, output, noise)
