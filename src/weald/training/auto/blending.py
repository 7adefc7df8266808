"""Fit the weights of a blend's members to their out-of-fold predictions."""

from collections.abc import Sequence

import numpy as np
import scipy

from weald.models.blend import floored_log
from weald.models.output import Link, Output
from weald.runtime.arrays import F64, Array, F64x2, F64x3
from weald.tables.examples import Examples
from weald.tables.targets.censoring import log_ends
from weald.tables.targets.support import Support
from weald.tables.targets.target import Target
from weald.training.calibration import latent
from weald.training.calibration.probabilities import fit_pool
from weald.training.held_out import effective_counts, weights_of

_POOL_PRECISION = 20.0
_PRIOR_ROWS = 8.0  # As if on so many more rows, the members erred alike and independently.
_REWEIGHINGS = 8
_BIAS_PENALTY = 10.0
_LEAST_ZEROS = 0.05


def fit_weights(sums: Sequence[F64x2], output: Output, rows: Examples, n_trained: int) -> F64:
    """Return the weights of members that give these sums, before any offset, for held-out rows.

    A regressor's weights sum to 1, and a classifier's sum sets its temperature.
    """
    target, weights = output.target, weights_of(rows)
    if target.classifies:
        scores, offsets = np.array(list(map(floored_log, sums))), offset_logits(output, rows)
        return fit_pool(scores, rows.y, weights, _POOL_PRECISION, n_trained, offsets)
    raw, y = np.array([output.raw(x, rows.table) for x in sums]), rows.y
    counts, is_known = effective_counts(weights).repeat(y.shape[1]), ~np.isnan(y).ravel()
    if target.is_censored:
        y, is_known = (
            _impute(raw.mean(axis=0), output, rows),
            np.isfinite(rows.intervals).any(0).ravel(),
        )
    elif output.offset.is_exposure if output.offset else has_many_zeros(target, rows):
        known = (x[..., is_known] for x in (raw.reshape(len(raw), -1), y.ravel(), counts))
        return _least_deviance(*known)
    errors = raw - y
    sizes = (x[~np.isnan(x)] for x in np.abs(errors).mean(axis=0).T)
    typical = np.array([np.quantile(x, 0.9) if len(x) else 0.0 for x in sizes])
    errors = (errors / np.where(typical > 0, typical, 1.0)).clip(-1e6, 1e6)
    return _least_errors(errors.reshape(len(errors), -1).compress(is_known, 1), counts[is_known])


def leaves_crps(leaves: F64x3, rows: Examples) -> float:
    """Return the CRPS of the trees' values as samples, summed over outputs in their own spreads."""
    errors, n_trees = np.sort(leaves, axis=2) - rows.y[:, :, None], leaves.shape[2]
    pinball = (errors * ((errors > 0) - (np.arange(n_trees) + 0.5) / n_trees)).mean(axis=2)
    spans = np.ptp(np.nan_to_num(rows.y), axis=0).clip(1e-300)
    return float(2 * np.nansum(effective_counts(weights_of(rows))[:, None] * pinball / spans))


def has_many_zeros(target: Target, rows: Examples) -> bool:
    """Tell whether each output is a count or an amount that is often 0, and has no upper bound."""
    support = target.real_support
    if (
        target.classifies
        or target.is_censored
        or support.low.any()
        or np.isfinite(support.high).any()
    ):
        return False
    return bool(((rows.y == 0).mean(axis=0) >= _LEAST_ZEROS).all())


def offset_logits(output: Output, rows: Examples) -> F64x2 | None:
    """Return what a classifier's offset adds to each row's two logits, if it has one."""
    return output.offset and output.raw(np.zeros((len(rows), 2)), rows.table)


def predict_unblended(sums: F64x2, output: Output, rows: Examples) -> F64x2:
    """Return the predictions of a blend of one member."""
    if output.target.classifies and output.offset is None:
        return sums
    sums = floored_log(sums) if output.target.classifies else sums
    return output.transform(output.raw(sums, rows.table))


