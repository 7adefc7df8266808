"""Plot many rows' SHAP values as dots: `plot.beeswarm` and `plot.dependence`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D

from weald.explain.predictions import sample_rows
from weald.explain.shapley.results import ShapValues
from weald.plot import style
from weald.plot.arguments import largest, of_output
from weald.plot.scales import Scale, jitter
from weald.runtime.arrays import F64, F64x2
from weald.tables.formatting import format_name
from weald.tables.reading.columns import error_context

_MAX_DOTS = 3000
_NO_ORDER = "#777777"  # The colour of a value that is text, or missing.


def beeswarm(
    values: ShapValues, *, output: Any = None, max_display: int = 12, ax: Axes | None = None
) -> Axes:
    """Draw each column's SHAP values as a swarm of dots, coloured by the rank of the row's value.

    `values` is what `weald.shap_values` returns. At most `max_display` columns are shown.
    """
    k, effects, _ = of_output(values, output)
    top, rest = largest(np.abs(effects).mean(axis=0), max_display)
    rows, schema = sample_rows(len(values), _MAX_DOTS), values.inputs.schema
    table = values.inputs.table.take(rows)
    ax = style.prepare(ax, 7.2, style.list_height(len(top) + 1))
    colours, has_grey = style.LOW_TO_HIGH.with_extremes(bad=_NO_ORDER), False
    low, high = effects[rows][:, top].min(), effects[rows][:, top].max()
    for line, j in enumerate(top.tolist()):
        x, column = effects[rows, j], table.column(j)
        is_text = any(type(level) is str for level in schema.levels.get(j, ()))
        ranks = np.full(len(x), np.nan) if is_text else _ranks(column)
        has_grey |= bool(np.isnan(ranks).any())
        offsets = _swarm(x, high - low)
        if is_text:
            offsets = 0.14 + 0.65 * offsets
            _name_levels(ax, Scale(schema, j, column, 12), column, x, line, (low, high))
        style.scatter(ax, x, line + offsets, _dot_size(len(x)), colours(ranks))
    ax.axvline(0, color=style.GREY, lw=0.8, zorder=0)
    style.list_entries(ax, [format_name(values.feature_names[j]) for j in top])
    omitted = f"; {len(rest):,} weaker columns not shown" * bool(len(rest))
    style.label(ax, x=f"effect on {values.quantity(k)}{omitted}")
    bar = style.colour_bar(ax, ScalarMappable(cmap=colours), "the column's value")
    style.name_ticks(bar.ax.yaxis, ["low", "high"])
    if has_grey:
        dot = Line2D([], [], ls="", marker="o", ms=4, color=_NO_ORDER)
        style.legend(ax, [("text, or missing", dot)], **style.ABOVE)
    return ax


def dependence(
    values: ShapValues,
    feature: Any = None,
    *,
    color: Any = "auto",
    output: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one column's SHAP values against its own values; by default the most important column.

    `values` is what `weald.shap_values` returns. `color` is the column that colours the dots,
    None, or "auto" for the column that best explains their vertical scatter.
    """
    k, effects, _ = of_output(values, output)
    rows, schema = sample_rows(len(values), _MAX_DOTS), values.inputs.schema
    table = values.inputs.table.take(rows)
    order = np.argsort(-np.abs(effects).sum(axis=0), kind="stable")
    with error_context("feature"):
        j = int(order[0]) if feature is None else schema.position(feature)
    scale, y = Scale(schema, j, table.column(j)), effects[rows, j]
    x = scale.positions(table.column(j))
    if isinstance(color, str) and color == "auto" and color not in values.feature_names:
        others = [i for i in order[:16].tolist() if i != j]
        best = _strongest_interaction(x, y, np.array([table.column(i) for i in others]))
        other = None if best is None else others[best]
    else:
        with error_context("color"):
            other = None if color is None else schema.position(color)
    ax = style.prepare(ax, 6.8, 4.2)
    scale.set_ticks(ax.xaxis)
    if (is_missing := np.isnan(x)).any():
        span = scale.high - scale.low or 1.0
        x = np.where(is_missing, jitter(0 * y, 0.03 * span) + scale.low - 0.1 * span, x)
        ax.axvline(scale.low - 0.05 * span, color=style.GREY, lw=0.8, ls=":")
        at = scale.low - 0.1 * span, 1
        style.write(ax, "missing", at, (0, 6), xycoords=("data", "axes fraction"), ha="center")
    colour: Any = style.BLUE
    if other is not None:
        colour = _colour_by(ax, Scale(schema, other, table.column(other), 8), table.column(other))
    style.scatter(ax, jitter(x) if scale.is_category else x, y, 1.3 * _dot_size(len(y)), colour)
    ax.axhline(0, color=style.GREY, lw=0.8, zorder=0)
    style.label(ax, scale.name, f"effect on {values.quantity(k)}")
    return ax


