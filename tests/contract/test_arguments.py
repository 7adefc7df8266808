"""Every optional argument of every public function and plot is checked, and does something."""

import inspect
import io
import tempfile
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from families import mixed, numbers, public_functions
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator
from sklearn.tree import DecisionTreeRegressor

import weald

TABLE, SIGNAL = mixed(90)
X = TABLE[["size", "count", "colour"]].assign(wave=np.cos(np.arange(90)))
Y = pd.DataFrame({"a": SIGNAL, "b": X["wave"] + X["count"]})
WEIGHTS, GROUPS = np.arange(90) % 3, np.arange(90) // 5
FUNCTIONS = dict(public_functions())


@cache
def model(kind):
    made = {
        "tree": weald.DecisionTreeRegressor(max_depth=2),
        "lines": weald.DecisionTreeRegressor(max_depth=1, leaf_type="affine"),
        "classes": weald.DecisionTreeClassifier(max_depth=2),
        "forest": weald.RandomForestRegressor(3, max_depth=3),
        "timed": weald.RandomForestRegressor(3, max_depth=3, time="wave"),
        "soft": weald.SoftTreeRegressor(depth=2, n_epochs=40, validation_fraction=0.4),
        "auto": weald.AutoRegressor(effort="fast", cv=2, calibration=None),
    }[kind]
    y = SIGNAL > 0 if kind == "classes" else Y if kind in ("forest", "timed") else Y["a"]
    return made.set_params(random_state=0).fit(X, y)


FOLDER = tempfile.TemporaryDirectory()


def text_file(text):
    path = Path(FOLDER.name, f"{zlib.crc32(text.encode())}.csv")
    path.write_text(text, encoding="utf-8")
    return path


def workbook():
    with pd.ExcelWriter(path := Path(FOLDER.name, "book.xlsx")) as book:
        X.to_excel(book, sheet_name="first", index=False)
        Y.to_excel(book, sheet_name="second", index=False)
    return path


class Late:
    """An argument that is made only once a test needs it."""

    def __init__(self, make, *arguments):
        self.make = cache(lambda: make(*arguments))


class Beside:
    """A value that matters only beside these other arguments."""

    def __init__(self, value, **others):
        self.value, self.others = value, others


TREE, LINES, CLASSES, FOREST, SOFT, AUTO = (
    Late(model, kind) for kind in ("tree", "lines", "classes", "forest", "soft", "auto")
)
BOOSTER = Late(lambda: weald.GradientBoostingRegressor(n_iter_no_change=1).fit(X, SIGNAL))
FOREIGN = Late(lambda: DecisionTreeRegressor(max_depth=2).fit(PARTS[1:], SIGNAL[1:]))
ADDITIVE = Late(lambda: weald.AdditiveRegressor(calibration=None, random_state=0).fit(X, Y))
MARS = Late(lambda: weald.MARSRegressor(calibration=None).fit(X, Y))
MANY = numbers(40, 8)[0]
WIDE = Late(lambda: weald.SoftTreeRegressor(n_epochs=2, random_state=0).fit(*numbers(40, 8)))
VALUES = Late(lambda: weald.shap_values(model("forest"), X[:30]))

_SHAP = (
    {"model": WIDE, "X": MANY[:2], "background": MANY[2:4], "n_permutations": 2, "random_state": 0},
    {"background": MANY[4:6], "n_permutations": 40, "random_state": 1, "verbose": True},
)
_WORDS = {
    "feature_names": list("abcd"),
    "class_names": Beside(["no", "yes"], model=CLASSES),
    "decimals": 1,
    "show_limits": Beside(True, model=LINES),
}
_REGION = {
    "bounds": {"size": (0, 0.1)},
    "fixed": {"count": 1},
    "constraints": [({"size": 1, "wave": 1}, 0, 0.2)],
    "max_novelty": 0.4,
    "random_state": 1,
}
PARTS = pd.DataFrame(np.random.default_rng(0).dirichlet([1, 1, 1], 90), columns=list("pqr"))
MIXTURE = Late(
    lambda: weald.ExtraTreesRegressor(3, random_state=0).fit(PARTS, Y.assign(a=PARTS["p"]))
)
_UNRELATED = {"model": MIXTURE, "max_novelty": np.inf}
_GOALS = {"maximize": "a", "minimize": "size"}
_ONE_ROW = {"values": VALUES}, {"row": 1, "output": "b", "max_display": 2}
_ALL_ROWS = {"values": VALUES}, {"output": "b", "max_display": 2}

