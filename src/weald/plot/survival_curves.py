"""Plot the probability of exceeding each value of a target: `plot.survival`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from weald.distributions.mixture import Mixture
from weald.estimators.parameters.domains import NONE, integers
from weald.explain.kaplan_meier import kaplan_meier
from weald.explain.outputs import choose_target, explained_model
from weald.explain.predictions import Predictions
from weald.plot import style
from weald.runtime.arrays import F64, I64
from weald.runtime.state import require
from weald.runtime.warning import once
from weald.tables.formatting import count, format_cell, format_name

_GROUPS, _GROUP_ROWS = 4, 10
_AVERAGED_ROWS, _POINTS, _STEPS = 400, 100, 1000


@once()
def survival(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    n_groups: int | None = None,
    output: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a regressor's survival curves: `predict_dist(X).sf(t)`, the probability of exceeding t.

    Up to seven rows get a curve each. More rows, or any if `n_groups` is set, are split by their
    predictions into that many risk groups, by default four, and each group gets its mean curve.
    With y, the rows' or each group's Kaplan-Meier curve is drawn too, which the model's should
    follow. It allows for any censoring. Without y, t spans the targets of training.
    """
    fitted = explained_model(model)
    require(not fitted.target.classifies, "A classifier has no survival curves; fit a regressor.")
    require(
        hasattr(model, "predict_dist"),
        f"A {type(model).__name__} has no distribution to draw; fit a regressor with predict_dist.",
    )
    (NONE | integers(1, len(style.COLOURS))).check(n_groups=n_groups)
    k, predictions = choose_target(fitted.target, output), Predictions.of(model, X, y, None)
    dist, span = model.predict_dist(X), np.ravel(predictions.ends(k))
    if not np.isfinite(span).any():
        span = fitted.summary.target_range[:, k] if fitted.summary else predictions.predicted[:, k]
    times = _times(predictions, k, span)
    if n_groups is not None or len(dist) > len(style.COLOURS):
        return _draw_groups(predictions, dist, k, ax, times, n_groups or _GROUPS, False)
    ax, rows = style.prepare(ax, 7.2, 4.2), np.arange(len(dist))
    names = getattr(X, "index", rows) if hasattr(X, "iloc") else rows
    entries = [
        (f"row {format_cell(name)}", _draw_model(ax, dist, k, rows[[i]], times, style.COLOURS[i]))
        for i, name in enumerate(names)
    ]
    if predictions.has_value(k).any():
        line = _draw_observed(ax, predictions, k, rows, times, style.INK, False)
        entries.append(("Kaplan-Meier, of all", line))
    return _finish(ax, predictions, k, entries, "")


def draw_survival(predictions: Predictions, k: int, show_rows: bool, ax: Axes | None) -> Axes:
    """Draw output k's risk groups. Without `show_rows`, no step or end is at a row's value."""
    assert predictions.dist is not None
    times = _times(predictions, k, np.ravel(predictions.ends(k)), is_rounded=not show_rows)
    n_groups = min(max(len(predictions) // _GROUP_ROWS, 1), _GROUPS)
    return _draw_groups(predictions, predictions.dist, k, ax, times, n_groups, not show_rows)


def _times(predictions: Predictions, k: int, span: F64, is_rounded: bool = False) -> F64:
    """Return even steps up to the end of `span`, from its start or the support's low bound."""
    span = np.r_[span, predictions.target.real_support.low[k]]
    span = span[np.isfinite(span)]
    low, high = span.min(), span.max() + (np.ptp(span) == 0)
    if is_rounded:
        low, high = np.asarray(MaxNLocator(10).tick_values(low, high))[[0, -1]]
    return np.linspace(low, high, _POINTS + 1)


def _draw_groups(
    predictions: Predictions,
    dist: Mixture,
    k: int,
    ax: Axes | None,
    times: F64,
    n_groups: int,
    as_dots: bool,
) -> Axes:
    """Split the rows by their predictions, and draw each group's mean curve and observed curve."""
    ax, has_value = style.prepare(ax, 7.2, 4.2), predictions.has_value(k)
    rows = np.flatnonzero(has_value | ~has_value.any())
    rows = rows[predictions.predicted[rows, k].argsort(kind="stable")]
    groups, entries = np.array_split(rows, min(n_groups, len(rows))), list[tuple[str, Any]]()
    for g, (group, colour) in enumerate(zip(groups, style.COLOURS, strict=False)):
        name = {0: "lowest values", len(groups) - 1: "highest values"}.get(g, f"group {g + 1}")
        line = _draw_model(ax, dist, k, group, times, colour)
        entries.insert(0, (name if groups[1:] else "model", line))
        if has_value.any():
            _draw_observed(ax, predictions, k, group, times, colour, as_dots)
    if has_value.any():
        entries.append(
            ("Kaplan-Meier", Line2D([], [], color=style.INK, **_observed_style(as_dots)))
        )
    title = f"{count(len(rows), 'row')}, by their prediction" if groups[1:] else ""
    return _finish(ax, predictions, k, entries, title)


def _draw_model(ax: Axes, dist: Mixture, k: int, rows: I64, times: F64, colour: str) -> Line2D:
    """Draw the mean survival curve of some rows. Of many, every so many stand for the rest."""
    name = dist.output_names[k] if dist.output_names else k
    some = dist[rows[:: len(rows) // _AVERAGED_ROWS + 1]].marginal([name]).computed()
    return ax.plot(times, [some.sf(t).mean() for t in times], color=colour, lw=1.8)[0]


def _draw_observed(
    ax: Axes, predictions: Predictions, k: int, rows: I64, times: F64, colour: str, as_dots: bool
) -> Line2D:
    """Draw some rows' Kaplan-Meier curve, as steps or as dots at every tenth time."""
    at = times[:: _POINTS // 10] if as_dots else np.linspace(times[0], times[-1], _STEPS + 1)
    low, high = (x[rows[predictions.has_value(k)[rows]]] for x in predictions.ends(k))
    return ax.plot(at, kaplan_meier(low, high, at), color=colour, **_observed_style(as_dots))[0]


def _observed_style(as_dots: bool) -> dict[str, Any]:
    return {"ls": "", "marker": "o", "ms": 4} if as_dots else {"lw": 0.9, "ds": "steps-post"}


def _finish(
    ax: Axes, predictions: Predictions, k: int, entries: list[tuple[str, Any]], title: str
) -> Axes:
    style.legend(ax, entries, title)
    ax.set_ylim(-0.02, 1.02)
    style.label(ax, format_name(predictions.target.labels[k]), "probability of a greater value")
    return ax
