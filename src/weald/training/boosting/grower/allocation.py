"""Turning a dataset and settings into the arrays that the grower's kernel works in."""

import math

import numpy as np

from weald.runtime.arrays import Array, Maskx2
from weald.runtime.streams import stream
from weald.training.boosting import state
from weald.training.boosting.data.dataset import JITTER_STREAM, Dataset
from weald.training.boosting.grower.affine import MAX_TERMS
from weald.training.boosting.grower.batching import ROOM
from weald.training.boosting.grower.grow import Plot
from weald.training.boosting.grower.sampling import Sampler
from weald.training.boosting.settings import BoosterSettings
from weald.training.boosting.splits.quantization import BLOCK

MAX_HISTOGRAM_BYTES = 16 * 2**30

_POLICIES = {
    "best_first": state.BEST_FIRST,
    "depthwise": state.DEPTHWISE,
    "symmetric": state.SYMMETRIC,
}


def eligible_features(data: Dataset, n_outputs: int) -> Maskx2:
    """Of a category's target statistics, each output's trees see their own."""
    statistic = data.bins.feature - data.task.schema.n_columns
    n_each = np.bincount(data.feature_map.source).max(initial=1)  # A target's quantiles share one.
    mask: Maskx2 = (statistic < 0) | ((statistic - np.arange(n_outputs)[:, None]) % n_each == 0)
    return mask


def grows_in_batches(data: Dataset, settings: BoosterSettings) -> bool:
    return settings.grow_policy == "best_first" and not data.shard.is_whole


def lay_out_plots(
    data: Dataset, settings: BoosterSettings, eligible: Maskx2, sampler: Sampler, n_threads: int
) -> list[Plot]:
    """Return a plot per output. They share all memory, and differ in the units of their rules."""
    bins, task = data.bins, data.task
    column = data.feature_map.column_of_feature[bins.feature]
    features = np.zeros(len(bins), state.FEATURE)
    features["first_bin"], features["n_bins"] = bins.first_bin[:-1], bins.n_bins
    features["first_code"], features["zero_bin"] = data.rows.first_code, bins.zero_bin
    features["categorical"] = bins.categorical
    features["direction"] = task.directions[column]
    rules = _rules(settings, sampler.n_all_sampled, bool(features["direction"].any()))
    if grows_in_batches(data, settings):
        rules = rules._replace(max_leaves=ROOM * rules.max_leaves, policy=state.DEPTHWISE)

    interactions = np.ascontiguousarray(task.interactions[:, column])
    share, most = _features_per_split(settings.max_features, task.schema.n_columns)
    unrestricted = share == settings.colsample_bytree == 1 and most >= len(bins) and eligible.all()
    unconstrained = interactions.all() and task.max_path_columns >= len(bins)
    noise = stream(data.task.seed, JITTER_STREAM).standard_normal(state.JITTER_OFFSETS + 256)
    choices = state.Choices(
        usable=np.ones(len(bins), bool),
        allowed=np.ones((rules.max_leaves, len(bins)), bool),
        interactions=interactions,
        max_path_features=task.max_path_columns,
        share_per_split=share,
        most_per_split=most,
        restricted=not (unrestricted and unconstrained),
        jitter=np.exp(settings.split_noise * noise),
    )
    histograms, tree, work = _allocate(data, rules.max_leaves, n_threads)
    weight_unit = math.ldexp(data.heaviest, data.shard.n_rows.bit_length() - 62)
    shared = data.columns, data.rows, features, data.weights[: data.n_train], weight_unit
    return [
        Plot(
            *shared,
            sampler.n_sampled,
            sampler.n_all_sampled,
            rules._replace(l1=rules.l1 / unit, min_gain=rules.min_gain / unit / unit),
            choices,
            histograms,
            tree,
            work,
        )
        for unit in data.units.gradient.tolist()
    ]


def _features_per_split(max_features: float | str | None, n_columns: int) -> tuple[float, int]:
    if isinstance(max_features, str):
        return 1.0, max(int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_columns)), 1)
    if isinstance(max_features, int):
        return 1.0, min(max_features, n_columns)
    return max_features or 1.0, n_columns


def _rules(settings: BoosterSettings, n_sampled: int, monotone: bool) -> state.Rules:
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


def _allocate(
    data: Dataset, max_leaves: int, n_threads: int
) -> tuple[Array, state.Tree, state.Workspace]:
    max_nodes, max_tasks = 2 * max_leaves - 1, max_leaves + state.TASKS_PER_THREAD * n_threads
    shape = (max_tasks, 3, len(data.bins.upper) + state.VECTOR)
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
        tasks=np.zeros(max_tasks, state.TASK),
        searched=np.zeros(max_leaves, np.int64),
        proposals=np.zeros((n_threads, max_leaves), state.PROPOSAL),
        words=np.zeros((n_threads, data.rows.n_codes + BLOCK), np.int64),
        scratch=np.zeros((n_threads, 6, 256)),
        leaf_sums=np.zeros((n_threads, max_nodes, 3), np.int64),
    )
    return np.zeros(shape), tree, work
