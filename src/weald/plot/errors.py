"""Plot a regressor's errors: `plot.parity` and `plot.residuals`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from weald.explain.outputs import choose_target, explained_model
from weald.explain.predictions import Predictions, sample_rows
from weald.plot import style
from weald.plot.censoring import censored_markers
from weald.plot.scales import Scale
from weald.runtime.arrays import F64, I64
from weald.runtime.state import require
from weald.tables.examples import midpoints
from weald.tables.formatting import count, format_name
from weald.tables.reading.columns import error_context

GROUP_ROWS = 10
"""The fewest rows that are drawn as one group."""

_MAX_DOTS, _MAX_GROUPS = 3000, 20


def parity(model: Any, X: Any, y: Any, *, output: Any = None, ax: Axes | None = None) -> Axes:
    """Draw the true values y against a regressor's predictions for X, with the line of equality.

    X and y should be rows that the model never saw. A censored value is a triangle at its bound.
    """
    return draw_parity(*_predict(model, X, y, output), True, ax)


def residuals(
    model: Any, X: Any, y: Any, feature: Any = None, *, output: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw y minus a regressor's predictions for X, against the predictions or one `feature`.

    A line joins the means of groups of rows. A trend in it is a bias that the model has there.
    """
    (predictions, k), along = _predict(model, X, y, output), None
    if feature is not None:
        schema = explained_model(model).schema
        with error_context("feature"):
            j = schema.position(feature)
        values = schema.read(X).column(j)
        along = Scale(schema, j, values), values
    return draw_residuals(predictions, k, True, ax, along)


def draw_parity(predictions: Predictions, k: int, show_rows: bool, ax: Axes | None) -> Axes:
    """Draw output k for single rows, or else for groups of rows with like predictions."""
    ax, predicted = style.prepare(ax, 5.0, 4.8), predictions.predicted[:, k]
    low, high = predictions.ends(k)
    name, title = format_name(predictions.target.labels[k]), None
    if show_rows:
        entries = _draw_rows(ax, predicted, low, high)
    else:
        entries = _draw_groups(ax, predicted, low, _groups(predicted, low == high))
    if predictions.target.on_log_scale:
        ax.set(xscale="log", yscale="log")
    ends = np.sort([*ax.get_xlim(), *ax.get_ylim()])[[0, -1]]
    entries.append(("ideal", ax.plot(ends, ends, color=style.GREY, lw=1, ls="--")[0]))
    ax.set(xlim=ends, ylim=ends)
    if not predictions.is_censored(k):
        errors = (low - predicted)[low == high]
        rmse = style.amount(np.sqrt(np.mean(errors**2)), 3)
        title = f"The RMSE is {rmse} over {count(len(errors), 'row')}"
    style.legend(ax, entries, loc="upper left")
    style.label(ax, f"predicted {name}", f"true {name}", title)
    return ax


def draw_residuals(
    predictions: Predictions,
    k: int,
    show_rows: bool,
    ax: Axes | None,
    along: tuple[Scale, F64] | None = None,
) -> Axes:
    """Draw output k's residuals, by prediction or `along` a column's scale and values."""
    ax, predicted = style.prepare(ax, 6.4, 4.0), predictions.predicted[:, k]
    name = format_name(predictions.target.labels[k])
    low, high = (x - predicted for x in predictions.ends(k))
    x = dots = predicted
    if along is not None:
        x, dots = along[0].positions(along[1]), along[0].jittered(along[1])
        along[0].set_ticks(ax.xaxis)
    ax.axhline(0, color=style.GREY, lw=1, ls="--")
    has_levels = along is not None and along[0].is_category
    groups = _groups(x, (low == high) & ~np.isnan(x), has_levels)
    entries = _draw_rows(ax, dots, low, high) if show_rows else _draw_groups(ax, x, low, groups)
    if show_rows and len(groups) > 1 and not predictions.is_censored(k):
        means = np.array([(x[rows].mean(), low[rows].mean()) for rows in groups]).T
        look: dict[str, Any] = {"ls": "", "marker": "_", "ms": 24, "mew": 2} if has_levels else {}
        entries.append(("mean", ax.plot(*means, color=style.RED, **look)[0]))
    style.legend(ax, entries, ncols=len(entries), **style.ABOVE)
    style.label(ax, along[0].name if along else f"predicted {name}", f"true minus predicted {name}")
    return ax


def _predict(model: Any, X: Any, y: Any, output: Any) -> tuple[Predictions, int]:
    target = explained_model(model).target
    require(not target.classifies, "A classifier has no residuals; see plot.calibration.")
    require(y is not None, "Give the true values, y.")
    predictions, k = Predictions.of(model, X, y, None), choose_target(target, output)
    require(predictions.has_value(k).any(), "y has no value of this output.")
    return predictions, k


def _groups(x: F64, is_used: Any, by_value: bool = False) -> list[I64]:
    """Split the used rows by their value of x, or into runs of equal size in its order."""
    rows = np.flatnonzero(is_used)[x[is_used].argsort(kind="stable")]
    if by_value:
        return np.split(rows, np.flatnonzero(np.diff(x[rows])) + 1)
    return np.array_split(rows, np.clip(len(rows) // GROUP_ROWS, 1, _MAX_GROUPS))


def _draw_rows(ax: Axes, x: F64, low: F64, high: F64) -> list[tuple[str, Any]]:
    """Draw a sample of the rows, and return the legend's entries."""
    x, low, high = (values[sample_rows(len(x), _MAX_DOTS)] for values in (x, low, high))
    look: dict[str, Any] = {"color": style.BLUE, "ls": "", "rasterized": len(x) > 300}
    size, y = 4.5 if len(x) < 300 else 2.8, midpoints(low, high)
    (dots,) = ax.plot(x[low == high], y[low == high], marker="o", ms=size, mew=0, alpha=0.6, **look)
    return [("single rows", dots)] + [
        (name, ax.plot(x[own], y[own], marker=marker, ms=size, mfc="none", mew=0.6, **look)[0])
        for name, marker, own in censored_markers(low, high)
    ]


def _draw_groups(ax: Axes, x: F64, y: F64, groups: list[I64]) -> list[tuple[str, Any]]:
    """Draw each group's mean and deviation, from which no row can be read."""
    found = [(x[rows].mean(), y[rows].mean(), y[rows].std()) for rows in groups]
    across, means, deviations = np.array(found).T
    ax.vlines(across, means - deviations, means + deviations, style.BLUE, lw=1)
    (dots,) = ax.plot(across, means, "o", color=style.BLUE, ms=4.5)
    return [(f"mean ± deviation of about {count(len(groups[-1]), 'row')}", dots)]
