"""`Output`: how a member's raw sums become means, quantiles or probabilities."""

import enum
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from weald.models.horizon import Horizon
from weald.models.offset import Offset
from weald.runtime.arrays import F64, Const, F64x2, F64x3
from weald.runtime.compiling import kernel
from weald.runtime.elementary import precise_exp
from weald.runtime.state import State, array, require
from weald.tables.table import Table
from weald.tables.targets.target import Target


class Link(enum.Enum):
    """The scale of the raw sums. The values are the names in a model file."""

    IDENTITY = "identity"
    LOG = "log"
    LOGISTIC = "logistic"
    SOFTMAX = "softmax"
    PROBABILITY = "probability"  # The sums are already probabilities.

    def invert(self, raw: F64x2) -> F64x2:
        """Turn raw sums (n_rows, n_outputs) into means, or into a probability per class."""
        if self is Link.LOGISTIC:
            probabilities = np.empty((len(raw), 2))
            _logistic(np.ascontiguousarray(raw), probabilities)
            return probabilities
        if self is Link.SOFTMAX:
            odds: F64x2 = np.exp(raw - raw.max(axis=1, keepdims=True))
            odds /= odds.sum(axis=1, keepdims=True)
            return odds
        return np.exp(raw) if self is Link.LOG else raw


@kernel
def _logistic(log_odds: Const[F64x2], probabilities: F64x2) -> None:
    """Set both classes' probabilities. Neither is found as 1 less the other, which would round."""
    for i in range(len(log_odds)):
        x = log_odds.flat[i]
        odds = precise_exp(-abs(x)) if x == x else x
        likelier = 1 / (1 + odds)
        probabilities.flat[2 * i] = odds * likelier if x > 0 else likelier
        probabilities.flat[2 * i + 1] = likelier if x > 0 else odds * likelier


class Tempering(NamedTuple):
    """Probabilities become proportional to (p + `floor`) ** `power`, which keeps their order."""

    power: float
    floor: float

    def apply(self, probabilities: F64x2, target: Target) -> F64x2:
        parts = target.split_columns((probabilities + self.floor) ** self.power)
        return np.hstack([part / part.sum(axis=1, keepdims=True) for part in parts])

    def log_probability(self, probabilities: F64x2, code: int) -> tuple[F64, F64x2]:
        """Return the log of one class's tempered probability, and its gradient."""
        raised = (probabilities + self.floor) ** self.power
        tempered = raised / raised.sum(axis=1, keepdims=True)
        residuals = (np.arange(probabilities.shape[1]) == code) - tempered
        return np.log(tempered[:, code]), self.power * residuals / (probabilities + self.floor)


UNTEMPERED = Tempering(1.0, 1e-300)


