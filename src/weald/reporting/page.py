"""`report`: one HTML page about a fitted model."""

import os
from collections.abc import Iterator
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from sklearn.utils import indexable

from weald.estimators.parameters.kinds import BOOLEAN, NONE
from weald.estimators.wrapping import Rows, take
from weald.explain.dependence import partial_dependence
from weald.explain.outcomes import Outcomes, read_truth, some_rows
from weald.explain.outputs import explained_model, predicting
from weald.explain.shapley.explaining import shap_values
from weald.explain.shapley.values import ShapValues
from weald.explain.wording import count, shown
from weald.models.model import Model
from weald.reporting import cautions, pictures
from weald.reporting.columns import describe_columns
from weald.reporting.pictures import Picture
from weald.reporting.scores import digits, further_scores, main_scores
from weald.reporting.trial import Trial
from weald.runtime.files import check_destination, replacing
from weald.runtime.state import require
from weald.runtime.streams import RandomState, root_seed

MAX_OUTPUTS = 6
"""Further targets get their scores, but no pictures."""

_LEADING, _MOST_COLUMNS = 6, 200
_EXACT_ROWS, _SAMPLED_ROWS, _CURVES = 400, 120, 120
_MOST_VALUES, _MOST_PREDICTIONS = 2**24, 2**17


class _Section(NamedTuple):
    """The pictures of one output."""

    name: str
    sureness: list[Picture]
    importance: list[Picture]
    effects: list[Picture]
    rows: list[Picture]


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
    random_state: RandomState = 0,
) -> Path:
    """Write a self-contained page on how good a model is and how it works, and return its path.

    Scores are always of rows that the scored model never saw. If X is new to the model, that is X.
    If it was fitted on X, they are of Auto's own folds, or of a fifth of X that a copy never saw.

    Parameters
    ----------
    model : any of weald's fitted estimators
    held_out : whether the model never saw X; by default it tells from the rows themselves
    sample_weight, groups : as in `fit`, for the copy. Scores count all rows alike but those of
        weight 0.
    title : the page's heading
    """
    fitted, seed, kind = explained_model(model), root_seed(random_state), NONE | BOOLEAN
    require(kind.accepts(held_out), f"held_out must be {kind.words}, not {held_out!r}.")
    check_destination(Path(path))
    rows = Rows.read(X, y, sample_weight, groups, fitted.target.classifies, several=True)[1]
    given = X, y, sample_weight, groups
    if len(rows) < len(rows.y):
        X, y = take(rows.X, rows.counted), take(rows.y, rows.counted)
    remarks: list[str] = []
    if held_out is None:
        held_out, remarks = _are_new(fitted, X, y)
    if held_out:
        trial: Trial | None = Trial.on_new_rows(model, X, y)
    else:
        is_auto = fitted.parts and predicting(model) is model
        trial = Trial.of_folds(model) if is_auto else Trial.of_copy(model, *given, seed)
    write_page(model, X, y, Path(path), trial, title, seed, remarks)
    return Path(path)


def write_page(
    estimator: Any,
    X: Any,
    y: Any,
    path: Path,
    trial: Trial | None,
    title: str | None,
    seed: int,
    remarks: list[str],
) -> None:
    model = explained_model(estimator)
    table, labels = model.schema.read(X), list(map(shown, model.target.labels))
    truth = read_truth(model.target, y, table.n_rows)
    scores = main_scores(trial, estimator) if trial else []
    warnings = [
        *remarks,
        *cautions.about_columns(model, table, truth),
        *cautions.about_classes(model, truth),
        *cautions.about_trial(trial, scores),
    ]
    scores = sorted([*scores, *(further_scores(trial) if trial else ())], key=lambda x: x.output)
    values, outcomes, curve_rows = _explain_some(estimator, model, indexable(X)[0], y, seed)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("weald.reporting", "."),
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True,
    )  # fmt: skip
    page = environment.get_template("page.html.jinja").render(
        title=title
        or f"A model of {', '.join(labels[:3])}"
        + f" and {len(labels) - 3} more" * (len(labels) > 3),
        kind=type(estimator).__name__,
        parameters=_parameters(estimator),
        n_trained=model.footprint and count(model.footprint.sample.n_rows, "row"),
        n_columns=count(table.n_columns, "column"),
        n_rows=count(table.n_rows, "row"),
        warnings=warnings,
        trial=trial,
        scores=scores,
        labels=labels,
        digits=digits,
        values=values,
        sections=list(_sections(estimator, trial, values, outcomes, curve_rows)),
        columns=describe_columns(model.schema, table, _MOST_COLUMNS),
        n_undescribed=max(table.n_columns - _MOST_COLUMNS, 0),
        version=metadata.version("weald"),
    )
    with replacing(path) as stream:
        stream.write(page.encode(errors="backslashreplace"))


