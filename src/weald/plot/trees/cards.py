"""What is drawn of a node, whether its tree is hard or soft."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from weald.plot.scales import Scale
from weald.runtime.arrays import F64, I64, Array
from weald.tables.table import Table

VISITED = 0.005
"""With less of it, a highlighted row is not shown as passing through a soft tree's node."""


class Rows(NamedTuple):
    """Those that are drawn, with one output's numbers or class codes, and one to highlight."""

    table: Table | None
    y: Array
    highlighted: Table | None


class Divide(NamedTuple):
    """A node's rows along the axis on which it divides them."""

    x: F64
    cut: float
    highlighted: float  # NaN if there is none here.
    scale: Scale | None = None  # Of a number or a time.
    names: tuple[str, ...] = ()  # Of the places 0, 1, ... of a category.
    is_soft: bool = False


@dataclass
class Card:
    """A split or a gate if it has children, and otherwise an end of the picture.

    Attributes:
        lines: the heading.
        rows, weights: the rows that come here, and how much of each.
        size: the weight that comes here, as a share of the root's.
        visit: how much of the highlighted row comes here.
        outcome: a number, or a share for each class, if the node has one.
    """

    lines: list[str]
    note: str
    rows: I64
    weights: F64
    size: float
    visit: float
    outcome: F64 | None = None
    divide: Divide | None = None
    is_cut_off: bool = False
    children: list["Card"] = field(default_factory=list)
    answers: tuple[str, str] = ("yes", "no")  # On the edges to the children.
    x: float = np.nan  # Of its middle, in inches.

    def walk(self, depth: int = 0) -> Iterator[tuple["Card", int]]:
        yield self, depth
        for child in self.children:
            yield from child.walk(depth + 1)


def share_of_rows(size: float) -> str:
    return f"{size:.{0 if size > 0.095 else 1}%} of rows"
