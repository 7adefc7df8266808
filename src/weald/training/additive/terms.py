"""`Term`: a fitted curve or pair, as a table with its uncertainty, and as a tree."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.runtime.arrays import F64, I64, Array, I64x2
from weald.runtime.state import State, array, require

_EMPTY_COVER = 1e-12  # SHAP values divide by a leaf's cover.


@dataclass(frozen=True, eq=False)
class Term:
    """A table with an axis for each of one or two features, whose cells are as in an `Axis`.

    Attributes:
        cover: the fraction of the training rows' weight in each cell.
        effects: what each cell adds to each raw sum, which is the last axis.
        margins: the half-widths of the effects' 90% bands.
    """

    features: tuple[int, ...]
    edges: tuple[F64, ...]
    cover: Array
    effects: Array
    margins: Array

    def variance(self, unit: F64 | float) -> float:
        """Return that of its effects over the training rows, in a unit that keeps it finite."""
        return float((self.cover[..., None] * (self.effects / unit) ** 2).sum())

    def as_tree(self, n_levels: I64, weight: float, unit: F64) -> TreeEnsemble:
        """Return a balanced tree with a leaf for each cell. Gains are of effects over `unit`."""
        axis, cut, left, cell = _halve(self.cover.shape)
        is_split, features = axis >= 0, np.array(self.features, np.int32)
        threshold, gain = np.zeros((2, len(axis)))
        variance = self.variance(unit)
        for a, edges in enumerate(self.edges):
            threshold[axis == a] = 0.0 if n_levels[features[a]] else edges[cut[axis == a]]
            gain[axis == a] = variance / len(features) / np.count_nonzero(axis == a)
        sizes = np.where(is_split, n_levels[features[axis]], 0)
        sides = np.arange(sizes.max() + 1) <= cut[sizes > 0, None]
        zeros, values = np.zeros(len(axis), np.int32), self.effects.reshape(self.cover.size, -1)
        tree = TreeEnsemble(
            n_levels, np.zeros(values.shape[1]), tree_size=zeros[:1] + len(axis),
            tree_output=zeros[:1],
            feature=np.where(is_split, features[axis], np.int32(-1)), threshold=threshold,
            left=left.astype(np.int32), missing_left=zeros > 0, gain=gain, n_terms=zeros,
            cover=np.maximum(self.cover.ravel()[cell], _EMPTY_COVER) * weight * ~is_split,
            value=np.where(is_split[:, None], 0.0, values[cell]),
            level_left=sides[np.arange(sides.shape[1]) <= sizes[sizes > 0, None]],
        )  # fmt: skip
        return replace(tree, cover=tree.sum_upward(tree.cover))

    def to_state(self) -> State:
        return vars(self) | {"features": list(self.features), "edges": list(self.edges)}

    @classmethod
    def from_state(cls, state: State, n_levels: I64, n_sums: int) -> Self:
        features = tuple(state["features"])
        edges = tuple(array({"edges": x}, "edges", np.float64, (None,)) for x in state["edges"])
        is_valid = len(features) == len(edges) in (1, 2) and all(
            type(j) is int and 0 <= j < len(n_levels) and len(x) and n_levels[j] in (0, len(x) - 1)
            for j, x in zip(features, edges, strict=True)
        )
        require(is_valid, "a term does not fit its features")
        shape = tuple(len(x) + 1 for x in edges)
        tables = (array(state, x, np.float64, (*shape, n_sums)) for x in ("effects", "margins"))
        return cls(features, edges, array(state, "cover", np.float64, shape), *tables)


class Terms(NamedTuple):
    """An additive model's history: its terms, in the order of its trees, and its sweeps."""

    terms: tuple[Term, ...]
    n_sweeps: int
    seed: int

    def to_state(self) -> State:
        return self._asdict() | {"terms": [term.to_state() for term in self.terms]}


@lru_cache(maxsize=64)
def _halve(shape: tuple[int, ...]) -> I64x2:
    """Split a table's longer side in half, until each part is one cell.

    Return for each node the axis that it splits, or -1, the last position on its left, its left
    child, and its first cell.
    """
    low, high, levels, n_nodes = np.zeros((1, len(shape)), int), np.array([shape]) - 1, [], 1
    while len(low):
        is_split, axis = (high > low).any(axis=1), (high - low).argmax(axis=1)
        cut = ((low + high) // 2)[np.arange(len(low)), axis]
        left = is_split * (n_nodes + 2 * is_split.cumsum() - 2)
        levels.append([np.where(is_split, axis, -1), cut, left, np.ravel_multi_index(low.T, shape)])
        low, high = low[is_split].repeat(2, axis=0), high[is_split].repeat(2, axis=0)
        lefts, axis, cut = np.arange(0, len(low), 2), axis[is_split], cut[is_split]
        high[lefts, axis], low[lefts + 1, axis], n_nodes = cut, cut + 1, n_nodes + len(low)
    return np.hstack(levels)
