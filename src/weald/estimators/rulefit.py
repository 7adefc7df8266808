"""`RuleFitRegressor` and `RuleFitClassifier`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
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
from weald.estimators.base.search_results import pop_trials
from weald.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from weald.estimators.parameters import Auto, check_parameters, documented
from weald.estimators.parameters.common import COMMON
from weald.estimators.parameters.domains import AUTO, NONE, Domain, ParameterSpecs, integers
from weald.models.hard.member import HardTrees
from weald.runtime.arrays import I64, Array
from weald.runtime.progress import progress_bar
from weald.runtime.state import State, require
from weald.runtime.streams import RandomState, root_seed
from weald.runtime.threads import count_threads
from weald.tables.examples import Examples
from weald.tables.reading.sources import is_dask
from weald.training.calibration.calibrate import calibrate
from weald.training.held_out import HeldOut
from weald.training.rules.settings import RuleFitSettings

MAX_RULES = 500

_SMALL_TREES: dict[str, Any] = {"max_leaf_nodes": 6, "n_estimators": 150, "subsample": 0.5}


def _source_of(role: str) -> tuple[Domain, str]:
    def accepts(x: Any) -> bool:
        return isinstance(x, BoostingEstimator | CartEstimator) and x._role == role

    return (
        NONE | Domain(f"a weald {role} that is a tree, a forest or a booster", accepts),
        "A copy of it is fitted, and the paths to its nodes are the candidate rules. None is a "
        "booster of small trees. It does not stop early or calibrate, and RuleFit's own "
        "`categorical_features`, `class_weight`, `random_state` and `n_jobs` take its place.",
    )


_RULEFIT: ParameterSpecs = COMMON | {
    "regressor.estimator": _source_of("regressor"),
    "classifier.estimator": _source_of("classifier"),
    "max_rules": (
        integers(1, MAX_RULES),
        "The most rules and linear terms, together. Fewer are kept if they do as well on rows "
        "held out.",
    ),
    "calibration": (
        AUTO | NONE,
        "'auto' fits to held-out rows a classifier's temperature, "
        "or the noise model behind a regressor's `predict_dist`. Neither changes `predict`.",
    ),
}


@dataclass(kw_only=True, eq=False, repr=False)
class RuleFit(Estimator[HardTrees]):
    estimator: BoostingEstimator | CartEstimator | None = field(default=None, kw_only=False)
    max_rules: int = 30
    categorical_features: Sequence[Any] | Array | str | None = None
    calibration: Auto | None = "auto"
    random_state: RandomState = None
    n_jobs: int | None = None
    verbose: bool | int = False

    _specs = _RULEFIT
    _member_type = HardTrees
    _booster: ClassVar[type[BoostingEstimator]]

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model. `weald.export_rules` then prints it.

        The arguments are those of a forest's `fit`.
        """
        # Imported here, as its solvers would slow `load` down.
        from weald.training.rules.fitting import fit

        check_parameters(self)
        if is_dask(X):
            return fit_on_cluster(self, Strategy.SINGLE_WORKER, X, y, sample_weight, groups)
        schema, target, train = self._learn(X, y, sample_weight, groups)
        source = self._booster(**_SMALL_TREES) if self.estimator is None else clone(self.estimator)
        check_parameters(source)
        require(
            source._recipe()["monotonic_cst"] is None
            if isinstance(source, CartEstimator)
            else source.monotonic_cst is None,
            "RuleFit cannot honour its estimator's monotonic_cst, as it weighs the rules anew.",
        )
        seed, n_threads = root_seed(self.random_state), count_threads(self.n_jobs)
        source.set_params(random_state=seed, n_jobs=n_threads, calibration=None)
        with progress_bar(bool(self.verbose)) as report:
            propose = partial(source._grow_plainly, schema, target, report=report)
            plan = RuleFitSettings(
                fit_ensemble=propose,
                max_rules=int(self.max_rules),
                calibrate=self.calibration is not None,
                seed=seed,
                n_threads=n_threads,
            )
            self.model_ = fit(train, plan, report).with_summary(train)
        pop_trials(self)
        return self

    @lazy
    def apply(self, X: Any) -> Array:
        """Return 1 where a row meets a rule and else 0, (n_rows, n_rules)."""
        model = self._model
        reached = model.member.reach(model.read(X), self.n_jobs)[:, :-1]
        return np.asarray(reached == self._ends, np.intp)

    @property
    def n_rules_(self) -> int:
        """The number of rules, without the linear terms."""
        return len(self._model.member.trees) - 1

    @property
    def _ends(self) -> I64:
        """Each rule's leaf: of its tree's last two, the one with a weight."""
        trees = self._model.member.trees
        last = trees.roots[1:-1] - 1
        return np.asarray(last - trees.value[last - 1].any(axis=1))

    def _calibrate(self, rows: Examples) -> None:
        settings = self._calibration(seed=root_seed(self.random_state))
        self.model_ = calibrate(self.model_, [HeldOut.sampled(self.model_, rows)], settings)

    def _history_from_state(self, state: State) -> None:
        trees = self.model_.member.trees
        sizes, is_whole = trees.tree_size, trees.value.shape[1] == len(trees.baseline)
        are_rules = len(sizes) and sizes[-1] == 1 and (sizes[:-1] > 1).all() and not trees.averaged
        require(are_rules and is_whole and (trees.cover > 0).all(), "its trees are not rules")


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class RuleFitRegressor(Regressor, RuleFit):
    """A sum of a few weighted rules and linear terms, for one or several numeric targets."""

    _booster = GradientBoostingRegressor


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class RuleFitClassifier(Classifier, RuleFit):
    """A logistic regression on a few rules and linear terms, for two or more classes.

    No row weighs more than 1,000 typical ones.
    """

    class_weight: dict[Any, float] | str | None = None

    _booster = GradientBoostingClassifier
