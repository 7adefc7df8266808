"""A whole fit: try the members on folds, weigh them, fit them to all rows, and learn the noise."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from weald.distributions.coverage import coverage
from weald.distributions.mixture import Mixture
from weald.models.links import Link
from weald.models.model import Model
from weald.models.noise.error_features import ErrorFeatures, MemberPrediction
from weald.models.noise.residuals import ResidualNoise
from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.progress import ProgressFn
from weald.runtime.streams import stream
from weald.runtime.threads import cancellable_map
from weald.tables.examples import Examples
from weald.tables.hashing import checksum
from weald.tables.holdout.user_folds import Fold
from weald.training import residuals
from weald.training.auto import blending
from weald.training.auto.history import Checks, History
from weald.training.auto.members import Boosting, ExtraTrees, Member, SoftForest
from weald.training.auto.settings import FOLDS_STREAM, Task
from weald.training.boosting.defaults import LARGE_TABLE
from weald.training.pooling import fit_sharpness

_SMALL_TABLE = 1500
_RACE_ROWS, _MOST_RACE_FOLDS = 1000, 6
_CHECKED_VALUES = 2000
_LEAST_SHARE = 0.02  # A member with less is not worth fitting again, or asking.


class Trial(NamedTuple):
    """What the members of one fold said of its held-out rows."""

    rows: I64
    known: F64x2
    opinions: list[MemberPrediction]


def own_folds(task: Task, train: Examples, n_folds: int | None) -> list[Fold]:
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


class Fit:
    def __init__(self, task: Task, train: Examples, folds: list[Fold], report: ProgressFn) -> None:
        self.task, self.train, self.report = task, train, report
        self.folds = sorted(folds, key=lambda fold: -len(fold.train))
        self.boosting = Boosting(task)
        self.members: list[Member] = [self.boosting, ExtraTrees(task)]
        if SoftForest.suits(task):
            self.members.append(SoftForest(task))
        self.final: dict[str, Model] = {}
        self.reuses = False

    def run(self, may_skip_refit: bool) -> tuple[Model, History]:
        """On a large table, the models of a single small fold `may_skip_refit`."""
        task, train, folds = self.task, self.train, self.folds
        self._choose_boosting()
        self.reuses = may_skip_refit and len(folds) == 1 and len(folds[0].train) > LARGE_TABLE
        booster = self._final(self.boosting)
        features = residuals.telling_features(booster)
        if not folds:
            shares = np.full(len(self.members), 1 / len(self.members))
            return self._blend(list(range(len(shares))), shares), self._history(shares)

        trials = self._cross_fit(features)
        rows = np.concatenate([trial.rows for trial in trials])
        y, counts = train.y[rows], residuals.weights_of(train)[rows]
        opinions = [
            MemberPrediction(*map(np.concatenate, zip(*by_fold, strict=True)))
            for by_fold in zip(*(trial.opinions for trial in trials), strict=True)
        ]
        means = [opinion.mean for opinion in opinions]
        kept = self._worth_keeping(blending.fit_weights(means, y, counts, len(train)))
        weights = blending.fit_weights([means[m] for m in kept], y, counts, len(train))
        if not weights.any() or not task.calibrate:
            weights = (weights + 1e-3) / (weights + 1e-3).sum()
        model, checks = self._blend(kept, weights), Checks.none(task.target.n_outputs)
        if task.calibrate and not task.target.classifies:
            known = np.concatenate([trial.known for trial in trials])
            clues = ErrorFeatures.weigh([opinions[m] for m in kept], model.weights)
            errors = residuals.Errors(known, clues, y, counts, residuals.groups_of(train)[rows])
            model = residuals.with_noise(model, features, errors, True, task.seed, task.n_threads)
            if isinstance(model.noise, ResidualNoise):
                checks = _check(model.noise, errors, task.n_threads)

        answers = model.finish(model.blend([means[m] for m in kept]))
        return model, self._history(np.bincount(kept, weights, len(means)))._replace(
            scores=np.array([blending.score(mean, y, counts) for mean in means]),
            score=blending.score(answers, y, counts),
            rows=np.flatnonzero(train.row_mask)[rows],
            answers=answers,
            checksum=checksum(y),
            checks=checks,
        )

    def _choose_boosting(self) -> None:
        if not self.folds:
            return self.boosting.assume(len(self.train))
        n_folds = min(math.ceil(_RACE_ROWS / len(self.folds[0].held)), _MOST_RACE_FOLDS)
        splits = [(self.train.take(x.train), self.train.take(x.held)) for x in self.folds[:n_folds]]
        return self.boosting.choose(splits, self.report)

    def _cross_fit(self, features: I64) -> list[Trial]:
        """Folds run side by side. Of their models, only what they say is kept."""
        n_threads, n_folds = self.task.n_threads, len(self.folds)
        done = itertools.count(1)
        jobs = [(member, k) for k in range(n_folds) for member in self.members]
        side_by_side = min(n_threads, n_folds)
        rows = [residuals.enough_rows(x.held, self.train, 1 / n_folds) for x in self.folds]

        def attempt(
            job: tuple[Member, int], listen: ProgressFn
        ) -> tuple[MemberPrediction, F64x2 | None]:
            member, k = job
            train = self.train.take(self.folds[k].train)
            model = member.fit(train, k, n_threads // side_by_side, listen)
            if self.reuses:
                self.final[member.name] = model
            read = model.feature_map.encode(self.train.table.take(rows[k]))
            self.report("Cross-fitting", next(done), len(jobs), "")
            return MemberPrediction.of(model, read), read.columns(
                features
            ) if member is self.boosting else None

        found = cancellable_map(attempt, jobs, side_by_side)
        n = len(self.members)
        by_fold = [found[start : start + n] for start in range(0, len(jobs), n)]
        return [
            Trial(held, np.asarray(each[0][1]), [opinion for opinion, _ in each])
            for held, each in zip(rows, by_fold, strict=True)
        ]

    def _worth_keeping(self, weights: F64) -> list[int]:
        """The booster lends its encoder in any case, and a regressor's extra trees their leaves."""
        n_needed = 1 if self.task.target.classifies else 2
        return [
            m for m, w in enumerate(weights) if m < n_needed or w > _LEAST_SHARE * weights.sum()
        ]

    def _final(self, member: Member) -> Model:
        def report(phase: str, done: int, total: int | None, remark: str) -> None:
            self.report(f"Fitting {member.name.replace('_', ' ')}", done, total, remark)

        if member.name not in self.final:
            fold = 0 if self.reuses else None
            train = self.train.take(self.folds[0].train) if self.reuses else self.train
            self.final[member.name] = member.fit(train, fold, self.task.n_threads, report)
        return self.final[member.name]

    def _blend(self, kept: list[int], weights: F64) -> Model:
        task, parts = self.task, tuple(self._final(self.members[m]) for m in kept)
        link = Link.SOFTMAX if task.target.classifies else Link.IDENTITY
        feature_map, factors = parts[0].feature_map, tuple(weights.tolist())
        return Model(task.schema, task.target, feature_map, parts, factors, link)

    def _history(self, weights: F64) -> History:
        """Return that of a fit with no held-out rows."""
        return History(
            names=[member.name for member in self.members],
            scores=np.full(len(weights), np.nan),
            shares=weights / weights.sum(),
            score=np.nan,
            n_rows=len(self.train.row_mask),
            rows=np.empty(0, np.int64),
            answers=np.empty((0, self.task.target.n_columns)),
            checksum=0,
            checks=Checks.none(self.task.target.n_outputs),
            seed=self.task.seed,
        )


