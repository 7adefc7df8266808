"""The best of an ensemble's rules and of the linear terms, and the model of any first few."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble, terms_of
from weald.models.hard.predictor import Predictor
from weald.models.links import Link
from weald.models.model import Model
from weald.runtime.arrays import F64, I64, F64x2, Maskx2
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.features.feature_map import Features
from weald.tables.targets import Target
from weald.training.calibrating import as_counts
from weald.training.numeric_columns import Numbers, gather_numbers
from weald.training.rules.rule_trees import Chains, candidate_nodes
from weald.training.rules.selection import Problem, select, solve

_SELECTING_ROWS = 8000
_MOST_NUMBERS = 500
_HEAVIEST = 1000.0  # In typical rows. Beside a heavier one, a logistic solver sees no others.
_NUMBER_DEVIATION = 0.4  # About a rule's, so that the lasso favours neither kind of term.


class Shortlist:
    """At `most` so many terms, the most useful first. `source` was trained on these `features`."""

    def __init__(
        self,
        source: Model,
        features: Features,
        train: Examples,
        most: int,
        seed: int,
        n_threads: int,
        tick: Callable[[], None],
    ) -> None:
        self.source, self.features, rows = source, features, np.arange(len(train))
        self.problem, self.centre, self.scale = _pose(train, source.target)
        if len(rows) > _SELECTING_ROWS:
            spared = 1 - _SELECTING_ROWS / len(rows)
            rows = rows[~train.holdout.split(spared, stream(seed))]
        nodes = candidate_nodes(source.trees)
        met = Chains.to(source.trees, nodes).met(features.take(rows), n_threads)
        distinct = _distinct(met)
        self.nodes = nodes[distinct]
        self.numbers = _telling(gather_numbers(train.table, source.schema.n_levels), self.problem)
        self.scores, self.means, self.units = _standardise(
            self.numbers.values, self.problem.weights
        )
        design = np.hstack([met[:, distinct], self.scores[rows]])
        self.chosen = select(design, self.problem.take(rows), len(distinct), most, tick)

    def __len__(self) -> int:
        return len(self.chosen)

    def model(self, size: int) -> Model:
        """Weigh the first terms on all the rows."""
        source, problem, chosen = self.source, self.problem, np.sort(self.chosen[:size])
        chains = Chains.to(source.trees, self.nodes[chosen[chosen < len(self.nodes)]])
        linear, n = chosen[chosen >= len(self.nodes)] - len(self.nodes), len(chains.ends)
        design = np.hstack([chains.met(self.features, 1), self.scores[:, linear]])
        slopes, intercepts = _weigh(design, problem)
        squares = problem.weights @ (design - np.average(design, 0, problem.weights)) ** 2
        gains, slopes = slopes**2 * squares / problem.weights.sum(), slopes * self.scale[:, None]
        rules = _valued(chains, slopes[:, :n], gains[:, :n].sum(axis=0), self.features, problem)
        baseline = self.centre + self.scale * intercepts
        leaf = TreeEnsemble.of_leaf(rules.n_levels, baseline, len(design))
        leaf = replace(leaf, **self._terms(linear, slopes[:, n:], gains[:, n:]))
        link = Link.LOGISTIC if source.target.n_columns == 2 else Link.SOFTMAX
        link = link if source.target.classifies else Link.IDENTITY
        members = (TreeEnsemble.joined([rules, leaf]),)
        return Model(source.schema, source.target, source.feature_map, members, (1.0,), link)

    def _terms(self, linear: I64, slopes: F64x2, gains: F64x2) -> dict[str, Any]:
        output, j = np.indices(slopes.shape).reshape(2, -1)
        numbers, number = self.numbers, linear[j]
        return terms_of(
            1, 0 * j, feature=numbers.column[number], output=output, centre=self.means[number],
            slope=slopes.ravel() / self.units[number], gain=gains.ravel(),
            low=numbers.low[number], high=numbers.high[number],
        )  # fmt: skip


def _pose(train: Examples, target: Target) -> tuple[Problem, F64, F64]:
    """Return the problem, with the centre and the scale that turn its scores into the model's."""
    y, weights = target.as_columns(train.y), train.relative_weights().astype(np.float64)
    if target.classifies:
        weights = np.minimum(weights, _HEAVIEST)
        weights *= as_counts(weights).sum() / weights.sum()  # Heavy rows are no more evidence.
        y = y[:, 1:] if y.shape[1] == 2 else y
        return Problem(y, train.y, weights), np.zeros(y.shape[1]), np.ones(y.shape[1])
    scores, centre, scale = _standardise(y.T, weights)
    return Problem(scores, None, weights), centre, scale


def _standardise(columns: F64x2, weights: F64) -> tuple[F64x2, F64, F64]:
    """Return scores (n_rows, k), in which a gap is 0, and the columns' means and units."""
    known, first = ~np.isnan(columns), np.nanmedian(columns, axis=1, keepdims=True)
    gaps = np.where(known, columns - first, 0)
    widths = np.abs(gaps).max(axis=1, keepdims=True, initial=1e-300)
    means = (gaps / widths) @ weights[:, None] / (known @ weights[:, None])
    gaps = (gaps / widths - means) * known
    units = np.sqrt(gaps**2 @ weights[:, None] / weights.sum()).clip(1e-9) / _NUMBER_DEVIATION
    return (gaps / units).T, (first + means * widths)[:, 0], (units * widths)[:, 0]


def _telling(numbers: Numbers, problem: Problem) -> Numbers:
    """Of too many, keep those that are most correlated with the targets."""
    if len(numbers.column) <= _MOST_NUMBERS:
        return numbers
    scores = _standardise(numbers.values, problem.weights)[0]
    ties = (((problem.y.T * problem.weights) @ scores) ** 2).sum(axis=0)
    kept = np.sort(np.argsort(-ties, kind="stable")[:_MOST_NUMBERS])
    return Numbers(*(part[kept] for part in numbers))


def _distinct(met: Maskx2) -> I64:
    """Return the first of each set of rules that divide the rows alike, if they divide them."""
    patterns, firsts = np.packbits(met != met[0], axis=0).T, dict[bytes, int]()
    for rule in np.flatnonzero(patterns.any(axis=1)).tolist():
        firsts.setdefault(patterns[rule].tobytes(), rule)
    return np.array(list(firsts.values()), np.int64)


def _weigh(design: F64x2, problem: Problem) -> tuple[F64x2, F64]:
    if design.shape[1]:
        return solve(design, problem)[:2]
    means = np.average(problem.y, 0, problem.weights)
    if problem.codes is not None:
        means = np.log(means / (1 - means) if len(means) == 1 > means[0] else means)
    return np.empty((len(means), 0)), means


def _valued(
    chains: Chains, weights: F64x2, gains: F64, features: Features, problem: Problem
) -> TreeEnsemble:
    """Give the rules their weights and their covers, and share their gains among their splits."""
    trees, value = chains.trees, np.zeros((len(chains.trees.feature), len(weights)))
    value[chains.ends] = weights.T
    reached, is_leaf = Predictor(trees).reach(features, 1), trees.feature < 0
    cover = np.bincount(reached.ravel(), problem.weights.repeat(len(trees)), len(value))
    gain = (gains / (trees.tree_size // 2)).repeat(trees.tree_size) * ~is_leaf
    nodes = trees.node_of_term
    return replace(
        trees, baseline=np.zeros(len(weights)), value=value, gain=gain,
        cover=trees.sum_upward(np.maximum(cover, 1e-100) * is_leaf),
        term_gain=gain[nodes] / trees.n_terms[nodes],
    )  # fmt: skip