# For each function, the usual arguments, and another value for each one that is optional.
CASES = {
    "at_least": ({"low": 1}, {"probability": 0.5}),
    "at_most": ({"high": 1}, {"probability": 0.5}),
    "between": ({"low": 0, "high": 1}, {"probability": 0.5}),
    "in_class": ({"label": 1}, {"probability": 0.5}),
    "read_table": (
        {"path": Late(text_file, "size,count,colour,wave\n1.5,007,rød,-99\n2.5,8,red,1\n")},
        {
            "model": Beside(TREE, path=Late(text_file, "SIZE,count,colour,wave\n1,2,red,3\n")),
            "sheet": Beside("second", path=Late(workbook)),
            "header_row": 2, "encoding": "latin-1", "separator": ";", "missing": -99,
            "decimal": Beside(",", path=Late(text_file, "a,b\n1.250,x\n2.500,y\n")),
            "thousands": Beside(".", path=Late(text_file, "a,b\n1.250,x\n2.500,y\n")),
            "date_format": Beside("%Y%m%d", path=Late(text_file, "a,b\n20240131,x\n20240229,y\n")),
            "categorical": "count", "drop": "wave",
        },
    ),
    "shap_values": _SHAP,
    "shap_interaction_values": _SHAP,
    "export_rules": ({"model": TREE}, _WORDS),
    "export_text": ({"model": TREE}, _WORDS | {"max_depth": 1, "spacing": 1, "show_weights": True}),
    "export_formula": ({"model": MARS}, {"cells": dict.fromkeys(X, "Z9"), "output": "b"}),
    "compress": (
        {"model": FOREST, "X": X, "max_leaves": 12, "random_state": 0},
        {"y": Y, "max_leaves": 4, "sample_weight": WEIGHTS, "random_state": 1},
    ),
    "plot.terms": ({"model": ADDITIVE}, {"names": "wave", "output": "b"}),
    "to_onnx": ({"model": TREE}, {"missing_text": "?", "levels": Beside(0.9, model=BOOSTER)}),
    "convert": (
        {"model_or_path": FOREIGN, "X": PARTS},
        {"X": PARTS[:40], "y": SIGNAL},
    ),
    "distill": (
        {"model": SOFT, "X": X, "n_samples": 50, "random_state": 0},
        {
            "estimator": weald.DecisionTreeRegressor(max_depth=1), "n_samples": 9,
            "validation_fraction": 0.5, "groups": GROUPS, "random_state": 1,
        },
    ),
    "partial_dependence": (
        {"model": SOFT, "X": X, "features": "size"},
        {
            "grid_resolution": 3, "percentiles": (0.3, 0.7), "custom_values": {"size": [0]},
            "kind": "average", "sample_weight": WEIGHTS, "level": 0.5,
        },
    ),
    "permutation_importance": (
        {"model": TREE, "X": X, "y": SIGNAL, "n_repeats": 1, "random_state": 0},
        {
            "feature_groups": [["size", "count"]], "scoring": "neg_mean_absolute_error",
            "n_repeats": 2, "sample_weight": WEIGHTS, "random_state": 1,
        },
    ),
    "inverse_design": (
        {"model": SOFT, "target": 0.0, "n_starts": 2, "random_state": 0},
        _REGION | {
            "target": 1.0, "minimize": Beside("size", target=None),
            "maximize": Beside("size", target=None), "integer": ["size"], "n_starts": 5,
            "level": 0.5, "random_state": Beside(1, model=TREE), "exact": Beside(True, model=TREE),
            "relations": Beside(False, target={"a": 0.5}, **_UNRELATED),
            "time_limit": Beside(1e-9, model=FOREST, target=None, maximize="a", exact=True),
        },
    ),
    "suggest": (
        {"model": SOFT, "maximize": "a", "n": 3, "candidates": X, "random_state": 0},
        _REGION | {
            "maximize": Beside("b", model=FOREST), "n": 1, "candidates": X[:9], "best": 9.0,
            "minimize": Beside("b", model=FOREST, maximize=None), "measured": X[1:],
            "integer": ["size"], "random_state": Beside(1, candidates=None, model=TREE),
            "pending": X[1:], "require": Beside({"b": weald.at_most(2)}, model=FOREST),
            "relations": Beside(False, candidates=None, **_UNRELATED),
        },
    ),
    "pareto_front": (
        {"model": FOREST, "n": 5, "candidates": X, "random_state": 0} | _GOALS,
        _REGION | {
            "maximize": "b", "minimize": "count", "require": {"b": weald.at_most(4, 0.5)}, "n": 2,
            "candidates": X[:30], "integer": ["size"], "max_novelty": 0.8,
            "random_state": Beside(1, candidates=None),
            "relations": Beside(False, candidates=None, minimize="q", **_UNRELATED),
        },
    ),
    "counterfactual": (
        {"model": SOFT, "row": X[:1], "target": weald.at_least(2, 0.1), "random_state": 0},
        _REGION | {
            "fixed": ["size", "colour"], "n": 1, "integer": ["size"],
            "random_state": Beside(1, model=TREE, target=99),
            "relations": Beside(False, row=PARTS[:1], target={"a": 0.8}, **_UNRELATED),
        },
    ),
    "first_design": (
        {"space": {"a": (0, 1), "b": (0, 1)}, "n": 3, "random_state": 0},
        {
            "space": {"a": (0, 2)}, "n": 4, "constraints": [({"a": 1}, 0, 0.1)], "random_state": 1,
            "candidates": Beside(X[:9], space=None, candidates=X),
        },
    ),
    "harden": (
        {"soft_tree": SOFT, "X": X, "y": SIGNAL, "random_state": 0},
        {"sample_weight": WEIGHTS, "groups": GROUPS, "leaf_type": "constant", "random_state": 1},
    ),
    "to_pyomo": (
        {"model": TREE}, {"bounds": {"size": (0, 0.1)}, "fixed": {"count": 1}, "integer": ["size"]}
    ),
    "tune": (
        {
            "estimator": TREE, "X": X, "y": SIGNAL, "n_trials": 2, "cv": 2, "random_state": 0,
            "verbose": False,
        },
        {
            "n_trials": 1, "cv": 3, "scoring": "r2", "space": {"max_depth": [1]},
            "sample_weight": WEIGHTS, "groups": GROUPS, "timeout": 1e-9, "random_state": 1,
            "verbose": True,
        },
    ),
    "report": (
        {"model": TREE, "X": X, "y": SIGNAL},
        {
            "path": "other.html", "held_out": True, "sample_weight": WEIGHTS, "groups": GROUPS,
            "title": "Another", "show_rows": True, "random_state": 1,
        },
    ),
    "plot.bar": _ALL_ROWS,
    "plot.beeswarm": _ALL_ROWS,
    "plot.force": _ONE_ROW,
    "plot.waterfall": _ONE_ROW,
    "plot.dependence": (
        {"values": VALUES, "feature": "count", "color": None},
        {"feature": "size", "color": "colour", "output": "b"},
    ),
    "plot.parity": ({"model": FOREST, "X": X[:9], "y": Y[:9]}, {"output": "b"}),
    "plot.residuals": ({"model": FOREST, "X": X, "y": Y}, {"feature": "colour", "output": "b"}),
    "plot.contour": (
        {"model": FOREST, "features": ["size", "wave"]},
        {
            "X": X[:9], "features": ["size", "count"], "target": {"a": weald.at_least(0, 0.1)},
            "fixed": {"count": 5}, "output": "b",
        },
    ),
    "plot.pareto": ({"front": FOREST, "candidates": X} | _GOALS, {"measured": X.join(Y)}),
    "plot.importance": ({"result": FOREST}, {"max_display": 2}),
    "plot.calibration": ({"model": FOREST, "X": X[:20], "y": Y[:20]}, {"output": "b"}),
    "plot.intervals": ({"model": FOREST, "X": X[:9]}, {"y": Y[:9], "level": 0.5, "output": "b"}),
    "plot.learning_curve": (
        {"model": FOREST, "X": X[:50], "y": Y[:50], "random_state": 0},
        {"X": X[40:], "y": Y[40:], "groups": GROUPS[:50], "output": "b", "random_state": 1},
    ),
    "plot.partial_dependence": (
        {"result": FOREST, "X": X[:9], "features": "size"},
        {"X": X[9:20], "features": "count", "output": "b", "individual": False},
    ),
    "plot.partition": (
        {"model": FOREST, "X": X[:5], "features": ["colour", "size"]},
        {"y": Y[:5], "features": ["colour", "wave"], "output": "b"},
    ),
    "plot.pruning_path": ({"model": TREE, "X": X, "y": SIGNAL}, {"X": X[::-1], "y": Y["b"]}),
    "plot.error_over_time": ({"model": Late(model, "timed")}, {"output": "b"}),
    "plot.survival": ({"model": FOREST, "X": X[:9]}, {"y": Y[:9], "n_groups": 2, "output": "b"}),
    "plot.tree": (
        {"model": FOREST, "X": X[:20], "max_depth": 1},
        {
            "X": None, "y": Y[:20], "row": 0, "index": 1, "max_depth": 0, "output": "b",
            "member": Beside("soft_forest", model=AUTO, X=None, max_depth=0),
        },
    ),
}  # fmt: skip
OPTIONAL = [
    (name, argument)
    for name, function in FUNCTIONS.items()
    for argument, parameter in inspect.signature(function).parameters.items()
    if parameter.default is not parameter.empty
]

