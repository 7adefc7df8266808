"""`BoostingRound`: what a booster's callbacks see, and `Callbacks`, which calls them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from weald.runtime.state import require


@dataclass(slots=True)
class BoostingRound:
    """What each of a booster's `callbacks` gets after a round. One that returns True stops the fit.

    Attributes:
        number: that of the round, from 1.
        train: the `eval_metric`, or else the loss, on the training rows.
        validation: the same on the held-out rows, or NaN if there are none.
        learning_rate: set this to change the rate of the rounds that follow.
    """

    number: int
    train: float
    validation: float
    learning_rate: float


@dataclass
class Callbacks:
    """The user's functions, and what they asked for: a stop, and new `rates` after some rounds."""

    functions: Sequence[Callable[[BoostingRound], Any]]
    n_earlier: int  # The rounds before a warm start.
    has_stopped: bool = False
    rates: dict[int, float] = field(default_factory=dict)

    def call(self, n_rounds: int, shown: Sequence[float], rate: float) -> None:
        seen = BoostingRound(self.n_earlier + n_rounds, float(shown[0]), float(shown[1]), rate)
        answers = [function(seen) for function in self.functions]
        self.has_stopped = any(isinstance(x, bool | np.bool_) and x for x in answers)
        if (wanted := seen.learning_rate) != rate:
            is_rate = isinstance(wanted, int | float | np.floating) and 0 < wanted < np.inf
            require(is_rate, f"A callback set learning_rate to {wanted!r}; it must be above 0.")
            self.rates[n_rounds] = float(wanted)
