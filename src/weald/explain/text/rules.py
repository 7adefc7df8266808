"""Export each path through a tree or a forest as an if-then rule: `export_rules`."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from weald.estimators.additive import AdditiveEstimator
from weald.estimators.base.cart import CartEstimator
from weald.estimators.rulefit import RuleFit
from weald.estimators.unwrapping import unwrap_predictor
from weald.explain.outputs import explained_model
from weald.explain.text.conditions import TreeFormatter, conjoin
from weald.explain.text.weighted_rules import WeightedRule, format_terms, list_terms
from weald.runtime.arrays import F64


class Rule(NamedTuple):
    """One leaf as a rule, with one condition for each column on the path to the leaf.

    Attributes:
        prediction: the leaf's class or value. For a linear leaf, its value at its rows' mean.
        cover: the number of the tree's training rows that meet the conditions.
        confidence: (n_correct + 1) / (cover + 2) for the class; with several outputs, the lowest.
        lift: the confidence divided by that class's frequency. Both are NaN in regression.
    """

    tree: int
    leaf: int
    conditions: tuple[str, ...]
    prediction: Any
    cover: int
    confidence: float
    lift: float


class Rules(str):
    """The rules as text, a line each. `rules` has them as tuples, and `to_frame` as a table."""

    rules: tuple[Rule | WeightedRule, ...]

    def __new__(cls, text: str, rules: tuple[Rule | WeightedRule, ...] = ()) -> Self:
        self = super().__new__(cls, text)
        self.rules = rules
        return self

    def __repr__(self) -> str:
        return str(self)

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each rule."""

        frame = pd.DataFrame(self.rules)
        return frame.assign(conditions=frame["conditions"].map(conjoin))


def export_rules(
    model: Any,
    feature_names: Sequence[object] | None = None,
    *,
    class_names: Sequence[object] | None = None,
    decimals: int | None = None,
    show_limits: bool = False,
) -> Rules:
    """Return the rules of a fitted tree, or of each tree of a forest, in order of their cover.

    For RuleFit, return the table of its rules and linear terms, and for an additive model a rule
    for each cell of each term. The result is a string, whose
    `rules` and `to_frame()` give the same rules as data. The arguments are as in `export_text`.
    """
    model = unwrap_predictor(model)
    fitted = explained_model(model)
    formatter = TreeFormatter(fitted, feature_names, class_names, decimals, show_limits)
    if isinstance(model, RuleFit | AdditiveEstimator):
        terms = list_terms(formatter)
        return Rules(format_terms(terms, formatter) + formatter.trend(), tuple(terms))
    if not isinstance(model, CartEstimator):
        raise TypeError("A booster's leaves are corrections, not predictions; use export_text.")
    trees, target, n_rows = formatter.trees, formatter.model.target, model._history.n_rows
    values, rules, lines = trees.node_values(), [], []
    for t, root in enumerate(trees.roots[:-1].tolist()):
        for node, conditions in sorted(formatter.paths(root), key=lambda found: -n_rows[found[0]]):
            cover, prediction = int(n_rows[node]), values[node].squeeze()[()]
            if target.classifies:
                prediction = target.decode(values[[node]])[0]
            confidence, lift = _confidence_and_lift(formatter, values[node], values[root], cover)
            rules.append(Rule(t, node - root, conditions, prediction, cover, confidence, lift))
            scores = f", confidence {confidence:.3f}, lift {lift:.2f}" * target.classifies
            rule = f"if {conjoin(conditions)} then {formatter.prediction(node)}"
            lines.append(f"tree {t}: " * (len(trees) > 1) + f"{rule}  [cover {cover}{scores}]")
    return Rules("\n".join(lines) + "\n" + formatter.trend(), tuple(rules))


def _confidence_and_lift(
    formatter: TreeFormatter, leaf: F64, root: F64, cover: int
) -> tuple[float, float]:
    """Return a rule's confidence and lift, from its leaf's and the root's class probabilities."""
    if not formatter.classes:
        return np.nan, np.nan
    each = zip(*map(formatter.model.target.split_columns, (leaf, root)), strict=True)
    probability, prior = min((here.max(), everywhere[here.argmax()]) for here, everywhere in each)
    confidence = float(probability * cover + 1) / (cover + 2)
    return confidence, confidence / float(prior)
