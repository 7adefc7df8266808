"""Fits on a real cluster of worker processes."""

import gc
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from families import assert_same, mixed, numbers
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from threaded_workers import assert_same_model

import weald


def scatter_rows(client, table, ends):
    """Cut a table into partitions that end at these rows, and give them to the workers in turn."""
    workers = sorted(client.nthreads())
    parts = [table.iloc[start:stop] for start, stop in zip([0, *ends], ends, strict=False)]
    futures = [
        client.scatter(part, workers=workers[i % len(workers)], hash=False)
        for i, part in enumerate(parts)
    ]
    return dd.from_delayed(futures, meta=table.iloc[:0], verify_meta=False)


def booster(kind=weald.GradientBoostingRegressor, **options):
    return kind(**{"n_estimators": 5, "random_state": 0} | options)


def test_a_booster_is_that_of_one_machine_whatever_only_one_worker_sees(client):
    table, signal = mixed(900)
    table["y"], table["w"] = np.where(signal > 0, "high", "low"), np.arange(900) % 4
    table.loc[:59, ["y", "colour"]] = "rare", "pink"
    table.loc[300:, "size"] = np.nan
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(signal.round(), "D")
    table["note"] = pd.Series(np.where(signal > 1, "a", "b"), dtype=object).where(table.index < 300)
    lazy, columns = (
        scatter_rows(client, table, [300, 300, 300, 900]),
        list(table.drop(columns=["y", "w"])),
    )
    model = booster(weald.GradientBoostingClassifier, class_weight="balanced", leaf_type="affine")
    found = clone(model).fit(lazy[columns], lazy["y"], lazy["w"])
    assert_same_model(found, model.fit(table[columns], table["y"], table["w"]))
    assert list(found.classes_) == ["high", "low", "rare"]


def test_text_is_read_by_what_all_the_partitions_hold(client):
    table, signal = mixed(300)
    table["day"] = ["13/02/2020"] + ["01/02/2020"] * 149 + ["03/04/2020"] * 150
    table["price"] = ["1.234,5"] + ["2.500"] * 299
    table["name"] = [f"Person {i}" for i in range(300)]
    table["grade"] = pd.cut(signal, 3, labels=["low", "mid", "high"])
    table.loc[290:, "colour"] = "RED "
    lazy = scatter_rows(client, table.assign(y=signal), [80, 150, 220, 300])
    model = booster(monotonic_cst={"grade": 1})
    with pytest.warns(UserWarning, match="Left out 'name'"):
        found = clone(model).fit(lazy[list(table)], lazy["y"])
    with pytest.warns(UserWarning, match="Left out 'name'"):
        model.fit(table, pd.Series(signal, name="y"))
    assert_same_model(found, model)
    assert found.model_.schema.levels[2] == ("blue", "green", "red")


def test_arrays_of_any_chunks_with_validation_rows_stop_early_as_on_one_machine(client):
    (X, y), (X_val, y_val) = numbers(800), numbers(200, seed=1)
    model = booster(n_estimators=99, learning_rate=0.6, n_iter_no_change=2, subsample=1.0)
    model.set_params(grow_policy="best_first", max_leaf_nodes=9, split_noise=0.0, max_features=1.0)
    model.set_params(min_samples_leaf=5)
    found = clone(model).fit(
        da.from_array(X, (100, 3)), da.from_array(y, 330), 2.0,
        X_val=da.from_array(X_val, 70), y_val=da.from_array(y_val),
    )  # fmt: skip
    assert_same_model(found, model.fit(X, y, 2.0, X_val=X_val, y_val=y_val))
    assert found.n_estimators_ < 99


def test_small_files_with_groups_hold_rows_out_and_show_progress(client, tmp_path, capsys):
    (table, y), (new, truth) = mixed(1200), mixed(400, seed=1)
    table = table.assign(y=y, batch=[f"batch {i % 30}" for i in range(1200)])
    dd.from_pandas(table, 12).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path).categorize(["flag"])
    lazy["colour"] = lazy["colour"].astype("category")  # Each partition finds its own levels.
    model = booster(n_estimators=20, learning_rate=0.3, validation_fraction=0.2, verbose=True)
    model.set_params(grow_policy="depthwise", max_leaf_nodes=8)
    with dask.config.set({"weald.max-copied-bytes": 0}):
        model.fit(lazy[list(new)], lazy["y"], groups=lazy["batch"])
    assert model.score(new, truth) > 0.8
    assert model.predict_dist(new).std().min() > 0
    assert "held out" in capsys.readouterr().err


