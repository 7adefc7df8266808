"""Fitting a noise model to the errors that a booster or a blend made on held-out rows."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from weald.distributions.mixture import Mixture
from weald.models.model import Model
from weald.models.noise.error_features import ErrorFeatures
from weald.models.noise.extrapolation import growth_of_trees
from weald.models.noise.leaves import MAX_JOINT_OUTPUTS
from weald.models.noise.residuals import Centring, NoiseScale, ResidualNoise
from weald.models.soft.ensemble import SoftEnsemble
from weald.runtime.arrays import F64, I64, F64x2, Maskx2
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.features.feature_map import MAX_SET_LEVELS
from weald.tables.holdout.plan import HoldOutPlan
from weald.tables.holdout.user_folds import Fold
from weald.tables.table import Table
from weald.training.calibrating import as_counts, is_skewed, redundancy
from weald.training.soft.dataset import Dataset
from weald.training.soft.forest_trainer import ForestTrainer
from weald.training.soft.settings import HOLD_OUT_STREAM, SAMPLE_STREAM, Plan, Settings

_MOST_FEATURES = 16
_MOST_VALUES = 50_000
_WIDEST_TAIL = 20  # In widths of the middle 98% of the errors.
_JUDGED_ROWS = 750  # In each half, for the share of the extra trees' leaves.


class Errors(NamedTuple):
    """Held-out rows, as a model that never saw them met them."""

    known: F64x2  # Their `telling_features`.
    clues: ErrorFeatures
    y: F64x2
    weights: F64
    groups: I64

    @classmethod
    def of(cls, model: Model, rows: Examples, features: I64) -> "Errors":
        read = model.feature_map.encode(rows.table)
        known, clues = read.columns(features), ErrorFeatures.of(model, read)
        return cls(known, clues, rows.y, weights_of(rows), groups_of(rows))

    def take(self, rows: I64) -> "Errors":
        clues = ErrorFeatures(*(part[rows] for part in self.clues))
        return Errors(self.known[rows], clues, self.y[rows], self.weights[rows], self.groups[rows])

    @classmethod
    def joined(cls, parts: "list[Errors]") -> "Errors":
        known, clues, *others = zip(*parts, strict=True)
        joined = ErrorFeatures(*map(np.concatenate, zip(*clues, strict=True)))
        return cls(np.concatenate(known), joined, *map(np.concatenate, others))


def weights_of(rows: Examples) -> F64:
    return np.ones(len(rows)) if rows.weights is None else rows.weights


def groups_of(rows: Examples) -> I64:
    """Without groups, each row of the user's table is one."""
    if rows.groups is not None:
        return rows.groups
    return np.arange(len(rows)) if rows.table.rows is None else rows.table.rows


def enough(rows: Examples, share: float = 1.0) -> Examples:
    """Like `enough_rows`, among all of these, wherever they are."""
    n_rows, rng = rows.shard.n_rows, stream(0, SAMPLE_STREAM)
    return rows.gather(np.sort(rng.choice(n_rows, min(n_rows, _most(rows, share)), replace=False)))


def enough_rows(rows: I64, of: Examples, share: float) -> I64:
    """Return as many of the rows as are worth fitting a calibration to, or a share of that."""
    return np.sort(stream(0, SAMPLE_STREAM).permutation(rows)[: _most(of, share)])


