"""RuleFit's rules and linear terms in order of usefulness, and the model of the first few."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble, terms_of
from weald.models.hard.member import HardTrees
from weald.models.hard.predictor import Predictor
from weald.models.model import Model
from weald.models.output import Link, Output
from weald.runtime.arrays import F64, I64, F64x2, Maskx2
from weald.runtime.progress import ProgressFn
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.features.feature_map import Features
from weald.tables.targets.target import Target
from weald.training.held_out import (
    effective_counts,
)
from weald.training.numeric_columns import NumericColumns, numeric_columns
from weald.training.rules.rule_trees import RuleTrees, candidate_nodes
from weald.training.rules.selection import Problem, select, solve
from weald.training.rules.settings import RuleFitSettings

_SELECTION_ROWS = 8000
_MAX_LINEAR_TERMS = 500
_MAX_WEIGHT = 1000.0  # In typical rows. Beside a heavier one, a logistic solver sees no others.
_LINEAR_STD = 0.4  # About a rule's deviation, so that the lasso favours neither kind of term.


class RankedTerms:
    """Up to `max_rules` terms, the most useful first: rules of an ensemble, and numeric columns.

    `chosen` indexes the rules' `nodes` in the ensemble, followed by the `numeric` columns.
    """

    def __init__(self, train: Examples, settings: RuleFitSettings, report: ProgressFn) -> None:
        source, features = settings.fit_ensemble(train)
        self.source, self.features, rows = source, features, np.arange(len(train))
        self.problem, self.centre, self.scale = _make_problem(train, source.target)
        if len(rows) > _SELECTION_ROWS:
            unused = 1 - _SELECTION_ROWS / len(rows)
            rows = rows[~train.holdout.split(unused, stream(settings.seed))]
        nodes = candidate_nodes(source.member.trees)
        rules = RuleTrees.of(source.member.trees, nodes)
        indicators = rules.indicators(features.take(rows), settings.n_threads)
        self.nodes = nodes[distinct := _distinct(indicators)]
        self.numeric = _screen(numeric_columns(train.table, source.schema.n_levels), self.problem)
        self.z, self.means, self.units = _standardise(self.numeric.values, self.problem.weights)
        design = np.hstack([indicators[:, distinct], self.z[rows]])
        limit, on_step = settings.max_rules, partial(report, "Choosing rules", 0, None, "")
        self.chosen = select(design, self.problem.take(rows), len(distinct), limit, on_step)

    def __len__(self) -> int:
        return len(self.chosen)

    def model(self, size: int) -> Model[HardTrees]:
        """Fit the coefficients of the first `size` terms on all the rows, and return that model."""
        source, problem, chosen = self.source, self.problem, np.sort(self.chosen[:size])
        rules = RuleTrees.of(source.member.trees, self.nodes[chosen[chosen < len(self.nodes)]])
        linear, n = chosen[chosen >= len(self.nodes)] - len(self.nodes), len(rules.leaves)
        design = np.hstack([rules.indicators(self.features, 1), self.z[:, linear]])
        coef, intercepts = _fit_coefficients(design, problem)
        squares = problem.weights @ (design - np.average(design, 0, problem.weights)) ** 2
        gains, coef = coef**2 * squares / problem.weights.sum(), coef * self.scale[:, None]
        trees = _with_values(rules, coef[:, :n], gains[:, :n].sum(axis=0), self.features, problem)
        baseline = self.centre + self.scale * intercepts
        leaf = TreeEnsemble.of_leaf(trees.n_levels, baseline, len(design))
        leaf = replace(leaf, **self._linear_terms(linear, coef[:, n:], gains[:, n:]))
        link = Link.LOGISTIC if source.target.n_columns == 2 else Link.SOFTMAX
        link = link if source.target.classifies else Link.IDENTITY
        member = HardTrees(TreeEnsemble.joined([trees, leaf]))
        return Model(source.schema, source.feature_map, member, Output(source.target, link))

    def _linear_terms(self, linear: I64, coef: F64x2, gains: F64x2) -> dict[str, Any]:
        """Return the ensemble's fields that give one leaf the linear terms, in the user's units."""
        output, j = np.indices(coef.shape).reshape(2, -1)
        numeric, index = self.numeric, linear[j]
        return terms_of(
            1, 0 * j, feature=numeric.column[index], output=output, centre=self.means[index],
            slope=coef.ravel() / self.units[index], gain=gains.ravel(),
            low=numeric.low[index], high=numeric.high[index],
        )  # fmt: skip


def _make_problem(train: Examples, target: Target) -> tuple[Problem, F64, F64]:
    """Return the problem, with the centre and the scale that turn its scores into the model's."""
    y, weights = target.as_columns(train.y), train.relative_weights().astype(np.float64)
    if target.classifies:
        weights = np.minimum(weights, _MAX_WEIGHT)
        weights *= (
            effective_counts(weights).sum() / weights.sum()
        )  # Heavy rows are no more evidence.
        y = y[:, 1:] if y.shape[1] == 2 else y
        return Problem(y, train.y, weights), np.zeros(y.shape[1]), np.ones(y.shape[1])
    z, centre, scale = _standardise(y.T, weights)
    if (known := ~np.isnan(y)).all():
        return Problem(z, None, weights), centre, scale
    shrinkage = np.sqrt(weights @ known / weights.sum())  # Of the scale, by the zeros in the gaps.
    return Problem(z * shrinkage, None, weights, known), centre, scale / shrinkage