@pytest.mark.parametrize(
    "model",
    [
        booster(early_stopping=True),
        weald.RandomForestRegressor(9),
        weald.DecisionTreeRegressor(),
        weald.SoftTreeRegressor(n_epochs=5),
        weald.AutoRegressor(effort="fast", cv=2),
        weald.RuleFitRegressor(booster()),
        weald.ConformalRegressor(booster()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_table_that_fits_gives_the_model_of_one_machine(client, model):
    X, y = mixed(200)
    lazy = scatter_rows(client, X.assign(y=y), [90, 90, 200])
    found = clone(model.set_params(random_state=0)).fit(lazy[list(X)], lazy["y"])
    assert_same(found, model.fit(X, y), X)
    assert found.get_params()["n_jobs"] is None


def test_a_table_that_does_not_fit_gives_patches_or_is_refused(client):
    X, y = mixed(1000)
    shuffled, ordered = X.assign(y=y), X.assign(y=y).sort_values("y")
    shuffled, ordered = (scatter_rows(client, table, [400, 1000]) for table in (shuffled, ordered))
    with dask.config.set({"weald.max-copied-bytes": "10 kB"}):
        forest = weald.RandomForestRegressor(20).fit(shuffled[list(X)], shuffled["y"])
        assert forest.score(*mixed(seed=1)) > 0.8
        assert not hasattr(forest, "estimators_samples_")
        assert forest.fit(ordered[list(X)], ordered["y"]).score(*mixed(seed=1)) > 0.8
        with pytest.warns(UserWarning, match="No tree sees") as caught:
            forest.set_params(n_estimators=1).fit(shuffled[list(X)], shuffled["y"])
        assert caught[0].filename == __file__
        with pytest.raises(ValueError, match=r"DecisionTreeRegressor is fitted on one worker.*kiB"):
            weald.DecisionTreeRegressor().fit(shuffled[list(X)], shuffled["y"])


def test_many_workers_reduce_through_several_levels_of_actors(monkeypatch):
    """These workers are threads, since so many processes are slow to start."""
    monkeypatch.setattr("weald.cluster.collective.FAN_IN", 2)
    X, y = mixed(500)
    with Client(processes=False, n_workers=5, dashboard_address="127.0.0.1:0") as many:
        table = X.assign(y=y)
        lazy = scatter_rows(many, table, range(100, 501, 100))
        for model in booster(), weald.RandomForestRegressor(7, random_state=0):
            assert_same_model(clone(model).fit(lazy[list(X)], lazy["y"]), model.fit(X, table["y"]))


def test_a_fit_passes_on_every_workers_warnings_and_leaves_nothing_behind(client):
    table = pd.DataFrame({"x": pd.Series(["a", "b"] * 20 + ["a", 1] * 10, dtype=object), "y": 1.0})
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = scatter_rows(client, table, [40, 60])
    gc.disable()
    try:
        with pytest.warns(UserWarning, match="'x' mixes numbers with text"):
            booster().fit(lazy[["x"]], lazy["y"])
        wait_until(lambda: len(client.who_has()) == 2)
    finally:
        gc.enable()


def test_two_fits_at_once_do_not_wait_for_each_other(client):
    X, y = numbers()
    lazy = da.from_array(X, 50), da.from_array(y, 50)
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(lambda model: model.fit(*lazy), [booster(), booster()]):
            assert_same_model(found, booster().fit(X, y))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (booster(loss="huber"), "loss='huber' cannot run"),
        (booster(loss="absolute_error"), "loss='absolute_error' cannot run"),
        (booster(loss=lambda y, raw: (raw - y, 1.0)), "loss function of your own"),
        (booster(weald.QuantileBoostingRegressor), "QuantileBoostingRegressor cannot run"),
        (booster(), "needs a cluster"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_computed(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(*map(da.from_array, numbers()))


def test_rows_that_may_not_belong_together_and_bad_values_are_refused(client):
    X, y = mixed(200)
    table = X.assign(y=y, gap=np.where(np.arange(200) == 150, np.nan, y))
    table["both"] = pd.Series([1.5] * 100 + [pd.Timestamp(0)] * 100, dtype=object)
    with dask.config.set({"dataframe.convert-string": False}):
        lazy, other = (
            scatter_rows(client, table, [100, 200]),
            scatter_rows(client, table, [90, 200]),
        )
        backwards, nothing = scatter_rows(client, table[::-1], [100, 200]), lazy[lazy["count"] > 9]
    reordered = lazy.map_partitions(
        lambda x: x[["count", "size"]], meta=X[["size", "count"]], enforce_metadata=False
    )
    for arguments, cause in [
        ((lazy[list(X)], y), "y must be a Dask .* It is a ndarray"),
        ((lazy[list(X)], lazy["y"].mean()), "y must be a Dask .* It is a Scalar"),
        ((lazy[list(X)], None), "requires y"),
        ((lazy[list(X)], lazy["y"].repartition(npartitions=1)), "X has 2 partitions and y 1"),
        ((lazy[list(X)], other["y"]), "Partition . of y has .* rows, and of X 100"),
        ((lazy[list(X)], backwards["y"]), "Partition . of y has another index"),
        ((reordered, lazy["y"]), "Partition . of X has other columns"),
        ((lazy[list(X)], lazy["gap"]), r"y is missing.* row 50.*partitions count here: 1\.\)"),
        ((lazy[["both"]], lazy["y"]), "'both': it mixes numbers and datetimes"),
        ((lazy[list(X)], lazy["y"], lazy["count"] * 0), "Every weight in sample_weight is zero"),
        ((nothing[list(X)], nothing["y"]), "X has 0 sample"),
    ]:
        with pytest.raises(ValueError, match=cause):
            booster().fit(*arguments)


def are_fitting(client):
    """Return for each worker whether it is fitting."""
    return client.run(lambda dask_worker: bool(dask_worker.state.long_running), on_error="ignore")


def wait_until(condition):
    """Poll the condition. The limit on polls only keeps a failing test from hanging."""
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("The workers never reached the expected state.")


def once_fitting(client, action):
    """Do something from another thread, soon after both workers have begun to fit."""

    def watch():
        try:
            wait_until(lambda: all(are_fitting(client).values()))
            time.sleep(0.5)
        finally:
            action()

    threading.Thread(target=watch, daemon=True).start()


ENDLESS = [booster(n_estimators=10**6), weald.RandomForestRegressor(10**6, max_depth=1)]


@pytest.mark.parametrize("model", ENDLESS, ids=["booster", "forest"])
def test_ctrl_c_stops_the_workers(client, model):
    X, y = mixed(2000)
    lazy = scatter_rows(client, X.assign(y=y), [1200, 2000])
    once_fitting(client, lambda: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        model.fit(lazy[list(X)], lazy["y"])
    wait_until(lambda: not any(are_fitting(client).values()))
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("victim", [0, 1], ids=["the reducer's", "another"])
def test_a_killed_worker_is_a_clear_error_and_leaves_the_model_as_it_was(client, victim):
    X, y = mixed(2000)
    y = pd.Series(y, name="y")
    model, before = booster().fit(X, y), booster().fit(X, y)
    lazy = scatter_rows(client, X.assign(y=y), [1200, 2000])
    pid = client.run(os.getpid)[sorted(client.nthreads())[victim]]
    once_fitting(client, lambda: os.kill(pid, signal.SIGKILL))
    with pytest.raises(RuntimeError, match=r"The worker at .* was lost during the fit"):
        model.set_params(n_estimators=10**6).fit(lazy[list(X)], lazy["y"])
    assert_same_model(model, before)
    wait_until(lambda: not any(are_fitting(client).values()))
    with pytest.raises(RuntimeError, match="partitions were lost"):
        model.fit(lazy[list(X)], lazy["y"])
    lazy = dd.from_pandas(X.assign(y=y), 4)
    assert_same_model(booster().fit(lazy[list(X)], lazy["y"]), before)
