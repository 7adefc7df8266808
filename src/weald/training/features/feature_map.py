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
    has_same_sources, n_columns = earlier.sources == feature_map.sources, len(n_levels)
    for j in (n_columns + np.flatnonzero(np.isin(feature_map.encoded, list(ranks)))).tolist():
        require(
            has_same_sources
            and np.array_equal(earlier.by_level(j), feature_map.by_level(j), equal_nan=True),
            "A warm start cannot add monotonic_cst on a category. Fit a new model.",
        )
    # The same features mean the same rows, which need their out-of-fold features again.
    before, now = (x.encode(train.table) for x in (earlier, feature_map))
    return earlier, features if np.array_equal(
        before.derived, now.derived, equal_nan=True
    ) else before
