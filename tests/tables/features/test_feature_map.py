"""A new kind of derived feature is one class: this one is a ratio, which has two source columns."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import weald
from weald.runtime.state import array
from weald.tables.features.feature_map import TRANSFORMS, FeatureMap, Transform
from weald.tables.features.target_statistics import TargetStatistics


@dataclass(frozen=True, eq=False)
class Ratios(Transform):
    kind = "ratios"

    pairs: np.ndarray

    @property
    def sources(self):
        return list(map(tuple, self.pairs.tolist()))

    def names(self, columns):
        return [f"{columns[a]} / {columns[b]}" for a, b in self.sources]

    def transform(self, table):
        return np.divide(*table.block().T[self.pairs.T]).T

    def take(self, columns):
        return Ratios(np.searchsorted(columns, self.pairs[np.isin(self.pairs, columns).all(1)]))

    def to_state(self):
        return {"pairs": self.pairs}

    @classmethod
    def from_state(cls, state, n_levels):
        return cls(array(state, "pairs", np.int64, (None, 2)))


X = pd.DataFrame(
    np.random.default_rng(0).uniform(1, 2, (200, 3)), columns=["debt", "age", "assets"]
)
RATIO = X.debt / X.assets
MAP = FeatureMap(np.zeros(3, np.int64), (Ratios(np.array([[0, 2]])),))


@pytest.fixture
def booster(monkeypatch):
    """A booster of X, whose trees split on the ratio alone."""
    monkeypatch.setitem(TRANSFORMS, Ratios.kind, Ratios)
    model = weald.GradientBoostingRegressor(n_estimators=60, learning_rate=0.2, calibration=None)
    wide = model.fit((0 * X).assign(ratio=RATIO), RATIO).model_
    model.model_ = replace(model.fit(X, RATIO).model_, feature_map=MAP, member=wide.member)
    return model


def test_a_feature_has_a_readable_name():
    assert MAP.names(list(X)) == ["debt", "age", "assets", "debt / assets"]


def test_predictions_use_it_even_for_a_small_matrix(booster):
    np.testing.assert_allclose(booster.predict(X), RATIO, atol=0.2)
    with pytest.warns(UserWarning, match="names"):
        np.testing.assert_array_equal(booster.predict(X[:3].to_numpy()), booster.predict(X[:3]))


def test_explanations_speak_of_its_source_columns(booster):
    np.testing.assert_allclose(booster.feature_importances_, [0.5, 0, 0.5])
    found = weald.shap_values(booster, X[:20], X[20:30])
    np.testing.assert_allclose(found.base_values + found.values.sum(1), booster.predict(X[:20]))
    assert found.values.any(axis=0).tolist() == [True, False, True]


def test_a_split_on_it_reads_as_a_threshold_on_its_name(booster):
    threshold = float(booster.model_.member.trees.threshold[0])
    text = weald.export_text(booster)
    assert text.splitlines()[2] == f"|--- debt / assets <= {threshold!r}"
    assert set(re.findall(r"\|--- (.*) [<>]", text)) == {"debt / assets"}
    assert "|--- d / a <= " in weald.export_text(booster, ["d", "x", "a"])


def test_a_drawn_tree_splits_its_rows_by_it(booster):
    threshold = booster.model_.member.trees.threshold[0]
    ax = weald.plot.tree(booster, X, RATIO, row=0, max_depth=1, ax=Figure().subplots())
    texts = [text.get_text() for text in ax.texts]
    assert f"debt / assets <= {threshold:.5g}" in texts
    assert f"{np.count_nonzero(threshold >= RATIO)} rows" in texts
    assert f"200 rows; this row: {RATIO[0]:.4g}" in texts


def test_it_is_saved_and_onnx_refuses_it_by_name(booster, tmp_path):
    weald.save(booster, tmp_path / "m.weald")
    np.testing.assert_array_equal(weald.load(tmp_path / "m.weald").predict(X), booster.predict(X))
    with pytest.raises(ValueError, match="'ratios' cannot be exported"):
        weald.to_onnx(booster)


@pytest.mark.parametrize(("columns", "features"), [([0, 2], [0, 2, 3]), ([0, 1], [0, 1])])
def test_a_map_of_some_columns_keeps_the_features_that_have_all_their_sources(columns, features):
    narrow, kept = MAP.take(np.array(columns))
    assert kept.tolist() == features
    assert narrow.names(list(X.columns[columns])) == [MAP.names(list(X))[j] for j in features]


def test_a_categorys_feature_is_listed_by_level():
    n_levels, values = np.array([0, 2]), np.array([5.0, 7.0, np.nan, 6.0])
    feature_map = FeatureMap(n_levels, (TargetStatistics(n_levels, np.array([1]), values),))
    np.testing.assert_array_equal(feature_map.by_level(2), values)


@pytest.fixture
def learns_the_ratio(monkeypatch):
    def learn_features(train, *arguments, **options):
        return MAP, MAP.encode(train.table)

    for learner in "boosting.data", "cart.data", "soft":
        monkeypatch.setattr(f"weald.training.{learner}.dataset.learn_features", learn_features)


@pytest.mark.usefixtures("learns_the_ratio")
class TestLearners:
    def test_one_split_on_the_ratio_or_on_its_source_is_enough(self):
        stumps = weald.GradientBoostingRegressor(
            n_estimators=1, learning_rate=1, max_depth=1, leaf_type="constant"
        )
        for y in RATIO > 1, X.debt > 1.5:
            for model in weald.DecisionTreeRegressor(max_depth=1), stumps:
                assert model.fit(X, y + 0.5).score(X, y + 0.5) > 0.95

    @pytest.mark.parametrize("cls", [weald.GradientBoostingRegressor, weald.ExtraTreesRegressor])
    def test_it_cannot_break_a_monotone_constraint(self, cls):
        model = cls(n_estimators=10, monotonic_cst={"assets": 1}).fit(X, RATIO)
        assert (model.predict(X.assign(assets=1.9)) >= model.predict(X.assign(assets=1.1))).all()

    def test_a_soft_model_credits_both_sources(self):
        debt, age, assets = (
            weald.SoftTreeRegressor(random_state=0).fit(X, RATIO).feature_importances_
        )
        assert min(debt, assets) > 0.2 > age
