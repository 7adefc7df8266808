"""Move held-out rows to the latent scale, on which a bounded, whole or skewed target is modelled.

A small parametric model decides how: latent value = intercept + slope * warped prediction + a
logistic error. Its likelihood chooses the warp, and it draws a stand-in for each interval.
"""

from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import expit, log_expit, logit

from weald.distributions.warp import Warp
from weald.models.noise.residuals import LatentCentre
from weald.runtime.arrays import F64, Array, F64x2, F64x3
from weald.runtime.streams import stream
from weald.tables.targets.support import Support
from weald.tables.targets.target import LEAST_ATOM
from weald.training.held_out import effective_counts, is_skewed

_COARSE = 5.0  # Under so small a typical error, rounding to whole numbers matters.
_LEAST_GAIN, _LEAST_TOTAL_GAIN = 0.03, 4.0  # In nats, for each row and for all, that earn a warp.
_FITTED_ROWS = 3000
_SLOPE_PRECISION = 2.0


class Latent(NamedTuple):
    """Held-out targets on the latent scale.

    Attributes:
        y: the exact values, and a random stand-in for each other one, (n, d).
        bounds: the ends of each, (n, d, 2), unless all are exact.
        centre: from predictions to the latent scale, unless they are on it.
        is_plain: whether the only change to the targets was to fill their gaps.
    """

    y: F64x2
    bounds: F64x3 | None
    warp: Warp | None
    centre: LatentCentre | None
    is_plain: bool


class _Fit(NamedTuple):
    """The parametric model of one output. Its arrays have an axis of one output."""

    warp: Warp
    centre: LatentCentre
    scale: float
    loss: float  # The mean negative log likelihood, of the target in its own units.


def has_atoms(support: Support, y: F64x2) -> bool:
    """Tell whether a noticeable fraction of some output's targets lie at a bound."""
    return bool((support.is_at_bound(y).mean(axis=0) >= LEAST_ATOM).any())


def to_latent(
    predictions: F64x2, low: F64x2, high: F64x2, weights: F64, support: Support, seed: int
) -> Latent:
    """Choose each output's warp and centre, for targets that lie from `low` to `high`."""
    fits, ends, counts = [], [], effective_counts(weights)
    for k in range(low.shape[1]):
        own = _effective_support(support.take([k]), predictions[:, k], low[:, k], high[:, k])
        rows = predictions[:, [k]], low[:, [k]], high[:, [k]], counts
        fits.append(fit := _best_fit(*rows, support.take([k]), own))
        ends.append(np.stack(fit.warp.latent_intervals(own, *rows[1:3]), axis=2))
    warp = Warp(*map(np.concatenate, zip(*(x.warp for x in fits), strict=True)))
    centre = LatentCentre(*map(np.concatenate, zip(*(x.centre for x in fits), strict=True)))
    bounds = np.concatenate(ends, axis=1)
    is_exact, is_known = bounds[..., 0] == bounds[..., 1], np.isfinite(bounds).any(axis=2)
    y = bounds[..., 0]
    if not is_exact.all():
        middles, scales = centre.of(predictions, support, warp), np.array([x.scale for x in fits])
        y = np.where(is_exact, y, _draw(middles, scales, bounds, stream(seed)))
    is_unmoved = warp.is_identity and not centre.intercept.any() and (centre.slope == 1).all()
    return Latent(
        y,
        None if is_exact.all() else bounds,
        None if warp.is_identity else warp,
        None if is_unmoved else centre,
        bool(is_unmoved and (is_exact == is_known).all()),
    )


def log_loss(predictions: F64x2, low: F64x2, high: F64x2, weights: F64, support: Support) -> float:
    """Return the parametric model's mean negative log likelihood, averaged over the outputs."""
    columns = ([x[:, [k]] for x in (predictions, low, high)] for k in range(low.shape[1]))
    fits = (
        _best_fit(mean, first, last, effective_counts(weights), support.take([k]), Support.real(1))
        for k, (mean, first, last) in enumerate(columns)
    )
    return float(np.mean([fit.loss for fit in fits]))


def _effective_support(support: Support, predictions: F64, low: F64, high: F64) -> Support:
    """Return one output's support, without the bounds and the rounding that change nothing."""
    is_exact = low == high
    errors = np.abs(low - predictions)[is_exact]
    keeps_bounds = has_atoms(support, low[is_exact, None]) if is_exact.any() else False
    is_coarse = keeps_bounds or (len(errors) > 0 and errors.mean() < _COARSE)
    if keeps_bounds or (high > low)[np.isfinite(low) | np.isfinite(high)].any():
        return support
    return Support.real(1)._replace(is_integer=support.is_integer & is_coarse)


