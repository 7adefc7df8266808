"""Whether more rows would help: the losses of copies that were fitted to growing parts of them."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from weald.estimators.parameters import read_seed
from weald.estimators.unwrapping import is_frozen, unwrap_pipelines
from weald.estimators.wrapping.fitting import FitData, seeded, take
from weald.explain.outputs import choose_target
from weald.explain.predictions import Outcomes
from weald.runtime.arrays import F64, I64
from weald.runtime.state import require
from weald.runtime.streams import RandomState, stream
from weald.runtime.warning import quietly
from weald.training.auto.blending import score

_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
_FEWEST_ROWS = 20


@quietly()
def losses_by_size(
    estimator: Any, X: Any, y: Any, groups: Any, output: Any, random_state: RandomState
) -> tuple[I64, F64, F64]:
    """Return the numbers of training rows, and the RMSE or log loss on those and on others."""
    rows = FitData.read(X, y, None, groups, is_classifier(estimator), several=True)
    k = choose_target(rows.target, output)
    require(not is_frozen(estimator), "A frozen estimator cannot be fitted again, to fewer rows.")
    rng = stream(read_seed(random_state))
    template, ((train, held),) = seeded(clone(estimator), rng), rows.folds(0.2, rng)

    def loss(fitted: Any, some: I64) -> float:
        y_some = take(rows.y, rows.row_numbers[some])
        outcomes = Outcomes.of(*unwrap_pipelines(fitted, rows.inputs(some)), y_some, None)
        if rows.target.classifies:
            codes, shares = outcomes.by_head()[k]
            return score(np.pad(shares, [(0, 0), (0, 1)]).clip(1e-6), codes, np.ones(len(some)))
        return score(outcomes.answers[:, [k]], outcomes.truth[:, [k]], np.ones(len(some)))

    found = []
    for share in (x for x in _SHARES if x == 1 or x * len(train) >= _FEWEST_ROWS):
        part = train[~rows.holdout.take(train).split(1 - share, rng)] if share < 1 else train
        fitted = rows.fit(template, part)
        found.append((len(part), loss(fitted, part), loss(fitted, held)))
    sizes, on_train, on_held = np.array(found).T
    return sizes.astype(np.int64), on_train, on_held
