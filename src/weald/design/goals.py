"""The goals of a search: read the user's target, and score points against it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from weald.design import allowance
from weald.design.requirements import Label, Range
from weald.design.search.new_levels import NewLevels, merge_new_levels
from weald.distributions.arguments import find_outputs, read_values
from weald.distributions.components import Components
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
from weald.tables.schema import Schema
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

    def guided_offset(self) -> F64:
        """The CDF levels off far from a wanted value, so the likelihood guides a search there."""
        far = 1 + np.arcsinh(-self.log_likelihood.round(6)) / 1000
        return np.asarray(self.offset + (self.offset > 0) * far)


@dataclass(frozen=True)
class Goal(ABC):
    """What a model should predict at the points that a search finds.

    Its probabilities allow for the search. A `caution` of -1 makes them hopeful instead.
    """

    model: Model[Any]
    n_threads: int
    new_levels: NewLevels
    caution: float = field(default=1.0, kw_only=True)

    @property
    def schema(self) -> Schema:
        """The model's schema, with any further levels that the points may have."""
        return self.new_levels.extended

    @property
    @abstractmethod
    def required(self) -> F64:
        """The probability that each range or class must have. All together need the least."""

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
        return self.model.predict(self.new_levels.table(points), self.n_threads)

    def distribution(self, points: F64x2) -> Mixture:
        """Return a regressor's predictive distributions, with no allowance for the search."""
        return uncertainty.distribution(self.model, self._features(points), self.n_threads)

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
        return self.model.feature_map.encode(self.new_levels.table(points))

    def _shortfall(self, marginals: F64x2, joint: F64) -> F64:
        """Return how far the log probabilities, of each part and of all, are below the required."""
        logs = np.log(self.required)
        missing = np.c_[logs - marginals, logs.min() - joint]
        return np.asarray(missing.clip(0).max(axis=1))

    def _probability_columns(
        self, outputs: Any, marginals: F64x2, joint: F64
    ) -> Iterator[tuple[str, Array]]:
        """Yield a column of probabilities for each of several outputs, and then that of all."""
        if len(outputs) > 1:
            for k, column in zip(outputs, marginals.T, strict=True):
                yield f"probability_{self.model.target.labels[k]}", np.exp(column)
        yield "probability", np.exp(joint)

    def _improbable(self, parts: list[str], marginals: F64x2, joint: F64) -> Iterator[str]:
        """Yield a phrase for each part that is too unlikely or, if none is, for all together."""
        found = list(zip(parts, marginals[0], self.required, strict=True))
        together = [("all of them together", joint[0], self.required.min())]
        for each in found, together:
            for part, log, required in (short := [x for x in each if x[1] < np.log(x[2])]):
                yield (
                    f"allowing for the search, the best inputs found give {part} a probability of "
                    f"{np.exp(log):.3g}, not {required:g}"
                )
            if short:
                return


