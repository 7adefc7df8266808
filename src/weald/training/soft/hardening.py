"""Turn a soft tree into an oblique one: steepen its gates, fix its partition, refit its leaves."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble, terms_of
from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.models.noise.base import MAX_JOINT_OUTPUTS
from weald.models.noise.leaves import LeafNoise
from weald.models.output import Output
from weald.models.soft.ensemble import SoftEnsemble
from weald.models.soft.member import SoftTrees
from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3, Mask
from weald.tables.examples import Examples
from weald.tables.features.embedding import IS_MISSING, NUMBER
from weald.tables.features.feature_map import FeatureMap
from weald.tables.features.indicators import Indicators
from weald.tables.summary.synthetic import MIN_DISTINCT_ROWS
from weald.training.features.feature_map import time_transforms
from weald.training.soft.dataset import Dataset
from weald.training.soft.forest_trainer import ForestTrainer, RowSplit
from weald.training.soft.kernel.arrays import raw_factors
from weald.training.soft.settings import Plan, Settings

_FIRST, _LAST = 5.0, 50.0  # The gates' steepness.
_EPOCHS, _STEPS = 50, 2000  # The least of each.
_RATE, _DECAY = 0.01, 0.1  # The weight decay is for each input.
_WIDENING = 4.0  # Of the leaves' noise, which is frozen. Narrow noise would stall the gates.
_PENALTIES = 1000.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.1
_PRIOR_ROWS = 4.0  # That draw a leaf's variance, or its probabilities, to the usual ones.


class Node(NamedTuple):
    """A node of the hard tree: its number in the soft tree, its rows, and its left child or 0."""

    number: int
    rows: I64
    left: int


@dataclass(frozen=True)
class Hardening:
    """A soft tree whose gates were steepened on the `data`, without some held-out rows."""

    original: Model[SoftTrees]
    data: Dataset
    soft: SoftEnsemble
    inputs: F64x2  # 1, and the embedding's inputs.

    @classmethod
    def train(
        cls, model: Model[SoftTrees], settings: Settings, rows: Examples, held: Mask, plan: Plan
    ) -> "Hardening":
        schema, old = model.schema, model.member.soft
        data = Dataset(
            schema.n_levels, model.target, rows, plan.seed, time_transforms(schema, is_smooth=True)
        )
        n_epochs = max(_EPOCHS, math.ceil(_STEPS / math.ceil(len(rows) / settings.batch_size)))
        settings = replace(
            settings, n_epochs=n_epochs, gamma_init=_FIRST, gamma_max=_LAST,
            gamma_step=(_LAST - _FIRST) / n_epochs, learning_rate_schedule="cosine",
            learning_rate=_RATE, warmup_fraction=1.0, whiten=False,
            weight_decay=max(settings.weight_decay, _DECAY * len(data.embedding)),
        )  # fmt: skip
        trainer = ForestTrainer(
            data, settings, plan, [RowSplit(np.flatnonzero(~held), np.flatnonzero(held))]
        )
        before = old.embedding.apply(model.feature_map.encode(rows.table).block(slice(None)))
        inputs = _with_ones(data.embedding.apply(data.train.features.block(slice(None))))
        # The new inputs are scaled to these rows, so the old are a linear map of them.
        mapping = np.linalg.lstsq(inputs, _with_ones(before), rcond=1e-9)[0].T
        tree, leaves = trainer.trainers[0].tree, old.leaves[0] @ mapping[: old.leaves.shape[3]]
        if not old.classifies:
            deviation = np.where(data.scaler.deviation > 0, data.scaler.deviation, 1.0)
            leaves *= (old.scale / deviation)[:, None]
            leaves[:, :, 0] += (old.centre - data.scaler.centre) / deviation
            errors = (model.predict(rows.table, 1) - rows.y) / deviation
            tree.factors[:] = raw_factors(np.diag(errors.std(axis=0) * _WIDENING + 0.01))
        tree.gates[1:] = old.logits[0] @ mapping / _FIRST
        tree.leaves[:] = np.concatenate(leaves)[:, : tree.leaves.shape[1]]
        trainer.run(lambda done: None)
        return cls(model, data, trainer.ensemble(), inputs)

    def nodes(self) -> list[Node]:
        """Return the nodes, parents first. A gate that parts off hardly any rows is left out."""
        is_right, n_gates = self.inputs @ self.soft.gates[0].T > 0, self.soft.gates.shape[1]
        nodes = [Node(0, np.arange(len(is_right)), 0)]
        for k, (number, rows, _) in enumerate(nodes):  # The list grows as it is read.
            while number < n_gates:
                sides = rows[~is_right[rows, number]], rows[is_right[rows, number]]
                if min(map(len, sides)) >= MIN_DISTINCT_ROWS:
                    break
                number = 2 * number + 1 + (len(sides[1]) > len(sides[0]))
            nodes[k] = Node(number, rows, len(nodes) * (number < n_gates))
            if number < n_gates:
                nodes += [Node(2 * number + 1 + i, x, 0) for i, x in enumerate(sides)]
        return nodes

    def model(self, nodes: list[Node], is_fitted: Mask) -> tuple[Model[HardTrees], F64]:
        """Return the hard tree, with leaves fitted to these rows, and each node's impurity."""
        data, soft, target = self.data, self.soft, self.data.target
        y = (
            target.as_columns(data.train.y)
            if target.classifies
            else (data.train.y - soft.centre) / soft.scale
        )
        leaves = {k: x for k, x in enumerate(nodes) if not x.left}
        weights = data.train.weights * is_fitted
        coefficients, errors = _fit_leaves(soft, self.inputs, y, weights, list(leaves.values()))
        slopes = np.zeros((len(nodes), y.shape[1], self.inputs.shape[1]))
        slopes[list(leaves), :, : coefficients.shape[2]] = coefficients
        if not target.classifies:
            slopes *= soft.scale[:, None]
            slopes[list(leaves), :, 0] += soft.centre
        cover = np.array([data.train.weights[x.rows].sum() for x in nodes])
        impurity = np.array(
            [_variances(y[x.rows], data.train.weights[x.rows]).sum() for x in nodes]
        )
        feature_map, trees = self._trees(nodes, slopes, cover, impurity)
        noise = None
        if not target.classifies and target.n_outputs <= MAX_JOINT_OUTPUTS:
            noise = _leaf_noise(nodes, errors, weights, soft.scale)
        output = replace(Output.averaging(target), horizon=self.original.output.horizon)
        return Model(self.original.schema, feature_map, HardTrees(trees), output, noise), impurity

    def _trees(
        self, nodes: list[Node], slopes: F64x3, cover: F64, impurity: F64
    ) -> tuple[FeatureMap, TreeEnsemble]:
        """Write the gates, and the leaves' `slopes` (n_nodes, d, 1 + n_inputs), as terms."""
        embedding, (feature_map, features) = self.soft.embedding, self._features()
        number, left = np.array([(x.number, x.left) for x in nodes]).T
        splits, value, n_nodes = np.flatnonzero(left), slopes[:, :, 0].copy(), len(nodes)
        slopes[splits, 0] = self.soft.gates[0, number[splits]]
        gain, mass = np.zeros(n_nodes), cover * impurity
        gain[splits] = (mass[splits] - mass[left[splits]] - mass[left[splits] + 1]).clip(0)
        deviations = np.array([self.inputs[x.rows, 1:].std(axis=0) for x in nodes])
        effects = np.abs(slopes[:, :, 1:]) * deviations[:, None]
        shares = effects / effects.sum(axis=(1, 2), keepdims=True).clip(1e-300)
        node, output, i = np.nonzero(slopes[:, :, 1:])
        unit, sizes = embedding.unit[i], np.append(self.soft.scale, 1.0)[output]
        in_leaves = cover[node] * (effects[node, output, i] / sizes) ** 2
        terms = terms_of(
            n_nodes, node, feature=features[i], output=output,
            slope=slopes[node, output, 1 + i] / embedding.scale[i] / unit,
            centre=embedding.centre[i] * unit, low=embedding.low[i] * unit,
            high=embedding.high[i] * unit,
            gain=np.where(left[node], gain[node] * shares[node, output, i], in_leaves),
        )  # fmt: skip
        leading = np.append(features, -1)[np.c_[shares[:, 0], -np.ones(n_nodes)].argmax(axis=1)]
        threshold = -slopes[:, 0, 0] * (left > 0)
        return feature_map, TreeEnsemble(
            feature_map.feature_levels, np.zeros(value.shape[1]), np.array([n_nodes], np.int32),
            np.zeros(1, np.int32), np.where(left, leading, -1).astype(np.int32), threshold,
            left.astype(np.int32), threshold >= 0, cover, gain, value,
            level_left=np.empty(0, bool), averaged=True, **terms,
        )  # fmt: skip

    def _features(self) -> tuple[FeatureMap, I64]:
        """Return the feature map with an indicator for each level, and each input's feature."""
        feature_map, schema = self.data.feature_map, self.original.schema
        feature, level = self.soft.embedding.feature, self.soft.embedding.level
        if not (is_flag := level != NUMBER).any():
            return feature_map, feature
        column, level = feature_map.column_of_feature[feature[is_flag]], level[is_flag]
        words = tuple(
            "missing" if k == IS_MISSING else str(schema.levels[j][k])
            for j, k in zip(column, level, strict=True)
        )
        added = Indicators(column, level, schema.n_levels[column], words)
        features = np.where(
            is_flag, len(feature_map.feature_levels) + is_flag.cumsum() - 1, feature
        )
        return replace(feature_map, transforms=(*feature_map.transforms, added)), features


