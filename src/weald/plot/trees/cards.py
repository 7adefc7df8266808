"""The data that `plot.tree` draws: a card for each node, whether the tree is hard or soft."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from weald.plot.scales import Scale
from weald.runtime.arrays import F64, I64, Array
from weald.tables.table import Table

VISITED = 0.005
"""A highlighted row is shown at a soft tree's node if it gets there with a higher probability."""


class Rows(NamedTuple):
    """The rows to draw, one output's targets or class codes for them, and a row to highlight."""

    table: Table | None
    y: Array
    highlighted: Table | None


class SplitAxis(NamedTuple):
    """A node's rows along the axis that it splits: a feature, a sum or a gate's logit."""

    x: F64
    cut: float
    highlighted: float  # The highlighted row's x, or NaN if it does not reach the node.
    scale: Scale | None = None  # For a column of numbers or times.
    names: tuple[str, ...] = ()  # For a category, the levels at x = 0, 1, ...
    is_soft: bool = False


@dataclass
class Card:
    """The box that shows one node. Without children, it is a leaf or a subtree that is cut off.

    Attributes:
        lines: the heading.
        note: the line at the foot.
        rows, weights: the rows that reach the node, and each one's probability of doing so.
        size: the weight that reaches the node, as a fraction of the root's.
        visit: the probability that the highlighted row reaches the node.
        prediction: the node's value or its class probabilities, if it has any.
    """

    lines: list[str]
    note: str
    rows: I64
    weights: F64
    size: float
    visit: float
    prediction: F64 | None = None
    split: SplitAxis | None = None
    is_cut_off: bool = False
    children: list["Card"] = field(default_factory=list)
    edge_labels: tuple[str, str] = ("yes", "no")
    x: float = np.nan  # The position of its centre, in inches.

    def walk(self, depth: int = 0) -> Iterator[tuple["Card", int]]:
        """Yield this card and every card below it, each with its depth."""
        yield self, depth
        for child in self.children:
            yield from child.walk(depth + 1)


def percent_of_rows(size: float) -> str:
    return f"{size:.{0 if size > 0.095 else 1}%} of rows"
