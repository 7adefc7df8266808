"""Optimal trees, against the enumeration of all trees."""

import itertools
import signal
import threading
from functools import cache

import numpy as np
import pandas as pd
import pytest
from families import numbers, reloaded
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import weald
from weald.training.optimal import problem, search

pytestmark = pytest.mark.filterwarnings("ignore:Left out", "ignore:y is")


def all_splits(X):
    """Return each way to divide the rows by one column, as the set of those on the left."""
    masks = []
    for _, column in X.items():
        if column.dtype.kind == "f":
            cuts = [column <= x for x in column.dropna().unique()]
            masks += cuts + [x | column.isna() for x in cuts]
        else:
            levels = column.unique()
            subsets = (itertools.combinations(levels, k) for k in range(1, len(levels)))
            masks += [column.isin(x) for x in itertools.chain(*subsets)]
    return {frozenset(np.flatnonzero(x)) for x in masks}


def least_cost(X, leaf_loss, depth, penalty):
    splits = all_splits(X)

    @cache
    def best(rows, depth):
        costs = [leaf_loss(list(rows)) + penalty]
        lefts = {rows & left for left in splits} - {rows, frozenset()} if depth else ()
        return min(costs + [best(x, depth - 1) + best(rows - x, depth - 1) for x in lefts])

    return best(frozenset(range(len(X))), depth)


def table(rng, n_rows):
    x = np.where(rng.random(n_rows) < 0.15, np.nan, rng.normal(size=n_rows))
    levels = rng.permutation(np.resize(list("abcd"), n_rows))
    return pd.DataFrame({"x": x, "few": 1.0 * rng.integers(0, 3, n_rows), "level": levels})


CASES = {
    "seed": st.integers(0, 999),
    "depth": st.integers(1, 3),
    "penalty": st.sampled_from([0, 0.01, 0.06]),
    "is_weighted": st.booleans(),
}


@settings(max_examples=30, deadline=None, derandomize=True)
@given(n_classes=st.integers(2, 4), **CASES)
def test_no_tree_of_classes_costs_less(n_classes, seed, depth, penalty, is_weighted):
    rng = np.random.default_rng(seed)
    X = table(rng, 20 if depth == 3 else 90)
    y, w = rng.integers(0, n_classes, len(X)), rng.uniform(0.2, 1, len(X)) ** is_weighted
    model = weald.OptimalTreeClassifier(max_depth=depth, leaf_penalty=penalty).fit(X, y, w)
    w /= w.sum()
    expected = least_cost(X, lambda i: w[i].sum() - np.bincount(y[i], w[i]).max(), depth, penalty)
    cost = w @ (model.predict(X) != y) + penalty * model.get_n_leaves()
    assert (cost, model.gap_) == (pytest.approx(expected, abs=1e-9), 0)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(n_outputs=st.integers(1, 2), **CASES)
def test_no_tree_of_means_costs_less(n_outputs, seed, depth, penalty, is_weighted):
    rng = np.random.default_rng(seed)
    X = table(rng, 16 if depth == 3 else 70)
    y = rng.normal(size=(len(X), n_outputs)) * [1, 100][:n_outputs]
    y[::5, 1:], w = np.nan, rng.uniform(0.2, 1, (len(X), 1)) ** is_weighted

    def squares(i):
        means = np.nansum(w[i] * y[i], 0) / (w[i] * ~np.isnan(y[i])).sum(0).clip(1e-99)
        return np.nansum(w[i] * (y[i] - means) ** 2, axis=0)

    total = squares(slice(None))
    model = weald.OptimalTreeRegressor(max_depth=depth, leaf_penalty=penalty, calibration=None)
    errors = model.fit(X, y, w[:, 0]).predict(X).reshape(y.shape) - y
    cost = np.mean(np.nansum(w * errors**2, axis=0) / total) + penalty * model.get_n_leaves()
    expected = least_cost(X, lambda i: np.mean(squares(i) / total), depth, penalty)
    assert (cost, model.gap_) == (pytest.approx(expected, abs=1e-9), 0)


