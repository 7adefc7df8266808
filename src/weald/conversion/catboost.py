"""Read a CatBoost model from its JSON export."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from weald.conversion.native import require_package, translate
from weald.conversion.source import SourceModel, Tree, after_rounding, refuse
from weald.models.output import Link
from weald.runtime.arrays import Array
from weald.runtime.state import require
from weald.tables.features.hashed_lookup import Lookup, combine

_LINKS = {
    **dict.fromkeys(["Logloss", "CrossEntropy", "Focal"], Link.LOGISTIC),
    **dict.fromkeys(["Poisson", "Tweedie"], Link.LOG),
    "MultiClass": Link.SOFTMAX,
}
_REFUSED = "MultiClassOneVsAll", "MultiLogloss", "MultiCrossEntropy", "RMSEWithUncertainty"
_EMPTY_SLOT = 2**64 - 1


class _Split(NamedTuple):
    feature: int
    threshold: float
    missing_left: bool = True


def from_object(model: Any, X: Any) -> SourceModel:
    require(model.is_fitted(), f"This {type(model).__name__} is not fitted.")
    if model.get_text_feature_indices() or model.get_embedding_feature_indices():
        refuse("CatBoost", "text or embedding features")
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(path := Path(folder, "model.json"), format="json")
        return from_document(json.loads(path.read_bytes()), X)


def from_file(content: bytes, X: Any) -> SourceModel:
    require_package("catboost", "catboost")
    program = "import catboost; catboost.CatBoost().load_model(source).save_model(result, 'json')"
    return from_document(json.loads(translate(program, content)), X)


def from_document(document: dict[str, Any], X: Any) -> SourceModel:
    features, about = document["features_info"], document["model_info"]
    loss = about.get("params", {}).get("loss_function", {}).get("type", "RMSE")
    if loss in _REFUSED:
        refuse("CatBoost", f"the loss {loss!r}")
    if float(about.get("binclass_probability_threshold", 0.5)) != 0.5:
        remedy = "set it to 0.5, and wrap the result in scikit-learn's FixedThresholdClassifier"
        refuse("CatBoost", "a probability threshold", remedy)
    settings = about.get("params", {}).get("cat_feature_params", {})
    statistics = [*settings.get("simple_ctrs", ()), *settings.get("combinations_ctrs", ())]
    binnings = {str(x.get("target_binarization")) for x in statistics if x["ctr_type"] != "Counter"}
    if features.get("ctrs") and (loss.startswith("MultiRMSE") or len(binnings) > 1):
        refuse("CatBoost", "statistics of categories for several targets, which its export mixes,")
    numbers, categories = (features.get(f"{x}_features", []) for x in ("float", "categorical"))
    columns = sorted(numbers + categories, key=lambda x: x["flat_feature_index"])
    names = [x.get("feature_id") or str(j) for j, x in enumerate(columns)]
    tests, lookups = _tests(document, numbers, categories)
    scale, bias = document["scale_and_bias"]
    width, table = len(bias), np.array([*tests, _Split(-1, 0.0)])
    trees = [_symmetric(x, table, width) for x in document.get("oblivious_trees", ())]
    trees += [_nested(x, table, width) for x in document.get("trees", ())]
    source = SourceModel(
        library="CatBoost", n_columns=len(columns), trees=trees, baseline=np.array(bias, float),
        names=names,
        link=_LINKS.get(loss, Link.IDENTITY), lookups=tuple(lookups),
        hashed=[x["flat_feature_index"] for x in categories],
        aims_at_mean=not any(x in loss for x in ("MAE", "MAPE", "Quantile", "Huber", "Expectile")),
    )  # fmt: skip
    labels = about.get("class_params", {})
    classes = labels.get("class_names") or labels.get("class_to_label") or None
    return replace(source.scaled(scale), baseline=source.baseline).with_classes(classes)


def _tests(
    document: Any, numbers: list[Any], categories: list[Any]
) -> tuple[list[_Split], list[Lookup]]:
    """Return each `split_index`'s test, and the lookups whose features some of them read.

    The borders of numbers come first, then the values of one-hot columns, and then the borders of
    the statistics of categories.
    """
    tests = [_on_number(x, border) for x in numbers for border in x.get("borders") or ()]
    lookups, feature = [], len(numbers) + len(categories)
    for column in (x for x in categories if x.get("values")):
        keys = combine(np.zeros(1, np.uint64), np.array(column["values"]).astype(np.int32))
        one_hot = np.eye(len(keys) + 1, len(keys), dtype=np.float32)
        lookups.append(Lookup.of([column["flat_feature_index"]], [], [], keys, one_hot))
        tests += [_Split(feature + k, 0.5) for k in range(len(keys))]
        feature += len(keys)
    by_table: dict[str, list[Any]] = {}
    for statistic in (statistics := document["features_info"].get("ctrs", [])):
        by_table.setdefault(statistic["identifier"], []).append(statistic)
    for name, own in by_table.items():
        lookups.append(_lookup(own, document["ctr_data"][name], numbers, categories))
        for statistic in own:
            statistic["feature"], feature = feature, feature + 1
    for x in statistics:
        tests += [_Split(x["feature"], float(np.float32(border))) for border in x["borders"]]
    return tests, lookups


def _on_number(column: Any, border: float) -> _Split:
    threshold = after_rounding(np.array([border], np.float32)).item()
    return _Split(
        column["flat_feature_index"], threshold, column["nan_value_treatment"] != "AsTrue"
    )


def _lookup(statistics: list[Any], table: Any, numbers: list[Any], categories: list[Any]) -> Lookup:
    """Return the statistics that share a table of counts, whose keys are combined hashes."""
    columns, above, equal = [], [], []
    for part in statistics[0]["elements"]:
        if part["combination_element"] == "float_feature":
            above.append(tuple(_on_number(numbers[part["float_feature_index"]], part["border"])))
        elif "value" in part:
            equal.append(
                (categories[part["cat_feature_index"]]["flat_feature_index"], part["value"])
            )
        else:
            columns.append(categories[part["cat_feature_index"]]["flat_feature_index"])
    rows = np.array(table["hash_map"], object).reshape(-1, table["hash_stride"])
    keys = np.array(list(map(int, rows[:, 0])), np.uint64)
    counts = np.pad(rows[keys != _EMPTY_SLOT, 1:].astype(np.float32), [(0, 1), (0, 0)])
    values = [_statistic(x, counts, table["counter_denominator"]) for x in statistics]
    return Lookup.of(columns, above, equal, keys[keys != _EMPTY_SLOT], np.transpose(values))


def _statistic(statistic: Any, counts: Array, n_rows: int) -> Array:
    """Return a smoothed fraction for each row of counts, in float32 as CatBoost computes it."""
    kind, k, total = statistic["ctr_type"], statistic["target_border_idx"], counts.sum(axis=1)
    if kind in ("Counter", "FeatureFreq"):
        part, total = counts[:, 0], np.float32(n_rows)
    elif kind in ("Borders", "Buckets"):
        part = counts[:, k + 1 :].sum(axis=1) if kind == "Borders" else counts[:, k]
    else:
        part, total = counts.T
    fraction = (part + statistic["prior_numerator"]) / (total + statistic["prior_denomerator"])
    return np.asarray((fraction + statistic["shift"]) * statistic["scale"], np.float32)


def _symmetric(tree: Any, tests: Array, width: int) -> Tree:
    """Expand an oblivious tree. A leaf's number has a bit for each split, the root's highest."""
    splits = [x["split_index"] for x in reversed(tree["splits"] or ())]
    n_splits, nodes = 2 ** len(splits) - 1, np.arange(2 ** (len(splits) + 1) - 1)
    by_node = np.repeat([*splits, -1], 2 ** np.arange(len(splits) + 1))
    value = np.pad(np.reshape(tree["leaf_values"], (-1, width)), [(n_splits, 0), (0, 0)])
    left = np.where(nodes < n_splits, 2 * nodes + 1, -1)
    return _tree(tests[by_node], left, value, np.pad(tree["leaf_weights"], (n_splits, 0)))


def _nested(root: Any, tests: Array, width: int) -> Tree:
    nodes, left = [root], []
    for node in nodes:  # The list grows as it is read.
        left.append(len(nodes) if "split" in node else -1)
        nodes += [node["left"], node["right"]] if "split" in node else []
    value = np.array([np.broadcast_to(x.get("value", 0.0), width) for x in nodes])
    by_node = [x["split"]["split_index"] if "split" in x else -1 for x in nodes]
    return _tree(
        tests[by_node], np.array(left), value, np.array([x.get("weight", 0) for x in nodes])
    )


def _tree(tests: Array, left: Array, value: Array, cover: Array) -> Tree:
    feature, threshold, missing_left = tests.T
    return Tree(
        feature.astype(np.intp),
        threshold,
        left,
        left + 1,
        missing_left > 0,
        value * 1.0,
        cover,
        0.0 * left,
    )
