"""The public estimator that boosts several quantiles of the target in one model."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np

from weald.cluster.dispatch import lazy
from weald.estimators.base.prediction import squeeze_outputs
from weald.estimators.boosting import RegressionBooster
from weald.estimators.parameters import public_estimator
from weald.estimators.parameters.boosting import BOOSTING
from weald.estimators.parameters.domains import (
    AUTO,
    FRACTION,
    NONE,
    SEQUENCE,
    Domain,
    ParameterSpecs,
)
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.models.noise.quantiles import QuantileNoise
from weald.models.uncertainty import added_covariances
from weald.runtime.arrays import F64, Array
from weald.runtime.state import State, require
from weald.tables.targets.target import Target
from weald.training.boosting.history import History
from weald.training.boosting.losses.robust import MultiQuantile

_ALWAYS_FITTED = (0.16, 0.5, 0.84)  # A normal distribution's median, and one sigma either side.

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
        "'auto' shifts each quantile until the right fraction of any held-out rows lies below it, "
        "and widens the quantiles far from the training data.",
    ),
}


@public_estimator
class QuantileBoostingRegressor(RegressionBooster):
    """Gradient-boosted trees for many quantiles at once, which never cross.

    `predict` gives the median, and `return_std` half the gap from the 0.16 to the 0.84 quantile.
    The quantiles keep to the support, while `predict` is the plain sum of the trees. With a single
    output, they move apart far from the training data.
    """

    quantiles: Sequence[float] | Array = field(default=_ALWAYS_FITTED, kw_only=False)

    _specs = _QUANTILE_BOOSTING
    _loss_class = MultiQuantile

    @lazy
    def predict_quantiles(self, X: Any) -> Array:
        """Return the quantiles at the levels in `quantiles`: (n_rows, n_quantiles[, n_outputs])."""
        model = self._model
        values = model.target.real_support.nearest(self._quantiles_at(model, X, self.quantiles))
        return values[:, :, 0] if values.shape[2] == 1 else values

    def _predict(self, model: Model, X: Any, return_std: bool, return_components: bool) -> Any:
        if return_components or not return_std:
            return super()._predict(model, X, return_std, return_components)
        lower, median, upper = self._quantiles_at(model, X, _ALWAYS_FITTED).swapaxes(0, 1)
        lower, upper = map(model.target.real_support.nearest, (lower, upper))
        return squeeze_outputs(median), squeeze_outputs(upper / 2 - lower / 2)

    def _quantiles_at(self, model: Model, X: Any, levels: Any) -> Array:
        """Return the quantiles at some of the fitted levels, (n_rows, n_levels, n_outputs)."""
        assert model.output.levels is not None
        wanted = _rounded(levels)
        are_fitted = np.isin(wanted, model.output.levels).all()
        require(are_fitted, "quantiles has changed since the fit; refit, or set it back.")
        features = model.read(X)
        values = model.output.quantiles(model.predict_raw(features, self.n_jobs))
        given = self.monotonic_cst
        is_monotone = np.any(list(given.values()) if isinstance(given, dict) else given)
        if isinstance(model.noise, QuantileNoise) and not is_monotone:
            variances = added_covariances(model, features)
            values = model.noise.widen(values, variances)
        return values[:, np.searchsorted(model.output.levels, wanted)]

    def _make_loss(self, target: Target) -> MultiQuantile:
        return MultiQuantile(target.n_outputs, np.union1d(_rounded(self.quantiles), _ALWAYS_FITTED))

    def _read_history(self, state: State, model: Model[HardTrees]) -> History:
        require(model.output.levels is not None, "it has no quantiles")
        return super()._read_history(state, model)


def _rounded(levels: Any) -> F64:
    """Round levels, so that 0.16 and 1 - 0.84 are the same level."""
    return np.asarray(np.array(levels, np.float64).round(7).clip(1e-7, 1 - 1e-7))
