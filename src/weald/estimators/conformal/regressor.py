"""The public conformal regressor, which gives prediction intervals with guaranteed coverage."""

from typing import Any

import numpy as np

from weald.cluster.dispatch import lazy
from weald.estimators.base.estimator import Estimator
from weald.estimators.base.prediction import ScoredByR2, squeeze_outputs
from weald.estimators.boosting import GradientBoostingRegressor
from weald.estimators.conformal import bootstrap
from weald.estimators.conformal.bands import TAILS, Band, band_of, for_quantiles
from weald.estimators.conformal.base import N_FOLDS, Conformal
from weald.estimators.conformal.quantile import conformal_quantile, warn_if_unbounded
from weald.estimators.conformal.scores import CalibrationSet
from weald.estimators.parameters import public_estimator
from weald.estimators.parameters.domains import FRACTION, one_of
from weald.estimators.wrapping.fitting import FitData
from weald.estimators.wrapping.pipelines import last_step
from weald.runtime.arrays import I64, Array, F64x2, F64x3
from weald.runtime.state import require
from weald.runtime.threads import blocks, parallel_map
from weald.runtime.warning import quietly
from weald.tables.holdout.user_folds import Fold, is_count
from weald.tables.targets.target import Target

MAX_JACKKNIFE_FITS = 5000

_RESAMPLES = 30
_BLOCK_VALUES = 2**21


