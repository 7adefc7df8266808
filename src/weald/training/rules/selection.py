"""RuleFit's term selection: lasso screening, backward elimination, and the final ridge fit.

An L1 penalty that leaves only a few columns shrinks them badly, and keeps near duplicates. So the
lasso only screens for several times as many. The least useful of those are then dropped one by
one, and the rest are fitted with hardly any penalty.
"""

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV, lasso_path

from weald.runtime.arrays import F64, I64, Array, F64x2, Mask, Maskx2

_SCREENED = 4  # The lasso keeps so many times the number of terms wanted.
_ROWS_PER_TERM = 6  # More screened terms would fit the noise, and all would seem significant.
_WEAK = 4  # Times the penalty for a term. A rule with a lower Wald statistic may be fitting noise.
_PATH = 0.7 ** np.arange(1, 24)  # The lasso's penalties, over the least that selects nothing.

# A solver that stops a little early still ranks the columns, and still predicts.
_allow_unconverged = partial(warnings.catch_warnings, action="ignore", category=ConvergenceWarning)


class Problem(NamedTuple):
    """The targets and sample weights of RuleFit's linear model. A typical weight is 1.

    `y` holds standardised targets or, with class `codes`, the indicators of the classes that need
    a score: the second of two, or else all. If some rows lack some outputs, `known` says which they
    have, and `y` is 0 in the gaps.
    """

    y: F64x2
    codes: Array | None
    weights: F64
    known: Maskx2 | None = None

    def take(self, rows: I64) -> "Problem":
        codes, known = (None if x is None else x[rows] for x in (self.codes, self.known))
        return Problem(self.y[rows], codes, self.weights[rows], known)

    def of_output(self, k: int, rows: Mask) -> "Problem":
        return Problem(self.y[rows, k : k + 1], None, self.weights[rows])


class Solution(NamedTuple):
    """A fitted linear model, with what the Hessian of its loss is made of."""

    coef: F64x2  # (n_outputs, n_columns)
    intercepts: F64
    row_hessians: F64x2  # (n_outputs, n_rows), of each row's negative log-likelihood.
    penalty: F64  # Per output, in the same units.


