"""The text that `weald fit` prints: the columns, the held-out scores and any warnings."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from weald.cli.messages import printable
from weald.estimators.scoring import observe_truth
from weald.reporting import checks
from weald.reporting.columns import describe_columns
from weald.reporting.evaluation import Evaluation
from weald.reporting.later_rows import LaterRows
from weald.reporting.scores import Score, digits, main_scores
from weald.tables.features.calendar import NAMES
from weald.tables.formatting import count
from weald.tables.schema import Schema
from weald.tables.targets.censoring import read_ends
from weald.tables.targets.target import Target

_MAX_CODES, _MAX_GENERATED = 10, 5


def describe_inputs(X: pd.DataFrame, estimator: Any) -> Iterator[str]:
    """Yield a line for each input column: its name, kind, range and missing values."""
    lines = describe_columns(*Schema.learn(X, estimator.categorical_features))
    width = min(max(len(line.name) for line in lines), 40)
    for label, (name, kind, detail, n_missing) in zip(X, lines, strict=True):
        missing = f"; {n_missing:,} missing" if 0 < n_missing < len(X) else ""
        kind = "exposure" if label == getattr(estimator, "exposure", None) else kind
        yield f"  {name:<{width}}  {kind:<8}  {detail}{missing}"


def describe_target(y: pd.DataFrame, estimator: Any) -> str:
    """Return a line that says whether the target is taken as a number or as a class."""
    names, n_values = ", ".join(map(printable, y)), y.iloc[:, 0].nunique()
    if y.shape[1] > 1:
        return f"Targets {names}: taken as numbers."
    if is_classifier(estimator):
        return f"Target {names}: taken as a class ({count(n_values, 'class')})."
    may_be_codes = n_values <= _MAX_CODES and y.dtypes.iloc[0].kind == "i"
    may_be_codes &= estimator.support == "auto" and getattr(estimator, "exposure", None) is None
    hint = " (--task classification takes it as a class)" if may_be_codes else ""
    return f"Target {names}: taken as a number{hint}."


def count_inexact(y: pd.DataFrame) -> Iterator[str]:
    """Yield a line for each numeric target that has censored or missing values."""
    for name, column in y.items():
        low, high = read_ends(column, "y")[:, [0, -1]].T
        has_low, has_high = np.isfinite(low), np.isfinite(high)
        kinds = {
            "censored below a limit": ~has_low & has_high,
            "censored above a limit": has_low & ~has_high,
            "censored between limits": has_low & has_high & (low < high),
            "missing": ~has_low & ~has_high,
        }
        if parts := [f"{rows.sum():,} {kind}" for kind, rows in kinds.items() if rows.any()]:
            yield f"  {printable(name)}: {(low == high).sum():,} exact, {', '.join(parts)}"


def describe_support(estimator: Any) -> Iterator[str]:
    """Yield a line for each of a regressor's targets, on the values that it can take."""
    target = estimator.model_.target
    if target.classifies:
        return
    for k, name in enumerate(map(printable, target.labels)):
        flag = "--support" + f" {name}=" * (target.n_outputs > 1)
        source = f"inferred; {flag} overrides it with 0:100, 0:, count or real"
        source = "as declared" if target.real_support.is_declared[k] else source
        yield f"Support of {name}: {target.real_support.in_words(k)} ({source})."


def list_warnings(
    estimator: Any, X: pd.DataFrame, y: Any, evaluation: Evaluation | None
) -> Iterator[str]:
    """Yield warnings of identifier columns, target leaks and poor scores."""
    model = estimator.model_
    truth = observe_truth(model.target, y, len(X)).y
    yield from checks.check_columns(model, model.schema.read(X), truth)
    if evaluation is not None:
        yield from checks.check_scores(evaluation, main_scores(evaluation, estimator))


def describe_reading(estimator: Any) -> Iterator[str]:
    """Yield a line for each column that the fit took as free text, or whose calendar it used."""
    schema = estimator.model_.schema
    for j in schema.vocabularies:
        yield f"Read {printable(schema.label(j))} as free text (--set text_features=none does not)."
    for j, cycles in schema.cycles.items():
        if parts := ", ".join(NAMES[x] for x in cycles):
            yield f"Derived from {printable(schema.label(j))}: {parts}."


def describe_scores(evaluation: Evaluation | None, estimator: Any) -> Iterator[str]:
    """Yield tables of held-out scores beside a constant baseline's, and a blend's members."""
    target, later = estimator.model_.target, LaterRows.of(estimator.model_)
    if later is not None:
        yield f"Validated in time (--time) by {printable(later.reach)}."
        yield from _score_table("On later rows:", later.scores, target)
    if evaluation is None:
        yield "Too few rows, or groups, to hold any out for a score."
        return
    rows = count(len(evaluation.predictions.truth), "held-out row")
    heading = f"On {rows}{' within the span' * (later is not None)}:"
    yield from _score_table(heading, main_scores(evaluation, estimator), target)
    if hasattr(estimator, "members_"):
        metric = "RMSE" if "rmse" in estimator.members_ else "log loss"
        width = max(map(len, ["Members:    ", *estimator.members_.index]))
        for_later = "  for later rows" * ("later_weight" in estimator.members_)
        yield f"{'Members:':<{width + 2}}  {metric:>10}  {'weight':>6}{for_later}"
        for name, loss, weight, *others in estimator.members_.itertuples():
            more = "".join(f"  {x:>14.0%}" for x in others)
            yield f"  {name.replace('_', ' '):<{width}}  {digits(loss):>10}  {weight:>6.0%}{more}"


def describe_generated(estimator: Any) -> Iterator[str]:
    """Yield the leading generated features, each with its fraction of its booster's gain."""
    if hasattr(estimator, "generated_features_") and len(found := estimator.generated_features_):
        yield f"Generated features ({len(found)}), by their importance:"
        for name, importance in found["importance"][:_MAX_GENERATED].items():
            yield f"  {importance:>4.0%}  {printable(name)}"


def _score_table(heading: str, scores: list[Score], target: Target) -> Iterator[str]:
    labels = [f" of {printable(label)}" * (target.n_outputs > 1) for label in target.labels]
    names = [f"  {score.name}{labels[score.output]}" for score in scores]
    width = max(map(len, [heading, *names]))
    yield f"{heading:<{width}}  {'model':>10}  {'constant baseline':>17}"
    for name, score in zip(names, scores, strict=True):
        yield f"{name:<{width}}  {digits(score.model):>10}  {digits(score.baseline):>17}"
