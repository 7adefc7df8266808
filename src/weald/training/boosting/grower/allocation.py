"""Building the `GrowerState` for a dataset and settings: its parameters, masks and arrays."""

import math

import numpy as np

from weald.runtime.arrays import I64, Array, Maskx2
from weald.runtime.streams import stream
from weald.training.boosting.data.dataset import NOISE_STREAM, Dataset
from weald.training.boosting.grower import stages, workspace
from weald.training.boosting.grower.affine import MAX_TERMS
from weald.training.boosting.grower.batching import OVERGROWTH
from weald.training.boosting.grower.sampling import Sampler
from weald.training.boosting.records import NODE, TERM, Tree
from weald.training.boosting.settings import BoosterSettings
from weald.training.boosting.splits import context
from weald.training.boosting.splits.best_split import NOISE_OFFSETS, VECTOR
from weald.training.boosting.splits.context import BEST_FIRST, DEPTHWISE, SYMMETRIC
from weald.training.boosting.splits.quantization import BLOCK

MAX_HISTOGRAM_BYTES = 16 * 2**30

_POLICIES = {"best_first": BEST_FIRST, "depthwise": DEPTHWISE, "symmetric": SYMMETRIC}


def allocate_states(
    data: Dataset, settings: BoosterSettings, samplers: list[Sampler], n_threads: int
) -> list[workspace.GrowerState]:
    """Return a state per output. All use the same memory, and differ in rows and penalties."""
    bins, column = data.bins, data.feature_map.column_of_feature[data.bins.feature]
    features = np.zeros(len(bins), context.FEATURE)
    features["first_bin"], features["n_bins"] = bins.first_bin[:-1], bins.n_bins
    features["first_code"], features["zero_bin"] = data.rows.first_code, bins.zero_bin
    features["categorical"], features["direction"] = bins.categorical, data.directions[column]
    sampler = max(samplers, key=lambda each: each.n_all_sampled)
    params = _tree_params(settings, sampler.n_all_sampled, bool(features["direction"].any()))
    pauses = 0 if data.shard.is_whole else 1 << stages.MERGE | 1 << stages.LEAF_SUMS
    if params.policy == BEST_FIRST and not data.shard.is_whole:  # See `batching`.
        pauses |= 1 << stages.CHOOSE
        params = params._replace(max_leaves=OVERGROWTH * params.max_leaves, policy=DEPTHWISE)

    mask = _feature_mask(data, settings, column, params.max_leaves)
    noise = stream(data.task.seed, NOISE_STREAM).standard_normal(NOISE_OFFSETS + 256)
    state = workspace.GrowerState(
        data.columns, data.rows, features, data.targets.weights[: data.n_train],
        sampler.n_sampled, sampler.n_all_sampled, pauses, params, mask,
        np.exp(settings.split_noise * noise), *_allocate(data, params.max_leaves, n_threads),
    )  # fmt: skip
    scaled = [
        params._replace(l1=params.l1 / unit, min_gain=params.min_gain / unit / unit)
        for unit in data.scaling.gradient.tolist()
    ]
    return [
        state._replace(params=own, n_sampled=each.n_sampled, n_all_sampled=each.n_all_sampled)
        for own, each in zip(scaled, samplers, strict=True)
    ]


def _tree_params(settings: BoosterSettings, n_sampled: int, monotone: bool) -> context.TreeParams:
    """Return the settings as the kernels take them, with each absent limit made finite."""
    max_leaves = max(n_sampled // settings.min_samples_leaf, 1)
    max_leaves = min(max_leaves, settings.max_leaf_nodes or max_leaves)
    max_depth = settings.max_depth or max_leaves
    if settings.grow_policy == "symmetric" and settings.max_depth is None:
        max_depth = ((settings.max_leaf_nodes or max_leaves) - 1).bit_length()
    return context.TreeParams(
        l1=float(settings.reg_alpha),
        l2=float(settings.reg_lambda),
        min_gain=float(settings.min_split_gain),
        min_hessian=max(float(settings.min_child_weight), 1e-100),
        min_rows=int(min(settings.min_samples_leaf, max(n_sampled, 1))),
        max_leaves=int(min(max_leaves, 2 ** int(min(max_depth, 62)))),
        max_depth=int(min(max_depth, 2**30)),
        policy=_POLICIES[settings.grow_policy],
        monotone=monotone,
    )


def _feature_mask(
    data: Dataset, settings: BoosterSettings, column: I64, max_leaves: int
) -> context.FeatureMask:
    """Return the mask for feature sampling and interaction constraints.

    `column` gives the table's column of each binned feature.
    """
    task, n_features = data.task, len(column)
    sets: Maskx2 = np.ones((1, n_features), bool)
    if task.interaction_sets is not None:
        sets = np.ascontiguousarray(task.interaction_sets[:, column])
    n_inputs = len(data.feature_map.feature_levels) - len(data.feature_map.encoded)
    max_path = task.max_path_columns or n_inputs
    fraction, most = _features_per_split(settings.max_features, n_inputs)
    sampled = min(fraction, settings.colsample_bytree) < 1 or not data.eligible.all()
    return context.FeatureMask(
        by_tree=np.ones(n_features, bool),
        by_node=np.ones((max_leaves, n_features), bool),
        interaction_sets=sets,
        max_path_features=max_path,
        fraction_per_split=fraction,
        max_per_split=most,
        restricted=sampled or min(most, max_path) < n_features or not sets.all(),
    )


def _features_per_split(max_features: float | str | None, n_columns: int) -> tuple[float, int]:
    """Return `max_features` as a fraction of the features, and a limit on their number."""
    if isinstance(max_features, str):
        return 1.0, max(int({"sqrt": math.sqrt, "log2": math.log2}[max_features](n_columns)), 1)
    if isinstance(max_features, int):
        return 1.0, min(max_features, n_columns)
    return max_features or 1.0, n_columns


def _allocate(
    data: Dataset, max_leaves: int, n_threads: int
) -> tuple[Array, Tree, workspace.Workspace]:
    """Return empty histograms, an empty tree and a workspace, for trees of up to `max_leaves`."""
    max_nodes, max_tasks = 2 * max_leaves - 1, max_leaves + workspace.TASKS_PER_THREAD * n_threads
    shape = (max_tasks, 3, len(data.bins.upper) + VECTOR)
    if 8 * math.prod(shape) > MAX_HISTOGRAM_BYTES:
        raise ValueError(
            f"Trees of up to {max_leaves:,} leaves over {shape[2]:,} bins need more than "
            f"{MAX_HISTOGRAM_BYTES >> 30} GB of histograms. Lower max_leaf_nodes or max_bins."
        )
    tree = Tree(
        nodes=np.zeros(max_nodes, NODE),
        sides=np.zeros((max_nodes, 256), np.uint8),
        terms=np.zeros(max_leaves * MAX_TERMS, TERM),
        order=np.empty(data.n_rows, np.uint32),
        buffer=np.empty(data.n_rows, np.uint32),
    )
    work = workspace.Workspace(
        progress=np.zeros(1, workspace.PROGRESS),
        tasks=np.zeros(max_tasks, workspace.TASK),
        searched=np.zeros(max_leaves, np.int64),
        splits=np.zeros((n_threads, max_leaves), workspace.SPLIT_INFO),
        words=np.zeros((n_threads, data.rows.n_codes + BLOCK), np.int64),
        scratch=np.zeros((n_threads, 6, 256)),
        leaf_sums=np.zeros((n_threads, max_nodes, 3), np.int64),
    )
    return np.zeros(shape), tree, work
