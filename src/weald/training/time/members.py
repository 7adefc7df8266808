"""Choose, on forward folds, a booster's rounds and a blend's weights for rows that come later.

A booster's last rounds learn what was peculiar to single days. That helps within the span of the
training times, and not beyond it.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from weald.models.blend import Blend, LaterWeights
from weald.models.hard.ensemble import TreeEnsemble
from weald.models.hard.member import HardTrees
from weald.models.model import Model, has_member

_FRACTIONS = np.array([1.0, 0.4, 0.16, 0.06])  # Of a booster's rounds.
_CAUTION = 0.02  # The relative gain in loss that each further cut must earn.
_SHARPNESS = 3.0  # A member's weight goes as its loss to the minus this power.


class LaterMembers(NamedTuple):
    """For later rows: the fraction of its rounds that a booster keeps, and any blend's weights."""

    fraction: float = 1.0
    weights: tuple[float, ...] = ()

    @classmethod
    def choose(cls, model: Model[Any], loss: Callable[["LaterMembers"], float]) -> "LaterMembers":
        """Choose for a booster or a blend. `loss` scores a choice on the forward folds."""
        members = list(model.member.members.values()) if has_member(model, Blend) else []
        total = sum(model.member.weights) if members else 0.0

        def alone(chosen: Any) -> tuple[float, ...]:
            return tuple((total * np.array(chosen) / max(sum(chosen), 1)).tolist())

        losses = [loss(cls(x, alone(list(map(_is_booster, members))))) for x in _FRACTIONS]
        fraction = _FRACTIONS[(np.log(losses) + _CAUTION * np.arange(len(losses))).argmin()]
        each = np.array([loss(cls(fraction, alone(x))) for x in np.eye(len(members))])
        return cls(fraction, alone((each / each.min(initial=np.inf)) ** -_SHARPNESS))

    def everywhere(self, model: Model[Any]) -> Model[Any]:
        """Return the model that predicts all rows as later ones, without any stacking."""
        model = self._cut(model, TreeEnsemble.first)
        if not (self.weights and has_member(model, Blend)):
            return model
        pairs = zip(model.member.members.items(), self.weights, strict=True)
        members, weights = zip(*(pair for pair in pairs if pair[1]), strict=True)
        return replace(model, member=Blend(dict(members), weights, model.target.classifies))

    def after(self, model: Model[Any], column: int, end: float) -> Model[Any]:
        """Return the model that follows this choice for times after `end`."""
        model = self._cut(model, lambda trees, n: trees.only_up_to(n, column, end))
        if not self.weights:
            return model
        later = LaterWeights(column, end, self.weights)
        return replace(model, member=replace(model.member, later=later))

    def _cut(
        self, model: Model[Any], cut: Callable[[TreeEnsemble, int], TreeEnsemble]
    ) -> Model[Any]:
        """Apply `cut` to each booster's trees, with the number of them to keep."""
        if has_member(model, Blend):
            members = {name: self._cut(x, cut) for name, x in model.member.members.items()}
            return replace(model, member=replace(model.member, members=members))
        if self.fraction == 1 or not _is_booster(model):
            return model
        trees, n_sums = model.member.trees, model.output.n_sums
        n_trees = math.ceil(self.fraction * len(trees) / n_sums) * n_sums
        return replace(model, member=HardTrees(cut(trees, n_trees)))


def _is_booster(model: Model[Any]) -> bool:
    return has_member(model, HardTrees) and not model.member.trees.averaged
