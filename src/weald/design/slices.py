"""A grid of inputs over two columns, with the others held, for a map of what the model predicts."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from weald.design.search.kept_relations import solved_for
from weald.design.search.region import Region
from weald.design.search.rounding import rounded
from weald.models.model import Model
from weald.runtime.arrays import F64, F64x2, Mask
from weald.runtime.state import require
from weald.runtime.streams import stream

_TYPICAL_ROWS, _TOLERANCE = 256, 1e-6


@dataclass(frozen=True)
class Slice:
    """The `points` of a grid, in which the first of the two `axes` runs fastest.

    Attributes:
        is_possible: marks the points that obey the training rows' sums and products.
        is_trusted: marks those that are also like the training rows.
    """

    axes: tuple[F64, F64]
    points: F64x2
    is_possible: Mask
    is_trusted: Mask

    @classmethod
    def of(
        cls, model: Model, columns: list[int], size: int, rows: F64x2 | None, fixed: Any
    ) -> Self:
        """Hold the other columns as `fixed` says, or else at the middle of the rows.

        Columns that a relation ties to the two follow them, as the last part of a mixture does.
        """
        schema, summary, rng = model.schema, model.summary, stream(0)
        region = Region.read(schema, summary, rng, relations=True, fixed=fixed, integer=[])
        space, is_axis = region.space, np.isin(np.arange(schema.n_columns), columns)
        for j in columns:
            require(space.width[j], f"{schema.label(j)!r} is no number that is free to vary.")
        rows = region.draw(2 * _TYPICAL_ROWS, rng)[::2] if rows is None else rows
        middle = np.array([_middle(x, j in schema.levels) for j, x in enumerate(rows.T)])
        middle = region.kept.separate(np.where(space.is_free, middle, space.low)[None], rng)

        ends = rounded(space, space.core, 2, np.array([[0.999], [0.001]]))  # Inward.
        first, second = (np.linspace(ends[0, j], ends[1, j], size) for j in columns)
        points = middle.repeat(size * size, axis=0)
        points[:, columns] = np.reshape(np.meshgrid(first, second), (2, -1)).T
        follows = space.constrained & ~is_axis & ~np.isnan(middle[0])
        points = space.project(points, space.width * follows)
        for product in region.kept.products:
            for j in product.columns[(space.is_free & ~is_axis)[product.columns]][:1].tolist():
                points = solved_for(space, product, points, j)
        is_possible = space.allows(points.clip(space.low, space.high), _TOLERANCE)
        is_possible |= is_possible.sum() < 4 * size  # If only a line is possible, draw around it.
        is_usual = region.novelty(points) <= (summary.trusted_novelty if summary else 0)
        is_trusted = is_possible & is_usual & (region.violation(points) == 0)
        return cls((first, second), points, is_possible, is_trusted)


def _middle(values: F64, is_category: bool) -> float:
    """Return the commonest level or the median number, or NaN if there is no value."""
    if not len(values := np.sort(values[np.isfinite(values)])):
        return np.nan
    return float(
        np.bincount(values.astype(int)).argmax() if is_category else values[len(values) // 2]
    )