def _name_levels(
    ax: Axes, scale: Scale, values: F64, x: F64, line: int, ends: tuple[float, float]
) -> None:
    """Name the level with the lowest mean effect and that with the highest, above their dots."""
    codes, span = scale.positions(values).astype(np.intp), ends[1] - ends[0]
    means = np.bincount(codes, x) / np.bincount(codes)
    if len(means) < 2 or not np.ptp(means):
        return
    for code, outward, end in (means.argmin(), "right", ends[0]), (means.argmax(), "left", ends[1]):
        has_room = abs(means[code] - end) > 0.25 * span or np.ptp(means) < 0.5 * span
        side = outward if has_room else {"left": "right", "right": "left"}[outward]
        name, at = style.wrapped(scale.names[code], 18, 1), (means[code], line - 0.3)
        offset = 2 if side == "left" else -2, 0
        style.write(ax, name, at, offset, ha=side, fontsize=7, color=style.MUTED)


def _colour_by(ax: Axes, scale: Scale, values: F64) -> Any:
    """Return a colour for each value, and add a legend or a colour bar for them."""
    positions = scale.positions(values)
    if scale.is_category:
        codes = positions.astype(np.intp)
        entry, entries = style.palette(scale.names, np.bincount(codes).astype(float), "levels")
        style.legend(ax, entries, scale.name)
        return [entries[e][1] for e in entry[codes]]
    low, high = np.nanquantile(np.r_[positions, scale.low], [0.03, 0.97])
    ends = Normalize(low, high) if low < high else Normalize(scale.low, scale.high)
    colours = ScalarMappable(ends, style.LOW_TO_HIGH.with_extremes(bad=_NO_ORDER))
    scale.set_ticks(style.colour_bar(ax, colours, scale.name).ax.yaxis)
    return colours.to_rgba(positions)


def _strongest_interaction(x: F64, y: F64, others: F64x2) -> int | None:
    """Return which of the other columns interacts most with x, or None if none does.

    That is the column whose terciles most reduce the variance of y within bins of x.
    """

    def binned(values: F64, n: int) -> Any:
        return np.nan_to_num(_ranks(values) * n, nan=n + 1).astype(np.intp).clip(max=n + 1)

    def variance_within(bins: Any) -> float:
        counts = np.bincount(bins)
        errors = y - (np.bincount(bins, y) / np.maximum(counts, 1))[bins]
        return float(errors @ errors) / max(len(y) - int(np.count_nonzero(counts)), 1)

    own = binned(x, max(len(x) // 25, 2))
    variances = [variance_within(own * 5 + binned(column, 3)) for column in others]
    helps = variances and min(variances) < 0.9 * variance_within(own)
    return int(np.argmin(variances)) if helps else None


def _ranks(values: F64) -> F64:
    """Return ranks from 0 to 1: equal for equal values, and NaN for a missing value."""
    known = np.sort(values[~np.isnan(values)])
    ranks = (known.searchsorted(values) + known.searchsorted(values, "right")) / 2
    ranks[np.isnan(values)] = np.nan
    if not len(known) or known[0] == known[-1]:
        return np.asarray(0 * ranks + 0.5)
    return np.asarray(0.999 * (ranks - np.nanmin(ranks)) / (np.nanmax(ranks) - np.nanmin(ranks)))


def _swarm(x: F64, span: float) -> F64:
    """Return vertical offsets that stack the dots of similar x, to either side in turn."""
    bins = ((x - x.min()) / (span or 1.0) * 100).astype(np.intp)
    order, counts = bins.argsort(kind="stable"), np.bincount(bins)
    layers = np.empty(len(x))
    layers[order] = np.arange(len(x)) - (counts.cumsum() - counts).repeat(counts)
    offsets = np.ceil(layers / 2) * (-1) ** layers / np.sqrt(np.maximum(counts[bins], 1))
    return np.asarray(0.38 * offsets / float(np.abs(offsets).max(initial=1.5)))


def _dot_size(n_dots: int) -> float:
    return float(np.clip(300 / np.sqrt(n_dots), 5, 18))