def held_out_score(predictions: F64x2, target: Target, rows: Examples) -> float:
    """Return the RMSE or the log loss. For censored targets it is that of logistic errors."""
    if target.is_censored:
        return latent.log_loss(predictions, *rows.intervals, weights_of(rows), target.real_support)
    return score(predictions, rows.y, weights_of(rows))


def score(predictions: F64x2, y: Array, weights: F64) -> float:
    """Return the log loss, or the mean of the outputs' root mean squared errors."""
    weights = weights / weights.max()
    if y.ndim == 1:
        return float(
            -(weights / weights.sum() * floored_log(predictions)[np.arange(len(y)), y]).sum()
        )
    totals = np.array([weights[known].sum() for known in ~np.isnan(y).T])
    errors = np.sqrt(weights[:, None] / totals.clip(1e-300)) * np.where(
        np.isnan(y), 0.0, predictions - y
    )
    return float(np.hypot.reduce(errors, initial=0.0)[totals > 0].mean())


def _impute(raw: F64x2, output: Output, rows: Examples) -> F64x2:
    """Return censored targets on the scale of the raw sums, each drawn within its interval."""
    low, high = rows.intervals
    if output.link is Link.LOG:
        low, high = log_ends(np.array([low, high]))
    support = Support.real(raw.shape[1])
    return latent.to_latent(raw, low, high, weights_of(rows), support, 0).y


def _least_deviance(means: F64x2, y: F64, counts: F64) -> F64:
    """Minimise the Poisson deviance, whose estimate of a mean is sound for any amount too."""
    unit, n_members = np.average(y, weights=counts) or 1.0, len(means)
    means, y, floor = means / unit, y / unit, 0.01
    dispersion = (
        np.average((y - means.mean(0)) ** 2 / means.mean(0).clip(floor), weights=counts) or 1.0
    )

    def loss(weights: F64) -> tuple[float, F64]:
        blend = np.einsum("m,mr->r", weights, means)
        mean, drift = np.maximum(blend, floor), weights - 1 / n_members
        slopes = counts * (1 - y / mean) / dispersion
        value = (counts * (mean - y * np.log(mean))).sum() / dispersion + (
            slopes * (blend - mean)
        ).sum()
        return value + drift @ drift, np.einsum("r,mr->m", slopes, means) + 2 * drift

    found = (
        scipy.optimize.minimize(
            loss,
            np.full(n_members, 1 / n_members),
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * n_members,
            constraints=scipy.optimize.LinearConstraint(np.ones(n_members), 1, 1),
        )
        .x.round(3)
        .clip(0)
    )
    return np.asarray(found / found.sum())


def _least_errors(errors: F64x2, counts: F64) -> F64:
    """Minimise Huber's loss of the weighted errors, by reweighted least squares.

    That alone would favour a member near the median of a skewed target, so the squared mean error
    is penalised too.
    A last equation asks that the weights sum to 1. How nearly it is met only scales them all.
    """
    n_members = len(errors)
    found, biases = np.full(n_members, 1 / n_members), np.average(errors, axis=1, weights=counts)
    for _ in range(_REWEIGHINGS if errors.any() else 0):
        sizes = np.abs((found[:, None] * errors).sum(axis=0))
        robust = counts / np.maximum(sizes, np.quantile(sizes, 0.7) + 1e-6)
        products = np.einsum("r,ir,jr->ij", robust, errors, errors)
        products += _BIAS_PENALTY * robust.sum() * np.outer(biases, biases)
        least = max(products.diagonal().min(), 1e-9 * products.trace())
        products += np.eye(n_members) * least * _PRIOR_ROWS / counts.sum()
        root = np.linalg.cholesky(products / least + 1e-12 * np.eye(n_members)).T
        found = scipy.optimize.nnls(np.vstack([root, np.ones(n_members)]), np.r_[0 * found, 1])[0]
        found /= found.sum()
    return np.asarray(found.round(3) / found.round(3).sum())
