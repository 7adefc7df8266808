"""The answers over the values of one column, or of two."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from weald.explain import dependence
from weald.explain.dependence import PartialDependence
from weald.explain.outcomes import read_truth, some_rows
from weald.explain.outputs import explained_model, find_head, find_output
from weald.explain.wording import cell, shown
from weald.plot import style
from weald.plot.scales import Scale, spread_out, without_outliers
from weald.runtime.arrays import F64, Array, F64x2
from weald.runtime.state import require
from weald.runtime.threads import count_threads

_MOST_CURVES, _MOST_DOTS = 60, 1500
_PIXELS, _AVERAGED_ROWS = 240, 32
_SHADES = "viridis"


def partial_dependence(
    result: Any,
    X: Any = None,
    features: Any = None,
    *,
    output: Any = None,
    individual: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw what `weald.partial_dependence` returns, or give its model, X and features instead.

    One column gets a curve, among some rows' `individual` ones, or a curve for each of more than
    two classes. Two columns get a map.
    """
    if not isinstance(result, PartialDependence):
        require(X is not None and features is not None, "With a model, give X and features too.")
        result = dependence.partial_dependence(result, X, features)
    else:
        require(X is None and features is None, "X and features go with a model, not a result.")
    k = 0 if output is None else find_output(result.output_names, output)
    scales = [Scale(result.schema, j, x, len(x)) for j, x in enumerate(result.points)]
    places = [scale.place(x) for scale, x in zip(scales, result.points, strict=True)]
    average = result.average.reshape(*map(len, places), -1)
    ax = style.prepare(ax, max(6.4, 0.22 * len(scales[0].names)), 4.2)
    scales[0].mark(ax.xaxis)
    if len(scales) == 2:
        orders = [np.argsort(x)[: np.count_nonzero(~np.isnan(x))] for x in places]
        heights = average[np.ix_(*orders)][:, :, k].T
        mesh = ax.pcolormesh(
            *(x[o] for x, o in zip(places, orders, strict=True)),
            heights,
            cmap=_SHADES,
            rasterized=True,
        )
        style.colour_bar(ax, mesh, f"mean {result.quantity(k)}")
        scales[1].mark(ax.yaxis)
        style.label(ax, scales[0].name, scales[1].name)
    elif output is None and result.classifies and average.shape[1] > 1:
        _by_class(ax, scales[0], places[0], average, list(map(shown, result.output_names)))
        style.label(ax, scales[0].name, "mean probability")
    else:
        curves = np.empty((0, len(average)))
        if individual and result.individual is not None:
            rows = some_rows(len(result.individual), _MOST_CURVES)
            curves = result.individual[rows].reshape(len(rows), *average.shape)[:, :, k]
        _one_curve(ax, scales[0], places[0], average[:, k], curves)
        style.label(ax, scales[0].name, result.quantity(k))
    _show_rows(ax, scales, result.observed)
    return ax


def _one_curve(ax: Axes, scale: Scale, x: F64, mean: F64, curves: F64x2) -> None:
    order = np.argsort(x)
    if scale.is_category:
        across = spread_out(np.zeros(len(curves)), 0.45)[:, None] + x
        ax.scatter(across, curves, 7, style.GREY, alpha=0.5, linewidths=0)
        ax.hlines(mean, x - 0.35, x + 0.35, style.BLUE, lw=3)
    else:
        lines = np.stack(np.broadcast_arrays(x[order], curves[:, order]), axis=-1)
        ax.add_collection(LineCollection(list(lines), colors=style.GREY, linewidths=0.6, alpha=0.4))
        ax.plot(x[order], mean[order], color=style.BLUE, lw=2.4, marker="o" if len(x) < 12 else "")
    if len(curves):
        mean_key, row_key = (
            Line2D([], [], color=style.BLUE, lw=2.4),
            Line2D([], [], color=style.GREY, lw=0.8),
        )
        if scale.is_category:
            row_key.set(ls="", marker="o", ms=2)
        entries = [("mean", mean_key), ("single rows", row_key)]
        style.legend(
            ax, entries, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0
        )


def _by_class(ax: Axes, scale: Scale, x: F64, average: F64x2, names: list[str]) -> None:
    """The classes that change most get a colour."""
    entry, entries = style.palette(names, np.ptp(average, axis=0), "classes")
    order = np.argsort(x)
    for e, curve in sorted(zip(entry.tolist(), average[order].T, strict=True), key=lambda x: -x[0]):
        width = 0.7 if e >= len(style.COLOURS) or scale.is_category else 2.0
        ax.plot(x[order], curve, color=entries[e][1], lw=width, marker="o" * scale.is_category)
    style.legend(ax, entries)


def _show_rows(ax: Axes, scales: list[Scale], observed: F64x2) -> None:
    """Mark where the rows lie, since elsewhere the model only guesses."""
    some, limits = (
        observed[some_rows(len(observed), 400)].T,
        {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()},
    )
    if len(scales) == 2:
        x, y = (
            spread_out(s.place(v)) if s.is_category else s.place(v)
            for s, v in zip(scales, some, strict=True)
        )
        ax.scatter(x, y, 5, "white", edgecolors=style.INK, linewidths=0.2, alpha=0.7)
    elif not scales[0].is_category:
        x = scales[0].place(some[0])
        ax.vlines(x, 0, 0.025, style.INK, lw=0.6, alpha=0.4, transform=ax.get_xaxis_transform())
    ax.set(**limits)


