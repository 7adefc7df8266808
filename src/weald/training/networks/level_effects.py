"""Fit a ridge or logistic model with an effect for each level, and for each cross of levels.

The effects are fitted together, so a manager gets no credit for what the department explains.
Target statistics, which take one category at a time, cannot tell the two apart.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from weald.models.model import Model
from weald.models.network import Basis, Network
from weald.models.output import Output
from weald.runtime.arrays import F64, F64x2
from weald.tables.examples import Examples
from weald.tables.features.embedding import NUMBER, Embedding
from weald.tables.features.feature_map import FeatureMap
from weald.tables.features.generated import Axis, GroupStatistic, Recipe
from weald.tables.schema import Schema
from weald.training.features.generating import axis_of, frequent_groups
from weald.training.networks.additive import minimise
from weald.training.networks.dataset import NetworkData

_PENALTIES = 60.0, 15.0, 5.0, 2.0
_N_BINS, _MOST_CROSSED, _MOST_EFFECTS = 12, 9, 200_000
_SHRINKAGE = 0.5  # Of an effect's prior deviation, for each further column that it crosses.


def fit_path(data: NetworkData, rows: Examples) -> Iterator[Model[Network]]:
    """Yield a model for each penalty. A number is cut into bins, and is in no cross."""
    terms, d = _terms(data.schema, rows, data.targets.shape[1]), data.targets.shape[1]
    sizes = np.array([len(x.keys) + 1 for x in terms])
    scales = _SHRINKAGE ** np.array([len(x.axes) - 1 for x in terms])
    places = np.column_stack([x.groups(rows.table) for x in terms]) + sizes.cumsum() - sizes
    starts = np.arange(len(rows) + 1) * len(terms)
    design = sparse.csr_array(
        (np.tile(scales, len(rows)), places.ravel(), starts), (len(rows), sizes.sum())
    )
    design = sparse.hstack([np.full((len(rows), 1), 100.0), design], format="csr")
    curvatures = design.power(2).T @ data.weights * (0.15 if data.target.classifies else 1.0)
    found = np.zeros((design.shape[1], d))
    for penalty in _PENALTIES:
        found = minimise(data, design, penalty, found, (curvatures + penalty) ** -0.5)
        effects = (found[1:] * scales.repeat(sizes)[:, None]).astype(np.float32).astype(np.float64)
        each = zip(terms, np.split(effects, sizes.cumsum()[:-1]), strict=True)
        yield _model(data, [replace(x, values=values) for x, values in each], 100.0 * found[0])


def _terms(schema: Schema, rows: Examples, n_targets: int) -> list[GroupStatistic]:
    """Return each column, then crosses of the largest categories, as far as there is room."""
    columns = [j for j in range(schema.n_columns) if j not in schema.vocabularies]
    axes = {j: _axis(rows.table.column(j), schema.n_levels[j]) for j in columns}
    categories = sorted((j for j in columns if schema.n_levels[j] > 1), key=lambda j: -axes[j].size)
    crosses = [itertools.combinations(categories[:_MOST_CROSSED], n) for n in (2, 3)]
    terms, n_effects = [], 0
    for own in itertools.chain(((j,) for j in columns), *crosses):
        if n_effects > _MOST_EFFECTS or math.prod(axes[j].size for j in own) >= 2**53:
            break
        term = frequent_groups(Recipe("mean", own), tuple(axes[j] for j in own), rows)
        terms.append(replace(term, shares=np.full(len(own), 1 / len(own))))
        n_effects += len(term.keys) * n_targets
    return terms


def _axis(values: F64, n_levels: int) -> Axis:
    edges = axis_of(values, n_levels).edges
    if len(edges) >= _N_BINS:
        cuts = np.quantile(values[np.isfinite(values)], np.arange(1, _N_BINS) / _N_BINS)
        edges = edges[np.unique(edges.searchsorted(cuts).clip(0, len(edges) - 1))]
    return Axis(int(n_levels), edges)


def _model(data: NetworkData, terms: list[GroupStatistic], intercept: F64) -> Model[Network]:
    """Return the network that adds up the terms' effects, which are its derived features."""
    schema, d = data.schema, len(intercept)
    feature_map, n = FeatureMap(schema.n_levels, tuple(terms)), len(terms) * d
    ones, features = np.ones(n), schema.n_columns + np.arange(n)
    as_given = np.full(n, NUMBER), ones, 0 * ones, ones, -1e9 * ones, 1e9 * ones
    layer: F64x2 = np.vstack([intercept, np.tile(np.eye(d), (len(terms), 1)), np.zeros((n, d))])
    network = Network(
        Embedding(feature_map.feature_levels, features, *as_given),
        Basis(np.inf, np.empty(0, np.int64), np.empty(0), np.empty(0)),
        (layer,),
        "squareplus",
        *data.soft.scaler,
        np.zeros(schema.n_columns),
    )
    return Model(schema, feature_map, network, Output.averaging(data.target))