@dataclass(frozen=True, eq=False)
class Output:
    """A prediction is the inverse `link` of `factor` times a member's sums, then tempered.

    Attributes:
        target: the outputs' names, and a classifier's classes.
        factor: one over the temperature that calibrates logits, and otherwise 1.
        levels: those of a quantile model, ascending. It sums every output at each level in turn.
        tempering: the calibration of a member that gives probabilities.
        offset: a column that enters the raw sums directly. The member does not read it.
        clips: whether predictions are held to the target's bounds. A sum of trees is not, so
            that its SHAP values add up.
        horizon: how rows after the training times are predicted. They add its trend to their sums.
    """

    target: Target
    link: Link
    factor: float = 1.0
    levels: F64 | None = None
    tempering: Tempering | None = None
    offset: Offset | None = None
    clips: bool = False
    horizon: Horizon | None = None

    @classmethod
    def averaging(cls, target: Target) -> Self:
        """Return the output of a member that gives means or probabilities directly."""
        return cls(target, Link.PROBABILITY if target.classifies else Link.IDENTITY)

    @property
    def n_sums(self) -> int:
        """The number of raw sums for each row."""
        n_levels = 1 if self.levels is None else len(self.levels)
        return 1 if self.link is Link.LOGISTIC else n_levels * self.target.n_columns

    @property
    def predicted_sums(self) -> slice:
        """The sums that predictions are made of: all, or a quantile model's medians."""
        if self.levels is None:
            return slice(0, self.n_sums)
        first = int(np.searchsorted(self.levels, 0.5)) * self.target.n_outputs
        return slice(first, first + self.target.n_outputs)

    def scaled(self, sums: F64x2) -> F64x2:
        """Apply the temperature to a member's sums."""
        return sums if self.factor == 1 else self.factor * sums

    def raw(self, sums: F64x2, table: Table) -> F64x2:
        """Turn a member's sums for these rows into the model's raw sums."""
        raw = self.shifted(sums, self.offsets(table))
        if self.horizon is None or not self.horizon.has_trend:
            return raw
        return self.with_trend(raw, self.horizon.trend(table))

    def with_trend(self, raw: F64x2, trend: F64x2) -> F64x2:
        """Add a trend, which stops at the target's bounds. ONNX export traces this."""
        if self.link is not Link.IDENTITY or (support := self.target.real_support).is_real:
            return raw + trend
        low, high = (np.resize(x, raw.shape[1]) for x in (support.low, support.high))
        floored: F64x2 = np.maximum(raw + trend, np.minimum(raw, low))
        capped: F64x2 = np.minimum(floored, np.maximum(raw, high))
        return capped

    def offsets(self, table: Table) -> F64x2 | None:
        """Return the rows' offsets or exposures, (n_rows, 1), if the model has any."""
        return None if self.offset is None else self.offset.values(table)[:, None]

    def shifted(self, sums: F64x2, offsets: F64x2 | None) -> F64x2:
        """Like `raw` without any trend, given the rows' `offsets`."""
        if self.offset is None or offsets is None:
            return self.scaled(sums)
        if self.link is Link.SOFTMAX:  # It is added to the log-odds of the second of two classes.
            offsets = offsets * np.array([0.0, 1.0])
        if not self.offset.is_exposure:
            return self.scaled(sums) + offsets
        with np.errstate(divide="ignore"):
            return sums + np.log(offsets) if self.link is Link.LOG else sums * offsets

    def transform(self, raw: F64x2) -> F64x2:
        """Turn raw sums into means or medians, or a probability for each class of each output."""
        values = self.link.invert(raw if self.levels is None else raw[:, self.predicted_sums])
        if self.clips and self.target.support is not None:
            return self.target.support.clip(values)
        return values if self.tempering is None else self.tempering.apply(values, self.target)

    def quantiles(self, raw: F64x2) -> F64x3:
        """Return a quantile model's quantiles, (n_rows, n_levels, n_outputs).

        From the median outward each is at least as far out as the one before. So they never
        cross, and as the greatest of monotone functions is monotone, constraints still hold.
        """
        assert self.levels is not None
        sums = raw.reshape(len(raw), len(self.levels), self.target.n_outputs)
        median = int(np.searchsorted(self.levels, 0.5))
        lower = np.minimum.accumulate(sums[:, median::-1], axis=1)[:, :0:-1]
        return np.concatenate([lower, np.maximum.accumulate(sums[:, median:], axis=1)], axis=1)

    def to_state(self) -> State:
        return {
            "link": self.link.value,
            "factor": self.factor,
            "levels": self.levels,
            "tempering": self.tempering and self.tempering._asdict(),
            "offset": self.offset and self.offset._asdict(),
            "clips": self.clips,
            "horizon": self.horizon and self.horizon.to_state(),
        }

    @classmethod
    def from_state(cls, state: State, target: Target) -> Self:
        link, factor, levels, tempering = Link(state["link"]), float(state["factor"]), None, None
        require(link in _links_for(target), "its link does not fit its target")
        require(0 <= factor < np.inf, "its temperature is invalid")
        if state["levels"] is not None:
            levels = array(state, "levels", np.float64, (None,))
            valid = (np.diff(levels, prepend=0, append=1) > 0).all() and 0.5 in levels[1:-1]
            require(valid and not target.classifies, "its quantiles' levels are invalid")
        if state["tempering"] is not None:
            tempering = Tempering(*(float(state["tempering"][x]) for x in Tempering._fields))
            valid = 0 < tempering.power <= 10 and 1e-9 <= tempering.floor <= 10
            require(valid and link is Link.PROBABILITY, "its calibration is invalid")
        offset = None if state["offset"] is None else Offset.from_state(state["offset"])
        fits = link is not Link.PROBABILITY and len(target.codes) <= 2
        require(not offset or fits, "its offset does not fit its link")
        output = cls(target, link, factor, levels, tempering, offset, state["clips"] is True)
        if state["horizon"] is None:
            return output
        horizon = Horizon.from_state(state["horizon"], target.n_outputs, output.n_sums)
        return replace(output, horizon=horizon)


def _links_for(target: Target) -> list[Link]:
    if not target.classifies:
        return [Link.IDENTITY, Link.LOG]
    if target.classes is None:
        return [Link.PROBABILITY]
    return [Link.PROBABILITY, Link.SOFTMAX] + [Link.LOGISTIC] * (len(target.classes) == 2)
