"""Plot one row's SHAP values: `plot.waterfall` and `plot.force`."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit

from weald.explain.shapley.results import ShapValues
from weald.plot import style
from weald.plot.arguments import check_shap, largest, of_output
from weald.runtime.arrays import F64
from weald.runtime.state import require
from weald.tables.formatting import count, format_cell, format_name

_BACKING = {"facecolor": "white", "edgecolor": "none", "pad": 1}


class _RowSteps(NamedTuple):
    """One row's largest SHAP values and then the sum of the rest, with their labels."""

    names: list[str]
    steps: F64
    base: float
    quantity: str
    base_label: str
    total_label: str


def waterfall(
    values: ShapValues,
    row: int = 0,
    *,
    output: Any = None,
    max_display: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw one row's SHAP values as steps, from the mean prediction up to the row's own.

    `values` is what `weald.shap_values` returns, and `row` is a position in it. Beyond
    `max_display` steps, the last is the sum of the remaining columns.
    """
    drawn = _read_row(values, row, output, max_display)
    steps, lines = drawn.steps, np.arange(len(drawn.steps))
    ax = style.prepare(ax, 7.2, style.list_height(len(steps) + 1))
    ends = drawn.base + steps[::-1].cumsum()[::-1]
    ax.barh(lines, steps, 0.62, ends - steps, color=np.where(steps > 0, style.RED, style.BLUE))
    ax.vlines(ends, lines - np.where(lines, 0.69, 0.75), lines + 0.31, style.GREY, lw=0.7)
    ax.vlines(drawn.base, -0.31, len(steps) - 0.3, style.GREY, ":", lw=0.9, zorder=0)
    for line, step, end in zip(lines, steps, ends, strict=True):
        right = max(end, end - step)
        style.write(ax, style.signed(step), (right, line), (3, 0), bbox=_BACKING)
    style.list_entries(ax, drawn.names)
    low, high = _limits(ax, np.r_[ends, drawn.base], 0.04, 0.2)
    ax.set_ylim(len(steps) + 0.4, -1.5)
    total, base = ends[0], drawn.base
    style.write(ax, drawn.total_label, (total, -1.1), ha=_align(total, low, high), weight="bold")
    style.write(ax, drawn.base_label, (base, len(steps)), ha=_align(base, low, high))
    style.label(ax, x=drawn.quantity)
    return ax


def force(
    values: ShapValues,
    row: int = 0,
    *,
    output: Any = None,
    max_display: int = 6,
    ax: Axes | None = None,
) -> Axes:
    """Draw one row's SHAP values in a line, as forces that push its prediction up and down.

    The arguments are as in `waterfall`.
    """
    drawn = _read_row(values, row, output, max_display)
    ax, steps = style.prepare(ax, 9.0, 2.7), drawn.steps
    total, up = drawn.base + steps.sum(), np.flatnonzero(steps > 0)[::-1]
    down = np.flatnonzero(steps < 0)
    order = np.r_[up, down]
    edges = total - steps[up].sum() + np.r_[0, np.abs(steps[order]).cumsum()]
    low, high = _limits(ax, np.r_[edges, drawn.base], 0.04, 0.04)
    slots = np.linspace(low, high, 2 * len(order) + 1)[1::2]
    width = max(int(ax.get_window_extent().width / ax.figure.dpi * 14 / max(len(order), 1)), 8)
    for k, left, right, slot in zip(order, edges[:-1], edges[1:], slots, strict=True):
        colour = style.RED if steps[k] > 0 else style.BLUE
        tip = np.sign(steps[k]) * (high - low) / 120
        left_tip, right_tip = (x + tip * (x != edges[len(up)]) for x in (left, right))
        xs = [left, right, right_tip, right, left, left_tip]
        ax.fill(xs, [0, 0, 0.5, 1, 1, 0.5], facecolor=colour, edgecolor="white", lw=1.2)
        ax.plot([(left + right) / 2, slot], [-0.05, -0.75], color=colour, lw=0.7)
        text = f"{style.signed(steps[k])}\n{style.wrapped(drawn.names[k], width, 3)}"
        style.write(ax, text, (slot, -0.8), ha="center", va="top")
    marks = (drawn.total_label, total, 2.0, "bold"), (drawn.base_label, drawn.base, 1.3, None)
    for text, x, y, weight in marks:
        ax.vlines(x, 0, y, style.INK, "-" if weight else ":", lw=1)
        style.write(ax, text, (x, y), (0, 6), ha=_align(x, low, high), weight=weight, bbox=_BACKING)
    ax.set(ylim=(-3.2, 2.7), yticks=[])
    ax.spines["left"].set_visible(False)
    style.label(ax, x=drawn.quantity)
    return ax


def _read_row(values: ShapValues, row: int, output: Any, max_display: int) -> _RowSteps:
    """Check the arguments, and return the steps to draw for one row."""
    check_shap(values)
    is_row = isinstance(row, int | np.integer) and -len(values) <= row < len(values)
    require(is_row, f"row must be a position among {count(len(values), 'row')}, not {row!r}.")
    one = values[row]
    k, (steps,), (base,) = of_output(one, output)
    top, rest = largest(np.abs(steps), max_display)
    cells = one.data.astype(object).iloc[0]
    names = [f"{format_name(one.feature_names[j])} = {format_cell(cells.iloc[j])}" for j in top]
    names += [count(len(rest), "other column")] * bool(len(rest))
    span = np.abs(steps).max() or abs(base) or 1.0
    digits = int(np.clip(3 + np.log10(max(abs(base) / span, 1)).round(), 3, 12))

    def label(x: float) -> str:
        return style.amount(x, digits) + f" ({expit(x):.1%})" * (one.units == "log-odds")

    shown_steps = np.r_[steps[top], [steps[rest].sum()] * bool(len(rest))]
    ends = f"on average {label(base)}", f"this row {label(base + steps.sum())}"
    return _RowSteps(names, shown_steps, base, one.quantity(k), *ends)


def _limits(ax: Axes, xs: F64, before: float, after: float) -> tuple[float, float]:
    """Set and return x limits around these points, with margins as fractions of their range."""
    span = np.ptp(xs) or abs(xs[0]) or 1.0
    return ax.set_xlim(xs.min() - before * span, xs.max() + after * span)


def _align(x: float, low: float, high: float) -> str:
    """Return the horizontal alignment that keeps text at x inside the axes."""
    fraction = (x - low) / (high - low)
    return "left" if fraction < 0.2 else "right" if fraction > 0.78 else "center"
