"""Plot an additive model's terms: curves with their bands, and a heat map for each pair."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm

from weald.estimators.additive import AdditiveEstimator
from weald.estimators.parameters.domains import COLLECTION, NONE, TEXT
from weald.estimators.unwrapping import unwrap_predictor
from weald.estimators.views.terms import Entries, TermView, view_terms
from weald.explain.outputs import choose_output, explained_model, prediction_names
from weald.models.model import Model
from weald.models.output import Link
from weald.plot import style
from weald.plot.scales import Scale, label_levels
from weald.runtime.arrays import F64, I64
from weald.runtime.state import require
from weald.tables.formatting import format_cell, format_name
from weald.tables.names import quote_list

_MAX_TERMS, _MAX_LEVELS, _PER_ROW = 9, 16, 3


def terms(
    model: Any,
    names: Any = None,
    *,
    output: Any = None,
    ax: Axes | None = None,
) -> Any:
    """Draw an additive model's terms, with their 90% bands. Return the axes, or an array of them.

    `names` is one key of `terms_` or a list of them. By default the nine largest terms get
    a panel each or, if `ax` is given, the largest is drawn there. The curves share one scale. Of
    many levels, those with the highest and the lowest effects are shown.
    """
    (NONE | TEXT | COLLECTION).check(names=names)
    fitted = explained_model(model)
    if not isinstance(model := unwrap_predictor(model), AdditiveEstimator):
        raise TypeError(
            f"terms takes an additive model, not a {type(model).__name__}. For the effect of a "
            "column in any model, use partial_dependence."
        )
    views, among = view_terms(fitted, model._history.terms), choose_output(fitted.target, output)[1]
    chosen = list(views)[: 1 if ax is not None else _MAX_TERMS]
    chosen = chosen if names is None else [names] if isinstance(names, str) else list(names)
    for name in (name for name in chosen if name not in views):
        raise ValueError(f"names has {name!r}, which is no term: use {quote_list(list(views))}.")
    require(chosen, "There is no term to draw.")
    require(ax is None or len(chosen) == 1, "ax has room for one term. Name one, or leave ax out.")
    is_binary = fitted.output.link is Link.LOGISTIC
    k = max(among, key=lambda k: 0 if is_binary else np.ptp(views[chosen[0]].effects[..., k]))
    panels = [style.prepare(x) for x in (_grid(len(chosen)) if chosen[1:] else [ax])]
    for panel, view in zip(panels, map(views.__getitem__, chosen), strict=True):
        sign, own = (2 * k - 1, 0) if is_binary else (1, k)
        view = view._replace(effects=sign * view.effects[..., own], margins=view.margins[..., own])
        (_heat_map if view.axes[1:] else _curve)(panel, fitted, view, _quantity(fitted, k))
    curves = [x for x, name in zip(panels, chosen, strict=True) if not views[name].axes[1:]]
    limits = np.array([x.get_ylim() for x in curves])
    for panel in curves:
        panel.set_ylim(limits.min(), limits.max())
    return np.array(panels) if chosen[1:] else panels[0]


def _grid(n_panels: int) -> list[Axes]:
    import matplotlib.pyplot as plt

    n_rows, n_columns = -(-n_panels // _PER_ROW), min(n_panels, _PER_ROW)
    figure = plt.figure(figsize=(4 * n_columns, 3.1 * n_rows), layout="constrained")
    parts = figure.subfigures(n_rows, n_columns, squeeze=False).ravel()
    return [part.subplots() for part in parts[:n_panels]]


def _quantity(model: Model[Any], k: int) -> str:
    name = format_name(prediction_names(model.target)[k])
    words = {Link.LOGISTIC: "the log-odds of ", Link.SOFTMAX: "the score of ", Link.LOG: "log "}
    return f"adds to {words.get(model.output.link, '')}{name}"


def _curve(ax: Axes, model: Model[Any], view: TermView, quantity: str) -> None:
    """Draw steps with a band, or a dot with a bar for each level and for missing values."""
    (entries,), effects, margins = view.axes, view.effects, view.margins
    shown, edges, name = _lay_out(ax.xaxis, model, entries, effects)
    ax.axhline(0, color=style.GREY, lw=0.6)
    dots, x = shown, edges[1:] - 0.5
    if not _is_category(model, entries):
        ends = np.nan_to_num([-margins[shown], margins[shown]]) + effects[shown]
        ax.stairs(ends[1], edges, baseline=ends[0], fill=True, color=style.BAND, lw=0)
        ax.stairs(effects[shown], edges, baseline=None, color=style.BLUE, lw=1.8)
        dots = np.flatnonzero(np.isnan(entries.values))
        x = np.full(len(dots), edges[-1] + 0.1 * np.ptp(edges))
        for at, effect in zip(x, effects[dots], strict=True):
            style.write(
                ax,
                "missing",
                (at, effect),
                (-5, 6),
                ha="right",
                va="bottom",
                color=style.MUTED,
                rotation=90,
            )
    ax.errorbar(
        x,
        effects[dots],
        margins[dots],
        fmt="o",
        ms=4,
        color=style.BLUE,
        ecolor=style.BAND,
        elinewidth=4,
    )
    ax.use_sticky_edges = False
    style.label(ax, name, quantity)


def _heat_map(ax: Axes, model: Model[Any], view: TermView, quantity: str) -> None:
    """Draw a pair's effects. A cell with no training row is left pale."""
    sizes = np.abs(view.effects)
    (columns, x, x_name), (rows, y, y_name) = (
        _lay_out(axis, model, entries, sizes.max(axis=1 - a))
        for a, (axis, entries) in enumerate(zip([ax.xaxis, ax.yaxis], view.axes, strict=True))
    )
    effects, is_empty = (z[np.ix_(columns, rows)].T for z in (view.effects, view.cover == 0))
    norm = CenteredNorm(halfrange=np.abs(effects[~is_empty]).max(initial=0) or 1.0)
    ax.pcolormesh(
        x, y, effects, cmap=style.LOW_TO_HIGH, norm=norm, alpha=1 - 0.65 * is_empty, rasterized=True
    )
    style.colour_bar(ax, ScalarMappable(norm, style.LOW_TO_HIGH), quantity)
    style.label(ax, x_name, y_name)


