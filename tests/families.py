"""The estimators that the shared suites run over, and the simulated tables that they use."""

import inspect
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import ClassifierMixin, is_classifier

import weald


@dataclass(frozen=True, eq=False)
class Family:
    """An estimator class, with settings that fit in a moment, others that hold rows out, and
    others that keep it from fitting every training row exactly."""

    cls: type
    quick: dict
    held_out: dict
    smoothing: dict
    variant: str = ""

    @property
    def name(self):
        return self.variant + self.cls.__name__

    def __call__(self, **parameters):
        return self.cls(**{"random_state": 0} | self.quick | parameters)

    def holding_out(self, **parameters):
        return self(**self.held_out | parameters)

    def smooth(self, **parameters):
        return self(**self.smoothing | parameters)

    def default(self):
        return self() if self.is_blend else self.cls(random_state=0)

    @property
    def classifies(self):
        return issubclass(self.cls, ClassifierMixin)

    @property
    def is_one_tree(self):
        return hasattr(self.cls, "get_depth")

    @property
    def is_greedy(self):
        """Whether it takes the best threshold, and not a random or a soft one, or a slope."""
        return not self.name.startswith(
            ("Auto", "Extra", "Soft", "Linear", "Rule", "MARS", "Additive", "Rotated")
        )

    @property
    def aims_at_median(self):
        return self.cls is weald.QuantileBoostingRegressor

    @property
    def is_blend(self):
        return self.cls.__name__.startswith("Auto")

    @property
    def is_wrapper(self):
        return self.name.startswith("Conformal")

    @property
    def is_rules(self):
        return self.name.startswith("Rule")

    @property
    def is_additive(self):
        return self.name.startswith("Additive")

    @property
    def is_mars(self):
        return self.cls is weald.MARSRegressor

    @property
    def is_optimal(self):
        return self.name.startswith("Optimal")

    @property
    def is_slow(self):
        return self.is_blend or self.is_rules or self.variant == "Linear"

    @property
    def is_soft(self):
        return self.cls.__name__.startswith("Soft")

    def target(self, signal):
        """Return a y that this family can learn: the signal, or whether it is positive."""
        signal = np.asarray(signal, float)
        return (signal > 0).astype(int) if self.classifies else signal


_BOOSTING = {
    "quick": {"n_estimators": 15, "learning_rate": 0.3},
    "held_out": {"early_stopping": True, "validation_fraction": 0.2},
    "smoothing": {},
}
_TREE = {
    "quick": {},
    "held_out": {"max_features": 0.7, "calibration": "auto"},
    "smoothing": {"min_samples_leaf": 10},
}
_FOREST = _TREE | {
    "quick": {"n_estimators": 10},
    "held_out": {"n_estimators": 8, "calibration": "auto"},
}
_OUT_OF_BAG = _FOREST | {
    "held_out": {"n_estimators": 26, "max_samples": 0.25, "calibration": "auto"}
}
_SOFT_TREE = {
    "quick": {
        "depth": 4,
        "n_epochs": 150,
        "learning_rate": 0.04,
        "learning_rate_schedule": "cosine",
    },
    "held_out": {"leaf_type": "affine", "validation_fraction": 0.2, "whiten": True},
    "smoothing": {"weight_decay": 1.0},
}
_SOFT_FOREST = _SOFT_TREE | {
    "quick": {"n_estimators": 3, "depth": 2, "n_epochs": 60, "learning_rate": 0.05},
    "held_out": {"n_estimators": 8, "validation_fraction": 0.2},
}
_LINEAR = {"leaf_type": "affine", "split_type": "oblique"}
_OBLIQUE = {"split_type": "oblique", "n_estimators": 10}
_FEW_TREES = {"n_estimators": 8, "max_leaf_nodes": 4, "learning_rate": 0.5, "subsample": 0.8}
_ROTATED = {"split_type": "rotated", "n_estimators": 10}
_C45 = {"criterion": "gain_ratio", "pruning": "pessimistic"}
_ADDITIVE = {
    "quick": {"learning_rate": 0.5, "n_bags": 3, "interactions": 2},
    "held_out": {},
    "smoothing": {},
}
_OPTIMAL = {
    "quick": {"max_depth": 2},
    "held_out": {"calibration": "auto", "max_depth": 3},
    "smoothing": {"max_depth": 3},
}
_AUTO = {"quick": {"effort": "fast", "cv": 2}, "held_out": {}, "smoothing": {}}
FAMILIES = [
    Family(weald.AutoRegressor, **_AUTO),
    Family(weald.AutoClassifier, **_AUTO),
    Family(weald.QuantileBoostingRegressor, **_BOOSTING),
    Family(weald.GradientBoostingRegressor, **_BOOSTING),
    Family(weald.GradientBoostingClassifier, **_BOOSTING),
    Family(weald.DecisionTreeRegressor, **_TREE | {"quick": _LINEAR}, variant="Linear"),
    Family(weald.RandomForestClassifier, **_OUT_OF_BAG | {"quick": _OBLIQUE}, variant="Oblique"),
    *(
        Family(rules, {"estimator": booster(**_FEW_TREES), "max_rules": 12}, {}, {})
        for rules, booster in [
            (weald.RuleFitRegressor, weald.GradientBoostingRegressor),
            (weald.RuleFitClassifier, weald.GradientBoostingClassifier),
        ]
    ),
    Family(weald.AdditiveRegressor, **_ADDITIVE),
    Family(weald.AdditiveClassifier, **_ADDITIVE),
    Family(weald.OptimalTreeRegressor, **_OPTIMAL),
    Family(weald.OptimalTreeClassifier, **_OPTIMAL),
    Family(weald.MARSRegressor, {}, {}, {}),
    Family(weald.DecisionTreeClassifier, **_TREE | {"quick": _C45}, variant="Pruned"),
    Family(weald.RandomForestRegressor, **_OUT_OF_BAG | {"quick": _ROTATED}, variant="Rotated"),
    *(
        Family(bagging, **_FOREST | {"smoothing": {"estimator": tree(min_samples_leaf=10)}})
        for bagging, tree in [
            (weald.BaggingRegressor, weald.DecisionTreeRegressor),
            (weald.BaggingClassifier, weald.DecisionTreeClassifier),
        ]
    ),
    *(
        Family(getattr(weald, f"{name}{role}"), **settings)
        for name, settings in {
            "DecisionTree": _TREE,
            "ExtraTree": _TREE,
            "RandomForest": _OUT_OF_BAG,
            "ExtraTrees": _FOREST,
            "SoftTree": _SOFT_TREE,
            "SoftForest": _SOFT_FOREST,
        }.items()
        for role in ("Regressor", "Classifier")
    ),
]
"""Those that have a `Model` of their own."""

