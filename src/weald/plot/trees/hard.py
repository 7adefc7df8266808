"""The cards of a hard tree."""

import numpy as np

from weald.explain.formatting import cell, count, figure, shown
from weald.explain.outputs import output_names
from weald.explain.text.conditions import Condition, Narrator
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.plot import style
from weald.plot.scales import Scale
from weald.plot.trees.cards import Card, Divide, Rows, share_of_rows
from weald.runtime.arrays import F64, I64
from weald.tables.frames import as_frame
from weald.tables.reading.scalars import Kind

_MOST_TERMS = 2


class _Brief(Narrator):
    def amount(self, x: float, digits: int = 3) -> str:
        return figure(x, 3)

    def number(self, column: int, x: float) -> str:
        if self.model.schema.kinds[column] != Kind.NUMBER:
            return super().number(column, x).removesuffix(" 00:00:00")
        return f"{x:.5g}" if abs(x) < 1000 else f"{round(x, 2):.15g}"


class HardTree:
    """Tree t of a model, for output k.

    Attributes:
        widths: the number of cards that would end the tree, if cut at each depth.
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
            return shown(model.target.labels[self.k])
        level, output = divmod(int(self.tree.tree_output[0]), len(names))
        name, levels = (
            "the score of " * model.target.classifies + cell(names[output]),
            model.output.levels,
        )
        return name if levels is None else f"quantile {levels[level]:g} of {name}"

    def __init__(self, model: Model[HardTrees], t: int, k: int, rows: Rows) -> None:
        self.model, self.k, self.rows = model, k, rows
        self.narrator, self.root = _Brief(model, None, None, None), int(model.member.trees.roots[t])
        tree = self.tree = model.member.trees.tree(t)
        self.values = tree.node_values()
        self.n_splits = tree.sum_upward((tree.feature >= 0).astype(np.int64))
        self.widths = np.cumsum([1, *(len(level) // 2 for level in tree.levels[1:])]).tolist()

    def cards(self, depth: int) -> Card:
        visit = float(self.rows.highlighted is not None)
        return self._card(0, np.arange(len(self.rows.y)), visit, depth)

    def _card(self, node: int, here: I64, visit: float, depth: int) -> Card:
        tree, table, highlighted = self.tree, self.rows.table, self.rows.highlighted
        size = tree.cover[node] / tree.cover[0] if table is None else len(here) / table.n_rows
        note = count(len(here), "row") if len(here) else "no rows"
        if table is None:
            note = share_of_rows(size)
        card = Card([], note, here, np.ones(len(here)), size, visit)
        if tree.averaged:
            card.outcome = self._outcome(node)
        if tree.feature[node] < 0 or not depth:
            card.lines, card.is_cut_off = self._say_outcome(node), bool(self.n_splits[node])
            if card.is_cut_off:
                card.lines = [card.lines[0], "+" + count(int(self.n_splits[node]), "split")]
            return card
        condition = self.narrator.sides(self.root + node)[0]
        card.lines, measure = [self.narrator.say(condition, _MOST_TERMS)], self.narrator.measure
        values = np.empty(0) if table is None else measure(condition, table.take(here))
        own = measure(condition, highlighted) if highlighted is not None and visit else np.empty(0)
        if len(own):
            card.note += f"; this row: {self._say_value(condition, own)}"
        if len(values):
            card.divide = self._divide(condition, values, own)
        passes, own_passes = condition.passes(values), condition.passes(own).sum()
        card.children = [
            self._card(tree.left[node], here[passes], own_passes, depth - 1),
            self._card(tree.left[node] + 1, here[~passes], len(own) - own_passes, depth - 1),
        ]
        return card

    def _divide(self, condition: Condition, values: F64, own: F64) -> Divide:
        if condition.oblique is not None:
            cut, shift = (
                self.model.member.trees.threshold[condition.oblique],
                self._constant(condition),
            )
            return Divide(values - shift, cut - shift, np.r_[own, np.nan][0] - shift)
        both = np.r_[own, values]
        scale = Scale(self.model.schema, condition.column, both, len(both))
        places = scale.place(both)
        if not scale.is_category:
            cut = scale.place(np.array([condition.high]))[0]
            return Divide(places[len(own) :], cut, np.r_[places[: len(own)], np.nan][0], scale)
        codes, passes = places.astype(np.intp), condition.passes(both)
        counts, goes_left = np.bincount(codes), np.bincount(codes, passes) > 0
        order = np.lexsort((np.where(goes_left, counts, -counts), ~goes_left))
        x = order.argsort()[codes].astype(np.float64)
        names = tuple(scale.names[i] for i in order)
        return Divide(
            x[len(own) :], goes_left.sum() - 0.5, x[0] if len(own) else np.nan, names=names
        )

    def _outcome(self, node: int) -> F64:
        target, values = self.model.target, self.values[node]
        return target.split_columns(values)[self.k] if target.classifies else values[[self.k]]

    def _say_outcome(self, node: int) -> list[str]:
        tree, classifies = self.tree, self.model.target.classifies
        k = int(self.values[node].argmax()) if classifies else min(self.k, tree.value.shape[1] - 1)
        terms = [
            i for i in self.model.member.trees.terms(self.root + node) if tree.feature[node] < 0
        ]
        terms = [i for i in terms if self.model.member.trees.term_output[i] == k]
        slopes = [f"and {count(len(terms), 'slope')}"] * bool(terms)
        if not tree.averaged:
            adds = f"adds {style.signed(self.model.output.factor * self.values[node, k])}"
            if classifies and tree.value.shape[1] > 1 and self.values[node, k]:
                adds += f" to {self.narrator.classes[0][k]}"
            return [adds, *slopes]
        outcome = self._outcome(node)
        if not classifies:
            return [style.amount(outcome[0]), *slopes]
        return [self.narrator.classes[self.k][outcome.argmax()], f"{outcome.max():.0%} sure"]

    def _constant(self, condition: Condition) -> float:
        """Return what the words for an oblique split move across to its threshold."""
        return self.narrator.sum_of(self.model.member.trees.terms(condition.oblique or 0))[1]

    def _say_value(self, condition: Condition, value: F64) -> str:
        if condition.oblique is not None:
            return style.amount(value[0] - self._constant(condition))
        schema = self.model.schema.take(np.array([condition.column]))
        if schema.levels and value[0] == schema.n_levels[0]:
            return "a new level"
        return shown(
            cell(as_frame(schema, value[:, None], schema.is_integer).astype(object).iloc[0, 0])
        )