def _best_fit(
    predictions: F64x2, low: F64x2, high: F64x2, counts: F64, support: Support, effective: Support
) -> _Fit:
    """Fit one output under each warp that could suit it, and return the best."""
    rows = np.flatnonzero(np.isfinite(low) | np.isfinite(high))
    rows = rows[:: len(rows) // _FITTED_ROWS + 1]
    plain = _Fit(Warp.identity(1), LatentCentre.identity(), float(predictions.std()) or 1.0, np.nan)
    if len(rows) < 2:
        return plain
    (predictions, low, high), counts = (x[rows] for x in (predictions, low, high)), counts[rows]
    is_open = bool(np.isinf(plain.warp.latent_intervals(effective, low, high)).any())
    may_warp = is_open or is_skewed(low, counts)
    warps = list(_warps(support, predictions, low, high)) if may_warp else []
    if not (is_open or warps):
        return plain._replace(scale=float(np.abs(low - predictions).mean()) / 1.4 or plain.scale)
    floor = (
        np.quantile(predictions[predictions > 0], [0.02]) if predictions.max() > 0 else np.ones(1)
    )
    fits = [
        _fit(warp, floor, predictions, low, high, counts, support, effective, is_open)
        for warp, floor in [(plain.warp, floor), *warps]
    ]
    best = min(fits, key=lambda fit: fit.loss)
    gain = fits[0].loss - best.loss
    return (
        best
        if gain > (0 if is_open else max(_LEAST_GAIN, _LEAST_TOTAL_GAIN / counts.sum()))
        else fits[0]
    )


def _warps(support: Support, predictions: F64x2, low: F64x2, high: F64x2) -> list[tuple[Warp, F64]]:
    """Return a root and a log of the distance from each bound, each with its centre's floor."""
    warps, ends = [], np.r_[low[np.isfinite(low)], high[np.isfinite(high)]]
    for sign, origin in (1.0, support.low[0]), (-1.0, support.high[0]):
        distances, predicted = sign * (ends - origin), sign * (predictions - origin)
        distances, predicted = distances[distances > 0], predicted[predicted > 0]
        if (
            np.isinf(origin)
            or not len(predicted)
            or not len(distances)
            or (sign < 0 and support.is_integer[0])
        ):
            continue
        near = (
            float(distances.min() if len(distances) == len(ends) else np.quantile(distances, 0.02))
            / 2
        )
        if np.isinf(low if sign > 0 else high).any():  # Values lie well below a detection limit.
            near /= 500
        far = max(np.quantile(distances, 0.9), 2 * near)  # A curve beyond would inflate the mean.
        if np.isinf(high if sign > 0 else low).any():
            far = max(distances.max(), predicted.max())
        floor = np.array([min(np.quantile(predicted, 0.02), near)])
        warps += [
            (Warp(*np.array([[x, sign, origin, near, far]]).T.copy()), floor) for x in (0.5, 0)
        ]
    return warps


def _fit(
    warp: Warp,
    floor: F64,
    predictions: F64x2,
    low: F64x2,
    high: F64x2,
    counts: F64,
    support: Support,
    effective: Support,
    keeps_line: bool,
) -> _Fit:
    """Maximise the likelihood. Without `keeps_line`, the centre is just the warped prediction."""
    centre = LatentCentre.identity()._replace(floor=floor)
    x = centre.of(predictions, support, warp)[:, 0]
    first, last = (end[:, 0] for end in warp.latent_intervals(effective, low, high))
    is_exact, mean = first == last, x.mean()
    gaps = np.abs(np.where(np.isfinite(first), first, last) - x)
    unit = float(np.mean(gaps[np.isfinite(gaps)])) if np.isfinite(gaps).any() else 0.0
    unit = unit or float(np.abs(x).max()) * 1e-9 or 1.0
    spread = float(x.std()) or unit
    ends, u = (np.array([first, last]) - x) / unit, (x - mean) / spread

    def loss(numbers: F64) -> tuple[float, F64]:
        shift, tilt, log_scale = numbers
        z = ((ends - shift - tilt * u) / np.exp(log_scale)).clip(-1e12, 1e12)
        width = np.where(is_exact, 1.0, z[1] - z[0]).clip(1e-300)
        values = log_expit(z[1]) + log_expit(-z[0])
        values += np.where(is_exact, -log_scale, np.log(-np.expm1(-width)))
        below, above = expit(z[0]), expit(-z[1])
        by_shift = counts * (above - below) / np.exp(log_scale)
        by_width = np.where(is_exact, 1.0, width / np.expm1(width.clip(max=700)) * (width < 700))
        by_scale = counts @ (above * z[1] - below * z[0] + by_width)
        pull = _SLOPE_PRECISION * (unit / spread) ** 2 * tilt
        value = pull * tilt / 2 + (shift**2 + log_scale**2) / 20 - counts @ values
        gradient = [by_shift.sum() + shift / 10, by_shift @ u + pull, by_scale + log_scale / 10]
        return value / counts.sum(), np.array(gradient) / counts.sum()

    bounds = [(-50, 50), (-spread / unit, 20 * spread / unit), (-12, 5)]
    found = scipy.optimize.minimize(loss, np.zeros(3), jac=True, bounds=bounds, tol=1e-7)
    shift, tilt, log_scale = found.x
    scale = unit * np.exp(log_scale)
    jacobian = counts[is_exact] @ np.log(warp.slope(low[is_exact])[:, 0] / unit) / counts.sum()
    if keeps_line:
        gain = tilt * unit / spread
        centre = LatentCentre(*np.array([[shift * unit - gain * mean], [1 + gain], floor, [scale]]))
    return _Fit(warp, centre, scale, found.fun - jacobian)


def _draw(middles: F64x2, scales: F64, bounds: F64x3, rng: np.random.Generator) -> Array:
    """Draw a logistic value within each interval."""
    z = (bounds - middles[..., None]) / scales[:, None]
    below, through = expit(z[..., 0]), expit(z[..., 1])
    ranks = (below + rng.random(below.shape) * (through - below)).clip(1e-6, 1 - 1e-6)
    return np.asarray((middles + scales * logit(ranks)).clip(bounds[..., 0], bounds[..., 1]))
