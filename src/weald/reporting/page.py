"""`report`: one HTML page about a fitted model."""

import os
import warnings
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2

from weald.estimators.parameters import read_seed
from weald.estimators.parameters.domains import BOOLEAN, NONE, TEXT
from weald.estimators.scoring import read_truth
from weald.estimators.unwrapping import is_frozen, unwrap_predictor
from weald.estimators.wrapping.fitting import FitData, take
from weald.estimators.wrapping.pipelines import unfrozen
from weald.explain.formatting import count, shown
from weald.explain.outputs import explained_model
from weald.reporting import checks
from weald.reporting.columns import describe_columns
from weald.reporting.evaluation import Trial
from weald.reporting.scores import digits, further_scores, main_scores
from weald.reporting.sections import Explained
from weald.reporting.training_overlap import are_new
from weald.runtime.files import atomic_write, check_destination
from weald.runtime.state import require
from weald.runtime.streams import RandomState
from weald.runtime.warning import once
from weald.tables.examples import Examples
from weald.tables.reading.columns import error_context

_MOST_COLUMNS = 200


@once()
def report(
    model: Any,
    X: Any,
    y: Any,
    path: str | os.PathLike[str] = "report.html",
    *,
    held_out: bool | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    title: str | None = None,
    show_rows: bool = False,
    random_state: RandomState = 0,
) -> Path:
    """Write a self-contained page on how good a model is and how it works, and return its path.

    Scores are of rows that the scored model never saw. If X is new to the model, that is X.
    If it was fitted on X, they are of Auto's own folds, or of a fifth of X that a copy never saw.

    Parameters
    ----------
    model : any of weald's fitted estimators
    held_out : whether the model never saw X; by default it tells from the rows themselves
    sample_weight, groups : as in `fit`, for the copy. Scores count all rows alike but those of
        weight 0.
    title : the page's heading
    show_rows : show single rows of X and y: four explained in full, and hundreds as dots and curves
        By default no row can be read in the page.
    """
    model = unfrozen(model)
    fitted, seed = explained_model(model), read_seed(random_state)
    (NONE | BOOLEAN).check(held_out=held_out)
    BOOLEAN.check(show_rows=show_rows)
    (NONE | TEXT).check(title=title)
    with error_context("path"):
        path = Path(path)
    check_destination(path)
    rows = FitData.read(X, y, sample_weight, groups, fitted.target.classifies, several=True)
    if len(rows) < len(rows.y):
        X, y = take(rows.X, rows.row_numbers), take(rows.y, rows.row_numbers)
    remarks: list[str] = []
    if held_out is None:
        held_out, remarks = are_new(fitted, X, y)
    if is_frozen(model):
        require(
            held_out,
            "The frozen estimator was fitted on these rows, and cannot be fitted again without "
            "some. Pass rows that it never saw.",
        )
        remarks.append("If these rows calibrated the intervals, their coverage proves nothing.")
    is_auto = hasattr(model, "held_out_predictions_")
    trial = Trial.of_folds(model, rows) if is_auto and not held_out else None
    if groups is not None and (held_out or trial):
        cause = "these rows are new to the model" if held_out else "Auto's own folds are scored"
        warnings.warn(f"groups has no effect: {cause}.", stacklevel=2)
    if held_out:
        trial = Trial.on_new_rows(model, X, y)
    elif trial is None:
        trial = Trial.of_copy(model, rows, seed)
    write_page(model, X, y, path, trial, title, seed, remarks, bool(show_rows))
    return path


def write_page(
    estimator: Any,
    X: Any,
    y: Any,
    path: Path,
    trial: Trial | None,
    title: str | None,
    seed: int,
    remarks: list[str],
    show_rows: bool,
) -> None:
    model = explained_model(estimator)
    table, labels = model.schema.read(X), list(map(shown, model.target.labels))
    truth = read_truth(model.target, y, table.n_rows)
    scores = main_scores(trial, estimator) if trial else []
    doubts = [
        *remarks,
        *checks.about_left_out(model),
        *checks.about_columns(model, table, truth),
        *checks.about_classes(model, truth),
        *checks.about_trial(trial, scores),
    ]
    scores = sorted([*scores, *(further_scores(trial) if trial else ())], key=lambda x: x.output)
    explained = Explained(estimator, X, y, Examples(table, truth), seed, show_rows)
    kinds = dict.fromkeys(type(x).__name__ for x in (estimator, unwrap_predictor(estimator)))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("weald.reporting", "."),
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True,
    )  # fmt: skip
    page = environment.get_template("page.html.jinja").render(
        title=title
        or f"A model of {', '.join(labels[:3])}"
        + f" and {len(labels) - 3} more" * (len(labels) > 3),
        kind=" around ".join(kinds),
        parameters=_parameters(estimator),
        n_trained=model.summary and count(model.summary.sample.n_rows, "row"),
        n_columns=count(table.n_columns, "column"),
        n_rows=count(table.n_rows, "row"),
        warnings=doubts,
        trial=trial,
        scores=scores,
        labels=labels,
        digits=digits,
        values=explained.values,
        sections=list(explained.sections(trial)),
        columns=describe_columns(model.schema, table, _MOST_COLUMNS, show_rows),
        show_rows=show_rows,
        n_undescribed=max(table.n_columns - _MOST_COLUMNS, 0),
        version=metadata.version("weald"),
    )
    with atomic_write(path) as stream:
        stream.write(page.encode(errors="backslashreplace"))


def _parameters(estimator: Any) -> str:
    """List the plain settings that are not the defaults."""
    defaults = type(estimator)().get_params(deep=False)
    return ", ".join(
        f"{name}={value!r}"
        for name, value in estimator.get_params(deep=False).items()
        if isinstance(value, str | int | float)
        and value != defaults[name]
        and name not in ("verbose", "n_jobs")
    )
