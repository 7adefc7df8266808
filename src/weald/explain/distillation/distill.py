"""Fit one small tree, the student, to the predictions of any model, the teacher: `distill`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.metrics import r2_score

from weald.estimators.base.estimator import Distillable, Estimator
from weald.estimators.parameters import is_auto, read_seed
from weald.estimators.parameters.domains import FRACTION, NONE, integers
from weald.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from weald.estimators.unwrapping import unwrap_predictor
from weald.estimators.wrapping.fitting import seeded, take
from weald.explain.distillation.munge import blank_dropped_columns, mix_rows, pair_rows
from weald.models.hard.member import HardTrees
from weald.models.model import has_member
from weald.runtime.arrays import F64, I64, Array
from weald.runtime.communicator import LOCAL
from weald.runtime.state import require
from weald.runtime.streams import RandomState, stream
from weald.runtime.warning import quietly
from weald.tables.holdout.plan import HoldOutPlan
from weald.tables.holdout.replicates import find_replicates
from weald.tables.rare_levels import pool_rare_levels
from weald.tables.reading.sources import open_table, records_to_frame
from weald.tables.schema import Schema
from weald.tables.sharding.shard import Shard
from weald.tables.table import Table
from weald.tables.weights import read_groups
from weald.training.support_inference import declare_support

MAX_SAMPLES = 10**7

_LEAVES, _SAMPLES, _MIN_ROWS = 16, 20_000, 5
_TOP_CLASSES = 3  # A row is repeated for at most so many of its likeliest classes.


@quietly()
def distill(
    model: Any,
    X: Any,
    estimator: Any = None,
    *,
    n_samples: int | None = None,
    validation_fraction: float = 0.2,
    groups: Any = None,
    random_state: RandomState = None,
) -> Any:
    """Return one tree that is fitted to a model's predictions, on X and on synthetic rows near X.

    The tree's `fidelity_` says how well it matches the model on held-out rows of X: R² for a
    regressor, and for a classifier the fraction of rows on which the two agree. The tree's
    intervals are for the model's predictions, until you `calibrate` it on true targets. It has
    the support of a weald model, unless `estimator` declares its own.

    Parameters
    ----------
    model : a fitted regressor or classifier, weald's or scikit-learn's
    estimator : the tree to clone and fit: a weald DecisionTree, ExtraTree or SoftTree
        None is a decision tree of 16 leaves. In the columns that are its `categorical_features`,
        synthetic rows take only values that occur in X.
    n_samples : the number of synthetic rows; None is 20,000, or 50 per row of X if that is fewer
    validation_fraction : the fraction of X that is held out for `fidelity_`
    groups : one label per row; rows with the same label are held out together
    """
    (NONE | integers(0, MAX_SAMPLES)).check(n_samples=n_samples)
    FRACTION.check(validation_fraction=validation_fraction)
    teacher, rng = unwrap_predictor(model), stream(read_seed(random_state))
    if not hasattr(X := records_to_frame(X), "shape"):
        X = np.asarray(X, object if np.asarray(X).dtype.kind == "U" else None)
    X = X.tocsr() if hasattr(X, "tocsr") else X
    student, n_rows = seeded(_student(teacher, estimator), rng), open_table(X).n_rows
    require(n_rows >= _MIN_ROWS, f"distill needs at least {_MIN_ROWS} rows, not {n_rows}.")
    if isinstance(teacher, Estimator):
        X = _own_columns(teacher, X, student)
    group_ids = read_groups(groups, n_rows)
    if group_ids is None:
        schema, table = Schema.learn(X, student.categorical_features)
        group_ids = find_replicates(schema, table, Shard.whole(n_rows))
    is_held = HoldOutPlan.of_groups(n_rows, group_ids).split(float(validation_fraction), rng)
    require(is_held.any(), "No row can be held out: too few groups. Pass rows of more groups.")
    real, held = np.flatnonzero(~is_held), take(X, np.flatnonzero(is_held))
    n_drawn = min(_SAMPLES, 50 * n_rows) if n_samples is None else int(n_samples)
    schema, table = Schema.learn(X, student.categorical_features, real)
    real_groups = None if group_ids is None else group_ids[real]
    schema, pooled = pool_rare_levels(schema, table.take(real), real_groups, (), LOCAL)
    table = Table(pooled.data)
    drawn = rng.permutation(np.resize(rng.permutation(real), n_drawn))
    own, neighbours = np.r_[real, drawn], np.r_[real, pair_rows(schema, table, drawn, real, rng)]
    inputs = mix_rows(X, schema, own, neighbours, rng)
    group_ids = own if group_ids is None else group_ids[own]
    texts = _text_columns(student, schema)
    student_inputs = blank_dropped_columns(inputs, schema, texts)

    has_probabilities = is_classifier(teacher) and hasattr(teacher, "predict_proba")
    if has_probabilities and not isinstance(teacher.classes_, list):  # A list has several outputs.
        rows, codes, weights = _soft_labels(teacher.predict_proba(inputs))
        y = _named(teacher, np.asarray(teacher.classes_)[codes])
        student.fit(take(student_inputs, rows), y, weights, group_ids[rows])
    else:
        y = _named(teacher, teacher.predict(inputs))
        with _support_of(teacher, student):
            student.fit(student_inputs, y, groups=group_ids)
    if isinstance(teacher, Estimator):  # X may be a bare matrix of its columns.
        named = replace(student.model_.schema, names=teacher.model_.schema.names or schema.names)
        student.model_ = replace(student.model_, schema=named)
    if has_member(model := student.model_, HardTrees):
        student.model_ = replace(model, member=HardTrees(model.member.trees.tidied()))
    student.model_ = replace(student.model_, fidelity=_fidelity(teacher, student, held))
    return student


def _student(teacher: Any, template: Any) -> Any:
    """Return an unfitted tree of the teacher's kind: a clone of the template, or the default."""
    if not hasattr(teacher, "predict"):
        raise TypeError(f"distill takes a fitted estimator, not a {type(teacher).__name__}.")
    classifies = is_classifier(teacher)
    if template is None:
        cls = DecisionTreeClassifier if classifies else DecisionTreeRegressor
        n_jobs = teacher.n_jobs if isinstance(teacher, Estimator) else None
        return cls(max_leaf_nodes=_LEAVES, n_jobs=n_jobs)
    role = "Classifier" if classifies else "Regressor"
    if not isinstance(template, Distillable) or is_classifier(template) != classifies:
        raise TypeError(
            f"estimator must be a weald DecisionTree{role}, ExtraTree{role} or SoftTree{role}, "
            f"not a {type(template).__name__}."
        )
    return clone(template)


