"""A whole fit: let rows held out say how many terms to keep and how far to trust them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from weald.models.model import Model
from weald.runtime.arrays import F64
from weald.runtime.progress import ProgressFn
from weald.tables.examples import Examples
from weald.tables.features.feature_map import Features
from weald.training.boosting.calibration import calibrate
from weald.training.calibrating import as_counts
from weald.training.cart.forest.held_out import make_folds
from weald.training.residuals import weights_of
from weald.training.rules.ranked_terms import Shortlist

_LEAST_ROWS, _ENOUGH_HELD, _MOST_TRIALS = 5, 300, 3
_TINY_TABLE = 50  # With fewer rows, every fold is tried.
_SHORTER = 0.7  # Each size that is tried, over the last.


@dataclass(frozen=True, kw_only=True)
class RuleFitSettings:
    """`fit_ensemble` fits the ensemble, and returns it with the features that it was trained on."""

    fit_ensemble: Callable[[Examples], tuple[Model, Features]]
    max_rules: int
    calibrate: bool
    seed: int
    n_threads: int


def fit(train: Examples, plan: RuleFitSettings, report: ProgressFn) -> Model:
    def shortlist(rows: Examples) -> Shortlist:
        tick = partial(report, "Choosing rules", 0, None, "")
        return Shortlist(
            *plan.fit_ensemble(rows), rows, plan.max_rules, plan.seed, plan.n_threads, tick
        )

    whole, trials = shortlist(train), []
    enough = _ENOUGH_HELD * len(train) / as_counts(weights_of(train)).sum()
    folds = make_folds(train, plan.seed, enough) if len(train) >= _LEAST_ROWS else []
    for rest, unseen in train.split_by(folds if len(train) < _TINY_TABLE else folds[:_MOST_TRIALS]):
        trials.append((shortlist(rest), unseen))
    size = _choose_size(trials, len(whole), whole.scale) if trials else len(whole)
    if not (plan.calibrate and trials):
        return whole.model(size)
    tried = [(trial.model(size), rows) for trial, rows in trials]
    return calibrate(whole.model(size), tried, len(train), True, plan.seed, plan.n_threads)


def _choose_size(trials: list[tuple[Shortlist, Examples]], most: int, scale: F64) -> int:
    """Return the fewest terms whose held-out loss is within half a standard error of the least.

    Rules that were made to fit some rows look better on those than they are, so only others can
    tell. Fewer are tried until they are clearly worse.
    """
    counts = as_counts(np.concatenate([weights_of(rows) for _, rows in trials]))

    def losses(size: int) -> F64:
        return np.concatenate([_losses(x.model(size), rows, scale) for x, rows in trials])

    size, chosen, least = most, most, losses(most)
    while size:
        found = losses(size := int(size * _SHORTER))
        excess = np.average(found - least, weights=counts)
        error = np.sqrt(np.average((found - least - excess) ** 2, weights=counts) / counts.sum())
        if excess > 3 * error:
            break
        chosen, least = size if excess <= error / 2 else chosen, found if excess < 0 else least
    return chosen


def _losses(model: Model, rows: Examples, scale: F64) -> F64:
    answers = model.answer(rows.table, 1)
    if model.target.classifies:
        return np.asarray(-np.log(answers[np.arange(len(rows)), rows.y].clip(1e-6)))
    return np.asarray((((answers - rows.y) / scale).clip(-1e50, 1e50) ** 2).sum(axis=1))
