"""`ConformalRegressor`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from weald.cluster.dispatch import lazy
from weald.estimators.base.estimator import Estimator
from weald.estimators.base.prediction import ScoredByR2, squeeze_outputs
from weald.estimators.boosting import GradientBoostingRegressor
from weald.estimators.conformal import bootstrap
from weald.estimators.conformal.bands import TAILS, Band, band_of, for_quantiles
from weald.estimators.conformal.base import N_FOLDS, Conformal
from weald.estimators.conformal.parameters import REGRESSOR
from weald.estimators.conformal.quantile import conformal_quantile, warn_if_unbounded
from weald.estimators.conformal.scores import Record
from weald.estimators.parameters import documented
from weald.estimators.parameters.domains import FRACTION, one_of
from weald.estimators.wrapping.fitting import FitData
from weald.estimators.wrapping.pipelines import last_step
from weald.runtime.arrays import I64, Array, F64x2, F64x3
from weald.runtime.state import require
from weald.runtime.threads import blocks, count_threads, parallel_map
from weald.runtime.warning import quietly
from weald.tables.holdout.user_folds import Fold, is_count
from weald.tables.targets import Target

MAX_JACKKNIFE_FITS = 5000

_RESAMPLES = 30
_BLOCK_VALUES = 2**21


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class ConformalRegressor(ScoredByR2, Conformal):
    """Intervals with a guaranteed coverage, around any regressor."""

    method: str = "split"

    _role = "regressor"
    _specs = REGRESSOR
    _default = GradientBoostingRegressor

    @lazy
    def predict_interval(
        self, X: Any, level: float = 0.9, side: str = "both"
    ) -> tuple[Array, Array]:
        """Return lower and upper bounds that hold each output with the probability `level`.

        With `side="lower"` the upper bound is infinite, and with `side="upper"` the lower.
        """
        self._require_fit()
        FRACTION.check(level=level)
        one_of("both", "lower", "upper").check(side=side)
        record, tail = self._record, (1 - level) / (2 if side == "both" else 1)
        warn_if_unbounded(record.weights, level, "the interval is infinite")
        t = int(np.abs(np.log(TAILS / tail)).argmin()) if record.method == "cqr" else 0
        below, above = np.moveaxis(record.scores[:, :, :, t], 0, -1)
        if side == "both":
            below = above = np.maximum(below, above)
        with self._asking_copies(X):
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
        """Return each copy's or member's band, along the last axis."""
        method = self._record.method
        if method == "oob":
            means = bootstrap.members_predictions(self._copies, X)
            return Band(means, means, np.ones_like(means))
        bands = self._judges(lambda x: np.array(band_of(method, x, X, TAILS[t : t + 1]))[..., 0])
        return Band(*bands)

    def _widened(self, edges: F64x3, units: F64x3, scores: F64x2, level: float) -> F64x2:
        """Each held-out row proposes its own score beyond the edge by those who never saw it."""
        judges, weights = self._record.judges, self._record.weights[:, 0]
        if judges.ndim == 1 and not judges.any():
            return np.asarray(
                edges[:, :, 0] + units[:, :, 0] * conformal_quantile(scores, weights, level)
            )
        shares = (judges / judges.sum(axis=-1, keepdims=True)).T

        def bound(rows: slice) -> Array:
            if judges.ndim == 1:
                proposals = edges[rows][..., judges] + units[rows][..., judges] * scores
            else:
                proposals = np.tensordot(edges[rows], shares, 1) + scores
            return conformal_quantile(proposals, weights, level)

        parts = blocks(len(edges), max(_BLOCK_VALUES // scores.size, 1)) or [slice(0, 0)]
        return np.concatenate(parallel_map(bound, parts, count_threads(self.n_jobs)))

    def _score(
        self, target: Target, rows: FitData, copies: list[Any], held: list[I64], seed: int
    ) -> Record:
        pairs = zip(copies, held, strict=False)
        scores = [self._misses(copy, rows.inputs(some), rows.truth[some]) for copy, some in pairs]
        return self._record_of(target, rows, held, scores)

    def _misses(self, fitted: Any, X: Any, truth: Array) -> Array:
        """Return how far each target lies below and above the band, (n, 2, d, n_tails)."""
        lower, upper, unit = band_of(self.method, fitted, X, TAILS)
        y, d = truth[:, :, None], lower.shape[1]
        require(y.shape[1] == d, f"y has {y.shape[1]} output(s), and the estimator predicts {d}.")
        with np.errstate(over="ignore"):
            return np.stack([(lower - y) / unit, (y - upper) / unit], axis=1)

    def _scores_shape(self, record: Record) -> tuple[int, ...]:
        return 2, record.target.n_outputs, len(TAILS) if record.method == "cqr" else 1

    def _frozen_target(self, fitted: Any, found: Target) -> Target:
        require(
            self.method in ("split", "cqr"),
            f"method={self.method!r} refits the estimator, so it cannot be frozen. Use 'split' "
            "or 'cqr', or pass it unfitted.",
        )
        last = last_step(fitted)[1]
        return last.model_.target if isinstance(last, Estimator) else found

    def _folds(
        self, target: Target, rows: FitData, groups: Any, rng: np.random.Generator
    ) -> list[Fold]:
        if self.method == "cv+" and self.cv is None:
            return rows.folds(N_FOLDS, groups, rng)
        if self.method != "jackknife+":
            return super()._folds(target, rows, groups, rng)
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
        self, template: Any, target: Target, rows: FitData, groups: Any, rng: np.random.Generator
    ) -> tuple[list[Any], Record]:
        if self.method != "oob":
            template = for_quantiles(template) if self.method == "cqr" else template
            return super()._fit_copies(template, target, rows, groups, rng)
        require(self.cv is None or is_count(self.cv), "For 'oob', cv is a number of resamples.")
        everyone, rng = np.arange(len(rows)), bootstrap.secret_stream(rows, rng)
        if self.cv is None and bootstrap.is_bagged(template, rows):
            order = everyone if template.oob_score else rng.permutation(everyone)
            copies = self._fit_each(template, rows, [order])
            samples = [order[sample] for sample in copies[0].estimators_samples_]
        else:
            samples = bootstrap.resample(rows, self.cv or _RESAMPLES, rng)
            copies = self._fit_each(template, rows, [*samples, everyone])
        unseen = bootstrap.left_out(samples, len(rows))
        held = np.flatnonzero(unseen.any(axis=1))
        require(len(held), f"No row of {len(rows)} sample(s) was left out of any resample.")
        with quietly():
            unseen, each = unseen[held], bootstrap.members_predictions(copies, rows.inputs(held))
        errors = (
            rows.truth[held] - (each * unseen[:, None]).sum(axis=2) / unseen.sum(axis=1)[:, None]
        )
        weights = self._weightings(target, rows, held)
        scores = np.stack([-errors, errors], axis=1)[..., None]
        return copies, Record(self.method, target, unseen, scores, weights)
