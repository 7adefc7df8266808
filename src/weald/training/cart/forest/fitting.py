"""Fitting a decision tree or a forest: grow the trees, then calibrate them on held-out rows."""

import zlib
from dataclasses import replace
from functools import partial

import numpy as np

from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.models.noise.base import MAX_JOINT_OUTPUTS
from weald.models.noise.leaves import LeafNoise
from weald.models.output import Output
from weald.runtime.arrays import I64, F64x2, Mask, Maskx2
from weald.runtime.communicator import LOCAL, Communicator
from weald.runtime.progress import ProgressFn
from weald.runtime.state import require
from weald.tables.examples import Examples
from weald.tables.table import Table
from weald.training.calibration.calibrate import calibrate
from weald.training.calibration.settings import Calibration
from weald.training.cart.data.dataset import Dataset
from weald.training.cart.forest.bags import Bags, draw_columns
from weald.training.cart.forest.held_out import (
    calibration_rows,
    make_folds,
    out_of_bag_mask,
    predict_out_of_bag,
)
from weald.training.cart.forest.history import History
from weald.training.cart.forest.parallel import TreeBatch, grow_across_workers, grow_trees
from weald.training.cart.forest.pruning_cv import choose_alpha
from weald.training.cart.settings import ForestSettings, Task
from weald.training.cart.tree.assembly import GrownTrees
from weald.training.held_out import (
    HeldOut,
)

_CALIBRATION_TREES = 20  # So many trees that never saw a row stand in for a large forest.
_CALIBRATION_ROWS = 1500


