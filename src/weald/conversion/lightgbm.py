"""Read a LightGBM model from its text."""

import json
import re
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from weald.conversion.source import Category, SourceModel, categories_of, integer_codes, refuse
from weald.conversion.treelite_trees import read_trees
from weald.runtime.state import require

_ZERO = float(np.float32(1e-35))  # LightGBM takes any number up to this size as 0.
_ZERO_AS_MISSING = 1  # In the third and fourth bits of a `decision_type`.


def from_object(model: Any, X: Any) -> SourceModel:
    """Read a model by its text, which leaves out any rounds after the best, as `predict` does."""
    text = getattr(model, "booster_", model).model_to_string()
    is_regressor = hasattr(model, "booster_") and not hasattr(model, "classes_")
    return from_text(text, X).with_classes(getattr(model, "classes_", None), is_regressor)


def from_file(content: bytes, X: Any) -> SourceModel:
    return from_text(content.decode("utf-8-sig").replace("\r\n", "\n"), X).with_classes(None)


def from_text(text: str, X: Any) -> SourceModel:
    def entries(start: str) -> list[str]:
        return re.findall(rf"^{re.escape(start)}(.*)", text, re.MULTILINE)

    is_whole = entries("end of trees") and entries("parameters:") == entries("end of parameters")
    require(
        is_whole and len(entries("Tree=")) == len(entries("tree_sizes=")[0].split()),
        "it is cut short",
    )
    if "1" in entries("is_linear="):
        refuse("LightGBM", "the linear leaves of linear_tree=True")
    if any(
        int(x) >> 2 == _ZERO_AS_MISSING for x in set(" ".join(entries("decision_type=")).split())
    ):
        refuse("LightGBM", "a model with zero_as_missing=True")
    names, objective = (
        entries("feature_names=")[0].split(" "),
        [*entries("objective="), "custom"][0],
    )
    is_named = names != [f"Column_{j}" for j in range(len(names))]
    source = read_trees("LightGBM", text.encode(), objective, names if is_named else None)
    trees = [x._replace(threshold=_around_zero(x.threshold)) for x in source.trees]

    lists = json.loads([*entries("pandas_categorical:"), "null"][0]) or []
    ranges = entries("feature_infos=")[0].split(" ")
    columns = list(categories_of(X))
    columns = columns if len(columns) == len(lists) else list(_category_columns(ranges, lists))
    categories = {
        j: Category(range(max(map(int, x.split(":"))) + 1))
        for j, x in enumerate(ranges)
        if x[0] in "-0123456789"
    }
    categories = (
        integer_codes(trees, -1.0)
        | categories
        | dict(zip(columns, map(Category, lists), strict=True))
    )
    return replace(source, trees=trees, categories=categories)


def _around_zero(thresholds: Any) -> Any:
    moved = np.where(thresholds < 0, np.nextafter(-_ZERO, -1), _ZERO)
    return np.where(np.abs(thresholds) <= _ZERO, moved, thresholds)


def _category_columns(ranges: list[str], lists: list[list[Any]]) -> tuple[int, ...]:
    """Find the columns that the lists of categories belong to, in order, by their values' ranges.

    The file does not say. An ordered category was split as a number, and a constant has no range.
    """
    on_levels = [j for j, x in enumerate(ranges) if x[0] not in "[n"]
    if len(on_levels) == len(lists):
        return tuple(on_levels)

    def suits(j: int, values: list[Any]) -> bool:
        codes = [] if ranges[j] == "none" else map(float, ranges[j].strip("[]").split(":"))
        return all(x.is_integer() and -(j in on_levels) <= x < len(values) for x in codes)

    @cache
    def matches(start: int, k: int) -> list[tuple[int, ...]]:
        """Return up to two ways to give the lists from k on to the columns from `start` on."""
        stop = min((j + 1 for j in on_levels if j >= start), default=None)
        if k == len(lists):
            return [] if stop else [()]
        own = (j for j in range(len(ranges))[start:stop] if suits(j, lists[k]))
        return [(j, *rest) for j in own for rest in matches(j + 1, k + 1)][:2]

    if len(found := matches(0, 0)) != 1:
        remedy = "pass as X some rows with training's dtypes"
        refuse("LightGBM", "categories whose columns the model does not record", remedy)
    return found[0]
