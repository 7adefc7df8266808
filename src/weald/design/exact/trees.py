"""Hard trees as a mixed-integer linear program, after Mišić.

Each threshold of a column has a binary, and each node the fraction of the point that reaches it.
Affine leaves and oblique splits add big-M constraints.
"""

import bisect
import itertools
from collections import defaultdict
from dataclasses import replace

import numpy as np

from weald.design.search.new_levels import NewLevels
from weald.design.search.program import Linear, Program, total
from weald.design.search.space import Space
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.runtime.arrays import F64
from weald.tables.features.indicators import Indicators
from weald.tables.names import quote_list

_MARGIN = 1e-5  # Of a range. A value above a threshold is so far above, as the solver is inexact.
_ONE = Linear(1.0)


class TooManyLeavesError(ValueError):
    """More leaves can be reached than the caller allows."""


class TreeProgram:
    """A `program` whose `sums` are a model's raw sums, at the `values` of its columns."""

    def __init__(
        self, model: Model[HardTrees], space: Space, levels: NewLevels, most_leaves: float
    ) -> None:
        self.model, self.space, self.trees = model, space, model.member.trees
        self.program = Program()
        self.values, self.indicators = space.add_to(self.program, list(range(len(space.low))))
        self.has_terms: set[int] = set()  # The columns whose exact value matters.
        self._cuts = defaultdict[int, dict[tuple[float, float], Linear]](dict)
        self._capped: dict[tuple[int, float], Linear] = {}
        self._cases = {f: self._cases_of(f, levels) for f in self.trees.used_features.tolist()}
        self._n_leaves_left = most_leaves
        trees, terms = self.trees, [[Linear(x)] for x in self.trees.baseline.tolist()]
        for t, first in enumerate(trees.tree_output.tolist()):
            for k, value in enumerate(self._tree(t), first):
                terms[k].append(value)
        factor = model.output.factor / (len(trees) if trees.averaged else 1)
        shifts = fixed_shifts(model, space, levels).tolist()
        self.sums = [total(x) * factor + shift for x, shift in zip(terms, shifts, strict=True)]

    def at_most(self, j: int, threshold: float) -> Linear:
        """Return a flag of whether number j is at most the threshold. `link` must follow."""
        space, allowed = self.space, self.space.choices.get(j)
        if not space.low[j] <= threshold < space.high[j]:
            return Linear(float(threshold >= space.high[j]))
        if allowed is not None:
            above = allowed.searchsorted(threshold, "right")
            ends = allowed.item(above - 1), allowed.item(above)
        elif space.is_integer[j]:
            ends = float(np.floor(threshold)), float(np.floor(threshold)) + 1
        else:
            ends = threshold, threshold + _MARGIN * (space.high.item(j) - space.low.item(j))
        if ends not in self._cuts[j]:
            self._cuts[j][ends] = self.program.binary()
        return self._cuts[j][ends]

    def link(self) -> None:
        """Order each column's flags, and hold its value between the thresholds that they choose."""
        for j in self._cuts:
            flags, lows, highs = self._cells(j)
            for first, second in itertools.pairwise(flags):
                self.program.constrain(second - first, low=0)
            for ends, sign in (lows, 1.0), (highs, -1.0):
                end = total(
                    x * -step for x, step in zip(flags, np.diff(ends).tolist(), strict=True)
                )
                self.program.constrain((self.values[j] - end - ends[-1]) * sign, low=0)

    def cell(self, solution: F64) -> Space:
        """Return the part of the space in which every flag is as in the solution."""
        low, high, choices = self.space.low.copy(), self.space.high.copy(), dict(self.space.choices)
        for j in self._cuts:
            flags, lows, highs = self._cells(j)
            k = bisect.bisect([x.at(solution) > 0.5 for x in flags], False)
            low[j], high[j] = lows[k], highs[k]
            if j in choices:
                choices[j] = choices[j][(low[j] <= choices[j]) & (choices[j] <= high[j])]
        for j in self.space.levels:
            low[j] = high[j] = round(self.values[j].at(solution))
        return replace(self.space, low=low, high=high, levels={}, choices=choices)

    def _cells(self, j: int) -> tuple[list[Linear], list[float], list[float]]:
        """Return column j's ascending flags, and the ends of the cells before and after each."""
        ends, flags = zip(*sorted(self._cuts[j].items()), strict=True)
        highs = [*(x[0] for x in ends), self.space.high.item(j)]
        lows = [
            self.space.low.item(j),
            *(min(x[1], top) for x, top in zip(ends, highs[1:], strict=True)),
        ]
        return list(flags), lows, highs

    def _cases_of(self, feature: int, levels: NewLevels) -> list[tuple[float, Linear]] | None:
        """Return each value of a feature with its flag, or None for a free column of numbers."""
        feature_map, space, n_columns = self.model.feature_map, self.space, len(self.values)
        sources = [feature] if feature < n_columns else feature_map.sources[feature - n_columns]
        points, flags = space.low[None], [_ONE]
        free = [j for j in sources if space.is_free[j]]
        if len(free) == 1 and free[0] in space.levels:
            points = points.repeat(len(space.levels[free[0]]), axis=0)
            flags = list(self.indicators[free[0]].values())
            points[:, free[0]] = space.levels[free[0]]
        elif free and feature < n_columns:
            return None
        elif free and not isinstance(feature_map.locate(feature)[0], Indicators):
            labels = self.model.schema.labels
            raise ValueError(
                f"The model's feature {feature_map.names(labels)[feature]!r} is not linear. Give "
                f"{quote_list([labels[j] for j in free])} a fixed value."
            )
        values = feature_map.encode(levels.table(points)).column(feature)
        return list(zip(values.tolist(), flags, strict=True))

    def _tree(self, t: int) -> list[Linear]:
        """Add a tree, and return what it adds to each of its outputs."""
        trees, program, root = self.trees, self.program, self.trees.roots.item(t)
        stack, leaves = [(root, _ONE)], []
        while stack:
            node, flow = stack.pop()
            if trees.feature[node] < 0:
                leaves.append((node, flow))
                continue
            left, flag = root + trees.left.item(node), self._goes_left(node)
            if not flag.weights:
                stack.append((left + (not flag.constant), flow))
                continue
            parts = program.variable(), program.variable()
            program.constrain(total(parts) - flow, 0, 0)
            program.constrain(parts[0] - flag, high=0)
            program.constrain(parts[1] + flag, high=1)
            stack += zip((left, left + 1), parts, strict=True)
        self._n_leaves_left -= sum(1 + 3 * bool(trees.n_terms[node]) for node, _ in leaves) - 1
        if self._n_leaves_left < 0:
            raise TooManyLeavesError
        return [
            total(
                flow * trees.value.item(node, k) + self._where(flow, self._affine(node, k))
                for node, flow in leaves
            )
            for k in range(trees.value.shape[1])
        ]

    def _goes_left(self, node: int) -> Linear:
        trees, program = self.trees, self.program
        feature, threshold = trees.feature.item(node), trees.threshold.item(node)
        if trees.n_terms[node]:
            low, high = program.range_of(value := self._affine(node, 0))
            if not low <= threshold < high:
                return Linear(float(threshold >= high))
            flag = program.binary()
            program.implies(_ONE - flag, value * -1.0, -threshold - _MARGIN * (high - low))
            program.implies(flag, value, max(threshold - _MARGIN * (high - low), low))
            return flag
        if (cases := self._cases[feature]) is None:
            return self.at_most(feature, threshold)

        def is_left(x: float) -> bool:
            if x == x and trees.n_levels[feature]:
                return bool(trees.level_left[trees.set_start[node] + int(x)])
            return x <= threshold if x == x else bool(trees.missing_left[node])

        flags = [flag for x, flag in cases if is_left(x)]
        return _ONE if len(flags) == len(cases) else total(flags)

    def _affine(self, node: int, output: int) -> Linear:
        """Return the sum of a node's terms for one output."""
        trees, terms = self.trees, []
        for i in (i for i in trees.terms(node) if trees.term_output[i] == output):
            feature, centre = trees.term_feature.item(i), trees.term_centre.item(i)
            low, high = trees.term_low.item(i), trees.term_high.item(i)
            if (cases := self._cases[feature]) is None:
                self.has_terms.add(feature)
                value = (
                    self._at_most_value(feature, high)
                    - self._at_most_value(feature, low)
                    + low
                    - centre
                )
            else:
                value = total(
                    flag * (min(max(x, low), high) - centre) for x, flag in cases if x == x
                )
            terms.append(value * trees.term_slope.item(i))
        return total(terms)

    def _at_most_value(self, j: int, cap: float) -> Linear:
        """Return the lesser of number j and a cap."""
        value, program, low = self.values[j], self.program, self.space.low.item(j)
        if not low < cap < self.space.high[j]:
            return Linear(cap) if cap <= low else value
        if (j, cap) not in self._capped:
            self._capped[j, cap] = capped = program.between(low, cap)
            program.constrain(value - capped, low=0)
            program.implies(is_below := program.binary(), value - capped)
            program.implies(_ONE - is_below, capped * -1.0, -cap)
        return self._capped[j, cap]

    def _where(self, flow: Linear, value: Linear) -> Linear:
        """Return the product of a flow, which is 0 or 1, and a value."""
        if not (flow.weights and value.weights):
            return value * flow.constant if value.weights else flow * value.constant
        program, (low, high) = self.program, self.program.range_of(value)
        product = program.between(min(low, 0), max(high, 0))
        for own, part in (flow, product), (_ONE - flow, value - product):
            program.constrain(part - own * low, low=0)
            program.constrain(part - own * high, high=0)
        return product


def fixed_shifts(model: Model, space: Space, levels: NewLevels) -> F64:
    """Return what an offset adds to the raw sums. It, and any time, must be fixed."""
    output, table = model.output, levels.table(space.low[None])
    if output.offset is not None and space.is_free[j := output.offset.column]:
        raise ValueError(f"Give the exposure or offset {model.schema.label(j)!r} a fixed value.")
    if output.horizon is not None:
        j, last = output.horizon.column, levels.table(space.high[None])
        if len(output.horizon.later_rows(last)):
            raise ValueError(
                f"Later times are not predicted by the trees alone. Keep {model.schema.label(j)!r} "
                "within the training range."
            )
    return np.asarray(output.shifted(np.zeros((1, output.n_sums)), output.offsets(table))[0])
