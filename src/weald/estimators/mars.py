"""The public MARS estimator: multivariate adaptive regression splines."""

from functools import partial
from typing import Any, Self

import numpy as np

from weald.cluster.dispatch import fit_on_cluster, lazy
from weald.cluster.strategy import Strategy
from weald.estimators.base.estimator import Estimator
from weald.estimators.base.prediction import Regressor
from weald.estimators.parameters import Auto, check_parameters, public_estimator
from weald.estimators.parameters.common import COMMON
from weald.estimators.parameters.domains import AUTO, ParameterSpecs, integers
from weald.models.model import Model
from weald.models.splines import Splines
from weald.runtime.arrays import Array
from weald.runtime.progress import progress_bar
from weald.runtime.state import State
from weald.runtime.streams import root_seed
from weald.tables.examples import Examples
from weald.tables.reading.sources import is_dask
from weald.training.calibration.calibrate import calibrate
from weald.training.held_out import HeldOut
from weald.training.mars.fitting import MarsSettings, fit, fit_like
from weald.training.time.validation import Refit

_MARS: ParameterSpecs = COMMON | {
    "max_terms": (
        AUTO | integers(1, 200),
        "The maximum number of terms in an output's equation, with its constant. Fewer are kept if "
        "generalised cross-validation prefers. 'auto' is 30 to 60, by the size of the table.",
    ),
    "max_degree": (integers(1, 5), "The most hinges in a product. With 1, the model is additive."),
}


@public_estimator
class MARSRegressor(Regressor, Estimator[None, Splines]):
    """An equation of hinges, such as max(0, x - 3), and their products, for numeric targets."""

    max_terms: int | Auto = "auto"
    max_degree: int = 2

    _specs = _MARS
    _member_type = Splines

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model, and return the estimator. `weald.export_text` then prints its equation.

        The arguments are those of a forest's `fit`.
        """
        check_parameters(self)
        if is_dask(X):
            return fit_on_cluster(self, Strategy.SINGLE_WORKER, X, y, sample_weight, groups)
        schema, target, train = self._read_training(X, y, sample_weight, groups)
        settings = MarsSettings(
            schema=schema,
            target=target,
            max_terms=self._explicit_params().get("max_terms"),
            max_degree=int(self.max_degree),
            calibrate=self.calibration is not None,
            seed=root_seed(self.random_state),
            n_threads=self._n_threads,
        )
        with progress_bar(bool(self.verbose)) as report:
            model = fit(train, settings, report)
            refit = Refit(partial(fit_like, model, settings, report), may_average=False)
            self._finish_fit(self._validate_in_time(model, train, refit), None)
        return self

    @lazy
    def apply(self, X: Any) -> Array:
        """Return the value of each term but the constant, (n_rows, n_terms_ - 1)."""
        return np.asarray(self._model.member.terms(self._model.read(X).block(slice(None))))

    @property
    def n_terms_(self) -> int:
        """The number of terms, with the constant. Several outputs may share a term."""
        return len(self._model.member.coefficients)

    def _calibrate(self, rows: Examples) -> None:
        settings = self._calibration_settings(seed=root_seed(self.random_state))
        self.model_ = calibrate(self.model_, [HeldOut.sampled(self.model_, rows)], settings)

    def _read_history(self, state: State, model: Model[Splines]) -> None:
        return None
