"""Draw the report's plots as SVG images, which the page embeds as data URLs."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from weald import plot
from weald.explain.outputs import choose_output, class_labels, explained_model, with_all_outputs
from weald.explain.partial_dependence import PartialDependence
from weald.explain.predictions import Predictions
from weald.explain.shapley.results import ShapValues
from weald.models.model import Model
from weald.plot.contours import leading_numbers
from weald.plot.dependence_curves import most_changed
from weald.plot.errors import GROUP_ROWS, draw_parity, draw_residuals
from weald.plot.style import list_height
from weald.plot.survival_curves import draw_survival
from weald.plot.time_errors import draw_error_over_time
from weald.plot.uncertainty import draw_calibration, draw_grouped_intervals, draw_intervals
from weald.reporting.evaluation import Evaluation
from weald.runtime.arrays import F64x2
from weald.tables.formatting import format_cell, format_name, format_number
from weald.tables.summary.synthetic import MIN_DISTINCT_ROWS
from weald.tables.targets.target import GAP, Target

_LINES = 10


class Picture(NamedTuple):
    """An image as a data URL, and its caption."""

    source: str
    caption: str


def of_errors(evaluation: Evaluation, k: int, show_rows: bool) -> Iterator[Picture]:
    """Yield the parity and the residuals of a regressor's output k."""
    predictions = evaluation.predictions.observed(k)
    if predictions.target.classifies or not len(predictions):
        return
    if show_rows or (len(predictions) >= GROUP_ROWS and not predictions.is_censored(k)):
        rows = f"held-out rows{'' if show_rows else ' in groups'}"
        yield _draw(partial(draw_parity, predictions, k, show_rows), 4.0, f"Parity of {rows}.")
        caption = f"Residuals of {rows}. A trend is a bias."
        yield _draw(partial(draw_residuals, predictions, k, show_rows), 4.0, caption)


def of_contours(estimator: Any, X: Any, output: Any) -> Iterator[Picture]:
    """Yield the contours over the two leading columns of numbers, if the model has two."""
    model = explained_model(estimator)
    if model.summary is not None and len(columns := leading_numbers(model)) == 2:
        first, second = (format_name(model.schema.label(j)) for j in columns)
        caption = f"The prediction over {first} and {second}, with any other columns held."
        yield _draw(partial(plot.contour, estimator, X, output=output), 4.4, caption)


def of_uncertainty(evaluation: Evaluation, k: int, show_rows: bool) -> Iterator[Picture]:
    """Yield output k's calibration, intervals and survival curves, where the model has them."""
    predictions, min_rows = (
        evaluation.predictions.observed(k),
        1 if show_rows else MIN_DISTINCT_ROWS,
    )
    intervals = predictions.intervals
    if predictions.target.classifies or (intervals is not None and len(intervals.rows)):
        caption = "Calibration. Below the diagonal, things come true less often than it says."
        yield _draw(partial(draw_calibration, predictions, k, min_rows=min_rows), 4.0, caption)
    if intervals is None or len(intervals.rows) < min_rows:
        return
    if (is_censored := predictions.is_censored(k)) and predictions.dist is not None:
        caption = "Survival curves of groups of held-out rows, predicted and observed."
        yield _draw(partial(draw_survival, predictions, k, show_rows), 4.0, caption)
    if show_rows or not is_censored:  # Censored values have no mean.
        draw = draw_intervals if show_rows else draw_grouped_intervals
        caption = f"Held-out rows{'' if show_rows else ' in groups'}, with their intervals."
        yield _draw(partial(draw, predictions, k), 4.0, caption)


def of_time(model: Model, most: int) -> Iterator[Picture]:
    """Yield the error over time of each of the first outputs."""
    for k, name in enumerate(model.target.labels[:most]):
        caption = f"The error in {format_name(name)}, of models fitted up to their dotted lines."
        yield _draw(partial(draw_error_over_time, model, k), 3.8, caption)


def of_importance(values: ShapValues, output: Any, show_rows: bool) -> Iterator[Picture]:
    """Yield a bar chart of the SHAP values and, with `show_rows`, a beeswarm."""
    n_lines = max(min(len(values.feature_names), _LINES), min(len(values.output_names), 7))
    height = list_height(n_lines + 1)
    options = {"output": output, "max_display": _LINES}
    caption = "How far each column moves the prediction, on average."
    yield _draw(partial(plot.bar, values, **options), height, caption)
    if show_rows:
        caption = "The same, with a dot for each row."
        yield _draw(partial(plot.beeswarm, values, **options), height, caption)