WRAPPERS = [
    Family(
        wrapper,
        quick={"estimator": booster(**_BOOSTING["quick"])},
        held_out={"estimator": booster(**_FEW_TREES), "cv": 2},
        smoothing={"cv": 2},
    )
    for wrapper, booster in [
        (weald.ConformalRegressor, weald.GradientBoostingRegressor),
        (weald.ConformalClassifier, weald.GradientBoostingClassifier),
    ]
]
ESTIMATORS = FAMILIES + WRAPPERS


def over(families):
    return pytest.mark.parametrize("family", families, ids=lambda family: family.name)


def every_estimator_with(parameter):
    return over([family for family in ESTIMATORS if parameter in family().get_params(deep=False)])


every_estimator = over(ESTIMATORS)
every_class = over([family for family in ESTIMATORS if not family.variant])
every_family = over(FAMILIES)
every_greedy_family = over([family for family in ESTIMATORS if family.is_greedy])
every_classifier = over([family for family in ESTIMATORS if family.classifies])
every_mean_regressor = over([x for x in FAMILIES if not (x.classifies or x.aims_at_median)])
every_regressor = over([family for family in ESTIMATORS if not family.classifies])


def answer(model, X):
    """Return the finest answer that a model gives: its probabilities, or else its predictions."""
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def level(model, X):
    """Return one number per row, which is positive where the model takes the signal to be."""
    return model.predict_proba(X)[:, 1] - 0.5 if is_classifier(model) else model.predict(X)


def inner(model):
    """Return the estimator that has the `Model`: that which a conformal one predicts with."""
    return model if hasattr(model, "model_") else model.estimator_


def spread(model, X):
    """Return how unsure a regressor is: its deviations, or its conformal intervals' widths."""
    if hasattr(model, "predict_interval"):
        return np.ptp(model.predict_interval(X), axis=0)
    return model.predict(X, return_std=True)[1]


def reloaded(model, folder):
    weald.save(model, folder / "m.weald")
    return weald.load(folder / "m.weald")


@cache
def fitted(family):
    """Return a fit to `mixed()` that holds rows out. Tests share it, so none may change it."""
    X, signal = mixed()
    return family.holding_out().fit(X, family.target(signal))


def assert_same(model, other, X, other_X=None):
    """Assert that two models give the same bits."""
    found = answer(other, X if other_X is None else other_X)
    np.testing.assert_array_equal(answer(model, X), found, strict=True)


def numbers(n_rows=300, n_columns=4, seed=0, noise=0.3):
    """Return a matrix, and a noisy signal of its first three columns."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, 2 * X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 0] * X[:, 2] + rng.normal(0, noise, n_rows)


def mixed(n_rows=300, seed=0):
    """Return a table with gaps and few- and many-levelled text, and a signal of every column."""
    rng = np.random.default_rng(seed)
    size, count = rng.normal(size=n_rows), rng.integers(0, 6, n_rows)
    colour, town = rng.integers(0, 3, n_rows), rng.integers(0, 40, n_rows)
    flag = rng.random(n_rows) < 0.5
    table = {
        "size": np.where(rng.random(n_rows) < 0.1, np.nan, size),
        "count": count,
        "colour": np.array(["red", "green", "blue"])[colour],
        "town": [f"town {i}" for i in town],
        "flag": flag,
    }
    signal = size + 0.5 * count + 2 * (colour == 1) + 2 * (town % 2) + flag - 3.4
    return pd.DataFrame(table), signal + rng.normal(0, 0.2, n_rows)


def public_functions():
    """Return the name and the object of each, those of `plot` too."""
    found = [(name, getattr(weald, name)) for name in weald.__all__]
    found += [(f"plot.{name}", getattr(weald.plot, name)) for name in weald.plot.__all__]
    return [(name, x) for name, x in found if inspect.isfunction(x)]
