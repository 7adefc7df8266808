"""`Rotation`: the principal components that one tree of a rotation forest sees as its columns."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble, terms_of
from weald.runtime.arrays import F64, I64, F64x2, I64x2
from weald.runtime.streams import stream
from weald.tables.features.feature_map import Features
from weald.tables.table import replace_columns
from weald.training.cart.data.dataset import Dataset
from weald.training.cart.data.ranking import rank_features
from weald.training.cart.state import Inputs
from weald.training.numeric_columns import NumericColumns

_GROUP_SIZE = 3
_MAX_ROWS = 500  # So few make the components differ from tree to tree.


class Rotation(NamedTuple):
    """Component c takes the place of numeric column `own[c]`.

    It is the sum of the `slopes[c]` times the numeric columns `sources[c]`, less their `centres`.
    `shares` divides its gains among them.
    """

    numeric: NumericColumns
    own: I64
    sources: I64x2
    slopes: F64x2
    shares: F64x2
    centres: F64

    @classmethod
    def draw(cls, data: Dataset, columns: I64, weights: F64, seed: int) -> Self | None:
        """Return the components of random groups of a tree's columns, in half of its rows.

        A column stays as it is if it has missing values or a monotonic constraint.
        """
        numeric, rng = data.numeric, stream(seed)
        assert numeric is not None
        rows = rng.permutation(np.flatnonzero(weights))
        sample = numeric.values[:, rows[: min(max(len(rows) // 2, 10), _MAX_ROWS)]]
        spread, middle = sample.std(axis=1), sample.mean(axis=1)
        is_free = np.isin(numeric.column, columns) & (data.monotonic_cst[numeric.column] == 0)
        is_free &= ~data.task.schema.has_missing[numeric.column] & (spread > 1e-12 * np.abs(middle))
        if len(own := rng.permutation(np.flatnonzero(is_free))) < 2:
            return None
        sources, vectors = own[:, None].repeat(_GROUP_SIZE, 1), np.zeros((len(own), _GROUP_SIZE))
        for places in np.array_split(np.arange(len(own)), -(-len(own) // _GROUP_SIZE)):
            group = own[places]
            standard = (sample[group] - middle[group, None]) / spread[group, None]
            sources[places, : len(group)] = group
            vectors[places, : len(group)] = np.linalg.eigh(
                np.einsum("ir,jr->ij", standard, standard)
            )[1].T
        vectors = vectors.round(3)
        slopes, leads = vectors / spread[sources], np.abs(vectors).argmax(axis=1)
        slopes /= slopes[np.arange(len(own)), leads, None]
        shares = vectors**2 / (vectors**2).sum(axis=1, keepdims=True)
        return cls(numeric, own, sources, slopes, shares, numeric.low / 2 + numeric.high / 2)

    def inputs(self, data: Dataset) -> Inputs:
        """Return the kernel's inputs, with the components in place of the columns."""
        features, numeric = data.to_rotate, self.numeric
        assert features is not None
        centred, components = numeric.values - self.centres[:, None], {}
        for j, sources, slopes in zip(
            numeric.column[self.own].tolist(), self.sources, self.slopes, strict=True
        ):
            terms = slopes[:, None] * centred[sources]
            step = 2.0 ** (np.frexp(np.abs(terms).max())[1] - 40)  # Equal sums can round unequally.
            components[j] = (terms.sum(axis=0) / step).round() * step
        table = features.table
        rotated = replace_columns(
            table.block() if table.sparse is None else table.sparse, components
        )
        with_keys, n_levels = data.settings.splitter == "random", data.feature_map.feature_levels
        return data.inputs._replace(
            ranks=rank_features(Features(rotated, features.derived), n_levels, with_keys, 1)
        )

    def undone(self, tree: TreeEnsemble) -> TreeEnsemble:
        """Return a tree of the components as a tree of the columns, with oblique splits."""
        numeric, component = self.numeric, np.full(len(tree.n_levels) + 1, -1)
        component[numeric.column[self.own]] = np.arange(len(self.own))
        nodes = np.flatnonzero(component[tree.feature] >= 0)
        own, feature = component[tree.feature[nodes]], tree.feature.copy()
        feature[nodes] = numeric.column[self.sources[own, self.shares[own].argmax(axis=1)]]
        i, k = np.nonzero(self.slopes[own])
        source = self.sources[own[i], k]
        terms = terms_of(
            len(feature), nodes[i], feature=numeric.column[source], slope=self.slopes[own[i], k],
            centre=self.centres[source], low=numeric.low[source], high=numeric.high[source],
            gain=tree.gain[nodes[i]] * self.shares[own[i], k],
        )  # fmt: skip
        return replace(tree, feature=feature, **terms)
