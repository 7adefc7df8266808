"""What all randomised ensembles share: their members, and predictions out of bag."""

import copy
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from weald.cluster.dispatch import lazy
from weald.cluster.strategy import Strategy
from weald.estimators.base.cart import CartEstimator
from weald.estimators.base.prediction import squeeze_outputs
from weald.estimators.base.single_tree import SingleTree
from weald.estimators.scoring import as_predicted, default_score, needs_codes
from weald.estimators.views.hard_tree import find_leaves, find_paths
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.models.noise.leaves import LeafNoise
from weald.runtime.arrays import I64, Array, F64x2
from weald.tables.examples import Examples
from weald.tables.features.feature_map import MAX_SET_LEVELS
from weald.training.cart.forest.history import History


@dataclass(kw_only=True, eq=False, repr=False)
class Forest(CartEstimator):
    bootstrap: bool = True
    max_samples: float | None = None
    oob_score: bool | Callable[[Array, Array], float] = False
    warm_start: bool = False

    _cluster_strategy = Strategy.TREE_PARALLEL

    @property
    def estimator_(self) -> SingleTree:
        """An unfitted tree with the members' settings."""
        self._require_fit()
        return self._template()

    @property
    def estimators_(self) -> list[Any]:
        """The trees, as uncalibrated estimators. Each takes only its `estimators_features_`."""
        model = self._model
        if "members" not in self._views:
            template, members = self._template().set_params(calibration=None), []
            for t, columns in enumerate(self.estimators_features_):
                members.append(member := clone(template))
                member._keep(
                    _model_of_tree(model, t, columns),
                    self._history.of_tree(t, model.member.trees.nodes_of(t)),
                )
            self._views["members"] = members
        return list(self._views["members"])

    @property
    def estimators_features_(self) -> list[I64]:
        """The columns that each tree could use."""
        return list(map(np.flatnonzero, self._history.columns))

    @property
    def estimators_samples_(self) -> list[I64]:
        """The rows that each tree drew, ascending, each as often as it was drawn.

        Where they were drawn by weight, a saved or pickled forest does not have them.
        """
        history = self._history
        if not history.bags:
            raise AttributeError("This forest grew on patches of a cluster's rows, and kept none.")
        if not all(bags.can_redraw for bags in history.bags):
            raise AttributeError(
                "This forest drew its rows by weight, and a saved or pickled one does not keep the "
                "weights. Read estimators_samples_ before saving, or fit again with the same seed."
            )
        bags = (history.bags[b] for b in history.bags_of_tree)
        return [np.flatnonzero(b.counted).repeat(b.counts(t)) for t, b in enumerate(bags)]

    @property
    def oob_score_(self) -> float | None:
        """The score of the predictions out of bag, on the rows that have one."""
        self._out_of_bag()
        return self._history.out_of_bag_score

    @lazy
    def apply(self, X: Any) -> Array:
        """Return each row's leaf in each tree, (n_rows, n_trees)."""
        return find_leaves(self._model, self._model.read(X), self.n_jobs)

    def decision_path(self, X: Any) -> tuple[Any, I64]:
        """Return a sparse matrix of the nodes that each row passes, and where each tree's start."""
        return find_paths(
            self._model, self._model.read(X), self.n_jobs
        ), self.model_.member.trees.roots.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copy it as a pickle would, but keep the weights that its bags were drawn by."""
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        if self._is_fitted:
            twin._kept_history = copy.deepcopy(self._history, memo)
        return twin

    def __len__(self) -> int:
        return len(self._model.member.trees)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    @abstractmethod
    def _template(self) -> SingleTree: ...

    def _recipe(self) -> dict[str, Any]:
        own = self.get_params(deep=False)
        balanced = (
            isinstance(own.get("class_weight"), str) and own["class_weight"] == "balanced_subsample"
        )
        return (
            self._template()._recipe()
            | self._own_recipe(own)
            | {"balanced": balanced, "max_set_levels": MAX_SET_LEVELS, "scale_outputs": True}
        )

    @abstractmethod
    def _own_recipe(self, parameters: dict[str, Any]) -> dict[str, Any]: ...

    def _out_of_bag(self) -> F64x2:
        predictions = self._history.out_of_bag
        if predictions is None:
            raise AttributeError("Nothing was predicted out of bag; fit with oob_score=True.")
        return predictions

    def _scored(self, model: Model, history: History, train: Examples) -> History:
        if history.out_of_bag is None:
            return history
        predictions = history.out_of_bag[train.row_mask]
        scored = ~np.isnan(predictions[:, 0])
        if not scored.all():
            warnings.warn(
                f"{np.count_nonzero(~scored)} of {len(scored)} rows were in every tree's bag. They "
                "have NaN for a prediction, and are left out of oob_score_. Use more trees.",
                stacklevel=3,
            )
        score = (
            np.nan
            if not scored.any()
            else self._score(model, train.take(np.flatnonzero(scored)), predictions[scored])
        )
        return replace(history, out_of_bag_score=float(score))

    def _score(self, model: Model, rows: Examples, predictions: F64x2) -> Any:
        target = model.target
        found = target.decode(predictions) if target.classifies else squeeze_outputs(predictions)
        if not callable(self.oob_score):
            return default_score(target, rows.y, found, rows.weights)
        y = as_predicted(target, rows.y)
        if needs_codes(self.oob_score, y):
            y, found = rows.y, target.read(found, len(found))
        return self.oob_score(y, found)


class OutOfBagValues(Forest):
    @property
    def oob_prediction_(self) -> Array:
        """Each training row's mean over the trees that never saw it, or NaN if all did."""
        return squeeze_outputs(self._out_of_bag())


class OutOfBagClasses(Forest):
    @property
    def oob_decision_function_(self) -> Any:
        """Each training row's probabilities by the trees that never saw it, or NaN if all did."""
        probabilities, target = self._out_of_bag(), self._model.target
        return target.split_columns(probabilities) if target.subtargets else probabilities


def _model_of_tree(forest: Model[HardTrees], t: int, columns: I64) -> Model[HardTrees]:
    """Return the uncalibrated model of one tree of a forest, for a table of these columns."""
    trees, noise = forest.member.trees, forest.noise
    noise = noise.of_nodes(trees.nodes_of(t)) if isinstance(noise, LeafNoise) else None
    model = replace(forest, member=HardTrees(trees.tree(t)), noise=noise).with_output(
        tempering=None
    )
    if len(columns) == forest.schema.n_columns:
        return model
    feature_map, features = forest.feature_map.take(columns)
    member = HardTrees(model.member.trees.on_features(features))
    return Model(forest.schema.take(columns), feature_map, member, model.output, noise)
