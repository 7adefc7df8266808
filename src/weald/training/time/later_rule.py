"""Choose, on forward folds, how a member predicts rows that are later than all of training.

A booster's last rounds, and any tree's last splits in time, learn what was peculiar to a few days.
That helps within the span of the training times, and not beyond it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from weald.models.blend import Blend
from weald.models.hard.member import HardTrees
from weald.models.model import Model, has_member
from weald.runtime.arrays import F64
from weald.tables.features.calendar import DAY

_WINDOWS = 0.0, 91 * DAY, 365 * DAY
_FRACTIONS = 1.0, 0.4, 0.16, 0.06, 0.025
_N_REFERENCES = 5
_CAUTION = 0.01  # The relative gain in loss that each further step along those must earn.
_SHARPNESS = 3.0  # A member's weight goes as its loss to the minus this power.


class LaterRule(NamedTuple):
    """How later rows are predicted.

    Attributes:
        window: the last seconds of training, over whose times the sums are averaged.
        fraction: that of a booster's rounds which count.
        weights: those of a blend's members.
    """

    window: float = 0.0
    fraction: float = 1.0
    weights: tuple[float, ...] = ()

    def levels(self, times: F64, end: float) -> F64:
        """Return the quantiles of these times that stand for the window."""
        middles = (np.arange(_N_REFERENCES) + 0.5) / _N_REFERENCES
        return np.unique(1 - np.mean(times[np.isfinite(times)] > end - self.window) * middles)

    @classmethod
    def choose(
        cls, model: Model[Any], loss: Callable[[Self], float], may_average: bool, may_stop: bool
    ) -> Self:
        """Choose one part after another. `loss` scores a rule on the forward folds."""
        members = list(model.member.members.values()) if has_member(model, Blend) else []
        total = sum(model.member.weights) if members else 0.0

        def scaled(weights: Any) -> tuple[float, ...]:
            return tuple((total * np.array(weights) / (sum(weights) or 1)).tolist())

        def best(rules: Sequence[Self]) -> Self:
            losses = np.log(list(map(loss, rules))) + _CAUTION * np.arange(len(rules))
            return rules[int(losses.argmin())]

        rule = cls(weights=scaled(list(map(_is_booster, members))))
        if may_average:
            rule = best([rule._replace(window=x) for x in _WINDOWS])
        if may_stop:
            rule = best([rule._replace(fraction=x) for x in _FRACTIONS])
        each = np.array([loss(rule._replace(weights=scaled(x))) for x in np.eye(len(members))])
        return rule._replace(weights=scaled((each / each.min(initial=np.inf)) ** -_SHARPNESS))


def _is_booster(model: Model[Any]) -> bool:
    return has_member(model, HardTrees) and not model.member.trees.averaged
