"""What conformal regressors and classifiers share: splitting, fitting copies, and their state."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from joblib import Parallel, delayed
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from weald.cluster.dispatch import fit_on_cluster, lazy
from weald.cluster.strategy import Strategy
from weald.estimators.base.estimator import Estimator
from weald.estimators.base.persistence import PersistentEstimator
from weald.estimators.base.search_results import pop_trials
from weald.estimators.conformal.quantile import is_bounded, score_weights
from weald.estimators.conformal.scores import Record
from weald.estimators.parameters import Auto, check_parameters
from weald.estimators.wrapping.fitting import FitData, seeded
from weald.estimators.wrapping.pipelines import last_step, transformed, unfrozen
from weald.runtime.arrays import I64, Array, F64x2
from weald.runtime.progress import progress_bar
from weald.runtime.state import State, require
from weald.runtime.streams import RandomState, root_seed, stream
from weald.runtime.threads import count_threads
from weald.runtime.warning import once, quietly
from weald.tables.holdout.user_folds import Fold
from weald.tables.reading.sources import is_dask
from weald.tables.targets import Target
from weald.tables.unseen import read_new_rows
from weald.tables.weights import weigh_classes

HELD_OUT_SHARE, N_FOLDS = 0.25, 10

_USUAL_LEVEL = 0.9


@dataclass(kw_only=True, eq=False, repr=False)
class Conformal(PersistentEstimator):
    estimator: Any = field(default=None, kw_only=False)
    method: str
    cv: Any = None
    categorical_features: Sequence[Any] | Array | str | None = None
    calibration: Auto | None = "auto"
    random_state: RandomState = None
    n_jobs: int | None = None
    verbose: bool | int = False

    _default: ClassVar[Any]
    _fitted_attributes = ("_record",)
    if TYPE_CHECKING:  # At run time these would be fields, and so parameters.
        _record: Record = field(init=False)
        _copies: list[Any] = field(init=False)  # The last is the one that predicts.

    @once()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit copies of the estimator, and score them on the rows that they never saw.

        A frozen estimator is not fitted again: all the rows, which must be new to it, score it.

        Parameters
        ----------
        X, y : whatever the estimator takes
        sample_weight : one number per row, optional
            It weighs the fit and the scores, so coverage is then a share of the weight.
        groups : one label per row, optional
            Rows with the same label stay together in every hold-out, fold and resample, and
            coverage is then that of a row of a new group.
        """
        check_parameters(self)
        if is_dask(X):
            return fit_on_cluster(self, Strategy.SINGLE_WORKER, X, y, sample_weight, groups)
        target, rows = FitData.read(X, y, sample_weight, groups, self._role == "classifier")
        rng = stream(root_seed(self.random_state))
        template = self._template(rng)
        if isinstance(template, FrozenEstimator):
            require(self.cv is None, "A frozen estimator is scored on all rows, so set cv=None.")
            check_is_fitted(fitted := unfrozen(template))
            target, copies = self._frozen_target(fitted, target), [fitted]
            rows = replace(
                rows, truth=target.read(y, len(rows.y), rows.row_numbers)[rows.row_numbers]
            )
            record = self._score(target, rows, copies, [np.arange(len(rows))], root_seed(rng))
        else:
            rows.clipped_truth(template)  # Warns of outliers, which a copy would number wrongly.
            copies, record = self._fit_copies(template, target, rows, groups, rng)
        self._keep(copies, record if rows.weights is None else record.with_rounded_weights())
        pop_trials(self)
        return self

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters. `n_jobs` also reaches the copies that are already fitted."""
        super().set_params(**parameters)
        if "n_jobs" in parameters and self._is_fitted:
            if self._copies[-1] is unfrozen(self.estimator):  # The user's own stays as it is.
                self._copies = deepcopy(self._copies)
            for copy in self._copies:
                copy.set_params(**dict.fromkeys(_thread_settings(copy), self.n_jobs))
        return self

    @lazy
    def predict(self, X: Any) -> Any:
        """Return the predictions of `estimator_`."""
        return self.estimator_.predict(X)

    @property
    def estimator_(self) -> Any:
        """The estimator that predicts: that of a single split, or else one fitted to all rows."""
        self._require_fit()
        return self._copies[-1]

    @property
    def n_calibration_rows_(self) -> int:
        """The number of held-out scores."""
        self._require_fit()
        return len(self._record.scores)

    @property
    def n_features_in_(self) -> Any:
        """The number of columns in training."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """The names of the columns in training, if they all were text."""
        return self.estimator_.feature_names_in_

    @property
    def _target(self) -> Target:
        return self._record.target

    @abstractmethod
    def _score(
        self, target: Target, rows: FitData, copies: list[Any], held: list[I64], seed: int
    ) -> Record:
        """Return the conformity scores of the rows that each of the first copies never saw."""

    def _scores_shape(self, record: Record) -> tuple[int, ...]:
        """Return that of one row's."""
        return ()

    @abstractmethod
    def _frozen_target(self, fitted: Any, found: Target) -> Target:
        """Return the target by which to read y for a fitted estimator, or refuse that."""

    def _template(self, rng: np.random.Generator) -> Any:
        """Hand on the parameters that were set here, and a seed if the estimator has none."""
        template = self._default() if self.estimator is None else clone(self.estimator)
        given: dict[str, Any] = {} if self.calibration else {"calibration": None}
        for name in "categorical_features", "class_weight":
            if getattr(self, name, None) is not None:
                given[name] = getattr(self, name)
        is_frozen = isinstance(template, FrozenEstimator)
        prefix, last = last_step(template)
        known = {} if is_frozen else template.get_params()
        for name in given:
            require(prefix + name in known, f"A {type(last).__name__} cannot be given {name}.")
        if self.n_jobs is not None and prefix + "n_jobs" in known:
            given["n_jobs"] = self.n_jobs
        if is_frozen:
            return template
        return seeded(template, rng).set_params(**{prefix + name: x for name, x in given.items()})

    def _fit_copies(
        self, template: Any, target: Target, rows: FitData, groups: Any, rng: np.random.Generator
    ) -> tuple[list[Any], Record]:
        folds = self._folds(target, rows, groups, rng)
        held = np.concatenate([fold.held for fold in folds])
        require(
            len(np.unique(held)) == len(held),
            "cv holds some rows out more than once, and the guarantee lets each count only once. "
            "Use folds that do not overlap.",
        )
        everyone = [np.arange(len(rows))] * (len(folds) > 1)
        copies = self._fit_each(template, rows, [fold.train for fold in folds] + everyone)
        with quietly():
            record = self._score(target, rows, copies, [x.held for x in folds], root_seed(rng))
        return copies, record

    def _folds(
        self, target: Target, rows: FitData, groups: Any, rng: np.random.Generator
    ) -> list[Fold]:
        """By default hold out a quarter, unless groups or weights make it count for too little."""
        if self.cv is not None:
            return rows.folds(self.cv, groups, rng)
        (fold,) = rows.folds(HELD_OUT_SHARE, groups, rng)
        weightings = self._weightings(target, rows, fold.held).T
        if all(is_bounded(x, _USUAL_LEVEL) or (x == 1).all() for x in weightings):
            return [fold]
        return rows.folds(N_FOLDS, groups, rng)

    def _weightings(self, target: Target, rows: FitData, held: I64) -> F64x2:
        """Return the `Record`'s weights. Coverage must hold with `class_weight` and without."""
        each = [rows.weights]
        if (class_weight := getattr(self, "class_weight", None)) is not None:
            each.append(weigh_classes(class_weight, target, rows.truth, rows.weights))
        groups = np.arange(len(rows)) if rows.groups is None else rows.groups
        return np.column_stack([score_weights(weights, groups, held) for weights in each])

    def _fit_each(self, template: Any, rows: FitData, samples: list[I64]) -> list[Any]:
        """Copies are fitted side by side, on a thread each, and get their own `n_jobs` back."""
        n_threads, copies = min(count_threads(self.n_jobs), len(samples)), []
        own = _thread_settings(template)
        if n_threads > 1:
            template = clone(template).set_params(**dict.fromkeys(own, 1))
        run, config = Parallel(n_threads, prefer="threads", return_as="generator"), get_config()

        def fit(sample: I64) -> Any:
            # Each thread has its own of both. Only the copy that predicts speaks of the table.
            with config_context(**config), nullcontext() if sample is samples[-1] else quietly():
                return rows.fit(template, sample)

        with progress_bar(bool(self.verbose)) as report:
            for copy in run([delayed(copy_context().run)(fit, sample) for sample in samples]):
                copies.append(copy.set_params(**own))
                report("Fitting copies", len(copies), len(samples), "")
        return copies

    def _record_of(
        self, target: Target, rows: FitData, held: list[I64], scores: list[Array]
    ) -> Record:
        judges = np.arange(len(held)).repeat(list(map(len, held)))
        weights = self._weightings(target, rows, np.concatenate(held))
        return Record(self.method, target, judges, np.concatenate(scores), weights)

    def _keep(self, copies: list[Any], record: Record) -> None:
        """Order the copies by their scores too: the jackknife's come in the table's order."""
        record = record.sorted()
        if record.judges.ndim == 1:
            order = list(dict.fromkeys([*record.judges.tolist(), *range(len(copies))]))
            copies = [copies[k] for k in order]
            record = record._replace(judges=np.argsort(order)[record.judges])
        self._copies, self._record = copies, record

    def _asking_copies(self, X: Any) -> AbstractContextManager[None]:
        """Warn of what is new to `estimator_`, and return a block in which no copy does."""
        last = last_step(self.estimator_)[1]
        if not isinstance(last, Estimator):
            return once()
        read_new_rows(last.model_.schema, transformed(self.estimator_, X))
        return quietly()

    def _judges(self, ask: Callable[[Any], Array]) -> Array:
        """Stack what each copy with held-out rows answers, along a last axis."""
        return np.stack([ask(x) for x in self._copies[: self._record.judges.max() + 1]], axis=-1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self._default() if self.estimator is None else unfrozen(self.estimator))
        tags.input_tags = inner.input_tags
        tags.target_tags.multi_output = inner.target_tags.multi_output and self._role == "regressor"
        return tags

    def _wrapped(self) -> list[Any]:
        return self._copies

    def _unwrap(self, wrapped: list[Any]) -> None:
        self._copies = wrapped

    def _fitted_state(self) -> State:
        return {"record": self._record.to_state()}

    def _restore_fit(self, state: State) -> None:
        record = Record.from_state(state["record"], len(self._copies))
        require(self._specs["method"][0].accepts(record.method), "its method is unknown")
        fits = record.target.classifies == (self._role == "classifier")
        require(
            fits and record.scores.shape[1:] == self._scores_shape(record), "its scores are amiss"
        )
        self._keep(self._copies, record)


def _thread_settings(estimator: Any) -> dict[str, Any]:
    return {k: v for k, v in estimator.get_params().items() if k.split("__")[-1] == "n_jobs"}
