"""Cut a forest or a booster to a budget of leaves: `compress`."""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.estimators.base.estimator import model_of
from weald.estimators.parameters import read_seed
from weald.estimators.parameters.constraints import constrained_columns
from weald.estimators.parameters.domains import integers
from weald.estimators.scoring import is_ranker
from weald.estimators.tree_ensemble import Provenance, as_estimator
from weald.estimators.unwrapping import unwrap_predictor
from weald.explain.distillation.munge import mix_table
from weald.models import uncertainty
from weald.models.hard.member import HardTrees
from weald.models.model import Model, has_member
from weald.runtime.arrays import F64x2
from weald.runtime.state import require
from weald.runtime.streams import RandomState, stream
from weald.runtime.threads import count_threads
from weald.runtime.warning import quietly, warn
from weald.tables.examples import Examples
from weald.tables.features.feature_map import Features
from weald.tables.table import Table
from weald.tables.unseen import read_new_rows
from weald.tables.weights import read_weights
from weald.training.calibration.residuals import add_residual_noise
from weald.training.calibration.settings import Calibration
from weald.training.compression.student import fit_student
from weald.training.held_out import HeldOut, weights_of
from weald.training.time.validation import with_growth

_ROWS_PER_LEAF, _MIN_ROWS, _MAX_VALUES = 10, 20_000, 50_000_000
_REAL_WEIGHT = 2.0  # Of a real row, over a synthetic one's.
_LATER = 0.3  # Later rows are calibrated up to this fraction of the training times' span ahead.
_CALIBRATION_ROWS = 3000


