"""A soft model's feature importances, and how fast its variance grows away from the data."""

from collections.abc import Callable

import numpy as np

from weald.models.soft.predictor import SoftPredictor
from weald.runtime.arrays import F64x2
from weald.runtime.streams import stream
from weald.runtime.threads import parallel_map
from weald.tables.features.embedding import NUMBER
from weald.tables.features.feature_map import FeatureMap, Features
from weald.training.soft.settings import SAMPLE_STREAM

_PREDICTIONS = 2**12
_MAX_VALUES = 2**22
_MAX_RATIO = 9.0  # Nearly collinear columns have huge slopes that cancel within the data.


def sample_block(predictor: SoftPredictor, features: Features) -> F64x2:
    """Return the features of a random sample of up to 512 rows, in random order."""
    soft = predictor.soft
    most = min(_PREDICTIONS // features.table.n_columns, _MAX_VALUES // soft.leaves[..., 0].size)
    size = min(max(most, 32), 512, features.n_rows)
    rows = stream(0, SAMPLE_STREAM).choice(features.n_rows, size, replace=False)
    return features.take(rows).block(slice(None))


def variances(
    predict: Callable[[F64x2], F64x2], block: F64x2, feature_map: FeatureMap, n_threads: int
) -> F64x2:
    """Return half the mean squared change of each output when a column is shuffled, (n_columns, d).

    That estimates Sobol's total effect: the variance that the column has any part in.
    """
    plain, shuffled = predict(block), np.roll(block, 1, axis=0)

    def of_column(j: int) -> F64x2:
        moved = predict(np.where(feature_map.features_of(j), shuffled, block))
        return np.asarray((np.round(moved - plain, 12) ** 2).mean(axis=0) / 2)

    return np.array(parallel_map(of_column, range(len(feature_map.n_levels)), n_threads))


def extrapolation(predictor: SoftPredictor, block: F64x2, variances: F64x2) -> F64x2:
    """Return the variance that one standard deviation off the data adds, by column and output.

    Off the data, the target may go on changing at the column's usual rate, in either direction.
    """
    inputs, rates = predictor.soft.embedding, np.zeros_like(variances)
    numbers = (inputs.level == NUMBER) & (inputs.feature < len(rates))
    squares = (predictor.slopes(predictor.route(block)) ** 2).mean(axis=0)
    rates[inputs.feature[numbers]] = squares.T[numbers]
    return np.asarray(np.clip(rates, variances, _MAX_RATIO * variances))
