"""Bar charts of the columns' importances: `plot.bar` for SHAP values, and `plot.importance`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from weald.explain.importance.importances import Importances, impurity_importance
from weald.explain.outputs import choose_output, prediction_names
from weald.explain.shapley.results import ShapValues
from weald.plot import style
from weald.plot.arguments import check_shap, largest
from weald.runtime.arrays import F64
from weald.tables.formatting import count, format_name


def bar(
    values: ShapValues, *, output: Any = None, max_display: int = 12, ax: Axes | None = None
) -> Axes:
    """Draw each column's mean absolute SHAP value as a bar. More than two classes are stacked.

    `values` is what `weald.shap_values` returns. Beyond `max_display` bars, the last is the sum of
    the remaining columns.
    """
    check_shap(values)
    among = choose_output(values.target, output)[1]
    sizes, stacks = np.abs(values.by_answer()[0][:, :, among]).mean(axis=0), len(among) > 1
    top, rest = largest(sizes.sum(axis=1), max_display)
    names = [format_name(values.feature_names[j]) for j in top]
    if len(rest):
        names.append(f"{count(len(rest), 'other column')} together")
    sizes = np.vstack([sizes[top], sizes[rest].sum(axis=0)])[: len(names)]
    classes = [format_name(prediction_names(values.target)[k]) for k in among]
    entry, entries = style.palette(classes, sizes.sum(axis=0), "classes")
    ax = style.prepare(ax, 7.2 if stacks else 6.4, style.list_height(max(len(names), len(entries))))
    left = np.zeros(len(names))
    for e, (_, colour) in enumerate(entries):
        widths = sizes[:, entry == e].sum(axis=1)
        ax.barh(range(len(names)), widths, 0.62, left, color=colour)
        left = left + widths
    if stacks:
        style.legend(ax, entries)
    _label_bars(ax, names, left, left)
    style.label(ax, x=f"mean absolute effect on {values.quantity(None if stacks else among[0])}")
    return ax


def importance(result: Any, *, max_display: int = 15, ax: Axes | None = None) -> Axes:
    """Draw what `permutation_importance` returns, with the standard deviation of its repeats.

    Given a fitted model instead, draw its `impurity_importance`.
    """
    importances = result if isinstance(result, Importances) else impurity_importance(result)
    top, rest = largest(importances.importances_mean, max_display)
    means, spreads = importances.importances_mean[top], importances.importances_std[top]
    ax = style.prepare(ax, 6.4, style.list_height(len(top)))
    errors = spreads if importances.importances.shape[1] > 1 else None
    ax.barh(range(len(top)), means, 0.62, xerr=errors, color=style.BLUE, ecolor=style.INK)
    names = [format_name(importances.feature_names[j]) for j in top]
    _label_bars(ax, names, means, means + spreads)
    style.label(ax, x=importances.measure + f"; {len(rest):,} smaller not shown" * bool(len(rest)))
    return ax


def _label_bars(ax: Axes, names: list[str], sizes: F64, ends: F64) -> None:
    """Name the bars, write each one's size beyond its end, and set the axis to fit."""
    for line, (size, end) in enumerate(zip(sizes, ends, strict=True)):
        style.write(ax, style.amount(size, 3), (max(end, 0), line), (3, 0))
    style.list_entries(ax, names)
    low, high = min((2 * sizes - ends).min(), 0), max(ends.max(), 0)
    ax.set_xlim(low, high + 0.17 * (high - low or 1))
    ax.axvline(0, color=style.GREY, lw=0.8)