def of_effect(dependence: PartialDependence, output: Any) -> Picture:
    """Return a partial dependence plot, whose caption gives its lowest and highest points."""
    draw = partial(plot.partial_dependence, dependence, output=output)
    means = with_all_outputs(dependence.average, dependence.target, 1, 1)
    k = most_changed(means, choose_output(dependence.target, output)[1])
    ends = [
        f"{format_number(means[i, k], 3)} at {format_cell(dependence.to_frame().iloc[i, 0])}"
        for i in (means[:, k].argmin(), means[:, k].argmax())
    ]
    name, quantity = format_name(dependence.feature_names[0]), dependence.quantity(k)
    return _draw(draw, 3.8, f"Over {name}, the mean {quantity} runs from {ends[0]} to {ends[1]}.")


def of_synthetic_rows(
    values: ShapValues, output: Any, predicted: F64x2, k: int
) -> Iterator[Picture]:
    """Yield waterfalls for synthetic rows with a low, a middling and a high prediction."""
    for row, why in _low_to_high(values.target, predicted, k).items():
        yield _of_row(values, row, output, f"A synthetic row with {why}.")


def of_rows(values: ShapValues, output: Any, predictions: Predictions, k: int) -> Iterator[Picture]:
    """Yield waterfalls for rows with a low, a middling and a high prediction, and a large error."""
    target, predicted = predictions.target, predictions.predicted
    truth = predictions.truth.reshape(len(values), -1)[:, k]
    if target.classifies:
        errors = -target.split_columns(predicted)[k][np.arange(len(truth)), truth.clip(0)]
        errors = np.select([truth == GAP, truth < 0], [-np.inf, 0.0], errors)
    else:
        errors = np.abs(predicted[:, k] - predicted[:, k].clip(*predictions.ends(k)))
    chosen = _low_to_high(target, predicted, k)
    chosen.setdefault(int(errors.argmax()), "a large error")
    for row, why in chosen.items():
        if target.classifies:
            actual = [*class_labels(target, k), "missing", "a new class"][truth[row]]
        else:
            actual = _in_words(*(x[row] for x in predictions.ends(k)))
        name = f"Row {format_cell(values.inputs.index[row])}"
        yield _of_row(values, row, output, f"{name}, with {why}. The true value is {actual}.")


def _in_words(low: float, high: float) -> str:
    """Describe a target that may be censored, or a gap."""
    if low == high:
        return format_cell(low)
    ends = {"at least": low, "at most": high}
    known = [f"{words} {format_cell(x)}" for words, x in ends.items() if np.isfinite(x)]
    return " and ".join(known) or "missing"


def _low_to_high(target: Target, predicted: F64x2, k: int) -> dict[int, str]:
    """Return rows with a low, a middling and a high prediction, each with words that say so."""
    if not target.classifies:
        keys, kind = predicted[:, k], "prediction"
    elif (proba := target.split_columns(predicted)[k]).shape[1] <= 2:
        keys, kind = proba[:, -1], f"probability of {class_labels(target, k)[-1]}"
    else:
        keys, kind = proba.max(axis=1), "confidence"
    order = keys.argsort(kind="stable")
    words = {0.03: "low", 0.5: "middling", 0.97: "high"}
    return {int(order[int(at * len(order))]): f"a {word} {kind}" for at, word in words.items()}


def _of_row(values: ShapValues, row: int, output: Any, caption: str) -> Picture:
    height = list_height(min(len(values.feature_names), 8) + 1)
    draw = partial(plot.waterfall, values, row, output=output, max_display=8)
    return _draw(draw, height, caption)


def _draw(draw: Callable[..., object], height: float, caption: str) -> Picture:
    """Call `draw` on a new figure, and return that as a picture.

    Text stays text in the SVG, so the browser supplies any letters that Matplotlib's font lacks.
    """
    stream = io.BytesIO()
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "weald", "svg.image_inline": True}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        canvas = Figure((5.8, height), layout="constrained")
        draw(ax=canvas.subplots())
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        canvas.savefig(stream, format="svg", dpi=160, metadata=no_metadata)
    encoded = base64.b64encode(stream.getvalue()).decode()
    return Picture(f"data:image/svg+xml;base64,{encoded}", caption)
