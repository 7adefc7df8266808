"""Quick SHAP values of a blend, as the sum of its members', and of a single smooth member.

Hard trees are exact, and smooth members are sampled. Where a link follows, each column's part is
its Shapley value in the game of the link alone, whose inputs add up the values before the link.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from weald.explain.outputs import explained_outputs
from weald.explain.shapley.coalitions import PERMUTATIONS, CoalitionExplainer
from weald.explain.shapley.computation import ShapArrays, ShapComputation
from weald.explain.shapley.first_layer import OrderSampler
from weald.models.blend import Blend, floored_log
from weald.models.model import Model, has_member
from weald.models.output import Link
from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3
from weald.runtime.streams import stream
from weald.tables.features.feature_map import Features
from weald.tables.features.generated import recipes_of
from weald.tables.points import PointCodec
from weald.tables.table import Table

LinkFn: TypeAlias = Callable[[F64x2], F64x2]

_MEMBER_ORDERS = 64  # A member is only a part of the blend, so its errors count for less.
_LINK_ROWS, _COALITION_ROWS = 256, 1024


def has_quick_shap(model: Model) -> bool:
    """Tell whether every member has a method of its own, or an affine first layer."""
    if has_member(model, Blend):
        return all(x.has_exact_shap or has_quick_shap(x) for x in model.member.members.values())
    return model.member.first_layer() is not None


def by_members(computation: ShapComputation, background: Table, seed: int) -> ShapArrays:
    """Return values that add up to the predictions, and start from the background's mean."""
    model, table, n_threads = computation.model, computation.table, computation.n_threads
    horizon, outputs = model.output.horizon, explained_outputs(model)
    later = np.empty(0, np.int64) if horizon is None else horizon.later_rows(table)
    values = np.zeros((table.n_rows, table.n_columns, model.target.n_columns))
    if len(usual := np.delete(np.arange(table.n_rows), later)):
        values[usual] = _Explainer(computation, table.take(usual), background, seed).whole(model)
    if horizon is not None and len(later):
        held = horizon.columns, horizon.references[len(horizon.references) // 2]
        explainer = _Explainer(computation, table.take(later), background, seed, held)
        values[later] = explainer.whole(replace(model, member=model.later_member))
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


@dataclass(frozen=True)
class _Explainer:
    """Explains a table's rows and the background's own, against the background.

    Most methods return both, in a list. Later rows have some columns `held` at a value.
    """

    computation: ShapComputation
    table: Table
    background: Table
    seed: int
    held: tuple[I64, F64] | None = None

    def whole(self, model: Model) -> F64x3:
        """Return the rows' values for the predictions, less any trend and any stacking."""
        output = replace(model.output, horizon=None)
        if not has_member(model, Blend):
            rows = np.arange(self.background.n_rows)
            return self._sampled(model, output.transform, rows, PERMUTATIONS, [self.table])[0]
        is_plain = output.link is Link.IDENTITY and output.offset is None
        tables, blend = [self.table, self.background][: 2 - is_plain], model.member
        pairs = zip(blend.weights, blend.members.values(), strict=True)
        each = [[w * x for x in self._added(member, tables)] for w, member in pairs if w]
        values = [np.sum(parts, axis=0) for parts in zip(*each, strict=True)]
        if is_plain:
            return np.asarray(values[0])
        start = blend.predict(model.feature_map.encode(self.background), 1)
        if (offset := output.offset) is None:
            return self._through(output.transform, start, values, 1)[0]

        # The offset is one more sum, to which only its own column adds.
        is_offset = np.arange(self.table.n_columns)[:, None] == offset.column
        own = [offset.values(x)[:, None] for x in tables]
        values = [np.dstack([v, is_offset * x[:, None]]) for v, x in zip(values, own, strict=True)]

        def link(sums: F64x2) -> F64x2:
            return output.transform(output.shifted(sums[:, :-1], sums[:, -1:]))

        return self._through(link, np.hstack([start, own[1]]), values, 1)[0]

    def _added(self, member: Model[Any], tables: list[Table]) -> list[F64x3]:
        """Return the values of what a member adds to a blend: its means or log probabilities."""
        output, rows = member.output, np.arange(self.background.n_rows)

        def link(raw: F64x2) -> F64x2:
            predictions = output.transform(raw)
            return floored_log(predictions) if member.target.classifies else predictions

        if has_member(member, Blend):  # The models of a bag divide the background among them.
            models = list(member.member.members.values())[: len(rows)]
            each = (
                self._sampled(x, link, rows[k :: len(models)], _MEMBER_ORDERS, tables)
                for k, x in enumerate(models)
            )
            return [np.sum(parts, axis=0) for parts in zip(*each, strict=True)]
        if (explainer := member.member.contributions(member.feature_map)) is None:
            return self._sampled(member, link, rows, _MEMBER_ORDERS, tables)
        if recipes_of(member.feature_map):  # TreeSHAP would take each as a single player.
            return self._by_coalition(member, link, tables)
        is_additive = output.link in (Link.IDENTITY, Link.SOFTMAX, Link.LOGISTIC)
        others, own = (
            self._features(member, self.background),
            replace(self.computation, model=member),
        )
        values = [
            own.contributions(explainer, self._features(member, x), others, slice(None))[0]
            for x in (tables if is_additive else [self.table, self.background])
        ]
        if not is_additive:
            return self._through(link, member.predict_raw(others, 1), values, len(tables))
        return [np.dstack([0 * x, x]) if output.link is Link.LOGISTIC else x for x in values]

    def _by_coalition(self, model: Model, link: LinkFn, tables: list[Table]) -> list[F64x3]:
        codec = PointCodec(model.schema.n_levels, self.table, self.background)
        others, k = codec.points(self.background), model.target.n_columns

        def predict(points: F64x2) -> F64x2:
            return link(model.predict_raw(model.feature_map.encode(codec.table(points)), 1))

        options = _MEMBER_ORDERS, False, self.seed, len(others) >= _MEMBER_ORDERS
        explainer = CoalitionExplainer(predict, model.used_columns(), others, *options)
        parts = [partial(explainer.explain, b=b) for b in range(len(others))]

        def explain(table: Table) -> F64x3:
            return replace(self.computation, table=table).sum_parts(
                partial(codec.points, table), parts, np.arange(table.n_columns), _COALITION_ROWS,
                1 / len(others), k,
            )  # fmt: skip

        return list(map(explain, tables))

    def _sampled(
        self, model: Model, link: LinkFn, rows: I64, n_orders: int, tables: list[Table]
    ) -> list[F64x3]:
        """Return these background rows' part of the values. All of them share `n_orders`."""
        layer, n_others = model.member.first_layer(), self.background.n_rows
        assert layer is not None
        sampler, n_each = OrderSampler(layer, model.feature_map, link), -(-n_orders // n_others)
        n_each = max(n_each, 2 * (n_others < _MEMBER_ORDERS))
        others = layer.inputs(self._features(model, self.background).block(slice(None)))
        orders = self._orders(sampler.n_players, n_others * n_each).reshape(n_others, n_each, -1)
        parts = [
            partial(sampler.marginals, other=others[b], order=x) for b in rows for x in orders[b]
        ]

        def explain(features: Features) -> F64x3:
            return replace(self.computation, table=features.table).sum_parts(
                lambda some: layer.inputs(features.block(some)), parts, sampler.columns,
                sampler.block_rows, 1 / (n_others * n_each), model.target.n_columns,
            )  # fmt: skip

        return [explain(self._features(model, x)) for x in tables]

    def _through(self, link: LinkFn, start: F64x2, values: list[F64x3], count: int) -> list[F64x3]:
        """Turn the first `count` tables' values of some sums into values of their link.

        `start` has the background's sums.
        """
        others, ends = values[1], link(start.copy())
        orders = self._orders(others.shape[1], 2 * len(others))

        def marginals(own: F64x3, b: int, order: I64) -> F64x3:
            sums = start[b] + (own - others[b]).take(order, axis=1).cumsum(axis=1)
            linked = link(sums.reshape(-1, sums.shape[2])).reshape(*sums.shape[:2], -1)
            gains = np.diff(linked, axis=1, prepend=np.broadcast_to(ends[b], linked[:, :1].shape))
            return np.where(
                (own == others[b]).all(axis=2)[:, :, None], 0.0, gains[:, order.argsort()]
            )

        parts = [partial(marginals, b=k // 2, order=order) for k, order in enumerate(orders)]
        return [
            replace(self.computation, table=table).sum_parts(
                own.__getitem__,
                parts,
                np.arange(own.shape[1]),
                _LINK_ROWS,
                1 / len(parts),
                ends.shape[1],
            )
            for table, own in zip([self.table, self.background][:count], values, strict=False)
        ]

    def _orders(self, n_players: int, count: int) -> Array:
        """Return random orders, of which every second is the reverse of the one before."""
        drawn = stream(self.seed).permuted(
            np.tile(np.arange(n_players), (-(-count // 2), 1)), axis=1
        )
        return np.stack([drawn, drawn[:, ::-1]], axis=1).reshape(2 * len(drawn), n_players)[:count]

    def _features(self, model: Model, table: Table) -> Features:
        features = model.feature_map.encode(table)
        return features.at(*self.held) if self.held and table is self.table else features