def select(
    design: F64x2, problem: Problem, n_rules: int, limit: int, on_step: Callable[[], None]
) -> I64:
    """Return up to `limit` significant columns of the design matrix, the most useful first.

    The penalty for a term is twice BIC's, since the rules were themselves fitted to these rows.

    The columns after the first `n_rules` are linear terms. Many weak rules can stand in for one,
    and so oust it. So if the linear terms are few, all pass the screening. Those that are
    significant by themselves get a floor under their rank, and outlast such rules.
    """
    if problem.codes is not None and not problem.codes.any():  # There is only one class.
        return np.empty(0, np.int64)
    n_rows, d = problem.y.shape
    n_screened = min(_SCREENED * limit, n_rows // _ROWS_PER_TERM + 10)
    chosen = _screen(design, problem, n_screened, on_step)
    penalty, floor = 2 * math.log(n_rows) + 2 * (d - 1), np.zeros(design.shape[1])
    linear = np.arange(n_rules, design.shape[1])
    linear = linear if len(linear) <= _SCREENED * limit else chosen[chosen >= n_rules]
    if len(linear):
        order, wald = _eliminate_backward(design[:, linear], problem, floor[linear])
        floor[linear[order]] = np.where(wald > penalty, np.minimum(wald, _WEAK * penalty), 0)
    chosen = np.union1d(chosen, linear)
    while len(chosen):
        on_step()
        order, wald = _eliminate_backward(design[:, chosen], problem, floor[chosen])
        n_wanted = min(limit, 1 + int(np.flatnonzero(wald > penalty).max(initial=-1)))
        if n_wanted == len(chosen):
            return np.asarray(chosen[order][(wald > penalty) | (floor[chosen[order]] == 0)])
        chosen = np.sort(chosen[order[: max(n_wanted, len(chosen) // 2)]])
    return chosen


def solve(design: F64x2, problem: Problem) -> Solution:
    """Fit a ridge regression, or a logistic one with a light L2 penalty."""
    y, codes, weights, known = problem
    if known is not None:
        return _solve_with_gaps(design, problem, known)
    if codes is None:
        ridge = RidgeCV(np.logspace(-5, 1, 7)).fit(design, y, weights)
        coef, intercepts = ridge.coef_.reshape(y.shape[1], -1), np.ravel(ridge.intercept_)
        noise = weights @ (y - design @ coef.T - intercepts) ** 2 / len(y)
        precision = 1 / np.maximum(noise, 1e-10)
        return Solution(coef, intercepts, np.outer(precision, weights), ridge.alpha_ * precision)
    with _allow_unconverged():
        fitted = LogisticRegression(max_iter=300).fit(design, codes, weights)
    probabilities = fitted.predict_proba(design).T[-y.shape[1] :]
    row_hessians = probabilities * (1 - probabilities) * weights
    return Solution(fitted.coef_, fitted.intercept_, row_hessians, np.ones(y.shape[1]))


def _solve_with_gaps(design: F64x2, problem: Problem, known: Maskx2) -> Solution:
    """Fit a ridge regression of each output, on the rows that have it.

    Those may be fewer than the columns, so the noise is measured by leaving out one row at a time.
    """
    d = known.shape[1]
    coef, intercepts, penalty = np.zeros((d, design.shape[1])), np.zeros(d), np.ones(d)
    row_hessians = np.zeros(known.T.shape)
    for k in np.flatnonzero(known.sum(axis=0) > 1).tolist():
        y, weights = problem.y[known[:, k], k], problem.weights[known[:, k]]
        ridge = RidgeCV(np.logspace(-5, 3, 9)).fit(design[known[:, k]], y, weights)
        precision = 1 / max(-ridge.best_score_, 1e-10)
        coef[k], intercepts[k], penalty[k] = ridge.coef_, ridge.intercept_, ridge.alpha_ * precision
        row_hessians[k, known[:, k]] = precision * weights
    return Solution(coef, intercepts, row_hessians, penalty)


def _screen(design: F64x2, problem: Problem, size: int, on_step: Callable[[], None]) -> I64:
    """Return the union of each output's first columns on the lasso's path, about `size` in all.

    For classes the lasso passes twice as many to an L1 logistic regression, which is much slower.
    """
    roots, d = np.sqrt(problem.weights)[:, None], problem.y.shape[1]
    quota, found = max(math.ceil(size / d**0.75), 2), [np.empty(0, np.int64)]
    if problem.known is not None:
        for k, rows in enumerate(problem.known.T):
            if n_rows := int(rows.sum()):
                own_quota = min(quota, n_rows // _ROWS_PER_TERM)
                found.append(_screen(design[rows], problem.of_output(k, rows), own_quota, on_step))
        return np.unique(np.concatenate(found))
    x, y = ((z - problem.weights @ z / problem.weights.sum()) * roots for z in (design, problem.y))
    x = np.asfortranarray(x)
    gram = x.T @ x
    for k in range(d):
        on_step()
        own = _lasso(x, gram, y[:, k].copy(), quota if problem.codes is None else 2 * quota)
        if problem.codes is not None and len(own) > quota:
            own = own[_logistic_lasso(design[:, own], problem.y[:, k], problem.weights, quota)]
        found.append(own)
    return np.unique(np.concatenate(found))


def _lasso(x: F64x2, gram: F64x2, y: F64, quota: int) -> I64:
    """Return the columns that the lasso selects, at the first penalty that fills the quota."""
    products, coef = x.T @ y, np.zeros(len(gram))
    top = np.abs(products).max(initial=0) / len(y)
    for alpha in top * _PATH if top > 1e-12 else ():
        with _allow_unconverged():
            path = lasso_path(
                x, y, alphas=[alpha], precompute=gram, Xy=products, coef_init=coef,
                check_input=False, max_iter=200,
            )  # fmt: skip
        if np.count_nonzero(coef := path[1][:, 0]) >= quota:
            break
    return np.flatnonzero(coef)


def _logistic_lasso(design: F64x2, y: F64, weights: F64, quota: int) -> I64:
    """Return the columns that an L1 logistic regression selects, once they fill the quota."""
    top = np.abs((weights * (y - np.average(y, weights=weights))) @ design).max()
    for penalty in top * _PATH[1::2]:
        solver = LogisticRegression(l1_ratio=1, tol=1e-2, random_state=0)
        if "alpha" in solver.get_params():  # From scikit-learn 1.10, which retires the others.
            solver.set_params(alpha=penalty, solver="newton-cd-gram", tol=1e-3)
        else:
            solver.set_params(C=1 / penalty, solver="liblinear", intercept_scaling=10)
        with _allow_unconverged():
            found = np.flatnonzero(solver.fit(design, y, weights).coef_)
        if len(found) >= quota:
            break
    return found


def _eliminate_backward(design: F64x2, problem: Problem, floor: F64) -> tuple[I64, F64]:
    """Return the columns in reverse order of elimination, with their last Wald statistics.

    The likelihood is taken as quadratic, so dropping a column costs its Wald statistic. The
    cheapest goes first, but a column is ranked as if its statistic were at least its `floor`.
    """
    coef, _, row_hessians, penalty = solve(design, problem)
    hessians = []
    for weights, ridge in zip(row_hessians, penalty, strict=True):
        x = (design - weights @ design / (weights.sum() or 1)) * np.sqrt(weights)[:, None]
        hessians.append(x.T @ x + ridge * np.eye(design.shape[1]))
    covariances, kept = np.linalg.inv(hessians), np.ones(design.shape[1], bool)
    order, last_wald = np.empty(len(kept), np.int64), np.empty(len(kept))
    for position in reversed(range(len(kept))):
        variances = np.einsum("kjj->kj", covariances).clip(1e-100)
        wald = np.where(kept, (coef**2 / variances).sum(axis=0), np.inf)
        order[position] = j = np.maximum(wald, floor).argmin()
        last_wald[position] = wald[j]
        kept[j], effect = False, covariances[:, j] * kept / variances[:, [j]]
        coef = (coef - effect * coef[:, [j]]) * kept
        covariances = covariances - effect[:, :, None] * covariances[:, None, j]
    return order, last_wald
