"""Prepare a fit's targets for its loss: take out any offset, standardise, and weigh the gaps 0."""

import numpy as np

from weald.models.offset import Offset
from weald.runtime.arrays import F64
from weald.tables.examples import Examples
from weald.tables.sharding.exact_sum import ExactSum
from weald.training.boosting.losses.base import Loss, Targets
from weald.training.boosting.losses.regression import Deviance

_MAX_LOG_RATIO = 35.0  # Of an exposure to the typical one, so that float32 holds rate and weight.


def prepare_targets(loss: Loss, parts: list[Examples], offset: Offset | None) -> Targets:
    """Return the targets of the training rows, followed by any validation rows. Collective.

    Under a log link, an offset or exposure becomes a rate to fit and a weight for it. A row without
    exposure has no rate, and is a gap.
    """
    shard, n_train = parts[0].shard, len(parts[0])
    ys = [loss.read_targets(part) for part in parts]
    weights = np.concatenate([part.relative_weights() for part in parts])
    offsets, factors = None, None
    if offset is not None:
        offsets = np.concatenate([offset.terms(part.table) for part in parts])
    if offset is not None and offsets is not None and isinstance(loss, Deviance):
        exposures, log_unit = _relative_exposures(offsets, offset.mean, parts[0])
        scaling = loss.scaling(shard.sample(ys[0]))
        divisors = np.split(np.where(exposures > 0, exposures, np.nan)[:, None], [n_train])
        ys = list(map(np.divide, ys, divisors))
        values = np.hstack([loss.scale_targets(y, scaling) for y in ys])
        scaling = scaling._replace(centre=scaling.centre - log_unit)
        factors = exposures if offset.is_exposure else exposures ** (2 - loss.power)
    else:
        if offsets is not None and ys[0].ndim == 2:
            ys = list(map(np.subtract, ys, np.split(offsets[:, None], [n_train])))
        scaling = loss.scaling(shard.sample(ys[0]))
        values = np.hstack([loss.scale_targets(y, scaling) for y in ys])

    gaps = np.isnan(values)
    gaps |= shard.comm.sum((~gaps[:, :n_train]).sum(axis=1))[:, None] == 0  # Nothing to learn from.
    has_gaps = bool(shard.comm.max(gaps.any()))
    counted = weights * (1 - gaps.mean(axis=0)) if has_gaps else weights
    totals = shard.comm.sum([x.sum(dtype=float) for x in np.split(counted, [n_train])])
    if factors is not None:
        weights = (weights * factors).astype(np.float32)
    by_output = [weights] * loss.n_outputs
    if has_gaps:
        values[gaps], by_output = 0, list(weights * ~gaps)
    return Targets(
        parts, values, scaling, weights, by_output, totals, offsets, gaps if has_gaps else None
    )


def _relative_exposures(logs: F64, mean: float, train: Examples) -> tuple[F64, float]:
    """Return the exposures over their mean in training, and the log of that mean."""
    exposures = np.exp((logs - mean).clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)) * np.isfinite(logs)
    unit = ExactSum(exposures[: len(train)], train.shard).total() / train.shard.n_rows or 1.0
    return exposures / unit, mean + np.log(unit)
