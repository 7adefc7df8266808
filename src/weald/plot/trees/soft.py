"""Turn the nodes of a soft tree into cards for `plot.tree`."""

import numpy as np

from weald.estimators.views.soft_tree import input_names
from weald.explain.outputs import class_labels
from weald.models.model import Model
from weald.models.soft.member import SoftTrees
from weald.models.soft.predictor import SoftPredictor
from weald.plot import style
from weald.plot.trees.cards import VISITED, Card, Rows, SplitAxis, percent_of_rows
from weald.runtime.arrays import F64
from weald.tables.formatting import count, format_name

_TERMS = 2


class SoftTree:
    """Makes the cards of tree t of a soft model, for output k.

    Every row reaches every node with some probability. A highlighted row is last in the arrays.

    Attributes:
        widths: the number of leaves that the tree would have if it were cut at each depth.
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
        self.subject = format_name(model.target.labels[k])
        self.widths = [1 << depth for depth in range(soft.steepness.shape[1] + 1)]

    def cards(self, depth: int) -> Card:
        """Return the root's card, with the cards below it down to this depth."""
        return self._card(0, slice(0, self.widths[-1]), depth)

    def _card(self, gate: int, leaves: slice, depth: int) -> Card:
        """Return the card of the node above these leaves, with `depth` more levels below it."""
        n, paths = self.n_rows, self.routing.weights[:, leaves].sum(axis=1)
        visit, size = float(paths[n:].sum()), float(paths[:n].mean())
        note = percent_of_rows(size)
        if visit > VISITED:
            note = f"{note.split()[0]}; this row {visit:.0%}"
        card = Card([], note, np.arange(n), paths[:n], size, visit, edge_labels=("low", "high"))
        n_leaves = leaves.stop - leaves.start
        if n_leaves == 1 or not depth:
            card.prediction, card.is_cut_off = self._prediction(leaves), n_leaves > 1
            card.lines = self._leaf_heading(card.prediction, leaves)
            return card
        own = self.logits[n, gate] if visit > VISITED else np.nan
        card.split = SplitAxis(self.logits[:n, gate], 0.0, own, is_soft=True)
        middle = leaves.start + n_leaves // 2
        card.lines = self._gate_heading(gate)
        card.children = [
            self._card(2 * gate + 1, slice(leaves.start, middle), depth - 1),
            self._card(2 * gate + 2, slice(middle, leaves.stop), depth - 1),
        ]
        return card

    def _gate_heading(self, gate: int) -> list[str]:
        """Return the heading of a gate: its largest coefficients."""
        coefs = self.soft.logits[0, gate, 1:]
        leading = np.argsort(-np.abs(coefs), kind="stable")[:_TERMS]
        lines = [f"{style.signed(coefs[i], 2)} {format_name(self.names[i])}" for i in leading]
        return lines or ["a constant"]

    def _prediction(self, leaves: slice) -> F64:
        """Return the mean prediction of these leaves, weighted by the rows that reach them."""
        soft, outputs = self.soft, self.routing.outputs[: self.n_rows, :, leaves]
        weights = self.routing.weights[: self.n_rows, None, leaves] + 1e-300
        mean = (weights * outputs).sum((0, 2)) / weights.sum()
        if soft.classifies:
            return np.asarray(mean)
        return self.model.output.transform((soft.centre + soft.scale * mean)[None])[0, [self.k]]

    def _leaf_heading(self, prediction: F64, leaves: slice) -> list[str]:
        soft, k = self.soft, self.k
        if soft.classifies:
            classes = class_labels(self.model.target, 0)
            lines = [classes[prediction.argmax()], f"{prediction.max():.0%} sure"]
        else:
            deviation = np.sqrt(soft.covariances[0, leaves.start, k, k]) * soft.scale[k]
            spread = f"± {style.amount(deviation, 2)}"
            if self.model.target.on_log_scale:
                spread = f"\N{MULTIPLICATION SIGN}/÷ {style.amount(np.exp(deviation), 3)}"
            lines = [style.amount(prediction[0]), spread + ", sloped" * soft.is_affine]
        n_gates = leaves.stop - leaves.start - 1
        return [lines[0], "+" + count(n_gates, "gate")] if n_gates else lines
