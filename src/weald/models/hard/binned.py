"""The fast predictor for many rows and small trees: every node is tested for every row.

That is several times the comparisons of a walk. But once the rows are binned by the ensemble's own
thresholds, they are comparisons of bytes, which a processor makes 32 or 64 at a time.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.leaves import PackedLeaves, affine_part
from weald.runtime.arrays import F64, I64, U8, Array, Const, F64x2, Layout, U8x2
from weald.runtime.compiling import kernel
from weald.tables.features.bin_edges import BIN_BLOCK, MAX_BINS, assign_bins

_LANES = 1024
_MAX_NODES = 256  # A row's place in a tree is one byte.
_MAX_LEVELS = 62  # A set's bins are the bits of one word.
_THRESHOLDS_PER_PLANE = MAX_BINS - 1

_TEST = np.dtype(
    [
        ("right_bins", np.uint64),  # For a category, a bit per bin.
        ("plane", np.uint32),
        ("left", np.uint8),  # 0 in a leaf.
        ("categorical", np.uint8),
        ("shift", np.uint8),  # For a number, right is bin - shift > cut. With a shift of 1,
        ("cut", np.uint8),  # the missing bin wraps round to the far right.
    ]
)
_Tests: TypeAlias = Annotated[Array, Layout(_TEST)]


class BinnedTrees(NamedTuple):
    """A plane is one byte per row: the bin of a feature among up to 254 of its thresholds."""

    tests: _Tests
    plane_feature: I64
    first_bin: I64
    upper: F64

    @staticmethod
    def suits(trees: TreeEnsemble) -> bool:
        small = trees.tree_size.max(initial=0) <= _MAX_NODES
        few_levels = np.diff(trees.set_start).max(initial=0) <= _MAX_LEVELS + 1
        return bool(small and few_levels and trees.value.shape[1] == 1 and not trees.is_oblique)

    @classmethod
    def of(cls, trees: TreeEnsemble) -> "BinnedTrees":
        tests = np.zeros(len(trees.feature), _TEST)
        splits = np.flatnonzero(trees.feature >= 0)
        splits = splits[np.argsort(trees.feature[splits], kind="stable")]
        features, firsts = np.unique(trees.feature[splits], return_index=True)
        tests["left"][splits], tests["shift"] = trees.left[splits], ~trees.missing_left
        plane_feature: list[int] = []
        edges: list[F64] = []
        for feature, nodes in zip(features, np.split(splits, firsts)[1:], strict=True):
            tests["plane"][nodes] = len(edges)
            if n_levels := trees.n_levels[feature]:
                cuts = np.arange(n_levels) + 0.5
                left = trees.level_left[trees.set_start[nodes, None] + np.arange(n_levels + 1)]
                right = ~np.column_stack([trees.missing_left[nodes], left])
                bits = 1 << np.arange(n_levels + 2, dtype=np.uint64)
                tests["right_bins"][nodes] = right @ bits
                tests["categorical"][nodes] = True
            else:
                cuts, rank = np.unique(trees.threshold[nodes], return_inverse=True)
                tests["plane"][nodes] = len(edges) + rank // _THRESHOLDS_PER_PLANE
                tests["cut"][nodes] = rank % _THRESHOLDS_PER_PLANE + trees.missing_left[nodes]
            for start in range(0, len(cuts), _THRESHOLDS_PER_PLANE):
                plane_feature.append(feature)
                edges.append(np.r_[np.nan, cuts[start : start + _THRESHOLDS_PER_PLANE], np.inf])
        first_bin = np.cumsum([0, *map(len, edges)], dtype=np.int64)
        upper = np.concatenate([np.empty(0), *edges])
        return cls(tests, np.array(plane_feature, np.int64), first_bin, upper)

    def add(self, leaves: PackedLeaves, block: F64x2, sums: F64x2) -> None:
        """Add every tree's leaves to `sums` (n_outputs, n_rows), just as `walk` would."""
        planes = np.empty((len(self.plane_feature), _LANES), np.uint8)
        scratch = np.empty(BIN_BLOCK, np.uint32), np.empty(BIN_BLOCK)
        at = np.empty(_LANES, np.uint8)
        for start in range(0, len(block), _LANES):
            rows = block[start : start + _LANES]
            assign_bins(rows, self.plane_feature, self.first_bin, self.upper, planes, 0, *scratch)
            predict_binned(self.tests, leaves, planes, rows, sums, start, at)


@kernel
def predict_binned(
    tests: _Tests,
    leaves: PackedLeaves,
    planes: U8x2,
    rows: Const[F64x2],
    sums: F64x2,
    start: int,
    at: U8,
) -> None:
    """Move each row that is at a node to the right child of it, taking the nodes in order."""
    n_lanes = min((len(rows) + 255) & ~255, _LANES)  # Whole vectors; spare lanes are not read.
    for tree in range(len(leaves.tree_output)):
        root = np.uint64(leaves.roots[tree])
        for lane in range(n_lanes):
            at[lane] = 0
        for node in range(root, np.uint64(leaves.roots[tree + 1])):
            test = tests[node]
            here, left, bins = np.uint8(node - root), test.left, planes[test.plane :]
            right_bins, shift, cut = test.right_bins, test.shift, test.cut
            if left and test.categorical:
                for lane in range(n_lanes):
                    child = np.uint8(left + (right_bins >> np.uint64(bins[0, lane] & 63) & 1))
                    at[lane] = child if at[lane] == here else at[lane]
            elif left:
                for lane in range(n_lanes):
                    child = np.uint8(left + (np.uint8(bins[0, lane] - shift) > cut))
                    at[lane] = child if at[lane] == here else at[lane]
        out = sums[leaves.tree_output[tree], start:]
        if len(leaves.terms):
            for lane in range(len(rows)):
                leaf = root + at[lane]
                out[lane] += leaves.value[leaf, 0] + affine_part(leaves, leaf, rows, lane)
        else:
            for lane in range(len(rows)):
                out[lane] += leaves.value[root + at[lane], 0]
