"""A trial's scores, beside those of a constant answer."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from weald.estimators.unwrapping import unwrap_predictor
from weald.explain.formatting import cell
from weald.reporting.evaluation import Trial
from weald.runtime.arrays import Array, F64x2

_MOST_CLASSES = 12


class Score(NamedTuple):
    name: str
    output: int
    best: str  # Which values are good.
    model: float
    baseline: float


class ClassScore(NamedTuple):
    name: str
    n_rows: int
    n_predicted: int
    n_right: int


def main_scores(trial: Trial, estimator: Any) -> list[Score]:
    """Return two for each output, and a third for a booster of one quantile."""
    if trial.outcomes.target.classifies:
        return list(_of_classes(trial))
    fitted = unwrap_predictor(estimator)
    is_quantile = hasattr(fitted, "_loss_class") and fitted._loss_class.metric == "quantile"
    return list(_of_numbers(trial, fitted.alpha if is_quantile else None))


def further_scores(trial: Trial) -> Iterator[Score]:
    outcomes = trial.outcomes
    if outcomes.target.classifies:
        for k, (codes, shares) in enumerate(outcomes.by_head()):
            if shares.shape[1] == 2 and set(codes.tolist()) == {0, 1}:
                area = roc_auc_score(codes, shares[:, 1])
                yield Score("area under the ROC curve", k, "higher", area, 0.5)
        return
    for k, (y, known) in enumerate(zip(outcomes.truth.T, trial.known.T, strict=True)):
        if spread := _root_mean_square(y - y.mean()):
            errors = (_root_mean_square(x - y) for x in (outcomes.answers[:, k], known.mean()))
            yield Score("R²", k, "higher", *(1 - (error / spread) ** 2 for error in errors))
        if (found := outcomes.intervals) is not None:
            y, name = y[found.places], f"the {found.level:.0%} interval"
            constant = np.quantile(known, [0.5 - found.level / 2, 0.5 + found.level / 2])
            bounds = (found.lower[:, k], found.upper[:, k]), constant
            inside = (np.mean((low <= y) & (y <= high)) for low, high in bounds)
            yield Score(f"share inside {name}", k, f"near {found.level:g}", *inside)
            widths = (np.mean(high - low) for low, high in bounds)
            yield Score(f"mean width of {name}", k, "lower", *widths)


def by_class(trial: Trial, k: int) -> list[ClassScore]:
    """Return those of one output. Of many classes, those that are missed most often."""
    (codes, shares), classes = trial.outcomes.by_head()[k], trial.outcomes.target.outputs[k].classes
    said, n = shares.argmax(axis=1), shares.shape[1]
    counts = [np.bincount(x, minlength=n) for x in (codes[codes >= 0], said, said[said == codes])]
    kept = np.sort(np.argsort(counts[2] - counts[0], kind="stable")[:_MOST_CLASSES])
    return [ClassScore(cell(np.asarray(classes)[c]), *(int(x[c]) for x in counts)) for c in kept]


def digits(score: float) -> str:
    """Write a score to four digits, so that a column of them lines up."""
    return f"{score:,.0f}" if 1e3 <= abs(score) < 1e9 else f"{score:#.4g}"


def _of_classes(trial: Trial) -> Iterator[Score]:
    known = trial.known.reshape(len(trial.known), -1)
    for k, (codes, shares) in enumerate(trial.outcomes.by_head()):
        counts = np.bincount(known[:, k].astype(np.intp) + 1, minlength=shares.shape[1] + 1)[1:]
        both = shares, np.broadcast_to(counts / len(known), shares.shape)
        yield Score("accuracy", k, "higher", *(np.mean(p.argmax(axis=1) == codes) for p in both))
        yield Score("log loss", k, "lower", *(_log_loss(p, codes) for p in both))


def _log_loss(shares: F64x2, codes: Array) -> float:
    right = np.where(codes < 0, 0.0, shares[np.arange(len(codes)), codes])
    return float(0.0 - np.log(np.maximum(right, 1e-15)).mean())


def _of_numbers(trial: Trial, level: float | None) -> Iterator[Score]:
    """The best constant is another one for each score."""
    for k, known in enumerate(trial.known.T):
        y, found = trial.outcomes.truth[:, k], trial.outcomes.answers[:, k]
        yield Score("RMSE", k, "lower", *(_root_mean_square(x - y) for x in (found, known.mean())))
        misses = (np.abs(x - y).mean() for x in (found, np.median(known)))
        yield Score("mean absolute error", k, "lower", *misses)
        if level is not None:
            errors = found - y, np.quantile(known, level) - y
            losses = (np.maximum((1 - level) * e, -level * e).mean() for e in errors)
            yield Score("pinball loss", k, "lower", *losses)


def _root_mean_square(errors: Array) -> float:
    return float(np.hypot.reduce(errors, initial=0.0) / np.sqrt(len(errors)))
