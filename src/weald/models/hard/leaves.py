"""The leaves of an ensemble, laid out for the predictors."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.runtime.arrays import I32, I64, Array, F64x2, Layout, Record
from weald.runtime.compiling import inlined

_TERM = np.dtype(
    [(name, np.uint32) for name in ("feature", "output")]
    + [(name, np.float64) for name in ("slope", "centre", "low", "high")]
)
_Terms: TypeAlias = Annotated[Array, Layout(_TERM)]


class PackedLeaves(NamedTuple):
    roots: I64
    tree_output: I32
    value: F64x2
    term_start: I64
    terms: _Terms

    @classmethod
    def of(cls, trees: TreeEnsemble) -> "PackedLeaves":
        terms = np.empty(len(trees.term_feature), _TERM)
        for name in _TERM.names or ():
            terms[name] = getattr(trees, f"term_{name}")
        return cls(trees.roots, trees.tree_output, trees.value, trees.term_start, terms)


@inlined
def term_value(term: Record, x: float) -> float:
    """A missing value counts as the term's centre."""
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
