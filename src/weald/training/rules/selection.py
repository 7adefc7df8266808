"""Choosing a few columns of a design, and their weights.

An L1 penalty that leaves only a few columns shrinks them badly, and keeps near twins. So it picks
a pool of several times as many. The least useful of those then go one by one, and the rest are
fitted with hardly any penalty.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV, lasso_path

from weald.runtime.arrays import F64, I64, Array, F64x2

_POOL = 4  # Times the number wanted.
_ROWS_PER_TERM = 6  # A larger pool would fit the noise, and then every term would seem to tell.
_WEAK = 4  # Times the price of a term. A rule that costs less may be fitting noise.
_STEPS = 0.7 ** np.arange(1, 24)  # Of the penalty, from where it allows nothing.


class Problem(NamedTuple):
    """`y` holds standardised targets or, with `codes`, the indicators of the classes that need a
    score: the second of two, or else all. A typical weight is 1."""

    y: F64x2
    codes: Array | None
    weights: F64

    def take(self, rows: I64) -> "Problem":
        codes = None if self.codes is None else self.codes[rows]
        return Problem(self.y[rows], codes, self.weights[rows])


class Solution(NamedTuple):
    slopes: F64x2  # (n_outputs, n_columns)
    intercepts: F64
    curvature: F64x2  # (n_outputs, n_rows), of each row's negative log-likelihood.
    penalty: F64  # Per output, in the same units.


def select(
    design: F64x2, problem: Problem, n_rules: int, most: int, tick: Callable[[], None]
) -> I64:
    """Return at `most` so many columns, the most useful first. Each earns its place.

    Its price is twice BIC's, since the rules were themselves fitted to these rows.

    Linear terms follow the rules. Many weak rules can stand in for one, and so oust it. So if they
    are few all join the pool, and those that tell by themselves outlast such rules.
    """
    if problem.codes is not None and not problem.codes.any():  # There is only one class.
        return np.empty(0, np.int64)
    n_rows, d = problem.y.shape
    chosen = _pool(design, problem, min(_POOL * most, n_rows // _ROWS_PER_TERM + 10), tick)
    price, shelter = 2 * math.log(n_rows) + 2 * (d - 1), np.zeros(design.shape[1])
    linear = np.arange(n_rules, design.shape[1])
    linear = linear if len(linear) <= _POOL * most else chosen[chosen >= n_rules]
    if len(linear):
        order, costs = _rank(design[:, linear], problem, shelter[linear])
        shelter[linear[order]] = np.where(costs > price, np.minimum(costs, _WEAK * price), 0)
    chosen = np.union1d(chosen, linear)
    while len(chosen):
        tick()
        order, costs = _rank(design[:, chosen], problem, shelter[chosen])
        n_wanted = min(most, 1 + int(np.flatnonzero(costs > price).max(initial=-1)))
        if n_wanted == len(chosen):
            return np.asarray(chosen[order][(costs > price) | (shelter[chosen[order]] == 0)])
        chosen = np.sort(chosen[order[: max(n_wanted, len(chosen) // 2)]])
    return chosen


def solve(design: F64x2, problem: Problem) -> Solution:
    """Fit a ridge regression, or a logistic one with a light L2 penalty."""
    y, codes, weights = problem
    if codes is None:
        ridge = RidgeCV(np.logspace(-5, 1, 7)).fit(design, y, weights)
        slopes, intercepts = ridge.coef_.reshape(y.shape[1], -1), np.ravel(ridge.intercept_)
        noise = weights @ (y - design @ slopes.T - intercepts) ** 2 / len(y)
        precision = 1 / np.maximum(noise, 1e-10)
        return Solution(slopes, intercepts, np.outer(precision, weights), ridge.alpha_ * precision)
    with _roughly():
        fitted = LogisticRegression(max_iter=300).fit(design, codes, weights)
    shares = fitted.predict_proba(design).T[-y.shape[1] :]
    curvature = shares * (1 - shares) * weights
    return Solution(fitted.coef_, fitted.intercept_, curvature, np.ones(y.shape[1]))


def _pool(design: F64x2, problem: Problem, size: int, tick: Callable[[], None]) -> I64:
    """Unite each output's first columns on the lasso's path. For classes that only screens twice
    as many, since the L1 logistic regression which follows it is much slower."""
    roots, d = np.sqrt(problem.weights)[:, None], problem.y.shape[1]
    x, y = ((z - problem.weights @ z / problem.weights.sum()) * roots for z in (design, problem.y))
    x, quota, found = np.asfortranarray(x), max(math.ceil(size / d**0.75), 2), []
    gram = x.T @ x
    for k in range(d):
        tick()
        own = _lasso(x, gram, y[:, k].copy(), quota if problem.codes is None else 2 * quota)
        if problem.codes is not None and len(own) > quota:
            own = own[_logistic_lasso(design[:, own], problem.y[:, k], problem.weights, quota)]
        found.append(own)
    return np.unique(np.concatenate(found))


def _lasso(x: F64x2, gram: F64x2, y: F64, quota: int) -> I64:
    products, slopes = x.T @ y, np.zeros(len(gram))
    top = np.abs(products).max(initial=0) / len(y)
    for alpha in top * _STEPS if top > 1e-12 else ():
        with _roughly():
            path = lasso_path(
                x, y, alphas=[alpha], precompute=gram, Xy=products, coef_init=slopes,
                check_input=False, max_iter=200,
            )  # fmt: skip
        if np.count_nonzero(slopes := path[1][:, 0]) >= quota:
            break
    return np.flatnonzero(slopes)


def _logistic_lasso(design: F64x2, y: F64, weights: F64, quota: int) -> I64:
    top = np.abs((weights * (y - np.average(y, weights=weights))) @ design).max()
    for penalty in top * _STEPS[1::2]:
        solver = LogisticRegression(l1_ratio=1, tol=1e-2, random_state=0)
        if "alpha" in solver.get_params():  # From scikit-learn 1.10, which retires the others.
            solver.set_params(alpha=penalty, solver="newton-cd-gram", tol=1e-3)
        else:
            solver.set_params(C=1 / penalty, solver="liblinear", intercept_scaling=10)
        with _roughly():
            found = np.flatnonzero(solver.fit(design, y, weights).coef_)
        if len(found) >= quota:
            break
    return found


def _rank(design: F64x2, problem: Problem, shelter: F64) -> tuple[I64, F64]:
    """Drop, one by one, the column whose loss the others make up best. Return them from the last
    to go, with what each one's loss cost.

    The likelihood is taken as quadratic, so a column costs its Wald statistic. It is ranked as if
    that were at least its `shelter`.
    """
    slopes, _, curvature, penalty = solve(design, problem)
    hessians = []
    for weights, ridge in zip(curvature, penalty, strict=True):
        x = (design - weights @ design / (weights.sum() or 1)) * np.sqrt(weights)[:, None]
        hessians.append(x.T @ x + ridge * np.eye(design.shape[1]))
    covariances, kept = np.linalg.inv(hessians), np.ones(design.shape[1], bool)
    order, paid = np.empty(len(kept), np.int64), np.empty(len(kept))
    for place in reversed(range(len(kept))):
        variances = np.einsum("kjj->kj", covariances).clip(1e-100)
        costs = np.where(kept, (slopes**2 / variances).sum(axis=0), np.inf)
        order[place] = j = np.maximum(costs, shelter).argmin()
        paid[place] = costs[j]
        kept[j], pull = False, covariances[:, j] * kept / variances[:, [j]]
        slopes = (slopes - pull * slopes[:, [j]]) * kept
        covariances = covariances - pull[:, :, None] * covariances[:, None, j]
    return order, paid


@contextmanager
def _roughly() -> Iterator[None]:
    """A solver that stops a little early still ranks the columns, and still predicts."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        yield
