"""Whether a model is as sure as it should be."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from weald.distributions.coverage import LEVELS
from weald.estimators.parameters.domains import FRACTION
from weald.explain.formatting import cell, count, shown
from weald.explain.outputs import choose_output, choose_target, explained_model
from weald.explain.predictions import Outcomes, some_rows
from weald.plot import style
from weald.plot.scales import Scale
from weald.runtime.arrays import F64, Array
from weald.runtime.state import require

_MOST_ROWS = 300
_GROUP_ROWS, _MOST_GROUPS = 10, 20


def intervals(
    model: Any,
    X: Any,
    y: Any = None,
    level: float = 0.9,
    *,
    output: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a regressor's predictions with their intervals, and any true values.

    The rows stand in order of their prediction or, if the model has one column, along that.
    """
    fitted = explained_model(model)
    require(not fitted.target.classifies, "A classifier has no intervals; see plot.calibration.")
    FRACTION.check(level=level)
    k, along = choose_target(fitted.target, output), None
    if fitted.schema.n_columns == 1 and not fitted.schema.levels:
        values = fitted.schema.read(X).column(0)
        along = Scale(fitted.schema, 0, values), values
    return draw_intervals(Outcomes.of(model, X, y, level), k, ax, along)


def calibration(model: Any, X: Any, y: Any, *, output: Any = None, ax: Axes | None = None) -> Axes:
    """Draw how often the model is right against how sure it says it is. Use rows new to it.

    That is a regressor's coverage at each level, or a class's frequency at each probability. With
    more than two classes it is each row's likeliest, unless `output` names one.
    """
    require(y is not None, "Calibration needs the true values, y.")
    outcomes = Outcomes.of(model, X, y, 0.9)
    k, among = choose_output(outcomes.target, output)
    before = sum(len(head.codes) for head in outcomes.target.subtargets[:k])
    return draw_calibration(outcomes, k, ax, among[0] - before if len(among) == 1 else None)


def draw_intervals(
    outcomes: Outcomes, k: int, ax: Axes | None, along: tuple[Scale, F64] | None = None
) -> Axes:
    found, ax = outcomes.intervals, style.prepare(ax, 6.8, 4.2)
    assert found is not None
    mean, truth = outcomes.answers[found.places, k], outcomes.truth[found.places, k]
    missed = (truth < found.lower[:, k]) | (truth > found.upper[:, k])
    keys = mean if along is None else along[0].place(along[1][found.places])
    rows = some_rows(len(mean), _MOST_ROWS if along is None else 1500)
    rows = rows[keys[rows].argsort(kind="stable")]
    x = np.arange(1.0, len(rows) + 1) if along is None else keys[rows]
    ends = np.c_[found.lower[rows, k], found.upper[rows, k]]
    seen = np.r_[ends.ravel(), mean, truth]
    lower, upper = ends.clip(*np.sort(seen[np.isfinite(seen)])[[0, -1]]).T
    if along is None:
        band: Any = ax.bar(x, upper - lower, 0.85 if len(x) < 60 else 1.0, lower, color="#B5D5E8")[
            0
        ]
        ax.use_sticky_edges = False
        style.number_ticks(ax.xaxis, whole=True)
    else:
        band = ax.fill_between(x, lower, upper, color="#B5D5E8", lw=0)
        along[0].mark(ax.xaxis)
    (line,) = ax.plot(x, mean[rows], color=style.BLUE, lw=1.8, marker="_" if len(x) < 3 else "")
    entries, title = [("prediction", line), (f"{100 * found.level:g}% interval", band)], None
    if not np.isnan(truth).any():
        for name, marker, colour, chosen in (
            ("inside", "o", style.INK, ~missed),
            ("outside", "x", style.RED, missed),
        ):
            look: dict[str, Any] = {
                "ls": "",
                "marker": marker,
                "color": colour,
                "ms": 2.2 if marker == "o" else 4,
            }
            entries.append((name, ax.plot(x[chosen[rows]], truth[rows][chosen[rows]], **look)[0]))
        title = f"The intervals hold {1 - missed.mean():.1%} of {count(len(missed), 'true value')}"
    style.legend(ax, entries, loc="upper left" if along is None else "best")
    sample = f"{len(rows)} of the rows" if len(rows) < len(outcomes.truth) else "rows"
    across = f"{sample}, in order of their prediction" if along is None else along[0].name
    style.label(ax, across, shown(outcomes.target.labels[k]), title)
    return ax


