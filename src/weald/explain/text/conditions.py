"""What a path through a tree says about each column, in the user's own names and levels."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from weald.estimators.parameters.domains import BOOLEAN, COLLECTION, NONE, integers
from weald.explain.formatting import shown
from weald.models.hard.member import HardTrees
from weald.models.model import Model, has_member
from weald.runtime.arrays import F64, Mask
from weald.runtime.state import require
from weald.tables.reading.scalars import Kind
from weald.tables.reading.values import Notation
from weald.tables.table import Table


@dataclass(frozen=True)
class Condition:
    """A number passes if `low` < x <= `high`, where None is no bound.

    A level passes if it is in `levels`, which ends with an entry for those that training never saw.
    If it is of an `oblique` split, x is the sum of that node's terms.
    """

    column: int
    missing: bool
    low: float | None = None
    high: float | None = None
    levels: Mask | None = None
    oblique: int | None = None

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
        show_limits: bool = False,
    ) -> None:
        if not has_member(model, HardTrees):
            raise TypeError(
                "Only hard trees can be put into words, and not a soft model or Auto. Draw it with "
                "weald.plot.tree, or turn it into one tree with weald.distill."
            )
        (NONE | integers(0)).check(decimals=decimals)
        BOOLEAN.check(show_limits=show_limits)
        require(class_names is None or model.target.classifies, "class_names is for classifiers.")
        self.model, self.decimals, self.show_limits = model, decimals, show_limits
        self.trees, schema, target = self.model.member.trees, self.model.schema, self.model.target
        names = [schema.label(j) for j in range(schema.n_columns)]
        self.names = _renamed(names, feature_names, "feature_names")
        labels = [list(head.classes) for head in target.outputs if head.classes is not None]
        self._by_level = cache(model.feature_map.by_level)
        self.classes = [_renamed(each, class_names, "class_names") for each in labels]
        self.outputs = [shown(name) for name in target.names or ()] or [
            f"y{k}" for k in range(target.n_outputs)
        ]

    def sides(self, node: int) -> tuple[Condition, Condition]:
        """Return the conditions for going left and right at a split."""
        trees, feature_map = self.trees, self.model.feature_map
        feature, threshold = trees.feature[node], float(trees.threshold[node])
        column, missing = (
            int(feature_map.column_of_feature[feature]),
            bool(trees.missing_left[node]),
        )
        if not self.model.schema.is_categorical[column]:
            left = Condition(
                column, missing, high=threshold, oblique=node if trees.n_terms[node] else None
            )
            return left, replace(left, missing=not missing, low=threshold, high=None)
        levels = trees.level_left[trees.set_start[node] : trees.set_start[node + 1]]
        if feature != column:
            statistics = self._by_level(int(feature))
            passes = np.where(np.isnan(statistics), missing, statistics <= threshold)
            levels, missing = passes[:-1], bool(passes[-1])
        return Condition(column, missing, levels=levels), Condition(
            column, not missing, levels=~levels
        )

    def paths(self, root: int) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Yield each leaf of a tree, with one condition for each column or sum on the way to it."""
        stack: list[tuple[int, dict[object, Condition]]] = [(root, {})]
        while stack:
            node, path = stack.pop()
            if self.trees.feature[node] < 0:
                yield node, tuple(map(self.say, path.values()))
                continue
            for right, new in reversed(list(enumerate(self.sides(node)))):
                key = new.column, new.oblique
                merged = path[key] & new if key in path else new
                stack.append((root + int(self.trees.left[node]) + right, path | {key: merged}))

    def measure(self, condition: Condition, table: Table) -> F64:
        """Return the values that a condition tests."""
        if condition.oblique is None:
            return table.column(condition.column)
        trees, total = self.trees, np.zeros(table.n_rows)
        for i in trees.terms(condition.oblique):
            x = table.column(trees.term_feature[i]).clip(trees.term_low[i], trees.term_high[i])
            total += np.nan_to_num(trees.term_slope[i] * (x - trees.term_centre[i]))
        return total

    def variable(self, term: int) -> tuple[str, float]:
        """Return what a term's slope multiplies, and the centre if that is left for the constant.

        The centre stays with its column where a missing value stands for it, or where it is so
        far from 0 that rounded slopes would spoil the sum.
        """
        trees, schema = self.trees, self.model.schema
        feature, centre = trees.term_feature[term], float(trees.term_centre[term])
        j = self.model.feature_map.column_of_feature[feature]
        words = self.names[j] if j == feature else f"mean by {self.names[j]}"
        width = float(schema.high[j]) - float(schema.low[j])
        remoteness = abs(centre) / width if j == feature and width > 0 else 1.0
        is_near, digits = remoteness <= 100, 6 + int(math.log10(min(max(remoteness, 1), 1e11)))
        if self.show_limits:
            low, high = (self.amount(x[term], digits) for x in (trees.term_low, trees.term_high))
            words = f"clip({words}, {low}, {high})"
        if j == feature and is_near and not schema.has_missing[j]:
            return words, centre
        if j == feature and schema.kinds[j] != Kind.NUMBER:
            return f"({words} - {self.number(j, centre)}, in seconds)", 0.0
        return f"({words} {'-' if centre >= 0 else '+'} {self.amount(abs(centre), digits)})", 0.0

    def sum_of(self, terms: Iterable[int], most: int | None = None) -> tuple[str, float]:
        """Return terms as " + 2 * a - b", and the constant that they add besides.

        Those of most gain come first, and only the `most` first are written out.
        """
        trees, parts, constant = self.trees, [], 0.0
        for i in sorted(terms, key=lambda i: -trees.term_gain[i]):
            (words, folded), slope = self.variable(i), float(trees.term_slope[i])
            factor = "" if abs(slope) == 1 else f"{self.amount(abs(slope))} * "
            parts.append(f" {'-' if slope < 0 else '+'} {factor}{words}")
            constant -= slope * folded
        return "".join(parts[:most]) + " + …" * (len(parts) > len(parts[:most])), constant

    def equation(self, leaf: int, k: int) -> str:
        """Return a leaf's value k, with any terms."""
        trees = self.trees
        words, constant = self.sum_of(i for i in trees.terms(leaf) if trees.term_output[i] == k)
        return self.amount(trees.value[leaf, k] + constant) + words

    def say(self, condition: Condition, most_terms: int | None = None) -> str:
        """Missing values are mentioned for the columns that had any in training."""
        j, low = condition.column, condition.low
        if condition.oblique is not None:
            words, constant = self.sum_of(self.trees.terms(condition.oblique), most_terms)
            bound = self.amount(self.trees.threshold[condition.oblique] - constant)
            return f"{words.removeprefix(' +').strip()} {'<=' if low is None else '>'} {bound}"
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
        if not words:  # In training a level's mean varies by fold, so it may reach a leaf no more.
            return f"{name} is missing" if condition.missing else f"{name} in {{}}"
        return (
            f"{words} or missing"
            if condition.missing and self.model.schema.has_missing[j]
            else words
        )

    def number(self, column: int, x: float) -> str:
        kind = self.model.schema.kinds[column]
        if kind != Kind.NUMBER and abs(x) < 1e11:
            import pandas as pd

            moment = pd.Timedelta(np.timedelta64(round(x * 1e6), "us"))
            zone = self.model.schema.notations.get(column, Notation()).zone or None
            epoch = pd.Timestamp(0, unit="us", tz=zone)
            return str(moment if kind == Kind.DURATION else epoch + moment)
        return repr(x).removesuffix(".0") if self.decimals is None else f"{x:.{self.decimals}f}"

    def amount(self, x: float, digits: int = 6) -> str:
        return f"{x:.{digits}g}" if self.decimals is None else f"{x:.{self.decimals}f}"

    def outcome(self, leaf: int) -> str:
        """Return the classes, or else the numbers or equations, that a forest's leaf predicts."""
        target, values = self.model.target, self.trees.value[leaf]
        if self.classes:
            said = [
                names[part.argmax()]
                for names, part in zip(self.classes, target.split_columns(values), strict=True)
            ]
        else:
            said = [self.equation(leaf, k) for k in range(len(values))]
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


def conjoin(conditions: Sequence[str]) -> str:
    bracketed = (
        f"({x})" if x.endswith(" or missing") and len(conditions) > 1 else x for x in conditions
    )
    return " and ".join(bracketed) or "true"


def _renamed(names: Sequence[object], given: Sequence[object] | None, parameter: str) -> list[str]:
    if given is not None:
        require(
            COLLECTION.accepts(given) and len(given) == len(names),
            f"{parameter} must be a list of {len(names)} names.",
        )
    return [shown(name) for name in (names if given is None else given)]