pytestmark = [
    pytest.mark.usefixtures("in_a_folder_without_pictures"),
    pytest.mark.filterwarnings(
        "ignore:The (best inputs|target is out)|Only . new|Passed over|No inputs|X seems"
    ),
]


def call(name, arguments):
    made = {key: x.make() if isinstance(x, Late) else x for key, x in arguments.items()}
    if name.startswith("plot."):
        made.setdefault("ax", FigureCanvasAgg(Figure((5, 4), 40)).figure.subplots())
    result = FUNCTIONS[name](**made)
    assert result is made.get("ax", result)
    return result


def outcome(name, arguments, capsys):
    """Return all that a call gives, as something that is equal for equal calls."""
    result = call(name, arguments)
    if name.startswith("plot."):
        result.figure.canvas.draw()
        result = bytes(result.figure.canvas.buffer_rgba())
    elif name == "to_onnx":
        result = result.SerializeToString()
    elif name == "to_pyomo":
        result.pprint(text := io.StringIO())
        result = text.getvalue()
    elif name == "convert":
        result = weald.novelty(result, PARTS).tolist(), result.model_.noise is None
    elif isinstance(result, Path):
        result = result.name, result.read_bytes()
    elif isinstance(result, BaseEstimator):
        scores = getattr(result, "trials_", {"score": result.predict(X)})["score"]
        result = repr(list(scores))
    elif hasattr(result, "to_frame") and not isinstance(result, str):
        curves = [getattr(result, x, None) for x in ("individual", "lower")]
        result = result.to_frame().to_csv(), curves
    elif isinstance(result, weald.Design | pd.DataFrame):
        result = getattr(result, "candidates", result).to_csv(), getattr(result, "gap", None)
    return repr(result), bool(capsys.readouterr().err)


