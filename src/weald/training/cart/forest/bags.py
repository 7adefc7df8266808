"""Bootstrap samples and subsamples: which rows and columns each tree of a forest is trained on."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from weald.runtime.arrays import F64, I64, Mask
from weald.runtime.state import State, array, require
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.training.cart.settings import COLUMNS_STREAM, ROWS_STREAM, Sampling, resolve

_MAX_DRAWS = 100  # Per row, with replacement.
_MIN_OUT_OF_BAG = 0.2  # The fraction of the trees that do not see a row, however heavy it is.


@dataclass(frozen=True, eq=False)
class Bags:
    """The recipe for every tree's sample: `n_drawn` rows or whole groups, from its own stream.

    With replacement, rows are drawn in proportion to their weights. A heavy row would then be in
    every bag, so a fifth of the trees exclude it, and the others draw it that much more often.

    Attributes:
        counted: for each row of the user's table, whether its weight is positive.
        groups: for each of those rows its group, numbered without gaps; or None.
        probabilities: of drawing each row or group; or None if they are equal. They are never
            stored, as they would reveal each row's weight or class.
        chances_checksum: the probabilities' CRC, which is stored instead; None if they are equal.
    """

    seed: int
    counted: Mask
    groups: I64 | None
    n_drawn: int
    replace: bool
    chances_checksum: int | None = None
    probabilities: F64 | None = None

    @classmethod
    def of(cls, examples: Examples, sampling: Sampling, seed: int) -> Self:
        """Return the bags that `sampling` asks for, of these examples."""
        groups = examples.groups
        if groups is not None:
            groups = np.unique(groups, return_inverse=True)[1]
        n_rows, wanted = len(examples), sampling.max_samples
        n_units = n_rows if groups is None else int(groups.max()) + 1
        n_drawn = resolve(wanted, n_units)
        limit = _MAX_DRAWS * n_rows if sampling.bootstrap else n_rows
        require(
            resolve(wanted, n_rows) <= limit,
            f"max_samples={wanted} is too many to draw from {n_rows} sample(s). Use up to {limit}.",
        )
        if isinstance(wanted, int):
            n_drawn = max(wanted * n_units // n_rows, 1)
        p = _probabilities(examples.weights, groups) if sampling.bootstrap else None
        checksum = None if p is None else zlib.crc32(p.astype(np.float32).tobytes())
        return cls(seed, examples.row_mask, groups, n_drawn, sampling.bootstrap, checksum, p)

    @property
    def can_redraw(self) -> bool:
        """Whether `counts` is known, which it is not for weighted bags that were stored."""
        return self.probabilities is not None or self.chances_checksum is None

    @cached_property
    def n_units(self) -> int:
        """The number of groups or, without any, of rows."""
        return int(self.counted.sum() if self.groups is None else self.groups.max() + 1)

    @cached_property
    def relative_probabilities(self) -> F64 | float:
        """Each counted row's probability, over what it would be if all were equal."""
        if (p := self.probabilities) is None:
            return 1.0
        return self.n_units * (p if self.groups is None else p[self.groups])

    @property
    def oob_fraction(self) -> float:
        """The expected fraction of the trees that do not see the most often drawn row."""
        n, p = self.n_units, self.probabilities
        fraction = (1 - 1 / n) ** self.n_drawn if self.replace else 1 - self.n_drawn / n
        if p is None:
            return fraction
        return max(float(1 - p.max()) ** self.n_drawn, min(fraction, _MIN_OUT_OF_BAG))

    @cached_property
    def _excluded_fraction(self) -> F64:
        """The fraction of trees that must exclude each row or group, to reach `oob_fraction`."""
        assert self.probabilities is not None
        missed = (1 - self.probabilities) ** self.n_drawn
        lacking = np.maximum(self.oob_fraction - missed, 0)
        return np.asarray(lacking / np.maximum(1 - missed, 1e-300))

    def counts(self, tree: int) -> I64:
        """Return how often a tree drew each counted row."""
        rng = stream(self.seed, ROWS_STREAM, tree)
        if self.probabilities is not None:
            p, excluded = self.probabilities, self._excluded_fraction
            ends = (p / (1 - excluded) * (rng.random(self.n_units) >= excluded)).cumsum()
            drawn = ends.searchsorted(np.sort(rng.random(self.n_drawn)) * ends[-1], "right")
        elif self.replace:
            drawn = rng.integers(self.n_units, size=self.n_drawn)
        elif self.n_drawn < self.n_units:
            drawn = rng.permutation(self.n_units)[: self.n_drawn]
        else:
            drawn = np.arange(self.n_units)
        counts = np.bincount(drawn, minlength=self.n_units)
        return counts if self.groups is None else counts[self.groups]

    def matches(self, other: Self) -> bool:
        return all(map(np.array_equal, self.to_state().values(), other.to_state().values()))

    def to_state(self) -> State:
        names = ("seed", "counted", "groups", "n_drawn", "replace", "chances_checksum")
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
        checksum = state["chances_checksum"]
        is_checksum = checksum is None or (type(checksum) is int and 0 <= checksum < 2**32)
        is_count = type(n_drawn) is int and 0 < n_drawn <= _MAX_DRAWS * n_rows
        require(is_count and is_checksum, "its bags are invalid")
        return cls(seed, counted, groups, n_drawn, bool(state["replace"]), checksum)


def _probabilities(weights: F64 | None, groups: I64 | None) -> F64 | None:
    """Return probabilities in proportion to rows' weights or groups' means; None if all are equal.

    Of n, none has more than 1/√n, so that one huge weight leaves draws for the others.
    """
    if weights is None:
        return None
    weights = np.maximum(weights / weights.max(), 1e-100)
    if groups is not None:
        weights = np.bincount(groups, weights) / np.bincount(groups)
    if weights.min() > weights.max() * (1 - 1e-9):
        return None
    root = np.sqrt(len(weights))
    n_capped = np.arange(int(np.ceil(root)))
    totals_of_the_rest = np.sort(weights).cumsum()[::-1][n_capped]
    capped: F64 = np.minimum(weights, (totals_of_the_rest / (root - n_capped)).min())
    return capped / float(capped.sum())


def draw_columns(sampling: Sampling, n_columns: int, seed: int, tree: int) -> I64:
    """Return the columns that a tree may use, ascending. Drawing one twice adds nothing."""
    n_drawn = resolve(sampling.max_columns, n_columns)
    message = f"max_features={n_drawn} is more than the {n_columns} feature(s). Lower it."
    require(n_drawn <= n_columns, message)
    if n_drawn == n_columns and not sampling.bootstrap_features:
        return np.arange(n_columns)
    rng = stream(seed, COLUMNS_STREAM, tree)
    return np.unique(rng.choice(n_columns, n_drawn, replace=sampling.bootstrap_features))