def _standardise(columns: F64x2, weights: F64) -> tuple[F64x2, F64, F64]:
    """Return scaled columns (n_rows, k), with 0 for missing, and the columns' means and units."""
    known, medians = ~np.isnan(columns), np.nanmedian(columns, axis=1, keepdims=True)
    x = np.where(known, columns - medians, 0)
    widths = np.abs(x).max(axis=1, keepdims=True, initial=1e-300)
    means = (x / widths) @ weights[:, None] / (known @ weights[:, None])
    x = (x / widths - means) * known
    units = np.sqrt(x**2 @ weights[:, None] / weights.sum()).clip(1e-9) / _LINEAR_STD
    return (x / units).T, (medians + means * widths)[:, 0], (units * widths)[:, 0]


def _screen(numeric: NumericColumns, problem: Problem) -> NumericColumns:
    """Return the columns or, of too many, those that are most correlated with the targets."""
    if len(numeric.column) <= _MAX_LINEAR_TERMS:
        return numeric
    z = _standardise(numeric.values, problem.weights)[0]
    relevance = (((problem.y.T * problem.weights) @ z) ** 2).sum(axis=0)
    kept = np.sort(np.argsort(-relevance, kind="stable")[:_MAX_LINEAR_TERMS])
    return NumericColumns(*(part[kept] for part in numeric))


def _distinct(indicators: Maskx2) -> I64:
    """Return the first of each set of rules that divide the rows alike. Drop constant rules."""
    patterns, firsts = np.packbits(indicators != indicators[0], axis=0).T, dict[bytes, int]()
    for rule in np.flatnonzero(patterns.any(axis=1)).tolist():
        firsts.setdefault(patterns[rule].tobytes(), rule)
    return np.array(list(firsts.values()), np.int64)


def _fit_coefficients(design: F64x2, problem: Problem) -> tuple[F64x2, F64]:
    """Return the coefficients and the intercepts. With no columns, the intercepts fit the means."""
    if design.shape[1]:
        return solve(design, problem)[:2]
    means = np.average(problem.y, 0, problem.weights)
    if problem.codes is not None:
        means = np.log(means / (1 - means) if len(means) == 1 > means[0] else means)
    return np.empty((len(means), 0)), means


def _with_values(
    rules: RuleTrees, coef: F64x2, gains: F64, features: Features, problem: Problem
) -> TreeEnsemble:
    """Give the rules their coefficients and covers, and divide each one's gain among its splits."""
    trees, value = rules.trees, np.zeros((len(rules.trees.feature), len(coef)))
    value[rules.leaves] = coef.T
    reached, is_leaf = Predictor(trees).reach(features, 1), trees.feature < 0
    cover = np.bincount(reached.ravel(), problem.weights.repeat(len(trees)), len(value))
    gain = (gains / (trees.tree_size // 2)).repeat(trees.tree_size) * ~is_leaf
    nodes = trees.node_of_term
    return replace(
        trees, baseline=np.zeros(len(coef)), value=value, gain=gain,
        cover=trees.sum_upward(np.maximum(cover, 1e-100) * is_leaf),
        term_gain=gain[nodes] / trees.n_terms[nodes],
    )  # fmt: skip
