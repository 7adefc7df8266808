"""Quick SHAP values of a blend, as the sum of its members', and of a single smooth member.

Each background row gets an order of the columns, along which all the members' gains are added, and
any link follows them. Where there is no link, hard trees are exact instead.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from weald.explain.outputs import explained_outputs
from weald.explain.shapley.coalitions import PERMUTATIONS
from weald.explain.shapley.computation import ShapArrays, ShapComputation
from weald.explain.shapley.orders import LayerSampler, LinkFn, PointSampler
from weald.models.blend import Blend, floored_log
from weald.models.model import Model, has_member
from weald.models.output import Link
from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3
from weald.runtime.streams import stream
from weald.tables.features.feature_map import Features
from weald.tables.table import Table

_FEWEST_ORDERS, _PREDICTIONS = 64, 2560  # A blend gets as many orders as cost so many a row.
_BLOCK_ROWS = 512


def has_quick_shap(model: Model) -> bool:
    return has_member(model, Blend) or model.member.first_layer() is not None


def by_members(computation: ShapComputation, background: Table, seed: int) -> ShapArrays:
    """Return values that add up to the predictions, and start from the background's mean."""
    model, table, n_threads = computation.model, computation.table, computation.n_threads
    horizon, outputs = model.output.horizon, explained_outputs(model)
    later = np.empty(0, np.int64) if horizon is None else horizon.later_rows(table)
    values = np.zeros((table.n_rows, table.n_columns, model.target.n_columns))
    if len(usual := np.delete(np.arange(table.n_rows), later)):
        values[usual] = _explain(replace(computation, table=table.take(usual)), background, seed)
    if horizon is not None and len(later):
        held = horizon.columns, horizon.references[len(horizon.references) // 2]
        own = replace(computation, model=replace(model, member=model.later_member))
        values[later] = _explain(replace(own, table=table.take(later)), background, seed, held)
    base, values = model.predict(background, n_threads).mean(axis=0)[outputs], values[:, :, outputs]
    rest = model.predict(table, n_threads)[:, outputs] - base - values.sum(axis=1)
    if horizon is not None:  # The time is credited with the trend, as in a hard model.
        values[later, horizon.column] += rest[later]
        rest[later] = 0.0
    units = "probability" if model.target.classifies else "target"
    return ShapArrays(values + shared_out(rest, values, model), base, units, False)


def shared_out(amounts: Array, values: F64x3, model: Model) -> F64x3:
    """Divide each row's amounts among the columns, in proportion to the sizes of their values."""
    sizes = np.abs(values)
    if model.target.classifies:  # Then the classes' values still sum to 0.
        sizes = sizes.sum(axis=2, keepdims=True)
    sizes = np.where(sizes.any(axis=1, keepdims=True), sizes, model.used_columns()[:, None])
    return np.asarray(
        amounts[..., None, :] * (sizes / sizes.sum(axis=1, keepdims=True).clip(1e-300))
    )


class _Term(NamedTuple):
    """A member's part in the sums. The models of a bag take turns at the background rows."""

    weight: float
    samplers: list[LayerSampler | PointSampler]


def _explain(
    computation: ShapComputation, background: Table, seed: int, held: tuple[I64, F64] | None = None
) -> F64x3:
    """Return the values of the predictions, less any trend and any stacking.

    Later rows have some columns `held` at a value.
    """
    model, table, n_others = computation.model, computation.table, background.n_rows
    model, p = model.with_output(horizon=None), table.n_columns
    output, is_blend = model.output, has_member(model, Blend)
    is_linked = is_blend and (output.link is not Link.IDENTITY or output.offset is not None)

    def features_of(member: Model) -> Features:
        features = member.feature_map.encode(table)
        return features.at(*held) if held else features

    def sampler(member: Model, link: LinkFn) -> LayerSampler | PointSampler:
        if member.member.first_layer() is None or len(member.feature_map.mixed):
            return PointSampler(member, link, table, background)
        return LayerSampler(member, link, features_of(member), background)

    values, terms = np.zeros((table.n_rows, p, model.target.n_columns)), []
    for weight, member, link in _members(model):
        explainer = member.member.contributions(member.feature_map)
        is_additive = not is_linked and member.output.link is Link.IDENTITY
        if explainer and is_additive and not len(member.feature_map.mixed):
            own, others = replace(computation, model=member), member.feature_map.encode(background)
            values += (
                weight * own.contributions(explainer, features_of(member), others, slice(None))[0]
            )
        else:
            each = member.member.members.values() if has_member(member, Blend) else [member]
            terms.append(_Term(weight, [sampler(x, link) for x in each]))
    if not terms:
        return values
    if is_linked:
        starts = model.member.predict(model.feature_map.encode(background), 1)
        offsets, other_offsets = map(output.offsets, (table, background))

    def read(rows: slice) -> tuple[slice, list[list[F64x2]]]:
        return rows, [[x.read(rows) for x in term.samplers] for term in terms]

    def gains(block: tuple[slice, list[list[F64x2]]], k: int, order: I64) -> F64x3:
        b, total = k // n_each, np.zeros(())
        for (weight, samplers), inputs in zip(terms, block[1], strict=True):
            turn = k % len(samplers)
            total = total + weight * samplers[turn].gains(inputs[turn], b, order)
        if not is_linked:
            return total
        sums, shifts = starts[b] + np.pad(total[:, order], [(0, 0), (1, 0), (0, 0)]).cumsum(1), None
        if output.offset and offsets is not None and other_offsets is not None:
            is_own = np.arange(p + 1) > order.tolist().index(output.offset.column)
            shifts = np.where(is_own, offsets[block[0]], other_offsets[b]).reshape(-1, 1)
        linked = output.transform(output.shifted(sums.reshape(-1, sums.shape[2]), shifts))
        return np.diff(linked.reshape(sums.shape), axis=1)[:, order.argsort()]

    n_orders = (
        np.clip(_PREDICTIONS // p, _FEWEST_ORDERS, PERMUTATIONS) if is_blend else PERMUTATIONS
    )
    n_each = max(int(n_orders) // n_others, 1)
    orders = _orders(p, n_others * n_each, stream(seed))
    parts = [partial(gains, k=k, order=order) for k, order in enumerate(orders)]
    options = np.arange(p), _BLOCK_ROWS, 1 / len(parts), values.shape[2]
    return np.asarray(values + computation.sum_parts(read, parts, *options))


def _orders(n_columns: int, count: int, rng: np.random.Generator) -> Array:
    """Return orders in reversed pairs. They come from a lattice, which spreads them evenly."""
    starts, steps = rng.random(n_columns), rng.uniform(0.2, 0.8, n_columns)
    drawn = ((starts + np.arange(-(-count // 2))[:, None] * steps) % 1).argsort(axis=1)
    return np.stack([drawn, drawn[:, ::-1]], axis=1).reshape(-1, n_columns)[:count]


def _members(model: Model[Any]) -> Iterator[tuple[float, Model[Any], LinkFn]]:
    """Yield each member that has a weight, with the function from its sums to what it adds."""
    if not has_member(model, Blend):
        yield 1.0, model, model.output.transform
        return
    for weight, member in zip(model.member.weights, model.member.members.values(), strict=True):
        if weight:
            yield weight, member, partial(_added, member)


def _added(member: Model, raw: F64x2) -> F64x2:
    predictions = member.output.transform(raw)
    return floored_log(predictions) if member.target.classifies else predictions
