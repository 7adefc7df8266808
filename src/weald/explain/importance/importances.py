"""Measure how much a model relies on each column, by impurity or by permutation."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from weald.estimators.parameters import read_seed
from weald.estimators.parameters.common import SCORING
from weald.estimators.parameters.domains import integers
from weald.estimators.scoring import (
    default_score,
    default_score_name,
    is_ranker,
    observe_truth,
    scorer_of,
)
from weald.explain.importance.clustering import correlated_columns
from weald.explain.importance.shuffling import permute_columns
from weald.explain.outputs import explained_model, feature_names
from weald.explain.results import Result
from weald.models.model import Model
from weald.runtime.arrays import F64, F64x2
from weald.runtime.state import require
from weald.runtime.streams import RandomState, stream
from weald.runtime.warning import once, quietly
from weald.tables.formatting import count, format_number
from weald.tables.names import match_names
from weald.tables.reading.columns import error_context
from weald.tables.reading.sources import open_table, records_to_frame
from weald.tables.table import Table
from weald.tables.unseen import read_new_rows
from weald.tables.weights import read_weights


@dataclass(frozen=True, eq=False, repr=False)
class Importances(Result):
    """The importance of each column, or group of columns. It prints the largest first.

    Attributes
    ----------
    importances : (n_entries, n_repeats), with an entry for each column or group, unsorted
    feature_names : each entry's name
    groups : each entry's columns
    measure : what the numbers measure, in words
    baseline_score : the score with nothing shuffled, or None for impurity importance
    """

    importances: F64x2
    feature_names: list[Any]
    groups: list[list[Any]]
    measure: str
    baseline_score: float | None = None

    @property
    def importances_mean(self) -> F64:
        """The mean over the repeats."""
        return np.asarray(self.importances.mean(axis=1))

    @property
    def importances_std(self) -> F64:
        """The standard deviation over the repeats."""
        return np.asarray(self.importances.std(axis=1))

    def to_frame(self) -> pd.DataFrame:
        """Return each entry's `importance` and, if there were repeats, its `std`; largest first."""

        index = pd.Index(self.feature_names, name="feature", tupleize_cols=False)
        spread = {"std": self.importances_std} if self.importances.shape[1] > 1 else {}
        frame = pd.DataFrame({"importance": self.importances_mean} | spread, index)
        return frame.sort_values("importance", ascending=False, kind="stable")

    def _summary(self) -> tuple[str, pd.DataFrame]:
        heading = f"Importance, as the {self.measure}"
        if self.baseline_score is not None:
            repeats = count(self.importances.shape[1], "repeat")
            heading += f", from {format_number(self.baseline_score)}; {repeats}"
        return f"{heading}.", self.to_frame().rename_axis(None)


def impurity_importance(model: Any) -> Importances:
    """Return the model's `feature_importances_` as `Importances`, with the columns' names.

    They come from the training rows and favour columns with many distinct values, so prefer
    `permutation_importance` on rows that the model never saw.
    """
    fitted = explained_model(model)
    names = feature_names(fitted)
    measure = f"share of {fitted.member.importance_measure}"
    return Importances(fitted.importances()[:, None], names, [[x] for x in names], measure)


@once()
def permutation_importance(
    model: Any,
    X: Any,
    y: Any,
    feature_groups: Any = None,
    *,
    scoring: Any = None,
    n_repeats: int = 5,
    sample_weight: Any = None,
    random_state: RandomState = None,
) -> Importances:
    """Return how much the model's score falls when each column is shuffled, as `Importances`.

    Parameters
    ----------
    model : any of weald's fitted estimators
    X, y : the rows to score, which the model should not have been fitted on
    feature_groups : columns to shuffle together, optional
        A list of lists, or {name: list}. Any other column is shuffled alone. "auto" groups
        correlated columns, which would otherwise stand in for one another.
    scoring : "concordance", the name of one of scikit-learn's scorers, or a function (model, X, y)
        Higher must be better. By default R², accuracy or, for a censored target, concordance.
    n_repeats : the number of times that each column is shuffled
    sample_weight : one number per row, for the scorer
    """
    fitted = explained_model(model)
    integers(1).check(n_repeats=n_repeats)
    SCORING.check(scoring=scoring)
    table, seed = read_new_rows(fitted.schema, X := records_to_frame(X)), read_seed(random_state)
    require(table.n_rows > 1, "X needs at least two rows, so that they can be shuffled.")
    groups, names = _read_groups(fitted, table, feature_groups), feature_names(fitted)
    score, score_name = _scorer(model, fitted, y, table.n_rows, scoring, sample_weight)
    in_X = match_names(fitted.schema.names, open_table(X).names, "X") or range(len(names))

    baseline, decreases = score(X), np.empty((len(groups), n_repeats))
    for repeat in range(n_repeats):
        order = stream(seed, repeat).permutation(table.n_rows)
        for g, (_, columns) in enumerate(groups):
            shuffled = permute_columns(X, [in_X[j] for j in columns], order)
            decreases[g, repeat] = baseline - score(shuffled)
    members = [[names[j] for j in columns] for _, columns in groups]
    measure = f"fall in {score_name} when shuffled"
    return Importances(decreases, [name for name, _ in groups], members, measure, baseline)


def _read_groups(model: Model, table: Table, given: Any) -> list[tuple[Any, list[int]]]:
    """Return each group's name and columns, followed by the columns that are in no group."""
    schema, names = model.schema, feature_names(model)
    if isinstance(given, str) and given == "auto":
        clusters = correlated_columns(schema, table)
        given = [[names[j] if schema.names else j for j in cluster] for cluster in clusters]
    given = () if given is None else given
    require(
        (isinstance(given, Iterable) and not isinstance(given, str)),
        f"feature_groups must be None, 'auto', a list of lists or a dict of them, not {given!r}.",
    )
    named = given.items() if isinstance(given, Mapping) else [(None, x) for x in given]
    groups: list[tuple[Any, list[int]]] = []
    for name, members in named:
        with error_context("feature_groups"):
            columns = list(dict.fromkeys(schema.positions(members)))
            require(columns, "a group is empty")
        joined = " + ".join(map(schema.label, columns)) if columns[1:] else names[columns[0]]
        groups.append((joined if name is None else name, columns))
    grouped = {j for _, columns in groups for j in columns}
    return groups + [(name, [j]) for j, name in enumerate(names) if j not in grouped]


def _scorer(
    estimator: Any, model: Model, y: Any, n_rows: int, scoring: Any, sample_weight: Any
) -> tuple[Callable[[Any], float], str]:
    """Return a function that scores the model on a table, and the score's name."""
    target, weights = model.target, read_weights(sample_weight, n_rows)
    if scoring is not None:
        score_name = scoring if isinstance(scoring, str) else "score"
        return scorer_of(scoring, estimator, target, y, n_rows, weights), score_name
    require(
        not is_ranker(estimator),
        "A ranker's score needs its queries: pass "
        "scoring=lambda model, X, y: model.score(X, y, groups=queries).",
    )
    truth, bounds = observe_truth(target, y, n_rows)

    def score(X: Any) -> float:
        """Average the outputs' scores, so that a column counts for each output that uses it."""
        with quietly():
            predicted = estimator.predict(X)
        if not target.subtargets:
            return default_score(target, truth, predicted, weights, bounds)
        by_output = zip(target.subtargets, truth.T, predicted.T, strict=True)
        return fmean(default_score(*output, weights) for output in by_output)

    return score, default_score_name(target, bounds)
