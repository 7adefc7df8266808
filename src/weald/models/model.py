"""`Model`: everything that a fitted estimator needs in order to answer."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from weald.models.links import Link
from weald.models.noise import ConstantNoise, LeafNoise, Noise
from weald.models.predictor import Predictor
from weald.models.routing import SoftPredictor
from weald.models.soft import SoftEnsemble
from weald.models.soft_noise import SoftNoise
from weald.models.tempering import Tempering
from weald.models.trees import TreeEnsemble
from weald.runtime.arrays import F64, I64, F64x2
from weald.runtime.state import State, array, require
from weald.tables.encoding import Encoder, Features
from weald.tables.footprint import Footprint
from weald.tables.schema import Schema
from weald.tables.table import Table
from weald.tables.targets import Target

_FEW_ROWS = 64
_NOISE_KINDS: dict[str, Any] = {"constant": ConstantNoise, "leaves": LeafNoise, "soft": SoftNoise}


@dataclass(frozen=True, eq=False)
class Model:
    """The answer for a row is `link.invert` of the members' sums, weighted.

    Attributes:
        noise: how a regressor's targets scatter about its answers, if that is known.
        tempering: a last correction to a classifier's probabilities.
        footprint: where the training rows lie.
    """

    schema: Schema
    target: Target
    encoder: Encoder
    members: tuple[TreeEnsemble | SoftEnsemble, ...]
    weights: tuple[float, ...]
    link: Link
    noise: Noise | None = None
    tempering: Tempering | None = None
    footprint: Footprint | None = None

    @cached_property
    def predictors(self) -> tuple[Predictor | SoftPredictor, ...]:
        return tuple(
            Predictor(x) if isinstance(x, TreeEnsemble) else SoftPredictor(x) for x in self.members
        )

    @property
    def predictor(self) -> Predictor:
        """The predictor of a model whose only member is of hard trees."""
        predictor, *others = self.predictors
        if others or not isinstance(predictor, Predictor):
            raise TypeError("This needs a model of hard trees: a tree, a forest or a booster.")
        return predictor

    @property
    def soft_predictor(self) -> SoftPredictor:
        predictor, *others = self.predictors
        if others or not isinstance(predictor, SoftPredictor):
            raise TypeError("This needs a soft tree or a soft forest.")
        return predictor

    @property
    def trees(self) -> TreeEnsemble:
        return self.predictor.trees

    @property
    def soft(self) -> SoftEnsemble:
        return self.soft_predictor.soft

    def with_footprint(self, table: Table) -> Self:
        return replace(self, footprint=Footprint.learn(self.schema, table, self.importances))

    def read(self, X: Any) -> Features:
        return self.encoder.encode(self.schema.read(X))

    def raw(self, X: Any, n_jobs: int | None) -> F64x2:
        """Return the weighted sum of the members for the user's table, (n_rows, n_outputs)."""
        if not self._is_small_matrix(X):
            return self.sum(self.read(X), n_jobs)
        block = np.ascontiguousarray(X, np.float64)
        return self._weigh([predictor.predict_block(block) for predictor in self.predictors])

    def sum(self, features: Features, n_jobs: int | None) -> F64x2:
        """Like `raw`, for a table that is already read."""
        return self._weigh([predictor.predict(features, n_jobs) for predictor in self.predictors])

    def finish(self, raw: F64x2) -> F64x2:
        """Turn raw sums into means, or into a probability for each class of each output."""
        answers = self.link.invert(raw)
        return answers if self.tempering is None else self.tempering.apply(answers, self.target)

    def of_tree(self, t: int, columns: I64) -> Self:
        """Return the uncalibrated model of one tree of a forest, for a table of these columns."""
        trees, noise = self.trees, None
        if isinstance(self.noise, LeafNoise):
            noise = self.noise.of_nodes(trees.nodes_of(t))
        model = replace(self, members=(trees.tree(t),), noise=noise, tempering=None)
        if len(columns) == self.schema.n_columns:
            return model
        features = np.flatnonzero(np.isin(self.encoder.column_of_feature, columns))
        schema, encoder = self.schema.take(columns), self.encoder.take(columns)
        members = (model.trees.on_features(features),)
        return replace(model, schema=schema, encoder=encoder, members=members, footprint=None)

    def _weigh(self, parts: list[F64x2]) -> F64x2:
        if self.weights == (1.0,):
            return parts[0]
        total: F64x2 = np.sum([w * part for w, part in zip(self.weights, parts, strict=True)], 0)
        return total

    def _is_small_matrix(self, X: Any) -> bool:
        """Whether X needs no translation, and is so short that looking for any would dominate."""
        return (
            type(X) is np.ndarray
            and X.dtype.kind == "f"
            and X.shape[1:] == self.schema.kinds.shape
            and len(X) < _FEW_ROWS
            and self.schema.plain
        )

    def importances(self) -> F64:
        """Return each column's share of what the members gain from all; all 0 if nothing."""
        gains = np.zeros(self.schema.n_columns)
        for weight, member in zip(self.weights, self.members, strict=True):
            if isinstance(member, SoftEnsemble):
                gains += weight * member.sensitivity
            else:
                gains += weight * np.bincount(self.encoder.column_of_feature, member.gains())
        return gains / float(gains.sum() or 1.0)

    def to_state(self) -> State:
        return {
            "schema": self.schema.to_state(),
            "target": self.target.to_state(),
            "encoder": self.encoder.to_state(),
            "members": [member.to_state() for member in self.members],
            "weights": np.array(self.weights),
            "link": self.link.value,
            "noise": self.noise and self.noise.to_state(),
            "tempering": self.tempering and self.tempering._asdict(),
            "footprint": self.footprint and self.footprint.to_state(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        schema, target = Schema.from_state(state["schema"]), Target.from_state(state["target"])
        encoder, link = Encoder.from_state(state["encoder"], schema.n_levels), Link(state["link"])
        members = tuple(_read_member(x, encoder, target, link) for x in state["members"])
        weights = array(state, "weights", np.float64, (len(members),))
        require(
            members and ((weights >= 0) & (weights < np.inf)).all(), "a member's weight is invalid"
        )
        noise, tempering, footprint = state["noise"], state["tempering"], state["footprint"]
        if tempering is not None:
            require(link is Link.SHARES, "its calibration does not fit its link")
            tempering = Tempering.from_state(tempering)
        if footprint is not None:
            footprint = Footprint.from_state(footprint, schema)
        model = cls(
            schema,
            target,
            encoder,
            members,
            tuple(weights.tolist()),
            link,
            None,
            tempering,
            footprint,
        )
        if noise is None:
            return model
        require(noise["kind"] in _NOISE_KINDS, "its noise is of an unknown kind")
        require(not target.classifies, "a classifier has a regressor's noise")
        return replace(model, noise=_NOISE_KINDS[noise["kind"]].from_state(noise, model))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the state, without the predictors' caches."""
        return Model.from_state, (self.to_state(),)


def _read_member(
    state: State, encoder: Encoder, target: Target, link: Link
) -> TreeEnsemble | SoftEnsemble:
    n_outputs = _count_outputs(target, link)
    require(state["kind"] in ("trees", "soft"), "it has unknown members")
    if state["kind"] == "soft":
        fits = link in (Link.IDENTITY, Link.SHARES) and not target.heads
        require(fits, "its soft trees do not fit its link")
        return SoftEnsemble.from_state(state, encoder, target)
    trees = TreeEnsemble.from_state(state, encoder.feature_levels, n_outputs)
    if link is Link.SHARES:
        require((trees.value >= 0).all() and not trees.baseline.any(), "a share is invalid")
    return trees


def _count_outputs(target: Target, link: Link) -> int:
    if link is Link.SHARES and target.classifies:
        return target.n_columns
    if target.classes is None:
        require(
            not target.classifies and link in (Link.IDENTITY, Link.LOG),
            "a regressor has a classifier's link",
        )
        return target.n_outputs
    binary = len(target.classes) == 2
    require(
        link is (Link.LOGISTIC if binary else Link.SOFTMAX), "the link does not fit the classes"
    )
    return 1 if binary else len(target.classes)
