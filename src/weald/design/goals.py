"""What a design should achieve: values of a regressor's outputs, or a class."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from weald.distributions.arguments import find_outputs, read_values
from weald.distributions.mixture import Mixture
from weald.models import uncertainty
from weald.models.model import Model
from weald.models.soft_noise import SoftNoise
from weald.runtime.arrays import F64, I64, Array, F64x2
from weald.runtime.state import require
from weald.runtime.threads import blocks, parallel_map
from weald.tables.columns import naming
from weald.tables.encoding import Features
from weald.tables.names import listed
from weald.tables.table import Table

_BLOCK_VALUES = 2**14
_REACH, _DRAWS = 0.9, 1000  # A target is reached if it is among this share of likeliest outcomes.


@dataclass(frozen=True)
class Goal(ABC):
    model: Model
    n_threads: int

    def score(self, points: F64x2) -> tuple[F64, F64x2]:
        """Return each point's log-likelihood of the goal, and its derivatives by the columns."""
        features, soft = self._features(points), self.model.soft
        parts = blocks(len(points), max(_BLOCK_VALUES // (soft.n_leaves * soft.leaves.shape[2]), 1))
        found = parallel_map(lambda rows: self._score(features.block(rows)), parts, self.n_threads)
        values, slopes = map(np.concatenate, zip(*found, strict=True))
        return values, slopes[:, : points.shape[1]]

    @abstractmethod
    def describe(self, points: F64x2, level: float) -> Iterator[tuple[str, Array]]:
        """Yield what the model predicts at the points, as named columns."""

    @abstractmethod
    def shortfall(self, point: F64) -> str:
        """Say how the point misses the goal, or nothing if it does not."""

    @abstractmethod
    def _score(self, block: F64x2) -> tuple[F64, F64x2]: ...

    def _features(self, points: F64x2) -> Features:
        return self.model.encoder.encode(Table(points))


@dataclass(frozen=True)
class Values(Goal):
    outputs: I64
    values: F64

    def describe(self, points: F64x2, level: float) -> Iterator[tuple[str, Array]]:
        dist = self._distribution(self.model, points)
        found = dist.mean(), *dist.interval(level)
        for k, name in enumerate(self.model.target.labels):
            for kind, values in zip(("mean", "lower", "upper"), found, strict=True):
                yield f"{kind}_{name}", values.reshape(len(points), -1)[:, k]

    def shortfall(self, point: F64) -> str:
        """The spread that grows off the data is left out: far enough away, it covers anything."""
        plain = replace(self.model, noise=replace(self._noise, growth=None))
        dist = self._distribution(plain, point[None]).marginal(self.outputs)
        outcomes = np.vstack([self.values, dist.sample(_DRAWS, 0).reshape(_DRAWS, -1)])
        wanted, *drawn = dist[np.zeros(len(outcomes), int)].logpdf(outcomes)
        if wanted >= np.quantile(drawn, 1 - _REACH):
            return ""
        means, labels = dist.mean().ravel(), self.model.target.labels
        pairs = zip(self.outputs, self.values, means, strict=True)
        return "under the best inputs found it is unlikely, with " + " and ".join(
            f"a mean {labels[k]} of {mean:.6g} for the wanted {value:.6g}"
            for k, value, mean in pairs
        )

    def _score(self, block: F64x2) -> tuple[F64, F64x2]:
        return self._noise.log_density(self.model, block, self.outputs, self.values)

    def _distribution(self, model: Model, points: F64x2) -> Mixture:
        return uncertainty.distribution(model, self._features(points), self.n_threads)

    @property
    def _noise(self) -> SoftNoise:
        assert isinstance(self.model.noise, SoftNoise)
        return self.model.noise


@dataclass(frozen=True)
class Class(Goal):
    code: int

    def describe(self, points: F64x2, level: float) -> Iterator[tuple[str, Array]]:
        yield "probability", self._probabilities(points)[:, self.code]

    def shortfall(self, point: F64) -> str:
        (shares,), labels = self._probabilities(point[None]), list(self.model.target.codes)
        if shares[self.code] == shares.max():
            return ""
        return (
            f"the best inputs found give {labels[self.code]!r} a probability of "
            f"{shares[self.code]:.3g}, and {labels[shares.argmax()]!r} more"
        )

    def _score(self, block: F64x2) -> tuple[F64, F64x2]:
        return self.model.soft_predictor.log_probability(block, self.code, self.model.tempering)

    def _probabilities(self, points: F64x2) -> F64x2:
        return self.model.finish(self.model.sum(self._features(points), self.n_threads))


def read_goal(model: Model, wanted: Any, n_threads: int) -> Goal:
    """Read a dict by output, a value for every output, or a class."""
    target, outputs = model.target, np.arange(model.target.n_outputs)
    with naming("target"):
        if hasattr(wanted, "items"):
            by_output = dict(wanted.items())
            outputs = find_outputs(list(by_output), target.n_outputs, target.names)
            require(len(outputs), "it names no output")
            wanted = list(by_output.values())
        wanted = list(wanted) if np.ndim(wanted) == 1 else [wanted]
        require(
            len(wanted) == len(outputs),
            f"the model has {len(outputs)} output(s): give a value for each, or a dict of some",
        )
        if target.classifies:
            code = target.code_of(wanted[0])
            require(code >= 0, f"{wanted[0]!r} is none of the classes {listed(list(target.codes))}")
            return Class(model, n_threads, code)
    values = np.array([read_values(value, 1, 1, None, "target").item() for value in wanted])
    require(np.isfinite(values).all(), "target must be finite; a dict can leave an output free.")
    return Values(model, n_threads, outputs, values)
