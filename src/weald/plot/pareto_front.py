"""Plot the trade-off among two or three goals: `plot.pareto`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from weald.design.pareto import non_dominated, pareto_front
from weald.plot import style
from weald.runtime.state import require
from weald.tables.formatting import format_name


def pareto(front: Any, *, measured: Any = None, ax: Axes | None = None, **request: Any) -> Axes:
    """Draw what `weald.pareto_front` returns, or compute it from a model and the same arguments.

    The first two goals are the axes, and a third gives the colour. Thin lines are the outputs'
    90% intervals. `measured` is a DataFrame of results so far, with a column for each of the two.
    """
    if not isinstance(front, pd.DataFrame):
        request.setdefault("random_state", 0)
        front = pareto_front(front, **request)
    else:
        require(not request, "Give the goals to weald.pareto_front, or give a model here.")
    is_maximized = front.attrs.get("is_maximized")
    require(is_maximized, "Pass the DataFrame that weald.pareto_front returned, or a model.")
    require(len(is_maximized) < 4, "A plot holds three goals at most.")
    require(len(front), "The front is empty.")
    columns, ax = list(is_maximized), style.prepare(ax, 6.4, 4.6)
    names = [x.removeprefix("mean_") if isinstance(x, str) else x for x in columns]
    labels = [
        f"{format_name(name)}, {'higher' if is_up else 'lower'} is better"
        for name, is_up in zip(names, is_maximized.values(), strict=True)
    ]
    values, entries = front[columns].to_numpy(float), list[tuple[str, Any]]()
    for k, lines in (0, ax.hlines), (1, ax.vlines):
        if f"lower_{names[k]}" in front and columns[k] != names[k]:
            ends = (front[f"{end}_{names[k]}"] for end in ("lower", "upper"))
            entries[:] = [
                ("90% interval", lines(values[:, 1 - k], *ends, color=style.BAND, lw=0.8))
            ]
    if measured is not None:
        has_both = isinstance(measured, pd.DataFrame) and {*names[:2]} <= {*measured}
        require(has_both, f"measured must be a DataFrame with {names[0]!r} and {names[1]!r}.")
        done = (pd.to_numeric(measured[name], errors="coerce") for name in names[:2])
        entries.append(("measured", ax.plot(*done, "x", color=style.GREY, ms=4)[0]))
    signs = np.where(list(is_maximized.values())[:2], -1, 1)
    ax.plot(*values[non_dominated(values[:, :2] * signs), :2].T, color=style.BLUE, lw=1)
    look = {"c": values[:, 2], "cmap": style.SHADES} if columns[2:] else {"c": style.BLUE}
    dots = ax.scatter(values[:, 0], values[:, 1], 22, zorder=3, **look)
    if columns[2:]:
        style.colour_bar(ax, dots, labels[2])
    style.legend(ax, [("predicted front", dots), *entries], ncols=3, **style.ABOVE)
    style.label(ax, labels[0], labels[1])
    return ax
