"""`QuantileBoostingRegressor`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from weald.cluster.dispatch import lazy
from weald.estimators.base.prediction import squeeze_outputs
from weald.estimators.boosting import RegressionBooster
from weald.estimators.parameters import documented
from weald.estimators.parameters.boosting import BOOSTING
from weald.estimators.parameters.domains import (
    AUTO,
    FRACTION,
    NONE,
    SEQUENCE,
    Domain,
    ParameterSpecs,
)
from weald.models.model import Model
from weald.models.noise.quantiles import QuantileNoise
from weald.runtime.arrays import F64, Array
from weald.runtime.state import State, require
from weald.tables.targets import Target
from weald.training.boosting.losses.robust import MultiQuantile

_ALWAYS = (0.16, 0.5, 0.84)  # The median, and a normal's mean less and plus its deviation.

_QUANTILE_BOOSTING: ParameterSpecs = BOOSTING | {
    "quantiles": (
        Domain(
            "a list of numbers in (0, 1)",
            lambda x: SEQUENCE.accepts(x) and len(x) and all(map(FRACTION.accepts, x)),
        ),
        "The levels that `predict_quantiles` returns, in this order. 0.16, 0.5 and 0.84 are "
        "fitted in any case, for `predict` and `return_std`.",
    ),
    "calibration": (
        AUTO | NONE,
        "'auto' moves each quantile by a constant, until its share of any held-out rows is below, "
        "and widens the quantiles off the data.",
    ),
}


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class QuantileBoostingRegressor(RegressionBooster):
    """Gradient-boosted trees for many quantiles at once, which never cross.

    `predict` gives the median, and `return_std` half the gap from the 0.16 to the 0.84 quantile.
    Off the training data, one output's quantiles move apart.
    """

    quantiles: Sequence[float] | Array = field(default=_ALWAYS, kw_only=False)

    _specs = _QUANTILE_BOOSTING
    _loss_class = MultiQuantile

    @lazy
    def predict_quantiles(self, X: Any) -> Array:
        """Return (n_rows, n_quantiles), and a last axis if there are several outputs."""
        found = self._at(self._model, X, self.quantiles)
        return found[:, :, 0] if found.shape[2] == 1 else found

    def _predict(self, model: Model, X: Any, return_std: bool, return_components: bool) -> Any:
        if return_components or not return_std:
            return super()._predict(model, X, return_std, return_components)
        lower, median, upper = self._at(model, X, _ALWAYS).swapaxes(0, 1)
        return squeeze_outputs(median), squeeze_outputs(upper / 2 - lower / 2)

    def _at(self, model: Model, X: Any, levels: Any) -> Array:
        assert model.output.levels is not None
        wanted = _rounded(levels)
        require(
            np.isin(wanted, model.output.levels).all(),
            "quantiles has changed since the fit; refit.",
        )
        features = model.read(X)
        found = model.output.quantiles(model.predict_raw(features, self.n_jobs))
        given = self.monotonic_cst
        is_monotone = np.any(list(given.values()) if isinstance(given, dict) else given)
        if isinstance(model.noise, QuantileNoise) and not is_monotone:
            variances = model.noise.extra_covariances(model.summary, features.table)
            found = model.noise.widen(found, variances)
        return found[:, np.searchsorted(model.output.levels, wanted)]

    def _make_loss(self, target: Target) -> MultiQuantile:
        return MultiQuantile(target.n_outputs, np.union1d(_rounded(self.quantiles), _ALWAYS))

    def _history_from_state(self, state: State) -> None:
        require(self.model_.output.levels is not None, "it has no quantiles")
        super()._history_from_state(state)


def _rounded(levels: Any) -> F64:
    """Let 0.16 be one level, however it was computed."""
    return np.asarray(np.array(levels, np.float64).round(7).clip(1e-7, 1 - 1e-7))