@dataclass(frozen=True)
class RegressionGoal(Goal):
    """A regressor's goal: the `outputs` should have the `values`, and others lie in `ranges`."""

    outputs: I64
    values: F64
    ranges: dict[int, Range]

    @property
    def required(self) -> F64:
        return np.array([x.probability for x in self.ranges.values()])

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
        parts = self._components(points)
        if len(self.outputs):
            dist = uncertainty.observed(self.model, parts, self.n_threads)
            marginal, values = dist.marginal(self.outputs), np.tile(self.values, (len(points), 1))
            offsets = _distance_from_median(marginal, values) - _CDF_TOLERANCE
            scores.log_likelihood[:] = marginal.logpdf(values)
            scores.offset[:] = np.maximum(offsets, 0).sum(axis=1)
        if self.ranges:
            marginals, joint = self._log_probabilities(points, parts)
            scores.log_likelihood[:] += joint
            scores.shortfall[:] = self._shortfall(marginals, joint)
        return scores

    def describe(self, points: F64x2, level: float) -> Iterator[tuple[str, Array]]:
        if self.model.noise is None:
            for name, column in zip(self.model.target.labels, self.predict(points).T, strict=True):
                yield f"mean_{name}", column
            return
        dist = self.distribution(points).computed()
        found = dist.mean(), *dist.interval(level)
        for k, name in enumerate(self.model.target.labels):
            for kind, values in zip(("mean", "lower", "upper"), found, strict=True):
                yield f"{kind}_{name}", values.reshape(-1, dist.n_outputs)[:, k]
        if self.ranges:
            logs = self._log_probabilities(points, self._components(points))
            yield from self._probability_columns(list(self.ranges), *logs)

    def shortfalls(self, point: F64) -> Iterator[str]:
        labels = self.model.target.labels
        if self.ranges:
            logs = self._log_probabilities(point[None], self._components(point[None]))
            yield from self._improbable([f"{labels[k]} {x}" for k, x in self.ranges.items()], *logs)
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
        plain = replace(self, model=replace(self.model, summary=None))
        dist = plain.distribution(point[None]).marginal(self.outputs).computed()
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

    def _components(self, points: F64x2) -> Components:
        features, size = self._features(points), max(-(-len(points) // self.n_threads), 256)
        parts = [features.take(np.r_[x]) for x in blocks(len(points), min(size, 4096))] or [
            features
        ]
        found = parallel_map(lambda x: uncertainty.components(self.model, x), parts, self.n_threads)
        return Components(*map(np.concatenate, zip(*found, strict=True)))

    def _log_probabilities(self, points: F64x2, parts: Components) -> tuple[F64x2, F64]:
        summary, known = self.model.summary, merge_new_levels(self.model.schema, points)
        novelty = summary.novelty(known) if summary else np.ones(len(points))
        ends = np.array([(x.low, x.high) for x in self.ranges.values()]).T
        outputs = np.array(list(self.ranges))
        return self._allowance.log_probabilities(parts, novelty, outputs, ends, self.caution)

    @cached_property
    def _allowance(self) -> allowance.Allowance:
        return allowance.Allowance.of(self.model)


@dataclass(frozen=True)
class ClassificationGoal(Goal):
    """A classifier's goal: each of the `outputs` should have the class in `codes`.

    That class should have its required probability or, if it has none, be the likeliest.
    """

    outputs: I64
    codes: I64
    probabilities: F64  # 0 where none was asked for.

    @property
    def required(self) -> F64:
        return self.probabilities[self.probabilities > 0]

    @property
    def has_gradient(self) -> bool:
        return super().has_gradient and not self.probabilities.any()

    def evaluate(self, points: F64x2) -> GoalScores:
        wanted, rival = self._probabilities(points)
        logs, is_stated = self._logs(wanted), self.probabilities > 0
        behind = np.log(rival + _TINY) - np.log(wanted + _TINY)
        offsets = np.where(behind < 0, 0.0, behind + 1e-9) * ~is_stated  # A tie is not a win.
        stated, shortfall = logs[:, is_stated], np.zeros(len(points))
        if is_stated.any():
            shortfall = self._shortfall(stated, stated.sum(axis=1))
        return GoalScores(logs.sum(axis=1), shortfall, offsets.sum(axis=1))

    def describe(self, points: F64x2, level: float) -> Iterator[tuple[str, Array]]:
        if len(self.outputs):
            logs = self._logs(self._probabilities(points)[0])
            yield from self._probability_columns(self.outputs, logs, logs.sum(axis=1))

    def shortfalls(self, point: F64) -> Iterator[str]:
        target, (wanted, rival) = self.model.target, self._probabilities(point[None])
        by_output, stated = target.split_columns(self.predict(point[None])[0]), []
        for i, (k, code) in enumerate(zip(self.outputs, self.codes, strict=True)):
            labels = list(target.outputs[k].codes)
            if self.probabilities[i]:
                stated.append(repr(labels[code]))
            elif wanted[0, i] <= rival[0, i]:
                other = labels[np.where(np.arange(len(labels)) == code, -1, by_output[k]).argmax()]
                yield (
                    f"the best inputs found give {labels[code]!r} a probability of "
                    f"{wanted[0, i]:.3g}, and {other!r} {rival[0, i]:.3g}"
                )
        if stated:
            logs = self._logs(wanted)[:, self.probabilities > 0]
            yield from self._improbable(stated, logs, logs.sum(axis=1))

    def _logs(self, wanted: F64x2) -> F64x2:
        """Return the log probabilities. Those that were asked for allow for the search."""
        lowered = allowance.class_probabilities(self.model, wanted, self.caution)
        return np.asarray(np.log(np.where(self.probabilities > 0, lowered, wanted) + _TINY))

    def _score(self, block: F64x2) -> tuple[F64, F64x2]:
        code, tempering = int(self.codes[0]), self.model.output.tempering
        soft: SoftTrees = self.model.member
        return soft.log_probability(block, code, tempering)

    def _probabilities(self, points: F64x2) -> tuple[F64x2, F64x2]:
        """Return the probabilities of each wanted class, and of its likeliest rival."""
        by_output = self.model.target.split_columns(self.predict(points))
        pairs = [(by_output[k], code) for k, code in zip(self.outputs, self.codes, strict=True)]
        wanted = [x[:, code] for x, code in pairs]
        best = [np.delete(x, code, axis=1).max(axis=1, initial=0) for x, code in pairs]
        shape = len(wanted), len(points)
        return np.reshape(wanted, shape).T, np.reshape(best, shape).T


def read_goal(
    model: Model, wanted: Any, n_threads: int, schema: Schema | None = None, name: str = "target"
) -> Goal:
    """Return the goal for an argument: a dict by output, an entry for each, or None.

    The `schema` of the points may add levels to the model's.
    """
    common = model, n_threads, NewLevels(model.schema, schema or model.schema)
    target, outputs = model.target, np.arange(model.target.n_outputs)
    with error_context(name):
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
            return ClassificationGoal(*common, outputs, *_read_classes(target, outputs, wanted))
        require(not any(isinstance(x, Label) for x in wanted), "in_class is for a classifier")
        is_pair = any(isinstance(x, tuple | list) and len(x) == 2 for x in wanted)
        require(not is_pair, "for a range, give weald.between(low, high)")
    ranges = {int(k): x for k, x in zip(outputs, wanted, strict=True) if isinstance(x, Range)}
    plain = [x for x in wanted if not isinstance(x, Range)]
    values = np.array([read_values(value, 1, 1, None, name).item() for value in plain])
    require(np.isfinite(values).all(), f"{name} must be finite; a dict can leave an output free.")
    has_value = ~np.isin(outputs, list(ranges))
    for k, value in zip(outputs[has_value], values, strict=True):
        _require_possible(target, k, value, value, f"{value:.15g}")
    for k, each in ranges.items():
        _require_possible(target, k, each.low, each.high, str(each))
    return RegressionGoal(*common, outputs[has_value], values, ranges)


def _require_possible(target: Target, k: int, low: Any, high: Any, wanted: str) -> None:
    """Refuse a goal for output k that its support rules out."""
    support = target.real_support
    source = "declared" if support.is_declared[k] else "inferred from the training targets"
    require(
        not support.take(k).excludes(low, high),
        f"{target.labels[k]!r} cannot be {wanted}: it is {support.in_words(k)}, as {source}. Ask "
        "for a possible value or range, or fit with another support.",
    )


def _read_classes(target: Target, outputs: I64, wanted: list[Any]) -> tuple[I64, F64]:
    """Return the wanted classes' codes, and their probabilities."""
    require(not any(isinstance(x, Range) for x in wanted), "a class has no range: use in_class")
    labels, codes = [x if isinstance(x, Label) else Label(x, 0.0) for x in wanted], []
    for k, each in zip(outputs, labels, strict=True):
        output = target.outputs[k]
        codes.append(code := output.code_of(each.label))
        require(
            code >= 0, f"{each.label!r} is none of the classes {quote_list(list(output.codes))}"
        )
    return np.array(codes, np.int64), np.array([each.probability for each in labels])


def _distance_from_median(dist: Mixture, values: F64x2) -> F64x2:
    """Return how far the CDF is from one half at each value, where it may jump past that."""
    below, through = (dist.cdf(x).reshape(values.shape) for x in (_before(values), values))
    return np.maximum(below - 0.5, 0.5 - through)


def _before(values: Any) -> Any:
    return np.nextafter(values, -np.inf)
