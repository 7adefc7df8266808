"""One tree from start to finish: sample, grow, set the leaves, add it to the scores."""

import math
from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import Maskx2
from weald.runtime.board import close_board, open_board
from weald.runtime.streams import stream
from weald.runtime.threads import blocks, parallel_map, together
from weald.training.boosting import state
from weald.training.boosting.affine import MAX_TERMS, Ridge, fit_slopes
from weald.training.boosting.dataset import Dataset
from weald.training.boosting.derivatives import Ledger
from weald.training.boosting.frontier import enforce_monotony
from weald.training.boosting.losses import Loss
from weald.training.boosting.resolution import BLOCK, choose_resolution
from weald.training.boosting.sampling import Quota, draw
from weald.training.boosting.scoring import add_tree
from weald.training.boosting.settings import Settings
from weald.training.boosting.splitting import JITTER_OFFSETS
from weald.training.boosting.stages import START, Plot, grow
from weald.training.boosting.state import Gradients

MAX_HISTOGRAM_BYTES = 16 * 2**30

_POLICIES = {
    "best_first": state.BEST_FIRST,
    "depthwise": state.DEPTHWISE,
    "symmetric": state.SYMMETRIC,
}
_ALL_STAGES = 2**62
_JITTER_STREAM = 2


class GrownTree(NamedTuple):
    """A copy of a finished tree. `sides` is cut to the bins of the widest category."""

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
        self.eligible = _eligible_features(data, loss.n_outputs)
        self.plots = _lay_out_plots(data, settings, self.eligible, self.n_sampled, n_threads)
        self.tree, self.board = self.plots[0].tree, open_board()
        self.row_shares = blocks(data.n_rows, -(-data.n_rows // n_threads))
        self.values = np.empty((0, 0), np.float32)
        if settings.leaf_type == "affine":
            self.values = data.regressors.values
            self.scratch = np.empty((MAX_TERMS + 2, self.n_sampled), np.float32)

    def add_tree(self, ledger: Ledger, k: int, tree_number: int) -> GrownTree:
        """Fit a tree to output k's gradients, and add it to that output's scores."""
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
                ledger.scores[k], tree, n_nodes, float(self.settings.learning_rate), plot.columns,
                self.values, np.empty((n_nodes, 2), np.int64), rows.start, rows.stop,
            )  # fmt: skip

        parallel_map(add, self.row_shares, self.n_threads)
        sides = tree.sides[:n_nodes, : self.data.bins.widest_category]
        return GrownTree(nodes.tobytes(), sides.tobytes(), tree.terms[:n_terms].tobytes())

    def _grow(self, plot: Plot, gradients: Gradients, seed: int) -> int:
        resolution = choose_resolution(gradients, self.data.weight_bits, self.loss.bounded)
        arguments = plot, gradients, resolution, self.n_sampled, seed
        progress = plot.work.progress
        progress["stage"] = START
        if self.n_threads == 1:
            return grow(*arguments, self.board, 0, _ALL_STAGES)
        board = open_board()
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
        s = self.settings
        ridge = Ridge(s.penalty, s.local_penalty, factor, self.loss.max_step, s.margin)

        def fit(share: int) -> int:
            return fit_slopes(
                self.tree, n_nodes, self.plots[k].features, self.data.regressors,
                ledger.gradients[k], ridge, self.scratch, np.empty((MAX_TERMS, MAX_TERMS + 1)),
                share, self.n_threads,
            )  # fmt: skip

        return parallel_map(fit, range(self.n_threads), self.n_threads)[0]


def _eligible_features(data: Dataset, n_outputs: int) -> Maskx2:
    """Of a category's target statistics, each output's trees see their own."""
    statistic = data.bins.feature - data.task.schema.n_columns
    mask: Maskx2 = (statistic < 0) | (statistic % n_outputs == np.arange(n_outputs)[:, None])
    return mask


def _lay_out_plots(
    data: Dataset, settings: Settings, eligible: Maskx2, n_sampled: int, n_threads: int
) -> list[Plot]:
    """Return a plot per output. They share all memory, and differ in the units of their rules."""
    bins, constraints = data.bins, data.task.constraints
    column = data.encoder.column_of_feature[bins.feature]
    features = np.zeros(len(bins), state.FEATURE)
    features["first_bin"], features["n_bins"] = bins.first_bin[:-1], bins.n_bins
    features["first_code"], features["zero_bin"] = data.rows.first_code, bins.zero_bin
    features["categorical"] = bins.categorical
    features["direction"] = constraints.directions[column]
    rules = _rules(settings, n_sampled, bool(features["direction"].any()))

    interactions = np.ascontiguousarray(constraints.interactions[:, column])
    unrestricted = settings.max_features == settings.colsample_bytree == 1 and eligible.all()
    unconstrained = interactions.all() and constraints.max_path_columns >= len(bins)
    noise = stream(data.task.seed, _JITTER_STREAM).standard_normal(JITTER_OFFSETS + 256)
    choices = state.Choices(
        usable=np.ones(len(bins), bool),
        allowed=np.ones((rules.max_leaves, len(bins)), bool),
        interactions=interactions,
        max_path_features=constraints.max_path_columns,
        per_split=float(settings.max_features),
        restricted=not (unrestricted and unconstrained),
        jitter=np.exp(settings.split_noise * noise),
        feature_jitter=np.exp(settings.feature_noise * noise),
    )
    tree, work = _allocate(data, rules.max_leaves, n_threads)
    weights = data.weights[: data.n_train]
    weight_unit = math.ldexp(weights.max(), data.n_train.bit_length() - 62)
    shared = data.columns, data.rows, features, weights, weight_unit
    return [
        Plot(
            *shared,
            rules._replace(l1=rules.l1 / unit, min_gain=rules.min_gain / unit / unit),
            choices,
            tree,
            work,
        )
        for unit in data.units.gradient.tolist()
    ]


def _rules(settings: Settings, n_sampled: int, monotone: bool) -> state.Rules:
    max_leaves = max(n_sampled // settings.min_samples_leaf, 1)
    max_leaves = min(max_leaves, settings.max_leaf_nodes or max_leaves)
    max_depth = settings.max_depth or max_leaves
    if settings.grow_policy == "symmetric" and settings.max_depth is None:
        max_depth = ((settings.max_leaf_nodes or max_leaves) - 1).bit_length()
    return state.Rules(
        l1=float(settings.reg_alpha),
        l2=float(settings.reg_lambda),
        min_gain=float(settings.min_split_gain),
        min_hessian=max(float(settings.min_child_weight), 1e-100),
        min_rows=int(min(settings.min_samples_leaf, n_sampled)),
        max_leaves=int(min(max_leaves, 2 ** int(min(max_depth, 62)))),
        max_depth=int(min(max_depth, 2**30)),
        policy=_POLICIES[settings.grow_policy],
        monotone=monotone,
    )


def _allocate(data: Dataset, max_leaves: int, n_threads: int) -> tuple[state.Tree, state.Workspace]:
    max_nodes, shape = 2 * max_leaves - 1, (max_leaves + n_threads, 3, len(data.bins.upper))
    if 8 * math.prod(shape) > MAX_HISTOGRAM_BYTES:
        raise ValueError(
            f"Trees of up to {max_leaves:,} leaves over {shape[2]:,} bins need more than "
            f"{MAX_HISTOGRAM_BYTES >> 30} GB of histograms. Lower max_leaf_nodes or max_bins."
        )
    tree = state.Tree(
        nodes=np.zeros(max_nodes, state.NODE),
        sides=np.zeros((max_nodes, 256), np.uint8),
        terms=np.zeros(max_leaves * MAX_TERMS, state.TERM),
        order=np.empty(data.n_rows, np.uint32),
        spare=np.empty(data.n_rows, np.uint32),
    )
    work = state.Workspace(
        progress=np.zeros(1, state.PROGRESS),
        tasks=np.zeros(max_leaves + n_threads, state.TASK),
        searched=np.zeros(max_leaves, np.int64),
        proposals=np.zeros((n_threads, max_leaves), state.PROPOSAL),
        histograms=np.zeros(shape),
        words=np.zeros((n_threads, data.rows.n_codes + BLOCK), np.int64),
        scratch=np.zeros((n_threads, 6, 256)),
        leaf_sums=np.zeros((n_threads, max_nodes, 3), np.int64),
    )
    return tree, work
