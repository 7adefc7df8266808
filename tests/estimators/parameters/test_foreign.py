"""Other libraries' parameters are refused, with the name and the value that mean the same."""

import re

import pytest
from families import numbers

import weald
from weald.cli.estimator_options import Family, Task, make_estimator
from weald.estimators.parameters import check_parameters

SETTINGS = [
    ("colsample_bynode", 1, "max_features=1.0"),
    ("feature_fraction_bynode", 0.5, "max_features=0.5"),
    ("num_leaves", 63, "max_leaf_nodes=63"),
    ("max_leaves", 0, "max_leaf_nodes=None"),
    ("max_bin", 256, "max_bins=255"),
    ("objective", "binary:logistic", "loss='log_loss'"),
    ("scale_pos_weight", 5, "class_weight={1: 5}"),
    ("is_unbalance", True, "class_weight='balanced'"),
    ("class_weights", [1, 3], "class_weight={0: 1, 1: 3}"),
    ("monotone_constraints", "(1,0,-1)", "monotonic_cst=[1, 0, -1]"),
    ("interaction_constraints", "[[0,1],[2]]", "interaction_cst=[[0, 1], [2]]"),
    ("linear_tree", True, "leaf_type='affine'"),
    ("top_rate", 0.3, "goss=(0.3, 0.1)"),
    ("early_stopping_rounds", 0, "early_stopping=False"),
    ("num_threads", 0, "n_jobs=None"),
    ("verbosity", -1, "verbose=False"),
    ("categorical_feature", "auto", "categorical_features=None"),
    ("init_model", "model.txt", "warm_start=True"),
]


@pytest.mark.parametrize(("name", "value", "own"), SETTINGS)
def test_a_hint_gives_the_value_wherever_the_name_is_used(name, value, own):
    cls, given, words = weald.GradientBoostingClassifier, {name: value}, re.escape(own)
    check_parameters(eval(f"cls({own})"))
    with pytest.raises(TypeError, match=words):
        cls(**given)
    with pytest.raises(ValueError, match=words):
        cls().set_params(**given)
    with pytest.raises(TypeError, match=words):
        cls().fit([[0], [1]], [0, 1], **given)
    with pytest.raises(ValueError, match=words):
        make_estimator(Family.BOOSTING, Task.CLASSIFICATION, [f"{name}={value!r}"])


@pytest.mark.parametrize(
    ("name", "value", "own"),
    [
        ("max_depth", -1, None),
        ("max_depth", 0, None),
        ("n_jobs", 0, None),
        ("verbose", -1, False),
        ("max_bins", 256, 255),
        ("loss", "reg:absoluteerror", "absolute_error"),
        ("grow_policy", "lossguide", "best_first"),
        ("monotonic_cst", "1,0,0,-1", [1, 0, 0, -1]),
    ],
)
def test_a_foreign_value_of_a_shared_name_gets_its_own(name, value, own):
    with pytest.raises(ValueError, match=re.escape(f"not {value!r}. Use {name}={own!r}.")):
        weald.GradientBoostingRegressor(**{name: value}).fit(*numbers())


def test_a_value_with_no_counterpart_gets_those_that_there_are():
    with pytest.raises(TypeError, match="use loss, which is 'auto', 'squared_error'"):
        weald.GradientBoostingRegressor(objective="lambdarank")
    with pytest.raises(TypeError, match="use max_bins=1024"):
        weald.RandomForestRegressor(max_bin=1024)
    with pytest.raises(ValueError, match=r"not -2\.$"):
        weald.RandomForestRegressor(max_depth=-2).fit(*numbers())