def case_of(name, argument):
    usual, case = CASES[name][0], CASES[name][1][argument]
    if not isinstance(case, Beside):
        return usual, case
    return usual | case.others, case.value


def test_the_cases_are_of_all_optional_arguments_and_no_others():
    covered = {(name, argument) for name, (_, others) in CASES.items() for argument in others}
    assert covered == {pair for pair in OPTIONAL if pair[1] != "ax"}


_USUAL = {}


def usual_outcome(name, capsys):
    if name not in _USUAL:
        _USUAL[name] = outcome(name, CASES[name][0], capsys)
    return _USUAL[name]


@pytest.mark.parametrize("name", CASES)
def test_the_same_call_gives_the_same(name, capsys):
    assert usual_outcome(name, capsys) == outcome(name, CASES[name][0], capsys)


@pytest.mark.parametrize(("name", "argument"), [pair for pair in OPTIONAL if pair[1] != "ax"])
def test_it_changes_the_result(name, argument, capsys):
    usual, value = case_of(name, argument)
    if (
        argument in ("minimize", "maximize") and name != "pareto_front"
    ):  # One of them is needed, so compare two values.
        usual = usual | {argument: "a" if name == "suggest" else "wave"}
    before = (
        usual_outcome(name, capsys) if usual is CASES[name][0] else outcome(name, usual, capsys)
    )
    assert outcome(name, usual | {argument: value}, capsys) != before


@pytest.mark.parametrize("bad", [..., "nonsense", np.nan], ids=repr)
@pytest.mark.parametrize(("name", "argument"), OPTIONAL)
def test_a_bad_value_is_named(name, argument, bad):
    if bad == "nonsense" and argument in ("missing_text", "missing", "path", "title"):
        bad = b"bytes"
    usual = CASES[name][0] if argument == "ax" else case_of(name, argument)[0]
    with pytest.raises((TypeError, ValueError), match=rf"\b{argument}\b"):
        call(name, usual | {argument: bad})


def test_arguments_that_cannot_apply_say_so():
    rules = weald.RuleFitRegressor(weald.DecisionTreeRegressor(max_depth=2), calibration=None)
    with pytest.warns(UserWarning, match="no effect on a table"):
        weald.export_text(rules.fit(X, SIGNAL), max_depth=1)
    with pytest.raises(ValueError, match="class_names is for classifiers"):
        weald.export_text(model("tree"), class_names=["a", "b"])
