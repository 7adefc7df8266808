"""Fit or recalibrate Auto: cross-fit its members, weigh and refit them, and model the residuals."""

import itertools
import math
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
from weald.runtime.arrays import I64, F64x2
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
from weald.training.auto.settings import FOLDS_STREAM, Task
from weald.training.boosting.defaults import LARGE_TABLE
from weald.training.calibration.latent import Latent, has_atoms
from weald.training.calibration.probabilities import fit_inverse_temperature
from weald.training.calibration.residuals import Residuals, fit_residual_noise, important_features
from weald.training.calibration.settings import Calibration

_SMALL_TABLE = 1500
_CHECKED_VALUES = 2000
_LEAST_WEIGHT = 0.02  # A member with less is not worth refitting, or predicting with.
_RESIDUAL_TREES = 8


def make_folds(task: Task, train: Examples, n_folds: int | None) -> list[Fold]:
    """Return all of so many folds or, for None, as many as the effort and the table call for."""
    n_rows, effort, enough = len(train), task.effort, math.inf
    if n_folds is None:
        # A classifier's few weights need fewer rows than a noise model does.
        n_folds, enough = effort.n_folds, effort.enough_rows / (4 if task.target.classifies else 1)
        if n_rows > _SMALL_TABLE:
            n_folds = min(max(n_folds // 2, 3, n_rows // effort.enough_rows), 50)
    masks = train.holdout.folds(n_folds, stream(task.seed, FOLDS_STREAM))
    n_needed = 1 + np.searchsorted(np.cumsum([held.sum() for held in masks]), 0.9 * enough)
    return list(map(Fold.of, masks[:n_needed]))


class AutoFit:
    def __init__(self, task: Task, train: Examples, folds: list[Fold], report: ProgressFn) -> None:
        self.task, self.train, self.report = task, train, report
        known = task.target.known(train.y) | task.target.is_censored
        folds = [fold for fold in folds if known[fold.train].any(axis=0).all()]
        self.folds = sorted(folds, key=lambda fold: -len(fold.train))
        self.learners = {x.name: x for x in (cls(task) for cls in LEARNERS) if x.suits_task}
        self.output = replace(blend_output(task.target), offset=task.offset)
        self.final: dict[str, Model] = {}
        self.skips_refit = False

    def run(self, may_skip_refit: bool) -> tuple[Model[Blend], History]:
        """Return the blend. On a large table, a single small fold's models `may_skip_refit`."""
        task, train, folds = self.task, self.train, self.folds
        for learner in self.learners.values():
            learner.tune(train, folds, self.report)
        self.skips_refit = may_skip_refit and len(folds) == 1 and len(folds[0].train) > LARGE_TABLE
        features = important_features(self._final(Boosting.name))
        if not folds:
            weights = dict.fromkeys(self.learners, 1 / len(self.learners))
            return self._blend(weights), self._history(weights)

        rows, known, spreads = self._cross_fit(features)
        tested, output = train.take(rows), self.output
        counts, groups = held_out.weights_of(tested), held_out.groups_of(train)[rows]
        sums = {name: spread.mean for name, spread in spreads.items()}
        weights = self._weigh(spreads, tested)
        model, checks = self._blend(weights), IntervalChecks.none(task.target.n_outputs)
        predictions = output.transform(
            output.raw(model.member.combine([sums[x] for x in weights]), tested.table)
        )
        if task.calibrate and not task.target.classifies:
            spread = Spread.blended([spreads[name] for name in weights], model.member.weights)
            spread = spread.through(output, tested.table)
            residuals = Residuals(
                known, spread, tested.y, counts, groups, tested.bounds
            ).poststratified(task.target)
            settings = Calibration(n_trained=len(train), n_threads=task.n_threads, seed=task.seed)
            model = _with_noise(model, features, residuals, settings)
            checks = _check_intervals(model, residuals, task.n_threads)

        each = (blending.predict_unblended(mean, output, tested) for mean in sums.values())
        return model, self._history(weights)._replace(
            scores=np.array([blending.held_out_score(x, task.target, tested) for x in each]),
            score=blending.held_out_score(predictions, task.target, tested),
            rows=np.flatnonzero(train.row_mask)[rows],
            predictions=predictions,
            checksum=checksum(tested.y),
            checks=checks,
        )

    def fit_like(self, model: Model[Blend], rows: Examples) -> Model[Blend]:
        """Return the blend with its members fitted to other rows, as for one more fold."""
        fold, n_threads = len(self.folds), self.task.n_threads
        members = {
            name: self.learners[name].fit_member(rows, fold, n_threads, self.report)
            for name in model.member.members
        }
        blend = replace(model.member, members=members)
        return replace(model, feature_map=members[Boosting.name].feature_map, member=blend)

    def _cross_fit(self, features: I64) -> tuple[I64, F64x2, dict[str, Spread]]:
        """Return held-out rows, their values of the booster's `features`, and each member's spread.

        Folds run side by side, and their models are not kept.
        """
        n_threads, n_folds, done = self.task.n_threads, len(self.folds), itertools.count(1)
        jobs = list(itertools.product(range(n_folds), self.learners))
        side_by_side, size = (
            min(n_threads, n_folds),
            held_out.sample_size(self.train.y, 1 / n_folds),
        )
        rows = [held_out.shuffled_sample(fold.held, size) for fold in self.folds]
        known: dict[int, F64x2] = {}

        def fit_fold(job: tuple[int, str], report: ProgressFn) -> Spread:
            k, name = job
            train = self.train.take(self.folds[k].train)
            model = self.learners[name].fit_member(train, k, n_threads // side_by_side, report)
            if self.skips_refit:
                self.final[name] = model
            tested = model.feature_map.encode(self.train.table.take(rows[k]))
            if name == Boosting.name:
                known[k] = tested.columns(features)
            self.report("Cross-fitting", next(done), len(jobs), "")
            return model.spread(tested)

        found = dict(zip(jobs, cancellable_map(fit_fold, jobs, side_by_side), strict=True))
        spreads = {x: Spread.joined([found[k, x] for k in range(n_folds)]) for x in self.learners}
        return np.concatenate(rows), np.concatenate([known[k] for k in range(n_folds)]), spreads

    def _weigh(self, spreads: dict[str, Spread], rows: Examples) -> dict[str, float]:
        """Return the weights of the members that are worth keeping.

        Of the forests, only the one whose leaves make the best distribution stays.
        """
        forests = [name for name, spread in spreads.items() if spread.leaves.size]
        if len(forests) > 1 and not self.task.target.classifies:
            forests.remove(
                min(forests, key=lambda x: blending.leaves_crps(spreads[x].leaves, rows))
            )
            spreads = {name: x for name, x in spreads.items() if name not in forests}
        means = {name: spread.mean for name, spread in spreads.items()}
        weights = blending.fit_weights(list(means.values()), self.output, rows, len(self.train))
        kept = [
            name
            for name, weight in zip(means, weights, strict=True)
            if self.learners[name].is_required
            or self.task.time is not None
            or weight > _LEAST_WEIGHT * weights.sum()
        ]
        weights = blending.fit_weights(
            [means[name] for name in kept], self.output, rows, len(self.train)
        )
        if not weights.any() or not self.task.calibrate:
            weights = (weights + 1e-3) / (weights + 1e-3).sum()
        return dict(zip(kept, weights.tolist(), strict=True))

    def _final(self, name: str) -> Model:
        """Return the member as the blend will hold it, fitting it if need be."""

        def report(phase: str, done: int, total: int | None, remark: str) -> None:
            self.report(f"Fitting {name.replace('_', ' ')}", done, total, remark)

        if name not in self.final:
            fold = 0 if self.skips_refit else None
            train = self.train.take(self.folds[0].train) if self.skips_refit else self.train
            self.final[name] = self.learners[name].fit_member(
                train, fold, self.task.n_threads, report
            )
        return self.final[name]

    def _blend(self, weights: dict[str, float]) -> Model[Blend]:
        schema, target, members = (
            self.task.schema,
            self.task.target,
            {x: self._final(x) for x in weights},
        )
        blend = Blend(members, tuple(weights.values()), target.classifies)
        return Model(schema, members[Boosting.name].feature_map, blend, self.output)

    def _history(self, weights: dict[str, float]) -> History:
        """Return the history of a fit with no held-out rows."""
        each = np.array([weights.get(name, 0.0) for name in self.learners])
        return History(
            names=list(self.learners),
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


def recalibrate(model: Model[Blend], rows: Examples, settings: Calibration) -> Model[Blend]:
    """Refit the residual model, or the sum of a classifier's weights, to rows that are new."""
    if not model.target.classifies:
        features = important_features(model)
        part = held_out.HeldOut.sampled(model, rows)
        residuals = Residuals.of([part], [model.spread(part.features)], features)
        return _with_noise(model, features, residuals, settings)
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
    model: Model[Blend], features: I64, residuals: Residuals, settings: Calibration
) -> Model[Blend]:
    """Give the blend a noise model and, where its mean can gain from one, a residual model to add.

    One residual model serves for both, unless the noise is on a latent scale.
    """
    target, blend = model.target, replace(model.member, residual_model=None)
    if target.n_outputs > MAX_JOINT_OUTPUTS:
        return model

    def fit(latent: Latent) -> ResidualNoise:
        options = settings, _RESIDUAL_TREES, Centring.NONE
        return fit_residual_noise(model, features, residuals, latent, *options)

    noise = fit(latent := residuals.to_latent(target.real_support, settings.seed))
    is_shared = latent.is_plain and model.output.offset is None
    if is_shared:
        blend = replace(blend, residual_model=noise.residual_model)
    elif not (
        model.output.offset or target.is_censored or has_atoms(target.real_support, residuals.y)
    ):
        plain = residuals.to_latent(Support.real(target.n_outputs), settings.seed)
        blend = replace(blend, residual_model=fit(plain).residual_model)
    noise = BlendNoise(weights=blend.weights, is_shared=is_shared, **vars(noise))
    return replace(model, member=blend, noise=noise)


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
