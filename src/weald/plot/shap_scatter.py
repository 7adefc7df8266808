"""The SHAP values of many rows, a dot each."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D

from weald.explain.formatting import shown
from weald.explain.predictions import some_rows
from weald.explain.shapley.results import ShapValues
from weald.plot import style
from weald.plot.arguments import largest, of_output
from weald.plot.scales import Scale, spread_out
from weald.runtime.arrays import F64, F64x2
from weald.tables.reading.columns import error_context

_MOST_DOTS = 3000
_NO_ORDER = "#777777"


def beeswarm(
    values: ShapValues, *, output: Any = None, max_display: int = 12, ax: Axes | None = None
) -> Axes:
    """Draw a line of dots for each column, coloured by how high the row's own value is."""
    k, effects, _ = of_output(values, output)
    top, rest = largest(np.abs(effects).mean(axis=0), max_display)
    rows, schema = some_rows(len(values), _MOST_DOTS), values.inputs.schema
    table = values.inputs.table.take(rows)
    ax = style.prepare(ax, 7.2, style.list_height(len(top) + 1))
    colours, has_grey = style.LOW_TO_HIGH.with_extremes(bad=_NO_ORDER), False
    low, high = effects[rows][:, top].min(), effects[rows][:, top].max()
    for line, j in enumerate(top.tolist()):
        x, is_flag = effects[rows, j], all(type(x) is not str for x in schema.levels.get(j, ()))
        heights = _ranks(table.column(j)) if is_flag else np.full(len(x), np.nan)
        has_grey |= bool(np.isnan(heights).any())
        offsets = _swarm(x, high - low)
        if not is_flag:
            offsets = 0.14 + 0.65 * offsets
            _name_levels(
                ax, Scale(schema, j, table.column(j), 12), table.column(j), x, line, (low, high)
            )
        ax.scatter(
            x, line + offsets, _dot_size(len(x)), colours(heights), linewidths=0, rasterized=True
        )
    ax.axvline(0, color=style.GREY, lw=0.8, zorder=0)
    style.list_entries(ax, [shown(values.feature_names[j]) for j in top])
    style.label(
        ax,
        x=f"effect on {values.quantity(k)}"
        + f"; {len(rest):,} weaker columns not shown" * bool(len(rest)),
    )
    bar = style.colour_bar(ax, ScalarMappable(cmap=colours), "the column's value")
    style.name_ticks(bar.ax.yaxis, ["low", "high"])
    if has_grey:
        dot = Line2D([], [], ls="", marker="o", ms=4, color=_NO_ORDER)
        style.legend(
            ax,
            [("text, or missing", dot)],
            loc="lower right",
            bbox_to_anchor=(1, 1),
            borderaxespad=0,
        )
    return ax


