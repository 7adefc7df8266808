"""The prediction kernel for many rows, which tests every node at the top of a tree on every row.

That is several times the comparisons of a traversal. But once the rows are binned by the
ensemble's own thresholds, bytes are compared, and a processor does 32 or 64 of those at a time.
The top is all of a small tree. In a large one it is the splits that most rows reach, and a
traversal goes on from there. A level of a symmetric tree is one test.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.leaves import PackedLeaves, leaf_value
from weald.models.hard.traversal import LANES, PackedSplits, descend, round_block
from weald.runtime.arrays import (
    F32,
    F64,
    I64,
    U8,
    U32,
    Array,
    Const,
    F64x2,
    I32x2,
    Layout,
    Mask,
    U8x2,
    U32x2,
    aligned_zeros,
)  # fmt: skip
from weald.runtime.compiling import helper, inlined, kernel
from weald.runtime.intrinsics import prefetch, skip
from weald.tables.features.bin_edges import BIN_SCRATCH, MAX_BINS, assign_bins

_MAX_SPLITS = 127  # A row's place in a top is one byte.
_NOWHERE = 255
_LEAST_SHARE = 1 / 200  # Of the rows. To test all rows takes as long as for these to take a step.
_MAX_LEVELS = 62  # A set's bins are the bits of one word.
_MAX_THRESHOLDS = MAX_BINS - 1

_TEST = [
    ("right_bins", np.uint64),  # For a category, a bit per bin.
    ("binning", np.uint32),
    ("place", np.uint8),  # The root's is 0, and a top's split k leads to 2k + 1 and 2k + 2.
    ("categorical", np.uint8),
    ("shift", np.uint8),  # For a number, right is bin - shift > cut. With a shift of 1,
    ("cut", np.uint8),  # the missing bin wraps round to the far right.
    ("n_alike", np.uint8),  # How many splits from here on make this test, or 0 if not the first.
]
_Tests: TypeAlias = Annotated[Array, Layout(_TEST)]


class BinnedTrees(NamedTuple):
    """The splits at the tops of an ensemble's trees, as tests on bytes.

    A binning turns one feature into a byte for each row: its bin among up to 254 of the feature's
    thresholds. A feature with more thresholds has several binnings.
    """

    tests: _Tests
    first_test: I64  # Of each tree, and lastly their number.
    node_at: U32  # Of each place. Those of tree t start at 2 `first_test[t]` + t.
    value_at: F64  # That node's first value.
    is_whole: Mask  # Whether a tree's top has all its splits.
    features: I64  # Of each binning.
    first_bin: I64  # Where each binning starts in `upper`.
    upper: F64  # The bins' upper edges.
    pays: bool  # Whether the steps that it saves would take longer than the binning does.

    @classmethod
    def of(cls, trees: TreeEnsemble) -> "BinnedTrees":
        splits, tree, share = _top_splits(trees)
        roots, first_test = trees.roots[:-1], tree.searchsorted(np.arange(len(trees) + 1))
        children = (roots[tree] + trees.left[splits])[:, None] + np.arange(2)
        node_at = np.insert(children.ravel(), 2 * first_test[:-1], roots)
        order = node_at.argsort()
        found = order[node_at.searchsorted(splits, sorter=order).clip(max=len(order) - 1)]
        tests = np.zeros(len(splits), _TEST)
        places = found - 2 * first_test[tree] - tree
        tests["place"] = np.where(node_at[found] == splits, places, _NOWHERE)
        features, edges = _assign_binnings(tests, trees, splits)
        tests["n_alike"] = _count_alike(tests, first_test[tree])
        return cls(
            tests, first_test, node_at.astype(np.uint32), trees.value[node_at, 0],
            2 * np.diff(first_test) + 1 == trees.tree_size, np.array(features, np.int64),
            np.cumsum([0, *map(len, edges)], dtype=np.int64), np.concatenate([np.empty(0), *edges]),
            pays=bool(share.sum() > 1.5 * len(features)),
        )  # fmt: skip

    def run(
        self, splits: PackedSplits, leaves: PackedLeaves, block: F64x2, sums: F64x2, reached: I32x2
    ) -> None:
        """Do for every tree just what `traverse` would.

        Small trees take turns on a few rows, and a large tree takes all while it is in the cache.
        """
        size = LANES if self.is_whole.all() else len(block)
        bins = aligned_zeros(len(self.features), size + -size % LANES + 64, dtype=np.uint8)
        edges, places = aligned_zeros(BIN_SCRATCH), aligned_zeros(LANES, dtype=np.uint8)
        rounded = np.empty(0 if self.is_whole.all() else block.size, np.float32)
        scratch = places, rounded, np.empty((5, LANES), np.uint32)
        for start in range(0, len(block), size):
            rows = block[start : start + size]
            assign_bins(rows, self.features, self.first_bin, self.upper, bins, 0, edges)
            predict_binned(self, splits, leaves, bins, rows, sums, reached, start, *scratch)


def _top_splits(trees: TreeEnsemble) -> tuple[I64, I64, F64]:
    """Return the splits to test, ascending, with each one's tree and its share of the rows."""
    splits = np.flatnonzero(trees.feature >= 0)
    n_splits = trees.tree_size // 2
    tree = np.arange(len(trees)).repeat(n_splits)
    share = trees.cover[splits] / np.maximum(trees.cover[trees.roots[:-1]], 1e-300)[tree]
    is_kept = (share >= _LEAST_SHARE) | (n_splits <= _MAX_SPLITS)[tree]
    kept = np.flatnonzero(is_kept & (trees.n_levels <= _MAX_LEVELS)[trees.feature[splits]])
    ranked = kept[np.lexsort((-share[kept], tree[kept]))]
    rank = np.arange(len(kept)) - tree[kept].searchsorted(tree[kept])
    kept = np.sort(ranked[rank < _MAX_SPLITS])
    return splits[kept], tree[kept], share[kept]


