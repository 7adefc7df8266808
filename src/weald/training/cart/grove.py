"""Grown trees, with what training knew of each node."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from weald.models.trees import TreeEnsemble
from weald.runtime.arrays import F64, I32, F64x3, Mask
from weald.runtime.threads import parallel_map


@dataclass(frozen=True)
class Grove:
    trees: TreeEnsemble
    n_rows: I32  # Per node, counting a row once however often it was drawn; 0 unless a leaf.
    impurity: F64  # Per leaf likewise: in the units of the gains, and so times the leaf's weight.
    is_spread: Mask  # Per node: whether it is a regressor's leaf whose rows differ.
    covariances: F64x3  # Of each of those.

    @classmethod
    def joined(cls, groves: Sequence[Self], n_threads: int = 1) -> Self:
        trees, *others = zip(*(vars(grove).values() for grove in groves), strict=True)
        return cls(
            TreeEnsemble.joined(trees, n_threads), *parallel_map(np.concatenate, others, n_threads)
        )