def dependence(
    values: ShapValues,
    feature: Any = None,
    *,
    color: Any = "auto",
    output: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one column's SHAP values against the column; by default the most important one.

    `color` is another column, None, or "auto" for that which best accounts for the scatter.
    """
    k, effects, _ = of_output(values, output)
    rows, schema = some_rows(len(values), _MOST_DOTS), values.inputs.schema
    table = values.inputs.table.take(rows)
    order = np.argsort(-np.abs(effects).sum(axis=0), kind="stable")
    with error_context("feature"):
        j = int(order[0]) if feature is None else schema.position(feature)
    scale, y = Scale(schema, j, table.column(j)), effects[rows, j]
    x = scale.place(table.column(j))
    if isinstance(color, str) and color == "auto" and color not in values.feature_names:
        others = [i for i in order[:16].tolist() if i != j]
        partner = _best_partner(x, y, np.array([table.column(i) for i in others]))
        other = None if partner is None else others[partner]
    else:
        with error_context("color"):
            other = None if color is None else schema.position(color)
    ax = style.prepare(ax, 6.8, 4.2)
    scale.mark(ax.xaxis)
    if (gaps := np.isnan(x)).any():
        span = scale.high - scale.low or 1.0
        x = np.where(gaps, spread_out(0 * y, 0.03 * span) + scale.low - 0.1 * span, x)
        ax.axvline(scale.low - 0.05 * span, color=style.GREY, lw=0.8, ls=":")
        at = scale.low - 0.1 * span, 1
        style.write(ax, "missing", at, (0, 6), xycoords=("data", "axes fraction"), ha="center")
    paint: Any = style.BLUE
    if other is not None:
        paint = _paint(ax, Scale(schema, other, table.column(other), 8), table.column(other))
    ax.scatter(
        spread_out(x) if scale.is_category else x,
        y,
        1.3 * _dot_size(len(y)),
        paint,
        linewidths=0,
        rasterized=True,
    )
    ax.axhline(0, color=style.GREY, lw=0.8, zorder=0)
    style.label(ax, scale.name, f"effect on {values.quantity(k)}")
    return ax


def _name_levels(
    ax: Axes, scale: Scale, values: F64, x: F64, line: int, ends: tuple[float, float]
) -> None:
    """Name the level with the lowest mean effect and that with the highest, above their dots."""
    codes, span = scale.place(values).astype(np.intp), ends[1] - ends[0]
    means = np.bincount(codes, x) / np.bincount(codes)
    if len(means) < 2 or not np.ptp(means):
        return
    for code, outward, end in (means.argmin(), "right", ends[0]), (means.argmax(), "left", ends[1]):
        has_room = abs(means[code] - end) > 0.25 * span or np.ptp(means) < 0.5 * span
        side = outward if has_room else {"left": "right", "right": "left"}[outward]
        name = style.wrapped(scale.names[code], 18, 1)
        style.write(
            ax,
            name,
            (means[code], line - 0.3),
            (2 if side == "left" else -2, 0),
            ha=side,
            fontsize=7,
            color="#555555",
        )


def _paint(ax: Axes, scale: Scale, values: F64) -> Any:
    """Return a colour for each value, and add their key."""
    places = scale.place(values)
    if scale.is_category:
        codes = places.astype(np.intp)
        entry, entries = style.palette(scale.names, np.bincount(codes).astype(float), "levels")
        style.legend(ax, entries, scale.name)
        return [entries[e][1] for e in entry[codes]]
    low, high = np.nanquantile(np.r_[places, scale.low], [0.03, 0.97])
    ends = Normalize(low, high) if low < high else Normalize(scale.low, scale.high)
    colours = ScalarMappable(ends, style.LOW_TO_HIGH.with_extremes(bad=_NO_ORDER))
    scale.mark(style.colour_bar(ax, colours, scale.name).ax.yaxis)
    return colours.to_rgba(places)


def _best_partner(x: F64, y: F64, others: F64x2) -> int | None:
    """Find the column whose thirds best account for y, among rows of like x."""

    def slices(values: F64, n: int) -> Any:
        return np.nan_to_num(_ranks(values) * n, nan=n + 1).astype(np.intp).clip(max=n + 1)

    def left_over(cells: Any) -> float:
        counts = np.bincount(cells)
        errors = y - (np.bincount(cells, y) / np.maximum(counts, 1))[cells]
        return float(errors @ errors) / max(len(y) - int(np.count_nonzero(counts)), 1)

    own = slices(x, max(len(x) // 25, 2))
    left = [left_over(own * 5 + slices(column, 3)) for column in others]
    return int(np.argmin(left)) if left and min(left) < 0.9 * left_over(own) else None


def _ranks(values: F64) -> F64:
    """Return them from 0 to 1, equal for equal values, and NaN for a missing one."""
    known = np.sort(values[~np.isnan(values)])
    ranks = (known.searchsorted(values) + known.searchsorted(values, "right")) / 2
    ranks[np.isnan(values)] = np.nan
    if not len(known) or known[0] == known[-1]:
        return np.asarray(0 * ranks + 0.5)
    return np.asarray(0.999 * (ranks - np.nanmin(ranks)) / (np.nanmax(ranks) - np.nanmin(ranks)))


def _swarm(x: F64, span: float) -> F64:
    """Return offsets that pile up the dots of like x, to either side in turn."""
    bins = ((x - x.min()) / (span or 1.0) * 100).astype(np.intp)
    order, counts = bins.argsort(kind="stable"), np.bincount(bins)
    layers = np.empty(len(x))
    layers[order] = np.arange(len(x)) - (counts.cumsum() - counts).repeat(counts)
    offsets = np.ceil(layers / 2) * (-1) ** layers / np.sqrt(np.maximum(counts[bins], 1))
    return np.asarray(0.38 * offsets / float(np.abs(offsets).max(initial=1.5)))


def _dot_size(n_dots: int) -> float:
    return float(np.clip(300 / np.sqrt(n_dots), 5, 18))
