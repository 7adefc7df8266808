"""Sample weights, class weights and groups."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.class_weight import compute_class_weight

from weald.tables.targets.target import Target
from weald.tables.weights import read_groups, read_weights, weigh_classes


@pytest.mark.parametrize(
    "given", [2, [2, 2], np.full(2, 2.0), pd.Series([2, 2], dtype="Int8"), pl.Series([2, 2])]
)
def test_weights_are_a_fresh_vector(given):
    weights = read_weights(given, 2)
    assert_array_equal(weights, np.full(2, 2.0), strict=True)
    assert not np.shares_memory(weights, np.asarray(given))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([1, None], "w is missing .* row 1"),
        ([np.inf, 1], "infinite .* row 0"),
        ([1, -1], "w is negative"),
        ([0, 0], "weight.*zero"),
        ([1], "X has 2 rows and w has 1"),
        (np.ones((2, 2)), "one column"),
        (["a", "b"], "Cannot read w.*text"),
    ],
)
def test_bad_weights(given, message):
    with pytest.raises(ValueError, match=message):
        read_weights(given, 2, "w")


def test_none_stays_none():
    target, (codes, _) = Target.learn([0, 1], 2, classify=True)
    assert read_weights(None, 2) is read_groups(None, 2) is None
    assert weigh_classes(None, target, codes, None) is None


@pytest.mark.parametrize("weights", [None, np.arange(1.0, 7)])
@pytest.mark.parametrize("class_weight", ["balanced", {}, {5.0: 3}, {2: 0, 5: 1, 7: 2, 9: 4}])
def test_class_weights_match_scikit_learn(class_weight, weights):
    y = np.array([5, 2, 5, 7, 5, 2])
    target, (codes, _) = Target.learn(y, 6, classify=True)
    factors = compute_class_weight(class_weight, classes=np.unique(y), y=y, sample_weight=weights)
    found = weigh_classes(class_weight, target, codes, weights)
    assert_allclose(found, factors[codes] * (1 if weights is None else weights))


def test_a_class_of_weight_zero_is_not_balanced():
    weights = np.array([0.0, 1, 1, 1])
    target, (codes, _) = Target.learn(list("abbc"), 4, classify=True, rows=np.flatnonzero(weights))
    assert_allclose(weigh_classes("balanced", target, codes, weights), [0, 0.75, 0.75, 1.5])


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ("even", "must be None, 'balanced' or a dict"),
        ({"one": 2}, "names 'one', but the classes are 0, 1"),
        ({1: -1}, "at least 0"),
        ({1: np.nan}, "finite"),
        ({0: 0, 1: 0}, "every row is zero"),
    ],
)
def test_bad_class_weights(class_weight, message):
    with pytest.raises(ValueError, match=message):
        weigh_classes(class_weight, Target.learn([0, 1], 2, True)[0], np.array([0, 1]), None)


@pytest.mark.parametrize(
    "groups",
    [
        [9, 1, 9, 5],
        list("zazb"),
        pd.Series([(1, 2), (0, 1), (1, 2), (0, 0)]),
        pd.Categorical(list("zazb")),
        pl.Series([0.9, 0.1, 0.9, 0.5]),
    ],
)
def test_groups_are_numbered_as_they_appear(groups):
    assert_array_equal(read_groups(groups, 4), np.array([0, 1, 0, 2], np.int64), strict=True)


def test_many_groups_match_pandas():
    groups = np.random.default_rng(0).integers(50_000, size=100_000)
    assert_array_equal(read_groups(groups, len(groups)), pd.factorize(groups)[0])


def test_a_missing_group():
    with pytest.raises(ValueError, match="groups is missing in 1 of 2 rows; the first is row 1"):
        read_groups(["a", None], 2)
