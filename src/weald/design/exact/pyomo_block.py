"""Put a hard or soft model inside a user's own optimisation problem: `to_pyomo`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from weald.design.exact.trees import TreeProgram, fixed_shifts
from weald.design.search.new_levels import NewLevels
from weald.design.search.program import Linear, Program
from weald.design.search.region import Region
from weald.design.search.space import Space
from weald.estimators.base.estimator import model_of
from weald.estimators.wrapping.pipelines import unfrozen
from weald.models.hard.member import HardTrees
from weald.models.model import Model, has_member
from weald.models.output import Link, Output
from weald.models.soft.member import SoftTrees
from weald.runtime.state import require
from weald.runtime.streams import stream
from weald.tables.features.embedding import NUMBER
from weald.tables.names import quote_list


def to_pyomo(
    model: Any,
    *,
    bounds: Mapping[Any, Any] | None = None,
    fixed: Mapping[Any, Any] | None = None,
    integer: Any = None,
) -> Any:
    """Return a Pyomo block whose `outputs` are the model's predictions for its `inputs`.

    Assign it to an attribute of your own model. Hard trees give mixed-integer linear constraints,
    and soft trees smooth expressions. It needs the extra `weald[pyomo]`.

    - `inputs[column]` is a variable for each column of numbers.
    - `levels[column, level]` is a binary for each level of each category.
    - `outputs[name]` is an output's prediction, or a class's probability.
    - `sums[k]` is a raw sum, such as the log-odds. For hard trees it is linear, whatever the link.

    Parameters
    ----------
    model : any of weald's fitted trees, forests or boosters, hard or soft
    bounds, fixed, integer : as in `inverse_design`
    """
    try:
        import pyomo.environ as pyo
    except ImportError as error:
        raise ImportError("to_pyomo needs the extra weald[pyomo]: pip install pyomo") from error
    fitted = model_of(unfrozen(model))
    schema, levels = fitted.schema, NewLevels(fitted.schema, fitted.schema)
    space = Region.read(
        schema, fitted.summary, stream(0), bounds=bounds, fixed=fixed, integer=integer
    ).space
    block = pyo.Block(concrete=True)
    if has_member(fitted, HardTrees):
        trees = TreeProgram(fitted, space, levels, math.inf)
        trees.link()
        _add_inputs(pyo, block, fitted, space, trees.program, trees.values, trees.indicators)
        sums = [_expression(pyo, block, x) for x in trees.sums]
    elif has_member(fitted, SoftTrees):
        fixed_shifts(fitted, space, levels)
        discrete = [*space.levels, *np.flatnonzero(space.is_discrete).tolist()]
        program = Program()
        _add_inputs(pyo, block, fitted, space, program, *space.add_to(program, discrete))
        sums = _soft_sums(pyo, block, fitted, _soft_inputs(block, fitted, space, levels))
    else:
        raise ValueError(
            "to_pyomo takes hard or soft trees, not Auto or MARS. Fit a booster or a soft forest."
        )
    block.sums = pyo.Expression(range(len(sums)), initialize=dict(enumerate(sums)))
    outputs = _outputs(pyo, fitted.output, list(block.sums.values()))
    block.outputs = pyo.Expression(list(outputs), initialize=outputs)
    return block


def _add_inputs(
    pyo: Any, block: Any, model: Model, space: Space, program: Program,
    values: dict[int, Linear], indicators: dict[int, dict[float, Linear]],
) -> None:  # fmt: skip
    """Give the block the program, and the named variables that equal its columns."""
    schema, variables = model.schema, program.variables
    block.variables = pyo.Var(
        range(len(variables)),
        bounds=lambda _, i: variables[i][:2],
        domain=lambda _, i: pyo.Integers if variables[i][2] else pyo.Reals,
    )
    block.constraints = pyo.ConstraintList()
    for weights, *ends in program.rows:
        low, high = (x if math.isfinite(x) else None for x in ends)
        block.constraints.add((low, _expression(pyo, block, Linear(0.0, weights)), high))
    numbers = {
        _name(model, j): j
        for j in np.flatnonzero(~schema.is_categorical & ~np.isnan(space.low)).tolist()
    }
    ranges = {name: (space.low.item(j), space.high.item(j)) for name, j in numbers.items()}
    block.inputs = pyo.Var(
        list(numbers), bounds=ranges, initialize={k: sum(x) / 2 for k, x in ranges.items()}
    )
    flags = {
        (_name(model, j), schema.levels[j][int(code)]): x
        for j in space.levels
        for code, x in indicators[j].items()
    }
    block.levels = pyo.Var(list(flags), domain=pyo.Binary)
    pairs = [(block.inputs[name], values[j]) for name, j in numbers.items() if j in values]
    for variable, value in [*pairs, *((block.levels[key], x) for key, x in flags.items())]:
        block.constraints.add(variable == _expression(pyo, block, value))


def _name(model: Model, j: int) -> Any:
    return model.schema.names[j] if model.schema.names else model.schema.label(j)


def _expression(pyo: Any, block: Any, value: Linear) -> Any:
    return float(value.constant) + pyo.quicksum(
        float(x) * block.variables[i] for i, x in value.weights.items()
    )


def _soft_inputs(block: Any, model: Model[SoftTrees], space: Space, levels: NewLevels) -> list[Any]:
    """Return 1, and then each standardised input of the soft trees."""
    embedding, feature_map, schema = model.member.soft.embedding, model.feature_map, model.schema

    def embedded(points: Any) -> Any:
        return embedding.apply(feature_map.encode(levels.table(points)).block(slice(None)))

    inputs = [1.0, *embedded(space.low[None])[0].tolist()]
    for i, feature in enumerate(embedding.feature.tolist()):
        sources = (
            [feature]
            if feature < schema.n_columns
            else feature_map.sources[feature - schema.n_columns]
        )
        if not (free := [j for j in sources if space.is_free[j]]):
            continue
        j, name = free[0], _name(model, free[0])
        if len(free) == 1 and j in space.levels:
            points = space.low[None].repeat(len(codes := space.levels[j]), axis=0)
            points[:, j] = codes
            pairs = zip(embedded(points)[:, i].tolist(), codes, strict=True)
            inputs[1 + i] = sum(x * block.levels[name, schema.levels[j][code]] for x, code in pairs)
        elif embedding.level[i] == NUMBER:
            names = quote_list([schema.label(j) for j in free])
            require(
                feature == j, f"The model derives features from {names}. Give that a fixed value."
            )
            unit, centre, scale, low, high = (
                getattr(embedding, x).item(i) for x in ("unit", "centre", "scale", "low", "high")
            )
            require(
                low * unit <= space.low[j] and space.high[j] <= high * unit,
                f"The model is flat beyond {low * unit:g} and {high * unit:g} of {names}. Give it "
                "bounds within those.",
            )
            inputs[1 + i] = (block.inputs[name] / unit - centre) / scale
    return inputs


def _soft_sums(pyo: Any, block: Any, model: Model[SoftTrees], inputs: list[Any]) -> list[Any]:
    """Return the mean of the trees. Each gate is a named expression, as two branches use it."""
    soft = model.member.soft

    def affine(weights: Any) -> Any:
        return sum(x * y for x, y in zip(weights.tolist(), inputs, strict=False))

    def below(t: int, node: int) -> list[Any]:
        if node >= (n_gates := soft.gates.shape[1]):
            values = [affine(x) for x in soft.leaves[t, node - n_gates]]
            return _normalised([pyo.exp(x) for x in values]) if soft.classifies else values
        pairs = zip(below(t, 2 * node + 1), below(t, 2 * node + 2), strict=True)
        right = block.gates[t, node]
        return [(1 - right) * first + right * second for first, second in pairs]

    gates = {
        key: (1 + pyo.tanh(affine(soft.logits[key]) / 2)) / 2
        for key in np.ndindex(soft.gates.shape[:2])
    }
    block.gates = pyo.Expression(list(gates), initialize=gates)
    means = [sum(x) / len(soft) for x in zip(*(below(t, 0) for t in range(len(soft))), strict=True)]
    if soft.classifies:
        return means
    return [
        centre + scale * x
        for centre, scale, x in zip(soft.centre.tolist(), soft.scale.tolist(), means, strict=True)
    ]


def _outputs(pyo: Any, output: Output, sums: list[Any]) -> dict[Any, Any]:
    """Return the predictions by name. With several targets of classes, that is "target: class"."""
    target, link = output.target, output.link
    if not target.classifies:
        values = [pyo.exp(x) if link is Link.LOG else x for x in sums[output.predicted_sums]]
        return dict(zip(target.names or target.labels, values, strict=True))
    if link is not Link.PROBABILITY:
        sums = _normalised([1.0] * (link is Link.LOGISTIC) + [pyo.exp(x) for x in sums])
    found, left = dict[Any, Any](), iter(sums)
    for label, own in zip(target.labels, target.outputs, strict=True):
        values = [next(left) for _ in own.codes]
        if output.tempering is not None:
            values = _normalised(
                [(x + output.tempering.floor) ** output.tempering.power for x in values]
            )
        found |= {
            f"{label}: {name}" if target.subtargets else name: x
            for name, x in zip(own.codes, values, strict=True)
        }
    return found


def _normalised(values: list[Any]) -> list[Any]:
    return [x / sum(values) for x in values]
