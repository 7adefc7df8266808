"""What `weald fit` says about a table, and about how well a model predicts it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from weald.cli.messages import count, printable
from weald.runtime.arrays import Array
from weald.runtime.streams import root_seed, stream
from weald.tables.scalars import Kind
from weald.tables.schema import Schema
from weald.tables.splitting import hold_out
from weald.tables.targets import Target
from weald.tables.weights import read_groups

_HELD_OUT = 0.2
_SHOWN_LEVELS = 4
_MOST_CODES = 10
_TOO_FEW = "Too few rows, or groups, to hold any out for a score."


def describe_columns(X: pd.DataFrame, categorical_features: Any) -> Iterator[str]:
    schema, _ = Schema.learn(X, categorical_features)
    names = [printable(name) for name in X]
    width = min(max(map(len, names)), 40)
    for j, n_missing in enumerate(X.isna().sum()):
        kind = Kind(schema.kinds[j])
        if n_missing == len(X):
            detail = "empty"
        elif kind is Kind.CATEGORY:
            levels = schema.levels[j]
            shown = [printable(level)[:24] for level in levels[:_SHOWN_LEVELS]]
            detail = ", ".join(shown + ["..."] * (len(levels) > _SHOWN_LEVELS))
            detail = f"{count(len(levels), 'level')}: {detail}"
        elif kind is Kind.NUMBER:
            detail = f"{schema.low[j]:.8g} to {schema.high[j]:.8g}"
        else:
            detail = f"{X.iloc[:, j].min()} to {X.iloc[:, j].max()}".replace(" 00:00:00", "")
        gaps = f"; {n_missing:,} missing" if 0 < n_missing < len(X) else ""
        yield f"  {names[j]:<{width}}  {kind.name.lower():<8}  {detail}{gaps}"


def describe_target(y: pd.DataFrame, classify: bool) -> str:
    names, n_values = ", ".join(map(printable, y)), y.iloc[:, 0].nunique()
    if y.shape[1] > 1:
        return f"Targets {names}: taken as numbers."
    if classify:
        return f"Target {names}: taken as a class ({count(n_values, 'class')})."
    may_be_codes = n_values <= _MOST_CODES and y.dtypes.iloc[0].kind == "i"
    hint = " (--task classification takes it as a class)" if may_be_codes else ""
    return f"Target {names}: taken as a number{hint}."


def describe_trial(estimator: Any, X: pd.DataFrame, y: Any, groups: Any) -> Iterator[str]:
    """Fit a copy on most rows, and score it and the best constant on the others."""
    classify = is_classifier(estimator)
    target, values = Target.learn(y, len(X), classify)
    rng = stream(root_seed(estimator.random_state))
    held = hold_out(
        len(X), _HELD_OUT, rng, values if classify else None, read_groups(groups, len(X))
    )
    if not held.any():
        yield _TOO_FEW
        return
    try:
        trial = clone(estimator).fit(
            X[~held], y[~held], groups=None if groups is None else groups[~held]
        )
    except ValueError as error:
        raise ValueError(
            f"in the trial fit, on four fifths of the rows ({(~held).sum():,} of {len(X):,}): "
            f"{error}"
        ) from error
    answers = trial.predict_proba(X[held]) if classify else trial.predict(X[held])
    level = estimator.alpha if getattr(estimator, "loss", None) == "quantile" else None
    yield from _describe_scores(target, answers, values[held], values[~held], level)


def describe_blend(auto: Any, y: Any) -> Iterator[str]:
    """Score Auto on its own folds, and say what each member brings."""
    target, values = Target.learn(y, len(y), is_classifier(auto))
    answers = auto.held_out_predictions_.reshape(len(y), -1)
    if not (held := ~np.isnan(answers[:, 0])).any():
        yield _TOO_FEW
        return
    yield from _describe_scores(target, answers[held], values[held], values, None)
    yield f"{'Members:':<14}  {'log loss' if target.classifies else 'RMSE':>10}  {'weight':>6}"
    for name, score, weight in auto.members_.itertuples():
        yield f"  {name.replace('_', ' '):<12}  {_figure(score):>10}  {weight:>6.0%}"


def _describe_scores(
    target: Target, answers: Array, truth: Array, seen: Array, level: float | None
) -> Iterator[str]:
    """Compare answers with the best constant for the `seen` rows. `level` is a quantile's."""
    if target.classifies:
        shares = np.tile(np.bincount(seen) / len(seen), (len(truth), 1))
        scores = [_classify_scores(p, truth) for p in (answers, shares)]
    else:
        errors = answers.reshape(truth.shape) - truth
        scores = [
            _regress_scores(errors, errors, target),
            _regress_scores(seen.mean(axis=0) - truth, np.median(seen, axis=0) - truth, target),
        ]
        if level is not None:
            scores[0] |= _pinball_scores(errors, level, target)
            scores[1] |= _pinball_scores(np.quantile(seen, level, axis=0) - truth, level, target)
    heading = f"On {count(len(truth), 'held-out row')}:"
    width = max(len(heading), 2 + max(map(len, scores[0])))
    yield f"{heading:<{width}}  {'model':>10}  {'constant baseline':>17}"
    for name, score in scores[0].items():
        yield f"{'  ' + name:<{width}}  {_figure(score):>10}  {_figure(scores[1][name]):>17}"


def _figure(score: float) -> str:
    return f"{score:,.0f}" if 1e3 <= score < 1e9 else f"{score:#.4g}"


def _classify_scores(probabilities: Array, truth: Array) -> dict[str, float]:
    right = probabilities[np.arange(len(truth)), truth]
    return {
        "accuracy": np.mean(probabilities.argmax(axis=1) == truth),
        "log loss": 0.0 - np.log(np.maximum(right, 1e-15)).mean(),
    }


def _regress_scores(of_mean: Array, of_median: Array, target: Target) -> dict[str, float]:
    """Take the errors twice, since the best constant is another one for each score."""
    scores = {}
    for k, suffix in enumerate(_suffixes(target)):
        scores[f"RMSE{suffix}"] = np.sqrt(np.mean(of_mean[:, k] ** 2))
        scores[f"mean absolute error{suffix}"] = np.abs(of_median[:, k]).mean()
    return scores


def _pinball_scores(errors: Array, level: float, target: Target) -> dict[str, float]:
    losses = np.maximum((1 - level) * errors, -level * errors).mean(axis=0)
    return {f"pinball loss{suffix}": losses[k] for k, suffix in enumerate(_suffixes(target))}


def _suffixes(target: Target) -> list[str]:
    return [f" of {printable(name)}" if target.n_outputs > 1 else "" for name in target.names or ()]
