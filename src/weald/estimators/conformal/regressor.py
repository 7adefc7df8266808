"""The public conformal regressor, which gives prediction intervals with guaranteed coverage."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from weald.cluster.dispatch import lazy
from weald.estimators.base.estimator import Estimator, refuse_censored
from weald.estimators.base.prediction import ScoredByR2, squeeze_outputs
from weald.estimators.boosting import GradientBoostingRegressor
from weald.estimators.conformal import bootstrap
from weald.estimators.conformal.bands import TAILS, Band, band_of, for_quantiles
from weald.estimators.conformal.base import N_FOLDS, Conformal
from weald.estimators.conformal.quantile import conformal_quantile, warn_if_unbounded
from weald.estimators.conformal.scores import CalibrationSet
from weald.estimators.parameters import is_auto, public_estimator
from weald.estimators.parameters.domains import FRACTION, one_of
from weald.estimators.wrapping.fitting import FitData
from weald.estimators.wrapping.pipelines import last_step, unfrozen
from weald.runtime.arrays import I64, Array, F64x2, F64x3
from weald.runtime.state import require
from weald.runtime.threads import blocks, parallel_map
from weald.runtime.warning import quietly
from weald.tables.examples import Examples
from weald.tables.holdout.user_folds import Fold, is_count
from weald.tables.table import Table
from weald.tables.targets.support import Support
from weald.tables.targets.target import Target
from weald.training.support_inference import (
    declare_support,
    infer_support,
    refuse_outside_support,
    widen_support,
)

MAX_JACKKNIFE_FITS = 5000

_RESAMPLES = 30
_BLOCK_VALUES = 2**21
_LEAST_WHOLE_UNIT = 0.25  # A whole number's spread can be 0, while its errors are at least 1.


@public_estimator
class ConformalRegressor(ScoredByR2, Conformal):
    """Prediction intervals with guaranteed coverage, around any regressor."""

    method: str = "split"
    support: Any = "auto"

    _role = "regressor"
    _default = GradientBoostingRegressor

    @property
    def support_(self) -> Any:
        """The values that the target can take, in the form of `support`."""
        return self._target.support_as_parameter()

    @lazy
    def predict_interval(
        self, X: Any, level: float = 0.9, side: str = "both"
    ) -> tuple[Array, Array]:
        """Return lower and upper bounds that contain each output with probability `level`.

        They keep to the support. With `side="lower"` the upper bound is the support's end, which
        may be infinite, and with `side="upper"` the lower bound is.
        """
        self._require_fit()
        FRACTION.check(level=level)
        one_of("both", "lower", "upper").check(side=side)
        held_out, tail = self._calibration_set, (1 - level) / (2 if side == "both" else 1)
        support, is_observed = self._target.real_support, ~np.isnan(held_out.scores[:, 0, :, 0])
        fewest = is_observed[:, (held_out.weights[:, 0] @ is_observed).argmin()]
        outcome = "the interval is " + ("infinite" if support.is_real else "the whole support")
        warn_if_unbounded(held_out.weights[fewest], level, outcome)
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
        lower, upper = _within(support, -lower, upper, band.upper[:, :, 0])
        return squeeze_outputs(lower), squeeze_outputs(upper)

    def _band(self, X: Any, t: int) -> Band:
        """Return the band of each copy or member for the tail `TAILS[t]`, along the last axis."""
        method = self._calibration_set.method
        if method == "oob":
            means = bootstrap.members_predictions(self._copies, X)
            return Band(means, means, np.ones_like(means))
        tails, support = TAILS[t : t + 1], self._target.real_support

        def band(copy: Any) -> Array:
            return np.array(_clipped(band_of(method, copy, X, tails), support))[..., 0]

        return Band(*self._map_copies(band))

    def _widened(self, edges: F64x3, units: F64x3, scores: F64x2, level: float) -> F64x2:
        """Return the conformal upper bound beyond these edges, (n_rows, n_outputs).

        Each output is calibrated on the held-out rows in which it was observed.
        """
        if not np.isnan(scores).any():
            return self._bound(edges, units, scores, slice(None), level)
        return np.hstack([
            self._bound(edges[:, [k]], units[:, [k]], scores[[k]], ~gaps, level)
            for k, gaps in enumerate(np.isnan(scores))
        ])  # fmt: skip

    def _bound(self, edges: F64x3, units: F64x3, scores: F64x2, held: Any, level: float) -> F64x2:
        """Like `_widened`, for outputs that were all observed in the held-out rows `held`.

        Each such row gives a candidate: its score, added to the edge that is predicted by the
        copy or members that never saw it. The bound is the conformal quantile of the candidates.
        """
        held_out, scores = self._calibration_set, scores[:, held]
        scored_by, weights = held_out.scored_by[held], held_out.weights[held, 0]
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

        parts = blocks(len(edges), max(_BLOCK_VALUES // (scores.size or 1), 1)) or [slice(0, 0)]
        return np.concatenate(parallel_map(bound, parts, self._n_threads))

    def _score_rows(self, rows: FitData, held: I64, copy: Any, final: Any, seed: int) -> Array:
        """Return how far each target lies below and above the band, (n, 2, n_outputs, n_tails)."""
        band = band_of(self.method, copy, rows.inputs(held), TAILS)
        y, d = rows.truth[held, :, None], band.lower.shape[1]
        require(y.shape[1] == d, f"y has {y.shape[1]} output(s), and the estimator predicts {d}.")
        lower, upper, unit = _clipped(band, rows.target.real_support)
        with np.errstate(over="ignore"):
            scores = np.stack([(lower - y) / unit, (y - upper) / unit], axis=1)
        return np.where(np.isnan(scores) & ~np.isnan(y[:, None]), np.inf, scores)  # NaN is a gap.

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

    def _template(self, rng: np.random.Generator) -> Any:
        prefix, last = last_step(template := super()._template(rng))
        if isinstance(last, Estimator) and not is_auto(self.support):
            template.set_params(**{prefix + "support": self.support})
        return template

    def _with_support(self, rows: FitData, template: Any) -> FitData:
        table = Table(np.empty((len(rows.y), 0))).take(rows.row_numbers)
        targets, last = (
            Examples(table, rows.truth, bounds=rows.bounds),
            last_step(unfrozen(template))[1],
        )
        refuse_censored(self, targets, "y")
        is_own = isinstance(last, Estimator) and is_auto(self.support)
        is_known = is_own and isinstance(template, FrozenEstimator)
        given = last.support if is_own else self.support
        target = rows.target if is_known else declare_support(given, rows.target)
        refuse_outside_support(target, targets, "y")
        return replace(rows, target=(widen_support if is_known else infer_support)(target, targets))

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


def _clipped(band: Band, support: Support) -> Band:
    """Move a band inside the bounds, so that a prediction beyond one is not scored as an error."""
    lower, upper = (support.clip(x.swapaxes(1, 2)).swapaxes(1, 2) for x in band[:2])
    least = _LEAST_WHOLE_UNIT * support.is_integer[:, None]
    return Band(lower, upper, np.maximum(band.unit, least))


def _within(support: Support, lower: F64x2, upper: F64x2, edge: F64x2) -> tuple[F64x2, F64x2]:
    """Narrow intervals to the possible values in them. One that has none becomes the nearest.

    Many rows can tie at a bound or a whole number, so one that is missed by rounding error counts.
    That error is relative to the ends, and to the `edge` that they were found from.
    """
    sizes = np.abs([lower, upper, edge])
    slack = 1e-13 * sizes.max(axis=0, where=np.isfinite(sizes), initial=0.0)
    first = np.where(support.is_integer, np.ceil(lower - slack) + 0.0, lower)
    last = np.where(support.is_integer, np.floor(upper + slack), upper)
    is_empty = first > last
    first[is_empty] = last[is_empty] = np.round(lower[is_empty] / 2 + upper[is_empty] / 2)
    first = np.where(first - slack <= support.low, support.low, first)
    last = np.where(last + slack >= support.high, support.high, last)
    return support.clip(first), support.clip(last)
