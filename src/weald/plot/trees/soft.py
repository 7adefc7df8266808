"""The cards of a soft tree. Every row comes to every node, by its probability of doing so."""

import numpy as np

from weald.estimators.views.soft_tree import input_names
from weald.explain.formatting import cell, count, shown
from weald.models.model import Model
from weald.models.soft.member import SoftTrees
from weald.models.soft.predictor import SoftPredictor
from weald.plot import style
from weald.plot.trees.cards import VISITED, Card, Divide, Rows, share_of_rows
from weald.runtime.arrays import F64

_TERMS = 2


class SoftTree:
    """Tree t of a model, for output k. The highlighted row, if any, is the last in its arrays.

    Attributes:
        widths: the number of cards that would end the tree, if cut at each depth.
    """

    noun = "soft tree"
    remarks = ("A gate sums its standardised inputs; the two largest terms are named.",)

    @staticmethod
    def count_trees(model: Model[SoftTrees]) -> int:
        return len(model.member.soft)

    def __init__(self, model: Model[SoftTrees], t: int, k: int, rows: Rows) -> None:
        self.model, self.k, self.n_rows = model, k, len(rows.y)
        soft = self.soft = model.member.soft.take(slice(t, t + 1))
        tables = [table for table in (rows.table, rows.highlighted) if table is not None]
        block = np.vstack([model.feature_map.encode(table).block(slice(None)) for table in tables])
        self.routing, self.names = SoftPredictor(soft).route(block), input_names(model)
        self.logits = soft.logits[0, :, 0] + soft.embedding.apply(block) @ soft.logits[0, :, 1:].T
        self.subject = shown(model.target.labels[k])
        self.widths = [1 << depth for depth in range(soft.steepness.shape[1] + 1)]

    def cards(self, depth: int) -> Card:
        return self._card(0, slice(0, self.widths[-1]), depth)

    def _card(self, gate: int, leaves: slice, depth: int) -> Card:
        n, paths = self.n_rows, self.routing.weights[:, leaves].sum(axis=1)
        visit, size = float(paths[n:].sum()), float(paths[:n].mean())
        note = share_of_rows(size)
        if visit > VISITED:
            note = f"{note.split()[0]}; this row {visit:.0%}"
        card = Card([], note, np.arange(n), paths[:n], size, visit, answers=("low", "high"))
        n_leaves = leaves.stop - leaves.start
        if n_leaves == 1 or not depth:
            card.outcome, card.is_cut_off = self._outcome(leaves), n_leaves > 1
            card.lines = self._say_outcome(card.outcome, leaves)
            return card
        own = self.logits[n, gate] if visit > VISITED else np.nan
        card.divide = Divide(self.logits[:n, gate], 0.0, own, is_soft=True)
        middle = leaves.start + n_leaves // 2
        card.lines = self._say_gate(gate)
        card.children = [
            self._card(2 * gate + 1, slice(leaves.start, middle), depth - 1),
            self._card(2 * gate + 2, slice(middle, leaves.stop), depth - 1),
        ]
        return card

    def _say_gate(self, gate: int) -> list[str]:
        slopes = self.soft.logits[0, gate, 1:]
        leading = np.argsort(-np.abs(slopes), kind="stable")[:_TERMS]
        lines = [f"{style.signed(slopes[i], 2)} {shown(self.names[i])}" for i in leading]
        return lines or ["a constant"]

    def _outcome(self, leaves: slice) -> F64:
        """Return the mean of these leaves' answers, for the rows that come to them."""
        weights = self.routing.weights[: self.n_rows, None, leaves] + 1e-300
        mean = (weights * self.routing.outputs[: self.n_rows, :, leaves]).sum(
            (0, 2)
        ) / weights.sum()
        return np.asarray(
            mean if self.soft.classifies else (self.soft.centre + self.soft.scale * mean)[[self.k]]
        )

    def _say_outcome(self, outcome: F64, leaves: slice) -> list[str]:
        soft, k = self.soft, self.k
        if soft.classifies:
            classes = np.asarray(self.model.target.classes)
            lines = [cell(classes[outcome.argmax()]), f"{outcome.max():.0%} sure"]
        else:
            deviation = np.sqrt(soft.covariances[0, leaves.start, k, k]) * soft.scale[k]
            lines = [
                style.amount(outcome[0]),
                f"± {style.amount(deviation, 2)}" + ", sloped" * soft.is_affine,
            ]
        n_gates = leaves.stop - leaves.start - 1
        return [lines[0], "+" + count(n_gates, "gate")] if n_gates else lines
