"""`TreeGrower`: adds one tree to a booster. It samples, grows, sets leaves and updates scores."""

import math
from functools import partial

import numpy as np

from weald.runtime.task_queue import close_queue, new_queue
from weald.runtime.threads import blocks, parallel_map, run_on_threads
from weald.training.boosting.data.binning import ROWS_PER_THREAD
from weald.training.boosting.data.dataset import Dataset
from weald.training.boosting.grower import affine, stages
from weald.training.boosting.grower.allocation import allocate_states
from weald.training.boosting.grower.batching import OVERGROWTH, choose_batch
from weald.training.boosting.grower.frontier import enforce_monotonicity
from weald.training.boosting.grower.grow import grow
from weald.training.boosting.grower.sampling import Sampler
from weald.training.boosting.grower.scoring import add_tree
from weald.training.boosting.grower.workspace import GrowerState
from weald.training.boosting.losses.base import Loss
from weald.training.boosting.records import Gradients, PackedTree, RowState
from weald.training.boosting.settings import BoosterSettings
from weald.training.boosting.splits.quantization import Quantization, choose_quantization


class TreeGrower:
    """Grows one tree at a time, on `n_threads` threads, in memory that it keeps.

    On a cluster each worker has a grower, and all grow the same tree, pausing to add up their sums.
    """

    def __init__(
        self, data: Dataset, settings: BoosterSettings, loss: Loss, n_threads: int
    ) -> None:
        self.data, self.settings, self.loss, self.n_threads = data, settings, loss, n_threads
        self.samplers = [Sampler(data.shard, settings)] * loss.n_outputs
        if (gaps := data.targets.gaps) is not None:
            self.samplers = [Sampler(data.shard, settings, x[: data.n_train]) for x in gaps]
        self.states = allocate_states(data, settings, self.samplers, n_threads)
        self.tree, self.queue = self.states[0].tree, new_queue(len(self.states[0].work.tasks))
        self.row_blocks = blocks(data.n_rows, max(data.n_rows // n_threads + 1, ROWS_PER_THREAD))
        self.values = np.empty((0, 0), np.float32)  # Of the affine features, if leaves are affine.
        if settings.leaf_type == "affine":
            self.values = data.affine_features.values
            n_sampled = max(sampler.n_sampled for sampler in self.samplers)
            self.scratch = np.empty((affine.MAX_TERMS + 2, n_sampled), np.float32)
            self.moments = affine.Moments.empty(len(self.tree.nodes))

    def add_tree(self, row_state: RowState, k: int, tree_number: int, rate: float) -> PackedTree:
        """Fit a tree to output k's gradients, and add `rate` times it to that output's scores."""
        data, state, tree, loss = self.data, self.states[k], self.tree, self.loss
        gradients, features = row_state.gradients[k, : data.n_train], state.mask.by_tree
        features[:] = data.eligible[k]
        seed = self.samplers[k].draw(tree.order, features, gradients, data.task.seed, tree_number)
        first_order = loss.has_hessian and not self.settings.second_order
        if first_order:  # Split by least squares, then give each leaf its true Newton step.
            flat = gradients.copy()
            flat["h"] = state.weights
            self._grow(state, flat, seed, stages.START)
        n_nodes = self._grow(state, gradients, seed, stages.CHOOSE if first_order else stages.START)
        nodes = tree.nodes[:n_nodes]
        if state.n_all_sampled and (first_order or not loss.has_hessian):
            loss.update_leaves(tree, n_nodes, row_state, k, state.params.l2)
        if loss.max_step < math.inf:
            values = nodes["value"]
            np.maximum(np.minimum(values, loss.max_step), -loss.max_step, out=values)
        if state.params.monotone:
            enforce_monotonicity(nodes, state.features)
        n_terms = self._fit_affine_leaves(row_state, k, n_nodes) if self.values.shape[1] else 0

        def add(rows: slice) -> None:
            add_tree(
                row_state.scores[k], tree, n_nodes, rate, state.columns,
                self.values, np.empty((n_nodes, 2), np.int64), rows.start, rows.stop,
            )  # fmt: skip

        parallel_map(add, self.row_blocks, self.n_threads)
        width = None if self.settings.dropout else data.bins.max_categorical_bins
        sides = tree.sides[:n_nodes, :width]
        return PackedTree(nodes.tobytes(), sides.tobytes(), tree.terms[:n_terms].tobytes())

    def _grow(self, state: GrowerState, gradients: Gradients, seed: int, stage: int) -> int:
        """Grow the tree from this stage to the end, and return the number of nodes."""
        progress = state.work.progress
        units = choose_quantization(gradients, self.data, self.loss.bounded_gradient)
        progress["stage"] = stage
        n_nodes = self._run(state, gradients, units, seed)
        while state.pauses and progress["stage"][0] != stages.DONE:
            self._synchronise(state, n_nodes)
            n_nodes = self._run(state, gradients, units, seed)
        return n_nodes

    def _run(self, state: GrowerState, gradients: Gradients, units: Quantization, seed: int) -> int:
        """Run the kernel on all threads until it ends or pauses, and return the number of nodes."""
        run = partial(grow, state, gradients, units, seed)
        if self.n_threads == 1:
            return run(self.queue, 0)
        queue = new_queue(len(state.work.tasks))
        run_on_threads(partial(run, queue), self.n_threads, partial(close_queue, queue))
        return int(state.work.progress["n_nodes"][0])

    def _synchronise(self, state: GrowerState, n_nodes: int) -> None:
        """At a pause on a cluster, add up the workers' sums, or choose the next batch of leaves."""
        work, progress, comm = state.work, state.work.progress[0], self.data.shard.comm
        if progress["stage"] == stages.CHOOSE:
            max_leaves = state.params.max_leaves // OVERGROWTH
            progress["n_nodes"] = choose_batch(self.tree, n_nodes, max_leaves)
        elif progress["stage"] == stages.LEAF_SUMS:
            sums = work.leaf_sums[:, :n_nodes]
            sums[0], sums[1:] = comm.sum(sums.sum(axis=0)), 0
        elif n_summed := progress["n_row_tasks"] - progress["n_spare_slots"]:
            slots = self.tree.nodes["slot"][work.tasks["node"][:n_summed]]
            state.histograms[slots] = comm.sum(state.histograms[slots])

    def _fit_affine_leaves(self, row_state: RowState, k: int, n_nodes: int) -> int:
        """Fit the slopes of the tree's leaves, and return the number of terms."""
        factor = self.loss.slope_factor(row_state, k, self.data.n_train)
        penalty = affine.PENALTY_PER_L2 * self.settings.reg_lambda
        ridge, n_parts = (
            affine.Ridge(penalty, factor, self.loss.max_step),
            max(len(self.row_blocks), 1),
        )

        def fit(steps: int, part: int) -> int:
            return affine.fit_affine_leaves(
                self.tree, n_nodes, self.states[k].features, self.data.affine_features,
                row_state.gradients[k], ridge, self.moments, self.scratch,
                np.empty((affine.MAX_TERMS, affine.MAX_TERMS + 1)), steps, part, n_parts,
            )  # fmt: skip

        def run(steps: int) -> int:
            return parallel_map(partial(fit, steps), range(n_parts), n_parts)[0]

        if self.data.shard.is_whole:
            return run(affine.ALL_STEPS)
        comm = self.data.shard.comm
        leaves = np.flatnonzero(self.tree.nodes["left"][:n_nodes] == 0)
        for step, reduce in enumerate([comm.max, comm.sum, comm.sum]):
            self.moments[step][leaves] = 0
            run(1 << step)
            self.moments[step][leaves] = reduce(self.moments[step][leaves])
        return run(1 << affine.SOLVE)
