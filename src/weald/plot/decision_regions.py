"""Plot a model's decision regions over two columns: `plot.partition`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from weald.estimators.scoring import observe_truth
from weald.explain.outputs import choose_target, class_labels, explained_model
from weald.explain.partial_dependence import predict_on_grid
from weald.explain.predictions import sample_rows
from weald.models.hard.member import HardTrees
from weald.models.model import has_member
from weald.plot import style
from weald.plot.censoring import censored_markers
from weald.plot.scales import Scale, without_outliers
from weald.runtime.arrays import F64, Array
from weald.runtime.state import require
from weald.runtime.threads import count_threads
from weald.tables.examples import midpoints
from weald.tables.formatting import format_name
from weald.tables.reading.columns import error_context

_MAX_DOTS = 1500
_PIXELS, _AVERAGED_ROWS = 240, 32


def partition(
    model: Any,
    X: Any,
    y: Any = None,
    features: Any = None,
    *,
    output: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the predictions over two columns as shaded regions, with the rows of X on top.

    `features` names the two columns, by default the most important. With y, the rows are coloured
    by their targets: a censored one is a triangle in the colour of its bound, and a missing one is
    white. Any other columns are averaged over a sample of the rows.
    """
    fitted = explained_model(model)
    schema, target, k = fitted.schema, fitted.target, choose_target(fitted.target, output)
    table = schema.read(X)
    require(table.n_rows, "X has no rows.")
    leading = np.sort(np.argsort(-fitted.importances(), kind="stable")[:2]).tolist()
    with error_context("features"):
        columns = leading if features is None else schema.positions(features)
    require(len(columns) == len(set(columns)) == 2, "features must be two different columns.")
    rows, truth, marked = sample_rows(table.n_rows, _MAX_DOTS), None, []
    if y is not None:
        given, bounds = observe_truth(target, y, table.n_rows)
        truth = given.reshape(table.n_rows, -1)[rows, k]
        if bounds is not None:
            low, high = bounds[rows, k].T
            truth, marked = midpoints(low, high), list(censored_markers(low, high))

    trees = fitted.member.trees if has_member(fitted, HardTrees) else None
    is_one_tree, has_others = trees is not None and len(trees) == 1, schema.n_columns > 2
    n_pixels = _PIXELS if is_one_tree or not has_others else _PIXELS // 3
    values = [table.take(rows).column(j) for j in columns]
    scales = [Scale(schema, j, x) for j, x in zip(columns, values, strict=True)]
    grids = [_fine_grid(scale, x, n_pixels) for scale, x in zip(scales, values, strict=True)]
    averaged = table.take(sample_rows(table.n_rows, _AVERAGED_ROWS if has_others else 1))
    n_threads = count_threads(model.n_jobs)
    surface = predict_on_grid(fitted, averaged, columns, grids, None, False, n_threads)[0]
    surface = surface.swapaxes(0, 1)

    ax = style.prepare(ax, 7.0, 4.8)
    edges = [_edges(scale.positions(x)) for scale, x in zip(scales, grids, strict=True)]
    if target.classifies:
        surface = target.split_columns(surface)[k]
        colours = _shade_classes(ax, edges, surface, class_labels(target, k), truth)
    else:
        surface = surface[:, :, [k]]
        colours = _shade_numbers(ax, edges, surface[:, :, 0], format_name(target.labels[k]), truth)
    if trees and is_one_tree and not (trees.is_affine or (trees.is_oblique and has_others)):
        _outline(ax, edges, surface)
    rim = "white" if truth is not None and target.classifies else style.INK
    # Two categories are jittered by different strides, or their dots would line up.
    dots = scales[0].jittered(values[0]), scales[1].jittered(values[1], 0.414_214)
    colours, is_plain = np.broadcast_to(to_rgba_array(colours), (len(rows), 4)), rows >= 0

    def draw(own: Array, marker: str) -> Any:
        across, up = (x[own] for x in dots)
        return ax.scatter(across, up, 14, colours[own], marker=marker, edgecolors=rim, lw=0.3)

    if marked:
        entries = [(name, draw(own, shape)) for name, shape, own in marked]
        style.legend(ax, entries, loc="upper right", frameon=True)
        is_plain = ~np.any([own for _, _, own in marked], axis=0)
    draw(is_plain, "o")
    ax.set(xlim=edges[0][[0, -1]], ylim=edges[1][[0, -1]])
    scales[0].set_ticks(ax.xaxis)
    scales[1].set_ticks(ax.yaxis)
    note = "Averaged over the other columns" if has_others else None
    style.label(ax, scales[0].name, scales[1].name, note)
    return ax


def _shade_numbers(ax: Axes, edges: list[F64], surface: Array, name: str, truth: F64 | None) -> Any:
    """Shade a regressor's predictions, and return the rows' colours on the same scale."""
    ends = np.r_[surface.min(), surface.max(), () if truth is None else without_outliers(truth)]
    limits = {"vmin": ends.min(), "vmax": ends.max()}
    mesh = ax.pcolormesh(*edges, surface, cmap=style.SHADES, rasterized=True, **limits)
    style.colour_bar(ax, mesh, name)
    return "white" if truth is None else np.where(np.isnan(truth)[:, None], 1, mesh.to_rgba(truth))


def _fine_grid(scale: Scale, values: F64, n_pixels: int) -> F64:
    """Return the values at which to predict along one axis: each level, or one for each pixel."""
    if scale.is_category:
        return np.asarray(values[np.unique(scale.positions(values), return_index=True)[1]])
    low, high = without_outliers(values)
    margin = 0.03 * (high - low) or 0.5
    return np.linspace(low - margin, high + margin, n_pixels)


def _edges(centres: F64) -> F64:
    half = (centres[1] - centres[0]) / 2 if len(centres) > 1 else 0.5
    return np.append(centres - half, centres[-1] + half)


def _shade_classes(
    ax: Axes, edges: list[F64], proba: Array, names: list[str], truth: Array | None
) -> Any:
    """Shade each pixel by its likeliest class, deeper if surer, and return the rows' colours."""
    winners = proba.argmax(axis=-1)
    sizes = np.bincount(winners.ravel(), minlength=len(names)).astype(float)
    entry, entries = style.palette(names, sizes, "classes")
    colours = to_rgba_array([entries[e][1] for e in entry] + ["white", style.INK])  # GAP and -1.
    excess = proba.max(axis=-1, keepdims=True) * len(names) - 1  # Over a uniform guess.
    depth = 0.06 + 0.42 * excess / max(len(names) - 1, 1)
    ax.pcolormesh(*edges, 1 - depth * (1 - colours[winners, :3]), rasterized=True)
    style.legend(ax, entries)
    return "white" if truth is None else colours[truth]


def _outline(ax: Axes, edges: list[F64], surface: Array) -> None:
    """Draw a line wherever two neighbouring pixels differ."""
    x, y = edges
    line: dict[str, Any] = {"lw": 0.5, "capstyle": "projecting", "rasterized": True}
    i, j = np.nonzero((np.diff(surface, axis=1) != 0).any(axis=-1))
    ax.vlines(x[j + 1], y[i], y[i + 1], style.INK, **line)
    i, j = np.nonzero((np.diff(surface, axis=0) != 0).any(axis=-1))
    ax.hlines(y[i + 1], x[j], x[j + 1], style.INK, **line)