@contextmanager
def _support_of(teacher: Any, student: Any) -> Iterator[None]:
    """Fit the student without a support, and then give it its declared one, or the teacher's.

    Predictions are means, which need not be possible values, and whose extremes are no bounds.
    """
    given = getattr(student, "support", None)
    if given is None or (is_auto(given) and not isinstance(teacher, Estimator)):
        yield
        return
    student.support = "real"
    yield
    student.support, model = given, student.model_
    source = teacher.model_.target if is_auto(given) else declare_support(given, model.target)
    target = replace(model.target, support=source.support)
    student.model_ = model.with_output(target=target, clips=not has_member(model, HardTrees))


def _own_columns(teacher: Estimator, X: Any, student: Any) -> Any:
    """Return X with only the teacher's columns, and tell the student what each holds."""
    schema = teacher._model.schema
    schema.read(X)
    if schema.names and open_table(X).names:
        X = X.select(list(schema.names)) if hasattr(X, "select") else X[list(schema.names)]
    if student.categorical_features is None and not schema.all_numeric:
        student.set_params(categorical_features=schema.is_categorical.tolist())
    if is_auto(student.text_features) and schema.vocabularies:
        student.set_params(text_features=list(schema.vocabularies))
    if is_auto(student.time) and not is_auto(teacher.time):
        student.set_params(time=None if teacher.time is None else schema.position(teacher.time))
    return X


def _text_columns(student: Any, schema: Schema) -> list[int]:
    given = student.text_features
    return [] if given is None or is_auto(given) else schema.positions(given)


def _soft_labels(probabilities: Array) -> tuple[I64, I64, F64]:
    """Turn probabilities into weighted labels, and return their rows, classes and weights.

    Each row is repeated for its likeliest classes, so that a leaf learns the mean probabilities.
    Each class also gets the row where it is likeliest, so that the tree knows every class.
    """
    least = np.sort(probabilities, axis=1)[:, [-min(_TOP_CLASSES, probabilities.shape[1])]]
    kept = probabilities >= np.maximum(least, 0.01 * probabilities.max(axis=1, keepdims=True))
    kept[probabilities.argmax(axis=0), np.arange(kept.shape[1])] = True
    weights = np.maximum(probabilities, 1e-6) * kept
    rows, codes = np.nonzero(kept)
    return rows, codes, (weights / weights.sum(axis=1, keepdims=True))[rows, codes]


def _named(teacher: Any, y: Array) -> Any:
    """Give y the names of the teacher's targets, if it is a weald model that has any."""

    names = teacher.model_.target.names if isinstance(teacher, Estimator) else None
    if not names:
        return y
    return pd.Series(y, name=names[0]) if y.ndim == 1 else pd.DataFrame(y, columns=list(names))


def _fidelity(teacher: Any, student: Any, X: Any) -> float:
    """Return the student's accuracy or R² on X, with the teacher's predictions as the truth."""
    wanted, found = (np.asarray(x.predict(X)).reshape(X.shape[0], -1) for x in (teacher, student))
    if is_classifier(teacher):
        return float((wanted == found).all(axis=1).mean())
    return float(r2_score(wanted, found)) if len(wanted) > 1 else np.nan
