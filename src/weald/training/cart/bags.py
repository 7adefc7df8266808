"""Which rows and columns each tree of a forest sees."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from weald.runtime.arrays import I64, Mask
from weald.runtime.state import State, array, require
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.training.cart.settings import Sampling, resolve

ROWS_STREAM, COLUMNS_STREAM, TREE_STREAM, FOLDS_STREAM, LEVELS_STREAM, SAMPLE_STREAM = range(6)
_MOST_DRAWS = 100  # Per row, with replacement.


@dataclass(frozen=True, eq=False)
class Bags:
    """Tree after tree draws `n_drawn` rows, or whole groups, from its own stream.

    Attributes:
        counted: for each row of the user's table, whether its weight is positive.
        groups: for each of those rows its group, numbered without gaps; or None.
    """

    seed: int
    counted: Mask
    groups: I64 | None
    n_drawn: int
    replace: bool

    @classmethod
    def of(cls, examples: Examples, sampling: Sampling, seed: int) -> Self:
        groups = examples.groups
        if groups is not None:
            groups = np.unique(groups, return_inverse=True)[1]
        n_rows, wanted = len(examples), sampling.max_samples
        n_units = n_rows if groups is None else int(groups.max()) + 1
        n_drawn = resolve(wanted, n_units)
        require(
            resolve(wanted, n_rows) <= (_MOST_DRAWS * n_rows if sampling.bootstrap else n_rows),
            f"max_samples={wanted} is too many to draw from {n_rows} sample(s).",
        )
        if isinstance(wanted, int):
            n_drawn = max(wanted * n_units // n_rows, 1)
        return cls(seed, examples.counted, groups, n_drawn, sampling.bootstrap)

    @cached_property
    def n_units(self) -> int:
        return int(self.counted.sum() if self.groups is None else self.groups.max() + 1)

    @property
    def share_left_out(self) -> float:
        """The expected share of the rows that a tree does not see."""
        n = self.n_units
        return (1 - 1 / n) ** self.n_drawn if self.replace else 1 - self.n_drawn / n

    def counts(self, tree: int) -> I64:
        """Return how often a tree drew each counted row."""
        if self.replace:
            drawn = stream(self.seed, ROWS_STREAM, tree).integers(self.n_units, size=self.n_drawn)
        elif self.n_drawn < self.n_units:
            drawn = stream(self.seed, ROWS_STREAM, tree).permutation(self.n_units)[: self.n_drawn]
        else:
            drawn = np.arange(self.n_units)
        counts = np.bincount(drawn, minlength=self.n_units)
        return counts if self.groups is None else counts[self.groups]

    def matches(self, other: Self) -> bool:
        return all(map(np.array_equal, self.to_state().values(), other.to_state().values()))

    def to_state(self) -> State:
        names = ("seed", "counted", "groups", "n_drawn", "replace")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_state(cls, state: State) -> Self:
        counted = array(state, "counted", np.bool_, (None,)) != 0
        n_rows, seed, n_drawn, groups = counted.sum(), state["seed"], state["n_drawn"], None
        require(n_rows, "its trees drew from no rows")
        if state["groups"] is not None:
            groups = array(state, "groups", np.int64, (n_rows,))
            require(0 <= groups.min() <= groups.max() < n_rows, "its groups are invalid")
        require(type(seed) is int and 0 <= seed < 2**63, "its seed is invalid")
        require(
            type(n_drawn) is int and 0 < n_drawn <= _MOST_DRAWS * n_rows, "its bags are invalid"
        )
        return cls(seed, counted, groups, n_drawn, bool(state["replace"]))


def draw_columns(sampling: Sampling, n_columns: int, seed: int, tree: int) -> I64:
    """Return the columns that a tree may use, ascending. Drawing one twice adds nothing."""
    n_drawn = resolve(sampling.max_columns, n_columns)
    require(
        n_drawn <= n_columns, f"max_features={n_drawn} is more than the {n_columns} feature(s)."
    )
    if n_drawn == n_columns and not sampling.bootstrap_features:
        return np.arange(n_columns)
    rng = stream(seed, COLUMNS_STREAM, tree)
    return np.unique(rng.choice(n_columns, n_drawn, replace=sampling.bootstrap_features))
