"""Turn the nodes of a hard tree into cards for `plot.tree`."""

import numpy as np

from weald.explain.outputs import output_names
from weald.explain.text.conditions import Condition, TreeFormatter
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.plot import style
from weald.plot.scales import Scale
from weald.plot.trees.cards import Card, Rows, SplitAxis, percent_of_rows
from weald.runtime.arrays import F64, I64
from weald.tables.formatting import count, format_cell, format_name, format_number
from weald.tables.frames import as_frame
from weald.tables.table import Table

_MAX_TERMS = 2


class _RoundingFormatter(TreeFormatter):
    """A formatter that rounds numbers, so that they fit on a card."""

    def amount(self, x: float, digits: int = 3) -> str:
        return format_number(x, 3)

    def number(self, feature: int, x: float) -> str:
        if self.is_time(feature):
            return super().number(feature, x).removesuffix(" 00:00:00")
        return f"{x:.5g}" if abs(x) < 1000 else f"{round(x, 2):.15g}"


class HardTree:
    """Makes the cards of tree t of a model of hard trees, for output k.

    Attributes:
        widths: the number of leaves that the tree would have if it were cut at each depth.
    """

    noun, remarks = "tree", ()

    @staticmethod
    def count_trees(model: Model[HardTrees]) -> int:
        return len(model.member.trees)

    @property
    def subject(self) -> str:
        """What the tree predicts: a target or, in a booster, one of its raw sums."""
        model, names = self.model, output_names(self.model)
        if self.tree.averaged or self.tree.value.shape[1] > 1:
            return format_name(model.target.labels[self.k])
        level, output = divmod(int(self.tree.tree_output[0]), len(names))
        name = "the score of " * model.target.classifies + format_cell(names[output])
        levels = model.output.levels
        return name if levels is None else f"quantile {levels[level]:g} of {name}"

    def __init__(self, model: Model[HardTrees], t: int, k: int, rows: Rows) -> None:
        self.model, self.k, self.rows, self.trees = model, k, rows, model.member.trees
        self.formatter = _RoundingFormatter(model, None, None, None)
        self.root = int(self.trees.roots[t])
        tree = self.tree = self.trees.tree(t)
        self.values = tree.node_values()
        self.n_splits = tree.sum_upward((tree.feature >= 0).astype(np.int64))
        self.widths = np.cumsum([1, *(len(level) // 2 for level in tree.levels[1:])]).tolist()

    def cards(self, depth: int) -> Card:
        """Return the root's card, with the cards below it down to this depth."""
        visit = float(self.rows.highlighted is not None)
        return self._card(0, np.arange(len(self.rows.y)), visit, depth)

    def _card(self, node: int, here: I64, visit: float, depth: int) -> Card:
        """Return the card of a node that the rows `here` reach, with `depth` more levels below."""
        tree, table, highlighted = self.tree, self.rows.table, self.rows.highlighted
        size = tree.cover[node] / tree.cover[0] if table is None else len(here) / table.n_rows
        note = count(len(here), "row") if len(here) else "no rows"
        if table is None:
            note = percent_of_rows(size)
        card = Card([], note, here, np.ones(len(here)), size, visit)
        if tree.averaged:
            card.prediction = self._prediction(node)
        if tree.feature[node] < 0 or not depth:
            card.lines, card.is_cut_off = self._leaf_heading(node), bool(self.n_splits[node])
            if card.is_cut_off:
                card.lines = [card.lines[0], "+" + count(int(self.n_splits[node]), "split")]
            return card
        condition = self.formatter.sides(self.root + node)[0]
        card.lines = [self.formatter.condition(condition, _MAX_TERMS)]
        values = self._tested_values(condition, table and table.take(here))
        own = self._tested_values(condition, highlighted if visit else None)
        if len(own):
            card.note += f"; this row: {self._format_value(condition, own)}"
        if len(values):
            card.split = self._split_axis(condition, values, own)
        passes, own_passes = condition.passes(values), condition.passes(own).sum()
        card.children = [
            self._card(tree.left[node], here[passes], own_passes, depth - 1),
            self._card(tree.left[node] + 1, here[~passes], len(own) - own_passes, depth - 1),
        ]
        return card

    def _tested_values(self, condition: Condition, table: Table | None) -> F64:
        """Return the values that a condition tests: a feature's, or an oblique split's sums."""
        if table is None:
            return np.empty(0)
        trees, features = self.trees, self.model.feature_map.encode(table)
        if condition.oblique is None:
            return features.column(condition.feature)
        total = np.zeros(table.n_rows)
        for i in trees.terms(condition.oblique):
            x = features.column(trees.term_feature[i]).clip(trees.term_low[i], trees.term_high[i])
            total += np.nan_to_num(trees.term_slope[i] * (x - trees.term_centre[i]))
        return total

    def _split_axis(self, condition: Condition, values: F64, own: F64) -> SplitAxis:
        """Place the node's rows' values, and the highlighted row's `own`, along the split."""
        if not self._tests_column(condition):
            shift, cut = self._constant(condition), np.float64(condition.high)
            return SplitAxis(values - shift, cut - shift, np.r_[own, np.nan][0] - shift)
        both = np.r_[own, values]
        scale = Scale(self.model.schema, condition.feature, both, len(both))
        x = scale.positions(both)
        if not scale.is_category:
            cut = scale.positions(np.array([condition.high]))[0]
            return SplitAxis(x[len(own) :], cut, x[0] if len(own) else np.nan, scale)
        codes, passes = x.astype(np.intp), condition.passes(both)
        counts, goes_left = np.bincount(codes), np.bincount(codes, passes) > 0
        order = np.lexsort((np.where(goes_left, counts, -counts), ~goes_left))
        x, cut = order.argsort()[codes].astype(np.float64), goes_left.sum() - 0.5
        names = tuple(scale.names[i] for i in order)
        return SplitAxis(x[len(own) :], cut, x[0] if len(own) else np.nan, names=names)

    def _tests_column(self, condition: Condition) -> bool:
        """Whether a condition tests one of the user's columns, not a sum or a derived feature."""
        return condition.oblique is None and condition.feature < self.model.schema.n_columns

    def _prediction(self, node: int) -> F64:
        target, values = self.model.target, self.values[node]
        return target.split_columns(values)[self.k] if target.classifies else values[[self.k]]

    def _leaf_heading(self, node: int) -> list[str]:
        """Return the heading of a leaf: what it predicts or, in a booster, what it adds."""
        tree, classifies = self.tree, self.model.target.classifies
        k = int(self.values[node].argmax()) if classifies else min(self.k, tree.value.shape[1] - 1)
        terms = self.trees.terms(self.root + node) if tree.feature[node] < 0 else ()
        n_slopes = sum(int(self.trees.term_output[i] == k) for i in terms)
        slopes = [f"and {count(n_slopes, 'slope')}"] * bool(n_slopes)
        if not tree.averaged:
            adds = f"adds {style.signed(self.model.output.factor * self.values[node, k])}"
            if classifies and tree.value.shape[1] > 1 and self.values[node, k]:
                adds += f" to {self.formatter.classes[0][k]}"
            return [adds, *slopes]
        prediction = self._prediction(node)
        if not classifies:
            return [style.amount(prediction[0]), *slopes]
        return [self.formatter.classes[self.k][prediction.argmax()], f"{prediction.max():.0%} sure"]

    def _constant(self, condition: Condition) -> float:
        """Return the constant that an oblique split's text moves across to its threshold, or 0."""
        terms = () if condition.oblique is None else self.trees.terms(condition.oblique)
        return self.formatter.linear_sum(terms)[1]

    def _format_value(self, condition: Condition, value: F64) -> str:
        """Return the highlighted row's value at a split, as text."""
        if not self._tests_column(condition):
            return style.amount(value[0] - self._constant(condition))
        schema = self.model.schema.take(np.array([condition.feature]))
        if schema.levels and value[0] == schema.n_levels[0]:
            return "a new level"
        frame = as_frame(schema, value[:, None], schema.is_integer)
        return format_name(format_cell(frame.astype(object).iloc[0, 0]))
