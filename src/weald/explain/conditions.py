"""What a path through a tree says about each column, in the user's own names and levels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from weald.explain.wording import shown
from weald.models.model import Model
from weald.runtime.arrays import F64, Mask
from weald.runtime.state import require
from weald.tables.scalars import Kind


@dataclass(frozen=True)
class Condition:
    """A number passes if `low` < x <= `high`, where None is no bound.

    A level passes if it is in `levels`, which ends with an entry for those that training never saw.
    """

    column: int
    missing: bool
    low: float | None = None
    high: float | None = None
    levels: Mask | None = None

    def passes(self, values: F64) -> Mask:
        """Test the column's values, as its schema reads them."""
        gaps = np.isnan(values)
        if self.levels is not None:
            return np.where(
                gaps, self.missing, self.levels[np.where(gaps, 0, values).astype(np.intp)]
            )
        above = True if self.low is None else values > self.low
        below = True if self.high is None else values <= self.high
        return np.where(gaps, self.missing, above & below)

    def __and__(self, other: "Condition") -> "Condition":
        both = replace(self, missing=self.missing and other.missing)
        if self.levels is not None and other.levels is not None:
            return replace(both, levels=self.levels & other.levels)
        lows = [x for x in (self.low, other.low) if x is not None]
        highs = [x for x in (self.high, other.high) if x is not None]
        return replace(both, low=max(lows, default=None), high=min(highs, default=None))


class Narrator:
    """Puts a model's splits and leaves into words. Thresholds are exact, unless `decimals`."""

    def __init__(
        self,
        model: Model,
        feature_names: Sequence[object] | None,
        class_names: Sequence[object] | None,
        decimals: int | None,
    ) -> None:
        self.model, self.decimals = model, decimals
        self.trees, schema, target = self.model.trees, self.model.schema, self.model.target
        names = [schema.label(j) for j in range(schema.n_columns)]
        self.names = _renamed(names, feature_names, "feature_names")
        labels = [list(head.classes) for head in target.outputs if head.classes is not None]
        self.classes = [_renamed(each, class_names, "class_names") for each in labels]
        self.outputs = [shown(name) for name in target.names or ()] or [
            f"y{k}" for k in range(target.n_outputs)
        ]

    def sides(self, node: int) -> tuple[Condition, Condition]:
        """Return the conditions for going left and right at a split."""
        trees, encoder = self.trees, self.model.encoder
        feature, threshold = trees.feature[node], float(trees.threshold[node])
        column, missing = int(encoder.column_of_feature[feature]), bool(trees.missing_left[node])
        if not self.model.schema.is_categorical[column]:
            return Condition(column, missing, high=threshold), Condition(
                column, not missing, low=threshold
            )
        levels = trees.level_left[trees.set_start[node] : trees.set_start[node + 1]]
        if feature != column:
            statistics = encoder.stretch(feature - self.model.schema.n_columns)
            passes = np.where(np.isnan(statistics), missing, statistics <= threshold)
            levels, missing = passes[:-1], bool(passes[-1])
        return Condition(column, missing, levels=levels), Condition(
            column, not missing, levels=~levels
        )

    def say(self, condition: Condition) -> str:
        """Missing values are mentioned for the columns that had any in training."""
        j, low = condition.column, condition.low
        name, high = self.names[j], None if condition.high == math.inf else condition.high
        if condition.levels is not None:
            words = self._say_levels(j, condition.levels)
        elif low is None:
            words = (
                f"{name} is not missing" if high is None else f"{name} <= {self.number(j, high)}"
            )
        elif high is None:
            words = "" if low == math.inf else f"{name} > {self.number(j, low)}"
        else:
            words = (
                f"{self.number(j, low)} < {name} <= {self.number(j, high)}" if low < high else ""
            )
        if not words:
            return f"{name} is missing"
        return (
            f"{words} or missing" if condition.missing and self.model.schema.has_gaps[j] else words
        )

    def number(self, column: int, x: float) -> str:
        kind = self.model.schema.kinds[column]
        if kind != Kind.NUMBER and abs(x) < 1e11:
            import pandas as pd

            moment = pd.Timedelta(np.timedelta64(round(x * 1e6), "us"))
            return str(moment if kind == Kind.DURATION else pd.Timestamp(0, unit="us") + moment)
        return repr(x).removesuffix(".0") if self.decimals is None else f"{x:.{self.decimals}f}"

    def amount(self, x: float) -> str:
        return f"{x:.6g}" if self.decimals is None else f"{x:.{self.decimals}f}"

    def outcome(self, values: F64) -> str:
        """Return the classes, or else the numbers, that a forest's leaf predicts."""
        target = self.model.target
        if self.classes:
            said = [
                names[part.argmax()]
                for names, part in zip(self.classes, target.split_columns(values), strict=True)
            ]
        else:
            said = list(map(self.amount, values))
        if target.n_outputs == 1:
            return said[0]
        return ", ".join(f"{name} = {x}" for name, x in zip(self.outputs, said, strict=True))

    def _say_levels(self, j: int, passes: Mask) -> str:
        """The side that unseen levels take is the one told by what it is not."""
        levels = self.model.schema.levels[j]
        listed = [shown(levels[i]) for i in np.flatnonzero(passes[:-1] != passes[-1])]
        if not listed:
            return f"{self.names[j]} is not missing" if passes[-1] else ""
        if len(listed) == 1:
            return f"{self.names[j]} {'is not' if passes[-1] else 'is'} {listed[0]}"
        return f"{self.names[j]} {'not in' if passes[-1] else 'in'} {{{', '.join(listed)}}}"


def _renamed(names: Sequence[object], given: Sequence[object] | None, parameter: str) -> list[str]:
    if given is not None:
        require(
            not isinstance(given, str) and len(given) == len(names),
            f"{parameter} must be a list of {len(names)} names.",
        )
    return [shown(name) for name in (names if given is None else given)]
