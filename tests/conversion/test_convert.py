"""`convert`, against the libraries themselves, on values at and beside each threshold."""

import json
import pickle

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from families import answer, reloaded
from onnx_running import assert_matches
from scipy import sparse
from sklearn import ensemble, linear_model, tree

import weald

rng = np.random.default_rng(0)
N = 600
NUMBERS = pd.DataFrame(
    {
        "body mass": np.where(rng.random(N) < 0.15, np.nan, rng.normal(size=N)),
        "tenths": rng.integers(-5, 6, N) / 10,
        "large": rng.normal(1e7, 30, N),
    }
)
TABLE = NUMBERS.assign(
    town=pd.Categorical(rng.choice([*"zyxwvuts", "NA", "long" * 20], N)),
    code=pd.Categorical(rng.choice([50, 7, 9], N), [50, 7, 9]),
    flag=pd.Categorical(rng.choice(["on", "off"], N)),
)
SIGNAL = (
    NUMBERS["body mass"].fillna(2) * (TABLE["flag"] == "on")
    + 3 * NUMBERS["tenths"] * (TABLE["code"] == 7)
    + (NUMBERS["large"] > 1e7) + TABLE["town"].cat.codes % 3 + rng.normal(0, 0.2, N)
).to_numpy()  # fmt: skip
TARGETS = {
    "y": SIGNAL,
    "amount": np.exp(SIGNAL / 3),
    "pair": np.c_[SIGNAL, NUMBERS["tenths"]],
    "two": (SIGNAL > 1.5) * 1,
    "three": np.digitize(SIGNAL, [1, 2.5]),
    "words": np.array(["low", "mid", "high"])[np.digitize(SIGNAL, [1, 2.5])],
    "yes": np.where(SIGNAL > 1.5, "yes", "no"),
}
L = {"n_estimators": 12, "verbose": -1, "min_data_per_group": 5, "n_jobs": 1}
G = {"n_estimators": 8, "enable_categorical": True, "n_jobs": 1}
C = {"iterations": 40, "depth": 4, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
K = C | {"cat_features": ["town", "code", "flag"]}
FULL = NUMBERS.fillna(0)
CASES = [
    (lightgbm.LGBMRegressor(**L), TABLE, "y"),
    (lightgbm.LGBMRegressor(objective="tweedie", boosting_type="dart", **L), FULL, "amount"),
    (lightgbm.LGBMRegressor(boosting_type="rf", subsample=0.6, subsample_freq=1, **L), TABLE, "y"),
    (lightgbm.LGBMRegressor(**L), TABLE.assign(town=TABLE["town"].cat.as_ordered()), "y"),
    (lightgbm.LGBMClassifier(sigmoid=0.7, **L), TABLE, "yes"),
    (lightgbm.LGBMClassifier(**L), TABLE, "words"),
    (lightgbm.LGBMClassifier(objective="multiclass", num_class=2, **L), TABLE, "two"),
    (xgboost.XGBRegressor(**G), TABLE, "y"),
    (
        xgboost.XGBRegressor(objective="reg:gamma", booster="dart", rate_drop=0.3, **G),
        TABLE,
        "amount",
    ),
    (xgboost.XGBRegressor(**G), NUMBERS, "pair"),
    (xgboost.XGBRegressor(multi_strategy="multi_output_tree", **G), NUMBERS, "pair"),
    (xgboost.XGBRFRegressor(**G), NUMBERS, "y"),
    (xgboost.XGBClassifier(**G), TABLE, "two"),
    (xgboost.XGBClassifier(max_cat_to_onehot=20, **G), TABLE, "three"),
    (catboost.CatBoostRegressor(nan_mode="Max", **C), NUMBERS, "y"),
    (catboost.CatBoostRegressor(**K | {"iterations": 220, "depth": 6}), TABLE, "y"),
    (
        catboost.CatBoostRegressor(loss_function="Poisson", grow_policy="Lossguide", **K),
        TABLE,
        "amount",
    ),
    (catboost.CatBoostRegressor(loss_function="MultiRMSE", **C), NUMBERS, "pair"),
    (catboost.CatBoostClassifier(one_hot_max_size=4, **K), TABLE, "yes"),
    (catboost.CatBoostClassifier(**K), TABLE, "words"),
    (tree.DecisionTreeRegressor(), NUMBERS, "pair"),
    (tree.ExtraTreeClassifier(max_depth=5), NUMBERS, "words"),
    (ensemble.RandomForestRegressor(4), NUMBERS, "y"),
    (ensemble.ExtraTreesClassifier(4), NUMBERS, "yes"),
    (ensemble.GradientBoostingRegressor(n_estimators=9, loss="huber"), FULL, "y"),
    (ensemble.GradientBoostingClassifier(n_estimators=9, loss="exponential"), FULL, "yes"),
    (ensemble.GradientBoostingClassifier(n_estimators=9), FULL, "words"),
    (ensemble.HistGradientBoostingRegressor(max_iter=9, loss="poisson"), TABLE, "amount"),
    (ensemble.HistGradientBoostingClassifier(max_iter=9), TABLE, "words"),
]
pytestmark = pytest.mark.filterwarnings("ignore::weald.UnseenValueWarning")


def around_thresholds(converted, X):
    """Return the rows, and rows with one number at or beside a threshold, in either precision."""
    trees, parts = converted.model_.member.trees, [X]
    for j, name in enumerate(NUMBERS):
        own = np.unique(trees.threshold[(trees.feature == j) & (np.abs(trees.threshold) < 1e30)])
        near = [
            np.nextafter(x, x.dtype.type(way))
            for x in (own, own.astype("f4"))
            for way in (-1e9, 1e9)
        ]
        values = np.concatenate([own, own.astype("f4"), *near, [0, -1e-35]])
        parts.append(X.sample(len(values), replace=True, random_state=j).assign(**{name: values}))
    return pd.concat(parts, ignore_index=True)


def assert_alike(converted, source, X):
    method = "predict_proba" if hasattr(source, "classes_") and len(source.classes_) else "predict"
    np.testing.assert_allclose(answer(converted, X), getattr(source, method)(X), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("source", "X", "name"), CASES, ids=lambda x: x if isinstance(x, str) else type(x).__name__
)
def test_it_predicts_what_its_source_does(source, X, name, tmp_path):
    converted = weald.convert(source.fit(X, TARGETS[name]))
    rows = around_thresholds(converted, X)
    if "Gradient" not in type(source).__name__ or "Hist" in type(source).__name__:
        rows.loc[::7, "tenths"] = np.nan  # Training had no such gap.
    if "town" in X and "XGB" not in type(source).__name__:
        rows["town"] = rows["town"].cat.add_categories("new").mask(rows.index % 11 == 0, "new")
    assert_alike(reloaded(converted, tmp_path), source, rows)
    assert_alike(converted, source, rows[:5])
    if hasattr(converted, "classes_"):
        assert converted.predict(X).tolist() == np.ravel(source.predict(X)).tolist()
    assert_alike(weald.convert(source, X[:20]), source, rows)


@pytest.mark.parametrize(
    ("case", "name"), [(0, "m.txt"), (7, "m.json"), (13, "m.ubj"), (19, "m.cbm")]
)
def test_a_file_gives_the_same_and_a_damaged_one_an_error(case, name, tmp_path):
    source, X, target = CASES[case]
    getattr(source.fit(X, TARGETS[target]), "booster_", source).save_model(path := tmp_path / name)
    plain = X.astype({"town": str, "flag": str})  # Levels go by their names, and not their codes.
    np.testing.assert_array_equal(
        answer(weald.convert(path), plain), answer(weald.convert(source), X)
    )
    content = path.read_bytes()
    for damaged in content[: len(content) // 2], content[:20] + content[len(content) // 3 :]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=f"Cannot read the model file .*{name}"):
            weald.convert(path)


def test_a_child_outside_its_tree_is_an_error_and_no_crash(tmp_path):
    text = CASES[0][0].fit(TABLE, SIGNAL).booster_.model_to_string()
    (path := tmp_path / "m.txt").write_text(text.replace("left_child=", "left_child=99999999", 1))
    with pytest.raises(ValueError, match="Cannot read the model file"):
        weald.convert(path)


def test_early_stopping_counts_as_in_each_library(tmp_path):
    fit, held = (NUMBERS[:100], SIGNAL[:100]), [(NUMBERS[100:], SIGNAL[100:])]
    source = xgboost.XGBRegressor(early_stopping_rounds=5).fit(*fit, eval_set=held, verbose=0)
    source.save_model(tmp_path / "m.json")
    for given in source, tmp_path / "m.json":
        assert_alike(weald.convert(given), source, NUMBERS)
    every = source.get_booster().inplace_predict(NUMBERS)
    assert np.abs(every - source.predict(NUMBERS)).max() > 0.01
    np.testing.assert_allclose(
        weald.convert(source.get_booster()).predict(NUMBERS), every, atol=1e-5
    )
    sets, stop = (
        [lightgbm.Dataset(*x) for x in (fit, *held)],
        lightgbm.early_stopping(5, verbose=False),
    )
    source = lightgbm.train(
        {"verbose": -1}, sets[0], 500, sets[1:], callbacks=[stop], keep_training_booster=True
    )
    assert source.best_iteration < source.num_trees()
    assert_alike(weald.convert(source), source, NUMBERS)


def test_xgboost_takes_what_a_sparse_matrix_lacks_as_missing():
    X = sparse.random_array((N, 5), density=0.3, format="csr", rng=0)
    source = xgboost.XGBRegressor(n_estimators=5).fit(X, (X != 0) @ np.arange(5) - X @ np.ones(5))
    assert_alike(weald.convert(source), source, X)


@pytest.mark.parametrize("key", ["values", "utf8_bytes"], ids=["before 3.5", "since"])
def test_categories_that_xgboost_stores_in_part_come_from_the_rows(key, tmp_path):
    X = TABLE.assign(flag=TABLE["flag"].cat.rename_categories(["éteint", "on"]))
    source, path = xgboost.XGBRegressor(**G).fit(X, SIGNAL), tmp_path / "m.json"
    assert_alike(weald.convert(source, X[:9]), source, X)
    source.save_model(path)
    document, stored = json.loads(path.read_text("utf-8")), list("éteinton".encode())
    layouts = {"values": ([0, 6, 8], stored[:8]), "utf8_bytes": ([0, 7, 9], stored)}
    encodings = document["learner"]["gradient_booster"]["model"]["cats"]["enc"]
    encodings[X.columns.get_loc("flag")] = dict(zip(["offsets", key], layouts[key], strict=True))
    path.write_text(json.dumps(document))
    if key == "values":
        with pytest.raises(ValueError, match=r"not ASCII.*pass as X"):
            weald.convert(path)
    assert_alike(weald.convert(path, X[:9] if key == "values" else None), source, X)


@pytest.mark.skipif(
    "categorical_features" not in tree.DecisionTreeRegressor().get_params(),
    reason="needs scikit-learn 1.10",
)
def test_scikit_learns_trees_on_categories():
    X = TABLE.assign(town=TABLE["town"].where(np.arange(N) % 9 > 0))
    new = X.assign(flag=X["flag"].cat.rename_categories(["never seen", "on"]))
    options = {"categorical_features": "from_dtype", "random_state": 0}
    for source, y in [
        (tree.DecisionTreeRegressor(**options), SIGNAL),
        (ensemble.RandomForestRegressor(5, **options), SIGNAL),
        (ensemble.RandomForestClassifier(5, **options), TARGETS["yes"]),
    ]:
        converted = weald.convert(source.fit(X, y))
        assert_alike(converted, source, X)
        with pytest.warns(weald.UnseenValueWarning):
            assert_alike(converted, source, new)
    with pytest.raises(ValueError, match="random splits on categories"):
        weald.convert(ensemble.ExtraTreesRegressor(5, **options).fit(X, SIGNAL))


def test_shap_values_are_lightgbms_and_onnx_agrees():
    converted = weald.convert(source := CASES[0][0].fit(TABLE, SIGNAL), TABLE)
    expected = source.predict(TABLE[:20], pred_contrib=True)[:, :-1]
    np.testing.assert_allclose(weald.shap_values(converted, TABLE[:20]).values, expected, atol=1e-9)
    assert_matches(converted, TABLE[:50])


@pytest.mark.parametrize("case", [0, 15, 22])
def test_held_out_rows_give_intervals_design_and_a_report(case, tmp_path):
    source, X, _ = CASES[case]
    y = pd.Series(SIGNAL + rng.normal(0, 0.1 + 2 * (X["tenths"] > 0), N), name="gain")
    converted = weald.convert(source.fit(X[:200], y[:200]), X[200:450], y[200:450])
    assert_alike(converted, source, X)
    (lower, upper), is_noisy = converted.predict_dist(X[450:]).interval(0.9), X["tenths"][450:] > 0
    assert 0.82 < np.mean((lower <= y[450:]) & (y[450:] <= upper)) < 0.98
    assert np.mean((upper - lower)[is_noisy]) > 1.3 * np.mean((upper - lower)[~is_noisy])
    found = weald.inverse_design(converted, maximize="gain", n_starts=1, random_state=0).x
    assert source.predict(found.astype(X.dtypes))[0] > np.quantile(source.predict(X), 0.9)
    page = weald.report(converted, X[450:], y[450:], tmp_path / "page.html").read_text("utf-8")
    assert "does not know its training rows" in page


def test_training_rows_are_pointed_out():
    with pytest.warns(UserWarning, match="seems to be the model's training table"):
        weald.convert(CASES[0][0].fit(TABLE, SIGNAL), TABLE, SIGNAL)


@pytest.mark.parametrize(
    ("source", "name", "words"),
    [
        (lightgbm.LGBMRegressor(linear_tree=True, **L), "y", "linear_tree"),
        (lightgbm.LGBMRegressor(zero_as_missing=True, **L), "y", "zero_as_missing"),
        (lightgbm.LGBMRegressor(reg_sqrt=True, **L), "y", "regression sqrt"),
        (lightgbm.LGBMClassifier(objective="multiclassova", **L), "three", "multiclassova"),
        (xgboost.XGBRegressor(booster="gblinear"), "y", "gblinear"),
        (xgboost.XGBRegressor(missing=0, **G), "y", "missing=0"),
        (xgboost.XGBRegressor(objective="reg:logistic", **G), "two", "regressor of probabilities"),
        (catboost.CatBoostRegressor(loss_function="RMSEWithUncertainty", **C), "y", "Uncertainty"),
        (ensemble.AdaBoostRegressor(n_estimators=2), "y", "AdaBoostRegressor"),
        (
            ensemble.GradientBoostingRegressor(init=linear_model.Ridge(), n_estimators=2),
            "y",
            "Ridge",
        ),
    ],
)
def test_what_is_not_exact_is_refused_by_name(source, name, words):
    with pytest.raises(ValueError, match=f"cannot convert .*{words}"):
        weald.convert(source.fit(FULL, TARGETS[name]))


def test_catboosts_statistics_for_several_targets_are_refused():
    source = catboost.CatBoostRegressor(loss_function="MultiRMSE", **K).fit(TABLE, TARGETS["pair"])
    with pytest.raises(ValueError, match="statistics of categories for several targets"):
        weald.convert(source)


def test_a_pickle_is_not_opened_and_the_trees_are_not_refitted(tmp_path):
    source = tree.DecisionTreeRegressor(max_depth=2).fit(FULL, SIGNAL)
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(source))
    with pytest.raises(ValueError, match="a pickle, which can run code"):
        weald.convert(tmp_path / "m.pkl")
    with pytest.raises(TypeError, match="cannot be refitted"):
        weald.convert(source).fit(FULL, SIGNAL)


@pytest.mark.parametrize("labels", [["bad", "good"], ["no", "yes"], [1, 2], [-1, 1]])
def test_a_file_without_labels_takes_those_of_y(tmp_path, labels):
    y = np.array(labels)[TARGETS["two"]]
    theirs = lightgbm.LGBMClassifier(**L).fit(NUMBERS[:300], y[:300])
    theirs.booster_.save_model(tmp_path / "m.txt")
    ours = weald.convert(tmp_path / "m.txt", NUMBERS[300:], y[300:])
    np.testing.assert_array_equal(ours.predict(NUMBERS), theirs.predict(NUMBERS))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("names", [[5, 2, 0], [0, 1, 2]])
def test_columns_named_by_integers_and_a_few_rows_as_x(names):
    X = NUMBERS.set_axis(names, axis=1)
    theirs = lightgbm.LGBMRegressor(**L).fit(X, SIGNAL)
    for ours in weald.convert(theirs), weald.convert(theirs, X[:3]):
        np.testing.assert_allclose(ours.predict(X), theirs.predict(X))


def test_what_catboost_alone_can_do_is_refused_by_name():
    theirs = catboost.CatBoostClassifier(**K).fit(TABLE, TARGETS["two"])
    with pytest.raises(ValueError, match="categories of a model from CatBoost"):
        weald.to_onnx(weald.convert(theirs))
    theirs.set_probability_threshold(0.9)
    with pytest.raises(ValueError, match="a probability threshold"):
        weald.convert(theirs)
