"""Plot a model's uncertainty against the truth: `plot.intervals` and `plot.calibration`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from weald.distributions.coverage import LEVELS
from weald.estimators.parameters.domains import FRACTION
from weald.explain.outputs import choose_output, choose_target, class_labels, explained_model
from weald.explain.predictions import Predictions, sample_rows
from weald.plot import style
from weald.plot.censoring import censored_markers
from weald.plot.scales import Scale
from weald.runtime.arrays import F64, Array, F64x2
from weald.runtime.state import require
from weald.tables.examples import midpoints
from weald.tables.formatting import count, format_name

_MAX_ROWS = 300
_GROUP_ROWS, _MAX_GROUPS = 10, 20


def intervals(
    model: Any,
    X: Any,
    y: Any = None,
    level: float = 0.9,
    *,
    output: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a regressor's predictions for X with their intervals at `level`, and any true values y.

    The rows are sorted by their prediction or, if the model has one column, placed along it. A
    censored value is drawn at its bound, and is outside only if all that it could be is.
    """
    fitted = explained_model(model)
    require(not fitted.target.classifies, "A classifier has no intervals; see plot.calibration.")
    FRACTION.check(level=level)
    k, along = choose_target(fitted.target, output), None
    if fitted.schema.n_columns == 1 and not fitted.schema.levels:
        values = fitted.schema.read(X).column(0)
        along = Scale(fitted.schema, 0, values), values
    return draw_intervals(Predictions.of(model, X, y, level), k, ax, along)


def calibration(model: Any, X: Any, y: Any, *, output: Any = None, ax: Axes | None = None) -> Axes:
    """Draw a reliability diagram: how often the model is right against how sure it says it is.

    X and y should be rows that the model never saw. For a regressor, this is the coverage of the
    intervals at each level. For a classifier, it is a class's frequency at each predicted
    probability. With more than two classes, that class is each row's likeliest unless `output`
    names one.

    A count, a value at a bound or a censored value spans a range of quantiles. It counts as at a
    random one of them, so that the right distribution still follows the diagonal.
    """
    require(y is not None, "Calibration needs the true values, y.")
    predictions = Predictions.of(model, X, y, 0.9)
    k, among = choose_output(predictions.target, output)
    require(len(predictions := predictions.observed(k)), "y has no value of this output.")
    before = sum(len(x.codes) for x in predictions.target.subtargets[:k])
    return draw_calibration(predictions, k, ax, among[0] - before if len(among) == 1 else None)


def draw_intervals(
    predictions: Predictions, k: int, ax: Axes | None, along: tuple[Scale, F64] | None = None
) -> Axes:
    """Draw output k for a sample of rows, by prediction or `along` a column's scale and values."""
    bounds, ax = predictions.intervals, style.prepare(ax, 6.8, 4.2)
    assert bounds is not None
    low, high = (x[bounds.rows] for x in predictions.ends(k))
    mean, truth = predictions.predicted[bounds.rows, k], midpoints(low, high)
    lower, upper = bounds.lower[:, k], bounds.upper[:, k]
    missed, is_exact, is_known = (high < lower) | (low > upper), low == high, ~np.isnan(truth)
    keys = mean if along is None else along[0].positions(along[1][bounds.rows])
    rows = sample_rows(len(mean), _MAX_ROWS if along is None else 1500)
    rows = rows[keys[rows].argsort(kind="stable")]
    x = np.arange(1.0, len(rows) + 1) if along is None else keys[rows]
    ends = _finite_ends(lower[rows], upper[rows], mean, truth)
    entries, title = _draw_band(ax, x, mean[rows], ends, bounds.level, along and along[0]), None
    if is_known.any():
        inside, outside, y = (is_exact & ~missed)[rows], (is_exact & missed)[rows], truth[rows]
        entries += [
            ("inside", ax.plot(x[inside], y[inside], "o", color=style.INK, ms=2.2)[0]),
            ("outside", ax.plot(x[outside], y[outside], "x", color=style.RED, ms=4)[0]),
        ]
        for name, marker, own in censored_markers(low[rows], high[rows]):
            colours = [style.RED if miss else style.MUTED for miss in missed[rows][own]]
            dots = ax.scatter(x[own], y[own], 14, "none", marker=marker, edgecolors=colours, lw=0.6)
            entries.append((name, dots))
        values = count(int(is_known.sum()), "true value")
        title = f"The intervals hold {1 - missed[is_known].mean():.1%} of {values}"
        if n_censored := int((is_known & ~is_exact).sum()):
            title = f"Of {values}, {n_censored:,} are censored and {missed.sum():,} lie outside"
    if predictions.target.on_log_scale:
        ax.set_yscale("log")
    place = {"loc": "upper left" if along is None else "best"}
    style.legend(ax, entries, **{} if predictions.is_censored(k) else place)  # Else at the side.
    sample = f"{len(rows)} of the rows" if len(rows) < len(predictions.truth) else "rows"
    across = f"{sample}, in order of their prediction" if along is None else along[0].name
    style.label(ax, across, format_name(predictions.target.labels[k]), title)
    return ax


