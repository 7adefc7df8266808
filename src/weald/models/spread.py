"""`Spread`: a member's predictions, with the features from which their error is estimated."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from weald.models.output import Link, Output
from weald.runtime.arrays import F64x2, F64x3
from weald.tables.table import Table


class Spread(NamedTuple):
    """Arrays for n rows and d outputs, in the targets' units. A last axis may be empty.

    Attributes:
        mean: the predictions, (n, d).
        deviations: amounts that the error tends to grow with, (n, d, n_deviations).
        offsets: the way from the mean to other likely values, (n, d, n_offsets).
        leaves: what each of any averaged trees predicts, (n, d, n_trees).
    """

    mean: F64x2
    deviations: F64x3
    offsets: F64x3
    leaves: F64x3

    @classmethod
    def of(cls, mean: F64x2, deviation: F64x3 | None = None, leaves: F64x3 | None = None) -> Self:
        """Return the spread of a single member, which has no offsets."""
        none = mean[:, :, None][:, :, :0]
        return cls(
            mean, none if deviation is None else deviation, none, none if leaves is None else leaves
        )

    @classmethod
    def of_leaves(cls, leaves: F64x3) -> Self:
        """Return the spread of averaged trees: their leaves' mean absolute deviation."""
        mean = leaves[:, :, 0] + (leaves - leaves[:, :, :1]).mean(axis=2)
        return cls.of(mean, np.abs(leaves - mean[:, :, None]).mean(axis=2)[:, :, None], leaves)

    @classmethod
    def blended(cls, members: Sequence["Spread"], weights: Sequence[float]) -> Self:
        """Return a blend's spread. Its first offsets lead to each member's mean."""
        mean = weighted_mean([x.mean for x in members], weights)
        offsets = np.concatenate([(x.mean - mean)[:, :, None] for x in members], axis=2)
        deviations = [*(x.deviations for x in members), np.abs(offsets).mean(axis=2)[:, :, None]]
        leaves = np.concatenate([x.leaves for x in members], axis=2)
        if leaves.shape[2]:
            offsets = np.concatenate([offsets, _likely_leaves(leaves - mean[:, :, None])], axis=2)
        return cls(mean, np.concatenate(deviations, axis=2), offsets, leaves)

    @classmethod
    def joined(cls, parts: Sequence["Spread"]) -> Self:
        """Return the spread of all the parts' rows."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def through(self, output: Output, table: Table) -> "Spread":
        """Turn a member's sums for these rows into predictions."""
        return self.linked(output, output.offsets(table))

    def linked(self, output: Output, offsets: F64x2 | None) -> "Spread":
        """Like `through`, given the rows' `Output.offsets`."""
        if output.levels is not None:  # In an atom a median says nothing, so all levels count.
            return Spread.of(output.quantiles(output.shifted(self.mean, offsets)).mean(axis=1))
        if output.link is Link.LOG and self.deviations.shape[2]:
            return self.mapped(lambda sums: np.exp(output.shifted(sums, offsets)))
        mean = output.link.invert(output.shifted(self.mean, offsets))
        if output.link is Link.LOG:  # Errors grow with the mean.
            return Spread.of(mean, mean[:, :, None])
        if output.offset is None or offsets is None:
            return self._replace(mean=mean)
        if output.offset.is_exposure:
            return Spread(mean, *(part * offsets[:, :, None] for part in self[1:]))
        return self._replace(mean=mean, leaves=self.leaves + offsets[:, :, None])

    def mapped(self, function: Callable[[F64x2], F64x2]) -> "Spread":
        """Return the spread after an increasing function of each (n, d) matrix of values."""
        mean = function(self.mean)

        def each(values: F64x3) -> F64x3:
            return np.moveaxis(function(np.moveaxis(values, 2, 0)), 0, 2)

        centre, moved = self.mean[:, :, None], mean[:, :, None]
        _, deviations, offsets, leaves = self
        if deviations.shape[2]:
            deviations = (each(centre + deviations) - each(centre - deviations)) / 2
        if offsets.shape[2]:
            offsets = each(centre + offsets) - moved
        return Spread(mean, deviations, offsets, each(leaves) if leaves.shape[2] else leaves)


def weighted_mean(values: Sequence[F64x2], weights: Sequence[float]) -> F64x2:
    """Average with weights that sum to 1. Where the values agree, the result is exactly theirs.

    It never falls when a value rises, even by rounding.
    """
    mean = reduce(np.add, (weight * value for weight, value in zip(weights, values, strict=True)))
    floored = np.maximum(mean, reduce(np.minimum, values))
    within: F64x2 = np.minimum(floored, reduce(np.maximum, values))
    return within


def _likely_leaves(offsets: F64x3) -> F64x3:
    """Return the offsets of the median leaf, and of the nearest on either side of the mean.

    Full trees' leaves are training targets, so where values repeat, these are the likely ones.
    """
    ordered, last = np.sort(offsets, axis=2), offsets.shape[2] - 1
    n_below = (ordered <= 0.0).sum(axis=2)[:, :, None]
    places = n_below * np.array([0, 1, 1]) + np.array([last // 2, -1, 0])
    return np.take_along_axis(ordered, places.clip(0, last), axis=2)