class ForestFit:
    """One fit of a tree or a forest. `earlier` is the model that a warm start adds trees to."""

    def __init__(
        self,
        task: Task,
        plan: ForestSettings,
        train: Examples,
        earlier: tuple[Model[HardTrees], History] | None,
    ) -> None:
        self.task, self.plan, self.earlier = task, plan, earlier
        self.bags = Bags.of(train, plan.sampling, task.seed)
        self.checksum = zlib.crc32(train.y.tobytes())
        self.n_earlier, self.same_bags = 0, True
        if earlier is not None:
            past = earlier[1]
            self.n_earlier = len(past.bags_of_tree)
            self.same_bags = len(past.bags) == 1 and past.bags[0].matches(self.bags)
            self.same_bags &= past.checksum == self.checksum
        require(
            plan.n_trees >= self.n_earlier,
            f"With warm_start, n_estimators={plan.n_trees} must be at least the {self.n_earlier} "
            "trees already fitted.",
        )
        require(
            not plan.out_of_bag or plan.sampling.bootstrap or self.bags.oob_fraction > 0,
            "oob_score needs rows that are out of bag: set bootstrap=True, or lower max_samples.",
        )
        require(
            self.same_bags or not plan.out_of_bag,
            "With oob_score, warm_start needs the same rows and sampling as before. Turn one off.",
        )
        self.data = Dataset(task, plan.tree, train, earlier and earlier[0])

    def run(
        self, report: ProgressFn, comm: Communicator = LOCAL
    ) -> tuple[Model[HardTrees], History]:
        """Grow and calibrate the trees. Any workers have the same rows, and divide the trees.

        Calibration uses the out-of-bag rows, if enough trees leave each row out. If not, a small
        extra forest is grown without each of a few folds.
        """
        plan, task, data, alpha = self.plan, self.task, self.data, self._alpha(report)
        calibrates = can_calibrate(task, plan)
        by_bags = self.same_bags and plan.n_trees * self.bags.oob_fraction >= _CALIBRATION_TREES
        by_folds = calibrates and not by_bags
        enough_rows = _CALIBRATION_ROWS / data.known.mean(axis=0).min()
        folds = make_folds(data.examples, task.seed, enough_rows) if by_folds else []
        batches = [TreeBatch(range(self.n_earlier, plan.n_trees), None, self._earlier_trees())]
        batches += [TreeBatch(range(min(plan.n_trees, _CALIBRATION_TREES)), held) for held in folds]
        grow = partial(grow_trees, data, alpha, plan.sampling, self.bags, report=report)
        grown, *without_folds = grow_across_workers(comm, batches, grow)
        model = as_model(self.data, self.plan, grown := self._refine(grown, report))
        parts = list(map(self._held_out, without_folds, folds))
        if calibrates and by_bags:
            parts = [self._held_out_of_bag(model)]
        if parts:
            settings = Calibration(n_trained=len(data.examples), n_threads=task.n_threads)
            model = calibrate(model, parts, settings)
        return model, self._history(grown, model, alpha)

    def _refine(self, grown: GrownTrees, report: ProgressFn) -> GrownTrees:
        """Return the trees to keep. A subclass may find better ones than those that were grown."""
        return grown

    def _alpha(self, report: ProgressFn) -> float:
        """Return `ccp_alpha` in the units of the gains."""
        wanted = self.plan.tree.ccp_alpha
        if not isinstance(wanted, str):
            return self.data.as_gain(wanted)
        if self.earlier is not None:
            return self.earlier[1].alpha
        return choose_alpha(self.data, report)

    def _earlier_trees(self) -> GrownTrees | None:
        """Return the trees that a warm start adds to, in this fit's units of impurity."""
        if self.earlier is None:
            return None
        (model, past), noise = self.earlier, self.earlier[0].noise
        covariances = np.zeros(len(past.n_rows), np.uint8), np.empty((0, 0))
        if isinstance(noise, LeafNoise):
            covariances = noise.ranks, noise.factors
        trees, impurity = model.member.trees, past.impurity
        if past.impurity_unit != self.data.impurity_unit > 0:  # The criterion has changed.
            ratio = past.impurity_unit / self.data.impurity_unit
            trees, impurity = replace(trees, gain=trees.gain * ratio), impurity * ratio
        return GrownTrees(trees, past.n_rows, impurity, *covariances)

    def _held_out_of_bag(self, model: Model[HardTrees]) -> HeldOut:
        """Return a sample of the rows to calibrate on, each with the trees that never drew it."""
        sample = self._sample(model, np.arange(len(self.data.examples)))
        unseen = out_of_bag_mask(self.bags, self.plan.n_trees, sample.groups, self.task.n_threads)
        return sample._replace(out_of_bag=unseen).take(np.flatnonzero(unseen.any(axis=1)))

    def _held_out(self, grown: GrownTrees, held: Mask) -> HeldOut:
        """Return a sample of a fold's rows, with the trees that were grown without the fold."""
        return self._sample(as_model(self.data, self.plan, grown), np.flatnonzero(held))

    def _sample(self, model: Model[HardTrees], rows: I64) -> HeldOut:
        """Return enough of these rows to calibrate on. Each one's group is its row number."""
        rows, y = calibration_rows(rows, self.data.examples.y, model, self.task.seed)
        return HeldOut(model, self.data.fresh_features.take(rows), y, self.data.weights[rows], rows)

    def _history(self, grown: GrownTrees, model: Model[HardTrees], alpha: float) -> History:
        """Return the history of all the trees, with that of any earlier ones unchanged."""
        task, plan, past = self.task, self.plan, self.earlier and self.earlier[1]
        bags = (*past.bags, self.bags) if past and not self.same_bags else (self.bags,)
        bags_of_tree = np.full(plan.n_trees, len(bags) - 1, np.int32)
        columns = column_masks(task, plan)
        if past:
            bags_of_tree[: self.n_earlier] = past.bags_of_tree
            columns[: self.n_earlier] = past.columns
        return History(
            grown.n_rows, grown.impurity, self.data.impurity_unit, alpha, bags, bags_of_tree,
            columns, self.checksum, self._out_of_bag(model) if plan.out_of_bag else None,
        )  # fmt: skip

    def _out_of_bag(self, model: Model[HardTrees]) -> F64x2:
        """Predict every row out of bag. A row of weight 0 is in no bag, so all trees predict it."""
        counted, predictor = self.bags.counted, model.member
        raw = np.empty((len(counted), self.data.width))
        raw[counted] = predict_out_of_bag(self.data, predictor, self.bags)
        table = self.data.examples.table
        others = Table(table.data, np.flatnonzero(~counted), table.texts)
        raw[~counted] = predictor.predict(model.feature_map.encode(others), self.task.n_threads)
        return model.output.transform(raw)


def can_calibrate(task: Task, plan: ForestSettings) -> bool:
    target = task.target
    return plan.calibrate and (target.classifies or target.n_outputs <= MAX_JOINT_OUTPUTS)


def as_model(data: Dataset, plan: ForestSettings, grown: GrownTrees) -> Model[HardTrees]:
    """Wrap the grown trees in a `Model`, with a regressor's noise as yet uncalibrated."""
    task, scale, noise = data.task, data.scale, None
    if not task.target.classifies and data.width <= MAX_JOINT_OUTPUTS:
        noise = LeafNoise(
            scale=scale,
            floor=plan.min_variance / scale / scale,
            ranks=grown.ranks,
            factors=grown.factors,
            n_held_out=0 if plan.calibrate else None,
        )
    output = Output.averaging(task.target)
    return Model(task.schema, data.feature_map, HardTrees(grown.trees), output, noise)


def column_masks(task: Task, plan: ForestSettings) -> Maskx2:
    """Return whether each tree may use each column, (n_trees, n_columns)."""
    columns = np.zeros((plan.n_trees, task.schema.n_columns), bool)
    for t in range(plan.n_trees):
        columns[t, draw_columns(plan.sampling, task.schema.n_columns, task.seed, t)] = True
    return columns
