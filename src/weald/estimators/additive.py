"""The public additive estimators: a curve for each column, and a table for each of a few pairs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils import Tags

from weald.cluster.dispatch import fit_on_cluster, lazy
from weald.cluster.strategy import Strategy
from weald.estimators.base.loss import LossEstimator
from weald.estimators.base.prediction import Classifier, Regressor, squeeze_outputs
from weald.estimators.parameters import check_parameters, public_estimator, with_parameters
from weald.estimators.parameters.boosting import ADDITIVE
from weald.estimators.parameters.constraints import read_directions, read_pairs
from weald.estimators.views.hard_tree import find_leaves
from weald.estimators.views.terms import term_tables
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.runtime.arrays import Array
from weald.runtime.progress import progress_bar
from weald.runtime.state import State, require
from weald.runtime.streams import root_seed
from weald.tables.reading.sources import is_dask
from weald.training.additive.fitting import AdditiveFit, AdditiveSettings
from weald.training.additive.terms import Term, Terms
from weald.training.boosting.losses.custom import LossFunction
from weald.training.boosting.settings import LearningTask
from weald.training.offsets import without_limits
from weald.training.time.validation import Refit

if TYPE_CHECKING:
    import pandas as pd


@with_parameters
class AdditiveEstimator(LossEstimator[Terms]):
    """Fits an additive model. It has a tree for each term, and a last leaf that adds nothing."""

    interactions: int | Sequence[Sequence[Any]] = 10
    learning_rate: float = 0.05
    n_bags: int = 8
    max_bins: int = 255
    monotonic_cst: Sequence[int] | Array | dict[Any, int] | None = None
    offset: str | int | None = None

    _specs = ADDITIVE

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model, and return the estimator. `weald.plot.terms` then draws it.

        The arguments are those of a forest's `fit`.
        """
        check_parameters(self)
        if is_dask(X):
            return fit_on_cluster(self, Strategy.SINGLE_WORKER, X, y, sample_weight, groups)
        schema, target, train = self._read_training(X, y, sample_weight, groups)
        offset = self._read_offset(schema, target, train, False)
        self._warn_of_other_losses(target)
        directions = read_directions(self.monotonic_cst, schema, target)
        task = LearningTask(
            schema=without_limits(schema, offset), make_loss=partial(self._make_loss, target),
            seed=root_seed(self.random_state), n_threads=self._n_threads,
            monotonic_cst=directions, max_bins=int(self.max_bins), offset=offset,
        )  # fmt: skip
        settings = AdditiveSettings(
            interactions=read_pairs(self.interactions, schema, directions, offset),
            learning_rate=float(self.learning_rate),
            n_bags=int(self.n_bags),
            error_distribution=getattr(self, "error_distribution", "normal"),
            calibrate=self.calibration is not None,
        )
        with progress_bar(bool(self.verbose)) as report:
            model, terms = AdditiveFit(task, settings, target, train).run(report)
        quick = replace(settings, n_bags=min(settings.n_bags, 3), calibrate=False)
        refit = Refit(
            lambda rows: AdditiveFit(task, quick, target, rows).run(lambda *_: None)[0],
            may_average=False,
            is_free=directions == 0,
        )
        self._finish_fit(self._validate_in_time(model.with_summary(train), train, refit), terms)
        return self

    @lazy
    def apply(self, X: Any) -> Array:
        """Return each row's leaf in each term's tree, (n_rows, n_terms)."""
        return find_leaves(self._model, self._model.read(X), self.n_jobs)[:, :-1]

    @property
    def terms_(self) -> "dict[str, pd.DataFrame]":
        """Each term's table by its name, such as "age" or "age & sex", the largest term first.

        The index has the ranges or levels of the term's columns. `effect` is what the term adds to
        `intercept_`, on the scale of the link. `low` and `high` are its 90% band, and `cover` is
        the fraction of the training rows.
        """
        return term_tables(self._model, self._history.terms)

    @property
    def intercept_(self) -> Any:
        """The sum before any term is added, on the scale of the link: one, or one per output."""
        model = self._model
        return squeeze_outputs(model.output.factor * model.member.trees.baseline[None])[0]

    def _read_history(self, state: State, model: Model[HardTrees]) -> Terms:
        trees = model.member.trees
        terms = [Term.from_state(x, trees.n_levels, len(trees.baseline)) for x in state["terms"]]
        is_whole = trees.value.shape[1] == len(trees.baseline) and (trees.cover > 0).all()
        sizes = [2 * term.cover.size - 1 for term in terms]
        require(
            is_whole and np.array_equal(trees.tree_size, [*sizes, 1]), "its trees are not its terms"
        )
        return Terms(tuple(terms), int(state["n_sweeps"]), int(state["seed"]))


@public_estimator
class AdditiveRegressor(Regressor, AdditiveEstimator):
    """A sum of a curve for each column and a few pairs of columns, for numeric targets."""

    loss: str | LossFunction = "auto"
    alpha: float = 0.9
    power: float = 1.5
    error_distribution: str = "normal"
    exposure: str | int | None = None

    _takes_censored = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self._loss_class.positive_only
        return tags


@public_estimator
class AdditiveClassifier(Classifier, AdditiveEstimator):
    """A classifier whose log-odds are a sum of a curve for each column and a few pairs."""

    loss: str | LossFunction = "log_loss"

    @lazy
    def decision_function(self, X: Any) -> Array:
        """Return the raw scores: the log-odds of `classes_[1]`, or one logit for each class."""
        return squeeze_outputs(self._model.raw(X, self.n_jobs))