def _most(rows: Examples, share: float) -> int:
    return max(int(share * _MOST_VALUES) // math.prod(rows.y.shape[1:]), 200)


def telling_features(model: Model) -> I64:
    """Return the features of the model's most important columns."""
    importances, feature_map = model.importances(), model.feature_map
    columns = np.argsort(-importances, kind="stable")[
        : min(_MOST_FEATURES, (importances > 0).sum())
    ]
    usable = feature_map.feature_levels <= MAX_SET_LEVELS
    return np.flatnonzero(usable & np.isin(feature_map.column_of_feature, columns))


def with_noise(
    model: Model, features: I64, errors: Errors, aims_at_mean: bool, seed: int, n_threads: int
) -> Model:
    """Return the model with the noise that these errors show, unless it has too many outputs."""
    if model.target.n_outputs > MAX_JOINT_OUTPUTS:
        return model
    plan = Plan(n_trees=8 if model.parts else 4, seed=seed, n_threads=n_threads)
    noise = _fit_noise(model, features, errors, plan)
    growth = growth_of_trees(model, errors.clues.answers, noise.scale)
    leaf_share = _leaf_share(model, features, errors, replace(plan, n_trees=4))
    if aims_at_mean and _has_unsure_mean(errors, noise.evidence):
        noise = replace(noise, centring=Centring.TILT)
    elif aims_at_mean and not model.parts:  # A blend's mean may follow its noise.
        noise = replace(noise, centring=Centring.SHIFT)
    return replace(model, noise=replace(noise, growth=growth, leaf_share=leaf_share))


def recalibrate(model: Model, rows: Examples, seed: int, n_threads: int) -> Model:
    """Fit a blend's noise anew, to rows that the model never saw."""
    features = telling_features(model)
    errors = Errors.of(model, enough(rows), features)
    return with_noise(model, features, errors, True, seed, n_threads)


def _fit_noise(model: Model, features: I64, errors: Errors, plan: Plan) -> ResidualNoise:
    clues, misses = errors.clues, errors.y - errors.clues.answers
    weights = as_counts(errors.weights) / redundancy(misses, errors.groups)
    levels = model.feature_map.feature_levels[features]
    gauge, is_new_level = _fit_gauge(clues, np.abs(misses), weights), errors.known == levels
    inputs = gauge.inputs(np.where(is_new_level & (levels > 0), np.nan, errors.known), clues)
    rows = Examples(Table(inputs), _clip_tails(misses / gauge.sizes(clues)), weights)
    data = Dataset(
        np.pad(levels, (0, inputs.shape[1] - len(levels))), model.target, rows, plan.seed
    )
    forest = _fit_forest(data, clues.pulls.shape[2], weights.sum(), plan)
    return ResidualNoise(
        features=features,
        gauge=gauge,
        forest=forest,
        variance=(np.hypot(*data.scaler) / forest.scale) ** 2,
        stray=1 / (weights.sum() + 1) + 0.001,
        leaf_share=0.0,
        centring=Centring.NONE,
        growth=None,
        evidence=round(weights.sum()),
    )


def _clip_tails(errors: F64x2) -> F64x2:
    """Move in the errors that lie so far beyond the middle 98% that they would flatten the rest."""
    if len(errors) < 20:
        return errors
    tail = math.ceil(len(errors) / 100)
    first, last = np.sort(errors, axis=0)[[tail, -1 - tail]]
    margin = np.where(first < last, _WIDEST_TAIL * (last - first), np.inf)
    return np.asarray(errors.clip(first - margin, last + margin))


def _has_unsure_mean(errors: Errors, n_rows: int) -> bool:
    """Tell whether a long tail carries the errors' mean, and the answers are right on average.

    The forest's likelihood then says little about its mean, which is far less sure than the answer.
    """
    misses, weights = errors.y - errors.clues.answers, as_counts(errors.weights)
    misses = misses / np.maximum(np.abs(misses).max(axis=0), 1e-300)
    mean = np.average(misses, axis=0, weights=weights)
    is_biased = n_rows * mean**2 > 9 * np.average((misses - mean) ** 2, axis=0, weights=weights)
    return is_skewed(misses, weights) and not is_biased.any()


def _leaf_share(model: Model, features: I64, errors: Errors, plan: Plan) -> float:
    """Choose it by the CRPS, a parabola in the share, of each half under the other half's noise.

    Half the rows make a poorer noise model than all, so the share is cut, and a small one dropped.
    """
    n_rows, shares = len(errors.y), np.array([0.0, 0.45, 0.9])
    if not errors.clues.leaves.size or n_rows < 200:
        return 0.0
    holdout, scores = HoldOutPlan.of_groups(n_rows, errors.groups), np.zeros(len(shares))
    for taught, judged in map(Fold.of, holdout.folds(2, stream(plan.seed, HOLD_OUT_STREAM))):
        noise = _fit_noise(model, features, errors.take(taught), plan)
        some = errors.take(judged[:: len(judged) * model.target.n_outputs // _JUDGED_ROWS + 1])
        for k, share in enumerate(shares.tolist()):
            parts = replace(noise, leaf_share=share).mixtures(some.known, some.clues)
            crps = Mixture.of(parts, noise.scale, plan.n_threads).crps(some.y) / noise.gauge.unit
            scores[k] += np.average(crps, axis=0, weights=as_counts(some.weights)).sum()
    curvature, slope, _ = np.polyfit(shares, scores, 2)
    best = -slope / 2 / curvature if curvature > 1e-6 * scores[0] else 0.0
    return round(0.75 * min(float(best), 1.0), 1) if best > 0.25 else 0.0


def _fit_gauge(clues: ErrorFeatures, misses: F64x2, weights: F64) -> NoiseScale:
    """Fit each output's powers by the likelihood of Laplace errors, with a pull toward 0."""
    capped = np.minimum(misses, np.quantile(misses, 0.99, axis=0))
    candidates = capped.mean(axis=0), misses.max(axis=0), 1e-6 * np.abs(clues.answers).max(axis=0)
    unit = np.select([x > 1e-300 for x in candidates], candidates, 1.0)
    gauge = NoiseScale(unit, np.zeros(len(unit)), np.zeros(clues.spreads.shape[1:]))
    logs = gauge.log_spreads(clues)
    for k in range(len(unit) if logs.size else 0):
        centre = logs[:, k].mean(axis=0)
        sizes = np.minimum(misses[:, k] / unit[k], 100.0)
        gauge.powers[k] = _fit_powers(logs[:, k] - centre, sizes, weights).round(2)
        gauge.intercept[k] = -gauge.powers[k] @ centre
    return gauge


def _fit_powers(logs: F64x2, misses: F64, weights: F64) -> F64:
    terms = np.c_[np.ones(len(logs)), logs]

    def loss(numbers: F64) -> tuple[float, F64]:
        log_sizes = (terms * numbers).sum(axis=1)
        ratios = misses * np.exp(-log_sizes)
        value = (weights * (log_sizes + ratios)).sum() + numbers @ numbers
        slopes = (terms * (weights * (1 - ratios))[:, None]).sum(axis=0) + 2 * numbers
        return value / weights.sum(), slopes / weights.sum()

    bounds = [(-30, 30)] + [(0, 1)] * logs.shape[1]
    return np.asarray(scipy.optimize.minimize(loss, 0 * terms[0], jac=True, bounds=bounds).x[1:])


def _fit_forest(data: Dataset, n_pulls: int, n_rows: float, plan: Plan) -> SoftEnsemble:
    """The fewer the rows, the shallower and smoother the trees, and the wider their leaves.

    A leaf has slopes only on its own output's pulls, so that it can follow one of them.
    """
    size = int(np.searchsorted([150, 1000, 5000], n_rows))
    n_epochs = math.ceil((200, 600, 600, 1500)[size] / math.ceil(len(data.targets) / 256))
    settings = Settings(
        depth=1 + size,
        leaf_type="affine" if n_pulls else "constant",
        n_epochs=n_epochs,
        learning_rate=0.03,
        gamma_max=2.0,
        gamma_step=2 / n_epochs,
        weight_decay=(3 + 2000 / n_rows) * len(data.targets) / n_rows,
        whiten=False,
        min_deviation=min(max(20 / n_rows, 0.02), 0.7),
    )
    training = ForestTrainer(data, settings, plan)
    if n_pulls:
        training.allow_slopes(_own_pulls(data, n_pulls))
    training.run(lambda done: None)
    return training.ensemble()


def _own_pulls(data: Dataset, n_pulls: int) -> Maskx2:
    """Mark them among the inputs, (d, n_inputs). They are the last of the features."""
    d = data.target.n_outputs
    first = len(data.embedding.n_levels) - d * n_pulls
    return np.asarray((data.embedding.feature - first) // n_pulls == np.arange(d)[:, None])