def draw_grouped_intervals(outcomes: Outcomes, k: int, ax: Axes | None) -> Axes:
    """Like `draw_intervals`, with the means of groups of rows in place of single rows."""
    found, ax = outcomes.intervals, style.prepare(ax, 6.8, 4.2)
    assert found is not None
    mean, truth = outcomes.answers[found.places, k], outcomes.truth[found.places, k]
    rows = np.c_[mean, found.lower[:, k], found.upper[:, k], truth][mean.argsort(kind="stable")]
    groups = np.array_split(rows, np.clip(len(rows) // _GROUP_ROWS, 1, _MOST_GROUPS))
    mean, lower, upper, truth = np.array([group.mean(axis=0) for group in groups]).T
    seen, x = np.r_[mean, lower, upper, truth], np.arange(1, len(groups) + 1)
    lower, upper = np.clip([lower, upper], *np.sort(seen[np.isfinite(seen)])[[0, -1]])
    band = ax.bar(x, upper - lower, 0.85, lower, color="#B5D5E8")[0]
    ax.use_sticky_edges = False
    style.number_ticks(ax.xaxis, whole=True)
    (line,) = ax.plot(x, mean, color=style.BLUE, lw=1.8, marker="_" if len(x) < 3 else "")
    (dots,) = ax.plot(x, truth, ls="", marker="o", ms=4, color=style.INK)
    entries = [("prediction", line), (f"{100 * found.level:g}% interval", band), ("true", dots)]
    style.legend(ax, entries, loc="upper left")
    across = f"groups of about {count(len(rows) // len(x), 'row')}, in order of their prediction"
    style.label(ax, across, f"mean {shown(outcomes.target.labels[k])}")
    return ax


def draw_calibration(
    outcomes: Outcomes, k: int, ax: Axes | None, code: int | None = None, fewest: int = 1
) -> Axes:
    """A point that would stand for under `fewest` rows is left out."""
    ax, target = style.prepare(ax, 4.8, 4.4), outcomes.target
    if outcomes.intervals is not None:
        said, found = LEVELS, outcomes.intervals.coverage[:, k]
        sizes = np.full(len(said), len(outcomes.intervals.places))
        labels = "level of the interval", f"share of {shown(target.labels[k])} inside it"
    else:
        (codes, shares), classes = outcomes.by_head()[k], np.asarray(target.outputs[k].classes)
        code = len(classes) - 1 if code is None and len(classes) <= 2 else code
        chosen = shares.argmax(axis=1) if code is None else np.full(len(codes), code)
        said, found, sizes = _binned(shares[np.arange(len(codes)), chosen], codes == chosen)
        name = "the likeliest class" if code is None else cell(classes[code])
        labels = f"predicted probability of {name}", "share of rows in that class"
    said, found, sizes = (x[sizes >= fewest] for x in (said, found, sizes))
    ax.plot([0, 1], [0, 1], color=style.GREY, lw=1, ls="--")
    low, high = _wilson(found, sizes)
    ax.vlines(said, low, high, style.BLUE, lw=1)
    (line,) = ax.plot(said, found, color=style.BLUE, marker="o", ms=4.5, lw=1.2)
    ideal = Line2D([], [], color=style.GREY, lw=1, ls="--")
    style.legend(ax, [("found, with 95% bounds", line), ("ideal", ideal)], loc="upper left")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    style.label(ax, *labels)
    return ax


def _binned(said: F64, came_true: Array) -> tuple[F64, F64, F64]:
    """Return the means and sizes of even bins of probability. A small one joins the next."""
    bins = np.minimum((said * 10).astype(np.intp), 9)
    for b in range(9):
        if np.count_nonzero(bins == b) < 10 and np.any((bins > b) & (bins <= b + 2)):
            bins[bins == b] += 1
    sizes, *sums = (np.bincount(bins, x) for x in (np.ones(len(said)), said, came_true))
    return (
        sums[0][sizes > 0] / sizes[sizes > 0],
        sums[1][sizes > 0] / sizes[sizes > 0],
        sizes[sizes > 0],
    )


def _wilson(shares: F64, sizes: Array) -> tuple[F64, F64]:
    """Return 95% bounds on the probabilities behind these shares."""
    pull = 1.96**2 / sizes
    half = np.sqrt(pull * shares * (1 - shares) + pull**2 / 4)
    return (shares + pull / 2 - half) / (1 + pull), (shares + pull / 2 + half) / (1 + pull)
