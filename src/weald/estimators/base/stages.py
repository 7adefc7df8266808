"""A booster's sums after each of its rounds."""

from collections.abc import Iterator

import numpy as np

from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.runtime.arrays import F64x2
from weald.tables.features.feature_map import Features


def staged_sums(model: Model[HardTrees], features: Features) -> Iterator[F64x2]:
    """Yield what `Model.sums` would be. A later row's stay as they are once its rounds run out."""
    horizon, n_sums = model.output.horizon, model.output.n_sums
    stages = model.member.staged(features, n_sums)
    if horizon is None or not len(rows := horizon.later_rows(features.table)):
        yield from stages
        return
    each = (features.take(rows).at(horizon.columns, x) for x in horizon.references)
    later_stages = zip(*(model.later_member.staged(x, n_sums) for x in each), strict=True)
    later = None
    for sums in map(np.copy, stages):
        later = next(later_stages, later)
        sums[rows] = np.mean(np.array(later), axis=0)
        yield sums
