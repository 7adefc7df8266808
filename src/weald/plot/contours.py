"""Plot a model's contours over two columns, with the region that meets a request."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from weald.design.goals import read_goal
from weald.design.result import in_words
from weald.design.slices import Slice
from weald.explain.outputs import choose_output, explained_model, prediction_names
from weald.explain.predictions import sample_rows
from weald.models.model import Model
from weald.plot import style
from weald.plot.dependence_curves import most_changed
from weald.plot.scales import Scale
from weald.runtime.arrays import Mask
from weald.runtime.state import require
from weald.runtime.threads import count_threads
from weald.tables.formatting import format_name
from weald.tables.frames import as_frame
from weald.tables.reading.columns import error_context
from weald.tables.table import Table

_SIZE, _MAX_ROWS, _MAX_NAMED = 64, 1000, 4


def contour(
    model: Any,
    X: Any = None,
    features: Any = None,
    target: Any = None,
    *,
    fixed: Any = None,
    output: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the prediction's contours over two columns of numbers, and where it meets a `target`.

    `features` names the columns, by default the most important. The target is as in
    `inverse_design`, with probabilities that are as cautious. The other columns are held as `fixed`
    says, or else at the medians of X or of the training rows. So X may be a design's `x`.

    Inputs that are unlike the training rows are pale. Those that break their relations are blank.
    """
    fitted, n_threads = explained_model(model), count_threads(model.n_jobs)
    schema, rows = fitted.schema, None
    among, goal = choose_output(fitted.target, output)[1], read_goal(fitted, target, n_threads)
    if X is not None:
        require((table := schema.read(X)).n_rows, "X has no rows.")
        rows = table.take(sample_rows(table.n_rows, _MAX_ROWS)).block()
    with error_context("features"):
        columns = leading_numbers(fitted, fixed) if features is None else schema.positions(features)
    require(len(columns) == len(set(columns)) == 2, "features must be two columns of numbers.")
    grid = Slice.of(fitted, columns, _SIZE, rows, fixed)
    predicted = fitted.predict(Table(grid.points), n_threads)
    k, ax = most_changed(predicted, among), style.prepare(ax, 6.8, 5.0)
    scales = [Scale(schema, j, x) for j, x in zip(columns, grid.axes, strict=True)]
    x, y = (scale.positions(values) for scale, values in zip(scales, grid.axes, strict=True))

    def shade(is_marked: Mask, **look: Any) -> None:
        marks = np.ma.array(is_marked * 1.0, mask=~grid.is_possible).reshape(_SIZE, _SIZE)
        ax.contourf(x, y, marks, [0.5, 1.5], **look)

    heights = np.ma.array(predicted[:, k], mask=~grid.is_possible).reshape(_SIZE, _SIZE)
    name = format_name(prediction_names(fitted.target)[k])
    filled, entries = ax.contourf(x, y, heights, 10, cmap=style.SHADES), list[tuple[str, Any]]()
    style.colour_bar(ax, filled, "probability of " * fitted.target.classifies + name)
    if (grid.is_possible & ~grid.is_trusted).any():
        shade(~grid.is_trusted, colors="white", alpha=0.6)
        entries.append(("unlike the training rows", Patch(color="#C5D3DA")))
    if target is not None:
        scores = goal.evaluate(grid.points)
        is_met = grid.is_trusted & (scores.shortfall + scores.offset == 0)
        shade(is_met, colors="none", hatches=["//"])
        ax.collections[-1].set(edgecolor=style.RED, linewidth=1.5)
        key = Patch(facecolor="none", edgecolor=style.RED, hatch="////")
        entries.append(("meets the request" + ": nowhere" * (not is_met.any()), key))
    if rows is not None:
        dots = (scale.positions(rows[:, j]) for scale, j in zip(scales, columns, strict=True))
        size = 40 if len(rows) < 4 else 8
        marks = ax.scatter(*dots, s=size, c="white", edgecolors=style.INK, linewidths=0.4)  # type: ignore[misc]
        entries.append(("rows", marks))
    if entries:
        style.legend(ax, entries, ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.14))
    ax.set(xlim=x[[0, -1]], ylim=y[[0, -1]])
    scales[0].set_ticks(ax.xaxis)
    scales[1].set_ticks(ax.yaxis)
    style.label(ax, scales[0].name, scales[1].name, _held(fitted, grid, columns))
    return ax


def leading_numbers(model: Model, fixed: Any = None) -> list[int]:
    """Return the two most important columns of numbers that are not constant or `fixed`."""
    schema, order = model.schema, np.argsort(-model.importances(), kind="stable")
    is_free = ~schema.is_categorical & (schema.low < schema.high)
    is_free[[schema.position(x) for x in fixed or ()]] = False
    return sorted(order[is_free[order]][:2].tolist())


def _held(model: Model, grid: Slice, columns: list[int]) -> str | None:
    """Say where the other columns are held, if they are few."""
    schema, others = model.schema, np.delete(np.arange(model.schema.n_columns), columns)
    if len(others) > _MAX_NAMED:
        return f"With the other {len(others)} columns held"
    values = np.nan_to_num(grid.points[:, others])
    held = others[(values == values[0]).all(axis=0)]
    row = as_frame(schema, grid.points[:1], np.zeros(schema.n_columns, bool)).iloc[:, held]
    return (
        f"At {in_words(row.set_axis([schema.label(j) for j in held], axis=1))}"
        if len(held)
        else None
    )
