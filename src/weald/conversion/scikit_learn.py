"""Read scikit-learn's trees, forests and gradient boosting from their arrays."""

from typing import Any

import numpy as np
from sklearn import dummy, ensemble, tree
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from weald.conversion.source import Category, SourceModel, Tree, after_rounding, refuse
from weald.models.output import Link
from weald.runtime.arrays import I64, Array

_FORESTS = (
    *(ensemble.RandomForestRegressor, ensemble.RandomForestClassifier),
    *(ensemble.ExtraTreesRegressor, ensemble.ExtraTreesClassifier),
)
_BOOSTERS = ensemble.GradientBoostingRegressor, ensemble.GradientBoostingClassifier
_ON_HISTOGRAMS = ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier
_BY_BITSET, _BY_HASH = 1, 2  # The values of `split_kind` for a category, since scikit-learn 1.10.


def from_object(model: Any, X: Any) -> SourceModel:
    if not isinstance(model, (tree.BaseDecisionTree, *_FORESTS, *_BOOSTERS, *_ON_HISTOGRAMS)):
        is_wrapper = hasattr(model, "named_steps") or hasattr(model, "best_estimator_")
        remedy = (
            "pass the tree model inside it" if is_wrapper else "weald.distill can approximate it"
        )
        refuse("scikit-learn", f"a {type(model).__name__}", remedy)
    check_is_fitted(model)
    names, classes = getattr(model, "feature_names_in_", None), getattr(model, "classes_", None)
    common: dict[str, Any] = {
        "library": "scikit-learn",
        "n_columns": model.n_features_in_,
        "names": None if names is None else names.tolist(),
        "aims_at_mean": getattr(model, "loss", getattr(model, "criterion", ""))
        not in ("absolute_error", "huber", "quantile"),
    }
    if not hasattr(model, "loss"):
        classes = classes if classes is None or model.n_outputs_ > 1 else [classes]
        trees = [_tree(x, classes) for x in getattr(model, "estimators_", [model])]
        link, width = (
            Link.IDENTITY if classes is None else Link.PROBABILITY,
            trees[0].value.shape[1],
        )
        return SourceModel(
            trees=trees,
            baseline=np.zeros(width),
            link=link,
            classes=classes,
            averaged=True,
            categories=_categories(model, "categorical"),
            **common,
        )
    link = Link.LOG if model.loss in ("poisson", "gamma") else Link.IDENTITY
    if is_classifier(model):
        link = Link.LOGISTIC if len(model.classes_) == 2 else Link.SOFTMAX
    read = _booster if isinstance(model, _BOOSTERS) else _histogram_booster
    source = SourceModel(link=link, **read(model), **common).with_classes(classes)
    return source.scaled(2.0) if model.loss == "exponential" else source


def _tree(estimator: Any, classes: list[Any] | None, rate: float = 1.0, output: int = 0) -> Tree:
    nodes = estimator.tree_
    left, right, value = nodes.children_left, nodes.children_right, rate * nodes.value[:, :, 0]
    if classes is not None:
        value = np.hstack([nodes.value[:, k, : len(x)] for k, x in enumerate(classes)])
    mass = nodes.weighted_n_node_samples * nodes.impurity
    kinds, sets = getattr(nodes, "split_kind", np.empty(0)), {}
    if (kinds == _BY_HASH).any():
        refuse("scikit-learn", "random splits on categories")
    if on_levels := np.flatnonzero(kinds == _BY_BITSET).tolist():
        bitsets = nodes.__getstate__()["nodes"]["left_cat_bitset"]
        sets = {i: (_members(bitsets[i]), True) for i in on_levels}
    return Tree(
        nodes.feature, after_rounding(nodes.threshold), left, right, nodes.missing_go_to_left > 0,
        value, nodes.weighted_n_node_samples, mass - mass[left] - mass[right], output, sets,
    )  # fmt: skip


def _booster(model: Any) -> dict[str, Any]:
    if not isinstance(model.init_, dummy.DummyRegressor | dummy.DummyClassifier | str):
        refuse("scikit-learn", f"a booster whose init is a {type(model.init_).__name__}")
    trees = [
        _tree(x, None, model.learning_rate, k) for (_, k), x in np.ndenumerate(model.estimators_)
    ]
    return {
        "trees": trees,
        "baseline": model._raw_predict_init(np.zeros((1, model.n_features_in_)))[0],
    }


def _histogram_booster(model: Any) -> dict[str, Any]:
    """Read its private arrays, as it has no public ones. They number the categories first."""
    columns, categories = np.arange(model.n_features_in_), _categories(model, "encoder")
    if categories:
        columns = np.argsort(~model.is_categorical_, kind="stable")

    def read(predictor: Any, output: int) -> Tree:
        nodes, bitsets = predictor.nodes, predictor.raw_left_cat_bitsets
        on_levels = np.flatnonzero(nodes["is_categorical"]).tolist()
        return Tree(
            columns[nodes["feature_idx"]], nodes["num_threshold"],
            np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.intp)), nodes["right"],
            nodes["missing_go_to_left"] > 0, nodes["value"][:, None], nodes["count"], nodes["gain"],
            output, {i: (_members(bitsets[nodes["bitset_idx"][i]]), True) for i in on_levels},
        )  # fmt: skip

    trees = [read(x, k) for one_round in model._predictors for k, x in enumerate(one_round)]
    return {"trees": trees, "baseline": model._baseline_prediction[0], "categories": categories}


def _categories(model: Any, encoder: str) -> dict[int, Category]:
    """Return each category column's levels, from the encoder of this name."""
    if getattr(model, "is_categorical_", None) is None:
        return {}
    lists = model._preprocessor.named_transformers_[encoder].categories_
    known = ([x for x in values.tolist() if x == x] for values in lists)
    columns = np.flatnonzero(model.is_categorical_).tolist()
    return dict(zip(columns, map(Category, known), strict=True))


def _members(bitset: Array) -> I64:
    return np.flatnonzero(np.unpackbits(bitset.view(np.uint8), bitorder="little"))
