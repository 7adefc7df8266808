"""What every estimator promises."""

import copy
import pickle
import pydoc
import re
from dataclasses import is_dataclass
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from families import (
    FAMILIES,
    answer,
    assert_same,
    every_classifier,
    every_family,
    every_regressor,
    level,
    mixed,
    numbers,
)
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import weald

_RELATIVE = "Weights are relative, so where a penalty or a row count applies they are not repeats."
EXCUSED = {
    "check_sample_weight_equivalence_on_dense_data": _RELATIVE,
    "check_sample_weight_equivalence_on_sparse_data": _RELATIVE,
}


def excuses(estimator):
    if isinstance(estimator, weald.BaggingClassifier):
        reason = (
            "No weight changes a pure leaf, and the check cannot reach the template to limit it."
        )
        return EXCUSED | {"check_class_weight_classifiers": reason}
    return EXCUSED


@parametrize_with_checks([x.holding_out() for x in FAMILIES], expected_failed_checks=excuses)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@every_family
def test_in_a_pipeline(family):
    X, signal = numbers()
    y, weights = family.target(signal), np.linspace(1, 3, len(X))
    pipeline = make_pipeline(StandardScaler(), family())
    pipeline.fit(X, y, **{f"{pipeline.steps[-1][0]}__sample_weight": weights})
    scaled = StandardScaler().fit_transform(X)
    assert_same(pipeline, family().fit(scaled, y, weights), X, scaled)


@every_family
def test_in_a_grid_search_on_one_process_or_two(family):
    X, signal = mixed()
    grid = {"random_state": [0, 1], "categorical_features": [None, ["count"]]}
    serial, parallel = (
        GridSearchCV(family(), grid, cv=2, n_jobs=n_jobs, error_score="raise") for n_jobs in (1, 2)
    )
    for search in serial, parallel:
        search.fit(X, family.target(signal))
    assert serial.best_score_ > (0.3 if family.is_one_tree else 0.6)
    scores = [search.cv_results_["mean_test_score"] for search in (serial, parallel)]
    np.testing.assert_array_equal(*scores)


@every_family
def test_a_clone_is_unfitted_and_refits_alike(family):
    X, signal = mixed()
    model = family.holding_out()
    before = repr(model.get_params())
    twin = clone(model.fit(X, family.target(signal)))
    assert repr(twin.get_params()) == before
    with pytest.raises(NotFittedError):
        twin.predict(X)
    assert_same(model, twin.fit(X, family.target(signal)), X)


@every_family
def test_a_refit_forgets_the_first_table(family):
    X, signal = numbers()
    table, other = mixed()
    model = family().fit(table, family.target(other)).fit(X, family.target(signal))
    assert not hasattr(model, "feature_names_in_")
    assert_same(model, family().fit(X, family.target(signal)), X)


def _fitted_attributes(cls):
    return [name for name in dir(cls) if re.fullmatch(r"[a-z]\w*_", name)]


@every_family
def test_fitted_attributes_say_when_there_was_no_fit(family):
    for name in _fitted_attributes(family.cls):
        with pytest.raises(NotFittedError):
            getattr(family(), name)


CONTAINERS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "object": lambda X: X.astype(object),
    "pandas": lambda X: pd.DataFrame(X).add_prefix("c"),
    "polars": pl.DataFrame,
    "arrow": lambda X: pa.table({f"c{j}": column for j, column in enumerate(X.T)}),
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
}


@every_family
def test_every_container_of_numbers_gives_the_same_model(family):
    X, signal = numbers(n_columns=8)
    rng = np.random.default_rng(1)
    X[rng.random(X.shape) < [0.2, 0.2, 0.5, 0.5, 0.97, 0.97, 0.97, 1]] = 0
    X[rng.random(len(X)) < 0.1, 1] = np.nan
    y = family.target(signal + 3 * X[:, 4])
    model = family.holding_out().fit(X, y)
    for convert in CONTAINERS.values():
        twin = family.holding_out().fit(other := convert(X), y)
        assert_same(model, twin, X, other)
        assert_same(model, twin, other, X)


@every_family
@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda X: X.astype({"colour": "category", "town": object}),
    ],
    ids=["polars", "arrow", "nullable", "category"],
)
def test_every_container_of_text_gives_the_same_model(family, convert):
    X, signal = mixed()
    y = family.target(signal)
    model, twin = _fitted(family), family.holding_out().fit(convert(X), pl.Series(y))
    assert_same(model, twin, X, convert(X))
    assert_same(model, twin, convert(X), X)
    assert list(twin.feature_names_in_) == list(X.columns)


