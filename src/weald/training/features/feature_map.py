"""Learn a fit's `FeatureMap`. Every learner gets its features here."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

import numpy as np

from weald.runtime.arrays import I64, Array, F64x2
from weald.runtime.state import require
from weald.tables.examples import Examples
from weald.tables.features.calendar import Calendar, DaysBetween
from weald.tables.features.feature_map import FeatureMap, Features, Transform
from weald.tables.features.generated import Recipe, recipes_of
from weald.tables.schema import Schema
from weald.training.features.generating import learn_generated
from weald.training.features.target_encoding import encode_ranks, learn_target_statistics
from weald.training.features.text_ridge import learn_text_features

_FOLDS, _CROSS_FOLDS = 5, 12  # A cross has few rows in each cell, and can spare few of them.


def time_transforms(schema: Schema, is_smooth: bool = False) -> list[Transform]:
    """Return the calendar of each column of datetimes, and the days between those columns."""
    calendars = [
        Calendar.of(j, schema.zone(j), x, is_smooth) for j, x in schema.cycles.items() if x
    ]
    varied = [j for j in schema.cycles if schema.low[j] < schema.high[j]]
    return [*calendars, *([DaysBetween.of(varied)] if len(varied) > 1 else [])]


def learn_features(
    train: Examples,
    n_levels: I64,
    max_set_levels: int | Array,
    make_targets: Callable[[], Array],
    weights: Array,
    rng: np.random.Generator,
    earlier: FeatureMap | None,
    ranks: Mapping[int, I64] = MappingProxyType({}),
    times: Sequence[Transform] = (),
    generated: Sequence[Recipe] = (),
) -> tuple[FeatureMap, Features]:
    """Return the map, and the training rows' features, none of which has seen its row's target.

    Categories of over `max_set_levels` get target statistics. One that has `ranks` gets those
    instead, so that every split keeps its order. Free text gets scores and components, and then
    come the `generated` features and the `time_transforms`. A warm start keeps the `earlier` map.
    """
    table, learnt = train.table, list[tuple[Transform, F64x2]]()
    columns = sorted({*np.flatnonzero(n_levels > max_set_levels).tolist(), *ranks} - {*table.texts})
    generated = generated if earlier is None else recipes_of(earlier)
    if columns or table.texts or generated:
        n_folds = _CROSS_FOLDS if any(x.operation == "mean" for x in generated) else _FOLDS
        rows = make_targets(), weights, train.holdout.unstratified_folds(n_folds, rng)
        if columns:
            statistics, out_of_fold = learn_target_statistics(
                table, n_levels, columns, *rows, train.shard
            )
            encode_ranks(statistics, out_of_fold, table, ranks)
            learnt.append((statistics, out_of_fold))
        learnt += [learn_text_features(table, j, n_levels[j], *rows) for j in sorted(table.texts)]
        learnt += [learn_generated(x, train, n_levels, *rows) for x in generated]
    learnt += [(x, x.transform(table)) for x in times]
    feature_map = FeatureMap(n_levels, tuple(transform for transform, _ in learnt))
    features = Features(table, np.hstack([np.empty((len(train), 0)), *(x for _, x in learnt)]))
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
    are_same = np.array_equal(before.derived, now.derived, equal_nan=True)
    return earlier, features if are_same else before
