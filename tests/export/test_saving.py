"""A model file gives back its estimator, or one clear error."""

import os
import pickle
import warnings
from functools import reduce
from operator import getitem

import numpy as np
import pytest
from boosting_cases import classifier, regressor
from families import answer, assert_same, mixed
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import weald
from weald.export.archive import read_archive, write_archive

X, Y = mixed(150)
X = X.iloc[:, :4]
SETTINGS = {"n_estimators": 3, "leaf_type": "affine", "reg_lambda": 1.0, "early_stopping": True}
BOOSTERS = [regressor(**SETTINGS), classifier(**SETTINGS)]
FOREST = {"n_estimators": 3, "oob_score": True, "calibration": "auto", "random_state": 0}
FORESTS = [
    weald.BaggingRegressor(weald.DecisionTreeRegressor(max_depth=4), max_features=3, **FOREST),
    weald.RandomForestClassifier(max_depth=4, **FOREST),
]
SOFT = {"depth": 2, "n_epochs": 3, "random_state": 0}
SOFTS = [weald.SoftForestRegressor(n_estimators=2, **SOFT), weald.SoftTreeClassifier(**SOFT)]
OTHERS = [
    weald.AutoRegressor(effort="fast", cv=2, random_state=0),
    weald.QuantileBoostingRegressor(**SETTINGS, random_state=0),
]
DAMAGED = r"^Cannot read the model file .*m\.weald: \S"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.weald"


def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "m.weald"
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of rows in every bag.
        weald.save(
            model.fit(
                X, np.sign(Y.round()) if is_classifier(model) else Y, groups=np.arange(150) // 2
            ),
            path,
        )
    return read_archive(path)


@pytest.fixture(scope="module", params=BOOSTERS, ids=lambda model: type(model).__name__)
def booster(request, tmp_path_factory):
    return saved(request.param, tmp_path_factory)


@pytest.fixture(
    scope="module",
    params=BOOSTERS + FORESTS + SOFTS + OTHERS,
    ids=lambda model: type(model).__name__,
)
def state(request, tmp_path_factory):
    """Return the state of a model with every kind of part."""
    return saved(request.param, tmp_path_factory)


