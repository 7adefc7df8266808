"""The goals of `inverse_design`: read the user's target, and score points against it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np

from weald.design.new_levels import NewLevels
from weald.design.requirements import Label, Range
from weald.distributions.arguments import find_outputs, read_values
from weald.distributions.mixture import Mixture
from weald.models import uncertainty
from weald.models.model import Model, has_member
from weald.models.noise.soft import SoftNoise
from weald.models.output import Link
from weald.models.soft.member import SoftTrees
from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.runtime.state import require
from weald.runtime.threads import blocks, parallel_map
from weald.tables.features.feature_map import Features
from weald.tables.names import quote_list
from weald.tables.reading.columns import error_context
from weald.tables.table import Table
from weald.tables.targets.censoring import closed_intervals
from weald.tables.targets.target import Target

_BLOCK_VALUES = 2**14
_COVERAGE, _DRAWS = 0.9, 1000  # A value is reached within the highest-density region of this mass.
_CDF_TOLERANCE = 0.1  # With a cost, the CDF at a wanted value must be this near one half.
_TINY = 1e-300


class GoalScores(NamedTuple):
    """How well each of some points meets a goal.

    Attributes:
        log_likelihood: the log density of the wanted values, plus the log probabilities.
        shortfall: how far the log probabilities fall below those required; 0 if none does.
        offset: how far the predictions are from the wanted values or classes; 0 if near enough.
    """

    log_likelihood: F64
    shortfall: F64
    offset: F64


@dataclass(frozen=True)
class Goal(ABC):
    """What a model should predict at the points that a search finds."""

    model: Model[Any]
    n_threads: int
    new_levels: NewLevels | None = field(default=None, kw_only=True)

    @property
    def is_smooth(self) -> bool:
        """Whether the model is one of soft trees, whose likelihood is smooth and has a gradient."""
        return has_member(self.model, SoftTrees)

    @property
    def has_gradient(self) -> bool:
        """Whether `score` is available and is the whole objective, so gradient ascent will do."""
        return self.is_smooth and not (self.model.schema.cycles or self.model.output.horizon)

    def score(self, points: F64x2) -> tuple[F64, F64x2]:
        """Return each point's log-likelihood of the goal, and its derivatives by the columns."""
        features, soft = self._features(points), self.model.member.soft
        parts = blocks(len(points), max(_BLOCK_VALUES // (soft.n_leaves * soft.leaves.shape[2]), 1))
        found = parallel_map(lambda rows: self._score(features.block(rows)), parts, self.n_threads)
        values, gradient = map(np.concatenate, zip(*found, strict=True))
        return values, gradient[:, : points.shape[1]]

    def predict(self, points: F64x2) -> F64x2:
        return self.model.predict(self._table(points), self.n_threads)

    @abstractmethod
    def evaluate(self, points: F64x2) -> GoalScores:
        """Return how well each point meets the goal."""

    @abstractmethod
    def describe(self, points: F64x2, level: float) -> Iterator[tuple[str, Array]]:
        """Yield what the model predicts at the points, as named columns."""

    @abstractmethod
    def shortfalls(self, point: F64) -> Iterator[str]:
        """Yield a phrase for each part of the goal that the point does not meet."""

    @abstractmethod
    def _score(self, block: F64x2) -> tuple[F64, F64x2]:
        """Like `score`, for a block of features, on this thread."""

    def _features(self, points: F64x2) -> Features:
        return self.model.feature_map.encode(self._table(points))

    def _table(self, points: F64x2) -> Table:
        return self.new_levels.table(points) if self.new_levels else Table(points)

    def _probability_columns(
        self, outputs: Any, probabilities: F64x2
    ) -> Iterator[tuple[str, Array]]:
        """Yield a column of probabilities for each of several outputs, and then their minimum."""
        if len(outputs) > 1:
            for k, column in zip(outputs, probabilities.T, strict=True):
                yield f"probability_{self.model.target.labels[k]}", column
        if len(outputs):
            yield "probability", probabilities.min(axis=1)


@dataclass(frozen=True)
class RegressionGoal(Goal):
    """A regressor's goal: the `outputs` should have the `values`, and others lie in `ranges`."""

    outputs: I64
    values: F64
    ranges: dict[int, Range]

    @property
    def has_gradient(self) -> bool:
        """Its gradient is of the latent density, which is the likelihood only at plain values."""
        noise, output = self.model.noise, self.model.output
        is_plain = isinstance(noise, SoftNoise) and (noise.warp is None or noise.warp.is_identity)
        is_plain &= output.link is Link.IDENTITY and output.offset is None
        is_whole = output.target.real_support.is_integer[self.outputs].any()
        is_plain &= super().has_gradient
        return is_plain and not (self.ranges or is_whole or self._at_bounds(self.values).any())

    def predict(self, points: F64x2) -> F64x2:
        return self.model.target.real_support.clip(super().predict(points))

    def evaluate(self, points: F64x2) -> GoalScores:
        scores = GoalScores(*np.zeros((3, len(points))))
        if not (self.ranges or len(self.outputs)):
            return scores
        dist = self._distribution(self.model, points).computed()
        if len(self.outputs):
            marginal, values = dist.marginal(self.outputs), np.tile(self.values, (len(points), 1))
            offsets = _distance_from_median(marginal, values) - _CDF_TOLERANCE
            scores.log_likelihood[:] = marginal.logpdf(values)
            scores.offset[:] = np.maximum(offsets, 0).sum(axis=1)
        for k, wanted in self.ranges.items():
            logs = _log_probability(dist.marginal([k]), wanted)
            scores.log_likelihood[:] += logs
            scores.shortfall[:] += np.maximum(np.log(wanted.probability) - logs, 0)
        return scores

    def describe(self, points: F64x2, level: float) -> Iterator[tuple[str, Array]]:
        if self.model.noise is None:
            for name, column in zip(self.model.target.labels, self.predict(points).T, strict=True):
                yield f"mean_{name}", column
            return
        dist = self._distribution(self.model, points).computed()
        found = dist.mean(), *dist.interval(level)
        for k, name in enumerate(self.model.target.labels):
            for kind, values in zip(("mean", "lower", "upper"), found, strict=True):
                yield f"{kind}_{name}", values.reshape(len(points), -1)[:, k]
        probabilities = [
            probability_of(dist.marginal([k]), x.low, x.high) for k, x in self.ranges.items()
        ]
        yield from self._probability_columns(list(self.ranges), np.array(probabilities).T)

    def shortfalls(self, point: F64) -> Iterator[str]:
        labels = self.model.target.labels
        for k, wanted in self.ranges.items():
            dist = self._distribution(self.model, point[None]).marginal([k])
            (found,) = probability_of(dist, wanted.low, wanted.high)
            if found < wanted.probability * (1 - 1e-12):
                yield (
                    f"the best inputs found give {labels[k]} {wanted} a probability of "
                    f"{found:.3g}, not {wanted.probability:g}"
                )
        if len(self.outputs) and (means := self._means_if_unlikely(point)) is not None:
            pairs = zip(self.outputs, self.values, means, strict=True)
            yield "under the best inputs found it is unlikely, with " + " and ".join(
                f"a mean {labels[k]} of {mean:.6g} for the wanted {value:.6g}"
                for k, value, mean in pairs
            )

    def _means_if_unlikely(self, point: F64) -> Array | None:
        """Return the predicted means if the wanted values are unlikely at the point, else None.

        The spread that grows away from the training rows is left out: far enough out, it would
        cover any value.
        """
        model = replace(self.model, summary=None)
        dist = self._distribution(model, point[None]).marginal(self.outputs).computed()
        outcomes = np.vstack([self.values, dist.sample(_DRAWS, 0).reshape(_DRAWS, -1)])
        wanted, *drawn = dist[np.zeros(len(outcomes), int)].logpdf(outcomes)
        distance = _distance_from_median(dist, self.values[None]).max()
        is_likely = wanted >= np.quantile(drawn, 1 - _COVERAGE)
        if self._at_bounds(outcomes).any():  # A mass cannot be compared with a density.
            is_likely &= distance <= _COVERAGE / 2
        # Between spikes the density is no guide.
        is_likely |= len(self.outputs) == 1 and distance <= 0.25 and not self.is_smooth
        return None if is_likely else dist.mean().ravel()

    def _at_bounds(self, values: Array) -> Array:
        """Mark the values of the `outputs` that are atoms among fractional numbers."""
        support = self.model.target.real_support.take(self.outputs)
        return np.asarray(
            ((values == support.low) | (values == support.high)) & ~support.is_integer
        )

    def _score(self, block: F64x2) -> tuple[F64, F64x2]:
        model, noise = self.model, cast(SoftNoise, self.model.noise)
        return noise.log_density(model.member, model.summary, block, self.outputs, self.values)

    def _distribution(self, model: Model, points: F64x2) -> Mixture:
        return uncertainty.distribution(model, self._features(points), self.n_threads)


@dataclass(frozen=True)
class ClassificationGoal(Goal):
    """A classifier's goal: each of the `outputs` should have the class in `codes`.

    That class should have its required probability or, if it has none, be the likeliest.
    """

    outputs: I64
    codes: I64
    probabilities: F64  # 0 where none was asked for.

    @property
    def has_gradient(self) -> bool:
        return super().has_gradient and not self.probabilities.any()

    def evaluate(self, points: F64x2) -> GoalScores:
        wanted, best = (np.log(x + _TINY) for x in self._probabilities(points))
        shortfalls = np.maximum(np.log(self.probabilities + _TINY) - wanted, 0)
        offsets = (best - wanted) * (self.probabilities == 0)
        return GoalScores(wanted.sum(axis=1), shortfalls.sum(axis=1), offsets.sum(axis=1))

    def describe(self, points: F64x2, level: float) -> Iterator[tuple[str, Array]]:
        return self._probability_columns(self.outputs, self._probabilities(points)[0])

    def shortfalls(self, point: F64) -> Iterator[str]:
        target = self.model.target
        by_output = target.split_columns(self.predict(point[None])[0])
        for k, code, required in zip(self.outputs, self.codes, self.probabilities, strict=True):
            probabilities, labels = by_output[k], list(target.outputs[k].codes)
            if probabilities[code] < (required or probabilities.max()):
                found = f"{labels[code]!r} a probability of {probabilities[code]:.3g}"
                likeliest = labels[probabilities.argmax()]
                instead = f"not {required:g}" if required else f"and {likeliest!r} more"
                yield f"the best inputs found give {found}, {instead}"

    def _score(self, block: F64x2) -> tuple[F64, F64x2]:
        code, tempering = int(self.codes[0]), self.model.output.tempering
        soft: SoftTrees = self.model.member
        return soft.log_probability(block, code, tempering)

    def _probabilities(self, points: F64x2) -> tuple[F64x2, F64x2]:
        """Return the wanted and the likeliest classes' probabilities, (n_points, n_outputs)."""
        by_output = self.model.target.split_columns(self.predict(points))
        wanted = [by_output[k][:, code] for k, code in zip(self.outputs, self.codes, strict=True)]
        best = [by_output[k].max(axis=1) for k in self.outputs]
        shape = len(wanted), len(points)
        return np.reshape(wanted, shape).T, np.reshape(best, shape).T


def read_goal(model: Model, wanted: Any, n_threads: int) -> Goal:
    """Return the goal for the user's `target`: a dict by output, an entry for each, or None."""
    target, outputs = model.target, np.arange(model.target.n_outputs)
    with error_context("target"):
        if wanted is None:
            outputs, wanted = outputs[:0], []
        elif hasattr(wanted, "items"):
            by_output = dict(wanted.items())
            outputs = find_outputs(list(by_output), target.n_outputs, target.names)
            require(len(outputs), "it names no output; give at least one, or pass None")
            wanted = list(by_output.values())
        is_list = isinstance(wanted, list) or np.ndim(wanted) == 1
        wanted = list(wanted) if is_list else [wanted]
        require(
            len(wanted) == len(outputs),
            f"the model has {len(outputs)} output(s): give a value for each, or a dict of some",
        )
        if target.classifies:
            return _read_classes(model, outputs, wanted, n_threads)
        require(not any(isinstance(x, Label) for x in wanted), "in_class is for a classifier")
        is_pair = any(isinstance(x, tuple | list) and len(x) == 2 for x in wanted)
        require(not is_pair, "for a range, give weald.between(low, high)")
    ranges = {int(k): x for k, x in zip(outputs, wanted, strict=True) if isinstance(x, Range)}
    plain = [x for x in wanted if not isinstance(x, Range)]
    values = np.array([read_values(value, 1, 1, None, "target").item() for value in plain])
    require(np.isfinite(values).all(), "target must be finite; a dict can leave an output free.")
    has_value = ~np.isin(outputs, list(ranges))
    for k, value in zip(outputs[has_value], values, strict=True):
        _require_possible(target, k, value, value, f"{value:.15g}")
    for k, each in ranges.items():
        _require_possible(target, k, each.low, each.high, str(each))
    return RegressionGoal(model, n_threads, outputs[has_value], values, ranges)


def _require_possible(target: Target, k: int, low: Any, high: Any, wanted: str) -> None:
    """Refuse a goal for output k that its support rules out."""
    support = target.real_support
    source = "declared" if support.is_declared[k] else "inferred from the training targets"
    require(
        not support.take(k).excludes(low, high),
        f"{target.labels[k]!r} cannot be {wanted}: it is {support.in_words(k)}, as {source}. Ask "
        "for a possible value or range, or fit with another support.",
    )


def _read_classes(
    model: Model, outputs: I64, wanted: list[Any], n_threads: int
) -> ClassificationGoal:
    require(not any(isinstance(x, Range) for x in wanted), "a class has no range: use in_class")
    labels, codes = [x if isinstance(x, Label) else Label(x, 0.0) for x in wanted], []
    for k, each in zip(outputs, labels, strict=True):
        output = model.target.outputs[k]
        codes.append(code := output.code_of(each.label))
        require(
            code >= 0, f"{each.label!r} is none of the classes {quote_list(list(output.codes))}"
        )
    probabilities = np.array([each.probability for each in labels])
    return ClassificationGoal(model, n_threads, outputs, np.array(codes, np.int64), probabilities)


def _distance_from_median(dist: Mixture, values: F64x2) -> F64x2:
    """Return how far the CDF is from one half at each value, where it may jump past that."""
    below, through = (dist.cdf(x).reshape(values.shape) for x in (_before(values), values))
    return np.maximum(below - 0.5, 0.5 - through)


def probability_of(dist: Mixture, low: float, high: float) -> F64:
    """Return the probability of a range with its ends, from the smaller tails, which round less."""
    if low == -np.inf:
        return dist.cdf(high)
    above = dist.sf(_before(low))
    if high == np.inf:
        return above
    by_lower_tails = dist.cdf(high) - dist.cdf(_before(low))
    return np.maximum(np.where(above < 0.5, above - dist.sf(high), by_lower_tails), 0.0)


def _log_probability(dist: Mixture, wanted: Range) -> F64:
    """Return the log probability of the range, by the slower `logpdf` where it would underflow."""
    probability = probability_of(dist, wanted.low, wanted.high)
    logs: F64 = np.log(probability + _TINY)
    if (underflows := probability < _TINY).any():
        ends = closed_intervals(np.full(underflows.sum(), wanted.low), wanted.high)
        logs[underflows] = dist[underflows].logpdf(ends)
    return logs


def _before(values: Any) -> Any:
    return np.nextafter(values, -np.inf)