def _assign_binnings(
    tests: _Tests, trees: TreeEnsemble, splits: I64
) -> tuple[list[int], list[F64]]:
    """Fill in what each split's test compares, and return each binning's feature and edges."""
    order = np.argsort(trees.feature[splits], kind="stable")
    used, firsts = np.unique(trees.feature[splits[order]], return_index=True)
    tests["shift"] = ~trees.missing_left[splits]
    features: list[int] = []
    edges: list[F64] = []
    for feature, own in zip(used, np.split(order, firsts)[1:], strict=True):
        tests["binning"][own], nodes = len(edges), splits[own]
        if n_levels := trees.n_levels[feature]:
            cuts = np.arange(n_levels) + 0.5
            left = trees.level_left[trees.set_start[nodes, None] + np.arange(n_levels + 1)]
            right = ~np.column_stack([trees.missing_left[nodes], left])
            tests["right_bins"][own] = right @ (1 << np.arange(n_levels + 2, dtype=np.uint64))
            tests["categorical"][own] = True
        else:
            cuts, rank = np.unique(trees.threshold[nodes], return_inverse=True)
            tests["binning"][own] = len(edges) + rank // _MAX_THRESHOLDS
            tests["cut"][own] = rank % _MAX_THRESHOLDS + trees.missing_left[nodes]
        for start in range(0, len(cuts), _MAX_THRESHOLDS):
            features.append(feature)
            edges.append(np.r_[np.nan, cuts[start : start + _MAX_THRESHOLDS], np.inf])
    return features, edges


def _count_alike(tests: _Tests, first: I64) -> I64:
    """Find the runs of neighbours that make the same test, such as the levels of a symmetric tree.

    `first` is the first test of each one's tree. No run holds both a split and its child.
    """
    compared = tests[["right_bins", "binning", "shift", "cut"]]
    place = tests["place"].astype(np.int64)
    parent = first + (place - 1) // 2 * (place != _NOWHERE)
    follows = (np.diff(place, prepend=0) == 1) & (place != _NOWHERE)
    follows &= (compared == np.roll(compared, 1)) & (compared != compared[parent])
    starts, counts = np.flatnonzero(~follows), np.zeros(len(tests), np.int64)
    counts[starts] = np.diff(starts, append=len(tests))
    return counts