def places(value, place=()):
    """Yield the keys that lead to each part of a state. Of a list, two items will do."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield (*place, key)
            yield from places(value[key], (*place, key))


def edited(state, place, value):
    """Return a copy of the state with another value in one place, or for `...` none."""
    if len(place) > 1:
        value = edited(state[place[0]], place[1:], value)
    state = state.copy()
    if value is ...:
        del state[place[0]]
    else:
        state[place[0]] = value
    return state


def arrays(state):
    found = {place: reduce(getitem, place, state) for place in places(state)}
    return {
        place: value
        for place, value in found.items()
        if isinstance(value, np.ndarray) and value.size
    }


@pytest.fixture
def load_state(path, monkeypatch):
    """Return `load` for a state in memory. The archive has tests of its own, and syncs slowly."""

    def load(state):
        monkeypatch.setattr("weald.export.saving.read_archive", lambda _: state)
        return weald.load(path)

    return load


def refuse_or_use(load_state, state):
    """Return whether the state is refused. If it is not, everything about the model must work."""
    try:
        model = load_state(state)
    except ValueError as error:
        message = str(error)
    else:
        assert np.isfinite(answer(model, X)).all()
        assert len(model.apply(X[:3])) == len(model.predict(X[:3])) == 3
        assert (model.feature_importances_ >= 0).all()
        if hasattr(model, "staged_predict"):
            assert len(list(model.staged_predict(X[:3]))) == len(model.train_score_)
            assert model.learning_rate_ > 0
            assert 0 < model.learning_curve_.best_round <= len(model.learning_curve_.train)
        elif hasattr(model, "members_"):
            assert 3 <= len(model.members_) < len(model.held_out_predictions_)
        elif hasattr(model, "gates_"):
            assert model.gates_.slopes.shape[-1] == len(model.input_names_)
        else:
            assert len(model.estimators_samples_) == len(model)
            assert np.isfinite(answer(model[0], X)).all()
        assert model.model_.summary is None or (weald.novelty(model, X) >= 0).all()
        assert model.model_.noise is None or (model.predict(X, return_std=True)[1] >= 0).all()
        return False
    assert message.startswith("Cannot read the model file")
    return True


def test_an_array_of_another_shape_or_type_is_refused(state, load_state):
    for place, values in arrays(state).items():
        longer = np.concatenate([values, values[-1:]])
        for bad in values[:-1], longer, values[None], values.astype(complex), None, ...:
            if (
                place[-1] in ("groups", "out_of_bag", "extrapolation") and bad is None
            ):  # They are optional.
                continue
            alike = np.ndim(bad) == values.ndim and bad.dtype == values.dtype
            if place[-1] in ("centres", "marks", "background", "base_shift") and alike:
                continue  # There may be any number of rows, and no shift.
            with pytest.raises(ValueError, match=DAMAGED):
                load_state(edited(state, place, bad))


@pytest.mark.parametrize("bad", [..., None, -1, 10**30, np.nan, "text", [], [[]], {}], ids=repr)
def test_an_edited_field_is_refused_or_harmless(state, load_state, bad):
    refusals = [
        refuse_or_use(load_state, edited(state, place, bad))
        for place in places(state)
        if place[2:3] not in [("names",), ("levels",)]  # Others make a model of another table.
    ]
    assert np.mean(refusals) > 0.3


def test_an_edited_number_is_refused_or_harmless(state, load_state):
    rng, refusals = np.random.default_rng(0), []
    for place, values in arrays(state).items():
        if place[1] in ("schema", "target"):
            continue
        whole = [-(2**31), -2, -1, 0, 1, 2, 4, 5, 14, 2**31 - 1]
        for bad in [np.nan, np.inf, -1, 0] if values.dtype.kind == "f" else whole:
            changed = values.copy()
            changed.flat[rng.integers(changed.size)] = np.array(bad).astype(values.dtype)
            refusals.append(refuse_or_use(load_state, edited(state, place, changed)))
    assert np.mean(refusals) > 0.3


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (("format",), 10**6, "format version 1000000.*upgrade weald"),
        (("format",), ..., "no format version"),
        (("estimator",), "os.system", "'os.system', which this release lacks"),
        (("parameters", "novelty"), 1, "novelty"),
        (("parameters", "n_jobs"), "all", "n_jobs must be"),
        (("model", "output", "link"), "probit", "probit"),
        (("model", "member", "kind"), "net", "unknown kind 'net'"),
        (("history", "settings", "max_leaf_nodes"), -5, "max_leaf_nodes must be"),
        (("history", "settings", "subsample"), 7.0, "subsample must be"),
        (("history", "settings", "subsample"), "auto", "auto"),
        (("history", "seed"), 2**63, "seed"),
    ],
)
def test_the_error_names_the_file_and_the_cause(booster, path, place, value, cause):
    write_archive(edited(booster, place, value), path)
    with pytest.raises(ValueError, match=rf"m\.weald: .*{cause}.*(?<!\.)\.$"):
        weald.load(path)


def test_one_kind_of_model_cannot_pass_for_the_other(booster, load_state):
    (other,) = {"GradientBoostingRegressor", "GradientBoostingClassifier"} - {booster["estimator"]}
    with pytest.raises(ValueError, match="its model does not fit a"):
        load_state(booster | {"estimator": other, "parameters": {}})


def test_a_file_that_is_cut_short_or_of_another_kind(path):
    model = regressor().fit(X, Y)
    weald.save(model, path)
    whole = path.read_bytes()
    for data in b"", whole[: len(whole) // 2], whole[:-1], pickle.dumps(model), b"a,b\n1,2\n":
        path.write_bytes(data)
        with pytest.raises(ValueError, match=DAMAGED):
            weald.load(path)


def test_a_pickle_from_a_newer_release_is_refused():
    state = regressor().fit(X, Y).__getstate__()
    with pytest.raises(ValueError, match="upgrade weald"):
        regressor().__setstate__(edited(state, ("fitted", "format"), 10**6))


@pytest.mark.parametrize(
    "parameters",
    [
        {"goss": (0.3, 0.4), "max_features": 1, "max_depth": np.int64(3)},
        {"goss": [np.float32(0.5), 0.25], "max_features": 1.0, "second_order": np.False_},
        {"monotonic_cst": {"size": 1, 1: -1}, "interaction_cst": [{"size", "town"}, (1,)]},
        {"monotonic_cst": np.array([1, 0, 0, 0]), "categorical_features": ["count"]},
        {"categorical_features": np.array([False, True, False, False]), "random_state": 2**70},
        {"class_weight": {False: 2, True: 0.5}},
    ],
    ids=lambda parameters: " ".join(parameters),
)
def test_parameters_come_back_and_refit_alike(path, parameters):
    model = classifier(**parameters).fit(X, Y > 0)
    weald.save(model, path)
    loaded = weald.load(str(path))
    np.testing.assert_equal(loaded.get_params(), model.get_params())
    assert loaded.params_ == model.params_
    assert_same(model, loaded.fit(X, Y > 0), X)


def test_foreign_parameters_are_left_out_and_named(path):
    model = regressor(loss=lambda y, raw: (raw - y, 1), random_state=np.random.default_rng(0))
    with pytest.warns(UserWarning, match="without its loss and random_state"):
        weald.save(model.fit(X, Y), path)
    loaded = weald.load(path)
    assert_same(model, loaded, X)
    with pytest.raises(ValueError, match=r"loss must be.*not saved"):
        loaded.fit(X, Y)


def test_foreign_parameters_travel_by_pickle():
    model = regressor(random_state=np.random.RandomState(0), subsample=0.5).fit(X, Y)
    twin = pickle.loads(pickle.dumps(model))
    assert_same(model.fit(X, Y), twin.fit(X, Y), X)


def test_what_cannot_be_saved_is_refused_before_the_file_is_touched(path):
    class Mine(weald.GradientBoostingRegressor):
        pass

    path.write_bytes(b"precious")
    with pytest.raises(NotFittedError):
        weald.save(regressor(), path)
    with pytest.raises(ValueError, match="max_depth must be"):
        weald.save(regressor().fit(X, Y).set_params(max_depth=-1), path)
    for foreign in Mine(n_estimators=1), make_pipeline(regressor()):
        with pytest.raises(TypeError, match="pickle"):
            weald.save(foreign.fit(X, Y), path)
    assert path.read_bytes() == b"precious"


@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_model_and_no_litter(path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    old = regressor(n_estimators=1).fit(X, Y)
    weald.save(old, path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        weald.save(regressor().fit(X, Y), path)
    assert list(path.parent.iterdir()) == [path]
    assert_same(old, weald.load(path), X)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.m\.weald"):
        weald.save(regressor().fit(X, Y), tmp_path / "absent" / "m.weald")
