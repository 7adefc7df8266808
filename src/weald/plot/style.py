"""The colours, fonts, ticks and legends of all plots, set on the axes and never globally.

All text goes through this module, since Matplotlib would read a user's "$a$" as a formula, and
would leave a "_b" out of a legend.
"""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.patches import Patch
from matplotlib.text import Annotation
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from weald.runtime.arrays import F64, I64
from weald.tables.formatting import format_number

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, RED = "#0072B2", "#D55E00"
COLOURS = (BLUE, RED, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C8519")
INK, MUTED, GREY, BAND = "#222222", "#555555", "#8A8A8A", "#B5D5E8"
LOW_TO_HIGH = LinearSegmentedColormap.from_list("weald", [BLUE, "#C9C2B8", RED])
SHADES = "viridis"

SIZE = 9.0
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
ABOVE: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
"""The arguments that put a legend above the axes."""


Palette: TypeAlias = tuple[I64, list[tuple[str, str]]]
"""Each name's position among the entries, and the entries: a label and a colour each."""


def prepare(ax: Axes | None, width: float = 6.4, height: float = 4.0) -> Axes:
    """Style and return the given axes, or new axes of this size in inches."""
    if ax is None:
        import matplotlib.pyplot as plt  # It chooses a backend, which a given `ax` does not need.

        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be None or one of Matplotlib's Axes, not a {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK, labelsize=SIZE)
    ax.set_axisbelow(True)
    for axis in ax.xaxis, ax.yaxis:
        axis.get_offset_text().set(fontsize=SIZE - 1, color=INK)
        number_ticks(axis)
    return ax


def list_height(n_entries: int) -> float:
    """Return the height of a figure with an entry on each line."""
    return 1.2 + 0.36 * max(n_entries, 2)


def label(ax: Axes, x: str | None = None, y: str | None = None, title: str | None = None) -> None:
    """Set the axis labels and the title, wrapped to fit the axes."""
    box = ax.get_window_extent()
    across, up = (max(int(side / ax.figure.dpi * 11), 24) for side in (box.width, box.height))
    if x is not None:
        ax.set_xlabel(wrapped(x, across), fontsize=SIZE, color=INK, **PLAIN)
    if y is not None:
        ax.set_ylabel(wrapped(y, up), fontsize=SIZE, color=INK, **PLAIN)
    if title is not None:
        ax.set_title(wrapped(title, across), fontsize=SIZE + 1, color=INK, **PLAIN)


def write(
    ax: Axes, text: str, at: tuple[Any, Any], offset: Any = (0, 0), **style: Any
) -> Annotation:
    """Put text at a point, moved by an offset in points."""
    style = {"fontsize": SIZE, "color": INK, "va": "center", "annotation_clip": False, **style}
    return ax.annotate(text, at, offset, textcoords="offset points", **PLAIN, **style)


def scatter(ax: Axes, x: Any, y: Any, size: float, colour: Any, alpha: Any = None) -> None:
    """Draw dots without edges. They are rasterised, which keeps a vector image small."""
    ax.scatter(x, y, size, colour, alpha=alpha, linewidths=0, rasterized=True)


def number_ticks(
    axis: Axis, most: int = 6, integer: bool = False, write: Callable[[float], str] | None = None
) -> None:
    """Give an axis at most so many round ticks, integers if `integer`, formatted by `write`."""
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], integer=integer))
    axis.set_major_formatter(_Ticks(write))


class _Ticks(ScalarFormatter):
    """Writes numbers in full, with an offset only where they share many leading digits."""

    def __init__(self, write: Callable[[float], str] | None) -> None:
        super().__init__(useOffset=True, useMathText=False)
        self._write = write or _in_full
        self.set_scientific(False)

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self._write(float(f"{x - self.offset:.12g}"))


def _in_full(x: float) -> str:
    """Return a tick's number as text. Years get no thousands separator."""
    if abs(x) >= 1e8 and float(brief := f"{x:.3g}") == x:
        return minus(brief.replace("e+0", "e").replace("e+", "e"))
    return minus(f"{x + 0.0:,.12g}" if abs(x) >= 1e4 else f"{x + 0.0:.10g}")


