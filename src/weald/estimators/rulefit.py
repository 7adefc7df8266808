"""The public RuleFit estimators: sparse linear models of rules taken from fitted trees."""

from dataclasses import field
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone

from weald.cluster.dispatch import fit_on_cluster, lazy
from weald.cluster.strategy import Strategy
from weald.estimators.base.booster import BoostingEstimator
from weald.estimators.base.cart import CartEstimator
from weald.estimators.base.estimator import Estimator
from weald.estimators.base.prediction import Classifier, Regressor
from weald.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from weald.estimators.parameters import (
    check_parameters,
    public_estimator,
    with_parameters,
)
from weald.estimators.parameters.common import COMMON
from weald.estimators.parameters.domains import NONE, Domain, ParameterSpecs, integers
from weald.estimators.scoring import is_ranker
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.runtime.arrays import I64, Array
from weald.runtime.progress import progress_bar
from weald.runtime.state import State, require
from weald.runtime.streams import root_seed
from weald.tables.examples import Examples
from weald.tables.reading.sources import is_dask
from weald.training.calibration.calibrate import calibrate
from weald.training.held_out import HeldOut
from weald.training.rules.settings import RuleFitSettings
from weald.training.time.validation import Refit

MAX_RULES = 500

_SMALL_TREES: dict[str, Any] = {"max_leaf_nodes": 6, "n_estimators": 150, "subsample": 0.5}


def _estimator_spec(role: str) -> tuple[Domain, str]:
    def accepts(x: Any) -> bool:
        has_trees = isinstance(x, BoostingEstimator | CartEstimator)
        return has_trees and x._role == role and not is_ranker(x)

    return (
        NONE | Domain(f"a weald {role} that is a tree, a forest or a booster", accepts),
        "A copy of it is fitted, and the paths to its nodes are the candidate rules. None is a "
        "booster of small trees. It does not stop early or calibrate, and RuleFit's own "
        "`categorical_features`, `class_weight`, `random_state` and `n_jobs` apply to it.",
    )


_RULEFIT: ParameterSpecs = COMMON | {
    "regressor.estimator": _estimator_spec("regressor"),
    "classifier.estimator": _estimator_spec("classifier"),
    "max_rules": (
        integers(1, MAX_RULES),
        "The maximum number of rules and linear terms together. Fewer are kept if they do as well "
        "on held-out rows.",
    ),
}


@with_parameters
class RuleFit(Estimator[None, HardTrees]):
    """Fits RuleFit. The model has one tree for each rule, and a last one for the linear terms."""

    estimator: BoostingEstimator | CartEstimator | None = field(default=None, kw_only=False)
    max_rules: int = 30

    _specs = _RULEFIT
    _member_type = HardTrees
    _booster: ClassVar[type[BoostingEstimator]]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model, and return the estimator. `weald.export_rules` then prints the rules.

        The arguments are those of a forest's `fit`.
        """
        # Imported here, as its solvers would slow `load` down.
        from weald.training.rules.fitting import fit, fit_like

        check_parameters(self)
        if is_dask(X):
            return fit_on_cluster(self, Strategy.SINGLE_WORKER, X, y, sample_weight, groups)
        schema, target, train = self._read_training(X, y, sample_weight, groups)
        source = self._booster(**_SMALL_TREES) if self.estimator is None else clone(self.estimator)
        check_parameters(source)
        require(
            source._effective_params()["monotonic_cst"] is None,
            "RuleFit cannot keep its estimator's monotonic_cst, as it refits weights. Unset it.",
        )
        seed, n_threads = root_seed(self.random_state), self._n_threads
        source.set_params(random_state=seed, n_jobs=n_threads, calibration=None)
        with progress_bar(bool(self.verbose)) as report:
            settings = RuleFitSettings(
                fit_ensemble=partial(source._fit_ensemble, schema, target, report=report),
                max_rules=int(self.max_rules),
                calibrate=self.calibration is not None,
                seed=seed,
                n_threads=n_threads,
            )
            model = fit(train, settings, report).with_summary(train)
            refit = Refit(partial(fit_like, model, settings, report), may_average=False)
            self._finish_fit(self._validate_in_time(model, train, refit), None)
        return self

    @lazy
    def apply(self, X: Any) -> Array:
        """Return 1 where a row satisfies a rule and 0 elsewhere, (n_rows, n_rules)."""
        reached = self._model.member.reach(self._model.read(X), self.n_jobs)[:, :-1]
        return np.asarray(reached == self._ends, np.intp)

    @property
    def n_rules_(self) -> int:
        """The number of rules, without the linear terms."""
        return len(self._model.member.trees) - 1

    @property
    def _ends(self) -> I64:
        """The leaf in which each rule ends: of its tree's last two, the one with a weight."""
        trees = self._model.member.trees
        last = trees.roots[1:-1] - 1
        return np.asarray(last - trees.value[last - 1].any(axis=1))

    def _calibrate(self, rows: Examples) -> None:
        settings = self._calibration_settings(seed=root_seed(self.random_state))
        self.model_ = calibrate(self.model_, [HeldOut.sampled(self.model_, rows)], settings)

    def _read_history(self, state: State, model: Model[HardTrees]) -> None:
        trees = model.member.trees
        sizes, is_whole = trees.tree_size, trees.value.shape[1] == len(trees.baseline)
        are_rules = len(sizes) and sizes[-1] == 1 and (sizes[:-1] > 1).all() and not trees.averaged
        require(are_rules and is_whole and (trees.cover > 0).all(), "its trees are not rules")


@public_estimator
class RuleFitRegressor(Regressor, RuleFit):
    """A sum of a few weighted rules and linear terms, for one or several numeric targets."""

    _booster = GradientBoostingRegressor


@public_estimator
class RuleFitClassifier(Classifier, RuleFit):
    """A logistic regression on a few rules and linear terms, for two or more classes.

    A row's weight is capped at 1,000 times the typical weight.
    """

    _booster = GradientBoostingClassifier
