"""A new kind of member is one file: this one adds ridge regression to Auto, with no other edit."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import weald
from weald.models.member import MEMBERS, Member
from weald.models.model import Model
from weald.models.output import Output
from weald.runtime.state import array
from weald.tables.features.feature_map import FeatureMap
from weald.training.auto.learners import LEARNERS, Learner


@dataclass(frozen=True, eq=False)
class RidgeMember(Member):
    kind = "ridge"

    intercept: np.ndarray  # (n_sums,)
    slopes: np.ndarray  # (n_features, n_sums)

    def predict(self, features, n_jobs):
        return self.intercept + (features.block(slice(None))[:, :, None] * self.slopes).sum(axis=1)

    def importances(self, feature_map):
        return feature_map.sum_by_column((self.slopes**2).sum(axis=1))

    def to_state(self):
        return {"intercept": self.intercept, "slopes": self.slopes}

    @classmethod
    def from_state(cls, state, schema, feature_map, output):
        shape = len(feature_map.feature_levels), output.n_sums
        return cls(
            array(state, "intercept", float, shape[1:]), array(state, "slopes", float, shape)
        )


class RidgeLearner(Learner):
    name = "ridge"

    @property
    def suits_task(self):
        schema = self.task.schema
        return (
            not self.task.target.classifies and schema.all_numeric and not schema.has_missing.any()
        )

    def fit(self, train, fold, n_threads, report):
        ridge = Ridge(1e-3).fit(train.table.block(slice(None)), train.y, train.weights)
        member = RidgeMember(ridge.intercept_, np.atleast_2d(ridge.coef_).T.copy())
        schema = self.task.schema
        return Model(
            schema, FeatureMap(schema.n_levels), member, Output.averaging(self.task.target)
        )


SLOPES = np.array([3.0, -2.0, 1.0, 0.5, 0.0])
RNG = np.random.default_rng(0)
X, NEW = (pd.DataFrame(RNG.normal(size=(n, 5)), columns=list("abcde")) for n in (120, 400))
Y, NEW_Y = (rows.to_numpy() @ SLOPES + RNG.normal(0, 0.1, len(rows)) for rows in (X, NEW))
X, Y = X[:60], Y[:60]  # With more rows, the soft forest learns the plane as well as the ridge does.


@pytest.fixture(scope="module")
def auto():
    MEMBERS.register(RidgeMember)
    LEARNERS.append(RidgeLearner)
    try:
        yield weald.AutoRegressor(effort="fast", random_state=0).fit(X, Y)
    finally:
        LEARNERS.remove(RidgeLearner)
        del MEMBERS[RidgeMember.kind]


def test_it_earns_the_most_weight_on_a_linear_target(auto):
    assert auto.members_.weight.idxmax() == auto.members_.rmse.idxmin() == "ridge"


def test_the_blend_predicts_with_intervals(auto):
    assert np.sqrt(np.mean((auto.predict(NEW) - NEW_Y) ** 2)) < 0.15
    lower, upper = auto.predict_dist(NEW).interval(0.9)
    assert 0.8 < np.mean((lower <= NEW_Y) & (upper >= NEW_Y)) < 0.99


def test_the_blend_is_explained(auto):
    rows, background = NEW[:5], X[:10]
    found = weald.shap_values(auto, rows, background)
    np.testing.assert_allclose(found.base_values + found.values.sum(axis=1), auto.predict(rows))
    np.testing.assert_allclose(found.values, (rows - background.mean()) * SLOPES, atol=0.2)
    assert list(np.argsort(-auto.feature_importances_)[:3]) == [0, 1, 2]


def test_the_blend_is_saved_and_pickled(auto, tmp_path):
    weald.save(auto, tmp_path / "auto.weald")
    expected = auto.predict(NEW, return_std=True)
    for copy in weald.load(tmp_path / "auto.weald"), pickle.loads(pickle.dumps(auto)):
        np.testing.assert_array_equal(copy.predict(NEW, return_std=True), expected)


def test_what_has_no_entry_for_it_refuses_by_name(auto):
    with pytest.raises(ValueError, match="'ridge' cannot be exported to ONNX"):
        weald.to_onnx(auto)
    with pytest.raises(ValueError, match="'ridge' has no trees"):
        weald.plot.tree(auto, member="ridge")