def name_ticks(axis: Axis, names: Sequence[str], **style: Any) -> None:
    """Label the positions 0, 1, ... of an axis with these names."""
    axis.set_ticks(range(len(names)), names, **PLAIN, **style)


def list_entries(ax: Axes, names: Sequence[str]) -> None:
    """Label the lines of a horizontal bar chart with these names, from the top down."""
    name_ticks(ax.yaxis, [wrapped(name, 34) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def legend(ax: Axes, entries: Sequence[tuple[str, Any]], title: str = "", **style: Any) -> Legend:
    """Add a legend, by default to the right. An entry is a name with an artist or a colour."""
    handles = [Patch(color=x) if isinstance(x, str) else x for _, x in entries]
    style = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if "loc" not in style else style
    style = {"frameon": False, "fontsize": SIZE, "handlelength": 1.3, "alignment": "left", **style}
    box = ax.legend(handles, ["-"] * len(handles), title=wrapped(title, 22, 3) or None, **style)
    for text, (name, _) in zip(box.get_texts(), entries, strict=True):
        text.set(text=wrapped(name, 26), color=INK, **PLAIN)
    box.get_title().set(fontsize=SIZE, color=INK, **PLAIN)
    return box


def colour_bar(ax: Axes, colours: ScalarMappable, name: str) -> Colorbar:
    bar = ax.figure.colorbar(colours, ax=ax, aspect=30, pad=0.02)
    bar.ax.spines["outline"].set_visible(False)
    bar.ax.tick_params(color=GREY, labelcolor=INK, labelsize=SIZE)
    bar.solids.set_alpha(1)  # type: ignore[union-attr]
    number_ticks(bar.ax.yaxis)
    label(bar.ax, y=name)
    return bar


def palette(names: Sequence[str], sizes: F64, rest: str) -> Palette:
    """Give a colour each to the names of the largest sizes, and one grey to the other `rest`."""
    chosen = np.sort(np.argsort(-sizes, kind="stable")[: len(COLOURS)])
    entries = [(names[k], colour) for k, colour in zip(chosen, COLOURS, strict=False)]
    entry = np.full(len(names), len(chosen))
    entry[chosen] = np.arange(len(chosen))
    n_left = len(names) - len(chosen)
    last = f"{n_left} other {rest}" if n_left > 1 else names[int(entry.argmax())]
    return entry, entries + [(last, "#BBBBBB")] * (n_left > 0)


def wrapped(text: str, width: int, n_lines: int = 2) -> str:
    """Wrap text into at most `n_lines` of this width.

    Text that is still too long loses its middle, as names differ most at their ends.
    """
    if len(text) <= width:
        return text
    lines = textwrap.wrap(text, width)
    if len(lines) <= n_lines:
        return "\n".join(lines)
    if n_lines == 1:
        return f"{text[: width // 2]}…{text[1 - (width + 1) // 2 :]}"
    return "\n".join([*lines[: n_lines - 1], f"…{text[1 - width :]}"])


def fitted(text: str, inches: float, size: float, n_lines: int) -> str:
    """Wrap, and if need be shorten, text of this size in points until it fits so many inches."""
    font, measure = FontProperties(size=size), text_to_path.get_text_width_height_descent
    for width in range(min(len(text), 60), 3, -1):
        lines = wrapped(text, width, n_lines)
        if max(measure(line, font, False)[0] for line in lines.splitlines()) <= 72 * inches:
            return lines
    return wrapped(text, 4, n_lines)


def signed(x: float, digits: int = 3) -> str:
    return "+" * bool(x > 0) + amount(x, digits)


def amount(x: float, digits: int = 4) -> str:
    return minus(format_number(x, digits))


def minus(number: str) -> str:
    """Replace hyphens with true minus signs."""
    return number.replace("-", "\N{MINUS SIGN}")
