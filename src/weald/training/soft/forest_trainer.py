"""Training a set of soft trees with fixed settings, from initialisation to a `SoftEnsemble`."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from weald.models.soft.ensemble import SoftEnsemble
from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3, Maskx2
from weald.runtime.state import require
from weald.runtime.streams import stream
from weald.training.soft.dataset import (
    Dataset,
    EncodedRows,
    input_blocks,
    pack,
    standard_intervals,
    standardised,
)
from weald.training.soft.kernel.adam import Problem, Schedule
from weald.training.soft.kernel.arrays import Objective, TreeShape, raw_factors
from weald.training.soft.settings import TREE_STREAM, Plan, Settings
from weald.training.soft.tree_trainer import TreeTrainer, run_epochs
from weald.training.soft.whitening import Whitening

MAX_PARAMETERS = 2**26

_NORMAL = math.log(2 * math.pi * math.e) / 2  # The loss of a standard normal.
_DIVERGED = 3.0  # Nats per output above the loss of a constant model.


class RowSplit(NamedTuple):
    """One tree's training and held-out rows. Validation rows are numbered after the others."""

    train: I64
    held_out: I64


class ForestTrainer:
    """Soft trees in training: construct it, call `run`, and then take its `ensemble`."""

    def __init__(
        self,
        data: Dataset,
        settings: Settings,
        plan: Plan,
        splits: Sequence[RowSplit] = (),
        validation: EncodedRows | None = None,
        dydx: F64x3 | None = None,
    ) -> None:
        """Initialise a tree for each split, or by default `plan.n_trees` on all the rows."""
        splits = splits or [RowSplit(np.arange(len(data.targets)), np.arange(0))] * plan.n_trees
        self.data, self.settings, self.plan = data, settings, plan
        n_inputs, d = 1 + len(data.embedding), data.target.n_columns
        affine = settings.leaf_type == "affine"
        self.shape = TreeShape(settings.depth, n_inputs, d, affine, data.target.classifies)
        require(
            len(splits) * self.shape.size <= MAX_PARAMETERS,
            f"{len(splits):,} soft tree(s) of depth {settings.depth} would have "
            f"{len(splits) * self.shape.size:,} parameters here, and the limit is "
            f"{MAX_PARAMETERS:,}. Lower depth or n_estimators, or set leaf_type='constant'.",
        )
        self.whitening = Whitening.learn(
            lambda: (inputs for _, inputs in input_blocks(data.embedding, data.train.features)),
            len(data.targets), settings.whiten,
        )  # fmt: skip
        self.problem = self._problem(max(len(split.train) for split in splits), validation, dydx)
        self.trainers = [self._initialise(t, split) for t, split in enumerate(splits)]

    def allow_slopes(self, allowed: Maskx2) -> None:
        """Freeze at 0 the affine leaves' slopes that `allowed`, (d, n_inputs), leaves out."""
        for trainer in self.trainers:
            trainer.trainable.leaves[:, 1:] *= np.tile(allowed, (self.shape.n_leaves, 1))

    def run(self, report: Callable[[int], object]) -> None:
        """Train for all the epochs, and raise FloatingPointError if the fit diverges.

        The variances stay frozen during the warm-up, so that they cannot collapse.
        """
        n_epochs, n_threads = self.settings.n_epochs, self.plan.n_threads
        n_warm = int(self.settings.warmup_fraction * n_epochs)
        run_epochs(self.trainers, range(n_warm), n_threads, report)
        for trainer in self.trainers:
            trainer.trainable.factors[:] = 1
        run_epochs(self.trainers, range(n_warm, n_epochs), n_threads, report)
        d, last = self.shape.n_outputs, self.losses()[-1 - n_epochs // 20 :, 0]
        worst = math.log(d) + _DIVERGED if self.shape.classifies else d * (_NORMAL + _DIVERGED)
        finite = all(np.isfinite(trainer.tree.flat).all() for trainer in self.trainers)
        if not (finite and last.min() < worst):
            raise FloatingPointError(
                "Training diverged: the fit is far worse than a constant, or not finite. Lower "
                f"learning_rate from {self.settings.learning_rate:g}."
            )

    def losses(self, offsets: F64 | float = 0.0) -> F64x2:
        """Return the trees' mean losses on training and on held-out rows, (n_epochs, 2).

        `offsets` is added to each row's loss.
        """
        weights = self.problem.rows[:, self.shape.n_inputs]
        added = weights * offsets
        by_tree = [
            (losses + [added[rows].sum() for rows in (train, held_out)])
            / [weights[rows].sum(dtype=float) or np.nan for rows in (train, held_out)]
            for train, held_out, _, losses in (x.tree_rows for x in self.trainers)
        ]
        return np.asarray(np.mean(by_tree, axis=0))

    def ensemble(self) -> SoftEnsemble:
        """Return the trees, for unwhitened inputs and a target scale that is a power of two."""
        shape, n_trees, (centre, deviation) = self.shape, len(self.trainers), self.data.scaler

        def stacked(part: str) -> Array:
            return np.array([getattr(trainer.tree, part) for trainer in self.trainers], np.float64)

        leaves = stacked("leaves").reshape(n_trees, shape.n_leaves, shape.n_outputs, shape.n_terms)
        leaves, factors = self.whitening.fold(leaves), stacked("factors")
        diagonal = np.arange(len(centre))
        raw = factors[:, :, diagonal, diagonal]
        factors[:, :, diagonal, diagonal] = self.settings.min_deviation + np.logaddexp(0, raw)
        scale = np.ldexp(0.5, np.frexp(np.where(deviation > 0, deviation, centre))[1])
        if not shape.classifies:
            leaves, factors = (x * (deviation / scale)[:, None] for x in (leaves, factors))
        return SoftEnsemble(
            embedding=self.data.embedding,
            gates=self.whitening.fold(stacked("gates")[:, 1:]),
            steepness=np.full((n_trees, shape.depth), self.problem.schedule.gammas[-1]),
            leaves=leaves,
            sensitivity=np.zeros(len(self.data.feature_map.n_levels)),
            centre=centre,
            scale=scale,
            factors=factors,
            variance_scale=np.ones(n_trees),
        )

    def _problem(self, n_rows: int, validation: EncodedRows | None, dydx: F64x3 | None) -> Problem:
        """Pack the rows, and build the objective and a schedule for `n_rows` rows a tree."""
        data, settings, whitening = self.data, self.settings, self.whitening
        objective, slopes = Objective(settings.min_deviation), []
        if dydx is not None and settings.jacobian_weight:
            slopes, mixing = [data.standard_slopes(dydx)], whitening.matrix().astype(np.float32)
            objective = Objective(settings.min_deviation, settings.jacobian_weight, mixing)
        has_intervals = any(
            x is not None and x.bounds is not None for x in (data.train, validation)
        )
        targets = standard_intervals(data.train, *data.scaler) if has_intervals else data.targets
        rows = pack(data.embedding, whitening, data.train, targets, *slopes)
        if validation is not None:
            targets = standardised(validation.y, *data.scaler)
            targets = standard_intervals(validation, *data.scaler) if has_intervals else targets
            more = pack(data.embedding, whitening, validation, targets)
            rows = np.vstack([rows, np.pad(more, [(0, 0), (0, rows.shape[1] - more.shape[1])])])
        gammas = settings.gamma_init + settings.gamma_step * np.arange(settings.n_epochs)
        schedule = Schedule(
            n_batches=math.ceil(n_rows / settings.batch_size),
            gammas=np.minimum(gammas, settings.gamma_max),
            learning_rate=settings.learning_rate,
            cosine=settings.learning_rate_schedule == "cosine",
            max_norm=settings.max_gradient_norm,
        )
        return Problem(self.shape, objective._replace(has_intervals=has_intervals), rows, schedule)

    def _initialise(self, t: int, split: RowSplit) -> TreeTrainer:
        """Return tree t with its starting parameters.

        Gates start nearly flat, so that the rows choose their directions. Variances start at 1.
        """
        rng, shape = stream(self.plan.seed, TREE_STREAM, t), self.shape
        trainer = TreeTrainer(self.problem, *split, int(rng.integers(2**63)))
        tree, trainable, penalty = trainer.tree, trainer.trainable, trainer.penalty
        tree.gates[1:] = rng.normal(0, 0.1 / math.sqrt(shape.n_inputs), tree.gates[1:].shape)
        tree.gates[1:, 0] = rng.normal(0, 0.5, shape.n_leaves - 1)
        tree.leaves[:, 0] = rng.normal(0, 0.5, len(tree.leaves))
        tree.factors[:] = raw_factors(np.eye(tree.factors.shape[1]))
        trainable.gates[1:] = trainable.leaves[:] = 1
        decay = self.settings.weight_decay / len(split.train)
        penalty.gates[1:, 1:] = penalty.leaves[:, 1:] = decay
        if not self.whitening.mixing.any():  # No column varies, and the best constant is known.
            tree.leaves[:, 0] = np.tile(self.data.constant(), shape.n_leaves)
            trainable.leaves[:] = self.data.train.bounds is not None  # Stand-ins only start it.
        return trainer