@public_estimator
class ConformalRegressor(ScoredByR2, Conformal):
    """Prediction intervals with guaranteed coverage, around any regressor."""

    method: str = "split"

    _role = "regressor"
    _default = GradientBoostingRegressor

    @lazy
    def predict_interval(
        self, X: Any, level: float = 0.9, side: str = "both"
    ) -> tuple[Array, Array]:
        """Return lower and upper bounds that contain each output with probability `level`.

        With `side="lower"` the upper bound is infinite, and with `side="upper"` the lower bound is.
        """
        self._require_fit()
        FRACTION.check(level=level)
        one_of("both", "lower", "upper").check(side=side)
        held_out, tail = self._calibration_set, (1 - level) / (2 if side == "both" else 1)
        warn_if_unbounded(held_out.weights, level, "the interval is infinite")
        t = int(np.abs(np.log(TAILS / tail)).argmin()) if held_out.method == "cqr" else 0
        below, above = np.moveaxis(held_out.scores[:, :, :, t], 0, -1)
        if side == "both":
            below = above = np.maximum(below, above)
        with self._warning_once(X):
            band = self._band(X, t)
        lower, upper = np.full((2, *band.lower.shape[:2]), np.inf)
        if side != "upper":
            lower = self._widened(-band.lower, band.unit, below, level)
        if side != "lower":
            upper = self._widened(band.upper, band.unit, above, level)
        crossed = -lower > upper  # Quantiles that were narrowed past each other.
        lower[crossed] = (lower[crossed] - upper[crossed]) / 2
        upper[crossed] = -lower[crossed]
        return squeeze_outputs(-lower), squeeze_outputs(upper)

    def _band(self, X: Any, t: int) -> Band:
        """Return the band of each copy or member for the tail `TAILS[t]`, along the last axis."""
        method = self._calibration_set.method
        if method == "oob":
            means = bootstrap.members_predictions(self._copies, X)
            return Band(means, means, np.ones_like(means))
        tails = TAILS[t : t + 1]
        return Band(*self._map_copies(lambda x: np.array(band_of(method, x, X, tails))[..., 0]))

    def _widened(self, edges: F64x3, units: F64x3, scores: F64x2, level: float) -> F64x2:
        """Return the conformal upper bound beyond these edges, (n_rows, n_outputs).

        Each held-out row gives a candidate: its score, added to the edge that is predicted by the
        copy or members that never saw it. The bound is the conformal quantile of the candidates.
        """
        scored_by, weights = self._calibration_set.scored_by, self._calibration_set.weights[:, 0]
        if scored_by.ndim == 1 and not scored_by.any():
            margin = conformal_quantile(scores, weights, level)
            return np.asarray(edges[:, :, 0] + units[:, :, 0] * margin)
        averaging = (scored_by / scored_by.sum(axis=-1, keepdims=True)).T

        def bound(rows: slice) -> Array:
            if scored_by.ndim == 1:
                candidates = edges[rows][..., scored_by] + units[rows][..., scored_by] * scores
            else:
                candidates = np.tensordot(edges[rows], averaging, 1) + scores
            return conformal_quantile(candidates, weights, level)

        parts = blocks(len(edges), max(_BLOCK_VALUES // scores.size, 1)) or [slice(0, 0)]
        return np.concatenate(parallel_map(bound, parts, self._n_threads))

    def _score_rows(self, rows: FitData, held: I64, copy: Any, final: Any, seed: int) -> Array:
        """Return how far each target lies below and above the band, (n, 2, n_outputs, n_tails)."""
        lower, upper, unit = band_of(self.method, copy, rows.inputs(held), TAILS)
        y, d = rows.truth[held, :, None], lower.shape[1]
        require(y.shape[1] == d, f"y has {y.shape[1]} output(s), and the estimator predicts {d}.")
        with np.errstate(over="ignore"):
            return np.stack([(lower - y) / unit, (y - upper) / unit], axis=1)

    def _scores_shape(self, held_out: CalibrationSet) -> tuple[int, ...]:
        return 2, held_out.target.n_outputs, len(TAILS) if held_out.method == "cqr" else 1

    def _frozen_target(self, fitted: Any, rows: FitData) -> Target:
        require(
            self.method in ("split", "cqr"),
            f"method={self.method!r} refits the estimator, so it cannot be frozen. Use 'split' "
            "or 'cqr', or pass it unfitted.",
        )
        last = last_step(fitted)[1]
        return last.model_.target if isinstance(last, Estimator) else rows.target

    def _folds(self, rows: FitData, rng: np.random.Generator) -> list[Fold]:
        if self.method == "cv+" and self.cv is None:
            return rows.folds(N_FOLDS, rng)
        if self.method != "jackknife+":
            return super()._folds(rows, rng)
        require(self.cv is None, "'jackknife+' leaves out each row or group in turn; set cv=None.")
        units = np.arange(len(rows)) if rows.groups is None else rows.groups
        labels = np.unique(units)
        require(
            1 < len(labels) <= MAX_JACKKNIFE_FITS,
            f"'jackknife+' fits a copy for each of 2 to {MAX_JACKKNIFE_FITS:,} rows or groups, "
            f"and there are {len(labels):,} sample(s). Use 'cv+'.",
        )
        return [Fold.of(units == label) for label in labels]

    def _fit_copies(
        self, template: Any, rows: FitData, rng: np.random.Generator
    ) -> tuple[list[Any], CalibrationSet]:
        if self.method != "oob":
            template = for_quantiles(template) if self.method == "cqr" else template
            return super()._fit_copies(template, rows, rng)
        require(self.cv is None or is_count(self.cv), "For 'oob', cv is a number of resamples.")
        all_rows, rng = np.arange(len(rows)), bootstrap.data_dependent_stream(rows, rng)
        if self.cv is None and bootstrap.is_bagged(template, rows):
            order = all_rows if template.oob_score else rng.permutation(all_rows)
            copies = self._fit_each(template, rows, [order])
            samples = [order[sample] for sample in copies[0].estimators_samples_]
        else:
            samples = bootstrap.resample(rows, self.cv or _RESAMPLES, rng)
            copies = self._fit_each(template, rows, [*samples, all_rows])
        unseen = bootstrap.left_out(samples, len(rows))
        held = np.flatnonzero(unseen.any(axis=1))
        require(len(held), f"No row of {len(rows)} sample(s) was left out of any resample.")
        with quietly():
            unseen, each = unseen[held], bootstrap.members_predictions(copies, rows.inputs(held))
        means = (each * unseen[:, None]).sum(axis=2) / unseen.sum(axis=1)[:, None]
        errors = rows.truth[held] - means
        weights = self._weightings(rows, held)
        scores = np.stack([-errors, errors], axis=1)[..., None]
        return copies, CalibrationSet(self.method, rows.target, unseen, scores, weights)
