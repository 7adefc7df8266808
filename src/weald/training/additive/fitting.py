"""Fitting an additive model: curves first, then pairs too, in bags that all stop together."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.models.output import Output
from weald.runtime.arrays import F64, I64
from weald.runtime.blas import one_blas_thread
from weald.runtime.progress import ProgressFn
from weald.runtime.state import require
from weald.runtime.streams import stream
from weald.runtime.threads import parallel_map
from weald.tables.examples import Examples
from weald.tables.targets.target import Target
from weald.training.additive.axes import Axis, lay_out
from weald.training.additive.bag import Bag
from weald.training.additive.centring import centred_terms
from weald.training.additive.pairs import rank_pairs
from weald.training.additive.terms import Term, Terms
from weald.training.boosting.data.dataset import HOLDOUT_STREAM, NOISE_STREAM, Dataset
from weald.training.boosting.settings import LearningTask
from weald.training.calibration.calibrate import calibrate
from weald.training.calibration.settings import Calibration
from weald.training.held_out import HeldOut

MAX_FEATURES = 2000

_PAIR_CELLS = 32  # Along a numeric axis.
_SWEEPS_PER_CHECK, _MAX_SWEEPS, _SWEEPS_UNCHECKED = 5, 600, 30
_TOLERANCE = 5e-4  # The least fall in the loss, as a fraction, that is worth going on for.
_SWEEPS_PER_RISE = 60  # A fit that lasts so long can take larger steps.
_ROUGH_TOLERANCE = 2e-3  # The same, before the last pairs are chosen.
_ALL, _CHOOSING, _JUDGING = slice(None), slice(1, None, 2), slice(0, None, 2)  # Of the bags.
_SHARES_OF_PAIRS = 0.3, 0.6, 1.0
_ROWS_PER_STEP, _MAX_VISIT = 1000, 0.8  # A large table takes several steps, up to so much in all.
_CELLS_SIDE_BY_SIDE = 4000  # With fewer, bags on several threads mostly wait for the GIL.

Pairs: TypeAlias = list[tuple[int, int]]


@dataclass(frozen=True, kw_only=True)
class AdditiveSettings:
    interactions: int | Pairs  # The most pairs, or the columns of each.
    learning_rate: float
    n_bags: int
    error_distribution: str
    calibrate: bool


class AdditiveFit:
    """One fit. Each bag leaves out one fold, and the model is the bags' mean."""

    def __init__(
        self, task: LearningTask, settings: AdditiveSettings, target: Target, train: Examples
    ) -> None:
        self.task, self.settings, self.target, self.train = task, settings, target, train
        self.data = data = Dataset(task, train)
        require(
            len(data.bins) <= MAX_FEATURES,
            f"An additive model takes up to {MAX_FEATURES:,} columns that vary, not "
            f"{len(data.bins):,}. Choose some, or fit a booster.",
        )
        self.curves = [Axis.of(data, k) for k in range(len(data.bins))]
        self.folds = train.holdout.folds(settings.n_bags, stream(task.seed, HOLDOUT_STREAM))
        masks = self.folds or [np.zeros(len(train), bool)]
        self.bags = [Bag(data, held_out, settings.error_distribution) for held_out in masks]
        self.rng, self.n_sweeps = stream(task.seed, NOISE_STREAM), 0
        self._set_terms([])

    @one_blas_thread()
    def run(self, report: ProgressFn) -> tuple[Model[HardTrees], Terms]:
        if self.curves:
            self._fit_terms(report)
        self._correct_quantiles()
        by_bag, baselines = self._centred()
        model = self._as_model(by_bag[-1], baselines[-1])
        if self.settings.calibrate and self.folds:
            held_out = [
                HeldOut.sampled(
                    self._as_model(terms, baseline), self.train.where(fold), 1 / len(self.folds)
                )
                for terms, baseline, fold in zip(by_bag, baselines, self.folds, strict=False)
            ]
            task, aims_at_mean = self.task, self.bags[0].losses[0].aims_at_mean
            options = Calibration(
                n_trained=len(self.train),
                n_threads=task.n_threads,
                seed=task.seed,
                aims_at_mean=aims_at_mean,
            )
            model = calibrate(model, held_out, options)
        return model, Terms(tuple(by_bag[-1]), self.n_sweeps, self.task.seed)

    def _fit_terms(self, report: ProgressFn) -> None:
        """Add pairs a few at a time, so that each explains what the earlier ones have left.

        Half of the folds choose the pairs, and the others judge them. The best of many pairs would
        look good on the rows that chose it, even if all were noise.
        """
        wanted, pairs = self.settings.interactions, list[tuple[int, int]]()
        self._boost(report, "Curves", _ROUGH_TOLERANCE, _ALL)
        if not isinstance(wanted, int):
            self._set_terms(self._named_pairs(wanted))
        elif self.folds[_CHOOSING]:
            for share in _SHARES_OF_PAIRS:
                n_new = math.ceil(share * wanted) - len(pairs)
                if not (new := self._best_pairs(pairs)[:n_new] if n_new else []):
                    continue
                self._set_terms(pairs + new)
                if not self._boost(report, "Pairs", _ROUGH_TOLERANCE, _JUDGING):
                    self._set_terms(pairs)
                    break
                pairs += new
        self._boost(report, "Finishing", _TOLERANCE, _JUDGING if pairs else _ALL)

    def _set_terms(self, pairs: Pairs) -> None:
        """Lay out all the curves and these pairs of them. Earlier terms keep their values."""
        self.axes: list[tuple[Axis, ...]] = [(x,) for x in self.curves]
        self.axes += [tuple(self.curves[k].coarsened(_PAIR_CELLS) for k in pair) for pair in pairs]
        self.grids, eligible = lay_out(self.axes, len(self.train)), self.data.eligible
        in_pairs = eligible[:, np.array(pairs, int).reshape(-1, 2)].all(axis=2)
        self.terms_of_output: list[I64] = list(map(np.flatnonzero, np.hstack([eligible, in_pairs])))
        for bag in self.bags:
            bag.set_tables(self.grids, bag.tables[:, : self.grids.start[-1]])

    def _boost(self, report: ProgressFn, phase: str, tolerance: float, watched: slice) -> int:
        """Sweep while the `watched` bags' held-out loss falls. Keep and return the best sweep."""
        n_threads = self.task.n_threads if self.grids.cells.size >= _CELLS_SIDE_BY_SIDE else 1
        loss_of, rate = self.bags[0].losses[0], self.settings.learning_rate
        n_steps = max(min(len(self.train) // _ROWS_PER_STEP, int(_MAX_VISIT / rate)), 1)
        total = sum(self.data.targets.weights @ bag.held_out for bag in self.bags[watched]) or 1.0
        first = least = sum(bag.validation_loss() for bag in self.bags[watched])
        best, best_sweep, done, seeds = [bag.tables.copy() for bag in self.bags], 0, 0, list[int]()

        def advance(bag: Bag) -> float:
            raised = max(min(rate * (1 + done / _SWEEPS_PER_RISE), _MAX_VISIT / n_steps), rate)
            bag.boost(self.grids, self.terms_of_output, raised, n_steps, seeds)
            return bag.validation_loss()

        most = _MAX_SWEEPS if self.folds else _SWEEPS_UNCHECKED
        while done < (limit := min(int(1.3 * best_sweep + 2 / min(rate * n_steps, 0.2)), most)):
            seeds = self.rng.integers(2**63, size=min(1 + done // 4, _SWEEPS_PER_CHECK)).tolist()
            loss = sum(parallel_map(advance, self.bags, n_threads)[watched])
            done = done + len(seeds)
            report(phase, min(done, limit), limit, "")
            size = abs(loss_of.magnitude(loss / total, (first - loss) / total))
            margin = max(tolerance * max(n_steps / 4, 1) * size, loss_of.tolerance)
            if loss < least - margin * total or not self.folds:
                least, best_sweep, best = loss, done, [bag.tables.copy() for bag in self.bags]
        for bag, tables in zip(self.bags, best, strict=True):
            bag.set_tables(self.grids, tables)
        self.n_sweeps += best_sweep
        return best_sweep

    def _named_pairs(self, wanted: Pairs) -> Pairs:
        """Return all the pairs of curves of these pairs of columns."""
        columns = self.data.feature_map.column_of_feature[self.data.bins.feature]
        by_pair = (np.argwhere(np.outer(columns == a, columns == b)).tolist() for a, b in wanted)
        return [(a, b) for own in by_pair for a, b in own if self._share_an_output(a, b)]

    def _share_an_output(self, a: int, b: int) -> bool:
        return bool((self.data.eligible[:, a] & self.data.eligible[:, b]).any())

    def _best_pairs(self, taken: Pairs) -> Pairs:
        """Rank the other pairs of curves by what they explain of the held-out errors."""
        gradients = np.zeros_like(self.bags[0].validation[0].gradients)
        for bag in self.bags[_CHOOSING]:
            bag.validation_loss()
            gradients[:, bag.held_out] = bag.validation[0].gradients[:, bag.held_out]
        rows = np.flatnonzero(np.any(self.folds[_CHOOSING], axis=0))
        curves, unit = self._centred()[0][-1][: len(self.curves)], self.data.scaling.scale
        ranked = rank_pairs(
            self.curves, np.array([x.variance(unit) for x in curves]), gradients, rows
        )
        return [pair for pair in ranked if pair not in taken and self._share_an_output(*pair)]

    def _correct_quantiles(self) -> None:
        """Move a quantile's baseline to where held-out rows put it. Fitting draws it inward."""
        loss, targets = self.bags[0].losses[0], self.data.targets
        if self.folds and loss.metric == "quantile":
            scores = sum(bag.scores * bag.held_out for bag in self.bags)
            weights = [x * np.any(self.folds, axis=0) for x in targets.output_weights]
            shift = loss.best_constant(
                (targets.values - scores).astype(np.float32), weights, self.data.shard
            )
            for bag in self.bags:
                bag.constant += shift

    def _centred(self) -> tuple[list[list[Term]], F64]:
        """Return the terms and the baseline of each bag, and lastly those of the bags' mean."""
        centre, scale = self.data.scaling[:2]
        tables = scale * np.array([bag.tables.T for bag in self.bags])
        weights = self.train.relative_weights().astype(np.float64)
        by_bag, baselines = centred_terms(self.axes, self.grids, tables, weights)
        constants = np.array([bag.constant for bag in self.bags])
        return by_bag, baselines + centre + scale * np.vstack([constants, constants.mean(axis=0)])

    def _as_model(self, terms: list[Term], baseline: F64) -> Model[HardTrees]:
        feature_map, n_rows = self.data.feature_map, len(self.train)
        n_levels, unit = feature_map.feature_levels, self.data.scaling.scale
        parts = [term.as_tree(n_levels, n_rows, unit) for term in terms]
        trees = TreeEnsemble.joined([*parts, TreeEnsemble.of_leaf(n_levels, baseline, n_rows)])
        output = Output(self.target, self.bags[0].losses[0].link, offset=self.task.offset)
        return Model(self.task.schema, feature_map, HardTrees(trees), output)