def compress(
    model: Any,
    X: Any,
    y: Any = None,
    max_leaves: int = 2000,
    *,
    sample_weight: Any = None,
    random_state: RandomState = None,
) -> Any:
    """Return a forest or a booster with at most `max_leaves`, as a `TreeEnsembleRegressor` or
    `TreeEnsembleClassifier`.

    It chooses among the model's trees and splits, and refits all the leaves together: to `y`, and
    to the model's own predictions for synthetic rows near X. A regressor's intervals follow the
    model's, widened by what was lost. The model itself is not changed.

    Parameters
    ----------
    model : a fitted weald forest or booster, or what `weald.convert` returns
    X, y, sample_weight : the rows that it was fitted on, or others like them
        Only a model of the mean or of classes learns from `y`.
    max_leaves : the most leaves in all the trees together
    """
    integers(2).check(max_leaves=max_leaves)
    source, seed = unwrap_predictor(model), read_seed(random_state)
    teacher, aims_at_mean = _teacher(source), source._aims_at_mean
    provenance, n_threads = Provenance("compress", aims_at_mean), count_threads(source.n_jobs)
    if y is not None and (not aims_at_mean or is_ranker(source)):
        y = None
        warn("y", "y has no effect on a model of quantiles, ranks or times to an event.")
    table, truth, weights = _read_rows(source, X, y, sample_weight)
    trees, rng = teacher.member.trees, stream(seed)
    if np.count_nonzero(trees.feature < 0) <= max_leaves and not trees.averaged:
        return as_estimator(teacher, provenance, source.n_jobs)
    most = _MAX_VALUES // max(len(trees) * -(-len(trees.baseline) // 4), table.n_columns)
    real = np.sort(rng.permutation(table.n_rows)[: most // 2])
    n_drawn = min(max(_ROWS_PER_LEAF * max_leaves, _MIN_ROWS), 200 * len(real), most - len(real))
    drawn = np.resize(rng.permutation(real), n_drawn)
    with quietly():
        features = teacher.feature_map.encode(mix_table(teacher.schema, table, real, drawn, rng))
        truth = np.pad(truth[real], [(0, n_drawn), (0, 0)], constant_values=np.nan)
        counted = np.r_[_REAL_WEIGHT * weights[real], weights[drawn]]
        student = fit_student(teacher, features, truth, counted, int(max_leaves), n_threads)
        if teacher.output.levels is not None:
            student = replace(student, noise=teacher.noise)
        elif teacher.noise is not None:
            drawn = rng.choice(real, 4 * _CALIBRATION_ROWS, p=weights[real] / weights[real].sum())
            settings = Calibration(
                n_trained=table.n_rows, n_threads=n_threads, seed=seed, aims_at_mean=aims_at_mean
            )
            mixed = mix_table(teacher.schema, table, real, drawn, rng)
            student = _with_noise(student, teacher, mixed, len(real), settings)
    return as_estimator(student, provenance, source.n_jobs)


def _teacher(source: Any) -> Model[HardTrees]:
    """Return the estimator's model, if compression can keep all that it promises."""
    teacher = model_of(source)
    if not has_member(teacher, HardTrees):
        raise TypeError(
            f"compress takes a forest or a booster, not a {type(source).__name__}. weald.distill "
            "turns any model into one tree."
        )
    require(
        not constrained_columns(source._effective_params().get("monotonic_cst"), teacher.schema),
        "compress cannot keep monotonic_cst, as it refits the leaves. Fit a smaller model instead.",
    )
    require(not teacher.target.subtargets, "compress takes a classifier of one output only.")
    return teacher


def _read_rows(source: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Table, Any, Any]:
    """Return the rows that count, their targets by prediction column or NaN, and their weights."""
    model = source.model_
    if y is not None:
        rows: Examples = source._read_rows(model.target, X, y, sample_weight, None)[1]
        truth = model.target.as_columns(rows.y).astype(np.float64)
        if rows.bounds is not None:
            truth[np.not_equal(*rows.intervals)] = np.nan
        return rows.table, truth, weights_of(rows) / weights_of(rows).max()
    table = read_new_rows(model.schema, X)
    require(table.n_rows, "X has no rows.")
    weights = read_weights(sample_weight, table.n_rows)
    weights = np.ones(table.n_rows) if weights is None else weights / weights.max()
    kept = np.flatnonzero(weights)
    return table.take(kept), np.full((len(kept), model.target.n_columns), np.nan), weights[kept]


def _with_noise(
    student: Model[HardTrees],
    teacher: Model[HardTrees],
    table: Table,
    n_real: int,
    settings: Calibration,
) -> Model[HardTrees]:
    """Calibrate the student on targets that are drawn from the teacher's distributions.

    The teacher is too sure of its own training rows, which come first in the table. So rows that
    it cannot tell from those are left out, if enough others remain.
    """
    sums = teacher.predict(table, settings.n_threads).sum(axis=1)
    is_known = np.isin(sums[n_real:], sums[:n_real])
    n_rows = int(np.clip(np.count_nonzero(~is_known), _CALIBRATION_ROWS // 4, _CALIBRATION_ROWS))
    rows = n_real + is_known.argsort(kind="stable")[:n_rows]
    features = teacher.feature_map.encode(table.take(rows))
    groups = np.unique(sums[rows], return_inverse=True)[1]
    y = _draw(teacher, features, settings)
    held_out = HeldOut(student, features, y, np.ones(n_rows), groups)
    student = add_residual_noise(student, [held_out], [student.spread(features)], settings)
    if (horizon := teacher.output.horizon) is None:
        return student
    times = table.column(horizon.column)
    times[rows] = horizon.end + (horizon.end - horizon.start) * np.linspace(1e-6, _LATER, n_rows)
    later = table.with_columns({horizon.column: times}).take(rows)
    y = _draw(teacher, teacher.feature_map.encode(later), settings)
    return with_growth(student, [(student, Examples(later, y))])


def _draw(model: Model, features: Features, settings: Calibration) -> F64x2:
    draws = uncertainty.distribution(model, features, settings.n_threads).sample(1, settings.seed)
    return draws.reshape(features.n_rows, -1)
