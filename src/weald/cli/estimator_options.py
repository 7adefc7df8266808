"""Build the estimator that `weald fit` trains from its `--model`, `--task` and `--set` options."""

import ast
import difflib
import enum
import shlex
import sys
from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

import weald
from weald.estimators.parameters import check_parameters, domains_of, foreign
from weald.tables.reading.parsing.bounds import split_sign


class Family(enum.StrEnum):
    """The values of `--model`."""

    AUTO = "auto"
    BOOSTING = "boosting"
    FOREST = "forest"
    EXTRA_TREES = "extra-trees"
    TREE = "tree"
    OPTIMAL_TREE = "optimal-tree"
    RULES = "rules"
    ADDITIVE = "additive"
    MARS = "mars"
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
    Family.OPTIMAL_TREE: "OptimalTree",
    Family.RULES: "RuleFit",
    Family.ADDITIVE: "Additive",
    Family.MARS: "MARS",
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
        first = y.iloc[:, 0]
        is_class = first.dtype.kind in "bO" or first.isin([0, 1]).all()
        wanted = Task.CLASSIFICATION if is_class and not has_bounds(first) else Task.REGRESSION
    for name, column in y.items():
        kind, as_classes = column.dtype.kind, f"--categorical {shlex.quote(str(name))}"
        if wanted is Task.REGRESSION and kind not in "biuf" and not has_bounds(column):
            _refuse_words(column, is_alone=y.shape[1] == 1)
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


def has_bounds(column: pd.Series) -> bool:
    """Tell whether the file's reader took a target as censored."""
    return column.dtype == object or isinstance(column.dtype, pd.IntervalDtype)


def _refuse_words(column: pd.Series, *, is_alone: bool) -> None:
    """Refuse a regression target of times or words. Text that may be bounds is left to `fit`."""
    for word in (x for x in column.dropna() if not split_sign(str(x))[0]):
        remedy = "pass --task classification" if is_alone else "a class must be the only target"
        remedy = "convert it to numbers" if column.dtype.kind in "Mm" else remedy
        raise ValueError(
            f"the target {column.name!r} holds '{word}', which is not a number: {remedy}"
        )


def require_family(family: Family, is_able: Callable[[Any], bool], ability: str) -> None:
    """Raise if this kind's regressor lacks an ability, and name the kinds that have it."""
    if not is_able(_class_of(family, Task.REGRESSION)):
        *others, last = (x for x in Family if is_able(_class_of(x, Task.REGRESSION)))
        able = f"{', '.join(others)} or {last}" if others else last
        raise ValueError(f"--model {family} cannot {ability}: use --model {able}")


def _class_of(family: Family, task: Task) -> Any:
    role = "Regressor" if task is Task.REGRESSION else "Classifier"
    if family is Family.MARS and task is Task.CLASSIFICATION:
        raise ValueError("--model mars predicts numbers only: for classes, use --model additive")
    return getattr(weald, _CLASS_NAMES[family] + role)


def make_estimator(family: Family, task: Task, settings: Iterable[str], **flags: Any) -> Any:
    """Return the unfitted estimator. Its seed is fixed, so a command always gives one model.

    `flags` has the parameters that were given by an option of their own name.
    """
    estimator = _class_of(family, task)(random_state=0, verbose=sys.stderr.isatty(), **flags)
    known = estimator.get_params()
    for setting in settings:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise ValueError(f"--set takes KEY=VALUE, not {setting!r}")
        if key in flags:
            raise ValueError(f"--set {key} and --{key} say the same thing: leave one out")
        if words := foreign.name_hint({key: _value(text)}, domains_of(estimator)):
            raise ValueError(f"--set: {type(estimator).__name__} {words}")
        if key not in known:
            hint = "".join(f"; did you mean {x}?" for x in difflib.get_close_matches(key, known, 1))
            if key in _class_of(family, Task.REGRESSION)().get_params():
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
