"""Fitting RuleFit: rank the terms, and let held-out folds choose how many to keep and calibrate."""

import numpy as np

from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.runtime.arrays import F64
from weald.runtime.progress import ProgressFn
from weald.tables.examples import Examples
from weald.training.calibration.calibrate import calibrate
from weald.training.calibration.settings import Calibration
from weald.training.cart.forest.held_out import make_folds
from weald.training.held_out import (
    HeldOut,
    effective_counts,
    weights_of,
)
from weald.training.rules.ranked_terms import RankedTerms
from weald.training.rules.settings import RuleFitSettings

_MIN_ROWS, _ENOUGH_HELD_OUT, _MAX_FOLDS = 5, 300, 3
_TINY_TABLE = 50  # With fewer rows, every fold is tried.
_SIZE_RATIO = 0.7  # Of each number of terms that is tried to the one before.


def fit(train: Examples, settings: RuleFitSettings, report: ProgressFn) -> Model[HardTrees]:
    """Return a RuleFit model of these rows. Each fold grows and ranks rules of its own."""
    whole, seed = RankedTerms(train, settings, report), settings.seed
    enough = _ENOUGH_HELD_OUT * len(train) / effective_counts(weights_of(train)).sum()
    folds = make_folds(train, seed, enough) if len(train) >= _MIN_ROWS else []
    splits = train.split_by(folds if len(train) < _TINY_TABLE else folds[:_MAX_FOLDS])
    splits = [pair for pair in splits if whole.source.target.known(pair[0].y).any(axis=0).all()]
    trials = [(RankedTerms(rest, settings, report), held_out) for rest, held_out in splits]
    size = _choose_size(trials, len(whole), whole.scale) if trials else len(whole)
    if not (settings.calibrate and trials):
        return whole.model(size)
    held_out = [HeldOut.sampled(x.model(size), rows, 1 / len(trials)) for x, rows in trials]
    options = Calibration(n_trained=len(train), n_threads=settings.n_threads, seed=seed)
    return calibrate(whole.model(size), held_out, options)


def fit_like(
    model: Model[HardTrees], settings: RuleFitSettings, report: ProgressFn, train: Examples
) -> Model[HardTrees]:
    """Return an uncalibrated model of other rows, with at most as many terms as this one."""
    trees = model.member.trees
    return RankedTerms(train, settings, report).model(len(trees) - 1 + len(set(trees.term_feature)))


def _choose_size(trials: list[tuple[RankedTerms, Examples]], max_size: int, scale: F64) -> int:
    """Return the fewest terms whose held-out loss is within half a standard error of the least.

    Rules look too good on the rows that they were grown from, so only held-out rows can judge
    them. Ever fewer terms are tried, until they are clearly worse.
    """
    counts = effective_counts(np.concatenate([weights_of(rows) for _, rows in trials]))

    def losses(size: int) -> F64:
        return np.concatenate([_losses(x.model(size), rows, scale) for x, rows in trials])

    size, chosen, least = max_size, max_size, losses(max_size)
    while size:
        found = losses(size := int(size * _SIZE_RATIO))
        excess = np.average(found - least, weights=counts)
        error = np.sqrt(np.average((found - least - excess) ** 2, weights=counts) / counts.sum())
        if excess > 3 * error:
            break
        chosen, least = size if excess <= error / 2 else chosen, found if excess < 0 else least
    return chosen


def _losses(model: Model[HardTrees], rows: Examples, scale: F64) -> F64:
    """Return each row's log loss, or its squared error in units of `scale`. A gap adds none."""
    predictions = model.predict(rows.table, 1)
    if model.target.classifies:
        return np.asarray(-np.log(predictions[np.arange(len(rows)), rows.y].clip(1e-6)))
    return np.asarray(np.nansum(((predictions - rows.y) / scale).clip(-1e50, 1e50) ** 2, axis=1))
