"""Every estimator comes back whole from a file, a pickle and a copy."""

import copy
import pickle
import re
from dataclasses import is_dataclass

import numpy as np
import pandas as pd
import pytest
from families import (
    assert_same,
    every_estimator,
    every_estimator_with,
    every_family,
    fitted,
    inner,
    mixed,
    numbers,
    reloaded,
    spread,
)
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

import weald
from weald.estimators.views.hard_tree import TreeView
from weald.export.archive import read_archive, write_archive


def _fitted_attributes(cls):
    return [name for name in dir(cls) if re.fullmatch(r"[a-z]\w*_", name)]


@every_estimator
def test_fitted_attributes_say_when_there_was_no_fit(family):
    for name in _fitted_attributes(family.cls):
        with pytest.raises(NotFittedError):
            getattr(family(), name)


def _contents(value):
    """Open up the objects that have no equality of their own."""
    if isinstance(value, list):
        return list(map(_contents, value))
    if isinstance(value, pd.DataFrame):
        return value.to_dict()
    if isinstance(value, dict) and all(isinstance(x, pd.DataFrame) for x in value.values()):
        return {name: table.to_csv() for name, table in value.items()}
    if isinstance(value, BaseEstimator):
        return value.__getstate__()
    if isinstance(value, TreeView) or (is_dataclass(value) and not isinstance(value, weald.Model)):
        return {name: x for name, x in vars(value).items() if not name.startswith("_")}
    return value


@every_estimator
@pytest.mark.parametrize(
    "carry",
    [reloaded, lambda m, _: pickle.loads(pickle.dumps(m)), lambda m, _: copy.deepcopy(m)],
    ids=["file", "pickle", "deepcopy"],
)
def test_a_stored_model_is_the_same(family, carry, tmp_path):
    X, model = mixed()[0], fitted(family)
    twin, new = carry(model, tmp_path), mixed(seed=1)[0].assign(colour="unseen")
    assert type(twin) is type(model)
    assert repr(twin.get_params()) == repr(model.get_params())
    assert_same(model, twin, X)
    assert_same(model, twin, new)
    np.testing.assert_array_equal(inner(twin).apply(new), inner(model).apply(new))
    for name in _fitted_attributes(family.cls):
        np.testing.assert_equal(*(_contents(getattr(m, name, None)) for m in (twin, model)), name)
    if not family.classifies:
        np.testing.assert_array_equal(*(spread(m, X) for m in (model, twin)))


@every_estimator
def test_a_file_that_is_cut_short_edited_or_newer_is_refused(family, tmp_path):
    weald.save(fitted(family), path := tmp_path / "m.weald")
    whole, state = path.read_bytes(), read_archive(path)
    other = "AutoRegressor" if family.classifies else "AutoClassifier"
    for edit, cause in [
        ({"format": state["format"] + 1}, "upgrade weald"),
        ({"estimator": other, "parameters": {}}, "Cannot read the model file"),
    ]:
        write_archive(state | edit, path)
        with pytest.raises(ValueError, match=cause):
            weald.load(path)
    path.write_bytes(whole[:-50])
    with pytest.raises(ValueError, match="cut short"):
        weald.load(path)


@every_family
def test_the_model_pickles_by_itself(family):
    X, model = mixed()[0], fitted(family).model_
    assert isinstance(model, weald.Model)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).raw(X, 1), model.raw(X, 1))


@every_estimator_with("cv")
def test_a_generator_of_splits_keeps_no_fit_from_being_stored(family, tmp_path):
    X, signal = numbers(60)
    model = family(cv=KFold(2).split(X)).fit(X, family.target(signal))
    assert_same(model, twin := pickle.loads(pickle.dumps(model)), X)
    with pytest.warns(UserWarning, match="saved without its cv"):
        assert_same(model, reloaded(model, tmp_path), X)
    with pytest.raises(ValueError, match=r"cv .*used up"):
        twin.fit(X, family.target(signal))
