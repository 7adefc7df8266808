"""Weights and groups reach the estimator, with scikit-learn's metadata routing on or off."""

import numpy as np
import pytest
import sklearn
from families import assert_same, every_class, numbers
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import QuantileRegressor, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import weald

X, Y = numbers(240)
METADATA = {"sample_weight": 1.0 + np.arange(240) % 2, "groups": np.arange(240) // 4}


def routing(is_on=True):
    """Since scikit-learn 1.10, a scaler would otherwise request the weights by itself."""
    unasked = dict.fromkeys({"enable_metadata_auto_requests"} & sklearn.get_config().keys(), False)
    return sklearn.config_context(enable_metadata_routing=is_on, **unasked)


def forest():
    return weald.RandomForestRegressor(8, random_state=0)


def with_and_without_routing(function):
    found = []
    for is_on in True, False:
        with routing(is_on):
            found.append(function())
    return found


@every_class
def test_every_estimator_requests_weights_and_groups(family):
    requests = family().get_metadata_routing()
    assert requests.consumes("fit", METADATA) == {"sample_weight", "groups"}
    assert requests.consumes("score", METADATA) == {"sample_weight"}


def test_scikit_learns_tools_pass_them_on():
    train, held = next(GroupKFold(2).split(X, Y, METADATA["groups"]))
    own = {name: x[train] for name, x in METADATA.items()}
    classifier = weald.RandomForestClassifier(8, random_state=0)
    with routing():
        pipeline = make_pipeline(FunctionTransformer(), forest()).fit(X, Y, **METADATA)
        found = cross_validate(forest(), X, Y, cv=GroupKFold(2), params=METADATA)["test_score"]
        calibrated = CalibratedClassifierCV(classifier, cv=GroupKFold(2)).fit(X, Y > 0, **METADATA)
    assert_same(pipeline, forest().fit(X, Y, **METADATA), X)
    first = forest().fit(X[train], Y[train], **own)
    assert found[0] == first.score(X[held], Y[held], METADATA["sample_weight"][held])
    inner = calibrated.calibrated_classifiers_[0].estimator
    assert_same(inner, classifier.fit(X[train], Y[train] > 0, **own), X)


@pytest.mark.parametrize(
    ("last", "method"),
    [
        (forest(), "split"),
        (forest(), "oob"),
        (Ridge(), "cv+"),
        (QuantileRegressor(alpha=0), "cqr"),
        (GridSearchCV(Ridge(), {"alpha": [1]}, cv=GroupKFold(2)), "split"),
    ],
)
@pytest.mark.parametrize("given", [["groups"], ["sample_weight"], list(METADATA)])
def test_routing_changes_nothing_in_a_conformal_pipeline(last, method, given):
    given = {*given, "groups"} if isinstance(last, GridSearchCV) else given
    model = weald.ConformalRegressor(
        make_pipeline(StandardScaler(), last), method=method, random_state=0, n_jobs=2
    ).set_params(cv=None if method in ("split", "cqr") else 3)
    options = {name: METADATA[name] for name in given}
    found = with_and_without_routing(lambda: model.fit(X, Y, **options).predict_interval(X))
    np.testing.assert_array_equal(*found)


def test_nor_in_the_functions_that_fit_copies():
    pipeline = make_pipeline(StandardScaler(), forest()).fit(X, Y)

    def use():
        options = {"cv": 2, "scoring": "r2", "random_state": 0, "verbose": False}
        tuned = weald.tune(pipeline, X, Y, 2, **options, **METADATA)
        axes = weald.plot.learning_curve(pipeline, X, Y, groups=METADATA["groups"], random_state=0)
        curve = axes.lines[-1].get_ydata()
        axes.figure.clear()
        tree = weald.distill(pipeline, X, n_samples=50, groups=METADATA["groups"], random_state=0)
        return np.r_[tuned.best_score_, tuned.predict(X), curve, tree.fidelity_]

    np.testing.assert_array_equal(*with_and_without_routing(use))


def test_a_step_that_requests_the_weights_gets_them_on_any_thread():
    with routing():
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        model = weald.ConformalRegressor(make_pipeline(scaler, Ridge()), cv=2, n_jobs=2)
        model.fit(X, Y, **METADATA)
    expected = np.average(X, axis=0, weights=METADATA["sample_weight"])
    np.testing.assert_allclose(model.estimator_[0].mean_, expected)


def test_the_manuals_grouped_search_covers_new_groups():
    rng, groups = np.random.default_rng(0), np.arange(600) // 6
    (inputs, y), new = numbers(100, noise=2), numbers(1000, seed=1, noise=2)
    inputs, y = inputs[groups] + rng.normal(0, 0.02, (600, 4)), y[groups] + rng.normal(0, 0.2, 600)
    trees = weald.ExtraTreesRegressor(30, random_state=0)
    search = GridSearchCV(trees, {"min_samples_leaf": [1, 3]}, cv=GroupKFold(3))
    with routing():
        search.fit(inputs, y, groups=groups)
    lower, upper = search.best_estimator_.predict_dist(new[0]).interval(0.9)
    assert 0.85 < np.mean((lower <= new[1]) & (new[1] <= upper)) < 0.96
