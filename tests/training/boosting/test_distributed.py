"""Workers that hold the rows between them must grow the very trees that one machine does."""

import numpy as np
import pytest
from families import mixed, numbers
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from threaded_workers import (
    assert_same_model,
    fit_on_workers,
    own_rows,
    run_on_workers,
)

import weald

OPTIONS = {
    "grow_policy": ["best_first", "best_first", "depthwise", "symmetric"],
    "max_leaf_nodes": [2, 7, 31, None],
    "max_depth": [None, None, 3],
    "min_samples_leaf": [1, 10],
    "leaf_type": ["constant", "affine"],
    "second_order": [True, False],
    "max_features": [1.0, 0.5],
    "colsample_bytree": [1.0, 0.7],
    "split_noise": [0.0, 0.5],
    "dropout": [0.0, 0.5],
    "reg_alpha": [0.0, 0.5],
    "interaction_cst": [None, "pairwise"],
    "n_jobs": [1, 3],
}


@st.composite
def problems(draw):
    sizes = draw(st.lists(st.sampled_from([0, 1, 3, 40, 150]), min_size=1, max_size=5).filter(any))
    holders = [draw(st.integers(0, 2)) for _ in sizes]
    seed, n = draw(st.integers(0, 99)), sum(sizes)
    (X, signal), rng = mixed(n, seed), np.random.default_rng(seed)
    if draw(st.booleans()):  # Then a worker has classes and levels that the others lack.
        X, signal = X.iloc[signal.argsort()], np.sort(signal)
    options = {name: draw(st.sampled_from(values)) for name, values in OPTIONS.items()}
    kind = draw(st.sampled_from(["squared", "outputs", "poisson", "binary", "classes"]))
    if kind in ("binary", "classes"):
        y = np.array(list("abcd"))[np.digitize(signal, [0] if kind == "binary" else [-2, 0, 3])]
        balance = draw(st.sampled_from([None, "balanced"]))
        model = weald.GradientBoostingClassifier(class_weight=balance)
    else:
        y = {"squared": signal, "outputs": np.c_[signal, signal**2], "poisson": signal**2}[kind]
        model = weald.GradientBoostingRegressor(
            loss="poisson" if kind == "poisson" else "squared_error",
            monotonic_cst=draw(st.sampled_from([None, {"size": 1}])),
        )
    weights = draw(st.sampled_from([None, rng.lognormal(0, 3, n), np.arange(n) >= n // 3]))
    return (
        model.set_params(n_estimators=4, random_state=0, **options),
        sizes,
        holders,
        X,
        y,
        weights,
    )


@settings(max_examples=60, derandomize=True, deadline=None)
@given(problems())
def test_workers_grow_the_model_of_one_machine(problem):
    model, sizes, holders, X, y, weights = problem
    found = fit_on_workers(model, sizes, holders, X, y, weights)
    assert_same_model(found, model.fit(X, y, weights))
    np.testing.assert_allclose(found.train_score_, model.train_score_, rtol=1e-9, atol=1e-12)


def test_a_table_too_large_to_take_quantiles_of_all_gives_the_same_model():
    X, y = mixed(140_000)
    weights = np.random.default_rng(0).lognormal(size=len(y))
    model = weald.GradientBoostingRegressor(n_estimators=3, leaf_type="affine", n_jobs=2)
    model.set_params(random_state=0)
    found = fit_on_workers(model, [50_000, 20_000, 70_000], [1, 0, 1], X, y, weights)
    assert_same_model(found, model.fit(X, y, weights))


@pytest.mark.parametrize(
    "kind", [weald.GradientBoostingRegressor, weald.GradientBoostingClassifier]
)
def test_validation_rows_stop_and_calibrate_as_on_one_machine(kind):
    (X, y), (X_val, y_val) = mixed(600), mixed(200, seed=1)
    if kind is weald.GradientBoostingClassifier:
        y, y_val = np.digitize(y, [-1, 1]), np.digitize(y_val, [-1, 1])
    model = kind(learning_rate=0.5, subsample=1.0, n_iter_no_change=3, random_state=0)
    found = fit_on_workers(model, [100, 500], [1, 0], X, y, validation=(X_val, y_val))
    assert_same_model(found, model.fit(X, y, X_val=X_val, y_val=y_val))
    assert len(found.learning_curve_.validation) == found.n_estimators_ + 3


def test_a_warm_start_goes_on_as_on_one_machine():
    X, y = mixed(400)
    model = weald.GradientBoostingRegressor(n_estimators=3, warm_start=True).fit(X, y)
    model.set_params(n_estimators=6)
    assert_same_model(fit_on_workers(model, [150, 250], [0, 1], X, y), model.fit(X, y))


@pytest.mark.parametrize("groups", [None, np.arange(900) % 50])
@pytest.mark.parametrize("sampling", [{"subsample": 0.5}, {"goss": (0.2, 0.3)}])
def test_with_sampling_and_hold_outs_it_does_not_matter_who_holds_what(sampling, groups):
    (X, y), (new, truth) = mixed(900), mixed(500, seed=1)
    model = weald.GradientBoostingRegressor(
        learning_rate=0.3, max_leaf_nodes=8, n_estimators=30, validation_fraction=0.2,
        random_state=0, **sampling,
    )  # fmt: skip
    one, other = (
        fit_on_workers(model, [300, 100, 500], holders, X, y, groups=groups)
        for holders in ([0, 0, 0], [2, 0, 1])
    )
    assert_same_model(one, other)
    assert one.score(new, truth) > model.fit(X, y, groups=groups).score(new, truth) - 0.03


def test_best_first_takes_far_fewer_round_trips_than_it_has_leaves():
    X, y = numbers(20_000)
    model = weald.GradientBoostingRegressor(max_leaf_nodes=63, random_state=0)

    def trips(n_trees):
        def fit(comm):
            rows = own_rows(comm, [10_000, 10_000], [0, 1], X=X, y=y)
            clone(model).set_params(n_estimators=n_trees).fit(**rows)
            return comm.n_trips

        return run_on_workers(2, fit)[0]

    assert (trips(11) - trips(1)) / 10 < 18
