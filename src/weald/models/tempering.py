"""The calibration of a classifier whose members give probabilities."""

from typing import NamedTuple

import numpy as np

from weald.runtime.arrays import F64, F64x2
from weald.runtime.state import State, require
from weald.tables.targets import Target


class Tempering(NamedTuple):
    """Probabilities become proportional to (p + `floor`) ** `power`, which keeps their order."""

    power: float
    floor: float

    def apply(self, shares: F64x2, target: Target) -> F64x2:
        parts = target.split_columns((shares + self.floor) ** self.power)
        return np.hstack([part / part.sum(axis=1, keepdims=True) for part in parts])

    def log_probability(self, shares: F64x2, code: int) -> tuple[F64, F64x2]:
        """Return one class's of one output, and its derivatives by the shares."""
        raised = (shares + self.floor) ** self.power
        tempered = raised / raised.sum(axis=1, keepdims=True)
        pulls = (np.arange(shares.shape[1]) == code) - tempered
        return np.log(tempered[:, code]), self.power * pulls / (shares + self.floor)

    @classmethod
    def from_state(cls, state: State) -> "Tempering":
        power, floor = float(state["power"]), float(state["floor"])
        require(0 < power <= 10 and 1e-9 <= floor <= 10, "its calibration is invalid")
        return cls(power, floor)


UNTEMPERED = Tempering(1.0, 1e-300)
