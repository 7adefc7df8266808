"""`Model`: all that a fitted estimator needs in order to predict."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, Self, TypeGuard

import numpy as np
from typing_extensions import TypeVar

from weald.models.member import MEMBERS, Member
from weald.models.noise.base import Noise
from weald.models.output import Output
from weald.models.spread import Spread
from weald.runtime.arrays import F64, F64x2, Mask
from weald.runtime.registry import tagged_state
from weald.runtime.state import State, require
from weald.tables.examples import Examples
from weald.tables.features.feature_map import FeatureMap, Features
from weald.tables.few_rows import FewRowsReader
from weald.tables.schema import Schema
from weald.tables.summary.sample import BACKGROUND_ROWS
from weald.tables.summary.training_summary import TrainingSummary
from weald.tables.table import Table
from weald.tables.targets.target import Target
from weald.tables.unseen import read_new_rows

M = TypeVar("M", bound=Member, default=Member, covariant=True)

K = TypeVar("K", bound=Member)

_MEAN_ROWS = 20_000
_LINEAR_REACH = 4.0


@dataclass(frozen=True, eq=False)
class Model(Generic[M]):
    """A fitted model, as the stages that a row goes through.

    Attributes:
        schema: reads the user's columns as numbers.
        feature_map: adds derived features.
        member: computes raw sums from the features.
        output: turns the sums into predictions.
        noise: gives a regressor's distribution around its predictions, if that is known.
        summary: says where the training rows lie.
        fidelity: how well it matches the model that it was distilled from.
    """

    schema: Schema
    feature_map: FeatureMap
    member: M
    output: Output
    noise: Noise[Any] | None = None
    summary: TrainingSummary | None = None
    fidelity: float | None = None

    @property
    def target(self) -> Target:
        return self.output.target

    @property
    def n_training_rows(self) -> int:
        assert self.summary is not None
        return self.summary.sample.n_rows

    @property
    def has_exact_shap(self) -> bool:
        """Whether its member computes SHAP values, and so needs no background rows."""
        return self.member.contributions(self.feature_map) is not None

    def read(self, X: Any) -> Features:
        """Read rows that the user wants predictions for, and warn of values unlike training's."""
        block = self._few_rows.read(X)
        return self.feature_map.encode(
            read_new_rows(self.schema, X) if block is None else Table(block)
        )

    def raw(self, X: Any, n_jobs: int | None) -> F64x2:
        """Like `predict_raw`, for the user's own table."""
        if self._reads_only_columns and (block := self._few_rows.read(X)) is not None:
            return self.output.scaled(self.member.predict_block(block))
        return self.predict_raw(self.read(X), n_jobs)

    def sums(self, features: Features, n_jobs: int | None) -> F64x2:
        """Return the member's sums or, for rows after the training times, the later member's."""
        horizon = self.output.horizon
        if horizon is None or not len(later := horizon.later_rows(features.table)):
            return self.member.predict(features, n_jobs)
        sums = np.empty((features.n_rows, self.output.n_sums))
        references = horizon.columns, horizon.references
        sums[later] = self.later_member.predict_at(features.take(later), *references, n_jobs)
        if len(others := np.delete(np.arange(len(sums)), later)):
            sums[others] = self.member.predict(features.take(others), n_jobs)
        return sums

    @cached_property
    def later_member(self) -> M:
        horizon = self.output.horizon
        return self.member.for_later(horizon.fraction, horizon.weights) if horizon else self.member

    def predict_raw(self, features: Features, n_jobs: int | None) -> F64x2:
        """Return the raw sums, (n_rows, n_sums), on the scale of the link."""
        return self.output.raw(self.sums(features, n_jobs), features.table)

    def predict(self, table: Table, n_jobs: int | None) -> F64x2:
        """Return means, medians or probabilities, for a table that the schema has read."""
        return self.output.transform(self.predict_raw(self.feature_map.encode(table), n_jobs))

    def spread(self, features: Features) -> Spread:
        """Return the predictions and, for a regressor, what hints at their error."""
        if self.target.classifies:
            return Spread.of(self.output.transform(self.predict_raw(features, 1)))
        output = self.output
        spread = self.member.spread(features).through(output, features.table)
        if output.horizon and len(rows := output.horizon.later_rows(features.table)):
            spread.mean[rows] = output.transform(self.predict_raw(features.take(rows), 1))
        return spread

    def importances(self) -> F64:
        """Return each column's fraction of what the member gains from all; all 0 if nothing."""
        gains = self.member.importances(self.feature_map)
        return gains / float(gains.sum() or 1.0)

    def used_columns(self) -> Mask:
        """Mark the columns that can change a prediction."""
        used = self.member.used_columns(self.feature_map).copy()
        if (offset := self.output.offset) is not None:
            used[offset.column] = True
        if (horizon := self.output.horizon) is not None:
            used[[j for j in (horizon.column, horizon.series) if j is not None]] = True
        return used

    def with_summary(self, train: Examples, max_columns: int = 256) -> Self:
        n_background = 0 if self.has_exact_shap else BACKGROUND_ROWS
        open_ended = [self.output.offset.column] if self.output.offset else []
        summary = TrainingSummary.learn(
            self.schema, train, self.importances, n_background, open_ended, max_columns
        )
        if self.target.has_atoms:  # There a wider distribution also has a greater mean.
            summary = replace(summary, linear_reach=_LINEAR_REACH)
        return replace(self, summary=summary)

    def with_base_shift(self, train: Examples, n_jobs: int | None) -> Self:
        """Measure the `RowSample.base_shift`, so that SHAP's base is the mean prediction."""
        assert self.summary is not None
        sample, rows = (
            self.summary.sample,
            train.take(np.arange(0, len(train), len(train) // _MEAN_ROWS + 1)),
        )
        own, others = (self.predict(x, n_jobs) for x in (rows.table, Table(sample.background)))
        shift = np.average(own - others.mean(axis=0), axis=0, weights=rows.relative_weights())
        sample = replace(sample, base_shift=np.nan_to_num(shift))
        return replace(self, summary=replace(self.summary, sample=sample))

    def with_output(self, **changes: Any) -> Self:
        return replace(self, output=replace(self.output, **changes))

    def core_state(self) -> State:
        """Return the state of the stages from columns to predictions, as a blend stores them."""
        return {
            "feature_map": self.feature_map.to_state(),
            "member": tagged_state(self.member),
            "output": self.output.to_state(),
        }

    @staticmethod
    def from_core_state(state: State, schema: Schema, target: Target) -> "Model":
        feature_map = FeatureMap.from_state(state["feature_map"], schema.n_levels)
        output, kind = Output.from_state(state["output"], target), MEMBERS.class_of(state["member"])
        require(
            not output.offset or output.offset.column < schema.n_columns, "its offset has no column"
        )
        horizon = output.horizon
        require(not horizon or horizon.fits(schema.n_levels), "its time has no column")
        member = kind.from_state(state["member"], schema, feature_map, output)
        return Model(schema, feature_map, member, output)

    @cached_property
    def _few_rows(self) -> FewRowsReader:
        return FewRowsReader(self.schema)

    @cached_property
    def _reads_only_columns(self) -> bool:
        """Whether the raw sums are the member's sums for the columns as they are."""
        return not (self.feature_map.transforms or self.output.offset or self.output.horizon)


def has_member(model: Model, kind: type[K]) -> TypeGuard[Model[K]]:
    """Tell whether a model is of the one kind that a view of it, such as a drawing, can show."""
    return isinstance(model.member, kind)
