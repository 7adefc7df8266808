"""Answers for rows that the answering model never saw, wherever they can be had."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from weald.estimators.wrapping.fitting import FitData, take
from weald.explain.formatting import count
from weald.explain.predictions import Intervals, Outcomes, has_intervals
from weald.runtime.arrays import Array
from weald.runtime.streams import stream
from weald.runtime.warning import quietly
from weald.tables.hashing import checksum

LEVEL = 0.9

_HELD_OUT = 0.2


@dataclass(frozen=True)
class Trial:
    """Held-out outcomes, and what is needed to judge them.

    Attributes:
        known: the targets from which the baseline, a constant, is made.
        method: how the rows were kept from the model, in words.
    """

    outcomes: Outcomes
    known: Array
    method: str

    @classmethod
    def on_new_rows(cls, estimator: Any, X: Any, y: Any) -> Self:
        outcomes = Outcomes.of(estimator, X, y, LEVEL if has_intervals(estimator) else None)
        method = (
            f"Measured on {count(len(outcomes.truth), 'row')} that are taken as new to the model. "
            "The baseline is the best constant answer for them."
        )
        return cls(outcomes, outcomes.truth, method)

    @classmethod
    @quietly()
    def of_folds(cls, auto: Any, rows: FitData) -> Self | None:
        """Return what Auto's members said of the rows that they held out.

        Auto keeps no targets, so that takes the rows of its fit. For any others, or if no rows
        were held out, return None.
        """
        history, target, intervals = auto._history, auto.model_.target, None
        places = rows.row_numbers.searchsorted(history.rows).clip(max=len(rows) - 1)
        if len(rows.y) != history.n_rows or not len(places):
            return None
        truth = rows.clipped_truth(auto)[places]
        if checksum(truth) != history.checksum:
            return None
        method = (
            f"Measured by cross-validation on {count(len(history.rows), 'training row')}: each "
            "was predicted by members that never saw it. The blend and its calibration were "
            "then fitted to those same predictions, so the figures are a little optimistic. The "
            "baseline is the best constant answer."
        )
        if len(history.checks.places):
            intervals = Intervals(LEVEL, *history.checks)
        return cls(Outcomes(target, truth, history.predictions, intervals), truth, method)

    @classmethod
    @quietly()
    def of_copy(cls, estimator: Any, rows: FitData, seed: int) -> Self | None:
        """Fit a copy to most of the rows, unless they are too few to hold any out.

        Like the model itself, the copy learns from any outliers and is not scored on them.
        """
        truth = rows.clipped_truth(estimator)
        is_outlier = (truth != rows.truth).reshape(len(rows), -1).any(axis=1)
        is_held = rows.holdout.split(_HELD_OUT, stream(seed)) & ~is_outlier
        train, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
        if not len(held):
            return None
        try:
            copy = rows.fit(clone(estimator), train)
        except ValueError as error:
            raise ValueError(
                f"in the trial fit, on four fifths of the rows ({len(train):,} of {len(rows):,}): "
                f"{error}"
            ) from error
        y_held = take(rows.y, rows.row_numbers[held])
        outcomes = Outcomes.of(
            copy, rows.inputs(held), y_held, LEVEL if has_intervals(copy) else None
        )
        method = (
            f"A copy of the model was fitted to {count(len(train), 'row')}, and measured on the "
            f"other {len(held):,}. The baseline is the best constant answer for the former."
        )
        return cls(outcomes, truth[train], method)
