"""The prediction kernel for many rows and small trees, which tests every node on binned rows.

That is several times the comparisons of a traversal. But once the rows are binned by the
ensemble's own thresholds, bytes are compared, and a processor does 32 or 64 of those at a time.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.leaves import PackedLeaves, affine_part
from weald.runtime.arrays import F64, I64, U8, Array, Const, F64x2, Layout, U8x2, aligned_zeros
from weald.runtime.compiling import kernel
from weald.tables.features.bin_edges import BIN_SCRATCH, MAX_BINS, assign_bins

_BLOCK_ROWS = 1024
_MAX_NODES = 256  # A row's place in a tree is one byte.
_MAX_LEVELS = 62  # A set's bins are the bits of one word.
_MAX_THRESHOLDS = MAX_BINS - 1

_TEST = [
    ("right_bins", np.uint64),  # For a category, a bit per bin.
    ("binning", np.uint32),
    ("left", np.uint8),  # 0 in a leaf.
    ("categorical", np.uint8),
    ("shift", np.uint8),  # For a number, right is bin - shift > cut. With a shift of 1,
    ("cut", np.uint8),  # the missing bin wraps round to the far right.
]
_Tests: TypeAlias = Annotated[Array, Layout(_TEST)]


class BinnedTrees(NamedTuple):
    """An ensemble's splits as tests on bytes.

    A binning turns one feature into a byte for each row: its bin among up to 254 of the feature's
    thresholds. A feature with more thresholds has several binnings.
    """

    tests: _Tests
    features: I64  # Of each binning.
    first_bin: I64  # Where each binning starts in `upper`.
    upper: F64  # The bins' upper edges.

    @staticmethod
    def suits(trees: TreeEnsemble) -> bool:
        """Tell whether the kernel can run these trees: small, axis-parallel and single-valued."""
        small = trees.tree_size.max(initial=0) <= _MAX_NODES
        few_levels = np.diff(trees.set_start).max(initial=0) <= _MAX_LEVELS + 1
        return bool(small and few_levels and trees.value.shape[1] == 1 and not trees.is_oblique)

    @classmethod
    def of(cls, trees: TreeEnsemble) -> "BinnedTrees":
        tests = np.zeros(len(trees.feature), _TEST)
        splits = np.flatnonzero(trees.feature >= 0)
        splits = splits[np.argsort(trees.feature[splits], kind="stable")]
        used, firsts = np.unique(trees.feature[splits], return_index=True)
        tests["left"][splits], tests["shift"] = trees.left[splits], ~trees.missing_left
        features: list[int] = []
        edges: list[F64] = []
        for feature, nodes in zip(used, np.split(splits, firsts)[1:], strict=True):
            tests["binning"][nodes] = len(edges)
            if n_levels := trees.n_levels[feature]:
                cuts = np.arange(n_levels) + 0.5
                left = trees.level_left[trees.set_start[nodes, None] + np.arange(n_levels + 1)]
                right = ~np.column_stack([trees.missing_left[nodes], left])
                tests["right_bins"][nodes] = right @ (1 << np.arange(n_levels + 2, dtype=np.uint64))
                tests["categorical"][nodes] = True
            else:
                cuts, rank = np.unique(trees.threshold[nodes], return_inverse=True)
                tests["binning"][nodes] = len(edges) + rank // _MAX_THRESHOLDS
                tests["cut"][nodes] = rank % _MAX_THRESHOLDS + trees.missing_left[nodes]
            for start in range(0, len(cuts), _MAX_THRESHOLDS):
                features.append(feature)
                edges.append(np.r_[np.nan, cuts[start : start + _MAX_THRESHOLDS], np.inf])
        first_bin = np.cumsum([0, *map(len, edges)], dtype=np.int64)
        upper = np.concatenate([np.empty(0), *edges])
        return cls(tests, np.array(features, np.int64), first_bin, upper)

    def add(self, leaves: PackedLeaves, block: F64x2, sums: F64x2) -> None:
        """Add every tree's leaf values to `sums` (n_outputs, n_rows), just as `traverse` would."""
        bins = np.empty((len(self.features), _BLOCK_ROWS), np.uint8)
        scratch = aligned_zeros(BIN_SCRATCH)
        node_of = np.empty(_BLOCK_ROWS, np.uint8)
        for start in range(0, len(block), _BLOCK_ROWS):
            rows = block[start : start + _BLOCK_ROWS]
            assign_bins(rows, self.features, self.first_bin, self.upper, bins, 0, scratch)
            predict_binned(self.tests, leaves, bins, rows, sums, start, node_of)


@kernel
def predict_binned(
    tests: _Tests,
    leaves: PackedLeaves,
    bins: U8x2,
    rows: Const[F64x2],
    sums: F64x2,
    start: int,
    node_of: U8,
) -> None:
    """Add every tree's leaf values for `rows` to `sums` (n_outputs, n), from column `start` on.

    `bins` is (n_binnings, _BLOCK_ROWS), and `node_of` (_BLOCK_ROWS,) is scratch space. Each node in
    turn moves the rows that are at it to its children, by a loop with no branch.
    """
    n_lanes = min((len(rows) + 255) & ~255, _BLOCK_ROWS)  # Whole vectors; spare lanes are not read.
    for tree in range(len(leaves.tree_output)):
        root = np.uint64(leaves.roots[tree])
        for lane in range(n_lanes):
            node_of[lane] = 0
        for node in range(root, np.uint64(leaves.roots[tree + 1])):
            test = tests[node]
            here, left, own = np.uint8(node - root), test.left, bins[test.binning :]
            right_bins, shift, cut = test.right_bins, test.shift, test.cut
            if left and test.categorical:
                for lane in range(n_lanes):
                    child = np.uint8(left + (right_bins >> np.uint64(own[0, lane] & 63) & 1))
                    node_of[lane] = child if node_of[lane] == here else node_of[lane]
            elif left:
                for lane in range(n_lanes):
                    child = np.uint8(left + (np.uint8(own[0, lane] - shift) > cut))
                    node_of[lane] = child if node_of[lane] == here else node_of[lane]
        out = sums[leaves.tree_output[tree], start:]
        if len(leaves.terms):
            for lane in range(len(rows)):
                leaf = root + node_of[lane]
                out[lane] += leaves.value[leaf, 0] + affine_part(leaves, leaf, rows, lane)
        else:
            for lane in range(len(rows)):
                out[lane] += leaves.value[root + node_of[lane], 0]
