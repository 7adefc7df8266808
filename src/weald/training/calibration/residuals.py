"""Fit a `ResidualModel` to a booster's or a blend's residuals on held-out rows."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy

from weald.distributions.bounded import BoundedMixture
from weald.distributions.mixture import Mixture
from weald.distributions.warp import Warp
from weald.models.model import Model
from weald.models.noise.base import MAX_JOINT_OUTPUTS
from weald.models.noise.residual_model import Centring, NoiseScale, ResidualModel
from weald.models.noise.residuals import Inputs, ResidualNoise
from weald.models.soft.ensemble import SoftEnsemble
from weald.models.spread import Spread
from weald.runtime.arrays import F64, I64, F64x2, F64x3, Maskx2
from weald.runtime.streams import stream
from weald.tables.examples import Examples, intervals_of
from weald.tables.features.embedding import Embedding
from weald.tables.features.feature_map import MAX_SET_LEVELS
from weald.tables.holdout.plan import HoldOutPlan
from weald.tables.holdout.user_folds import Fold
from weald.tables.table import Table
from weald.tables.targets.support import Support
from weald.tables.targets.target import LEAST_ATOM, Target
from weald.training.calibration.latent import Latent, has_atoms, to_latent
from weald.training.calibration.settings import Calibration
from weald.training.calibration.spread import extrapolation_of_trees
from weald.training.calibration.tails import match_mean
from weald.training.held_out import HeldOut, design_effect, effective_counts, is_skewed, joined
from weald.training.soft.dataset import Dataset
from weald.training.soft.forest_trainer import ForestTrainer
from weald.training.soft.settings import HOLD_OUT_STREAM, Plan, Settings

_MOST_FEATURES = 16
_N_TREES = 4
_INTERVAL_WORTH = 0.25  # Of an exact value, for the size of the trees.
_WIDEST_TAIL = 20  # In widths of the middle 98% of the errors.
_LEAF_WEIGHT_DEVIATION = 0.1  # Of the prior, for a quantile forest.
_HELD_TAIL = 5  # Rows at either end of an offset's range.
_MATCHED_ROWS = 1000
_TESTED_ROWS = 750  # In each half, for the weight of averaged trees' leaves.


class Residuals(NamedTuple):
    """Held-out rows, with the predictions of models that never saw them."""

    known: F64x2  # The values of their `important_features`.
    spread: Spread
    y: F64x2
    weights: F64
    groups: I64
    bounds: F64x3 | None = None

    @classmethod
    def of(cls, held_out: list[HeldOut], spreads: list[Spread], features: I64) -> "Residuals":
        known = np.concatenate([x.features.columns(features) for x in held_out])
        bounds = np.concatenate([np.stack(intervals_of(x.y, x.bounds), 2) for x in held_out])
        return cls(known, Spread.joined(spreads), *joined(held_out), bounds)

    @property
    def values(self) -> F64x2:
        return self.y - self.spread.mean

    def take(self, rows: I64) -> "Residuals":
        spread = Spread(*(part[rows] for part in self.spread))
        others = (None if x is None else x[rows] for x in self[2:])
        return Residuals(self.known[rows], spread, *others)  # type: ignore[arg-type]

    def poststratified(self, target: Target) -> "Residuals":
        """Reweigh the rows so that as many are at a bound as in all of training.

        A few hundred held-out rows give the chance of a rare claim far less precisely.
        """
        wanted, at_bound = target.fraction_at_bounds, target.real_support.is_at_bound(self.y)[:, 0]
        if wanted is None or target.n_outputs > 1 or not LEAST_ATOM <= at_bound.mean() < 1:
            return self
        factors = np.where(at_bound, wanted / at_bound.mean(), (1 - wanted) / (1 - at_bound.mean()))
        return self._replace(weights=self.weights * factors.clip(0.25, 4))

    def to_latent(self, support: Support, seed: int) -> Latent:
        low, high = intervals_of(self.y, self.bounds)
        return to_latent(self.spread.mean, low, high, self.weights, support, seed)


def add_residual_noise(
    model: Model, held_out: list[HeldOut], spreads: list[Spread], settings: Calibration
) -> Model[Any]:
    """Return the model with the noise that these rows show, unless it has too many outputs.

    `spreads` are the held-out predictions for each set of rows.
    """
    if model.target.n_outputs > MAX_JOINT_OUTPUTS:
        return model
    features = important_features(model)
    residuals = Residuals.of(held_out, spreads, features).poststratified(model.target)
    latent = residuals.to_latent(model.target.real_support, settings.seed)
    options = settings, _N_TREES, Centring.SHIFT
    return replace(model, noise=fit_residual_noise(model, features, residuals, latent, *options))


def important_features(model: Model) -> I64:
    """Return the features of the model's most important columns."""
    importances, feature_map = model.importances(), model.feature_map
    columns = np.argsort(-importances, kind="stable")[
        : min(_MOST_FEATURES, (importances > 0).sum())
    ]
    usable = feature_map.feature_levels <= MAX_SET_LEVELS
    return np.flatnonzero(usable & np.isin(feature_map.column_of_feature, columns))