def _is_category(model: Model[Any], entries: Entries) -> bool:
    return entries.column is not None and bool(model.schema.is_categorical[entries.column])


def _lay_out(axis: Axis, model: Model[Any], entries: Entries, effects: F64) -> tuple[I64, F64, str]:
    """Set an axis's ticks. Return the entries to show, their edges on the axis, and its name."""
    schema, (name, j, values, _) = model.schema, entries
    if j is not None and _is_category(model, entries):
        order, half = np.argsort(effects, kind="stable"), _MAX_LEVELS // 2
        shown = (
            np.r_[order[:half], order[-half:]]
            if len(order) > _MAX_LEVELS
            else np.arange(len(order))
        )
        labels = [*map(format_cell, schema.levels[j]), "missing"]
        label_levels(axis, [labels[i] for i in shown])
        return shown, np.arange(len(shown) + 1) - 0.5, format_name(name)
    shown, inner = np.flatnonzero(~np.isnan(values)), values[np.isfinite(values)]
    inner = inner if len(inner) else np.array([0.0 if j is None else schema.low[j]])
    first, last = np.diff(inner)[[0, -1]] if len(inner) > 1 else (abs(inner[0]) or 1.0,) * 2
    ends = inner[0] - first, inner[-1] + last  # The outer cells have no end, so they get a width.
    edges = np.r_[ends[0], values[shown[:-1]].clip(*ends), ends[1]]
    if j is None:
        return shown, edges, format_name(name)
    scale = Scale(schema, j, edges)
    scale.set_ticks(axis, 4)
    return shown, scale.positions(edges), scale.name
