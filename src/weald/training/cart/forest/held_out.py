"""A forest's held-out rows: cross-validation folds, out-of-bag masks and out-of-bag predictions."""

import math

import numpy as np

from weald.models.hard.member import HardTrees
from weald.models.hard.predictor import Predictor
from weald.models.model import Model
from weald.runtime.arrays import I64, Array, F64x2, Mask, Maskx2
from weald.runtime.streams import stream
from weald.runtime.threads import blocks, parallel_map
from weald.tables.examples import Examples
from weald.tables.targets.target import GAP
from weald.training.cart.data.dataset import Dataset
from weald.training.cart.forest.bags import Bags
from weald.training.cart.settings import FOLDS_STREAM, SAMPLE_STREAM
from weald.training.held_out import HeldOut

MAX_CALIBRATION_ROWS = 3000

_CALIBRATION_VALUES = 2**24
_MIN_FOLDS, _MAX_FOLDS = 5, 20
_BLOCK_VALUES = 2**22


def make_folds(examples: Examples, seed: int, enough_rows: float = math.inf) -> list[Mask]:
    """Return disjoint masks of rows to hold out: the first folds that together have enough rows."""
    rng = stream(seed, FOLDS_STREAM)
    n_folds = int(np.clip(len(examples) // enough_rows, _MIN_FOLDS, _MAX_FOLDS))
    masks = examples.holdout.folds(n_folds, rng)
    return masks[: 1 + np.searchsorted(np.cumsum([held.sum() for held in masks]), enough_rows)]


def calibration_rows(rows: I64, y: Array, model: Model[HardTrees], seed: int) -> tuple[I64, Array]:
    """Return enough of the rows to calibrate on, and their targets out of all rows' `y`.

    The more trees and outputs, the fewer rows. An output with gaps reads further into the shuffled
    rows. The other outputs count as gaps there, or those rows would bias their samples.
    """
    target, row_size = model.target, len(model.member.trees) * model.target.n_outputs**2
    size = min(max(_CALIBRATION_VALUES // row_size, 100), MAX_CALIBRATION_ROWS)
    rows = stream(seed, SAMPLE_STREAM).permutation(rows)
    taken = target.known(y[rows])
    taken &= taken.cumsum(axis=0) <= size
    places = np.flatnonzero(taken.any(axis=1))
    places = places[rows[places].argsort()]
    sample = y[rows[places]]
    if not taken[places].all():
        sample[~taken[places]] = GAP if target.classifies else np.nan
    return rows[places], sample


def calibration_sample(model: Model[HardTrees], rows: Examples) -> HeldOut:
    """Return enough to calibrate on, of rows that none of the trees saw."""
    some, y = calibration_rows(np.arange(len(rows)), rows.y, model, 0)
    return HeldOut.of(model, rows.take(some))._replace(y=y)


def out_of_bag_mask(bags: Bags, n_trees: int, rows: I64 | slice, n_threads: int) -> Maskx2:
    """Return whether each of these rows was out of each tree's bag, (n_rows, n_trees)."""
    masks = parallel_map(lambda tree: bags.counts(tree)[rows] == 0, range(n_trees), n_threads)
    return np.array(masks).T


def predict_out_of_bag(data: Dataset, predictor: Predictor, bags: Bags) -> F64x2:
    """Return the mean prediction of the trees that never saw each example, or NaN for none."""
    n_threads, trees = data.task.n_threads, predictor.trees
    unseen = out_of_bag_mask(bags, len(trees), slice(None), n_threads)

    def predict(rows: slice) -> F64x2:
        features = data.fresh_features.take(np.arange(rows.start, rows.stop))
        values = predictor.evaluate(features, predictor.reach(features, 1))
        with np.errstate(invalid="ignore"):
            return np.einsum("rtv,rt->rv", values, unseen[rows]) / unseen[rows].sum(1)[:, None]  # type: ignore[no-any-return]

    parts = blocks(len(unseen), max(_BLOCK_VALUES // (len(trees) * data.width), 1))
    return np.concatenate(parallel_map(predict, parts, n_threads))
