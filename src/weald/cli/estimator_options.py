"""Build the estimator that `weald fit` trains from its `--model`, `--task` and `--set` options."""

import ast
import difflib
import enum
import shlex
import sys
from collections.abc import Iterable
from typing import Any

import pandas as pd

import weald
from weald.estimators.parameters import check_parameters, domains_of, foreign


class Family(enum.StrEnum):
    """The values of `--model`."""

    AUTO = "auto"
    BOOSTING = "boosting"
    FOREST = "forest"
    EXTRA_TREES = "extra-trees"
    TREE = "tree"
    RULES = "rules"
    SOFT_TREE = "soft-tree"
    SOFT_FOREST = "soft-forest"


class Task(enum.StrEnum):
    """The values of `--task`."""

    REGRESSION = "regression"
    CLASSIFICATION = "classification"


_CLASS_NAMES = {  # Less "Regressor" or "Classifier".
    Family.AUTO: "Auto",
    Family.BOOSTING: "GradientBoosting",
    Family.FOREST: "RandomForest",
    Family.EXTRA_TREES: "ExtraTrees",
    Family.TREE: "DecisionTree",
    Family.RULES: "RuleFit",
    Family.SOFT_TREE: "SoftTree",
    Family.SOFT_FOREST: "SoftForest",
}
_WORDS = {"true": True, "false": False, "none": None}


def choose_task(y: pd.DataFrame, wanted: Task | None) -> Task:
    """Return the wanted task, or else the one that the targets suggest, if they allow it."""
    if y.shape[1] > 1 and wanted is Task.CLASSIFICATION:
        raise ValueError("--task classification takes one --target: fit a model for each")
    if y.shape[1] > 1:
        wanted = Task.REGRESSION
    elif wanted is None:
        is_class = y.dtypes.iloc[0].kind in "bO" or y.isin([0, 1]).all(axis=None)
        wanted = Task.CLASSIFICATION if is_class else Task.REGRESSION
    for name, column in y.items():
        kind, as_classes = column.dtype.kind, f"--categorical {shlex.quote(str(name))}"
        if wanted is Task.REGRESSION and kind not in "biuf":
            remedy = "convert it to numbers" if kind in "Mm" else "a class must be the only target"
            if kind not in "Mm" and y.shape[1] == 1:
                remedy = "pass --task classification"
            raise ValueError(
                f"the target {name!r} holds '{column.iloc[0]}', which is not a number: {remedy}"
            )
        if wanted is Task.CLASSIFICATION and kind == "f" and (column % 1).any():
            raise ValueError(
                f"the target {name!r} has fractions: if each value is a class, pass {as_classes}"
            )
        if wanted is Task.CLASSIFICATION and column.nunique() == 1:
            raise ValueError(
                f"the target {name!r} has only one class, '{column.iloc[0]}', so there is nothing "
                "to learn: if an empty cell means another class, write that in"
            )
    return wanted


def make_estimator(family: Family, task: Task, settings: Iterable[str]) -> Any:
    """Return the unfitted estimator. Its seed is fixed, so a command always gives one model."""
    regressor, classifier = (
        getattr(weald, _CLASS_NAMES[family] + role) for role in ("Regressor", "Classifier")
    )
    estimator = (regressor if task is Task.REGRESSION else classifier)(
        random_state=0, verbose=sys.stderr.isatty()
    )
    known = estimator.get_params()
    for setting in settings:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise ValueError(f"--set takes KEY=VALUE, not {setting!r}")
        if words := foreign.name_hint({key: _value(text)}, domains_of(estimator)):
            raise ValueError(f"--set: {type(estimator).__name__} {words}")
        if key not in known:
            hint = "".join(f"; did you mean {x}?" for x in difflib.get_close_matches(key, known, 1))
            if key in regressor().get_params():
                hint = "; that is for regression only"
            if family is Family.AUTO and not hint:
                hint = "; it chooses such things itself, unlike --model boosting and the others"
            raise ValueError(f"--set: {type(estimator).__name__} has no parameter {key!r}{hint}")
        estimator.set_params(**{key: _value(text)})
    check_parameters(estimator)
    return estimator


def _value(text: str) -> Any:
    """Parse the value of a `--set` as a Python literal, or else keep it as a word."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return _WORDS.get(text.lower(), text)
