"""`Predictor`: run hard trees over a table, choosing the kernel, block size and threads."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from weald.models.hard.binned import BinnedTrees
from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.leaves import PackedLeaves
from weald.models.hard.oblique import evaluate_leaves, traverse_oblique
from weald.models.hard.one_row import predict_row
from weald.models.hard.traversal import LANES, PackedSplits, traverse
from weald.runtime.arrays import F64x2, F64x3, I32x2
from weald.runtime.threads import blocks, count_threads, parallel_map
from weald.tables.features.feature_map import Features

_FEWEST_BINNED_ROWS = 128
_STEPS_PER_THREAD = 100_000  # Of rows times trees; fewer do not repay waking a thread.
_BLOCK_ROWS = 4096
_BLOCK_VALUES = 2**21
_MAX_BLOCK_STEPS = 2**23  # Ctrl-C is heard between blocks.
_NO_LEAVES = np.empty((0, 0), np.int32)


class Predictor:
    """An ensemble with the layouts that its kernels read, each built when first needed."""

    def __init__(self, trees: TreeEnsemble) -> None:
        self.trees = trees
        self._leaves, self._baseline = PackedLeaves.of(trees), trees.baseline[:, None]

    def predict_block(self, block: F64x2) -> F64x2:
        """Return the sums (n_rows, n_outputs) for a matrix of features, on this thread."""
        if len(block) == 1 and not self._needs_oblique_kernel:
            sums = np.empty((1, len(self._baseline)))
            predict_row(self._splits, self._leaves, self.trees.baseline, block, sums)
        else:
            self._run(block, by_output := self._baseline.repeat(len(block), 1), _NO_LEAVES)
            sums = by_output.T
        return sums / len(self.trees) if self.trees.averaged else sums

    def predict(self, features: Features, n_jobs: int | None) -> F64x2:
        if features.n_rows == 1 and features.table.sparse is None:
            return self.predict_block(features.block(slice(None)))
        sums = np.empty((features.n_rows, len(self._baseline)))

        def fill(predictor: Predictor, rows: slice, block: F64x2) -> None:
            sums[rows] = predictor.predict_block(block)

        self._for_each_block(fill, features, n_jobs)
        return sums

    def apply(self, features: Features, n_jobs: int | None) -> I32x2:
        """Like `reach`, with each tree's nodes counted from its root."""
        leaves = self.reach(features, n_jobs)
        leaves -= self.trees.roots[:-1]
        return leaves

    def reach(self, features: Features, n_jobs: int | None) -> I32x2:
        """Return the node that each row reaches in each tree, (n_rows, n_trees)."""
        reached = np.empty((features.n_rows, len(self.trees)), np.int32)

        def fill(predictor: Predictor, rows: slice, block: F64x2) -> None:
            by_tree = np.empty((len(self.trees), len(block)), np.int32)
            predictor._run(block, np.empty((0, 0)), by_tree)
            reached[rows] = by_tree.T

        self._for_each_block(fill, features, n_jobs)
        return reached

    def evaluate(self, features: Features, leaves: I32x2) -> F64x3:
        """Return what the leaves (n_rows, k) give their rows, (n_rows, k, leaf width)."""
        values = np.empty((*leaves.shape, self.trees.value.shape[1]))
        nodes = np.array(leaves, np.int32, copy=None, order="C")
        if not len(self._leaves.terms):
            evaluate_leaves(self._leaves, np.empty((0, 0)), nodes, values)
            return values
        predictor, read = self._reader(features)
        for rows in blocks(features.n_rows, predictor._block_size):
            evaluate_leaves(predictor._leaves, read(rows), nodes[rows], values[rows])
        return values

    def staged(self, features: Features, trees_per_stage: int) -> Iterator[F64x2]:
        """Yield the sums after each `trees_per_stage` trees."""
        predictor, read = self._reader(features)
        sums = {
            (rows.start, rows.stop): self._baseline.repeat(rows.stop - rows.start, 1)
            for rows in blocks(features.n_rows, predictor._block_size)
        }
        for first in range(0, len(self.trees), trees_per_stage):
            for ends, part in sums.items():
                block = read(slice(*ends))
                predictor._traverse(first, first + trees_per_stage, block, part, _NO_LEAVES)
            yield np.concatenate([self._baseline[:, :0], *sums.values()], axis=1).T

    def _for_each_block(
        self,
        work: Callable[["Predictor", slice, F64x2], None],
        features: Features,
        n_jobs: int | None,
    ) -> None:
        predictor, read = self._reader(features)
        worth = features.n_rows * len(self.trees) // _STEPS_PER_THREAD
        n_threads = min(count_threads(n_jobs), worth) if worth > 1 else 1
        n_turns = features.n_rows // (predictor._block_size * n_threads) + 1
        parts = blocks(features.n_rows, features.n_rows // (n_turns * n_threads) + 1)
        parallel_map(lambda rows: work(predictor, rows, read(rows)), parts, n_threads)

    def _reader(self, features: Features) -> tuple["Predictor", Callable[[slice], F64x2]]:
        """Return a predictor and its reader of blocks, which skips unused sparse features."""
        if features.table.sparse is None or len(self.trees.used_features) == 0:
            return self, features.block
        matrix = features.to_sparse()[:, self.trees.used_features]
        return self._narrow, lambda rows: matrix[rows].toarray()

    def _run(self, block: F64x2, sums: F64x2, reached: I32x2) -> None:
        """Add all the trees to `sums`, or find the leaves `reached`, by the quickest kernel."""
        if len(block) >= _FEWEST_BINNED_ROWS and self._binned is not None:
            self._binned.run(self._splits, self._leaves, block, sums, reached)
        else:
            self._traverse(0, len(self.trees), block, sums, reached)

    def _traverse(self, first: int, stop: int, block: F64x2, sums: F64x2, reached: I32x2) -> None:
        if self._needs_oblique_kernel:
            leaf = np.empty(self.trees.value.shape[1])
            return traverse_oblique(
                self._splits, self._leaves, first, stop, block, sums, reached, leaf
            )
        scratch = np.empty(block.size, np.float32), np.empty((6, LANES), np.uint32)
        return traverse(self._splits, self._leaves, first, stop, block, sums, reached, *scratch)

    @cached_property
    def _block_size(self) -> int:
        by_memory = _BLOCK_VALUES // len(self.trees.n_levels)
        by_time = _MAX_BLOCK_STEPS // max(len(self.trees), 1)
        # Each block reads every tree anew, so large trees need large blocks.
        by_size = max(_BLOCK_ROWS, int(self.trees.tree_size.max(initial=0)))
        return max(min(by_memory, by_time, by_size), 1)

    @cached_property
    def _needs_oblique_kernel(self) -> bool:
        return self.trees.is_oblique or (self.trees.is_affine and self.trees.value.shape[1] > 1)

    @cached_property
    def _splits(self) -> PackedSplits:
        return PackedSplits.of(self.trees)

    @cached_property
    def _binned(self) -> BinnedTrees | None:
        if self._needs_oblique_kernel:
            return None
        return binned if (binned := BinnedTrees.of(self.trees)).pays else None

    @cached_property
    def _narrow(self) -> "Predictor":
        return Predictor(self.trees.on_features(self.trees.used_features))
