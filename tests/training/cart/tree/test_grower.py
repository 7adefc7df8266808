"""The grower against scikit-learn's, and against a slow search of every split."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special
from sklearn import tree as sklearn_tree

import weald

REGRESSION = ["squared_error", "absolute_error", "poisson"]
CLASSIFICATION = ["gini", "entropy"]
quick = settings(deadline=None, derandomize=True, max_examples=40)


def make(criterion, library=weald, **parameters):
    cls = (
        library.DecisionTreeRegressor if criterion in REGRESSION else library.DecisionTreeClassifier
    )
    return cls(criterion=criterion, random_state=0, **parameters)


def target(rng, criterion, signal, n_outputs=1, n_classes=3):
    noisy = (signal[:, None] + rng.normal(size=(len(signal), n_outputs))).squeeze()
    if criterion in REGRESSION:
        return np.exp(noisy / 3)
    return np.digitize(noisy, np.quantile(noisy, np.arange(1, n_classes) / n_classes))


def preorder(tree):
    order, stack = [], [0]
    while stack:
        order.append(node := stack.pop())
        if tree.children_left[node] >= 0:
            stack += [tree.children_right[node], tree.children_left[node]]
    return np.array(order)


def assert_same_tree(ours, theirs, leaves_only=False):
    a, b = preorder(ours), preorder(theirs)
    for name in "feature", "n_node_samples":
        np.testing.assert_array_equal(getattr(ours, name)[a], getattr(theirs, name)[b], name)
    for name in "threshold", "impurity", "weighted_n_node_samples":
        np.testing.assert_allclose(
            getattr(ours, name)[a], getattr(theirs, name)[b], atol=1e-9, err_msg=name
        )
    np.testing.assert_array_equal(ours.compute_node_depths()[a], theirs.compute_node_depths()[b])
    np.testing.assert_allclose(
        *(x.compute_feature_importances(False) for x in (ours, theirs)), atol=1e-9
    )
    kept = ours.feature[a] < 0 if leaves_only else slice(None)
    np.testing.assert_allclose(ours.value[a][kept], theirs.value[b][kept], atol=1e-9)


def tie_free(seed, criterion, n_rows=400, n_outputs=1):
    """Continuous weights keep counts of classes from tying, and float32 keeps sklearn exact."""
    rng = np.random.default_rng(seed)
    X = rng.permuted(np.tile(np.linspace(-2, 2, n_rows, dtype=np.float32), (4, 1)), axis=1).T
    y = target(rng, criterion, X[:, 0] * X[:, 1] + X[:, 2], n_outputs, 2 + seed % 3)
    return X, y, rng.uniform(0.5, 2, n_rows)


@quick
@given(
    seed=st.integers(0, 999),
    criterion=st.sampled_from(["squared_error", "poisson", *CLASSIFICATION]),
    n_rows=st.sampled_from([200, 3000]),
    n_outputs=st.sampled_from([1, 1, 3]),
    rules=st.fixed_dictionaries(
        {"min_samples_leaf": st.sampled_from([14, 0.08])},
        optional={
            "max_depth": st.integers(1, 4),
            "max_leaf_nodes": st.integers(2, 9),
            "min_samples_split": st.sampled_from([50, 0.3]),
            "min_weight_fraction_leaf": st.just(0.1),
            "min_impurity_decrease": st.just(0.004),
            "ccp_alpha": st.just(0.006),
        },
    ),
)
def test_it_grows_scikit_learns_tree(seed, criterion, n_rows, n_outputs, rules):
    X, y, weights = tie_free(seed, criterion, n_rows, n_outputs)
    ours, theirs = (make(criterion, x, **rules).fit(X, y, weights) for x in (weald, sklearn_tree))
    assert_same_tree(ours.tree_, theirs.tree_)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    np.testing.assert_allclose(ours.predict(X / 2), theirs.predict(X / 2))
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    paths = [m.decision_path(X)[:, preorder(m.tree_)].toarray() for m in (ours, theirs)]
    np.testing.assert_array_equal(*paths)


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("seed", range(4))
def test_it_grows_scikit_learns_tree_of_medians(seed, n_outputs):
    X, y, weights = tie_free(seed, "absolute_error", 600, n_outputs)
    rules = {"max_depth": 4, "min_samples_leaf": 10}
    ours, theirs = (
        make("absolute_error", x, **rules).fit(X, y, weights) for x in (weald, sklearn_tree)
    )
    assert_same_tree(ours.tree_, theirs.tree_, leaves_only=True)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
@pytest.mark.parametrize("seed", range(4))
def test_monotone_constraints_give_scikit_learns_tree(seed, criterion):
    X, y, weights = tie_free(seed, criterion)
    rules = {"monotonic_cst": [1, 0, 1, -1], "min_samples_leaf": 14}
    ours, theirs = (make(criterion, x, **rules).fit(X, y, weights) for x in (weald, sklearn_tree))
    np.testing.assert_allclose(ours.predict(X / 2), theirs.predict(X / 2))


@pytest.mark.parametrize("criterion", ["squared_error", *CLASSIFICATION])
def test_the_pruning_path_is_scikit_learns_and_each_alpha_gives_its_tree(criterion):
    table = tie_free(1, criterion, 1000)
    model = make(criterion, min_samples_leaf=14)
    path = model.cost_complexity_pruning_path(*table)
    expected = make(criterion, sklearn_tree, min_samples_leaf=14).cost_complexity_pruning_path(
        *table
    )
    real = np.diff(expected.impurities, prepend=-1) > 1e-15  # Rounding makes it split pure nodes.
    np.testing.assert_allclose(path.ccp_alphas, expected.ccp_alphas[real], atol=1e-12)
    np.testing.assert_allclose(path.impurities, expected.impurities[real], atol=1e-12)
    for alpha, impurity in zip(path.ccp_alphas, path.impurities, strict=True):
        tree = model.set_params(ccp_alpha=alpha).fit(*table).tree_
        totals = (tree.impurity * tree.weighted_n_node_samples)[tree.feature < 0]
        assert totals.sum() / table[2].sum() == pytest.approx(impurity)
    assert model.get_n_leaves() == 1


def slow_impurity(criterion, y, weights):
    """Return the impurity times the weight."""
    if criterion in CLASSIFICATION:
        p = np.bincount(y, weights) / weights.sum()
        each = p * (1 - p) if criterion == "gini" else special.entr(p) / np.log(2)
        return weights.sum() * each.sum()
    if criterion == "absolute_error":
        return (np.abs(y - y[:, None]) @ weights).min()
    mean = np.average(y, weights=weights)
    return weights @ ((y - mean) ** 2 if criterion == "squared_error" else special.kl_div(y, mean))


def assert_best_of(sets, criterion, X, y, weights, min_leaf):
    def error(left):
        return sum(slow_impurity(criterion, y[side], weights[side]) for side in (left, ~left))

    model = make(criterion, max_depth=1, min_samples_leaf=min_leaf).fit(X, y, weights)
    found = model.apply(X) == 1
    assert min(found.sum(), (~found).sum()) >= min_leaf
    assert error(found) == pytest.approx(
        min(error(s) for s in sets if min_leaf <= s.sum() <= len(y) - min_leaf)
    )


@quick
@given(
    seed=st.integers(0, 999),
    criterion=st.sampled_from(REGRESSION + CLASSIFICATION),
    min_leaf=st.sampled_from([1, 12]),
    form=st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_a_stump_is_the_best_of_all_with_missing_values_and_zeros(seed, criterion, min_leaf, form):
    rng = np.random.default_rng(seed)
    X = rng.integers(-4, 5, (60, 3)) * (rng.random((60, 3)) < 0.6) * 1.0
    y = target(rng, criterion, X[:, 0] / 3)
    X[rng.random(X.shape) < [0.3, 0.1, 0]] = np.nan
    sets = [side for x in X.T for t in range(-4, 5) for side in (x <= t, ~(x > t))]
    assert_best_of(sets, criterion, form(X), y, rng.uniform(0.5, 2, 60), min_leaf)


@quick
@given(st.integers(0, 999), st.sampled_from(REGRESSION + CLASSIFICATION), st.integers(2, 4))
def test_a_stump_is_the_best_of_all_sets_of_levels(seed, criterion, n_classes):
    rng = np.random.default_rng(seed)
    codes = rng.integers(6, size=80)
    y = target(rng, criterion, rng.normal(size=6)[codes], n_classes=n_classes)
    X = pd.DataFrame({"kind": np.array([*"abcde", None])[codes]})
    sets = [np.array(left)[codes] for left in itertools.product([False, True], repeat=6)]
    assert_best_of(sets, criterion, X, y, rng.uniform(0.5, 2, 80), 1)


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("criterion", REGRESSION + CLASSIFICATION)
def test_a_full_tree_fits_random_targets_exactly_dense_or_sparse(criterion, splitter):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 6)) * (rng.random((2000, 6)) < [1, 0.5, 0.1, 0.1, 0.01, 0])
    X[::9, 1], X[:, 3] = np.nan, rng.integers(100, size=2000)
    y, rules = (
        target(rng, criterion, np.zeros(2000)),
        {"splitter": splitter, "categorical_features": [3]},
    )
    dense, twin = (make(criterion, **rules).fit(form, y) for form in (X, sparse.csr_array(X)))
    np.testing.assert_array_equal(dense.predict(X), y)
    if criterion in ("squared_error", "absolute_error", *CLASSIFICATION):
        np.testing.assert_array_equal(dense.apply(X / 2 // 1), twin.apply(X / 2 // 1))


@quick
@given(
    seed=st.integers(0, 999),
    criterion=st.sampled_from(["squared_error", "gini"]),
    width=st.sampled_from([2, 3]),
    weighted=st.booleans(),
    rules=st.sampled_from([{}, {"min_samples_leaf": 7}, {"min_weight_fraction_leaf": 0.04}]),
)
def test_drawn_cuts_score_alike_with_bins_and_without(seed, criterion, width, weighted, rules):
    """Only a dense table takes the fast path."""
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(300, 4)), rng.uniform(0.5, 2, 300) if weighted else None
    y = target(rng, criterion, X[:, 0], 1 if criterion == "gini" else width - 1, width)
    dense, twin = (
        make(criterion, splitter="random", **rules).fit(form, y, weights).tree_
        for form in (X, sparse.csr_array(X))
    )
    assert dense.node_count > 9
    assert_same_tree(dense, twin)


def test_a_split_of_no_gain_opens_the_way_to_the_next():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert make("gini").fit(X, [0, 1, 1, 0]).score(X, [0, 1, 1, 0]) == 1


def test_poisson_leaves_never_predict_zero():
    X = np.arange(200.0)[:, None]
    y = np.random.default_rng(0).poisson(0.2, 200)
    assert make("poisson").fit(X, y).predict(X).min() > 0
    with pytest.raises(ValueError, match=r"negative in 1 of 200 rows.*row 3\b"):
        make("poisson").fit(X, np.where(X[:, 0] == 3, -1, y))


def test_random_thresholds_are_uniform_in_value_not_in_rank():
    X = np.r_[np.linspace(0, 0.01, 99), 1][:, None]
    forest = weald.ExtraTreesRegressor(400, max_depth=1, calibration=None, random_state=0)
    thresholds = [tree.tree_.threshold[0] for tree in forest.fit(X, X[:, 0])]
    np.testing.assert_allclose(np.sort(thresholds), np.linspace(0, 1, 400), atol=0.07)


def test_the_worked_gini_figures():
    y = np.repeat([0, 1, 2], [31, 36, 33])
    tree = make("gini").fit(y[:, None] > 0, y).tree_
    after = tree.impurity[1:] @ tree.weighted_n_node_samples[1:] / 100
    assert [round(x, 3) for x in (tree.impurity[0], after, tree.impurity[0] - after)] == [
        0.665,
        0.344,
        0.321,
    ]