def test_it_finds_a_parity_of_four_that_greedy_trees_miss():
    bits = np.array(list(itertools.product([0.0, 1.0], repeat=7)))
    y = bits[:, 3:].sum(axis=1) % 2
    model = weald.OptimalTreeClassifier(max_depth=4).fit(bits, y)
    assert (model.score(bits, y), model.get_n_leaves(), model.gap_) == (1, 16, 0)
    greedy = weald.DecisionTreeClassifier(max_depth=4, random_state=0).fit(bits, y)
    assert greedy.score(bits, y) < 1


def test_with_no_penalty_the_smallest_of_equal_trees_wins():
    X, _ = numbers()
    assert weald.OptimalTreeClassifier(leaf_penalty=0).fit(X, X[:, 2] > 0).get_n_leaves() == 2


def test_a_sparse_table_gives_the_same_tree():
    X, y = numbers(100)
    X[X < 0.3] = 0
    dense, other = (weald.OptimalTreeClassifier().fit(x, y > 0) for x in (X, sparse.csr_array(X)))
    assert weald.export_text(dense) == weald.export_text(other)


def test_many_levels_do_no_worse_than_cart():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=600), "level": rng.integers(0, 30, 600).astype(str)})
    y = (X["x"] > 0) ^ (X["level"].astype(int) % 3 == 0)
    cart = weald.DecisionTreeClassifier(max_depth=2, random_state=0).fit(X, y)
    model = weald.OptimalTreeClassifier(max_depth=2, leaf_penalty=0, random_state=0).fit(X, y)
    assert model.score(X, y) >= cart.score(X, y)


def test_at_the_time_limit_it_keeps_the_best_so_far_and_a_gap(tmp_path):
    X, y = numbers(2000, 10, noise=2)
    with pytest.warns(ConvergenceWarning, match="gap of"):
        model = weald.OptimalTreeClassifier(max_depth=5, leaf_penalty=0, time_limit=0.2).fit(
            X, y > 0
        )
    assert 0 < model.gap_ == reloaded(model, tmp_path).gap_ <= 1
    assert model.score(X, y > 0) >= weald.DecisionTreeClassifier(max_depth=5).fit(X, y > 0).score(
        X, y > 0
    )


@pytest.mark.filterwarnings("ignore:The search reached")
@pytest.mark.parametrize("share", [0.01, 0.1, 0.4, 0.7])
def test_the_gap_bounds_the_optimum_wherever_the_search_stops(share, monkeypatch):
    X, y = numbers(200, noise=2)
    model = weald.OptimalTreeClassifier(n_jobs=1)

    def cost():
        return 1 - model.fit(X, y > 0).score(X, y > 0) + 0.002 * model.get_n_leaves()

    calls, solve, last = itertools.count(), search.Search._two_levels, None

    def stopping(self, *arguments):
        if next(calls) == last:
            self.stop.set()
        return solve(self, *arguments)

    monkeypatch.setattr(search.Search, "_two_levels", stopping)
    least = cost()
    last, calls = int(share * next(calls)), itertools.count()
    found = cost()
    assert found * (1 - model.gap_) - 1e-9 <= least <= found + 1e-9
    assert model.gap_ > 0


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_keeps_the_best_so_far(monkeypatch):
    X, y = numbers(2000, 10, noise=2)
    calls, solve = itertools.count(), search.Search._two_levels

    def interrupting(*arguments):
        if next(calls) == 50:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return solve(*arguments)

    monkeypatch.setattr(search.Search, "_two_levels", interrupting)
    model = weald.OptimalTreeClassifier(max_depth=5, time_limit=None)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y > 0)
    assert model.gap_ > 0
    assert model.score(X, y > 0) > 0.7


def test_what_it_cannot_take_is_refused(monkeypatch):
    X, y = numbers()
    with pytest.raises(ValueError, match=r"output|column"):
        weald.OptimalTreeClassifier().fit(X, X[:, :2] > 0)
    monkeypatch.setattr(problem, "MAX_CELLS", 1000)
    with pytest.raises(ValueError, match="up to 1,000 rows times columns"):
        weald.OptimalTreeRegressor().fit(X, y)
