"""`distill`: any model, relearnt as one small tree."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.metrics import r2_score

from weald.estimators.base.estimator import Distillable, Estimator
from weald.estimators.parameters import read_seed
from weald.estimators.parameters.domains import FRACTION, NONE, integers
from weald.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from weald.estimators.unwrapping import unwrap_predictor
from weald.estimators.wrapping.fitting import seeded, take
from weald.explain.distillation.munge import mix_rows, pair_rows, without_left_out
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

MAX_SAMPLES = 10**7

_LEAVES, _SAMPLES, _FEWEST_ROWS = 16, 20_000, 5
_LIKELIEST = 3  # The classes that a row teaches.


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
    """Return one tree that is fitted to a model's predictions, on X and on rows drawn near it.

    Its `fidelity_` says how well it matches them on rows of X that it never saw: R² for numbers,
    and for classes the share that agree. Its intervals are of the model's predictions, until you
    `calibrate` it on true targets.

    Parameters
    ----------
    model : a fitted regressor or classifier, weald's or scikit-learn's
    estimator : the template of the tree: a weald DecisionTree, ExtraTree or SoftTree
        None is a decision tree of 16 leaves. Its `categorical_features` are never given new values.
    n_samples : the number of rows to draw; None is 20,000, or 50 for each of X's if that is fewer
    validation_fraction : the share of X that is held out for `fidelity_`
    groups : one label per row; rows with the same label are held out together
    """
    (NONE | integers(0, MAX_SAMPLES)).check(n_samples=n_samples)
    FRACTION.check(validation_fraction=validation_fraction)
    teacher, rng = unwrap_predictor(model), stream(read_seed(random_state))
    if not hasattr(X := records_to_frame(X), "shape"):
        X = np.asarray(X, object if np.asarray(X).dtype.kind == "U" else None)
    X = X.tocsr() if hasattr(X, "tocsr") else X
    student, n_rows = seeded(_student(teacher, estimator), rng), open_table(X).n_rows
    require(n_rows >= _FEWEST_ROWS, f"distill needs at least {_FEWEST_ROWS} rows, not {n_rows}.")
    if isinstance(teacher, Estimator):
        X = _own_columns(teacher, X, student)
    kin = read_groups(groups, n_rows)
    if kin is None:
        kin = find_replicates(*Schema.learn(X, student.categorical_features), Shard.whole(n_rows))
    is_held = HoldOutPlan.of_groups(n_rows, kin).split(float(validation_fraction), rng)
    require(is_held.any(), "No row can be held out: there are too few groups.")
    real, held = np.flatnonzero(~is_held), take(X, np.flatnonzero(is_held))
    n_drawn = min(_SAMPLES, 50 * n_rows) if n_samples is None else int(n_samples)
    schema, table = Schema.learn(X, student.categorical_features, real)
    real_kin = None if kin is None else kin[real]
    schema, pooled = pool_rare_levels(schema, table.take(real), real_kin, (), LOCAL)
    table = Table(pooled.data)
    drawn = rng.permutation(np.resize(rng.permutation(real), n_drawn))
    own, partners = np.r_[real, drawn], np.r_[real, pair_rows(schema, table, drawn, real, rng)]
    inputs, kin = mix_rows(X, schema, own, partners, rng), own if kin is None else kin[own]
    shown = without_left_out(inputs, schema)

    if is_classifier(teacher) and hasattr(teacher, "predict_proba") and _has_one_output(teacher):
        rows, codes, weights = _lessons(teacher.predict_proba(inputs))
        y = _named(teacher, np.asarray(teacher.classes_)[codes])
        student.fit(take(shown, rows), y, weights, kin[rows])
    else:
        student.fit(shown, _named(teacher, teacher.predict(inputs)), groups=kin)
    if isinstance(teacher, Estimator):  # X may be a bare matrix of its columns.
        named = replace(student.model_.schema, names=teacher.model_.schema.names or schema.names)
        student.model_ = replace(student.model_, schema=named)
    if has_member(model := student.model_, HardTrees):
        student.model_ = replace(model, member=HardTrees(model.member.trees.tidied()))
    student.model_ = replace(student.model_, fidelity=_fidelity(teacher, student, held))
    return student


def _student(teacher: Any, template: Any) -> Any:
    if not hasattr(teacher, "predict"):
        raise TypeError(f"distill takes a fitted estimator, not a {type(teacher).__name__}.")
    classifies = is_classifier(teacher)
    if template is None:
        cls = DecisionTreeClassifier if classifies else DecisionTreeRegressor
        return cls(
            max_leaf_nodes=_LEAVES,
            n_jobs=teacher.n_jobs if isinstance(teacher, Estimator) else None,
        )
    role = "Classifier" if classifies else "Regressor"
    if not isinstance(template, Distillable) or is_classifier(template) != classifies:
        raise TypeError(
            f"estimator must be a weald DecisionTree{role}, ExtraTree{role} or SoftTree{role}, "
            f"not a {type(template).__name__}."
        )
    return clone(template)


def _own_columns(teacher: Estimator, X: Any, student: Any) -> Any:
    """Keep only the columns that the teacher knows, and give the student its categories."""
    schema = teacher._model.schema
    schema.read(X)
    if schema.names and open_table(X).names:
        X = X.select(list(schema.names)) if hasattr(X, "select") else X[list(schema.names)]
    if student.categorical_features is None and not schema.all_numeric:
        student.set_params(categorical_features=schema.is_categorical.tolist())
    return X


def _has_one_output(teacher: Any) -> bool:
    return not isinstance(teacher.classes_, list)


def _lessons(probabilities: Array) -> tuple[I64, I64, F64]:
    """Repeat each row for its likeliest classes, weighted so that a leaf learns mean probabilities.

    Each class also gets the row where it is likeliest, so that the tree knows them all.
    """
    least = np.sort(probabilities, axis=1)[:, [-min(_LIKELIEST, probabilities.shape[1])]]
    taught = probabilities >= np.maximum(least, 0.01 * probabilities.max(axis=1, keepdims=True))
    taught[probabilities.argmax(axis=0), np.arange(taught.shape[1])] = True
    weights = np.maximum(probabilities, 1e-6) * taught
    rows, codes = np.nonzero(taught)
    return rows, codes, (weights / weights.sum(axis=1, keepdims=True))[rows, codes]


def _named(teacher: Any, y: Array) -> Any:
    """Hand on the names of a weald model's targets."""
    import pandas as pd

    names = teacher.model_.target.names if isinstance(teacher, Estimator) else None
    if not names:
        return y
    return pd.Series(y, name=names[0]) if y.ndim == 1 else pd.DataFrame(y, columns=list(names))


def _fidelity(teacher: Any, student: Any, X: Any) -> float:
    wanted, found = (np.asarray(x.predict(X)).reshape(X.shape[0], -1) for x in (teacher, student))
    if is_classifier(teacher):
        return float((wanted == found).all(axis=1).mean())
    return float(r2_score(wanted, found)) if len(wanted) > 1 else np.nan