@kernel
def predict_binned(
    trees: BinnedTrees,
    splits: PackedSplits,
    leaves: PackedLeaves,
    bins: U8x2,
    block: Const[F64x2],
    sums: F64x2,
    reached: I32x2,
    start: int,
    places: U8,
    block32: F32,
    lanes: U32x2,
) -> None:
    """Fill in `sums` or `reached` for a block, from column `start` on.

    `bins` is (n_binnings, n_rows and on to a multiple of LANES). `places` (LANES,) and `lanes`
    (5, LANES) are scratch space, and so is `block32` (block.size,) unless all trees are whole.
    """
    if len(block32):
        round_block(block32, block)
    for tree in range(len(leaves.tree_output)):
        first_test = trees.first_test[tree]
        node_at, value_at = (
            trees.node_at[2 * first_test + tree :],
            trees.value_at[2 * first_test + tree :],
        )
        is_plain = trees.is_whole[tree] and leaves.value.shape[1] == 1 and not len(leaves.terms)
        if not trees.is_whole[tree]:
            _prefetch_tree(splits, leaves, tree, len(block))
        for first in range(0, len(block), LANES):
            n_rows, column = min(len(block) - first, LANES), start + first
            _locate(
                places, trees.tests[first_test : trees.first_test[tree + 1]], bins, first, n_rows
            )
            if is_plain and not reached.size:
                out = skip(sums[leaves.tree_output[tree]], column)
                for lane in range(n_rows):
                    out[lane] += value_at[places[lane]]
                continue
            node_of, row_of = lanes[0][:n_rows], lanes[1]
            for lane in range(n_rows):
                node_of[lane], row_of[lane] = node_at[places[lane]], first + lane
            if not trees.is_whole[tree]:
                descend(splits, block, block32, node_of, row_of, lanes[2:])
            for lane in range(n_rows if reached.size else 0):
                reached[tree, np.uint64(column + lane)] = node_of[lane]
            for j in range(0 if reached.size else leaves.value.shape[1]):
                out = skip(sums[leaves.tree_output[tree] + j], column)
                for lane in range(n_rows):
                    out[lane] += leaf_value(leaves, node_of[lane], j, block, row_of[lane])


@helper
def _locate(places: U8, tests: _Tests, bins: U8x2, first: int, n_rows: int) -> None:
    """Find where some rows leave a top. Each split in turn moves on the rows that are at it."""
    n_lanes = n_rows + 255 & ~255  # Whole vectors; spare lanes are not read.
    for lane in range(n_lanes):
        places[lane] = 0
    k = 0
    while k < len(tests):
        test, left = tests[k], np.uint8(2 * k + 1)
        here, own, n_alike = test.place, skip(bins[test.binning], first), test.n_alike
        right_bins, shift, cut = test.right_bins, test.shift, test.cut
        k += n_alike
        if test.categorical:
            for lane in range(n_lanes):
                beyond = np.uint8(places[lane] - here)
                right = right_bins >> np.uint64(own[lane] & 63) & 1
                child = np.uint8(left + 2 * beyond + np.uint8(right))
                places[lane] = child if beyond < n_alike else places[lane]
        elif n_alike > 1:
            for lane in range(n_lanes):
                beyond = np.uint8(places[lane] - here)
                child = np.uint8(left + 2 * beyond + (np.uint8(own[lane] - shift) > cut))
                places[lane] = child if beyond < n_alike else places[lane]
        else:
            for lane in range(n_lanes):
                child = np.uint8(left + (np.uint8(own[lane] - shift) > cut))
                places[lane] = child if places[lane] == here else places[lane]


@inlined
def _prefetch_tree(splits: PackedSplits, leaves: PackedLeaves, tree: int, n_rows: int) -> None:
    """Prefetch a tree's nodes if the rows will visit most of them: memory is faster in order."""
    start, stop = leaves.roots[tree], leaves.roots[tree + 1]
    for node in range(start, stop if stop - start < 32 * n_rows else start, 4):
        prefetch(splits.nodes, node)
        prefetch(leaves.value, node * leaves.value.shape[1])
