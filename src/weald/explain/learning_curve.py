"""Compute a learning curve: the losses of copies of an estimator fitted to more and more rows."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from weald.estimators.concordance import concordance
from weald.estimators.parameters import read_seed
from weald.estimators.unwrapping import is_frozen, unwrap_pipelines
from weald.estimators.wrapping.fitting import FitData, seeded
from weald.explain.outputs import choose_target
from weald.explain.predictions import Predictions, has_censored
from weald.runtime.arrays import F64, I64
from weald.runtime.state import require
from weald.runtime.streams import RandomState, stream
from weald.runtime.warning import quietly
from weald.training.auto.blending import score

_FRACTIONS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
_MIN_ROWS = 20


@quietly()
def losses_by_size(
    estimator: Any, X: Any, y: Any, groups: Any, output: Any, random_state: RandomState
) -> tuple[I64, F64, F64, str]:
    """Return the sizes of the training sets, a score on them and on other rows, and its name."""
    rows = FitData.read(X, y, None, groups, is_classifier(estimator), several=True)
    k = choose_target(rows.target, output)
    require(not is_frozen(estimator), "A frozen estimator cannot be fitted again, to fewer rows.")
    rng = stream(read_seed(random_state))
    template, ((train, held),) = seeded(clone(estimator), rng), rows.folds(0.2, rng)
    name = "log loss" if rows.target.classifies else "RMSE"
    name = "concordance" if has_censored(rows.bounds, k) else name

    def loss(fitted: Any, subset: I64) -> float:
        unwrapped = unwrap_pipelines(fitted, rows.inputs(subset))
        predictions = Predictions.of(*unwrapped, rows.targets(subset), None)
        if not len(predictions := predictions.observed(k)):
            return np.nan
        if rows.target.classifies:
            codes, proba, _ = predictions.of_classes(k)
            return score(np.pad(proba, [(0, 0), (0, 1)]).clip(1e-6), codes, np.ones(len(codes)))
        predicted, truth = predictions.predicted[:, [k]], predictions.truth[:, [k]]
        if name == "concordance":
            return concordance(*predictions.ends(k), predicted[:, 0])
        return score(predicted, truth, np.ones(len(truth)))

    curve = []
    for fraction in (x for x in _FRACTIONS if x == 1 or x * len(train) >= _MIN_ROWS):
        part = train[~rows.holdout.take(train).split(1 - fraction, rng)] if fraction < 1 else train
        fitted = rows.fit(template, part)
        curve.append((len(part), loss(fitted, part), loss(fitted, held)))
    sizes, on_train, on_held = np.array(curve).T
    return sizes.astype(np.int64), on_train, on_held, name
