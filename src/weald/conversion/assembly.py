"""Build a `Model` from another library's trees, with a schema that reads rows as it does."""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.conversion.source import SourceModel, Tree
from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.models.output import Output
from weald.runtime.arrays import F64, I64, Array
from weald.runtime.state import require
from weald.tables.features.feature_map import FeatureMap
from weald.tables.features.hashed_lookup import HashedLookups, hash_texts
from weald.tables.names import read_names
from weald.tables.reading.columns import read_labels
from weald.tables.reading.parsing.options import ReadOptions
from weald.tables.reading.scalars import Kind, sort_key, to_level
from weald.tables.reading.sources import open_table
from weald.tables.schema import Schema
from weald.tables.targets.target import Target
from weald.tables.text.vocabulary import Vocabulary

_LEAST_COVER = 1e-12  # Of a leaf that no training row reached, as SHAP values divide by it.


def assemble(source: SourceModel, X: Any) -> Model[HardTrees]:
    """Return the model. Any X has the true names of the columns, and of any hashed levels."""
    require(source.trees, "it has no trees")
    schema, codes = _schema(source, X)
    hashes = {j: hash_texts(schema.levels[j]) for j in source.hashed if source.lookups}
    transforms = (HashedLookups(source.lookups, hashes),) if source.lookups else ()
    feature_map = FeatureMap(schema.n_levels, transforms)
    trees, target = _ensemble(source, feature_map.feature_levels, codes), _target(source)
    output = Output(target, source.link)
    trees = TreeEnsemble.from_state(trees.to_state(), trees.n_levels, output.n_sums)  # It checks.
    return Model(_with_ranges(schema, trees), feature_map, HardTrees(trees), output)


def _target(source: SourceModel) -> Target:
    if source.classes is None:
        return Target(None, len(source.baseline), None)
    outputs = tuple(Target(None, 1, x) for x in source.classes)
    return Target(None, len(outputs), None, outputs) if outputs[1:] else outputs[0]


def _schema(source: SourceModel, X: Any) -> tuple[Schema, dict[int, F64]]:
    """Return the schema, and each category's codes in the source: of its levels, then of others."""
    n, levels, codes = source.n_columns, {}, {}
    for j, (values, other) in source.categories.items():
        code_of = {to_level(x): code for code, x in enumerate(values)}
        require(0 <= j < n and len(code_of) == len(values), "a column's categories are invalid")
        levels[j] = tuple(sorted(code_of, key=sort_key))
        codes[j] = np.array([*map(code_of.get, levels[j]), other], np.float64)
    levels |= dict.fromkeys(source.hashed, ())
    is_named = source.names and list(source.names) != list(map(str, range(n)))
    schema = Schema(
        read_names(source.names or ()) if is_named else None,
        np.where(np.isin(np.arange(n), list(levels)), Kind.CATEGORY, Kind.NUMBER).astype(np.uint8),
        dict(sorted(levels.items())), {}, {}, np.zeros(n), np.zeros(n), np.zeros(n, bool),
        np.ones(n, bool), np.repeat([[-np.inf], [np.inf]], n, axis=1), np.zeros(n), ReadOptions(),
        vocabularies=dict.fromkeys(source.hashed, Vocabulary.without_words()),
        absent_is_missing=source.absent_is_missing,
    )  # fmt: skip
    if X is None:
        return schema, codes
    given = open_table(X)
    positions = schema.locate(given)
    for j in source.hashed:
        seen = read_labels(given.column(positions[j])).distinct
        schema.levels[j] = tuple(sorted(set(map(to_level, seen)), key=sort_key))
    return replace(
        schema, names=(given.names and tuple(given.names[j] for j in positions)) or schema.names
    ), codes


def _with_ranges(schema: Schema, trees: TreeEnsemble) -> Schema:
    """Give each number a range that reaches just beyond its thresholds, for want of its rows."""
    low, high = np.zeros(schema.n_columns), schema.n_levels - 1.0
    for j in np.flatnonzero(~schema.is_categorical).tolist():
        own = trees.threshold[(trees.feature == j) & (np.abs(trees.threshold) < 1e38)]
        ends = np.quantile(own, [0, 1]) if len(own) else np.zeros(2)
        low[j], high[j] = ends + np.array([-0.01, 0.01]) * (np.ptp(ends) or np.abs(ends[0]) + 1)
    return replace(schema, low=low, high=np.maximum(high, low))


def _ensemble(source: SourceModel, n_levels: I64, codes: dict[int, F64]) -> TreeEnsemble:
    """Put the nodes in order, so that siblings are adjacent, and turn splits on codes into sets."""
    nodes = Tree(*map(np.concatenate, list(zip(*source.trees, strict=True))[:8]))  # type: ignore[arg-type]
    starts = np.cumsum([0, *(len(x.left) for x in source.trees)])
    tree_of = np.arange(len(source.trees)).repeat(np.diff(starts))
    children = np.c_[nodes.left, nodes.right].astype(np.int64) + starts[tree_of, None]
    order = _breadth_first(starts[:-1], children, nodes.left >= 0)
    order = order[tree_of[order].argsort(kind="stable")]
    sizes, is_split, place = (
        np.bincount(tree_of[order]),
        nodes.left[order] >= 0,
        np.zeros(starts[-1], int),
    )
    place[order] = np.arange(len(order)) - (sizes.cumsum() - sizes).repeat(sizes)

    sets = {starts[t] + i: x for t, tree in enumerate(source.trees) for i, x in tree.sets.items()}
    sides = [np.empty(0, bool)]
    for node in order[is_split & np.isin(nodes.feature[order], list(codes))].tolist():
        own = codes[nodes.feature[node]]
        is_left = (
            np.isin(own, sets[node][0]) == sets[node][1]
            if node in sets
            else own <= nodes.threshold[node]
        )
        sides.append(np.where(np.isnan(own), nodes.missing_left[node], is_left))
    trees = TreeEnsemble(
        n_levels, source.baseline.astype(np.float64), sizes.astype(np.int32),
        np.array([x.output for x in source.trees], np.int32),
        np.where(is_split, nodes.feature[order], -1).astype(np.int32),
        np.where(is_split, nodes.threshold[order], 0.0),
        np.where(is_split, place[children[order, 0] * is_split], 0).astype(np.int32),
        nodes.missing_left[order] & is_split,
        np.where(is_split, 0.0, np.maximum(nodes.cover[order], _LEAST_COVER)),
        np.where(is_split, np.maximum(nodes.gain[order], 0.0), 0.0),
        np.where(is_split[:, None], 0.0, nodes.value[order]), np.zeros(len(order), np.int32),
        np.concatenate(sides), averaged=source.averaged,
    )  # fmt: skip
    trees = replace(trees, cover=trees.sum_upward(trees.cover))
    return trees if trees.gain.any() else replace(trees, gain=_gains_of_values(trees))


def _breadth_first(roots: I64, children: Array, is_split: Array) -> I64:
    levels, n_left = [roots], len(children)
    while len(levels[-1]):
        n_left -= len(levels[-1])
        require(n_left >= 0, "its nodes are not trees")
        levels.append(children[levels[-1][is_split[levels[-1]]]].ravel())
    return np.concatenate(levels)


def _gains_of_values(trees: TreeEnsemble) -> F64:
    """Return how much of the variance of its tree's values each split explains."""
    children, means = np.flatnonzero(trees.parent >= 0), trees.node_values()
    squares = ((means[children] - means[trees.parent[children]]) ** 2).sum(axis=1)
    return np.bincount(trees.parent[children], trees.cover[children] * squares, len(means)) * 1.0
