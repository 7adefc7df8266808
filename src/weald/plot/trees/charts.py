"""Draw the small chart inside a tree's node: its rows along the split, or their targets."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit

from weald.explain.predictions import sample_rows
from weald.plot import style
from weald.plot.scales import jitter, without_outliers
from weald.plot.trees.cards import Card, SplitAxis
from weald.runtime.arrays import F64, I64, Array

_MAX_DOTS = 250
_BINS = 24
_MAX_NAMES, _NAME_SIZE = 5, 5.8


class Charts:
    """Draws the charts for rows with targets y. A classifier has a `palette`, and y is codes."""

    def __init__(self, y: Array, palette: style.Palette | None, zoom: float) -> None:
        self.y, self.palette, self.zoom = y, palette, zoom
        self.y_range = _padded(*without_outliers(np.asarray(y, float)))

    def has_chart(self, card: Card) -> bool:
        """Whether a card has rows to chart or, if no rows were given, class probabilities."""
        has_probabilities = self.palette is not None and card.prediction is not None
        return bool(len(card.rows)) or (has_probabilities and not len(self.y))

    def draw(self, ax: Axes, card: Card) -> None:
        style.prepare(ax)
        ax.patch.set_visible(False)
        ax.tick_params(labelsize=6.5 * self.zoom, length=2 * self.zoom, pad=self.zoom, width=0.5)
        ax.spines[:].set_linewidth(0.5)
        for axis in ax.xaxis, ax.yaxis:
            axis.get_offset_text().set_fontsize(5 * self.zoom)
        if card.split is not None:
            self._draw_split(ax, card, card.split)
        elif self.palette is not None:
            self._draw_ring(ax, card)
        else:
            self._draw_histogram(ax, card)
        if card.split is None or self.palette is not None:
            ax.set_yticks([])
            ax.spines["left"].set_visible(False)

    def _draw_split(self, ax: Axes, card: Card, split: SplitAxis) -> None:
        """Draw the rows along the split's axis, with its threshold and any highlighted row."""
        known = ~np.isnan(split.x)
        x, y, weights = split.x[known], self.y[card.rows][known], card.weights[known]
        if split.names:
            edges = np.arange(len(split.names) + 1) - 0.5
            inches = 0.9 * ax.get_window_extent().width / ax.figure.dpi / self.zoom
            room = inches / len(split.names)
            names = split.names if len(split.names) <= _MAX_NAMES else ()
            labels = [style.fitted(name, room, _NAME_SIZE, 2) for name in names]
            style.name_ticks(ax.xaxis, labels, fontsize=_NAME_SIZE * self.zoom)
        else:
            marks = np.array([split.cut, split.highlighted])
            ends = np.r_[without_outliers(x[weights >= 0.05 * weights.max(initial=0)]), marks]
            ends = ends[np.isfinite(ends)]
            edges = _edges(x, ends.min(), ends.max(), split.cut)
            if split.scale is not None:
                split.scale.set_ticks(ax.xaxis, 3)
            else:
                style.number_ticks(ax.xaxis, 4)
        if self.palette is None:
            self._draw_dots(ax, jitter(x) if split.names else x, y, weights, edges, split)
        else:
            self._draw_stacks(ax, x, y, weights, edges, bool(split.names))
        ax.set_xlim(*_padded(edges[0], edges[-1]))
        ax.axvline(split.cut, color=style.INK, lw=0.9 * self.zoom, ls="--")
        height = ax.get_xaxis_transform()  # In which y runs from 0 to 1.
        overlay = partial(ax.plot, transform=height, color=style.INK, scaley=False)
        if split.is_soft:
            grid = np.linspace(edges[0], edges[-1], 60)
            overlay(grid, expit(grid), lw=0.8 * self.zoom, alpha=0.6)
        marker: dict[str, Any] = {"ms": 7 * self.zoom, "mec": "white", "mew": 0.5}
        overlay(split.highlighted, 0.05, "^", clip_on=False, zorder=5, **marker)

    def _draw_dots(
        self, ax: Axes, x: F64, y: F64, weights: F64, edges: F64, split: SplitAxis
    ) -> None:
        """Draw targets against x, with the mean of each side."""
        heavy = np.flatnonzero(weights > 0.02 * weights.max(initial=0))
        if len(sample := heavy[sample_rows(len(heavy), _MAX_DOTS)]):
            alpha = (0.5 if len(sample) > 30 else 0.9) * weights[sample] / weights.max()
            style.scatter(ax, x[sample], y[sample], 5 * self.zoom**2, style.BLUE, alpha)
        right = expit(x) if split.is_soft else x > split.cut
        for side, end in (1 - right, edges[0]), (right, edges[-1]):
            if (weights * side).any():
                mean = np.average(y, weights=weights * side)
                ax.plot([end, split.cut], [mean, mean], color=style.RED, lw=1.5 * self.zoom)
        ax.set_ylim(*self.y_range)
        style.number_ticks(ax.yaxis, 3, write=_short)

    def _draw_stacks(
        self, ax: Axes, x: F64, y: I64, weights: F64, edges: F64, are_bars: bool
    ) -> None:
        """Draw a histogram of x, stacked by class."""
        below, inside = np.zeros(len(edges) - 1), x.clip(edges[0], edges[-1])
        for colour, chosen in self._by_colour(y):
            heights = np.histogram(inside[chosen], edges, weights=weights[chosen])[0]
            if are_bars and len(heights) < 30:
                ax.bar(edges[:-1] + 0.5, heights, 0.8, below, color=colour)
            else:
                ax.stairs(below + heights, edges, baseline=below, fill=True, color=colour, lw=0)
            below = below + heights
        ax.set_ylim(0, 1.05 * below.max() or 1)

    def _draw_ring(self, ax: Axes, card: Card) -> None:
        """Draw a ring of the classes of the node's rows, or else of its training rows."""
        codes, weights = self.y[card.rows], card.weights
        if not len(codes) and card.prediction is not None:
            codes, weights = np.arange(len(card.prediction)), card.prediction
        parts = [(colour, weights[chosen].sum()) for colour, chosen in self._by_colour(codes)]
        colours, sizes = zip(*parts, strict=True)
        if sum(sizes) > 0:
            ring = {"width": 0.5, "edgecolor": "white", "linewidth": 0.4}
            fractions = np.array(sizes) / sum(sizes)
            clockwise: dict[str, Any] = {"startangle": 90, "counterclock": False}
            ax.pie(fractions, colors=colours, radius=1.2, wedgeprops=ring, **clockwise)

    def _draw_histogram(self, ax: Axes, card: Card) -> None:
        """Draw a histogram of the targets of the node's rows, with a line at its prediction."""
        y = self.y[card.rows].clip(*self.y_range)
        heights, edges = np.histogram(y, 20, self.y_range, weights=card.weights)
        ax.stairs(heights, edges, fill=True, color=style.BLUE, alpha=0.6, lw=0)
        if card.prediction is not None:
            ax.axvline(card.prediction[0], color=style.RED, lw=1.5 * self.zoom)
        ax.set_xlim(*self.y_range)
        style.number_ticks(ax.xaxis, 3, write=_short)

    def _by_colour(self, codes: I64) -> list[tuple[str, Any]]:
        """Return each colour with a mask of its rows. A class that the model never saw is black."""
        assert self.palette is not None
        entry, colours = np.r_[self.palette[0], -1][codes], [x for _, x in self.palette[1]]
        used = sorted(set(entry.tolist())) or [-1]
        return [((*colours, style.INK)[e], entry == e) for e in used]


def _edges(x: F64, low: float, high: float, cut: float) -> F64:
    """Return the edges of even bins, with one edge at the cut. Integers get integer widths."""
    width = (high - low) / _BINS or 1.0
    if (x == x.round()).all():
        width = np.ceil(width)
    start = cut if np.isfinite(cut) else low
    first, last = np.ceil((low - start) / width) - 1, np.floor((high - start) / width) + 1
    return np.asarray(start + width * np.arange(first, last + 1))


def _padded(low: float, high: float) -> tuple[float, float]:
    margin = 0.03 * (high - low) or 0.1 * abs(low) or 1.0
    return low - margin, high + margin


def _short(x: float) -> str:
    """Return a number as text, with a suffix such as "k" if it is large."""
    for size, suffix in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if abs(x) >= max(size, 1e4):
            return style.minus(f"{x / size:.6g}{suffix}")
    return style.minus(f"{x + 0.0:.6g}")