def draw_grouped_intervals(predictions: Predictions, k: int, ax: Axes | None) -> Axes:
    """Like `draw_intervals`, with the means of groups of rows in place of single rows."""
    bounds, ax = predictions.intervals, style.prepare(ax, 6.8, 4.2)
    assert bounds is not None
    mean, truth = predictions.predicted[bounds.rows, k], predictions.truth[bounds.rows, k]
    rows = np.c_[mean, bounds.lower[:, k], bounds.upper[:, k], truth][mean.argsort(kind="stable")]
    groups = np.array_split(rows, np.clip(len(rows) // _GROUP_ROWS, 1, _MAX_GROUPS))
    mean, lower, upper, truth = np.array([group.mean(axis=0) for group in groups]).T
    x, ends = np.arange(1.0, len(groups) + 1), _finite_ends(lower, upper, mean, truth)
    entries = _draw_band(ax, x, mean, ends, bounds.level, None)
    entries.append(("true", ax.plot(x, truth, "o", color=style.INK, ms=4)[0]))
    style.legend(ax, entries, loc="upper left")
    across = f"groups of about {count(len(rows) // len(x), 'row')}, in order of their prediction"
    style.label(ax, across, f"mean {format_name(predictions.target.labels[k])}")
    return ax


def draw_calibration(
    predictions: Predictions, k: int, ax: Axes | None, code: int | None = None, min_rows: int = 1
) -> Axes:
    """Draw output k's reliability diagram, for the class `code` if one is given.

    A point that would stand for fewer than `min_rows` rows is left out.
    """
    ax, target = style.prepare(ax, 4.8, 4.4), predictions.target
    if predictions.intervals is not None:
        predicted, observed = LEVELS, predictions.intervals.coverage[:, k]
        sizes = np.full(len(predicted), len(predictions.intervals.rows))
        labels = "level of the interval", f"share of {format_name(target.labels[k])} inside it"
    else:
        (codes, proba, _), classes = predictions.of_classes(k), class_labels(target, k)
        code = len(classes) - 1 if code is None and len(classes) <= 2 else code
        chosen = proba.argmax(axis=1) if code is None else np.full(len(codes), code)
        predicted, observed, sizes = _binned(proba[np.arange(len(codes)), chosen], codes == chosen)
        name = "the likeliest class" if code is None else classes[code]
        labels = f"predicted probability of {name}", "share of rows in that class"
    predicted, observed, sizes = (x[sizes >= min_rows] for x in (predicted, observed, sizes))
    (ideal,) = ax.plot([0, 1], [0, 1], color=style.GREY, lw=1, ls="--")
    low, high = _wilson(observed, sizes)
    ax.vlines(predicted, low, high, style.BLUE, lw=1)
    (line,) = ax.plot(predicted, observed, color=style.BLUE, marker="o", ms=4.5, lw=1.2)

    style.legend(ax, [("found, with 95% bounds", line), ("ideal", ideal)], loc="upper left")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    style.label(ax, *labels)
    return ax


def _finite_ends(lower: F64, upper: F64, mean: F64, truth: F64) -> F64x2:
    """Return the intervals' ends, with any infinite end moved to the extreme of what is drawn."""
    drawn = np.r_[lower, upper, mean, truth]
    return np.asarray(np.clip([lower, upper], *np.sort(drawn[np.isfinite(drawn)])[[0, -1]]))


def _draw_band(
    ax: Axes, x: F64, mean: F64, ends: F64x2, level: float, scale: Scale | None
) -> list[tuple[str, Any]]:
    """Draw predictions over their intervals, as bars or along a scale. Return legend entries."""
    lower, upper = ends
    if scale is None:
        band: Any = ax.bar(x, upper - lower, 0.85 if len(x) < 60 else 1.0, lower, color=style.BAND)[
            0
        ]
        ax.use_sticky_edges = False
        style.number_ticks(ax.xaxis, integer=True)
    else:
        band = ax.fill_between(x, lower, upper, color=style.BAND, lw=0)
        scale.set_ticks(ax.xaxis)
    (line,) = ax.plot(x, mean, color=style.BLUE, lw=1.8, marker="_" if len(x) < 3 else "")
    return [("prediction", line), (f"{100 * level:g}% interval", band)]


def _binned(predicted: F64, is_true: Array) -> tuple[F64, F64, F64]:
    """Return the mean probability, the observed frequency and the size of each of ten bins.

    A bin of few rows is merged into the next.
    """
    bins = np.minimum((predicted * 10).astype(np.intp), 9)
    for b in range(9):
        if np.count_nonzero(bins == b) < 10 and np.any((bins > b) & (bins <= b + 2)):
            bins[bins == b] += 1
    totals = np.array([np.bincount(bins, x) for x in (predicted, is_true, np.ones(len(bins)))])
    probabilities, n_true, sizes = totals[:, totals[2] > 0]
    return probabilities / sizes, n_true / sizes, sizes


def _wilson(p: F64, sizes: Array) -> tuple[F64, F64]:
    """Return Wilson's 95% score interval for frequencies p, each observed in so many rows."""
    z2_n = 1.96**2 / sizes
    half = np.sqrt(z2_n * p * (1 - p) + z2_n**2 / 4)
    return (p + z2_n / 2 - half) / (1 + z2_n), (p + z2_n / 2 + half) / (1 + z2_n)
