"""Fit or recalibrate Auto: cross-fit its members, weigh and refit them, and model the residuals."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from weald.distributions.bounded import BoundedMixture
from weald.distributions.coverage import coverage, log_scores, randomised_ranks
from weald.distributions.mixture import Mixture
from weald.models.blend import Blend, BlendNoise, blend_output
from weald.models.model import Model
from weald.models.noise.base import MAX_JOINT_OUTPUTS
from weald.models.noise.residual_model import Centring
from weald.models.noise.residuals import Inputs, ResidualNoise
from weald.models.spread import Spread
from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.progress import ProgressFn
from weald.runtime.streams import stream
from weald.runtime.threads import cancellable_map
from weald.tables.examples import Examples, intervals_of
from weald.tables.hashing import checksum
from weald.tables.holdout.user_folds import Fold
from weald.tables.targets.support import Support
from weald.training import held_out
from weald.training.auto import blending
from weald.training.auto.history import History, IntervalChecks
from weald.training.auto.learners import LEARNERS, Boosting
from weald.training.auto.learners.base import Baseline, Learner, Split
from weald.training.auto.settings import FOLDS_STREAM, Task
from weald.training.boosting.defaults import LARGE_TABLE
from weald.training.calibration.latent import Latent, has_atoms
from weald.training.calibration.probabilities import fit_inverse_temperature
from weald.training.calibration.residuals import Residuals, fit_residual_noise, important_features
from weald.training.calibration.settings import Calibration
from weald.training.features.screening import screen

_SMALL_TABLE = 1500
_CHECKED_VALUES = 2000
_FIRST_ROWS = 2500  # Held-out rows that suffice to choose settings, and to drop a member.
_LEAST_WEIGHT = 0.02  # A member with less is not worth refitting, or predicting with.
_RESIDUAL_TREES = 8
_FEWEST_STACKED, _MANY_STACKED, _SMALL_ERROR = 200, 5000, 0.1


def make_folds(task: Task, train: Examples, n_folds: int | None) -> list[Fold]:
    """Return all of so many folds or, for None, as many as the effort and the table call for."""
    n_rows, effort, enough = len(train), task.effort, math.inf
    if n_folds is None:
        # A classifier's few weights need fewer rows than a noise model does.
        n_folds, enough = (
            effort.n_folds,
            effort.enough_rows / max(min(len(task.target.codes), 4), 1),
        )
        if n_rows > _SMALL_TABLE:
            n_folds = min(max(n_folds // 2, 3, n_rows // effort.enough_rows), 50)
    masks = train.holdout.folds(n_folds, stream(task.seed, FOLDS_STREAM))
    n_needed = 1 + np.searchsorted(np.cumsum([held.sum() for held in masks]), 0.9 * enough)
    return list(map(Fold.of, masks[:n_needed]))


class AutoFit:
    """One fit of Auto. The `validation` rows, if there are any, take the place of the folds."""

    def __init__(
        self,
        task: Task,
        train: Examples,
        folds: list[Fold],
        validation: Examples | None,
        report: ProgressFn,
    ) -> None:
        self.task, self.train, self.report = task, train, report
        known = task.target.known(train.y) | task.target.is_censored
        folds = [fold for fold in folds if known[fold.train].any(axis=0).all()]
        folds = sorted(folds, key=lambda fold: -len(fold.train))
        size = held_out.sample_size(train.y, 1 / max(len(folds), 1))
        if validation is None:
            self.splits = [Split(train.take(x.train), train.take(x.held)) for x in folds]
            self.source, scored = train, [x.held for x in folds]
        else:
            self.splits = [Split(train, validation)]
            self.source, scored = validation, [np.arange(len(validation))]
        self.scored = [held_out.shuffled_sample(rows, size) for rows in scored]  # Rows of `source`.
        self.learners = {x.name: x for x in (cls(task) for cls in LEARNERS) if x.suits_task}
        self.output = replace(blend_output(task.target), offset=task.offset)
        self.spreads: dict[str, list[Spread]] = {}  # Each member's, for the folds fitted so far.
        self.known: dict[int, F64x2] = {}  # Each fold's values of the booster's `features`.
        self.final: dict[str, Model] = {}
        self.skips_refit = validation is not None
        self._further_folds = itertools.count(len(self.splits))

    def run(self, may_skip_refit: bool) -> tuple[Model[Blend], History]:
        """Return the blend. On a large table, a single small fold's models `may_skip_refit`."""
        task, splits = self.task, self.splits
        self.skips_refit |= (
            may_skip_refit and len(splits) == 1 and len(splits[0].train) > LARGE_TABLE
        )
        self.learners[Boosting.name].tune(splits, None, self.report)
        self.features = important_features(self._final(Boosting.name))
        if not splits:
            names = [Boosting.name, *self._tune_others([], None)]
            weights = dict.fromkeys(names, 1 / len(names))
            return self._blend(weights), self._history(names, weights)

        spreads, rows, output = self._race(), np.concatenate(self.scored), self.output
        tested, weights = self.source.take(rows), self._weigh(spreads, len(splits))
        model, checks = self._blend(weights), IntervalChecks.none(task.target.n_outputs)
        sums = model.member.combine([spreads[name].mean for name in weights])
        predictions = output.transform(output.raw(sums, tested.table))
        if task.calibrate and not task.target.classifies:
            spread = Spread.blended([spreads[name] for name in weights], model.member.weights)
            residuals = Residuals(
                np.concatenate([self.known[k] for k in range(len(splits))]),
                spread.through(output, tested.table),
                tested.y,
                held_out.weights_of(tested),
                held_out.groups_of(self.source)[rows],
                tested.bounds,
            ).poststratified(task.target)
            settings = Calibration(n_trained=task.n_rows, n_threads=task.n_threads, seed=task.seed)
            model = _with_noise(model, self.features, residuals, settings, not task.is_constrained)
            checks = _check_intervals(model, residuals, task.n_threads)

        history = self._history(list(self.spreads), weights)._replace(
            scores=np.array(list(map(self._score, self.spreads))),
            score=blending.held_out_score(predictions, task.target, tested),
        )
        if self.source is not self.train:
            return model, history
        return model, history._replace(
            rows=np.flatnonzero(self.train.row_mask)[rows],
            predictions=predictions,
            checksum=checksum(tested.y),
            checks=checks,
        )

    def fit_like(self, model: Model[Blend], rows: Examples) -> Model[Blend]:
        """Return the blend with its members fitted to other rows, as for one more fold."""
        fold, n_threads = next(self._further_folds), self.task.n_threads
        members = {
            name: self.learners[name].fit_member(rows, fold, n_threads, self.report)
            for name in model.member.members
        }
        blend = replace(model.member, members=members)
        return replace(model, feature_map=members[Boosting.name].feature_map, member=blend)

    def _race(self) -> dict[str, Spread]:
        """Cross-fit the members, and return the held-out spreads of those that finish.

        On a large table, one that earns no weight on the first folds is fitted to no others.
        """
        n_folds = len(self.splits)
        n_first = min(
            1 + int(np.searchsorted(np.cumsum(list(map(len, self.scored))), _FIRST_ROWS)), n_folds
        )
        self._cross_fit([Boosting.name], n_folds)
        booster, task = self.learners[Boosting.name], self.task
        assert isinstance(booster, Boosting)
        rows, predictions = self._predictions(Boosting.name)
        found = rows, predictions, self._final(Boosting.name).importances(), task.is_free
        generated = (
            ()
            if task.target.is_censored
            else screen(task.schema, task.target, *found, task.effort.breadth)
        )
        baseline = Baseline(booster.settings, self._score(Boosting.name), generated)
        names = [Boosting.name, *self._tune_others(self.splits[:n_first], baseline)]
        self._cross_fit(names, n_first)
        if n_first < n_folds:
            names = list(
                self._weigh({x: Spread.joined(self.spreads[x][:n_first]) for x in names}, n_first)
            )
            self._cross_fit(names, n_folds)
        return {name: Spread.joined(self.spreads[name]) for name in names}

    def _tune_others(self, splits: list[Split], baseline: Baseline | None) -> list[str]:
        others = (x for x in self.learners.values() if x.name != Boosting.name)
        return [x.name for x in others if x.tune(splits, baseline, self.report)]

    def _cross_fit(self, names: list[str], n_folds: int) -> None:
        """Extend these members' `spreads` to so many folds. The fits run side by side."""
        jobs = [(k, x) for x in names for k in range(len(self.spreads.setdefault(x, [])), n_folds)]
        n_threads, done = self.task.n_threads, itertools.count(1)
        side_by_side = min(n_threads, n_folds if self.task.n_rows > LARGE_TABLE else len(jobs) or 1)

        def fit_fold(job: tuple[int, str], report: ProgressFn) -> Spread:
            k, name = job
            learner, train = self.learners[name], self.splits[k].train
            if self.skips_refit and name in self.final:
                model = self.final[name]
            else:
                model = learner.fit_member(train, k, n_threads // side_by_side, report)
                if self.skips_refit:
                    self.final[name] = model = learner.finish(model, train)
            tested = model.feature_map.encode(self.source.table.take(self.scored[k]))
            if name == Boosting.name:
                self.known[k] = tested.columns(self.features)
            self.report("Cross-fitting", next(done), len(jobs), "")
            return model.spread(tested)

        for (_, name), spread in zip(
            jobs, cancellable_map(fit_fold, jobs, side_by_side), strict=True
        ):
            self.spreads[name].append(spread)

    def _rows(self, n_folds: int) -> Examples:
        return self.source.take(np.concatenate(self.scored[:n_folds]))

    def _predictions(self, name: str) -> tuple[Examples, F64x2]:
        """Return the held-out rows of the folds that a member has, and its predictions."""
        rows, sums = self._rows(len(self.spreads[name])), [x.mean for x in self.spreads[name]]
        return rows, blending.predict_unblended(np.concatenate(sums), self.output, rows)

    def _score(self, name: str) -> float:
        rows, predictions = self._predictions(name)
        return blending.held_out_score(predictions, self.task.target, rows)

    def _weigh(self, spreads: dict[str, Spread], n_folds: int) -> dict[str, float]:
        """Return the weights of the members that are worth keeping, given so many folds' spreads.

        Of the forests, only the one whose leaves make the best distribution stays.
        """
        task, rows = self.task, self._rows(n_folds)
        forests = [name for name, spread in spreads.items() if spread.leaves.size]
        if len(forests) > 1 and not task.target.classifies:
            best = min(forests, key=lambda x: blending.leaves_crps(spreads[x].leaves, rows))
            spreads = {
                name: x for name, x in spreads.items() if name == best or name not in forests
            }

        def fit(names: Iterable[str]) -> F64:
            sums = [spreads[name].mean for name in names]
            return blending.fit_weights(sums, self.output, rows, task.n_rows)

        def stays(learner: Learner) -> bool:
            return learner.is_required or (learner.serves_later and task.time is not None)

        is_useful = (weights := fit(spreads)) > _LEAST_WEIGHT * weights.sum()
        kept = [
            x
            for x, useful in zip(spreads, is_useful, strict=True)
            if useful or stays(self.learners[x])
        ]
        if not (weights := fit(kept)).any() or not task.calibrate:
            weights = (weights + 1e-3) / (weights + 1e-3).sum()
        return dict(zip(kept, weights.tolist(), strict=True))

    def _final(self, name: str) -> Model:
        """Return the member as the blend will hold it, fitting it if need be."""

        def report(phase: str, done: int, total: int | None, remark: str) -> None:
            self.report(f"Fitting {name.replace('_', ' ')}", done, total, remark)

        if name not in self.final:
            fold, train = (0, self.splits[0].train) if self.skips_refit else (None, self.train)
            model = self.learners[name].fit_member(train, fold, self.task.n_threads, report)
            self.final[name] = self.learners[name].finish(model, train)
        return self.final[name]

    def _blend(self, weights: dict[str, float]) -> Model[Blend]:
        members = {name: self._final(name) for name in weights}
        blend = Blend(members, tuple(weights.values()), self.task.target.classifies)
        return Model(self.task.schema, members[Boosting.name].feature_map, blend, self.output)

    def _history(self, names: list[str], weights: dict[str, float]) -> History:
        """Return the history of a fit that tried these members, and held out no rows."""
        each = np.array([weights.get(name, 0.0) for name in names])
        return History(
            names=names,
            scores=np.full(len(each), np.nan),
            weights=each / each.sum(),
            score=np.nan,
            n_rows=len(self.train.row_mask),
            rows=np.empty(0, np.int64),
            predictions=np.empty((0, self.task.target.n_columns)),
            checksum=0,
            checks=IntervalChecks.none(self.task.target.n_outputs),
            seed=self.task.seed,
        )


def recalibrate(
    model: Model[Blend], rows: Examples, settings: Calibration, may_stack: bool
) -> Model[Blend]:
    """Refit the residual model, or the sum of a classifier's weights, to rows that are new."""
    if not model.target.classifies:
        features = important_features(model)
        part = held_out.HeldOut.sampled(model, rows)
        residuals = Residuals.of([part], [model.spread(part.features)], features)
        return _with_noise(model, features, residuals, settings, may_stack)
    fractions = np.array(model.member.weights) / sum(model.member.weights)
    part = held_out.HeldOut.of(model, rows)
    blend = replace(model.member, weights=tuple(fractions.tolist()))
    logits, offsets = (
        blend.predict(part.features, settings.n_threads),
        blending.offset_logits(model.output, rows),
    )
    total = fit_inverse_temperature(logits, *held_out.joined([part]), settings.n_trained, offsets)
    return replace(model, member=replace(blend, weights=tuple((total * fractions).tolist())))


def _with_noise(
    model: Model[Blend], features: I64, residuals: Residuals, settings: Calibration, may_stack: bool
) -> Model[Blend]:
    """Give the blend a noise model and, where its mean can gain from one, a residual model to add.

    One residual model serves for both, unless the noise is on a latent scale. It is added only if
    the blend `may_stack`, which a constrained one may not.
    """
    target, blend = model.target, replace(model.member, residual_model=None)
    if target.n_outputs > MAX_JOINT_OUTPUTS:
        return model

    def fit(latent: Latent, centring: Centring) -> ResidualNoise:
        options = settings, _RESIDUAL_TREES, centring
        return fit_residual_noise(model, features, residuals, latent, *options)

    support = target.real_support
    latent = residuals.to_latent(support, settings.seed)
    may_stack &= model.output.offset is None and _is_worth_stacking(residuals, latent)
    may_stack &= not (target.is_censored or has_atoms(support, residuals.y))
    noise = stack = fit(latent, Centring.NONE if may_stack else Centring.SHIFT)
    if may_stack and not latent.is_plain:
        stack = fit(
            residuals.to_latent(Support.real(target.n_outputs), settings.seed), Centring.NONE
        )
    blend = replace(blend, residual_model=stack.residual_model if may_stack else None)
    is_shared = may_stack and latent.is_plain
    noise = BlendNoise(weights=blend.weights, is_shared=is_shared, **vars(noise))
    return replace(model, member=blend, noise=noise)


def _is_worth_stacking(residuals: Residuals, latent: Latent) -> bool:
    """Few rows' residuals are mostly noise. So are a skewed target's, unless they are small."""
    if not _FEWEST_STACKED <= len(residuals.y) < _MANY_STACKED:
        return len(residuals.y) >= _MANY_STACKED
    means = residuals.spread.mean
    errors, changes = (
        np.nan_to_num(np.abs(x)).mean(0) for x in (residuals.values, means - np.median(means, 0))
    )
    return latent.is_plain or bool((errors < _SMALL_ERROR * changes).all())


def _check_intervals(model: Model, residuals: Residuals, n_threads: int) -> IntervalChecks:
    (n_rows, d), noise, support = residuals.y.shape, model.noise, model.target.real_support
    if not isinstance(noise, BlendNoise):
        return IntervalChecks.none(d)
    places = np.arange(0, n_rows, n_rows * d * d // _CHECKED_VALUES + 1)
    some = residuals.take(places)
    parts = noise.components(Inputs(some.known, noise.to_latent(some.spread, support)))
    dist = BoundedMixture.around(Mixture.of(parts, noise.scale, n_threads), support, noise.warp)
    lower, upper = (np.ascontiguousarray(x).reshape(-1, d) for x in dist.interval(0.9))
    low, high = intervals_of(some.y, some.bounds)
    covered = coverage(randomised_ranks(dist, low, high, stream(0)))
    log_score = log_scores(dist, low, high, some.weights) if model.target.is_censored else None
    return IntervalChecks(places, lower, upper, covered, log_score)