def _are_new(model: Model, X: Any, y: Any) -> tuple[bool, list[str]]:
    """Tell whether the model never saw these rows, and return any doubts about that."""
    require(model.footprint, "This tree cannot tell which rows it saw; set held_out.")
    assert model.footprint is not None
    table = model.schema.read(X)
    seen = model.footprint.sample.share_seen(table, read_truth(model.target, y, table.n_rows))
    if np.isnan(seen):
        return True, [
            "These rows are too few to tell whether the model was fitted on them. They are taken as new."
        ]
    if 0.1 <= seen < 0.5:
        return True, [
            f"About {round(seen, 1):.0%} of these rows also occur in training, which flatters the scores."
        ]
    return seen < 0.5, []


def _explain_some(
    estimator: Any, model: Model, X: Any, y: Any, seed: int
) -> tuple[ShapValues, Outcomes, Any]:
    """Return SHAP values and outcomes for as many rows as take a moment, and rows for curves."""
    n_rows, p = model.schema.read(X).n_rows, model.schema.n_columns
    most = min(_EXACT_ROWS, _MOST_VALUES // (p * model.target.n_columns))
    options: dict[str, Any] = {}
    if not model.is_hard and model.footprint is not None:
        options = {"n_permutations": 2, "random_state": seed}
        per_row = 2 * p * max(len(model.footprint.sample.background), 1)
        most = min(_SAMPLED_ROWS, _MOST_PREDICTIONS // per_row)
    rows = some_rows(n_rows, max(most, 12))
    inputs, targets = take(X, rows), take(y if hasattr(y, "shape") else np.asarray(y), rows)
    values = shap_values(estimator, inputs, **options)
    if isinstance(values.inputs.index, np.ndarray):
        values = replace(values, inputs=replace(values.inputs, index=rows))
    return (
        values,
        Outcomes.of(estimator, inputs, targets, None),
        take(X, some_rows(n_rows, _CURVES)),
    )


def _sections(
    estimator: Any, trial: Trial | None, values: ShapValues, outcomes: Outcomes, curve_rows: Any
) -> Iterator[_Section]:
    target, schema, curves = outcomes.target, values.inputs.schema, {}
    sizes = np.abs(values.values).mean(axis=0).reshape(schema.n_columns, -1)
    by_output = (
        target.split_columns(sizes) if target.classifies else np.hsplit(sizes, sizes.shape[1])
    )
    first = np.cumsum([0, *(x.shape[1] for x in by_output)])
    for k, own in enumerate(by_output[:MAX_OUTPUTS]):
        output = (
            None
            if target.n_outputs == 1
            else values.output_names[first[k] + own.sum(axis=0).argmax()]
        )
        leading = [
            j
            for j in np.argsort(-own.sum(axis=1), kind="stable")[:_LEADING].tolist()
            if own[j].any() and np.isfinite(schema.low[j])
        ]
        for j in set(leading) - set(curves):
            name = schema.names[j] if schema.names else j
            curves[j] = partial_dependence(
                estimator, curve_rows, [name], grid_resolution=20 if j in schema.levels else 30
            )
        truth = outcomes.truth.reshape(len(values), -1)[:, k]
        yield _Section(
            shown(target.labels[k]),
            list(pictures.of_trial(trial, k)) if trial else [],
            list(pictures.of_importance(values, output)),
            [pictures.of_effect(curves[j], output) for j in leading],
            list(pictures.of_rows(values, output, target, k, outcomes.answers, truth)),
        )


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
