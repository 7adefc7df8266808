"""Turn a fitted soft tree into an oblique decision tree: `harden`."""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.estimators.base.estimator import model_of, refuse_censored
from weald.estimators.parameters import read_seed
from weald.estimators.parameters.domains import one_of
from weald.estimators.soft import SoftTreeClassifier, SoftTreeRegressor
from weald.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from weald.estimators.wrapping.pipelines import unfrozen
from weald.models.model import Model
from weald.runtime.blas import one_blas_thread
from weald.runtime.state import require
from weald.runtime.streams import RandomState, root_seed, stream
from weald.runtime.threads import count_threads
from weald.tables.hashing import checksum
from weald.training.calibration.calibrate import calibrate
from weald.training.calibration.settings import Calibration
from weald.training.cart.forest.history import NO_BAG, History
from weald.training.held_out import HeldOut
from weald.training.soft.hardening import Hardening
from weald.training.soft.settings import Plan

_HELD_OUT, _FEWEST_ROWS = 0.1, 10


def harden(
    soft_tree: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *,
    leaf_type: str | None = None, random_state: RandomState = None,
) -> Any:  # fmt: skip
    """Return an oblique `DecisionTreeRegressor` or `DecisionTreeClassifier` like a soft tree.

    The gates are trained further while they steepen, and then become splits. The leaves are
    refitted, and calibrated on a tenth of the rows. The result's `fidelity_` is its R² against
    the soft tree's predictions on those rows or, for classes, how often the two agree.

    Parameters
    ----------
    soft_tree : a fitted `SoftTreeRegressor` or `SoftTreeClassifier`, which is not changed
    X, y, sample_weight, groups : its training rows, as in `fit`
    leaf_type : "affine" or "constant"
        A regressor's are by default affine, which makes up for the lost blending of leaves.
    """
    model: Model[Any] = model_of(soft_tree := unfrozen(soft_tree))
    if not isinstance(soft_tree, SoftTreeRegressor | SoftTreeClassifier):
        kind = type(soft_tree).__name__
        raise TypeError(
            f"harden takes one soft tree, not a {kind}. weald.distill turns any model into one."
        )
    classifies, seed = model.target.classifies, root_seed(read_seed(random_state))
    leaf_type = ("constant" if classifies else "affine") if leaf_type is None else leaf_type
    one_of("constant", *["affine"] * (not classifies)).check(leaf_type=leaf_type)
    options = {
        "split_type": "oblique",
        "max_depth": model.member.soft.steepness.shape[1],
        "n_jobs": soft_tree.n_jobs,
    }
    tree = (
        DecisionTreeClassifier(**options)
        if classifies
        else DecisionTreeRegressor(leaf_type=leaf_type, **options)
    )
    target, rows = soft_tree._read_rows(model.target, X, y, sample_weight, groups)
    refuse_censored(tree, rows, "y")
    require(not target.is_censored, "A hard tree cannot stand for a model of censored targets.")
    rows.refuse_rows(
        np.asarray(~target.known(rows.y).all(axis=1)), "y has a gap", "Leave out those rows."
    )
    require(
        len(rows) >= _FEWEST_ROWS, f"harden needs at least {_FEWEST_ROWS} rows, not {len(rows)}."
    )

    held, n_threads = rows.holdout.split(_HELD_OUT, stream(seed)), count_threads(soft_tree.n_jobs)
    settings = replace(soft_tree._history.settings, leaf_type=leaf_type)
    with one_blas_thread():
        hardening = Hardening.train(
            model.with_output(target=target), settings, rows, held, Plan(seed=seed)
        )
        nodes = hardening.nodes()
        (trial, _), (hard, impurity) = (hardening.model(nodes, x) for x in (~held, held | True))
    hard = hard.with_summary(rows)
    if held.any():
        part, calibration = rows.where(held), Calibration(n_trained=len(rows), n_threads=n_threads)
        hard = calibrate(
            hard, [HeldOut.of(replace(trial, summary=hard.summary), part)], calibration
        )
        wanted, found = (x.predict(part.table, n_threads) for x in (model, trial))
        errors = ((wanted - found) ** 2).mean(axis=0) / wanted.var(axis=0).clip(1e-300)
        agreement = wanted.argmax(axis=1) == found.argmax(axis=1) if classifies else 1 - errors
        hard = replace(hard, fidelity=float(agreement.mean()))
    unit = 1.0 if classifies else float(np.mean(hardening.soft.scale**2))
    sizes = np.array([len(x.rows) for x in nodes], np.int32)
    bags, columns = np.full(1, NO_BAG, np.int32), np.ones((1, model.schema.n_columns), bool)
    tree._finish_fit(hard, History(sizes, impurity, unit, 0.0, (), bags, columns, checksum(rows.y)))
    return tree
