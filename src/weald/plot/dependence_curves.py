"""Plot partial dependence, as curves over one column or a heat map over two."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from weald.estimators.parameters.domains import BOOLEAN
from weald.explain import partial_dependence as dependence
from weald.explain.outputs import choose_output, prediction_names, with_all_outputs
from weald.explain.partial_dependence import PartialDependence
from weald.explain.predictions import sample_rows
from weald.plot import style
from weald.plot.scales import Scale, jitter
from weald.runtime.arrays import F64, Array, F64x2
from weald.runtime.state import require
from weald.tables.formatting import format_name

_MAX_CURVES = 60


def partial_dependence(
    result: Any,
    X: Any = None,
    features: Any = None,
    *,
    output: Any = None,
    individual: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw what `weald.partial_dependence` returns, or compute it from a model, X and features.

    One column gives the mean curve, over a sample of the rows' own curves if `individual`. A
    regressor's band is the rows' mean interval. More than two classes get a mean curve each. Two
    columns give a heat map.
    """
    BOOLEAN.check(individual=individual)
    if not isinstance(result, PartialDependence):
        require(X is not None and features is not None, "With a model, give X and features too.")
        result = dependence.partial_dependence(result, X, features)
    else:
        require(X is None and features is None, "Give X and features with a model, not a result.")
    among = choose_output(result.target, output)[1]
    scales = [Scale(result.schema, j, x, len(x)) for j, x in enumerate(result.points)]
    positions = [scale.positions(x) for scale, x in zip(scales, result.points, strict=True)]
    average = with_all_outputs(result.average, result.target, len(positions), 1)
    k = most_changed(average, among)
    ax = style.prepare(ax, max(6.4, 0.22 * len(scales[0].names)), 4.2)
    scales[0].set_ticks(ax.xaxis)
    if len(scales) == 2:
        orders = [np.argsort(x)[: np.count_nonzero(~np.isnan(x))] for x in positions]
        heights = average[np.ix_(*orders)][:, :, k].T
        x, y = positions[0][orders[0]], positions[1][orders[1]]
        mesh = ax.pcolormesh(x, y, heights, cmap=style.SHADES, rasterized=True)
        style.colour_bar(ax, mesh, f"mean {result.quantity(k)}")
        scales[1].set_ticks(ax.yaxis)
        style.label(ax, scales[0].name, scales[1].name)
    elif len(among) > 1:
        names = [format_name(prediction_names(result.target)[c]) for c in among]
        _by_class(ax, scales[0], positions[0], average[:, among], names)
        style.label(ax, scales[0].name, "mean probability")
    else:
        curves = np.empty((0, len(average)))
        if individual and result.individual is not None:
            rows = sample_rows(len(result.individual), _MAX_CURVES)
            curves = with_all_outputs(result.individual[rows], result.target, 2, 1)[:, :, k]
        entries = _one_curve(ax, scales[0], positions[0], average[:, k], curves)
        if result.lower is not None and result.upper is not None:
            ends = np.reshape([result.lower, result.upper], (2, *average.shape))[:, :, k]
            band = _band(ax, scales[0], positions[0], ends)
            entries.append((f"{100 * result.level:g}% interval", band))
        if len(entries) > 1:
            style.legend(ax, entries, ncols=3, **style.ABOVE)
        style.label(ax, scales[0].name, result.quantity(k))
    _show_rows(ax, scales, result.observed)
    return ax


def most_changed(average: Array, among: range) -> int:
    """Return the prediction column, of those `among`, whose average has the widest range."""
    return among[int(np.ptp(average.reshape(-1, average.shape[-1])[:, among], axis=0).argmax())]


def _one_curve(ax: Axes, scale: Scale, x: F64, mean: F64, curves: F64x2) -> list[tuple[str, Any]]:
    """Draw the mean over the rows' curves, or a category's dots. Return the legend's entries."""
    order = np.argsort(x)
    if scale.is_category:
        across = jitter(np.zeros(len(curves)), 0.45)[:, None] + x
        ax.scatter(across, curves, 7, style.GREY, alpha=0.5, linewidths=0)
        ax.hlines(mean, x - 0.35, x + 0.35, style.BLUE, lw=3)
    else:
        lines = np.stack(np.broadcast_arrays(x[order], curves[:, order]), axis=-1)
        ax.add_collection(LineCollection(list(lines), colors=style.GREY, linewidths=0.6, alpha=0.4))
        ax.plot(x[order], mean[order], color=style.BLUE, lw=2.4, marker="o" if len(x) < 12 else "")
    row_key = Line2D([], [], color=style.GREY, lw=0.8)
    if scale.is_category:
        row_key.set(ls="", marker="o", ms=2)
    entries = [("mean", Line2D([], [], color=style.BLUE, lw=2.4)), ("single rows", row_key)]
    return entries[: 1 + bool(len(curves))]


def _band(ax: Axes, scale: Scale, x: F64, ends: F64x2) -> Any:
    look: dict[str, Any] = {"color": style.BAND, "lw": 0, "zorder": 0}
    if not scale.is_category:
        return ax.fill_between(np.sort(x), *ends[:, np.argsort(x)], **look)
    ax.use_sticky_edges = False
    return ax.bar(x, ends[1] - ends[0], 0.7, ends[0], **look)[0]


def _by_class(ax: Axes, scale: Scale, x: F64, average: F64x2, names: list[str]) -> None:
    """Draw a curve for each class. The classes that change most get a colour."""
    entry, entries = style.palette(names, np.ptp(average, axis=0), "classes")
    order = np.argsort(x)
    for e, curve in sorted(zip(entry.tolist(), average[order].T, strict=True), key=lambda x: -x[0]):
        width = 0.7 if e >= len(style.COLOURS) or scale.is_category else 2.0
        ax.plot(x[order], curve, color=entries[e][1], lw=width, marker="o" * scale.is_category)
    style.legend(ax, entries)


def _show_rows(ax: Axes, scales: list[Scale], observed: F64x2) -> None:
    """Mark where the rows lie, as a rug or as dots, since elsewhere the model only guesses."""
    sample = observed[sample_rows(len(observed), 400)].T
    limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
    if len(scales) == 2:
        x, y = scales[0].jittered(sample[0]), scales[1].jittered(sample[1])
        ax.scatter(x, y, 5, "white", edgecolors=style.INK, linewidths=0.2, alpha=0.7)
    elif not scales[0].is_category:
        x = scales[0].positions(sample[0])
        ax.vlines(x, 0, 0.025, style.INK, lw=0.6, alpha=0.4, transform=ax.get_xaxis_transform())
    ax.set(**limits)
