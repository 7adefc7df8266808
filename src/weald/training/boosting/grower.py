"""One tree from start to finish: sample, grow, set the leaves, add it to the scores."""

import math
from typing import NamedTuple

import numpy as np

from weald.runtime.board import close_board, open_board
from weald.runtime.threads import blocks, parallel_map, together
from weald.training.boosting import state
from weald.training.boosting.affine import MAX_TERMS, PENALTY_PER_L2, Ridge, fit_slopes
from weald.training.boosting.dataset import Dataset
from weald.training.boosting.derivatives import Ledger
from weald.training.boosting.frontier import enforce_monotony
from weald.training.boosting.losses import Loss
from weald.training.boosting.plots import eligible_features, lay_out_plots
from weald.training.boosting.resolution import choose_resolution
from weald.training.boosting.sampling import Quota, draw
from weald.training.boosting.scoring import add_tree
from weald.training.boosting.settings import Settings
from weald.training.boosting.stages import Plot, grow
from weald.training.boosting.state import Gradients

_ALL_STAGES = 2**62


class GrownTree(NamedTuple):
    """A copy of a finished tree. Unless it may be dropped, it has only the sides of its
    missing values and of the levels of the widest category."""

    nodes: bytes
    sides: bytes
    terms: bytes


class Grower:
    """Grows one tree at a time, on `n_threads` threads, in memory that it keeps."""

    def __init__(self, data: Dataset, settings: Settings, loss: Loss, n_threads: int) -> None:
        self.data, self.settings, self.loss, self.n_threads = data, settings, loss, n_threads
        self.quota = Quota.of(
            data.n_train, settings.subsample, settings.goss, settings.colsample_bytree
        )
        self.n_sampled = self.quota.n_top + self.quota.n_drawn
        self.eligible = eligible_features(data, loss.n_outputs)
        self.plots = lay_out_plots(data, settings, self.eligible, self.n_sampled, n_threads)
        self.tree, self.board = self.plots[0].tree, open_board(len(self.plots[0].work.tasks))
        self.row_shares = blocks(data.n_rows, -(-data.n_rows // n_threads))
        self.values = np.empty((0, 0), np.float32)
        if settings.leaf_type == "affine":
            self.values = data.regressors.values
            self.scratch = np.empty((MAX_TERMS + 2, self.n_sampled), np.float32)

    def add_tree(self, ledger: Ledger, k: int, tree_number: int, rate: float) -> GrownTree:
        """Fit a tree to output k's gradients, and add `rate` times it to that output's scores."""
        plot, tree, loss = self.plots[k], self.tree, self.loss
        gradients = ledger.gradients[k, : self.data.n_train]
        first_order = loss.has_hessian and not self.settings.second_order
        plot.choices.usable[:] = self.eligible[k]
        seed = draw(
            tree.order, plot.choices.usable, gradients, self.quota, self.data.task.seed, tree_number
        )
        if first_order:
            n_nodes = self._grow_first_order(plot, gradients, seed)
        else:
            n_nodes = self._grow(plot, gradients, seed)
        nodes = tree.nodes[:n_nodes]
        if first_order or not loss.has_hessian:
            loss.search_line(tree, n_nodes, ledger, k, plot.rules.l2)
        if loss.max_step < math.inf:
            values = nodes["value"]
            np.maximum(np.minimum(values, loss.max_step), -loss.max_step, out=values)
        if plot.rules.monotone:
            enforce_monotony(nodes, plot.features)
        n_terms = self._fit_slopes(ledger, k, n_nodes) if self.values.size else 0

        def add(rows: slice) -> None:
            add_tree(
                ledger.scores[k], tree, n_nodes, rate, plot.columns,
                self.values, np.empty((n_nodes, 2), np.int64), rows.start, rows.stop,
            )  # fmt: skip

        parallel_map(add, self.row_shares, self.n_threads)
        sides = tree.sides[
            :n_nodes, : None if self.settings.dropout else self.data.bins.widest_category
        ]
        return GrownTree(nodes.tobytes(), sides.tobytes(), tree.terms[:n_terms].tobytes())

    def _grow(self, plot: Plot, gradients: Gradients, seed: int) -> int:
        resolution = choose_resolution(gradients, self.data.weight_bits, self.loss.bounded)
        arguments = plot, gradients, resolution, seed
        progress = plot.work.progress
        progress["stage"] = state.START
        if self.n_threads == 1:
            return grow(*arguments, self.board, 0, _ALL_STAGES)
        board = open_board(len(plot.work.tasks))
        together(
            lambda worker: grow(*arguments, board, worker, _ALL_STAGES),
            self.n_threads,
            lambda: close_board(board),
        )
        return int(progress["n_nodes"][0])

    def _grow_first_order(self, plot: Plot, gradients: Gradients, seed: int) -> int:
        """Split by least squares on the gradients, then give each leaf its true Newton step."""
        flat = gradients.copy()
        flat["h"] = plot.weights
        n_nodes = self._grow(plot, flat, seed)
        nodes = self.tree.nodes[:n_nodes]
        leaves = np.flatnonzero(nodes["left"] == 0)
        leaves = leaves[np.argsort(nodes["start"][leaves])]
        sampled = gradients.take(self.tree.order[: self.n_sampled])
        g, h = (np.add.reduceat(sampled[x], nodes["start"][leaves], dtype=float) for x in "gh")
        shrunk = g - np.clip(g, -plot.rules.l1, plot.rules.l1)
        nodes["curvature"][leaves] = h
        nodes["value"][leaves] = -shrunk / np.maximum(h + plot.rules.l2, 1e-150)
        return n_nodes

    def _fit_slopes(self, ledger: Ledger, k: int, n_nodes: int) -> int:
        factor = self.loss.slope_factor(ledger, k, self.data.n_train)
        ridge = Ridge(PENALTY_PER_L2 * self.settings.reg_lambda, factor, self.loss.max_step)

        def fit(share: int) -> int:
            return fit_slopes(
                self.tree, n_nodes, self.plots[k].features, self.data.regressors,
                ledger.gradients[k], ridge, self.scratch, np.empty((MAX_TERMS, MAX_TERMS + 1)),
                share, self.n_threads,
            )  # fmt: skip

        return parallel_map(fit, range(self.n_threads), self.n_threads)[0]
