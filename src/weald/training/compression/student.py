"""Fitting a compressed model, the student, to a forest or a booster, the teacher."""

from dataclasses import replace

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.member import HardTrees
from weald.models.hard.subtrees import keep_splits
from weald.models.model import Model
from weald.models.output import Link
from weald.runtime.arrays import F64, F64x2
from weald.runtime.threads import blocks
from weald.tables.features.feature_map import Features
from weald.training.compression.backfitting import Backfitting

_LEAST_PROBABILITY = 0.003  # A forest's 0 has no log.
_LEAST_CURVATURE = 0.02  # So that rows of which the teacher is sure still count.
_BLOCK_LEAVES = 2**22


def fit_student(
    teacher: Model[HardTrees],
    features: Features,
    y: F64x2,
    weights: F64,
    max_leaves: int,
    n_threads: int,
) -> Model[HardTrees]:
    """Return the teacher with at most so many leaves, and with no noise.

    The student learns the teacher's sums, or a forest's log-odds. Where `y` (n_rows, n_columns) is
    not NaN, it learns from that instead, by one Newton step from the teacher's prediction.
    """
    member, output = teacher.member, replace(teacher.output, factor=1.0, tempering=None)
    sums = teacher.output.factor * member.predict(features, n_threads)
    if output.link is Link.PROBABILITY:
        sums = np.log(teacher.output.transform(sums) + _LEAST_PROBABILITY)
        sums = np.diff(sums) if sums.shape[1] == 2 else sums - sums.mean(axis=1, keepdims=True)
        output = replace(output, link=Link.LOGISTIC if sums.shape[1] == 1 else Link.SOFTMAX)
    curvature = np.ones_like(sums)
    if output.levels is None:
        means = output.link.invert(output.raw(sums, features.table))[:, -sums.shape[1] :]
        if output.link is Link.LOG:
            curvature = means + _LEAST_CURVATURE * means.mean(axis=0) + 1e-300
        elif teacher.target.classifies:
            curvature = means * (1 - means) + _LEAST_CURVATURE
        sums = sums + np.nan_to_num(y[:, -sums.shape[1] :] - means) / curvature
    scale = np.abs(sums - np.median(sums, axis=0)).mean(axis=0)
    scale = np.ones_like(scale) if teacher.target.classifies else np.where(scale > 0, scale, 1.0)

    leaves = np.empty((len(member.trees), features.n_rows), np.int32)
    for rows in blocks(features.n_rows, max(_BLOCK_LEAVES // len(leaves), 1)):
        leaves[:, rows] = (
            member.reach(features.take(np.r_[rows]), n_threads) - member.trees.roots[:-1]
        ).T
    fit = Backfitting(
        member.trees, leaves, sums / scale, weights[:, None] * curvature / curvature.mean(axis=0)
    )
    fit.run(max_leaves)
    trees = TreeEnsemble.of_leaf(member.trees.n_levels, scale, member.trees.cover[0])
    if fit.is_split.any():
        trees, nodes = keep_splits(member.trees, fit.is_split)
        trees = replace(trees, value=scale * fit.value[nodes] * ~fit.is_split[nodes, None])
    if output.horizon is not None:  # The student's first trees are not its first rounds.
        output = replace(output, horizon=replace(output.horizon, fraction=1.0))
    return replace(
        teacher,
        member=HardTrees(replace(trees, baseline=scale * fit.baseline)),
        output=output,
        noise=None,
    )
