"""List the weighted rules of RuleFit or of an additive model, and format them as a table."""

from typing import Any, NamedTuple

import numpy as np

from weald.explain.text.conditions import TreeFormatter, conjoin
from weald.models.output import Link
from weald.runtime.arrays import F64

_MAX_COLUMNS = 4  # With more outputs, a rule's line names only its extreme weights.


class WeightedRule(NamedTuple):
    """One line of the table: a rule, a linear term or the baseline.

    Attributes:
        kind: "baseline", "rule" or "linear".
        weight: what a rule adds to a row that meets its conditions, or a linear term's coefficient.
            It is a number, or an array by output or, with three or more classes, by class.
        cover: the fraction of the training rows' weight that the term applies to.
        importance: the term's variance, as a fraction of the sum of all the terms' variances. In an
            additive model it is that of the whole curve or pair.
    """

    kind: str
    conditions: tuple[str, ...]
    weight: Any
    cover: float
    importance: float


def list_terms(formatter: TreeFormatter) -> list[WeightedRule]:
    """Return the baseline, and then the rules and linear terms, the most important first."""
    trees, factor = formatter.trees, formatter.model.output.factor
    total_gain, listed, last = float(trees.gains().sum()) or 1.0, [], len(trees.feature) - 1

    def add(kind: str, text: tuple[str, ...], weight: F64, cover: float, gain: float) -> None:
        weight = (factor * weight).squeeze()[()]
        listed.append(WeightedRule(kind, text, weight, cover, gain / total_gain))

    for t, root in enumerate(trees.roots[:-2].tolist()):
        gain = float(trees.gain[trees.nodes_of(t)].sum())
        for leaf, conditions in formatter.paths(root):
            if trees.value[leaf].any():
                add(
                    "rule",
                    conditions,
                    trees.value[leaf],
                    float(trees.cover[leaf] / trees.cover[root]),
                    gain,
                )
    terms, baseline = np.array(trees.terms(last), int), trees.baseline.copy()
    for feature in np.unique(trees.term_feature[terms]):
        own = terms[trees.term_feature[terms] == feature]
        coefs = np.bincount(trees.term_output[own], trees.term_slope[own], len(baseline))
        text, centre = formatter.variable(own[0])
        baseline -= coefs * centre
        add("linear", (text,), coefs, 1.0, float(trees.term_gain[own].sum()))
    listed.sort(key=lambda term: -term.importance)
    add("baseline", (), baseline, 1.0, 0.0)
    return [listed[-1], *listed[:-1]]


def format_terms(terms: list[WeightedRule], formatter: TreeFormatter) -> str:
    """Return the terms as a text table, under a line that says what they add up to."""
    names = formatter.classes[0] if formatter.classes else formatter.outputs
    title = {
        Link.LOGISTIC: f"The log-odds of {names[-1]} are",
        Link.SOFTMAX: "Each class's score is",
        Link.LOG: "The log of the prediction is",
    }.get(formatter.model.output.link, "The prediction is")
    width = np.size(terms[0].weight)
    header = names if 1 < width <= _MAX_COLUMNS else ["weight"]
    table = [[*header, "cover", "importance", "rule"]]
    for term in terms:
        weights = np.atleast_1d(term.weight)
        cells = ["+" * bool(x > 0) + formatter.amount(x, 4) for x in weights]
        if width > _MAX_COLUMNS:
            ends = np.argsort(-weights, kind="stable")[[0, 1, -1]]
            cells = [", ".join(f"{names[k]} {cells[k]}" for k in ends)]
        text = {"baseline": "baseline", "linear": f"times {conjoin(term.conditions)}"}
        importance = "" if term.kind == "baseline" else f"{term.importance:.1%}"
        rule = text.get(term.kind, f"if {conjoin(term.conditions)}")
        table.append([*cells, f"{term.cover:.1%}", importance, rule])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)][:-1]
    lines = ["  ".join([*map(str.rjust, row, widths), row[-1]]) for row in table]
    note = " Each line shows its two highest weights and its lowest." * (width > _MAX_COLUMNS)
    if (offset := formatter.model.output.offset) is not None:
        name = formatter.names[offset.column]
        title += f" log({name}) plus" if offset.is_exposure else f" {name} plus"
    return "\n".join([f"{title} the sum of the weights that apply.{note}", *lines]) + "\n"
