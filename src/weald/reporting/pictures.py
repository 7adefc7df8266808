"""The report's pictures, each an image that the page carries within itself."""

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
from weald.explain.formatting import cell, figure, shown
from weald.explain.outputs import choose_output, for_every_answer
from weald.explain.partial_dependence import PartialDependence
from weald.explain.predictions import Outcomes
from weald.explain.shapley.results import ShapValues
from weald.plot.dependence_curves import most_changed
from weald.plot.style import list_height
from weald.plot.uncertainty import draw_calibration, draw_grouped_intervals, draw_intervals
from weald.reporting.evaluation import Trial
from weald.runtime.arrays import F64x2
from weald.tables.summary.synthetic import MIN_DISTINCT_ROWS
from weald.tables.targets import Target

_LINES = 10


class Picture(NamedTuple):
    source: str
    caption: str


def of_trial(trial: Trial, k: int, show_rows: bool) -> Iterator[Picture]:
    outcomes, fewest = trial.outcomes, 1 if show_rows else MIN_DISTINCT_ROWS
    if outcomes.target.classifies or outcomes.intervals is not None:
        caption = "Calibration. Below the diagonal, things come true less often than it says."
        yield _draw(partial(draw_calibration, outcomes, k, fewest=fewest), 4.0, caption)
    if outcomes.intervals is not None and len(outcomes.intervals.places) >= fewest:
        draw = draw_intervals if show_rows else draw_grouped_intervals
        caption = f"Held-out rows{'' if show_rows else ' in groups'}, with their intervals."
        yield _draw(partial(draw, outcomes, k), 4.0, caption)


def of_importance(values: ShapValues, output: Any, show_rows: bool) -> Iterator[Picture]:
    n_lines = max(min(len(values.feature_names), _LINES), min(len(values.output_names), 7))
    height = list_height(n_lines + 1)
    options = {"output": output, "max_display": _LINES}
    yield _draw(
        partial(plot.bar, values, **options),
        height,
        "How far each column moves the answer, on average.",
    )
    if show_rows:
        caption = "The same, with a dot for each row."
        yield _draw(partial(plot.beeswarm, values, **options), height, caption)


def of_effect(dependence: PartialDependence, output: Any) -> Picture:
    draw = partial(plot.partial_dependence, dependence, output=output)
    means = for_every_answer(dependence.average, dependence.target, 1, 1)
    k = most_changed(means, choose_output(dependence.target, output)[1])
    ends = [
        f"{figure(means[i, k], 3)} at {cell(dependence.to_frame().iloc[i, 0])}"
        for i in (means[:, k].argmin(), means[:, k].argmax())
    ]
    name, quantity = shown(dependence.feature_names[0]), dependence.quantity(k)
    return _draw(draw, 3.8, f"Over {name}, the mean {quantity} runs from {ends[0]} to {ends[1]}.")


def of_synthetic_rows(values: ShapValues, output: Any, answers: F64x2, k: int) -> Iterator[Picture]:
    """Explain a synthetic row each with a low, a middling and a high answer."""
    for row, why in _low_to_high(values.target, answers, k).items():
        yield _of_row(values, row, output, f"A synthetic row with {why}.")


def of_rows(values: ShapValues, output: Any, outcomes: Outcomes, k: int) -> Iterator[Picture]:
    """Explain a row each with a low, a middling and a high answer, and that missed most."""
    target, answers = outcomes.target, outcomes.answers
    truth = outcomes.truth.reshape(len(values), -1)[:, k]
    if target.classifies:
        misses = -target.split_columns(answers)[k][np.arange(len(truth)), truth] * (truth >= 0)
    else:
        misses = np.abs(answers[:, k] - truth)
    chosen = _low_to_high(target, answers, k)
    chosen.setdefault(int(misses.argmax()), "a large error")
    for row, why in chosen.items():
        actual = cell(truth[row])
        if target.classifies:
            classes = np.asarray(target.outputs[k].classes)
            actual = cell(classes[truth[row]]) if truth[row] >= 0 else "a new class"
        caption = f"Row {cell(values.inputs.index[row])}, with {why}. The true value is {actual}."
        yield _of_row(values, row, output, caption)


def _low_to_high(target: Target, answers: F64x2, k: int) -> dict[int, str]:
    """Return a row each with a low, a middling and a high answer, and words that say so."""
    if not target.classifies:
        heights, kind = answers[:, k], "prediction"
    elif (shares := target.split_columns(answers)[k]).shape[1] <= 2:
        last = np.asarray(target.outputs[k].classes)[-1]
        heights, kind = shares[:, -1], f"probability of {cell(last)}"
    else:
        heights, kind = shares.max(axis=1), "confidence"
    order = heights.argsort(kind="stable")
    words = {0.03: "low", 0.5: "middling", 0.97: "high"}
    return {int(order[int(at * len(order))]): f"a {word} {kind}" for at, word in words.items()}


def _of_row(values: ShapValues, row: int, output: Any, caption: str) -> Picture:
    height = list_height(min(len(values.feature_names), 8) + 1)
    return _draw(
        partial(plot.waterfall, values, row, output=output, max_display=8), height, caption
    )


def _draw(draw: Callable[..., object], height: float, caption: str) -> Picture:
    """Text stays text, so the browser supplies any letters that Matplotlib's font lacks."""
    stream = io.BytesIO()
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "weald", "svg.image_inline": True}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        canvas = Figure((5.8, height), layout="constrained")
        draw(ax=canvas.subplots())
        canvas.savefig(
            stream,
            format="svg",
            dpi=160,
            metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]),
        )
    return Picture(
        f"data:image/svg+xml;base64,{base64.b64encode(stream.getvalue()).decode()}", caption
    )
