"""One tree from start to finish: sample, grow, set the leaves, add it to the scores."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from weald.runtime.task_queue import close_queue, new_queue
from weald.runtime.threads import blocks, parallel_map, run_on_threads
from weald.training.boosting import state
from weald.training.boosting.data.dataset import Dataset
from weald.training.boosting.grower.affine import (
    ALL_STEPS,
    MAX_TERMS,
    PENALTY_PER_L2,
    SOLVE,
    Moments,
    Ridge,
    fit_slopes,
)
from weald.training.boosting.grower.allocation import (
    eligible_features,
    grows_in_batches,
    lay_out_plots,
)
from weald.training.boosting.grower.batching import ROOM, choose_batch
from weald.training.boosting.grower.frontier import enforce_monotony
from weald.training.boosting.grower.grow import Plot, grow
from weald.training.boosting.grower.sampling import Sampler
from weald.training.boosting.grower.scoring import add_tree
from weald.training.boosting.losses.base import Loss
from weald.training.boosting.losses.derivatives import Ledger
from weald.training.boosting.settings import BoosterSettings
from weald.training.boosting.splits.quantization import choose_resolution
from weald.training.boosting.state import Gradients, Resolution


class GrownTree(NamedTuple):
    """A copy of a finished tree. Unless it may be dropped, it has only the sides of its
    missing values and of the levels of the widest category."""

    nodes: bytes
    sides: bytes
    terms: bytes


class Grower:
    """Grows one tree at a time, on `n_threads` threads, in memory that it keeps.

    Among peers each has one, and all grow the same tree: they pause to add up their sums.
    """

    def __init__(
        self, data: Dataset, settings: BoosterSettings, loss: Loss, n_threads: int
    ) -> None:
        self.data, self.settings, self.loss, self.n_threads = data, settings, loss, n_threads
        self.sampler = Sampler(
            data.shard, settings.subsample, settings.goss, settings.colsample_bytree
        )
        self.eligible = eligible_features(data, loss.n_outputs)
        self.plots = lay_out_plots(data, settings, self.eligible, self.sampler, n_threads)
        self.tree, self.board = self.plots[0].tree, new_queue(len(self.plots[0].work.tasks))
        self.row_shares = blocks(data.n_rows, data.n_rows // n_threads + 1)
        self.pauses = 0 if data.shard.is_whole else 1 << state.MERGE | 1 << state.WEIGH
        self.pauses |= grows_in_batches(data, settings) << state.CHOOSE
        self.values = np.empty((0, 0), np.float32)
        if settings.leaf_type == "affine":
            self.values = data.regressors.values
            self.scratch = np.empty((MAX_TERMS + 2, self.sampler.n_sampled), np.float32)
            self.moments = Moments.empty(len(self.tree.nodes))

    def add_tree(self, ledger: Ledger, k: int, tree_number: int, rate: float) -> GrownTree:
        """Fit a tree to output k's gradients, and add `rate` times it to that output's scores."""
        plot, tree, loss = self.plots[k], self.tree, self.loss
        gradients = ledger.gradients[k, : self.data.n_train]
        first_order = loss.has_hessian and not self.settings.second_order
        plot.choices.usable[:] = self.eligible[k]
        seed = self.sampler.draw(
            tree.order, plot.choices.usable, gradients, self.data.task.seed, tree_number
        )
        if first_order:  # Split by least squares, then give each leaf its true Newton step.
            flat = gradients.copy()
            flat["h"] = plot.weights
            self._grow(plot, flat, seed, state.START)
        n_nodes = self._grow(plot, gradients, seed, state.CHOOSE if first_order else state.START)
        nodes = tree.nodes[:n_nodes]
        if first_order or not loss.has_hessian:
            loss.search_line(tree, n_nodes, ledger, k, plot.rules.l2)
        if loss.max_step < math.inf:
            values = nodes["value"]
            np.maximum(np.minimum(values, loss.max_step), -loss.max_step, out=values)
        if plot.rules.monotone:
            enforce_monotony(nodes, plot.features)
        n_terms = self._fit_slopes(ledger, k, n_nodes) if self.values.shape[1] else 0

        def add(rows: slice) -> None:
            add_tree(
                ledger.scores[k], tree, n_nodes, rate, plot.columns,
                self.values, np.empty((n_nodes, 2), np.int64), rows.start, rows.stop,
            )  # fmt: skip

        parallel_map(add, self.row_shares, self.n_threads)
        width = None if self.settings.dropout else self.data.bins.widest_category
        sides = tree.sides[:n_nodes, :width]
        return GrownTree(nodes.tobytes(), sides.tobytes(), tree.terms[:n_terms].tobytes())

    def _grow(self, plot: Plot, gradients: Gradients, seed: int, stage: int) -> int:
        """Go on from this stage to the end, and return the number of nodes."""
        data, progress = self.data, plot.work.progress
        resolution = choose_resolution(gradients, data.shard, data.weight_bits, self.loss.bounded)
        progress["stage"] = stage
        n_nodes = self._run(plot, gradients, resolution, seed)
        while self.pauses and progress["stage"][0] != state.DONE:
            self._confer(plot, n_nodes)
            n_nodes = self._run(plot, gradients, resolution, seed)
        return n_nodes

    def _run(self, plot: Plot, gradients: Gradients, resolution: Resolution, seed: int) -> int:
        arguments = plot, gradients, resolution, seed
        if self.n_threads == 1:
            return grow(*arguments, self.board, 0, self.pauses)
        board = new_queue(len(plot.work.tasks))
        run_on_threads(
            lambda worker: grow(*arguments, board, worker, self.pauses),
            self.n_threads,
            lambda: close_queue(board),
        )
        return int(plot.work.progress["n_nodes"][0])

    def _confer(self, plot: Plot, n_nodes: int) -> None:
        """Do with the peers what the stage that has just run needs."""
        work, progress, comm = plot.work, plot.work.progress[0], self.data.shard.comm
        if progress["stage"] == state.CHOOSE:
            progress["n_nodes"] = choose_batch(self.tree, n_nodes, plot.rules.max_leaves // ROOM)
        elif progress["stage"] == state.WEIGH:
            sums = work.leaf_sums[:, :n_nodes]
            sums[0], sums[1:] = comm.sum(sums.sum(axis=0)), 0
        elif n_summed := progress["n_row_tasks"] - progress["n_spare_slots"]:
            slots = self.tree.nodes["slot"][work.tasks["node"][:n_summed]]
            plot.histograms[slots] = comm.sum(plot.histograms[slots])

    def _fit_slopes(self, ledger: Ledger, k: int, n_nodes: int) -> int:
        factor = self.loss.slope_factor(ledger, k, self.data.n_train)
        ridge = Ridge(PENALTY_PER_L2 * self.settings.reg_lambda, factor, self.loss.max_step)

        def fit(steps: int, share: int) -> int:
            return fit_slopes(
                self.tree, n_nodes, self.plots[k].features, self.data.regressors,
                ledger.gradients[k], ridge, self.moments, self.scratch,
                np.empty((MAX_TERMS, MAX_TERMS + 1)), steps, share, self.n_threads,
            )  # fmt: skip

        def take(steps: int) -> int:
            return parallel_map(partial(fit, steps), range(self.n_threads), self.n_threads)[0]

        if self.data.shard.is_whole:
            return take(ALL_STEPS)
        comm = self.data.shard.comm
        leaves = np.flatnonzero(self.tree.nodes["left"][:n_nodes] == 0)
        for step, pool in enumerate([comm.max, comm.sum, comm.sum]):
            self.moments[step][leaves] = 0
            take(1 << step)
            self.moments[step][leaves] = pool(self.moments[step][leaves])
        return take(1 << SOLVE)
