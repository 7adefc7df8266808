"""Goals that hold with a probability: `at_least`, `at_most`, `between` and `in_class`."""

import math
from dataclasses import dataclass
from typing import Any

from weald.estimators.parameters.domains import FINITE, FRACTION
from weald.runtime.state import require

PROBABILITY = 0.9


@dataclass(frozen=True)
class Range:
    """The goal that an output lies from `low` to `high`, with at least this probability."""

    low: float
    high: float
    probability: float

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"at least {self.low:g}"
        if self.low == -math.inf:
            return f"at most {self.high:g}"
        return f"between {self.low:g} and {self.high:g}"


@dataclass(frozen=True)
class Label:
    """The goal that a classifier's output is this class, with at least this probability."""

    label: Any
    probability: float


def at_least(low: float, probability: float = PROBABILITY) -> Range:
    """Return the goal, for `inverse_design`, that an output is >= `low` with this probability."""
    FINITE.check(low=low)
    return Range(float(low), math.inf, _probability(probability))


def at_most(high: float, probability: float = PROBABILITY) -> Range:
    """Return the goal, for `inverse_design`, that an output is <= `high` with this probability."""
    FINITE.check(high=high)
    return Range(-math.inf, float(high), _probability(probability))


def between(low: float, high: float, probability: float = PROBABILITY) -> Range:
    """Return the goal, for `inverse_design`, that an output is in a range with this probability."""
    FINITE.check(low=low, high=high)
    require(low < high, f"The lower end, {low:g}, must be below the upper, {high:g}.")
    return Range(float(low), float(high), _probability(probability))


def in_class(label: Any, probability: float = PROBABILITY) -> Label:
    """Return the goal, for `inverse_design`, that a class has at least this probability."""
    return Label(label, _probability(probability))


def _probability(value: Any) -> float:
    FRACTION.check(probability=value)
    return float(value)
