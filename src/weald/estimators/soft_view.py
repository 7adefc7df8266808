"""A soft model's gates and leaves, in the user's own names and units."""

from typing import NamedTuple, Self

import numpy as np

from weald.models.model import Model
from weald.runtime.arrays import Array
from weald.tables.features.embedding import IS_MISSING, NUMBER, Embedding


class Gates(NamedTuple):
    """In breadth-first order. Gate i sends a row to child 2i + 2, and not 2i + 1, with the
    probability sigmoid(its depth's steepness * (intercept + slopes @ inputs))."""

    intercepts: Array  # (n_gates,)
    slopes: Array  # (n_gates, n_inputs)

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(*_unstandardised(model.soft.gates, model.soft.embedding))


class Leaves(NamedTuple):
    """From left to right. A leaf's means, or its logits, are intercepts + slopes @ inputs."""

    intercepts: Array  # (n_leaves, n_outputs or n_classes)
    slopes: Array  # (n_leaves, n_outputs or n_classes, n_inputs); 0 for constant leaves.
    covariances: Array | None  # (n_leaves, n_outputs, n_outputs), times the variance scale.

    @classmethod
    def of(cls, model: Model) -> Self:
        soft = model.soft
        leaves = np.zeros((*soft.leaves.shape[:3], soft.gates.shape[2]))
        leaves[..., : soft.leaves.shape[3]] = soft.leaves
        if soft.classifies:
            return cls(*_unstandardised(leaves, soft.embedding), None)
        intercepts, slopes = _unstandardised(leaves * soft.scale[:, None], soft.embedding)
        return cls(
            intercepts + soft.centre, slopes, soft.covariances * soft.scale * soft.scale[:, None]
        )


def input_names(model: Model) -> list[str]:
    schema, inputs, names = model.schema, model.soft.embedding, []
    for feature, level in zip(inputs.feature.tolist(), inputs.level.tolist(), strict=True):
        column = int(model.feature_map.column_of_feature[feature])
        name = schema.label(column)
        if feature != column:
            siblings = np.flatnonzero(model.feature_map.source == column)
            which = f" {feature - schema.n_columns - siblings[0]}" * (len(siblings) > 1)
            name = f"mean{which} by {name}"
        if level != NUMBER:
            name += " is missing" if level == IS_MISSING else f" = {schema.levels[column][level]}"
        names.append(name)
    return names


def _unstandardised(weights: Array, inputs: Embedding) -> tuple[Array, Array]:
    slopes = weights[..., 1:] / inputs.scale
    with np.errstate(over="ignore"):
        return weights[..., 0] - slopes @ inputs.centre, slopes / inputs.unit
