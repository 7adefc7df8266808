"""A goal's score is the public log-likelihood, and its gradient that of finite differences."""

import numpy as np
import pytest
from families import mixed
from soft_reference import differences

import weald
from weald.design.goals import read_goal

every_kind = pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("SoftTree", {}),
        ("SoftTree", {"leaf_type": "affine"}),
        ("SoftForest", {"n_estimators": 8}),
        ("SoftForest", {"n_estimators": 2, "calibration": None}),
    ],
)


def check(model, wanted, public):
    X = mixed(4, seed=1)[0].fillna(0.1).assign(count=[1.5, 2.5, 7.0, -4.0])  # Two are off the data.
    points, goal = (
        model.model_.schema.read(X).block(slice(None)),
        read_goal(model.model_, wanted, 1),
    )
    values, slopes = goal.score(points)
    np.testing.assert_allclose(values, public(X), rtol=1e-9)
    shifted = lambda h: public(X.assign(size=X["size"] + h[0], count=X["count"] + h[1]))  # noqa: E731
    np.testing.assert_allclose(
        slopes[:, :2], differences(shifted, np.zeros(2)), rtol=1e-5, atol=1e-7
    )
    assert not slopes[:, 2:].any()


@every_kind
@pytest.mark.parametrize("outputs", [[0, 1, 2], [2, 0], [1]])
def test_values(kind, settings, outputs):
    X, signal = mixed()
    Y = np.column_stack([signal, 100 * (signal + X["count"]), signal**2])
    model = getattr(weald, f"{kind}Regressor")(
        depth=2, n_epochs=30, random_state=0, **settings
    ).fit(X, Y)
    wanted = np.array([0.5, 300, 2])[outputs]
    public = lambda X: model.predict_dist(X).marginal(outputs).logpdf(wanted[None].squeeze())  # noqa: E731
    check(model, dict(zip(outputs, wanted, strict=True)), public)


@every_kind
def test_a_class(kind, settings):
    X, signal = mixed()
    model = getattr(weald, f"{kind}Classifier")(depth=2, n_epochs=30, random_state=0, **settings)
    model.fit(X, np.array(["low", "mid", "top"])[np.digitize(signal, [-1, 1])])
    check(model, "mid", lambda X: model.predict_log_proba(X)[:, 1])
