"""Read an XGBoost model from its JSON or binary JSON."""

import itertools
import json
from dataclasses import replace
from typing import Any

import numpy as np

from weald.conversion.source import Category, SourceModel, categories_of, integer_codes, refuse
from weald.conversion.treelite_trees import read_trees

_OTHER = 2.0**24  # A code that is in no split's set.


def from_object(model: Any, X: Any) -> SourceModel:
    is_wrapper = hasattr(model, "get_booster")
    if is_wrapper and not (model.missing is None or np.isnan(model.missing)):
        refuse("XGBoost", f"a model with missing={model.missing}", "set that to NaN, in X too")
    document = json.loads((model.get_booster() if is_wrapper else model).save_raw("json"))
    classes = getattr(model, "classes_", None)
    return _read(document, X, is_wrapper).with_classes(classes, is_wrapper and classes is None)


def from_document(document: dict[str, Any], X: Any) -> SourceModel:
    wrapper = document["learner"]["attributes"].get("scikit_learn", "")
    return _read(document, X, bool(wrapper)).with_classes(None, '"regressor"' in wrapper)


def _read(document: dict[str, Any], X: Any, stops_at_best: bool) -> SourceModel:
    """Read the model. Its estimators predict up to the best round, and a `Booster` with all."""
    learner = document["learner"]
    if (booster := learner["gradient_booster"])["name"] == "gblinear":
        refuse("XGBoost", "the booster 'gblinear', which has no trees,")
    model, objective = booster.get("gbtree", booster)["model"], learner["objective"]["name"]
    encodings = model.pop("cats", {}).get("enc", [])  # Treelite does not read these.
    source = read_trees(
        "XGBoost", json.dumps(document).encode(), objective, learner.get("feature_names") or None
    )
    if stops_at_best and (best := learner["attributes"].get("best_iteration")) is not None:
        starts = model.get("iteration_indptr") or range(
            0, len(source.trees) + 1, len(source.baseline)
        )
        source = replace(source, trees=source.trees[: starts[int(best) + 1]])
    given, categories = categories_of(X), integer_codes(source.trees, _OTHER)
    for j in (j for j, kind in enumerate(learner.get("feature_types", ())) if kind == "c"):
        values = _names(encodings[j], given.get(j)) if encodings else given.get(j)
        categories |= {j: Category(values, _OTHER)} if values else {}
    return replace(source, categories=categories, absent_is_missing=True)


def _names(encoding: dict[str, Any], given: list[Any] | None) -> list[Any] | None:
    """Decode a column's categories. Before 3.5, XGBoost cuts short those that are not ASCII."""
    if "offsets" not in encoding:
        return list(encoding["values"])
    is_whole, ends = "utf8_bytes" in encoding, encoding["offsets"]
    stored = bytes(x % 256 for x in encoding["utf8_bytes" if is_whole else "values"])
    if is_whole or stored.isascii():
        return [stored[start:stop].decode() for start, stop in itertools.pairwise(ends)]
    if not (
        given
        and len(given) == len(ends) - 1
        and "".join(map(str, given)).encode().startswith(stored)
    ):
        remedy = "pass as X some rows with training's dtypes"
        refuse("XGBoost", "categories that are not ASCII, which it does not store whole,", remedy)
    return given
