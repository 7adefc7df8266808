"""Learn a fit's `FeatureMap`. Every learner gets its features here."""

from collections.abc import Callable, Mapping
from types import MappingProxyType

import numpy as np

from weald.runtime.arrays import I64, Array
from weald.runtime.state import require
from weald.tables.examples import Examples
from weald.tables.features.feature_map import FeatureMap, Features
from weald.training.features.target_encoding import encode_ranks, learn_target_statistics

_FOLDS = 5


def learn_features(
    train: Examples,
    n_levels: I64,
    max_set_levels: int | Array,
    make_targets: Callable[[], Array],
    weights: Array,
    rng: np.random.Generator,
    earlier: FeatureMap | None,
    ranks: Mapping[int, I64] = MappingProxyType({}),
) -> tuple[FeatureMap, Features]:
    """Return the map, and the training rows' features, none of which has seen its row's target.

    Categories of over `max_set_levels` get target statistics. One that has `ranks` gets those
    instead, so that every split keeps its order. A warm start keeps the `earlier` map.
    """
    feature_map, features = FeatureMap(n_levels), Features.of(train.table)
    if columns := sorted({*np.flatnonzero(n_levels > max_set_levels).tolist(), *ranks}):
        folds = train.holdout.unstratified_folds(_FOLDS, rng)
        statistics, out_of_fold = learn_target_statistics(
            train.table, n_levels, columns, make_targets(), weights, folds, train.shard
        )
        encode_ranks(statistics, out_of_fold, train.table, ranks)
        feature_map = FeatureMap(n_levels, (statistics,))
        features = Features(train.table, out_of_fold)
    if earlier is None:
        return feature_map, features
    unchanged = [
        earlier.sources == feature_map.sources
        and np.array_equal(earlier.by_level(j), feature_map.by_level(j), equal_nan=True)
        for j in range(len(n_levels), len(feature_map.feature_levels))
    ]
    require(
        all(np.compress(np.isin(feature_map.source, list(ranks)), unchanged)),
        "A warm start cannot add monotonic_cst on a category. Fit a new model.",
    )
    # The same statistics mean the same rows, which need their out-of-fold features again.
    has_same_rows = earlier.sources == feature_map.sources and all(unchanged)
    return earlier, features if has_same_rows else earlier.encode(train.table)
