"""`Model`: everything that a fitted estimator needs in order to answer."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.predictor import Predictor
from weald.models.links import Link
from weald.models.noise.error_features import weighted_mean
from weald.models.noise.leaves import LeafNoise, Noise
from weald.models.noise.residuals import ResidualNoise
from weald.models.soft.ensemble import SoftEnsemble
from weald.models.soft.predictor import SoftPredictor
from weald.models.tempering import Tempering
from weald.runtime.arrays import F64, I64, F64x2, F64x3
from weald.runtime.threads import blocks, count_threads, parallel_map
from weald.tables.examples import Examples
from weald.tables.features.feature_map import FeatureMap, Features
from weald.tables.schema import Schema
from weald.tables.summary.sample import BACKGROUND_ROWS
from weald.tables.summary.training_summary import TrainingSummary
from weald.tables.table import Table
from weald.tables.targets import Target
from weald.tables.unseen import read_new_rows, warn_of_names

Member: TypeAlias = "TreeEnsemble | SoftEnsemble | Model"

_FEW_ROWS = 64
_BLOCK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Model:
    """The answer for a row is `link.invert` of the members' sums, weighted.

    A model has one ensemble for its member, or else is a blend: then its members are models of
    the same table, each with an encoder of its own, and it sums their means or log probabilities.

    Attributes:
        noise: how a regressor's targets scatter about its answers, if that is known.
        tempering: a last correction to a classifier's probabilities.
        footprint: where the training rows lie.
        levels: those of a quantile booster, ascending. It sums every output at each in turn.
        fidelity: how well it matches the model that it was distilled from.
    """

    schema: Schema
    target: Target
    feature_map: FeatureMap
    members: tuple[Member, ...]
    weights: tuple[float, ...]
    link: Link
    noise: Noise | None = None
    tempering: Tempering | None = None
    summary: TrainingSummary | None = None
    levels: F64 | None = None
    fidelity: float | None = None

    @cached_property
    def parts(self) -> tuple["Model", ...]:
        """A blend's members. Any other model has none."""
        return tuple(member for member in self.members if isinstance(member, Model))

    @cached_property
    def _predictor(self) -> Predictor | SoftPredictor | None:
        member = self.members[0]
        if isinstance(member, TreeEnsemble):
            return Predictor(member)
        return SoftPredictor(member) if isinstance(member, SoftEnsemble) else None

    @cached_property
    def _limits(self) -> tuple[F64x2, F64x2]:
        return self.schema.limits[:1], self.schema.limits[1:]

    @property
    def is_hard(self) -> bool:
        """Whether its only member is of hard trees."""
        return isinstance(self.members[0], TreeEnsemble)

    @property
    def is_axis_parallel(self) -> bool:
        """Whether it is hard, and each of its splits is on one column. Then TreeSHAP applies."""
        return self.is_hard and not self.trees.is_oblique

    @property
    def predictor(self) -> Predictor:
        """The predictor of a model whose only member is of hard trees."""
        if not isinstance(self._predictor, Predictor):
            raise TypeError("This needs a model of hard trees: a tree, a forest or a booster.")
        return self._predictor

    @property
    def soft_predictor(self) -> SoftPredictor:
        if not isinstance(self._predictor, SoftPredictor):
            raise TypeError("This needs a soft tree or a soft forest.")
        return self._predictor

    @property
    def trees(self) -> TreeEnsemble:
        return self.predictor.trees

    @property
    def soft(self) -> SoftEnsemble:
        return self.soft_predictor.soft

    @property
    def n_training_rows(self) -> int:
        """The number of rows that it was fitted on, which its footprint knows."""
        assert self.summary is not None
        return self.summary.sample.n_rows

    def with_summary(self, train: Examples) -> Self:
        n_background = 0 if self.is_axis_parallel else BACKGROUND_ROWS
        summary = TrainingSummary.learn(self.schema, train, self.importances, n_background)
        return replace(self, summary=summary)

    def read(self, X: Any) -> Features:
        """Read rows that the user wants answers for, and warn of values unlike training's."""
        return self.feature_map.encode(read_new_rows(self.schema, X))

    def raw(self, X: Any, n_jobs: int | None) -> F64x2:
        """Return the weighted sum of the members for the user's table, (n_rows, n_outputs)."""
        if self._predictor is None or not self._is_small_matrix(X):
            return self.sum(self.read(X), n_jobs)
        block, (low, high) = np.ascontiguousarray(X, np.float64), self._limits
        if 1 in (block < low).tobytes() or 1 in (block > high).tobytes():  # Quicker than `any`.
            read_new_rows(self.schema, block)
        elif self.schema.names is not None:
            warn_of_names(self.schema, None)
        return self._weigh(self._predictor.predict_block(block))

    def sum(self, features: Features, n_jobs: int | None) -> F64x2:
        """Like `raw`, for a table that is already read. A blend's noise moves its mean."""
        if self._predictor is not None:
            return self._weigh(self._predictor.predict(features, n_jobs))
        if isinstance(noise := self.noise, ResidualNoise):
            n_threads = count_threads(n_jobs)
            size = np.clip(-(-features.n_rows // n_threads), 256, _BLOCK_ROWS)
            size = max(int(size) // self.target.n_outputs**2, 1)
            some = [features.take(np.r_[rows]) for rows in blocks(features.n_rows, size)]
            means = parallel_map(lambda x: noise.mean(self, x), some or [features], n_threads)
            return np.concatenate(means)
        return self.blend([part.answer(features.table, n_jobs) for part in self.parts])

    def blend(self, answers: list[F64x2]) -> F64x2:
        """Return the weighted sum of a blend's members' answers, before any noise."""
        if not self.target.classifies:
            return weighted_mean(answers, self.weights)
        return np.asarray(
            sum(w * log_shares(p) for w, p in zip(self.weights, answers, strict=True))
        )

    def finish(self, raw: F64x2) -> F64x2:
        """Turn raw sums into means or medians, or a probability for each class of each output."""
        answers = self.link.invert(raw)
        if self.levels is not None:
            return self._by_level(answers)[:, np.searchsorted(self.levels, 0.5)]
        return answers if self.tempering is None else self.tempering.apply(answers, self.target)

    def answer(self, table: Table, n_jobs: int | None) -> F64x2:
        """Return what `finish` does, for a table that the schema has read."""
        return self.finish(self.sum(self.feature_map.encode(table), n_jobs))

    def quantiles(self, raw: F64x2) -> F64x3:
        """Return a quantile booster's, (n_rows, n_levels, n_outputs).

        From the median outward each is at least as far out as the one before. So they never
        cross, and as the greatest of monotone functions is monotone, constraints still hold.
        """
        assert self.levels is not None
        sums, median = self._by_level(raw), int(np.searchsorted(self.levels, 0.5))
        lower = np.minimum.accumulate(sums[:, median::-1], axis=1)[:, :0:-1]
        return np.concatenate([lower, np.maximum.accumulate(sums[:, median:], axis=1)], axis=1)

    def of_tree(self, t: int, columns: I64) -> Self:
        """Return the uncalibrated model of one tree of a forest, for a table of these columns."""
        trees, noise = self.trees, None
        if isinstance(self.noise, LeafNoise):
            noise = self.noise.of_nodes(trees.nodes_of(t))
        model = replace(self, members=(trees.tree(t),), noise=noise, tempering=None)
        if len(columns) == self.schema.n_columns:
            return model
        features = np.flatnonzero(np.isin(self.feature_map.column_of_feature, columns))
        schema, feature_map = self.schema.take(columns), self.feature_map.take(columns)
        members = (model.trees.on_features(features),)
        return replace(model, schema=schema, feature_map=feature_map, members=members, summary=None)

    def importances(self) -> F64:
        """Return each column's share of what the members gain from all; all 0 if nothing."""
        gains = np.zeros(self.schema.n_columns)
        for weight, member in zip(self.weights, self.members, strict=True):
            if isinstance(member, TreeEnsemble):
                gains += weight * np.bincount(self.feature_map.column_of_feature, member.gains())
            elif isinstance(member, SoftEnsemble):
                gains += weight * member.sensitivity
            else:
                gains += weight * member.importances()
        return gains / float(gains.sum() or 1.0)

    def _weigh(self, sums: F64x2) -> F64x2:
        return sums if self.weights == (1.0,) else self.weights[0] * sums

    def _by_level(self, sums: F64x2) -> F64x3:
        return sums.reshape(
            len(sums), sums.shape[1] // self.target.n_outputs, self.target.n_outputs
        )

    def _is_small_matrix(self, X: Any) -> bool:
        """Whether X needs no translation, and is so short that looking for any would dominate."""
        return (
            type(X) is np.ndarray
            and X.dtype.kind == "f"
            and X.shape[1:] == self.schema.kinds.shape
            and len(X) < _FEW_ROWS
            and self.schema.all_numeric
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the state, without the predictors' caches."""
        from weald.models.storing import model_from_state, model_to_state  # It imports this.

        return model_from_state, (model_to_state(self),)


def log_shares(probabilities: F64x2) -> F64x2:
    """Return what a member adds to a blend of classifiers, before its weight."""
    logs: F64x2 = np.log(np.maximum(probabilities, 1e-12))
    return logs
