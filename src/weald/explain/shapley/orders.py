"""What each column adds to a model's output, when the columns take a row's values in some order.

The other columns keep a background row's values. Both samplers `read` a block of a table's rows
once, and then give its `gains` for any background row and order, (n_rows, n_columns, n_outputs).
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from weald.models.model import Model
from weald.runtime.arrays import I64, F64x2, F64x3, I64x2
from weald.runtime.compiling import kernel
from weald.runtime.threads import blocks
from weald.tables.features.feature_map import Features
from weald.tables.points import PointCodec
from weald.tables.table import Table

LinkFn: TypeAlias = Callable[[F64x2], F64x2]

_BLOCK_SUMS, _BLOCK_CELLS = 2**17, 2**20


class PointSampler:
    """Predicts each mixture of a row and the background row, which suits any member."""

    def __init__(self, model: Model, link: LinkFn, table: Table, background: Table) -> None:
        self.model, self.link, self.table = model, link, table
        self.codec = PointCodec(model.schema.n_levels, table, background)
        self.others, self.is_used = self.codec.points(background), model.used_columns()

    def read(self, rows: slice) -> F64x2:
        return self.codec.points(self.table, rows)

    def gains(self, points: F64x2, b: int, order: I64) -> F64x3:
        other, ranks = self.others[b], order.argsort()
        differs = self.is_used & (points != other) & ~(np.isnan(points) & np.isnan(other))
        rows, places = np.nonzero(differs[:, order])
        outputs = [self._predict(other[None])]
        for part in blocks(len(rows), max(_BLOCK_CELLS // len(other), 1)):
            is_own = ranks <= places[part, None]
            outputs.append(self._predict(np.where(is_own, points[rows[part]], other)))
        return _differences(np.concatenate(outputs), rows, order[places], points.shape)

    def _predict(self, points: F64x2) -> F64x2:
        features = self.model.feature_map.encode(self.codec.table(points))
        return self.link(self.model.predict_raw(features, 1))


class LayerSampler:
    """Updates the sums of an affine first layer, by the few inputs that each column changes.

    Every feature must have a single source.
    """

    def __init__(self, model: Model, link: LinkFn, features: Features, background: Table) -> None:
        layer, n_columns = model.member.first_layer(), model.schema.n_columns
        assert layer is not None
        self.layer, self.link, self.features = layer, link, features
        self.others = layer.inputs(model.feature_map.encode(background).block(slice(None)))
        columns = model.feature_map.column_of_feature[layer.feature]
        self.inputs = np.argsort(columns, kind="stable")
        self.starts = np.searchsorted(columns[self.inputs], np.arange(n_columns + 1))

    def read(self, rows: slice) -> F64x2:
        return self.layer.inputs(self.features.block(rows))

    def gains(self, inputs: F64x2, b: int, order: I64) -> F64x3:
        matrix, other, p, found = self.layer.matrix, self.others[b], len(order), []
        size = max(_BLOCK_SUMS // (p * matrix.shape[1]), 4)
        sums, steps = np.empty((1 + size * p, matrix.shape[1])), np.empty((size * p, 2), np.int64)
        sums[0] = matrix[0] + np.einsum("i,ih->h", other, matrix[1:])
        for part in blocks(len(inputs), size):
            changes = inputs[part] - other
            count = _accumulate(changes, matrix, self.inputs, self.starts, order, sums, steps)
            outputs = self.link(self.layer.finish(sums[: 1 + count]))
            rows, columns = steps[:count].T
            found.append(_differences(outputs, rows, columns, (len(changes), p)))
        return np.concatenate(found)


def _differences(outputs: F64x2, rows: I64, columns: I64, shape: tuple[int, ...]) -> F64x3:
    """Return the gains of some steps. The outputs are the background row's, then each step's."""
    before = np.arange(len(rows)) * (np.diff(rows, prepend=-1) == 0)
    gains = np.zeros((*shape, outputs.shape[1]))
    gains[rows, columns] = outputs[1:] - outputs[before]
    return gains


@kernel
def _accumulate(
    changes: F64x2, matrix: F64x2, inputs: I64, starts: I64, order: I64, sums: F64x2, steps: I64x2
) -> int:
    """Write the sums after each column that changes anything, and return the number of those.

    Each row starts from `sums[0]`. Column j has `inputs[starts[j]:starts[j + 1]]`. Step s has its
    sums in `sums[1 + s]`, and its row and column in `steps[s]`.
    """
    count = 0
    for row in range(len(changes)):
        last = 0
        for column in order:
            for i in inputs[starts[column] : starts[column + 1]]:
                change, terms, before, after = (
                    changes[row, i],
                    matrix[1 + i],
                    sums[last],
                    sums[1 + count],
                )
                if change == 0:
                    continue
                if last <= count:
                    for k in range(len(terms)):
                        after[k] = before[k] + change * terms[k]
                else:
                    for k in range(len(terms)):
                        after[k] += change * terms[k]
                last = 1 + count
            if last > count:
                steps[count, 0], steps[count, 1] = row, column
                count += 1
    return count
