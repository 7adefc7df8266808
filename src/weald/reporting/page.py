"""Write a self-contained HTML report about a fitted model: `report`."""

import os
import warnings
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2

from weald.estimators.parameters import read_seed
from weald.estimators.parameters.domains import BOOLEAN, NONE, TEXT
from weald.estimators.scoring import is_ranker, observe_truth
from weald.estimators.unwrapping import is_frozen, unwrap_predictor
from weald.estimators.wrapping.fitting import FitData, take
from weald.estimators.wrapping.pipelines import unfrozen
from weald.explain.outputs import explained_model
from weald.reporting import checks, pictures
from weald.reporting.columns import describe_columns
from weald.reporting.evaluation import Evaluation
from weald.reporting.later_rows import LaterRows
from weald.reporting.scores import digits, further_scores, main_scores
from weald.reporting.sections import MAX_OUTPUTS, Explained
from weald.reporting.targets import describe_targets
from weald.reporting.training_overlap import are_new
from weald.runtime.files import atomic_write, check_destination
from weald.runtime.state import require
from weald.runtime.streams import RandomState
from weald.runtime.warning import once
from weald.tables.examples import Examples
from weald.tables.formatting import count, format_name
from weald.tables.reading.columns import error_context

_MAX_COLUMNS = 200
_UNKNOWN_ROWS = (
    "This model does not know its training rows. If these rows trained or calibrated it, the "
    "scores are too good."
)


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
    """Write a self-contained HTML page on a model's accuracy and behaviour, and return its path.

    Scores always come from rows that the scored model never saw. If X is new to the model, they
    come from X. If the model was fitted on X, they come from Auto's own folds, or else from a copy
    of the model that is fitted without a fifth of X.

    Parameters
    ----------
    model : any of weald's fitted estimators
    held_out : whether the model never saw X; by default this is detected from the rows
    sample_weight, groups : as in `fit`, for fitting the copy
        Scores are weighted too, but for the intervals' coverage and width.
    title : the page's heading
    show_rows : whether to show single rows of X and y
        True explains four rows in full, and draws hundreds as dots and curves. By default no row
        can be read from the page.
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
    if is_ranker(model):
        raise TypeError("The report does not score rankings. Use score, and weald.shap_values.")
    if hasattr(model, "source_"):
        require(
            held_out is not False, "This model cannot be refitted; pass rows that it never saw."
        )
        remarks += [_UNKNOWN_ROWS] * (held_out is None)
        held_out = True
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
    evaluation = Evaluation.of_folds(model, rows) if is_auto and not held_out else None
    if groups is not None and (held_out or evaluation):
        cause = "these rows are new to the model" if held_out else "Auto's own folds are scored"
        warnings.warn(f"groups has no effect: {cause}.", stacklevel=2)
    if held_out:
        evaluation = Evaluation.on_new_rows(model, X, y, rows.weights)
    elif evaluation is None:
        evaluation = Evaluation.of_copy(model, rows, seed)
    write_page(model, X, y, path, evaluation, title, seed, remarks, bool(show_rows))
    return path


def write_page(
    estimator: Any,
    X: Any,
    y: Any,
    path: Path,
    evaluation: Evaluation | None,
    title: str | None,
    seed: int,
    remarks: list[str],
    show_rows: bool,
) -> None:
    """Fill in the page's template and write it. `remarks` come first among its warnings."""
    model = explained_model(estimator)
    table, labels = model.schema.read(X), list(map(format_name, model.target.labels))
    truth, bounds = observe_truth(model.target, y, table.n_rows)
    rows = Examples(table, truth, bounds=bounds)
    scores = main_scores(evaluation, estimator) if evaluation else []
    findings = [
        *remarks,
        *checks.check_dropped_columns(model),
        *checks.check_columns(model, table, truth),
        *checks.check_classes(model, truth),
        *checks.check_scores(evaluation, scores),
    ]
    scores += further_scores(evaluation) if evaluation else ()
    scores.sort(key=lambda score: score.output)
    explained = Explained(estimator, X, y, rows, seed, show_rows)
    kinds = dict.fromkeys(type(x).__name__ for x in (estimator, unwrap_predictor(estimator)))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("weald.reporting", "."),
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True,
    )  # fmt: skip
    is_own = not hasattr(estimator, "source_")  # A converted model's summary is of other rows.
    more = f" and {len(labels) - 3} more" * (len(labels) > 3)
    page = environment.get_template("page.html.jinja").render(
        title=title or f"A model of {', '.join(labels[:3])}{more}",
        kind=" around ".join(kinds),
        parameters=_parameters(estimator),
        n_trained=is_own and model.summary and count(model.summary.sample.n_rows, "row"),
        n_columns=count(table.n_columns, "column"),
        n_rows=count(table.n_rows, "row"),
        targets=list(describe_targets(model, rows, MAX_OUTPUTS)),
        warnings=findings,
        evaluation=evaluation,
        later=(later := LaterRows.of(model)),
        over_time=list(pictures.of_time(model, MAX_OUTPUTS)) if later else [],
        scores=scores,
        labels=labels,
        digits=digits,
        values=explained.values,
        sections=list(explained.sections(evaluation)),
        columns=describe_columns(model.schema, table, _MAX_COLUMNS, show_rows),
        show_rows=show_rows,
        n_undescribed=max(table.n_columns - _MAX_COLUMNS, 0),
        version=metadata.version("weald"),
    )
    with atomic_write(path) as stream:
        stream.write(page.encode(errors="backslashreplace"))


def _parameters(estimator: Any) -> str:
    """List the estimator's numeric and text parameters that differ from their defaults."""
    defaults = type(estimator)().get_params(deep=False)
    return ", ".join(
        f"{name}={value!r}"
        for name, value in estimator.get_params(deep=False).items()
        if isinstance(value, str | int | float)
        and value != defaults[name]
        and name not in ("verbose", "n_jobs")
    )