def _check(noise: ResidualNoise, errors: residuals.Errors, n_threads: int) -> Checks:
    n_rows, d = errors.y.shape
    places = np.arange(0, n_rows, n_rows * d * d // _CHECKED_VALUES + 1)
    some = errors.take(places)
    dist = Mixture.of(noise.mixtures(some.known, some.clues), noise.scale, n_threads)
    found = dist.cdf(some.y), *dist.interval(0.9)
    ranks, lower, upper = (np.ascontiguousarray(x).reshape(-1, d) for x in found)
    return Checks(places, lower, upper, coverage(ranks))


def recalibrate(model: Model, rows: Examples, seed: int, n_threads: int) -> Model:
    """Refit the noise, or the temperature, to rows that the model never saw."""
    if not model.target.classifies:
        return residuals.recalibrate(model, rows, seed, n_threads)
    shares = np.array(model.weights) / sum(model.weights)
    model = replace(model, weights=tuple(shares.tolist()))
    scores = model.sum(model.feature_map.encode(rows.table), n_threads)
    weights, groups = residuals.weights_of(rows), residuals.groups_of(rows)
    sharpness = fit_sharpness(scores, rows.y, weights, groups, model.n_training_rows)
    return replace(model, weights=tuple((sharpness * shares).tolist()))