def fit_residual_noise(
    model: Model,
    features: I64,
    residuals: Residuals,
    latent: Latent,
    settings: Calibration,
    n_trees: int,
    centring: Centring,
) -> ResidualNoise:
    """Fit the noise on the latent scale. A heavy tail overrides `centring`.

    A latent mixture that is warped, or that runs on beyond a bound, is not centred.
    """
    observed, support, warp = residuals, model.target.real_support, latent.warp
    if latent.centre is not None:
        residuals = residuals._replace(
            spread=latent.centre.of_spread(observed.spread, support, warp)
        )
    residuals = residuals._replace(y=latent.y, bounds=latent.bounds)
    plan = Plan(n_trees=n_trees, seed=settings.seed, n_threads=settings.n_threads)
    fitted, n_rows = _fit_residual_model(model, features, residuals, plan)
    if latent.centre is not None or not settings.aims_at_mean:
        centring = Centring.NONE
    elif _has_unsure_mean(residuals, n_rows):
        centring = Centring.TILT
    plan, typical = replace(plan, n_trees=_N_TREES), support.clip(observed.spread.mean)
    leaf_weight = _choose_leaf_weight(model, features, residuals, observed.y, warp, plan)
    typical = warp.forward(typical) if warp else typical
    noise = ResidualNoise(
        residual_model=replace(fitted, centring=centring, leaf_weight=leaf_weight),
        scale=fitted.scale,
        warp=warp,
        centre=latent.centre,
        extrapolation=extrapolation_of_trees(model, typical, fitted.scale),
        n_held_out=n_rows,
    )
    if latent.centre is None or not settings.aims_at_mean:
        return noise
    return _with_predicted_mean(noise, model.target, observed)


