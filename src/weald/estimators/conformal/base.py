"""The base class of the conformal estimators: fit copies on folds, and score the held-out rows."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from copy import deepcopy
from dataclasses import field, replace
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
from weald.estimators.base.common import WealdEstimator
from weald.estimators.base.estimator import Estimator
from weald.estimators.base.search_results import discard_search_results
from weald.estimators.conformal.parameters import CONFORMAL
from weald.estimators.conformal.quantile import is_bounded, score_weights
from weald.estimators.conformal.scores import CalibrationSet
from weald.estimators.parameters import check_parameters, domains_of, is_auto, with_parameters
from weald.estimators.wrapping.fitting import FitData, seeded
from weald.estimators.wrapping.pipelines import last_step, params_named, transformed, unfrozen
from weald.runtime.arrays import I64, Array, F64x2
from weald.runtime.progress import progress_bar
from weald.runtime.state import State, require
from weald.runtime.streams import root_seed, stream
from weald.runtime.warning import once, quietly
from weald.tables.holdout.user_folds import Fold
from weald.tables.reading.sources import is_dask
from weald.tables.targets.target import Target
from weald.tables.unseen import read_new_rows
from weald.tables.weights import weigh_classes

N_FOLDS = 10

_HELD_OUT_FRACTION, _USUAL_LEVEL = 0.25, 0.9


@with_parameters
class Conformal(WealdEstimator):
    """Wraps an estimator, and keeps fitted copies of it with their conformity scores."""

    estimator: Any = field(default=None, kw_only=False)
    method: str
    cv: Any = None

    _default: ClassVar[Any]
    _fitted_attributes = ("_calibration_set",)
    _specs = CONFORMAL
    if TYPE_CHECKING:  # At run time these would be fields, and so parameters.
        _calibration_set: CalibrationSet = field(init=False)
        _copies: list[Any] = field(init=False)  # The last predicts. Released pickles use this name.

    @once()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit copies of the estimator, and score them on the rows that they never saw.

        A frozen estimator is not refitted. All the rows then calibrate it, and must be new to it.

        Parameters
        ----------
        X, y : whatever the estimator takes
        sample_weight : one number per row, optional
            The weights apply to the fit and to the scores, so coverage is a fraction of the weight.
        groups : one label per row, optional
            Rows with the same label stay together in every hold-out, fold and resample, and
            the coverage then holds for a row of a new group.
        """
        check_parameters(self)
        if is_dask(X):
            return fit_on_cluster(self, Strategy.SINGLE_WORKER, X, y, sample_weight, groups)
        rows = FitData.read(X, y, sample_weight, groups, self._role == "classifier")
        rng = stream(root_seed(self.random_state))
        template = self._template(rng)
        if isinstance(template, FrozenEstimator):
            require(self.cv is None, "A frozen estimator is scored on all rows, so set cv=None.")
            check_is_fitted(fitted := unfrozen(template))
            target, kept, copies = self._frozen_target(fitted, rows), rows.row_numbers, [fitted]
            truth = target.observe(y, len(rows.y), kept).y[kept]
            rows = self._with_support(replace(rows, target=target, truth=truth), template)
            held_out = self._score(rows, copies, [np.arange(len(rows))], root_seed(rng))
        else:
            rows = self._with_support(rows, template)
            rows.clipped_truth(template)  # Warns of outliers, which a copy would number wrongly.
            copies, held_out = self._fit_copies(template, rows, rng)
        self._set_fit(copies, held_out if rows.weights is None else held_out.with_rounded_weights())
        discard_search_results(self)
        return self

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters. `n_jobs` also reaches the copies that are already fitted."""
        super().set_params(**parameters)
        if "n_jobs" in parameters and self._is_fitted:
            if self._copies[-1] is unfrozen(self.estimator):  # Never change the user's own.
                self._copies = deepcopy(self._copies)
            for copy in self._copies:
                copy.set_params(**dict.fromkeys(params_named(copy, "n_jobs"), self.n_jobs))
        return self

    @lazy
    def predict(self, X: Any) -> Any:
        """Return the predictions of `estimator_`."""
        return self.estimator_.predict(X)

    @property
    def estimator_(self) -> Any:
        """The fitted estimator that predicts.

        With a single split it was fitted to the training part, and otherwise to all the rows.
        """
        self._require_fit()
        return self._copies[-1]

    @property
    def n_calibration_rows_(self) -> int:
        """The number of held-out rows that have a conformity score."""
        self._require_fit()
        return len(self._calibration_set.scores)

    @property
    def n_features_in_(self) -> Any:
        """The number of columns seen in `fit`."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """The names of the columns seen in `fit`. It exists only if all the names were strings."""
        return self.estimator_.feature_names_in_

    @property
    def _target(self) -> Target:
        self._require_fit()
        return self._calibration_set.target

    @abstractmethod
    def _score_rows(self, rows: FitData, held: I64, copy: Any, final: Any, seed: int) -> Array:
        """Return the conformity scores of the rows `held`, which `copy` never saw.

        `final` is the copy that will predict, and `seed` decides any random draws.
        """

    def _scores_shape(self, held_out: CalibrationSet) -> tuple[int, ...]:
        """Return the shape of one row's scores."""
        return ()

    @abstractmethod
    def _frozen_target(self, fitted: Any, rows: FitData) -> Target:
        """Return the `Target` that reads y for a frozen estimator. Raise if the method refits."""

    def _with_support(self, rows: FitData, template: Any) -> FitData:
        """Check a regressor's targets, and return the rows with a `Target` that has its support."""
        return rows

    def _template(self, rng: np.random.Generator) -> Any:
        """Clone the estimator, with the parameters set here, and a seed if it lacks one."""
        template = self._default() if self.estimator is None else clone(self.estimator)
        given: dict[str, Any] = {} if self.calibration else {"calibration": None}
        for name in "categorical_features", "class_weight":
            if getattr(self, name, None) is not None:
                given[name] = getattr(self, name)
        for name in "text_features", "time":
            if not is_auto(getattr(self, name)):
                given[name] = getattr(self, name)
        prefix, last = last_step(template)
        known = {} if isinstance(template, FrozenEstimator) else template.get_params()
        for name in given:
            require(prefix + name in known, f"A {type(last).__name__} cannot be given {name}.")
        if self.n_jobs is not None and prefix + "n_jobs" in known:
            given["n_jobs"] = self.n_jobs
        if isinstance(template, FrozenEstimator):
            return template
        return seeded(template, rng).set_params(**{prefix + name: x for name, x in given.items()})

    def _fit_copies(
        self, template: Any, rows: FitData, rng: np.random.Generator
    ) -> tuple[list[Any], CalibrationSet]:
        """Return a copy per fold, plus one of all rows if there are several, and the scores."""
        folds = self._folds(rows, rng)
        held = np.concatenate([fold.held for fold in folds])
        require(
            len(np.unique(held)) == len(held),
            "cv holds some rows out more than once, and the guarantee lets each count only once. "
            "Use folds that do not overlap.",
        )
        all_rows = [np.arange(len(rows))] * (len(folds) > 1)
        copies = self._fit_each(template, rows, [fold.train for fold in folds] + all_rows)
        with quietly():
            held_out = self._score(rows, copies, [x.held for x in folds], root_seed(rng))
        return copies, held_out

    def _folds(self, rows: FitData, rng: np.random.Generator) -> list[Fold]:
        """Return the folds: by default one quarter, or ten folds if groups or weights need it."""
        if self.cv is not None:
            return rows.folds(self.cv, rng)
        (fold,) = rows.folds(_HELD_OUT_FRACTION, rng)
        weightings = self._weightings(rows, fold.held).T
        if all(is_bounded(x, _USUAL_LEVEL) or (x == 1).all() for x in weightings):
            return [fold]
        return rows.folds(N_FOLDS, rng)

    def _weightings(self, rows: FitData, held: I64) -> F64x2:
        """Return the scores' weights: a column without `class_weight`, and one with it if set."""
        each = [rows.weights]
        if (class_weight := getattr(self, "class_weight", None)) is not None:
            each.append(weigh_classes(class_weight, rows.target, rows.truth, rows.weights))
        groups = np.arange(len(rows)) if rows.groups is None else rows.groups
        return np.column_stack([score_weights(weights, groups, held) for weights in each])

    def _fit_each(self, template: Any, rows: FitData, samples: list[I64]) -> list[Any]:
        """Fit a copy to each sample, in parallel on one thread each, then restore its `n_jobs`."""
        n_threads, copies = min(self._n_threads, len(samples)), []
        own = params_named(template, "n_jobs")
        if n_threads > 1:
            template = clone(template).set_params(**dict.fromkeys(own, 1))
        run, config = Parallel(n_threads, prefer="threads", return_as="generator"), get_config()

        def fit(sample: I64) -> Any:
            # Both contexts are per thread. Only the copy that predicts may warn about the table.
            with config_context(**config), nullcontext() if sample is samples[-1] else quietly():
                return rows.fit(template, sample)

        with progress_bar(bool(self.verbose)) as report:
            for copy in run([delayed(copy_context().run)(fit, sample) for sample in samples]):
                copies.append(copy.set_params(**own))
                report("Fitting copies", len(copies), len(samples), "")
        return copies

    def _score(
        self, rows: FitData, copies: list[Any], held: list[I64], seed: int
    ) -> CalibrationSet:
        """Return the calibration set in which `copies[k]` scores the rows `held[k]`."""
        pairs = zip(held, copies, strict=False)
        scores = np.concatenate([self._score_rows(rows, *pair, copies[-1], seed) for pair in pairs])
        scored_by = np.arange(len(held)).repeat(list(map(len, held)))
        weights = self._weightings(rows, np.concatenate(held))
        result = CalibrationSet(self.method, rows.target, scored_by, scores, weights)
        return result._replace(seed=seed) if self.method == "aps" else result

    def _set_fit(self, copies: list[Any], held_out: CalibrationSet) -> None:
        """Keep the copies and scores, sorted so that neither order reveals the rows' order."""
        held_out = held_out.sorted()
        if held_out.scored_by.ndim == 1:
            order = list(dict.fromkeys([*held_out.scored_by.tolist(), *range(len(copies))]))
            copies = [copies[k] for k in order]
            held_out = held_out._replace(scored_by=np.argsort(order)[held_out.scored_by])
        self._copies, self._calibration_set = copies, held_out

    def _warning_once(self, X: Any) -> AbstractContextManager[None]:
        """Warn of unseen values in X, and return a context in which no copy repeats the warning."""
        last = last_step(self.estimator_)[1]
        if not isinstance(last, Estimator):
            return once()
        read_new_rows(last.model_.schema, transformed(self.estimator_, X))
        return quietly()

    def _map_copies(self, predict: Callable[[Any], Array]) -> Array:
        """Call `predict` on each copy that has held-out rows, and stack along a last axis."""
        copies = self._copies[: self._calibration_set.scored_by.max() + 1]
        return np.stack(list(map(predict, copies)), axis=-1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self._default() if self.estimator is None else unfrozen(self.estimator))
        tags.input_tags = inner.input_tags
        tags.target_tags.multi_output = inner.target_tags.multi_output and self._role == "regressor"
        return tags

    def _wrapped(self) -> list[Any]:
        return self._copies

    def _set_wrapped(self, wrapped: list[Any]) -> None:
        self._copies = wrapped

    def _fitted_state(self) -> State:
        return {"record": self._calibration_set.to_state()}

    def _restore_fit(self, state: State) -> None:
        held_out = CalibrationSet.from_state(state["record"], len(self._copies))
        require(domains_of(self)["method"].accepts(held_out.method), "its method is unknown")
        fits = held_out.target.classifies == (self._role == "classifier")
        fits &= held_out.scores.shape[1:] == self._scores_shape(held_out)
        require(fits, "its scores do not fit its method")
        self._set_fit(self._copies, held_out)
