"""A trial's scores, beside those of a constant answer."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from weald.explain.outputs import predicting
from weald.reporting.trial import Trial
from weald.runtime.arrays import Array, F64x2


class Score(NamedTuple):
    name: str
    output: int
    model: float
    baseline: float
    best: str  # Which values are good.


def main_scores(trial: Trial, estimator: Any) -> list[Score]:
    """Return two for each output, and a third for a booster of one quantile."""
    if trial.outcomes.target.classifies:
        return list(_of_classes(trial))
    fitted = predicting(estimator)
    return list(
        _of_numbers(trial, fitted.alpha if getattr(fitted, "loss", 0) == "quantile" else None)
    )


def further_scores(trial: Trial) -> Iterator[Score]:
    outcomes, found = trial.outcomes, trial.outcomes.intervals
    if outcomes.target.classifies:
        for k, (codes, shares) in enumerate(outcomes.by_head()):
            if shares.shape[1] == 2 and set(codes.tolist()) == {0, 1}:
                yield Score(
                    "area under the ROC curve", k, roc_auc_score(codes, shares[:, 1]), 0.5, "higher"
                )
        return
    for k, (y, known) in enumerate(zip(outcomes.truth.T, trial.known.T, strict=True)):
        if spread := _root_mean_square(y - y.mean()):
            shares = (
                1 - (_root_mean_square(x - y) / spread) ** 2
                for x in (outcomes.answers[:, k], known.mean())
            )
            yield Score("R²", k, *shares, "higher")
        if found is not None:
            y, level = y[found.places], f"{found.level:.0%} interval"
            bounds = (
                (found.lower[:, k], found.upper[:, k]),
                np.quantile(known, [0.5 - found.level / 2, 0.5 + found.level / 2]),
            )
            inside = (np.mean((low <= y) & (y <= high)) for low, high in bounds)
            yield Score(f"share inside the {level}", k, *inside, f"near {found.level:g}")
            yield Score(
                f"mean width of the {level}",
                k,
                *(np.mean(high - low) for low, high in bounds),
                "lower",
            )


def digits(score: float) -> str:
    """Write a score to four digits, so that a column of them lines up."""
    return f"{score:,.0f}" if 1e3 <= abs(score) < 1e9 else f"{score:#.4g}"


def _of_classes(trial: Trial) -> Iterator[Score]:
    known = trial.known.reshape(len(trial.known), -1)
    for k, (codes, shares) in enumerate(trial.outcomes.by_head()):
        counts = np.bincount(known[:, k].astype(np.intp) + 1, minlength=shares.shape[1] + 1)[1:]
        both = shares, np.broadcast_to(counts / len(known), shares.shape)
        yield Score("accuracy", k, *(np.mean(p.argmax(axis=1) == codes) for p in both), "higher")
        yield Score("log loss", k, *(_log_loss(p, codes) for p in both), "lower")


def _log_loss(shares: F64x2, codes: Array) -> float:
    right = np.where(codes < 0, 0.0, shares[np.arange(len(codes)), codes])
    return float(0.0 - np.log(np.maximum(right, 1e-15)).mean())


def _of_numbers(trial: Trial, level: float | None) -> Iterator[Score]:
    """The best constant is another one for each score."""
    outcomes = trial.outcomes
    for k, (y, found, known) in enumerate(
        zip(outcomes.truth.T, outcomes.answers.T, trial.known.T, strict=True)
    ):
        yield Score("RMSE", k, *(_root_mean_square(x - y) for x in (found, known.mean())), "lower")
        misses = (np.abs(x - y).mean() for x in (found, np.median(known)))
        yield Score("mean absolute error", k, *misses, "lower")
        if level is not None:
            errors = found - y, np.quantile(known, level) - y
            yield Score(
                "pinball loss",
                k,
                *(np.maximum((1 - level) * e, -level * e).mean() for e in errors),
                "lower",
            )


def _root_mean_square(errors: Array) -> float:
    return float(np.hypot.reduce(errors, initial=0.0) / np.sqrt(len(errors)))