def _contents(value):
    """Open up the objects that have no equality of their own."""
    if isinstance(value, list):
        return list(map(_contents, value))
    if isinstance(value, pd.DataFrame):
        return value.to_dict()
    if isinstance(value, BaseEstimator):
        return value.__getstate__()
    return vars(value) if is_dataclass(value) and not isinstance(value, weald.Model) else value


@cache
def _fitted(family):
    X, signal = mixed()
    return family.holding_out().fit(X, family.target(signal))


def _through_a_file(model, folder):
    weald.save(model, folder / "m.weald")
    return weald.load(folder / "m.weald")


@every_family
@pytest.mark.parametrize(
    "carry",
    [_through_a_file, lambda m, _: pickle.loads(pickle.dumps(m)), lambda m, _: copy.deepcopy(m)],
    ids=["file", "pickle", "deepcopy"],
)
def test_a_stored_model_is_the_same(family, carry, tmp_path):
    X, model = mixed()[0], _fitted(family)
    twin, new = carry(model, tmp_path), mixed(seed=1)[0].assign(colour="unseen")
    assert type(twin) is type(model)
    assert repr(twin.get_params()) == repr(model.get_params())
    assert_same(model, twin, X)
    assert_same(model, twin, new)
    np.testing.assert_array_equal(twin.apply(new), model.apply(new))
    for name in _fitted_attributes(family.cls):
        np.testing.assert_equal(*(_contents(getattr(m, name, None)) for m in (twin, model)), name)
    if not family.classifies:
        np.testing.assert_array_equal(*(m.predict(X, return_std=True) for m in (model, twin)))


@every_family
def test_the_model_pickles_by_itself(family):
    X, signal = mixed()
    model = family().fit(X, family.target(signal)).model_
    assert isinstance(model, weald.Model)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).raw(X, 1), model.raw(X, 1))


