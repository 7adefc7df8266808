"""Write a hard tree's splits and leaves as text, in the user's own names and levels."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from weald.explain.text.calendar_words import range_in_words
from weald.explain.text.formatter import Formatter, renamed
from weald.models.hard.member import HardTrees
from weald.models.model import Model, has_member
from weald.runtime.arrays import F64, Mask
from weald.tables.features.calendar import Calendar
from weald.tables.features.generated import Generated
from weald.tables.formatting import format_name


@dataclass(frozen=True)
class Condition:
    """A test of one feature, which a missing value passes if `missing`.

    Attributes:
        feature: a column, or a derived feature that is not a statistic of one category.
        low, high: a number passes if low < x <= high. None is no bound.
        levels: for a category, marks the levels that pass, and last any that training never saw.
        oblique: for an oblique split, its node. The sum of that node's terms is then tested.
    """

    feature: int
    missing: bool
    low: float | None = None
    high: float | None = None
    levels: Mask | None = None
    oblique: int | None = None

    def passes(self, values: F64) -> Mask:
        """Mark the values that pass. They are as the model reads them: numbers, or codes."""
        is_missing = np.isnan(values)
        if self.levels is not None:
            codes = np.where(is_missing, 0, values).astype(np.intp)
            return np.where(is_missing, self.missing, self.levels[codes])
        above = True if self.low is None else values > self.low
        below = True if self.high is None else values <= self.high
        return np.where(is_missing, self.missing, above & below)

    def __and__(self, other: "Condition") -> "Condition":
        both = replace(self, missing=self.missing and other.missing)
        if self.levels is not None and other.levels is not None:
            return replace(both, levels=self.levels & other.levels)
        lows = [x for x in (self.low, other.low) if x is not None]
        highs = [x for x in (self.high, other.high) if x is not None]
        return replace(both, low=max(lows, default=None), high=min(highs, default=None))


class TreeFormatter(Formatter):
    """Formats the splits and leaves of a model of hard trees, as `export_text` describes.

    Attributes:
        classes: for a classifier, the names of each output's classes.
    """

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
                "Only hard trees have rules and splits to write. MARS has an equation, from "
                "weald.export_text. Draw a soft model with weald.plot.tree, or turn it, or Auto, "
                "into one tree with weald.distill."
            )
        if class_names is not None and not model.target.classifies:
            raise ValueError("class_names is for classifiers. Leave it out for a regressor.")
        super().__init__(model, feature_names, decimals, show_limits)
        self.trees, target = model.member.trees, model.target
        labels = [list(output.classes) for output in target.outputs if output.classes is not None]
        self.classes = [renamed(each, class_names, "class_names") for each in labels]
        self._by_level = cache(model.feature_map.by_level)

    def sides(self, node: int) -> tuple[Condition, Condition]:
        """Return the conditions for going left and right at a split.

        A split on a statistic of one category is restated as a split on that category's levels.
        """
        trees, missing = self.trees, bool(self.trees.missing_left[node])
        feature, threshold = int(trees.feature[node]), float(trees.threshold[node])
        column, schema = self._sources(feature)[0], self.model.schema
        oblique = node if trees.n_terms[node] else None
        is_additional = feature >= schema.n_columns + len(self.model.feature_map.encoded)
        if oblique is not None or is_additional or not schema.is_categorical[column]:
            left = Condition(feature, missing, high=threshold, oblique=oblique)
            return left, replace(left, missing=not missing, low=threshold, high=None)
        levels = trees.level_left[trees.set_start[node] : trees.set_start[node + 1]]
        if feature != column:
            statistics = self._by_level(feature)
            passes = np.where(np.isnan(statistics), missing, statistics <= threshold)
            levels, missing = passes[:-1], bool(passes[-1])
        left = Condition(column, missing, levels=levels)
        return left, replace(left, missing=not missing, levels=~levels)

    def paths(self, root: int) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Yield each leaf of a tree with its path's conditions, merged into one per feature."""
        stack: list[tuple[int, dict[object, Condition]]] = [(root, {})]
        while stack:
            node, path = stack.pop()
            if self.trees.feature[node] < 0:
                yield node, tuple(map(self.condition, path.values()))
                continue
            for right, new in reversed(list(enumerate(self.sides(node)))):
                key = new.feature, new.oblique
                merged = path[key] & new if key in path else new
                stack.append((root + int(self.trees.left[node]) + right, path | {key: merged}))

    def variable(self, term: int) -> tuple[str, float]:
        """Return the text that a term's coefficient multiplies, and the centre left out of it.

        The caller folds that centre into the constant. It is 0 where the text subtracts the centre
        itself: if a missing value stands for the centre, or if the centre is so far from 0 that
        rounded coefficients would spoil the sum.
        """
        trees, schema = self.trees, self.model.schema
        j, centre = trees.term_feature[term], float(trees.term_centre[term])
        text, is_column = self.names[j], j < schema.n_columns
        width = float(schema.high[j]) - float(schema.low[j]) if is_column else 0.0
        remoteness = abs(centre) / width if width > 0 else 1.0
        is_near, digits = remoteness <= 100, 6 + int(math.log10(min(max(remoteness, 1), 1e11)))
        if self.show_limits:
            low, high = (self.amount(x[term], digits) for x in (trees.term_low, trees.term_high))
            text = f"clip({text}, {low}, {high})"
        if is_column and is_near and not schema.has_missing[j]:
            return text, centre
        if self.is_time(j):
            return f"({text} - {self.number(j, centre)}, in seconds)", 0.0
        sign = "-" if centre >= 0 else "+"
        return f"({text} {sign} {self.amount(abs(centre), digits)})", 0.0

    def linear_sum(self, terms: Iterable[int], most: int | None = None) -> tuple[str, float]:
        """Return terms as text, such as " + 2 * a - b", and the constant that they also add.

        The terms are in order of their gain, and only the first `most` are written out.
        """
        trees, parts, constant = self.trees, [], 0.0
        for i in sorted(terms, key=lambda i: -trees.term_gain[i]):
            (text, centre), coef = self.variable(i), float(trees.term_slope[i])
            factor = "" if abs(coef) == 1 else f"{self.amount(abs(coef))} * "
            parts.append(f" {'-' if coef < 0 else '+'} {factor}{text}")
            constant -= coef * centre
        return "".join(parts[:most]) + " + …" * (len(parts) > len(parts[:most])), constant

    def equation(self, leaf: int, k: int) -> str:
        """Return a leaf's output k as text: its value, plus its linear terms if it has any."""
        trees = self.trees
        text, constant = self.linear_sum(i for i in trees.terms(leaf) if trees.term_output[i] == k)
        return self.amount(trees.value[leaf, k] + constant) + text

    def condition(self, condition: Condition, max_terms: int | None = None) -> str:
        """Return a condition as text. It mentions missing values only if training had any."""
        j, low = condition.feature, condition.low
        if condition.oblique is not None:
            text, constant = self.linear_sum(self.trees.terms(condition.oblique), max_terms)
            bound = self.amount(self.trees.threshold[condition.oblique] - constant)
            return f"{text.removeprefix(' +').strip()} {'<=' if low is None else '>'} {bound}"
        name, high = self.names[j], None if condition.high == math.inf else condition.high
        number, text = partial(self.number, j), ""
        if condition.levels is not None:
            text = self._format_levels(j, condition.levels)
        elif (cycle := self._cycle(j)) is not None and low != math.inf and {low, high} != {None}:
            words = range_in_words(cycle, low, high)
            text = words and f"{name} {words}"
        elif low is None:
            text = f"{name} is not missing" if high is None else f"{name} <= {number(high)}"
        elif high is None:
            text = "" if low == math.inf else f"{name} > {number(low)}"
        elif low < high:
            text = f"{number(low)} < {name} <= {number(high)}"
        if not text:  # A level's statistic varied by fold in training, so none may pass now.
            return f"{name} is missing" if condition.missing else f"{name} in {{}}"
        sources, schema = list(self._sources(j)), self.model.schema
        had_missing = schema.has_missing[sources].any() and sources[0] not in schema.vocabularies
        if j >= schema.n_columns:  # As for 0 / 0, or a rare group's mean.
            had_missing |= isinstance(self.model.feature_map.locate(j)[0], Generated)
        return f"{text} or missing" if condition.missing and had_missing else text

    def prediction(self, leaf: int) -> str:
        """Return what a leaf of a tree or a forest predicts: classes, numbers or equations."""
        target, values = self.model.target, self.trees.value[leaf]
        if self.classes:
            by_output = zip(self.classes, target.split_columns(values), strict=True)
            texts = [names[probabilities.argmax()] for names, probabilities in by_output]
        else:
            texts = [self.equation(leaf, k) for k in range(len(values))]
        if target.n_outputs == 1:
            return texts[0]
        return ", ".join(f"{name} = {x}" for name, x in zip(self.outputs, texts, strict=True))

    def _cycle(self, feature: int) -> int | None:
        """Return the part of the calendar that a feature is, if it is one."""
        if feature < self.model.schema.n_columns:
            return None
        transform, k = self.model.feature_map.locate(feature)
        return int(transform.cycles[k]) if isinstance(transform, Calendar) else None

    def _sources(self, feature: int) -> tuple[int, ...]:
        derived = feature - self.model.schema.n_columns
        return (feature,) if derived < 0 else self.model.feature_map.sources[derived]

    def _format_levels(self, j: int, passes: Mask) -> str:
        """List the levels that pass or, if unseen levels pass too, the levels that do not."""
        levels = self.model.schema.levels[j]
        listed = [format_name(levels[i]) for i in np.flatnonzero(passes[:-1] != passes[-1])]
        if not listed:
            return f"{self.names[j]} is not missing" if passes[-1] else ""
        if len(listed) == 1:
            return f"{self.names[j]} {'is not' if passes[-1] else 'is'} {listed[0]}"
        return f"{self.names[j]} {'not in' if passes[-1] else 'in'} {{{', '.join(listed)}}}"


def conjoin(conditions: Sequence[str]) -> str:
    """Join conditions with "and"."""
    is_alone = len(conditions) == 1
    bracketed = (x if is_alone or not x.endswith(" or missing") else f"({x})" for x in conditions)
    return " and ".join(bracketed) or "true"
