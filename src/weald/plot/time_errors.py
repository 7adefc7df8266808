"""Plot the errors of a model's forward folds against time: `plot.error_over_time`."""

from typing import Any

import matplotlib.dates
import numpy as np
from matplotlib.axes import Axes

from weald.explain.outputs import choose_output, explained_model
from weald.models.model import Model
from weald.plot import style
from weald.runtime.state import require
from weald.tables.formatting import format_name
from weald.tables.reading.scalars import Kind


def error_over_time(model: Any, *, output: Any = None, ax: Axes | None = None) -> Axes:
    """Draw how the error on later rows grows with time, for a model that has a `time`.

    Each line is a forward fold: a model that was fitted only to the rows before its dotted line.
    The grey dashes are the best constant of those rows. `forward_scores_` has the numbers.
    """
    fitted = explained_model(model)
    return draw_error_over_time(fitted, choose_output(fitted.target, output)[0], ax=ax)


def draw_error_over_time(model: Model, k: int, ax: Axes | None = None) -> Axes:
    horizon, classifies = model.output.horizon, model.target.classifies
    require(
        horizon and len(horizon.scores.cut),
        "The model has no errors on later rows. They need a time, enough rows and exact targets.",
    )
    assert horizon is not None
    ax, scores, entries = style.prepare(ax), horizon.scores, []
    is_date = model.schema.kinds[horizon.column] == Kind.DATETIME
    cuts, times = (x.astype("M8[s]") if is_date else x for x in scores[:2])
    losses, baselines = (x[:, k] ** (1.0 if classifies else 0.5) for x in scores[3:])
    for number, cut in enumerate(np.unique(cuts)):
        own, colour = cuts == cut, style.COLOURS[number]
        line = ax.plot(times[own], losses[own], color=colour, lw=1.8, marker="o", ms=3)[0]
        constant = ax.plot(times[own], baselines[own], color=style.GREY, lw=1, ls="--")[0]
        ax.axvline(cut, color=colour, ls=":", lw=1)
        entries += [("constant", constant)] * (not number) + [(f"fold {number + 1}", line)]
    if is_date:
        dates: Any = matplotlib.dates  # It has no annotations.
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(maxticks=9))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    ax.set_ylim(bottom=0)
    name = format_name(model.schema.label(horizon.column))
    style.label(ax, name, f"{'log loss' if classifies else 'RMSE'} on later rows")
    style.legend(ax, entries, loc="best")
    return ax
