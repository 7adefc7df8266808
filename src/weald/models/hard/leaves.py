"""The leaf values and affine terms of hard trees, packed for the prediction kernels."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.runtime.arrays import I32, I64, Array, F64x2, Layout, Record
from weald.runtime.compiling import inlined

_TERM: list[tuple[str, type]] = [(name, np.uint32) for name in ("feature", "output")]
_TERM += [(name, np.float64) for name in ("slope", "centre", "low", "high")]
_Terms: TypeAlias = Annotated[Array, Layout(_TERM)]


class PackedLeaves(NamedTuple):
    """The arrays of a `TreeEnsemble` that give a leaf's value, with each term as one record."""

    roots: I64
    tree_output: I32
    value: F64x2
    term_start: I64
    terms: _Terms

    @classmethod
    def of(cls, trees: TreeEnsemble) -> "PackedLeaves":
        terms = np.empty(len(trees.term_feature), _TERM)
        for name, _ in _TERM:
            terms[name] = getattr(trees, f"term_{name}")
        return cls(trees.roots, trees.tree_output, trees.value, trees.term_start, terms)


@inlined
def term_value(term: Record, x: float) -> float:
    """Return a term's slope times x, clipped and centred. A missing x counts as the centre."""
    return float(term.slope * (min(max(x, term.low), term.high) - term.centre)) if x == x else 0.0


@inlined
def affine_part(leaves: PackedLeaves, leaf: int, block: F64x2, row: int) -> float:
    """Return the sum of a node's terms, whatever their outputs."""
    total = 0.0
    for j in range(
        np.uint64(leaves.term_start[leaf]), np.uint64(leaves.term_start[leaf + np.uint8(1)])
    ):
        term = leaves.terms[j]
        total += term_value(term, block[row, term.feature])
    return total


@inlined
def leaf_value(leaves: PackedLeaves, leaf: int, j: int, block: F64x2, row: int) -> float:
    """Return value j of a leaf, with any terms, which it can have only if j is its one value."""
    value: float = leaves.value[leaf, j]
    return value + affine_part(leaves, leaf, block, row) if len(leaves.terms) else value
