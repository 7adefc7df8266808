"""`impurity_importance` and `permutation_importance`: how much a model relies on each column."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from weald.estimators.parameters import read_seed
from weald.estimators.parameters.common import SCORING
from weald.estimators.parameters.domains import integers
from weald.estimators.scoring import default_score, read_truth, scorer_of
from weald.explain.formatting import count, figure
from weald.explain.importance.clustering import correlated_columns
from weald.explain.importance.shuffling import with_rows_of
from weald.explain.outputs import explained_model, feature_names
from weald.explain.results import Result
from weald.models.model import Model
from weald.runtime.arrays import F64, F64x2
from weald.runtime.state import require
from weald.runtime.streams import RandomState, stream
from weald.runtime.warning import once, quietly
from weald.tables.names import match_names
from weald.tables.reading.columns import error_context
from weald.tables.reading.sources import open_table, records_to_frame
from weald.tables.table import Table
from weald.tables.unseen import read_new_rows
from weald.tables.weights import read_weights

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Importances(Result):
    """One entry for each column, or group of columns, in their own order. It prints sorted.

    Attributes
    ----------
    importances : (n_entries, n_repeats)
    feature_names : each entry's name
    groups : each entry's columns
    measure : what the numbers are
    baseline_score : the score with nothing shuffled, or None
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

    def to_frame(self) -> "pd.DataFrame":
        """Return each entry's `importance` and, if there were repeats, its `std`; largest first."""
        import pandas as pd

        index = pd.Index(self.feature_names, name="feature", tupleize_cols=False)
        spread = {"std": self.importances_std} if self.importances.shape[1] > 1 else {}
        frame = pd.DataFrame({"importance": self.importances_mean} | spread, index)
        return frame.sort_values("importance", ascending=False, kind="stable")

    def _summary(self) -> tuple[str, "pd.DataFrame"]:
        heading = f"Importance, as the {self.measure}"
        if self.baseline_score is not None:
            repeats = count(self.importances.shape[1], "repeat")
            heading += f", from {figure(self.baseline_score)}; {repeats}"
        return f"{heading}.", self.to_frame().rename_axis(None)


def impurity_importance(model: Any) -> Importances:
    """Return the model's `feature_importances_`, with the columns' names.

    They come from the training rows and favour columns of many values, so prefer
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
    """Return how much the score falls when each column is shuffled. Use rows that are new to it.

    Parameters
    ----------
    model : any of weald's fitted estimators
    feature_groups : columns to shuffle together, optional
        A list of lists, or {name: list}. Columns that it leaves out stand alone. "auto" joins
        columns that go together, which would otherwise stand in for one another.
    scoring : the name of one of scikit-learn's scorers, or a function (model, X, y)
        More is better. By default R², or accuracy.
    n_repeats : the number of shuffles
    sample_weight : one number per row, for the scorer
    """
    fitted = explained_model(model)
    integers(1).check(n_repeats=n_repeats)
    SCORING.check(scoring=scoring)
    table, seed = read_new_rows(fitted.schema, X := records_to_frame(X)), read_seed(random_state)
    require(table.n_rows > 1, "It takes at least two rows to shuffle a column.")
    groups, names = _read_groups(fitted, table, feature_groups), feature_names(fitted)
    score, words = _scorer(model, fitted, y, table.n_rows, scoring, sample_weight)
    in_X = match_names(fitted.schema.names, open_table(X).names, "X") or range(len(names))

    baseline, falls = score(X), np.empty((len(groups), n_repeats))
    for repeat in range(n_repeats):
        order = stream(seed, repeat).permutation(table.n_rows)
        for g, (_, columns) in enumerate(groups):
            falls[g, repeat] = baseline - score(with_rows_of(X, [in_X[j] for j in columns], order))
    members = [[names[j] for j in columns] for _, columns in groups]
    measure = f"fall in {words} when shuffled"
    return Importances(falls, [name for name, _ in groups], members, measure, baseline)


def _read_groups(model: Model, table: Table, given: Any) -> list[tuple[Any, list[int]]]:
    schema, names = model.schema, feature_names(model)
    if isinstance(given, str) and given == "auto":
        given = [
            [names[j] if schema.names else j for j in x] for x in correlated_columns(schema, table)
        ]
    require(
        given is None or (isinstance(given, Iterable) and not isinstance(given, str)),
        f"feature_groups must be None, 'auto', a list of lists or a dict of them, not {given!r}.",
    )
    named = (
        given.items()
        if isinstance(given, Mapping)
        else [(None, x) for x in (() if given is None else given)]
    )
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
    """Return the score as a function of the table, and its name."""
    target, weights = model.target, read_weights(sample_weight, n_rows)
    if scoring is not None:
        words = scoring if isinstance(scoring, str) else "score"
        return scorer_of(scoring, estimator, target, y, n_rows, weights), words
    truth = read_truth(target, y, n_rows)

    def score(X: Any) -> float:
        """Of several outputs it is their mean, so that a column counts for each that uses it."""
        with quietly():
            found = estimator.predict(X)
        if not target.subtargets:
            return default_score(target, truth, found, weights)
        by_output = zip(target.subtargets, truth.T, found.T, strict=True)
        return fmean(default_score(*output, weights) for output in by_output)

    return score, "accuracy" if target.classifies else "R²"
