"""What a design should achieve: values or ranges of a regressor's outputs, or classes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from weald.design.requirements import Label, Range
from weald.distributions.arguments import find_outputs, read_values
from weald.distributions.mixture import Mixture
from weald.models import uncertainty
from weald.models.model import Model, has_member
from weald.models.noise.soft import SoftNoise
from weald.models.soft.member import SoftTrees
from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.runtime.state import require
from weald.runtime.threads import blocks, parallel_map
from weald.tables.features.feature_map import Features
from weald.tables.names import quote_list
from weald.tables.reading.columns import error_context
from weald.tables.table import Table

_BLOCK_VALUES = 2**14
_REACH, _DRAWS = 0.9, 1000  # A target is reached if it is among this share of likeliest outcomes.
_CENTRAL = 0.1  # With a cost, a wanted value's rank among the outcomes is this near one half.
_NOTHING = 1e-300


class Verdict(NamedTuple):
    """How points fare.

    Attributes:
        miss: 0 where each probability that was asked for is met, and else how far they fall short.
        offset: 0 where each value or class that was asked for is the one predicted.
    """

    log_likelihood: F64
    miss: F64
    offset: F64


@dataclass(frozen=True)
class Goal(ABC):
    model: Model[Any]
    n_threads: int

    @property
    def has_gradient(self) -> bool:
        """Whether `score` works, and says all that there is to say."""
        return has_member(self.model, SoftTrees)

    def score(self, points: F64x2) -> tuple[F64, F64x2]:
        """Return each point's log-likelihood of the goal, and its derivatives by the columns."""
        features, soft = self._features(points), self.model.member.soft
        parts = blocks(len(points), max(_BLOCK_VALUES // (soft.n_leaves * soft.leaves.shape[2]), 1))
        found = parallel_map(lambda rows: self._score(features.block(rows)), parts, self.n_threads)
        values, slopes = map(np.concatenate, zip(*found, strict=True))
        return values, slopes[:, : points.shape[1]]

    def predict(self, points: F64x2) -> F64x2:
        return self.model.predict(Table(points), self.n_threads)

    @abstractmethod
    def judge(self, points: F64x2) -> Verdict: ...

    @abstractmethod
    def describe(self, points: F64x2, level: float) -> Iterator[tuple[str, Array]]:
        """Yield what the model predicts at the points, as named columns."""

    @abstractmethod
    def shortfalls(self, point: F64) -> Iterator[str]:
        """Say how the point misses the goal."""

    @abstractmethod
    def _score(self, block: F64x2) -> tuple[F64, F64x2]: ...

    def _features(self, points: F64x2) -> Features:
        return self.model.feature_map.encode(Table(points))

    def _named(self, outputs: Any, probabilities: F64x2) -> Iterator[tuple[str, Array]]:
        """Of several probabilities, the plain name goes to the least."""
        if len(outputs) > 1:
            for k, column in zip(outputs, probabilities.T, strict=True):
                yield f"probability_{self.model.target.labels[k]}", column
        if len(outputs):
            yield "probability", probabilities.min(axis=1)


@dataclass(frozen=True)
class Values(Goal):
    """Some outputs should have `values`, and others lie in `ranges`."""

    outputs: I64
    values: F64
    ranges: dict[int, Range]

    @property
    def has_gradient(self) -> bool:
        return super().has_gradient and not self.ranges

    def judge(self, points: F64x2) -> Verdict:
        verdict = Verdict(*np.zeros((3, len(points))))
        if not (self.ranges or len(self.outputs)):
            return verdict
        dist = self._distribution(self.model, points).computed()
        if len(self.outputs):
            marginal, values = dist.marginal(self.outputs), np.tile(self.values, (len(points), 1))
            ranks = marginal.cdf(values).reshape(values.shape)
            verdict.log_likelihood[:] = marginal.logpdf(values)
            verdict.offset[:] = np.maximum(np.abs(ranks - 0.5) - _CENTRAL, 0).sum(axis=1)
        for k, wanted in self.ranges.items():
            logs = _log_probability(
                dist.marginal([k]), wanted, uncertainty.noise_of(self.model).scale[k]
            )
            verdict.log_likelihood[:] += logs
            verdict.miss[:] += np.maximum(np.log(wanted.probability) - logs, 0)
        return verdict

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
        chances = [_probability(dist.marginal([k]), x) for k, x in self.ranges.items()]
        yield from self._named(list(self.ranges), np.array(chances).T)

    def shortfalls(self, point: F64) -> Iterator[str]:
        labels = self.model.target.labels
        for k, wanted in self.ranges.items():
            (found,) = _probability(
                self._distribution(self.model, point[None]).marginal([k]), wanted
            )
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
        """The spread that grows off the data is left out: far enough away, it covers anything."""
        model = replace(self.model, summary=None)
        dist = self._distribution(model, point[None]).marginal(self.outputs).computed()
        outcomes = np.vstack([self.values, dist.sample(_DRAWS, 0).reshape(_DRAWS, -1)])
        wanted, *drawn = dist[np.zeros(len(outcomes), int)].logpdf(outcomes)
        ranks = dist.cdf(self.values[None])  # Between spikes the density is no guide.
        is_central = len(self.outputs) == 1 and np.abs(ranks - 0.5).max() <= 0.25
        is_spiky = not isinstance(model.noise, SoftNoise)
        is_likely = wanted >= np.quantile(drawn, 1 - _REACH) or (is_spiky and is_central)
        return None if is_likely else dist.mean().ravel()

    def _score(self, block: F64x2) -> tuple[F64, F64x2]:
        assert isinstance(self.model.noise, SoftNoise)
        return self.model.noise.log_density(
            self.model.member, self.model.summary, block, self.outputs, self.values
        )

    def _distribution(self, model: Model, points: F64x2) -> Mixture:
        return uncertainty.distribution(model, self._features(points), self.n_threads)


@dataclass(frozen=True)
class Classes(Goal):
    """Each of some outputs should have the class of its code: the likeliest, or likely enough."""

    outputs: I64
    codes: I64
    probabilities: F64  # 0 where none was asked for.

    @property
    def has_gradient(self) -> bool:
        return super().has_gradient and not self.probabilities.any()

    def judge(self, points: F64x2) -> Verdict:
        own, best = (np.log(x + _NOTHING) for x in self._own_and_best(points))
        misses = np.maximum(np.log(self.probabilities + _NOTHING) - own, 0)
        offsets = (best - own) * (self.probabilities == 0)
        return Verdict(own.sum(axis=1), misses.sum(axis=1), offsets.sum(axis=1))

    def describe(self, points: F64x2, level: float) -> Iterator[tuple[str, Array]]:
        return self._named(self.outputs, self._own_and_best(points)[0])

    def shortfalls(self, point: F64) -> Iterator[str]:
        target = self.model.target
        by_output = target.split_columns(self.predict(point[None])[0])
        for k, code, least in zip(self.outputs, self.codes, self.probabilities, strict=True):
            shares, labels = by_output[k], list(target.outputs[k].codes)
            if shares[code] < (least or shares.max()):
                yield (
                    f"the best inputs found give {labels[code]!r} a probability of "
                    f"{shares[code]:.3g}, "
                    + (f"not {least:g}" if least else f"and {labels[shares.argmax()]!r} more")
                )

    def _score(self, block: F64x2) -> tuple[F64, F64x2]:
        code, tempering = int(self.codes[0]), self.model.output.tempering
        soft: SoftTrees = self.model.member
        return soft.log_probability(block, code, tempering)

    def _own_and_best(self, points: F64x2) -> tuple[F64x2, F64x2]:
        by_output = self.model.target.split_columns(self.predict(points))
        own = [by_output[k][:, code] for k, code in zip(self.outputs, self.codes, strict=True)]
        best = [by_output[k].max(axis=1) for k in self.outputs]
        shape = len(own), len(points)
        return np.reshape(own, shape).T, np.reshape(best, shape).T


def read_goal(model: Model, wanted: Any, n_threads: int) -> Goal:
    """Read a dict by output, or something for every output. None asks for nothing."""
    target, outputs = model.target, np.arange(model.target.n_outputs)
    with error_context("target"):
        if wanted is None:
            outputs, wanted = outputs[:0], []
        elif hasattr(wanted, "items"):
            by_output = dict(wanted.items())
            outputs = find_outputs(list(by_output), target.n_outputs, target.names)
            require(len(outputs), "it names no output")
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
    return Values(model, n_threads, outputs[~np.isin(outputs, list(ranges))], values, ranges)


def _read_classes(model: Model, outputs: I64, wanted: list[Any], n_threads: int) -> Classes:
    require(not any(isinstance(x, Range) for x in wanted), "a class has no range: use in_class")
    labels, codes = [x if isinstance(x, Label) else Label(x, 0.0) for x in wanted], []
    for k, each in zip(outputs, labels, strict=True):
        head = model.target.outputs[k]
        codes.append(code := head.code_of(each.label))
        require(code >= 0, f"{each.label!r} is none of the classes {quote_list(list(head.codes))}")
    probabilities = np.array([each.probability for each in labels])
    return Classes(model, n_threads, outputs, np.array(codes, np.int64), probabilities)


def _probability(dist: Mixture, wanted: Range) -> F64:
    """Take the difference of the smaller tails, which rounds less."""
    if wanted.high == np.inf:
        return dist.sf(wanted.low)
    if wanted.low == -np.inf:
        return dist.cdf(wanted.high)
    above = dist.sf(wanted.low)
    inside = np.where(
        above < 0.5, above - dist.sf(wanted.high), dist.cdf(wanted.high) - dist.cdf(wanted.low)
    )
    return np.maximum(inside, 0.0)


def _log_probability(dist: Mixture, wanted: Range, scale: float) -> F64:
    """Where it underflows, the mean's distance from the range still shows the way."""
    probability = _probability(dist, wanted)
    logs: F64 = np.log(probability + _NOTHING)
    if (lost := probability < _NOTHING).any():
        means = dist[lost].mean()
        logs[lost] -= np.abs(means - means.clip(wanted.low, wanted.high)) / scale
    return logs