def _with_ones(inputs: F64x2) -> F64x2:
    return np.pad(inputs, [(0, 0), (1, 0)], constant_values=1.0)


def _variances(y: F64x2, weights: F64) -> F64:
    return np.asarray(np.average((y - np.average(y, 0, weights)) ** 2, 0, weights))


def _fit_leaves(
    soft: SoftEnsemble, inputs: F64x2, y: F64x2, weights: F64, leaves: list[Node]
) -> tuple[F64x3, F64x2]:
    """Return the leaves' coefficients, (n_leaves, d, n_terms), and the leave-one-out errors.

    Each is a ridge regression toward the soft tree's leaf, under the penalty that errs least.
    A classifier's leaf has the classes' frequencies, drawn a little to those of all rows.
    """
    if soft.classifies:
        prior = np.average(y, 0, weights) * _PRIOR_ROWS / 4
        counts = np.array([weights[x.rows] @ y[x.rows] + prior for x in leaves])
        return (counts / counts.sum(axis=1, keepdims=True))[:, :, None], y

    def fit(penalty: float) -> tuple[F64x3, F64x2]:
        coefficients, errors = [], np.zeros_like(y)
        for number, rows, _ in leaves:
            start = soft.leaves[0, number - soft.gates.shape[1]]
            own = inputs[rows, : soft.leaves.shape[3]]
            weighted, residuals = own.T * weights[rows], y[rows] - own @ start.T
            solved = np.linalg.solve(weighted @ own + penalty * np.eye(len(weighted)), weighted)
            leverage = (own * solved.T).sum(axis=1, keepdims=True)
            coefficients.append(start + (change := solved @ residuals).T)
            errors[rows] = (residuals - own @ change) / (1 - leverage)
        return np.array(coefficients), errors

    return min(map(fit, _PENALTIES), key=lambda x: float(weights @ (x[1] ** 2).sum(axis=1)))


def _leaf_noise(nodes: list[Node], errors: F64x2, weights: F64, scale: F64) -> LeafNoise:
    """Give each leaf the covariance of its rows' errors, drawn toward that of all errors."""
    d, factors = len(scale), list[Array]()
    pooled = (errors.T * weights) @ errors / weights.sum() + 1e-12 * np.eye(d)
    for rows in (x.rows for x in nodes if not x.left):
        own = (errors[rows].T * weights[rows]) @ errors[rows] + _PRIOR_ROWS * pooled
        factors.append(np.linalg.cholesky(own / (weights[rows].sum() + _PRIOR_ROWS)).T)
    ranks = np.array([0 if x.left else d for x in nodes], np.uint8)
    return LeafNoise(scale=scale, floor=np.zeros(d), ranks=ranks, factors=np.concatenate(factors))