@every_family
@pytest.mark.parametrize("shape", [(300, 4), (25_000, 24)], ids=["small", "large"])
def test_any_number_of_threads_gives_the_same_bits(family, shape, tmp_path):
    X, signal = numbers(shape[0] // (1 + 4 * family.is_slow), shape[1])
    X[::7, 1], X[:, 3] = np.nan, np.arange(len(X)) % 50
    y, weights = family.target(signal), np.linspace(1, 9, len(X))
    found = set()
    for n_jobs in 1, 2, 5:
        model = family.holding_out(n_jobs=n_jobs, categorical_features=[3]).fit(X, y, weights)
        predictions = answer(model, X).tobytes()
        weald.save(model.set_params(n_jobs=None), tmp_path / "m.weald")
        found.add((predictions, (tmp_path / "m.weald").read_bytes()))
    assert len(found) == 1


@every_family
def test_a_row_gets_the_same_answer_in_any_batch(family):
    X, signal = numbers()
    X[::5, 0] = np.nan
    model = family.holding_out().fit(X, family.target(signal))
    alone = np.concatenate([answer(model, row[None]) for row in X])
    np.testing.assert_array_equal(alone, answer(model, X))
    assert answer(model, X[:0]).shape == (0, *alone.shape[1:])


@every_family
@pytest.mark.parametrize("kind", [int, np.random.RandomState, np.random.default_rng])
def test_the_seed_decides(family, kind):
    X, signal = numbers()
    first, again, other = (
        family.holding_out(random_state=kind(seed)).fit(X, family.target(signal))
        for seed in (1, 1, 2)
    )
    assert_same(first, again, X)
    assert not np.array_equal(answer(first, X / 2), answer(other, X / 2))


@every_family
def test_weights_are_relative(family):
    X, signal = mixed()
    y, weights = family.target(signal), np.random.default_rng(0).integers(3, 8, len(X))
    model = family.holding_out().fit(X, y, weights)
    for factor in 2.0**-900, 1e-3, 7.0, 2.0**900:
        scaled = family.holding_out().fit(X, y, weights * factor)
        np.testing.assert_allclose(answer(scaled, X), answer(model, X), atol=1e-9)


@every_family
def test_equal_weights_are_no_weights(family):
    X, signal = mixed()
    y = family.target(signal)
    assert_same(family.holding_out().fit(X, y), family.holding_out().fit(X, y, [0.3] * len(y)), X)


@every_family
def test_weights_tip_the_balance(family):
    X, y = np.tile(np.arange(100.0), 2)[:, None], family.target(np.repeat([-1, 1], 100))
    assert (level(family.smooth().fit(X, y, np.repeat([1, 9], 100)), X) > 0.2).all()
    assert (level(family.smooth().fit(X, y, np.repeat([9, 1], 100)), X) < -0.2).all()


@every_family
def test_weight_zero_leaves_a_row_out(family):
    X, signal = mixed()
    y, kept = family.target(signal), np.arange(len(X)) % 3 > 0
    model = family.holding_out().fit(X, y, kept.astype(float))
    assert_same(model, family.holding_out().fit(X[kept], y[kept]), X)


@every_family
def test_groups_keep_replicates_from_passing_for_skill(family):
    """The target is noise, but each row comes six times: only a leak could predict it."""
    rng = np.random.default_rng(0)
    groups, new = np.arange(600) // 6, rng.normal(size=(300, 4))
    X, y = rng.normal(size=(100, 4))[groups], family.target(rng.normal(size=100))[groups]
    model, leaky = (family.holding_out().fit(X, y, groups=g) for g in (groups, None))
    if "early_stopping" in model.get_params():
        assert level(model, new).std() < 0.7 * level(leaky, new).std()
    if not family.classifies:
        assert model.predict(new, return_std=True)[1].mean() > 0.85 * y.std()
    assert_same(model, family.holding_out().fit(X, y, groups=[f"g{g}" for g in groups]), new)


@every_classifier
@pytest.mark.parametrize("class_weight", [{"rare": 4}, "balanced"])
def test_class_weight_multiplies_the_rows_weights(family, class_weight):
    X, signal = numbers(noise=2)
    rare = signal > np.quantile(signal, 0.8)
    y = np.where(rare, "rare", "usual")
    model = family.smooth(class_weight=class_weight).fit(X, y)
    expected = family.smooth().fit(X, y, np.where(rare, 4.0, 1.0))
    np.testing.assert_allclose(answer(model, X), answer(expected, X), atol=1e-9)
    assert answer(model, X)[:, 0].mean() > answer(family.smooth().fit(X, y), X)[:, 0].mean()


@every_classifier
@pytest.mark.parametrize(
    "labels",
    [[False, True], [-3, 10**12], ["a", "b", "é"], np.arange(3).astype("M8[D]")],
    ids=["boolean", "integer", "text", "date"],
)
def test_any_labels_come_back_as_they_were(family, labels, tmp_path):
    codes = np.arange(120) % len(labels)
    X, y = codes[:, None], np.array(labels)[codes]
    model = _through_a_file(family().fit(X, y), tmp_path)
    np.testing.assert_array_equal(model.classes_, labels, strict=True)
    np.testing.assert_array_equal(model.predict(X), y, strict=True)
    np.testing.assert_array_equal(model.predict_proba(X).argmax(axis=1), codes)


@every_regressor
def test_several_outputs_add_a_trailing_axis(family):
    X, signal = numbers()
    y = pd.DataFrame({"large": 1e4 * signal, "small": 1e-4 * X[:, 3]})
    model = family.holding_out().fit(X, y)
    mean, std = model.predict(X, return_std=True)
    assert mean.shape == std.shape == y.shape
    assert ((family().fit(X, y).predict(X) - y).std() < 0.5 * y.std()).all()
    assert family().fit(X, y[["large"]]).predict(X).shape == (len(X),)


@every_family
def test_importances_are_shares_by_column(family):
    X, signal = mixed(1000)
    X["noise"], X["constant"] = np.random.default_rng(1).random(len(X)), 1
    shares = pd.Series(
        family.smooth().fit(X, family.target(signal)).feature_importances_, X.columns
    )
    assert shares.sum() == pytest.approx(1)
    assert 0 == shares["constant"] <= shares["noise"] < shares[["size", "colour", "town"]].min()


@every_family
def test_only_verbose_prints_and_only_to_standard_error(family, capsys):
    X, signal = numbers()
    silent = family.holding_out().fit(X, family.target(signal))
    assert capsys.readouterr() == ("", "")
    assert_same(silent, family.holding_out(verbose=1).fit(X, family.target(signal)), X)
    out, err = capsys.readouterr()
    assert not out
    assert re.search(r"\d+/\d+", err)


@every_family
def test_help_explains_every_parameter(family):
    text = pydoc.render_doc(family.cls, renderer=pydoc.plaintext)
    for name, default in family.cls().get_params().items():
        assert re.search(rf" {name} : .+default={re.escape(repr(default))}\n \| {{6}}\w*\S", text)


@every_family
@pytest.mark.parametrize("bad", [..., "nonsense", np.nan, -0.5, np.array(0.5)], ids=repr)
def test_a_bad_value_is_named(family, bad):
    X, signal = numbers(30)
    for name in family().get_params(deep=False):
        with pytest.raises(ValueError, match=name):
            family(**{name: bad}).fit(X, family.target(signal))


@every_family
def test_a_failed_fit_keeps_the_last_model(family):
    X, signal = numbers()
    model = family().fit(X, family.target(signal))
    before = answer(model, X)
    with pytest.raises(ValueError, match="300"):
        model.fit(X, family.target(signal)[:-1])
    np.testing.assert_array_equal(answer(model, X), before)
