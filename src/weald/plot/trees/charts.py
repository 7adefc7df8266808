"""The small chart on a card: its rows along the split, or its outcome."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit

from weald.explain.predictions import some_rows
from weald.plot import style
from weald.plot.scales import spread_out, without_outliers
from weald.plot.trees.cards import Card, Divide
from weald.runtime.arrays import F64, I64, Array

_MOST_DOTS = 250
_BINS = 24
_MOST_NAMES, _NAME_SIZE = 5, 5.8


class Charts:
    """Of rows with the targets `y`. A classifier has a `palette`, and `y` holds its codes."""

    def __init__(self, y: Array, palette: tuple[I64, list[tuple[str, str]]] | None, zoom: float):
        self.y, self.palette, self.zoom = y, palette, zoom
        self.y_range = _padded(*without_outliers(np.asarray(y, float)))

    def has_one(self, card: Card) -> bool:
        has_shares = self.palette is not None and card.outcome is not None
        return bool(len(card.rows)) or (has_shares and not len(self.y))

    def draw(self, ax: Axes, card: Card) -> None:
        style.prepare(ax)
        ax.patch.set_visible(False)
        ax.tick_params(labelsize=6.5 * self.zoom, length=2 * self.zoom, pad=self.zoom, width=0.5)
        ax.spines[:].set_linewidth(0.5)
        for axis in ax.xaxis, ax.yaxis:
            axis.get_offset_text().set_fontsize(5 * self.zoom)
        if card.divide is not None:
            self._divide(ax, card, card.divide)
        elif self.palette is not None:
            self._shares(ax, card)
        else:
            self._histogram(ax, card)
        if card.divide is None or self.palette is not None:
            ax.set_yticks([])
            ax.spines["left"].set_visible(False)

    def _divide(self, ax: Axes, card: Card, divide: Divide) -> None:
        known = ~np.isnan(divide.x)
        x, y, weights = divide.x[known], self.y[card.rows][known], card.weights[known]
        if divide.names:
            edges = np.arange(len(divide.names) + 1) - 0.5
            room = (
                0.9 * ax.get_window_extent().width / ax.figure.dpi / self.zoom / len(divide.names)
            )
            names = divide.names if len(divide.names) <= _MOST_NAMES else ()
            labels = [style.fitted(name, room, _NAME_SIZE, 2) for name in names]
            style.name_ticks(ax.xaxis, labels, fontsize=_NAME_SIZE * self.zoom)
        else:
            marks = np.array([divide.cut, divide.highlighted])
            ends = np.r_[without_outliers(x[weights >= 0.05 * weights.max(initial=0)]), marks]
            ends = ends[np.isfinite(ends)]
            edges = _edges(x, ends.min(), ends.max(), divide.cut)
            if divide.scale is not None:
                divide.scale.mark(ax.xaxis, 3)
            else:
                style.number_ticks(ax.xaxis, 4)
        if self.palette is None:
            self._dots(ax, spread_out(x) if divide.names else x, y, weights, edges, divide)
        else:
            self._stacks(ax, x, y, weights, edges, bool(divide.names))
        ax.set_xlim(*_padded(edges[0], edges[-1]))
        ax.axvline(divide.cut, color=style.INK, lw=0.9 * self.zoom, ls="--")
        across: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "color": style.INK}
        if divide.is_soft:
            grid = np.linspace(edges[0], edges[-1], 60)
            ax.plot(grid, expit(grid), lw=0.8 * self.zoom, alpha=0.6, scaley=False, **across)
        ax.plot(
            divide.highlighted,
            0.05,
            "^",
            ms=7 * self.zoom,
            mec="white",
            mew=0.5,
            clip_on=False,
            zorder=5,
            scaley=False,
            **across,
        )

    def _dots(self, ax: Axes, x: F64, y: F64, weights: F64, edges: F64, divide: Divide) -> None:
        """Draw targets against x, with the mean of each side."""
        heavy = np.flatnonzero(weights > 0.02 * weights.max(initial=0))
        if len(some := heavy[some_rows(len(heavy), _MOST_DOTS)]):
            alpha = (0.5 if len(some) > 30 else 0.9) * weights[some] / weights.max()
            ax.scatter(
                x[some],
                y[some],
                5 * self.zoom**2,
                style.BLUE,
                alpha=alpha,
                linewidths=0,
                rasterized=True,
            )
        right = expit(x) if divide.is_soft else x > divide.cut
        for share, end in (1 - right, edges[0]), (right, edges[-1]):
            if (weights * share).any():
                mean = np.average(y, weights=weights * share)
                ax.plot([end, divide.cut], [mean, mean], color=style.RED, lw=1.5 * self.zoom)
        ax.set_ylim(*self.y_range)
        style.number_ticks(ax.yaxis, 3, write=_short)

    def _stacks(self, ax: Axes, x: F64, y: I64, weights: F64, edges: F64, are_bars: bool) -> None:
        below, inside = np.zeros(len(edges) - 1), x.clip(edges[0], edges[-1])
        for colour, chosen in self._by_colour(y):
            heights = np.histogram(inside[chosen], edges, weights=weights[chosen])[0]
            if are_bars and len(heights) < 30:
                ax.bar(edges[:-1] + 0.5, heights, 0.8, below, color=colour)
            else:
                ax.stairs(below + heights, edges, baseline=below, fill=True, color=colour, lw=0)
            below = below + heights
        ax.set_ylim(0, 1.05 * below.max() or 1)

    def _shares(self, ax: Axes, card: Card) -> None:
        """Draw the classes of the rows that come here, or else of those that did in training."""
        codes, weights = self.y[card.rows], card.weights
        if not len(codes) and card.outcome is not None:
            codes, weights = np.arange(len(card.outcome)), card.outcome
        parts = [(colour, weights[chosen].sum()) for colour, chosen in self._by_colour(codes)]
        colours, sizes = zip(*parts, strict=True)
        if sum(sizes) > 0:
            ring = {"width": 0.5, "edgecolor": "white", "linewidth": 0.4}
            ax.pie(
                np.array(sizes) / sum(sizes),
                colors=colours,
                radius=1.2,
                startangle=90,
                counterclock=False,
                wedgeprops=ring,
            )

    def _histogram(self, ax: Axes, card: Card) -> None:
        y = self.y[card.rows].clip(*self.y_range)
        heights, edges = np.histogram(y, 20, self.y_range, weights=card.weights)
        ax.stairs(heights, edges, fill=True, color=style.BLUE, alpha=0.6, lw=0)
        if card.outcome is not None:
            ax.axvline(card.outcome[0], color=style.RED, lw=1.5 * self.zoom)
        ax.set_xlim(*self.y_range)
        style.number_ticks(ax.xaxis, 3, write=_short)

    def _by_colour(self, codes: I64) -> list[tuple[str, Any]]:
        """Mark the rows of each colour. A class that the model does not know is black."""
        assert self.palette is not None
        entry, colours = np.r_[self.palette[0], -1][codes], [x for _, x in self.palette[1]]
        return [((*colours, style.INK)[e], entry == e) for e in sorted(set(entry.tolist()))] or [
            (style.INK, entry > 0)
        ]


def _edges(x: F64, low: float, high: float, cut: float) -> F64:
    """Return those of even bins, one of which is the cut. Whole numbers get whole bins."""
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
    for size, suffix in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if abs(x) >= max(size, 1e4):
            return style.minus(f"{x / size:.6g}{suffix}")
    return style.minus(f"{x + 0.0:.6g}")