def _with_predicted_mean(noise: ResidualNoise, target: Target, rows: Residuals) -> ResidualNoise:
    """If the residuals are skewed, make the tail such that the mean is the mean prediction."""
    counts, support = effective_counts(rows.weights), target.real_support
    if target.is_censored or np.isnan(rows.y).any() or not is_skewed(rows.values, counts):
        return noise
    some = rows.take(places := np.arange(0, len(counts), len(counts) // _MATCHED_ROWS + 1))
    wanted = np.average(support.clip(some.spread.mean), axis=0, weights=counts[places])
    if target.fraction_at_bounds is None:  # The rows are new, and may have drifted.
        wanted += np.average(rows.values, axis=0, weights=counts)
    return match_mean(noise, Inputs(some.known, some.spread), counts[places], wanted, support)


def _fit_residual_model(
    model: Model, features: I64, residuals: Residuals, plan: Plan
) -> tuple[ResidualModel, int]:
    """Also return the effective number of rows."""
    spread, values = residuals.spread, residuals.values
    levels = model.feature_map.feature_levels[features]
    weights = effective_counts(residuals.weights) / design_effect(values, residuals.groups)
    scale, is_new_level = _fit_scale(spread, np.abs(values), weights), residuals.known == levels
    inputs = scale.forest_inputs(
        np.where(is_new_level & (levels > 0), np.nan, residuals.known), spread
    )
    sizes, bounds = scale.sizes(spread), residuals.bounds
    draws = _clip_tails(values / sizes)
    if bounds is not None:  # An interval moves with its stand-in.
        bounds = draws[..., None] + (bounds - residuals.y[..., None]) / sizes[..., None]
    rows, target = (
        Examples(Table(inputs), draws, weights, bounds=bounds),
        Target(None, len(scale.unit), None),
    )
    data = Dataset(np.pad(levels, (0, inputs.shape[1] - len(levels))), target, rows, plan.seed)
    data.embedding = _with_held_offsets(data, inputs, spread.offsets.shape[2])
    is_exact = 1.0 if bounds is None else np.mean(bounds[..., 0] == bounds[..., 1])
    n_rows = weights.sum() * (is_exact + _INTERVAL_WORTH * (1 - is_exact))
    forest = _fit_forest(data, spread.offsets.shape[2], n_rows, plan)
    fitted = ResidualModel(
        features=features,
        noise_scale=scale,
        forest=forest,
        variance=(np.hypot(*data.scaler) / forest.scale) ** 2,
        outlier_weight=1 / (weights.sum() + 1) + 0.001,
        outlier_width=np.full(len(scale.unit), 3.0),
        n_trees=spread.leaves.shape[2],
    )
    return fitted, round(weights.sum())


def _clip_tails(errors: F64x2) -> F64x2:
    """Move in the errors that lie so far beyond the middle 98% that they would flatten the rest."""
    if len(errors) < 20:
        return errors
    tail = math.ceil(len(errors) / 100)
    first, last = np.sort(errors, axis=0)[[tail, -1 - tail]]
    margin = np.where(first < last, _WIDEST_TAIL * (last - first), np.inf)
    return np.asarray(errors.clip(first - margin, last + margin))


def _has_unsure_mean(residuals: Residuals, n_rows: int) -> bool:
    """Tell whether a long tail carries the residuals' mean, and the predictions are unbiased.

    The forest's likelihood then says little about its mean, which is less sure than the prediction.
    """
    values, weights = residuals.values, effective_counts(residuals.weights)
    values = values / np.maximum(np.abs(values).max(axis=0), 1e-300)
    mean = np.average(values, axis=0, weights=weights)
    is_biased = n_rows * mean**2 > 9 * np.average((values - mean) ** 2, axis=0, weights=weights)
    return is_skewed(values, weights) and not is_biased.any()


def _choose_leaf_weight(
    model: Model, features: I64, residuals: Residuals, y: F64x2, warp: Warp | None, plan: Plan
) -> float:
    """Minimise the CRPS, a parabola in the weight, of each half under the other half's model.

    `y` has the targets as they were observed. With a mass at a bound the leaves are a quantile
    forest's, so the weight is drawn toward a half, by as much as it is unsure. Otherwise it is cut,
    since half the rows make a poorer model than all, and a small one is dropped.
    """
    n_rows, support, tried = len(y), model.target.real_support, np.array([0.0, 0.45, 0.9])
    is_quantile_forest = has_atoms(support, y)
    if not residuals.spread.leaves.size or n_rows < (40 if is_quantile_forest else 200):
        return 0.0
    holdout, scores = HoldOutPlan.of_groups(n_rows, residuals.groups), []
    for train, test in map(Fold.of, holdout.folds(2, stream(plan.seed, HOLD_OUT_STREAM))):
        fitted, _ = _fit_residual_model(model, features, residuals.take(train), plan)
        rows = test[:: len(test) * model.target.n_outputs // _TESTED_ROWS + 1]
        some, by_weight = residuals.take(rows), []
        for weight in tried.tolist():
            parts = replace(fitted, leaf_weight=weight).mixtures(some.known, some.spread)
            latent = Mixture.of(parts, fitted.scale, plan.n_threads)
            crps = BoundedMixture.around(latent, support, warp).crps(y[rows]).reshape(len(rows), -1)
            by_weight.append(np.nansum(crps / fitted.noise_scale.unit, axis=1))
        scores.append(effective_counts(some.weights) * by_weight)
    if not scores:
        return 0.0
    curvatures, slopes, levels = np.polyfit(tried, np.concatenate(scores, axis=1), 2)
    if (curvature := curvatures.sum()) <= 1e-6 * levels.sum():
        return 0.0
    best = float(-slopes.sum() / 2 / curvature)
    if is_quantile_forest:
        variance = np.sum((slopes / 2 + best * curvatures) ** 2) / curvature**2
        best += (0.5 - best) * variance / (variance + _LEAF_WEIGHT_DEVIATION**2)
        return round(float(np.clip(best, 0, 0.9)), 1)
    return round(0.75 * min(best, 1.0), 1) if best > 0.25 else 0.0


def _fit_scale(spread: Spread, errors: F64x2, weights: F64) -> NoiseScale:
    """Fit each output's powers by the likelihood of Laplace errors, with a prior at 0."""
    capped = np.minimum(errors, np.quantile(errors, 0.99, axis=0))
    candidates = capped.mean(axis=0), errors.max(axis=0), 1e-6 * np.abs(spread.mean).max(axis=0)
    unit = np.select([x > 1e-300 for x in candidates], candidates, 1.0)
    scale = NoiseScale(unit, np.zeros(len(unit)), np.zeros(spread.deviations.shape[1:]))
    logs = scale.log_deviations(spread)
    for k in range(len(unit) if logs.size else 0):
        centre = logs[:, k].mean(axis=0)
        sizes = np.minimum(errors[:, k] / unit[k], 100.0)
        scale.powers[k] = _fit_powers(logs[:, k] - centre, sizes, weights).round(2)
        scale.intercept[k] = -scale.powers[k] @ centre
    return scale


def _fit_powers(logs: F64x2, errors: F64, weights: F64) -> F64:
    terms = np.c_[np.ones(len(logs)), logs]

    def loss(numbers: F64) -> tuple[float, F64]:
        log_sizes = (terms * numbers).sum(axis=1)
        ratios = errors * np.exp(-log_sizes)
        value = (weights * (log_sizes + ratios)).sum() + numbers @ numbers
        slopes = (terms * (weights * (1 - ratios))[:, None]).sum(axis=0) + 2 * numbers
        return value / weights.sum(), slopes / weights.sum()

    bounds = [(-30, 30)] + [(0, 1)] * logs.shape[1]
    return np.asarray(scipy.optimize.minimize(loss, 0 * terms[0], jac=True, bounds=bounds).x[1:])


def _fit_forest(data: Dataset, n_offsets: int, n_rows: float, plan: Plan) -> SoftEnsemble:
    """Fit the soft forest. The fewer the rows, the shallower and smoother its trees are.

    A leaf has slopes only on its own output's offsets, so that it can follow one of them.
    """
    size = int(np.searchsorted([150, 1000, 5000], n_rows))
    n_epochs = math.ceil((200, 600, 600, 1500)[size] / math.ceil(len(data.targets) / 256))
    settings = Settings(
        depth=1 + size,
        leaf_type="affine" if n_offsets else "constant",
        n_epochs=n_epochs,
        learning_rate=0.03,
        gamma_max=2.0,
        gamma_step=2 / n_epochs,
        weight_decay=(3 + 2000 / n_rows) * len(data.targets) / n_rows,
        whiten=False,
        min_deviation=min(max(20 / n_rows, 0.02), 0.7),
    )
    training = ForestTrainer(data, settings, plan)
    if n_offsets:
        training.allow_slopes(_own_offsets(data, n_offsets))
    training.run(lambda done: None)
    return training.ensemble()


def _with_held_offsets(data: Dataset, inputs: F64x2, n_offsets: int) -> Embedding:
    """Return the embedding with the offsets held to the range of nearly all held-out rows'.

    A training row's can be far larger, as full trees return its target, and slopes would run wild.
    """
    embedding = data.embedding
    if not n_offsets:
        return embedding
    is_offset = _own_offsets(data, n_offsets).any(axis=0)
    tail = min(_HELD_TAIL, len(inputs) // 20)
    ends = np.sort(inputs[:, embedding.feature], axis=0)[[tail, -1 - tail]]
    fences = embedding.low, embedding.high
    low, high = np.where(is_offset, (ends / embedding.unit).clip(*fences), fences)
    return replace(embedding, low=low, high=high)


def _own_offsets(data: Dataset, n_offsets: int) -> Maskx2:
    """Mark each output's offsets among the inputs, (d, n_inputs). They are the last features."""
    d = data.target.n_outputs
    first = len(data.embedding.n_levels) - d * n_offsets
    return np.asarray((data.embedding.feature - first) // n_offsets == np.arange(d)[:, None])
