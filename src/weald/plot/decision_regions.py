"""`partition`: the answers over two columns, as regions under the rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from weald.estimators.scoring import read_truth
from weald.explain.formatting import cell, shown
from weald.explain.outputs import choose_target, explained_model
from weald.explain.partial_dependence import sweep
from weald.explain.predictions import some_rows
from weald.models.hard.member import HardTrees
from weald.models.model import has_member
from weald.plot import style
from weald.plot.scales import Scale, spread_out, without_outliers
from weald.runtime.arrays import F64, Array
from weald.runtime.state import require
from weald.runtime.threads import count_threads
from weald.tables.reading.columns import error_context

_MOST_DOTS = 1500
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
    """Draw the answers over two columns, by default the most important, with X's rows on top.

    If the model has other columns, the answers are averaged over those of some of the rows.
    """
    fitted = explained_model(model)
    schema, target, k = fitted.schema, fitted.target, choose_target(fitted.target, output)
    table = schema.read(X)
    require(table.n_rows, "X has no rows.")
    leading = np.sort(np.argsort(-fitted.importances(), kind="stable")[:2]).tolist()
    with error_context("features"):
        columns = leading if features is None else schema.positions(features)
    require(len(columns) == len(set(columns)) == 2, "features must be two different columns.")
    rows, truth = some_rows(table.n_rows, _MOST_DOTS), None
    if y is not None:
        truth = read_truth(target, y, table.n_rows).reshape(table.n_rows, -1)[rows, k]

    trees = fitted.member.trees if has_member(fitted, HardTrees) else None
    is_one_tree, has_others = trees is not None and len(trees) == 1, schema.n_columns > 2
    n_pixels = _PIXELS if is_one_tree or not has_others else _PIXELS // 3
    values = [table.take(rows).column(j) for j in columns]
    scales = [Scale(schema, j, x) for j, x in zip(columns, values, strict=True)]
    grids = [_fine_grid(scale, x, n_pixels) for scale, x in zip(scales, values, strict=True)]
    averaged = table.take(some_rows(table.n_rows, _AVERAGED_ROWS if has_others else 1))
    n_threads = count_threads(model.n_jobs)
    answers = sweep(fitted, averaged, columns, grids, None, False, n_threads)[0].swapaxes(0, 1)

    ax = style.prepare(ax, 7.0, 4.8)
    edges = [_edges(scale.place(x)) for scale, x in zip(scales, grids, strict=True)]
    if target.classifies:
        answers = target.split_columns(answers)[k]
        names = list(map(cell, np.asarray(target.outputs[k].classes)))
        paint = _shade_classes(ax, edges, answers, names, truth)
    else:
        answers = answers[:, :, [k]]
        paint = _shade_numbers(ax, edges, answers[:, :, 0], shown(target.labels[k]), truth)
    if trees and is_one_tree and not (trees.is_affine or (trees.is_oblique and has_others)):
        _outline(ax, edges, answers)
    rim = "white" if truth is not None and target.classifies else style.INK
    ax.scatter(*_dots(scales, values), 14, paint, edgecolors=rim, linewidths=0.3)
    ax.set(xlim=edges[0][[0, -1]], ylim=edges[1][[0, -1]])
    scales[0].mark(ax.xaxis)
    scales[1].mark(ax.yaxis)
    note = "Averaged over the other columns" if has_others else None
    style.label(ax, scales[0].name, scales[1].name, note)
    return ax


def _dots(scales: list[Scale], values: list[F64]) -> tuple[F64, F64]:
    """Two categories are spread out in different ways, or their dots would line up."""
    x, y = (scale.place(column) for scale, column in zip(scales, values, strict=True))
    x = spread_out(x) if scales[0].is_category else x
    return x, spread_out(y, stride=0.414_214) if scales[1].is_category else y


def _shade_numbers(ax: Axes, edges: list[F64], answers: Array, name: str, truth: F64 | None) -> Any:
    """Return the colours of the rows, which share the regions' scale."""
    ends = np.r_[answers.min(), answers.max(), () if truth is None else without_outliers(truth)]
    limits = {"vmin": ends.min(), "vmax": ends.max()}
    mesh = ax.pcolormesh(*edges, answers, cmap=style.SHADES, rasterized=True, **limits)
    style.colour_bar(ax, mesh, name)
    return "white" if truth is None else mesh.to_rgba(truth)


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
