"""`convert`: turn another library's fitted trees, or their file, into a weald estimator."""

import codecs
import json
import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from weald.conversion import catboost, lightgbm, scikit_learn, xgboost
from weald.conversion.assembly import assemble
from weald.conversion.native import require_package
from weald.conversion.source import SourceModel
from weald.estimators.tree_ensemble import Provenance, as_estimator
from weald.estimators.wrapping.pipelines import unfrozen
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.runtime.state import require
from weald.tables.examples import Examples, read_examples
from weald.tables.ranges import find_ranges
from weald.tables.table import Table
from weald.tables.targets.target import Target
from weald.tables.unseen import learn_limits
from weald.training.support_inference import infer_support

_READERS = {"lightgbm": lightgbm, "xgboost": xgboost, "catboost": catboost, "sklearn": scikit_learn}
_DAMAGE = LookupError, TypeError, AttributeError, OverflowError, RecursionError, EOFError


def convert(model_or_path: Any, X: Any = None, y: Any = None) -> Any:
    """Return a `TreeEnsembleRegressor` or `TreeEnsembleClassifier` with another model's trees.

    It predicts what that model does. What cannot be converted exactly is a `ValueError`.
    LightGBM, XGBoost and CatBoost's categories need the extra `weald[convert]`.

    Parameters
    ----------
    model_or_path : a fitted tree model of LightGBM, XGBoost, CatBoost or scikit-learn
        Or the file that the `save_model` of one of the first three wrote. No code in it runs.
    X : rows like training's, with its dtypes, for novelty and design
    y : their targets, if the model never saw these rows
        They give a regressor its distributions, and calibrate a classifier's probabilities.
    """
    require(y is None or X is not None, "X is required when y is given.")
    if not isinstance(model_or_path, str | os.PathLike):
        source = _from_object(unfrozen(model_or_path), X)
        model = assemble(source, X)
    else:
        content = Path(model_or_path).read_bytes()
        try:
            model = assemble(source := _from_file(content, X), X)
        except (ValueError, *_DAMAGE) as error:
            cause = f"it is damaged ({error!r})" if isinstance(error, _DAMAGE) else str(error)
            name = os.fspath(model_or_path)
            raise ValueError(
                f"Cannot read the model file {name}: {cause.removesuffix('.')}."
            ) from error
    provenance = Provenance(source.library, source.aims_at_mean)
    if X is None:
        return as_estimator(model, provenance)
    estimator = as_estimator(_with_rows(model, X, y), provenance)
    return estimator if y is None else estimator.calibrate(X, y)


def _from_object(model: Any, X: Any) -> SourceModel:
    libraries = (cls.__module__.partition(".")[0] for cls in type(model).__mro__)
    if (library := next((x for x in libraries if x in (*_READERS, "weald")), None)) not in _READERS:
        raise TypeError(
            "convert takes a tree model of LightGBM, XGBoost, CatBoost or scikit-learn, or its "
            f"file, not a {type(model).__name__}{' of weald itself' * (library == 'weald')}."
        )
    source: SourceModel = _READERS[str(library)].from_object(model, X)
    return source


def _from_file(content: bytes, X: Any) -> SourceModel:
    if (text := content.removeprefix(codecs.BOM_UTF8)).startswith(b"tree"):
        return lightgbm.from_file(content, X)
    if content.startswith(b"CBM"):
        return catboost.from_file(content, X)
    if content.startswith(b"\x80"):
        raise ValueError(
            "it is a pickle, which can run code. If you trust it, load it and convert the model"
        )
    require(text.startswith(b"{"), "it is no model of LightGBM, XGBoost (1.0 or later) or CatBoost")
    if text[1:2] in b"LlIiU":
        require_package("ubjson", "weald[convert]")
        import ubjson

        document = ubjson.loadb(text, no_bytes=True)
    else:
        document = json.loads(text)
    if "tree_info" in document:
        raise ValueError("it is from LightGBM's dump_model, which cannot be loaded: use save_model")
    require(
        {"learner", "features_info"} & set(document), "it holds no model of XGBoost or CatBoost"
    )
    read = xgboost.from_document if "learner" in document else catboost.from_document
    return read(document, X)


def _with_rows(model: Model[HardTrees], X: Any, y: Any) -> Model[HardTrees]:
    """Give the model the ranges and the summary of these rows, and the names and support of y."""
    schema, target = model.schema, model.target
    require((table := schema.read(X)).n_rows, "X has no rows.")
    predicted = model.predict(table, None)
    if y is None:
        codes = (
            [x.argmax(axis=1) for x in target.split_columns(predicted)] if target.classifies else []
        )
        rows = Examples(
            table, np.transpose(codes if codes[1:] else codes[0]) if codes else predicted
        )
    else:
        _warn_of_training_rows(model, table)
        learnt = Target.learn(y, table.n_rows, target.classifies, multi_output=True)[0]
        if _has_only_codes(target) and len(learnt.codes) == len(target.codes):
            target = replace(target, classes=learnt.classes)  # Both were sorted.
        names = learnt.names
        target = replace(target, names=names if len(names or ()) == target.n_outputs else None)
        rows = read_examples(schema, target, X, y, None, None, None)
        target = target if target.classifies else infer_support(target, rows)
        require(not target.is_censored, "y has censored values, which convert does not take.")
    ranges = find_ranges(table)._asdict()
    for name in "low", "high":  # A column that is empty here may have had values in training.
        is_kept = np.isnan(ranges[name]) | schema.is_categorical
        ranges[name] = np.where(is_kept, getattr(schema, name), ranges[name])
    learnt_limits = learn_limits(replace(schema, **ranges), table, rows.shard).limits
    width = schema.high - schema.low  # Of the thresholds, among which training had values.
    limits = (
        np.fmin(learnt_limits[0], schema.low - width),
        np.fmax(learnt_limits[1], schema.high + width),
    )
    schema = replace(schema, **ranges, limits=np.array(limits))
    return replace(model, schema=schema).with_output(target=target).with_summary(rows)


def _has_only_codes(target: Target) -> bool:
    """Tell whether the classes are 0, 1 and so on, as in a file that keeps no labels."""
    return target.classes is not None and list(target.classes) == list(range(len(target.classes)))


def _warn_of_training_rows(model: Model[HardTrees], table: Table) -> None:
    """The first tree's leaves record how many training rows reached each."""
    first = HardTrees(model.member.trees.first(1))
    leaves, cover = first.trees.feature < 0, first.trees.cover
    counts = np.bincount(
        first.reach(model.feature_map.encode(table), None)[:, 0], minlength=len(cover)
    )
    if leaves.sum() > 2 and np.allclose(
        counts[leaves] / table.n_rows, cover[leaves] / cover[0], 1e-4
    ):
        warnings.warn(
            "X seems to be the model's training table, on which it errs too little. For honest "
            "intervals and probabilities, give rows that it never saw.",
            stacklevel=4,
        )