def partition(
    model: Any,
    X: Any,
    y: Any = None,
    features: Any = None,
    *,
    output: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the answers over two columns, by default the most important, with X's rows on top.

    If the model has other columns, the answers are averaged over those of some of the rows.
    """
    fitted = explained_model(model)
    schema, target, table = fitted.schema, fitted.target, fitted.schema.read(X)
    require(table.n_rows, "X has no rows.")
    leading = np.sort(np.argsort(-fitted.importances(), kind="stable")[:2]).tolist()
    columns = leading if features is None else schema.positions(features)
    require(len(columns) == len(set(columns)) == 2, "A partition needs two different columns.")
    rows, k = some_rows(table.n_rows, _MOST_DOTS), find_head(target, output)
    block = table.take(rows).block(slice(None))
    scales = [Scale(schema, j, block[:, j]) for j in columns]
    is_one_tree, has_others = fitted.is_hard and len(fitted.trees) == 1, schema.n_columns > 2
    n_pixels = _PIXELS if is_one_tree or not has_others else _PIXELS // 3
    grids = [_fine_grid(x, block[:, j], n_pixels) for x, j in zip(scales, columns, strict=True)]
    averaged = table.take(some_rows(table.n_rows, _AVERAGED_ROWS if has_others else 1))
    n_threads = count_threads(getattr(model, "n_jobs", None))
    answers = dependence.sweep(fitted, averaged, columns, grids, None, False, n_threads)[0]
    answers = answers.swapaxes(0, 1)
    truth = (
        None
        if y is None
        else read_truth(target, y, table.n_rows)[rows].reshape(len(rows), -1)[:, k]
    )
    ax, edges = (
        style.prepare(ax, 7.0, 4.8),
        [_edges(s.place(x)) for s, x in zip(scales, grids, strict=True)],
    )
    if target.classifies:
        answers = target.split_columns(answers)[k]
        names = list(map(cell, np.asarray(target.outputs[k].classes)))
        paint = _shade_classes(ax, edges, answers, names, truth)
    else:
        answers = answers[:, :, [k]]
        mesh = ax.pcolormesh(*edges, answers[:, :, 0], cmap=_SHADES, rasterized=True)
        paint = "white" if truth is None else mesh.to_rgba(truth)
        style.colour_bar(ax, mesh, shown(target.labels[k]))
    if is_one_tree:
        _outline(ax, edges, answers)
    dots = [s.place(block[:, j]) for s, j in zip(scales, columns, strict=True)]
    x, up = (
        spread_out(v[::d])[::d] if s.is_category else v
        for s, v, d in zip(scales, dots, (1, -1), strict=True)
    )
    ax.scatter(
        x,
        up,
        14,
        paint,
        edgecolors="white" if truth is not None and target.classifies else style.INK,
        linewidths=0.3,
    )
    ax.set(xlim=edges[0][[0, -1]], ylim=edges[1][[0, -1]])
    for scale, axis in zip(scales, (ax.xaxis, ax.yaxis), strict=True):
        scale.mark(axis)
    note = "Averaged over the other columns" if has_others else None
    style.label(ax, scales[0].name, scales[1].name, note)
    return ax


def _fine_grid(scale: Scale, values: F64, n_pixels: int) -> F64:
    if scale.is_category:
        return np.asarray(values[np.unique(scale.place(values), return_index=True)[1]])
    low, high = without_outliers(values)
    margin = 0.03 * (high - low) or 0.5
    return np.linspace(low - margin, high + margin, n_pixels)


def _edges(centres: F64) -> F64:
    half = (centres[1] - centres[0]) / 2 if len(centres) > 1 else 0.5
    return np.append(centres - half, centres[-1] + half)


def _shade_classes(
    ax: Axes, edges: list[F64], shares: Array, names: list[str], truth: Array | None
) -> Any:
    """The surer the likeliest class, the deeper its colour. Return those of the rows."""
    winners = shares.argmax(axis=-1)
    sizes = np.bincount(winners.ravel(), minlength=len(names)).astype(float)
    entry, entries = style.palette(names, sizes, "classes")
    colours = to_rgba_array([entries[e][1] for e in entry] + [style.INK])
    depth = 0.06 + 0.42 * (shares.max(axis=-1, keepdims=True) * len(names) - 1) / max(
        len(names) - 1, 1
    )
    ax.pcolormesh(*edges, 1 - depth * (1 - colours[winners, :3]), rasterized=True)
    style.legend(ax, entries)
    return "white" if truth is None else colours[truth]


def _outline(ax: Axes, edges: list[F64], answers: Array) -> None:
    """Draw a line wherever two neighbouring pixels differ."""
    across, up = edges
    i, j = np.nonzero((np.diff(answers, axis=1) != 0).any(axis=-1))
    ax.vlines(
        across[j + 1], up[i], up[i + 1], style.INK, lw=0.5, capstyle="projecting", rasterized=True
    )
    i, j = np.nonzero((np.diff(answers, axis=0) != 0).any(axis=-1))
    ax.hlines(
        up[i + 1],
        across[j],
        across[j + 1],
        style.INK,
        lw=0.5,
        capstyle="projecting",
        rasterized=True,
    )
