"""Read the trees of LightGBM and XGBoost through Treelite."""

from typing import Any

import numpy as np

from weald.conversion.native import require_package, translate
from weald.conversion.source import SourceModel, Tree, after_rounding, refuse
from weald.models.output import Link
from weald.runtime.state import require

_LINKS = {
    "identity": Link.IDENTITY,
    "exponential": Link.LOG,
    "sigmoid": Link.LOGISTIC,
    "softmax": Link.SOFTMAX,
    "max_index": Link.SOFTMAX,
}
_LOADERS = {
    "LightGBM": "load_lightgbm_model(source)",
    "XGBoost": "load_xgboost_model(source, format_choice='inspect', allow_unknown_field=True)",
}
_ROBUST = "l1", "absolute", "quantile", "huber", "mape", "fair"
_ON_CATEGORY = 2  # A `node_type`.


def read_trees(library: str, content: bytes, objective: str, names: Any) -> SourceModel:
    """Return the model in LightGBM's text or XGBoost's JSON, without categories or classes."""
    require_package("treelite", "weald[convert]")
    import treelite

    program = f"import treelite; treelite.frontend.{_LOADERS[library]}.serialize(result)"
    model = treelite.Model.deserialize_bytes(translate(program, content))
    header = model.get_header_accessor().get_field
    if header("postprocessor") not in _LINKS:
        refuse(library, f"the objective {objective!r}")
    outputs = header("target_id").clip(0) + header("class_id").clip(0)
    trees = [_tree(model.get_tree_accessor(t), k) for t, k in enumerate(outputs.tolist())]
    baseline, factor = header("base_scores").copy(), float(header("sigmoid_alpha")[0])
    require(len(names or ()) in (0, model.num_feature), "it does not name each column")
    if header("average_tree_output")[0]:
        factor /= len(trees) / len(baseline)
    return SourceModel(
        library=library, n_columns=model.num_feature, names=names, trees=trees, baseline=baseline,
        link=_LINKS[header("postprocessor")],
        aims_at_mean=not any(x in objective for x in _ROBUST),
    ).scaled(factor)  # fmt: skip


def _tree(accessor: Any, output: int) -> Tree:
    def field(name: str) -> Any:
        return accessor.get_field(name).copy()

    left, threshold, value = field("cleft"), field("threshold"), field("leaf_value")[:, None]
    if len(vectors := field("leaf_vector")):
        places = field("leaf_vector_begin").astype(np.intp)[:, None] * (left < 0)[:, None]
        value = vectors[places + np.arange(len(vectors) // np.count_nonzero(left < 0))]
    if threshold.dtype == np.float32:  # XGBoost's, whose test is strict.
        threshold = after_rounding(threshold, is_strict=True)
    codes, starts, stops = (field(f"category_list{x}") for x in ("", "_begin", "_end"))
    is_right = field("category_list_right_child")
    sets = {
        node: (codes[starts[node] : stops[node]], not is_right[node])
        for node in np.flatnonzero(field("node_type") == _ON_CATEGORY).tolist()
    }
    cover, gain = (
        next((x for x in map(field, names) if len(x)), np.zeros(len(left)))
        for names in (("data_count", "sum_hess"), ("gain",))
    )
    return Tree(
        field("split_index"), threshold, left, field("cright"), field("default_left") > 0,
        value.astype(np.float64), cover, gain, output, sets,
    )  # fmt: skip
