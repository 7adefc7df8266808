"""A RuleFit model as a short table."""

from typing import Any, NamedTuple

import numpy as np

from weald.estimators.rulefit import RuleFit
from weald.explain.text.conditions import Narrator, conjoin
from weald.models.output import Link
from weald.runtime.arrays import F64

_MOST_COLUMNS = 4  # With more outputs, a rule's line names only its extreme weights.


class WeightedRule(NamedTuple):
    """What a row gains if it meets the conditions or, of a linear term, for each unit of it.

    Attributes:
        kind: "baseline", "rule" or "linear".
        weight: a number, or one for each output or, of three or more, each class.
        cover: the share of the training rows' weight that it applies to.
        importance: its share of the variance that all the terms add, each by itself.
    """

    kind: str
    conditions: tuple[str, ...]
    weight: Any
    cover: float
    importance: float


def list_terms(model: RuleFit, narrator: Narrator) -> list[WeightedRule]:
    """Return the baseline, and then the rules and linear terms, the most important first."""
    trees, factor = narrator.trees, narrator.model.output.factor
    whole, found, last = float(trees.gains().sum()) or 1.0, [], len(trees.feature) - 1

    def add(kind: str, words: tuple[str, ...], weight: F64, cover: float, gain: float) -> None:
        found.append(
            WeightedRule(kind, words, (factor * weight).squeeze()[()], cover, gain / whole)
        )

    for t, end in enumerate(model._ends.tolist()):
        root = int(trees.roots[t])
        cover, gain = trees.cover[end] / trees.cover[root], trees.gain[trees.nodes_of(t)].sum()
        add("rule", dict(narrator.paths(root))[end], trees.value[end], float(cover), float(gain))
    terms, baseline = np.array(trees.terms(last), int), trees.baseline.copy()
    for feature in np.unique(trees.term_feature[terms]):
        own = terms[trees.term_feature[terms] == feature]
        slopes = np.bincount(trees.term_output[own], trees.term_slope[own], len(baseline))
        words, folded = narrator.variable(own[0])
        baseline -= slopes * folded
        add("linear", (words,), slopes, 1.0, float(trees.term_gain[own].sum()))
    found.sort(key=lambda term: -term.importance)
    add("baseline", (), baseline, 1.0, 0.0)
    return [found[-1], *found[:-1]]


def lay_out(terms: list[WeightedRule], narrator: Narrator) -> str:
    names = narrator.classes[0] if narrator.classes else narrator.outputs
    title = {
        Link.LOGISTIC: f"The log-odds of {names[-1]} are",
        Link.SOFTMAX: "Each class's score is",
    }.get(narrator.model.output.link, "The prediction is")
    width = np.size(terms[0].weight)
    header = names if 1 < width <= _MOST_COLUMNS else ["weight"]
    table = [[*header, "cover", "importance", "rule"]]
    for term in terms:
        weights = np.atleast_1d(term.weight)
        cells = ["+" * bool(x > 0) + narrator.amount(x, 4) for x in weights]
        if width > _MOST_COLUMNS:
            ends = np.argsort(-weights, kind="stable")[[0, 1, -1]]
            cells = [", ".join(f"{names[k]} {cells[k]}" for k in ends)]
        words = {"baseline": "baseline", "linear": f"times {conjoin(term.conditions)}"}
        importance = "" if term.kind == "baseline" else f"{term.importance:.1%}"
        rule = words.get(term.kind, f"if {conjoin(term.conditions)}")
        table.append([*cells, f"{term.cover:.1%}", importance, rule])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)][:-1]
    lines = ["  ".join([*map(str.rjust, row, widths), row[-1]]) for row in table]
    note = " Of its weights, each line shows the two highest and the lowest." * (
        width > _MOST_COLUMNS
    )
    return "\n".join([f"{title} the sum of the weights that apply.{note}", *lines]) + "\n"
