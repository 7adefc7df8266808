"""Draw a tree's cards, edges, title and legend on Matplotlib axes whose unit is the inch."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch, PathPatch
from matplotlib.path import Path

from weald.plot import style
from weald.plot.style import Palette
from weald.plot.trees.cards import VISITED, Card
from weald.plot.trees.charts import Charts
from weald.plot.trees.layout import arrange, width_of
from weald.runtime.arrays import Array

_FONT, _LINE = 8.0, 0.14  # The font size in points, and the line spacing in inches.
_HEAD, _FOOT, _CHART, _EDGE = 0.4, 0.2, 0.86, 0.42  # Heights, in inches.
_MARGIN, _MIN_WIDTH = 0.08, 4.5


def render(
    root: Card, title: list[str], y: Array, palette: Palette | None, ax: Axes | None
) -> Axes:
    """Draw the tree below `root`. On given axes the whole picture shrinks to fit, text included."""
    own_width, cards = arrange(root), list(root.walk())
    width, entries = max(own_width, _MIN_WIDTH), palette[1] if palette else []
    lines = [x for text in title for x in style.wrapped(text, int(width * 13), 3).splitlines()]
    longest = max((min(len(name), 26) for name, _ in entries), default=0)
    n_columns = max(int(width / (0.55 + 0.07 * longest)), 1)
    n_lines = 1 + any(len(name) > 26 for name, _ in entries)
    top = 0.19 * len(lines) + 0.2 * n_lines * -(-len(entries) // n_columns) + 0.2
    has_charts = bool(len(y)) or (palette is not None and root.prediction is not None)
    card_height = _HEAD + _FOOT + _CHART * has_charts
    height = top + (card_height + _EDGE) * max(depth for _, depth in cards) + card_height
    size = width + 2 * _MARGIN, height + 2 * _MARGIN
    is_own, ax = ax is None, style.prepare(ax, *size)
    if is_own:
        ax.figure.set_layout_engine("none")  # type: ignore[union-attr]
        ax.set_position((0, 0, 1, 1))
    zoom = min(np.array(ax.get_window_extent().size) / ax.figure.dpi / size)
    left = (own_width - width) / 2
    ax.set_xlim(left - _MARGIN, left + width + _MARGIN)
    ax.set(ylim=(height + _MARGIN, -_MARGIN), aspect=1)
    ax.set_axis_off()

    for i, line in enumerate(lines):
        points, colour = (10, style.INK) if i == 0 else (8.5, style.MUTED)
        style.write(ax, line, (left, 0.19 * i), va="top", fontsize=points * zoom, color=colour)
    if entries:
        anchor: Any = {"bbox_to_anchor": (left, 0.19 * len(lines)), "bbox_transform": ax.transData}
        layout: Any = {"loc": "upper left", "ncols": n_columns, "borderaxespad": 0}
        style.legend(ax, entries, fontsize=8.5 * zoom, borderpad=0.2, **layout, **anchor)
    renderer = _Renderer(ax, Charts(y, palette, zoom), zoom, card_height)
    for card, depth in cards:
        renderer.card(card, top + depth * (card_height + _EDGE))
    return ax


class _Renderer:
    """Draws cards of one height, with their text and lines scaled by `zoom`."""

    def __init__(self, ax: Axes, charts: Charts, zoom: float, height: float) -> None:
        self.ax, self.charts, self.zoom, self.height = ax, charts, zoom, height

    def card(self, card: Card, top: float) -> None:
        """Draw a card's box, text and chart, and the edges to its children."""
        width, is_empty = width_of(card), not card.size
        is_visited, left = card.visit > VISITED, card.x - width_of(card) / 2
        box = FancyBboxPatch(
            (left, top), width, self.height, "round,pad=0,rounding_size=0.06", gid="node",
            facecolor="#FFF8E1" if card.visit > 0.2 else "white" if card.children else "#F5F5F5",
            edgecolor=style.INK if is_visited else "#BBBBBB", linestyle="--" if is_empty else "-",
            linewidth=(0.7 + card.visit) * self.zoom,
        )  # fmt: skip
        self.ax.add_patch(box)
        self._heading(card, top, width - 0.1)
        note = style.fitted(card.note, width - 0.08, 7, 1)
        self._write(note, card.x, top + self.height - _FOOT / 2, 7, color=style.MUTED)
        if self.charts.has_chart(card):
            indent = 0.36 if card.split and self.charts.palette is None else 0.12
            under = 0.13 if card.split or self.charts.palette is None else 0.0
            under += 0.1 * bool(card.split and card.split.names)
            bounds = left + indent, top + _HEAD, width - indent - 0.12, _CHART - under
            self.charts.draw(self.ax.inset_axes(bounds, transform=self.ax.transData), card)
        for side, child in enumerate(card.children):
            self._edge(card, child, top + self.height, side)

    def _heading(self, card: Card, top: float, width: float) -> None:
        """Write a card's heading. A leaf's prediction is bold."""
        points = _FONT * (1 if card.children else 1.1)
        lines = [style.fitted(x, width, points, 3 - len(card.lines)) for x in card.lines]
        rows = "\n".join(lines).splitlines()
        for i, row in enumerate(rows):
            is_main = not card.children and i < len(lines[0].splitlines())
            y = top + _HEAD / 2 + _LINE * (i - (len(rows) - 1) / 2)
            slant = "italic" if card.is_cut_off and not is_main else None
            self._write(row, card.x, y, _FONT, weight="bold" if is_main else None, style=slant)

    def _edge(self, card: Card, child: Card, top: float, side: int) -> None:
        """Draw the edge to a child. Its thickness shows the fraction of the rows that take it."""
        start, middle = card.x + 0.12 * (2 * side - 1), top + _EDGE / 2
        points = [(start, top), (start, middle), (child.x, middle), (child.x, top + _EDGE)]
        path = Path(points, [Path.MOVETO, *[Path.CURVE4] * 3])
        strokes = [("#C8C8C8", 0.7 + 9 * child.size), (style.INK, 0.3 + 1.7 * child.visit)]
        for colour, thickness in strokes[: 1 + (child.visit > VISITED)]:
            patch = PathPatch(path, fill=False, color=colour, lw=thickness * self.zoom, zorder=0.5)
            self.ax.add_patch(patch)
        x, align = child.x + 0.1 * (2 * side - 1), "left" if side else "right"
        self._write(card.edge_labels[side], x, top + _EDGE - 0.09, 7.5, color=style.MUTED, ha=align)

    def _write(self, text: str, x: float, y: float, size: float, **kwargs: Any) -> None:
        style.write(self.ax, text, (x, y), fontsize=size * self.zoom, **{"ha": "center"} | kwargs)
