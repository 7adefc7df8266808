"""Offsets, exposure, clipping and the log link, on each kind of member."""

from dataclasses import replace

import numpy as np
import pytest
from families import numbers
from onnx_running import assert_matches, run

import weald
from weald.models.offset import Offset
from weald.models.output import Link
from weald.tables.targets.support import Support

X, SIGNAL = numbers(120)
X[:, 3] = np.arange(120) % 5 / 2
EXPOSURE, OFFSET = Offset(3, "x3", True, 0.0), Offset(3, "x3", False, 0.0)
CHANGES = [
    {"offset": EXPOSURE},
    {"offset": OFFSET, "clips": True},
    {"link": Link.LOG, "clips": True},
    {"link": Link.LOG, "offset": EXPOSURE, "clips": True},
]


def changed(model, changes):
    support = Support.of([(0.2, 1.1, False, True)] * model.target.n_outputs)
    return model.with_output(target=replace(model.target, support=support), **changes)


@pytest.mark.parametrize(
    "model",
    [
        weald.GradientBoostingRegressor(n_estimators=5),
        weald.QuantileBoostingRegressor(n_estimators=5),
        weald.SoftForestRegressor(n_estimators=2, n_epochs=3),
    ],
)
def test_every_output_stage_matches(model):
    fitted = model.fit(X, np.c_[SIGNAL, -SIGNAL / 2]).model_
    invalid = X[:3].copy()
    invalid[:, 3] = np.nan, np.inf, -1
    for changes in CHANGES:
        model.model_ = changed(fitted, changes)
        exported = assert_matches(model, X)
        if offset := changes.get("offset"):
            is_nan = np.isnan(run(exported, invalid)[0]).all(axis=1)
            assert is_nan.tolist() == [True, True, offset.is_exposure]


@pytest.mark.parametrize(
    "cls",
    [weald.GradientBoostingClassifier, pytest.param(weald.AutoClassifier, marks=pytest.mark.slow)],
)
def test_a_classifiers_offset(cls):
    assert_matches(cls(offset=3, random_state=0).fit(X, SIGNAL + X[:, 3] > 1), X)


@pytest.mark.slow
def test_a_blend_and_its_members():
    model = weald.AutoRegressor(random_state=0).fit(X, SIGNAL)
    fitted = model.model_
    for changes in CHANGES:
        model.model_ = changed(fitted, changes)
        assert_matches(model, X)
    for changes in CHANGES[:2]:
        members = {name: changed(x, changes) for name, x in fitted.member.members.items()}
        model.model_ = replace(fitted, member=replace(fitted.member, members=members))
        assert_matches(model, X)


@pytest.mark.parametrize(
    "model",
    [
        weald.GradientBoostingRegressor(n_estimators=5),
        weald.SoftTreeRegressor(depth=2, n_epochs=3),
        pytest.param(weald.AutoRegressor(), marks=pytest.mark.slow),
    ],
)
def test_models_of_censored_times(model):
    times = np.exp(SIGNAL).clip(max=3)
    model.fit(X, weald.censored(times, np.where(times < 3, times, np.inf)))
    assert model.model_.output.link is Link.LOG
    assert_matches(model, X)


@pytest.mark.parametrize("option", ["exposure", "offset"])
@pytest.mark.parametrize(
    "cls",
    [weald.GradientBoostingRegressor, pytest.param(weald.AutoRegressor, marks=pytest.mark.slow)],
)
def test_models_that_are_fitted_with_an_exposure_or_an_offset(cls, option):
    counts = np.random.default_rng(0).poisson(X[:, 3] * np.exp(SIGNAL / 2))
    assert_matches(cls(**{option: 3}, random_state=0).fit(X, counts), X)
