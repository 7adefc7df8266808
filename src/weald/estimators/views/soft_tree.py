"""Present a soft model's gates and leaves in the user's own column names and units."""

from typing import NamedTuple, Self

import numpy as np

from weald.models.model import Model
from weald.models.soft.member import SoftTrees
from weald.runtime.arrays import Array
from weald.tables.features.embedding import IS_MISSING, NUMBER, Embedding


class Gates(NamedTuple):
    """The coefficients of a soft tree's gates, in breadth-first order.

    Gate i sends a row to child 2i + 2, and not to 2i + 1, with the probability
    sigmoid(steepness at its depth * (intercept + slopes @ inputs)).
    """

    intercepts: Array  # (n_gates,)
    slopes: Array  # (n_gates, n_inputs)

    @classmethod
    def of(cls, model: Model[SoftTrees]) -> Self:
        return cls(*_unstandardised(model.member.soft.gates, model.member.soft.embedding))


class Leaves(NamedTuple):
    """The coefficients of a soft tree's leaves, from left to right.

    A leaf's means, or its logits, are intercepts + slopes @ inputs.
    """

    intercepts: Array  # (n_leaves, n_outputs or n_classes)
    slopes: Array  # (n_leaves, n_outputs or n_classes, n_inputs); 0 for constant leaves.
    covariances: Array | None  # (n_leaves, n_outputs, n_outputs), times the variance scale.

    @classmethod
    def of(cls, model: Model[SoftTrees]) -> Self:
        soft = model.member.soft
        leaves = np.zeros((*soft.leaves.shape[:3], soft.gates.shape[2]))
        leaves[..., : soft.leaves.shape[3]] = soft.leaves
        if soft.classifies:
            return cls(*_unstandardised(leaves, soft.embedding), None)
        intercepts, slopes = _unstandardised(leaves * soft.scale[:, None], soft.embedding)
        covariances = soft.covariances * soft.scale * soft.scale[:, None]
        return cls(intercepts + soft.centre, slopes, covariances)


def input_names(model: Model[SoftTrees]) -> list[str]:
    """Return a readable name for each input of the gates and leaves."""
    schema, inputs, names = model.schema, model.member.soft.embedding, []
    features = model.feature_map.names(schema.labels)
    for feature, level in zip(inputs.feature.tolist(), inputs.level.tolist(), strict=True):
        name = features[feature]
        if level != NUMBER:
            name += " is missing" if level == IS_MISSING else f" = {schema.levels[feature][level]}"
        names.append(name)
    return names


def _unstandardised(weights: Array, inputs: Embedding) -> tuple[Array, Array]:
    """Turn weights on (1, standardised inputs) into intercepts and slopes in original units."""
    slopes = weights[..., 1:] / inputs.scale
    with np.errstate(over="ignore"):
        return weights[..., 0] - slopes @ inputs.centre, slopes / inputs.unit
