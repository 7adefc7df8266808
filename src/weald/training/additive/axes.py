"""`Axis`: a feature's cells in a term's table, from the booster's bins."""

from typing import NamedTuple, Self

import numpy as np

from weald.runtime.arrays import F64, U8
from weald.training.additive.sweep import Grids
from weald.training.boosting.data.binning import nonzero_entries
from weald.training.boosting.data.dataset import Dataset


class Axis(NamedTuple):
    """A feature, the upper edges of its cells, and each row's cell. A last cell is for missing.

    A category has a cell for each level and one for unseen levels.
    """

    feature: int
    is_ordered: bool
    direction: int
    edges: F64
    cells: U8

    @classmethod
    def of(cls, data: Dataset, k: int) -> Self:
        """Return the axis of binned feature k."""
        bins, columns = data.bins, data.columns
        if columns.position[k] >= 0:
            by_row = columns.dense[columns.position[k]]
        else:
            by_row = np.full(data.n_rows, bins.zero_bin[k])
            (rows, others) = nonzero_entries(columns, k)
            by_row[rows] = others
        feature = int(bins.feature[k])
        edges = bins.upper[bins.first_bin[k] + 1 : bins.first_bin[k + 1]]
        direction = int(data.directions[data.feature_map.column_of_feature[feature]])
        cells = np.where(by_row > 0, by_row - 1, len(edges)).astype(np.uint8)
        return cls(feature, not bins.categorical[k], direction, edges, cells)

    @property
    def size(self) -> int:
        return len(self.edges) + 1

    def coarsened(self, most: int) -> Self:
        """Merge a number's cells into at most so many, of about equally many rows."""
        if not self.is_ordered or len(self.edges) <= most:
            return self
        counts = np.bincount(self.cells, minlength=self.size)[:-1] + 1e-9
        counts = np.minimum(counts, counts.sum() / most)  # A common value needs only one cell.
        merged = np.unique(
            (counts.cumsum() - counts / 2) * most // counts.sum(), return_inverse=True
        )[1]
        edges = self.edges[np.flatnonzero(np.diff(merged, append=most + 1))]
        return self._replace(
            edges=edges, cells=np.append(merged, len(edges)).astype(np.uint8)[self.cells]
        )


def lay_out(terms: list[tuple[Axis, ...]], n_rows: int) -> Grids:
    """Return the kernel's view of terms that have one axis or two."""
    cells = np.empty((len(terms), n_rows), np.uint16)
    shape, is_ordered = np.ones((len(terms), 2), np.int64), np.zeros((len(terms), 2), bool)
    for t, axes in enumerate(terms):
        shape[t, -len(axes) :] = [x.size for x in axes]
        is_ordered[t, -len(axes) :] = [x.is_ordered for x in axes]
        cells[t] = np.ravel_multi_index([x.cells for x in axes], [x.size for x in axes])
    direction = np.array([axes[0].direction for axes in terms], np.int64)
    return Grids(cells, np.cumsum([0, *shape.prod(axis=1)]), shape, is_ordered, direction)
