"""`Support`: the values that each output of a regressor can take."""

import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from weald.runtime.arrays import F64, Array, Mask
from weald.runtime.state import State, array, require

_NAMED = {"real": (-np.inf, np.inf, False), "count": (0.0, np.inf, True)}
FORMS = "'auto', 'real', 'count', (low, high), (low, high, 1) for whole numbers"


class Support(NamedTuple):
    """Each output's bounds, and whether it takes only whole numbers. The arrays are (d,).

    Attributes:
        is_declared: whether the user gave it. An inferred one widens when new rows need that.
    """

    low: F64
    high: F64
    is_integer: Mask
    is_declared: Mask

    @classmethod
    def of(cls, outputs: Sequence[tuple[float, float, bool, bool]]) -> Self:
        """Join the fields of each output."""
        low, high, is_integer, is_declared = np.array(outputs, np.float64).T.copy()
        return cls(low, high, is_integer > 0, is_declared > 0)

    @classmethod
    def real(cls, n_outputs: int) -> Self:
        return cls.of([(*_NAMED["real"], False)] * n_outputs)

    @property
    def is_real(self) -> bool:
        """Whether every output can be any number."""
        return bool(np.isinf([self.low, self.high]).all() and not self.is_integer.any())

    def take(self, outputs: Any) -> Self:
        return type(self)(*(field[outputs] for field in self))

    def clip(self, values: Array) -> Array:
        """Move values, whose last axis is of outputs, inside the bounds."""
        clipped: Array = np.minimum(np.maximum(values, self.low), self.high)
        return clipped

    def nearest(self, values: Array) -> Array:
        """Like `clip`, and also round the outputs that are whole. A half goes down."""
        return self.clip(np.where(self.is_integer, np.ceil(values - 0.5) + 0.0, values))

    def is_at_bound(self, values: Array) -> Array:
        return np.asarray((values <= self.low) | (values >= self.high))

    def excludes(self, low: Array, high: Array) -> Array:
        """Mark the intervals, whose last axis is of outputs, that hold no possible value."""
        low, high = np.maximum(low, self.low), np.minimum(high, self.high)
        return np.asarray(np.where(self.is_integer, np.ceil(low), low) > high)

    def as_parameter(self, k: int) -> Any:
        """Return output k's support as the `support` parameter would state it."""
        own = float(self.low[k]), float(self.high[k]), bool(self.is_integer[k])
        name = next((name for name, named in _NAMED.items() if named == own), None)
        return name or (*own[:2], *[1] * own[2])

    def in_words(self, k: int) -> str:
        """Describe output k's values, as in "a number from 0 to 100"."""
        noun, low, high = (
            "a " + "whole " * bool(self.is_integer[k]) + "number",
            self.low[k],
            self.high[k],
        )
        if np.isfinite(low) and np.isfinite(high):
            return f"{noun} from {low:.15g} to {high:.15g}"
        if np.isfinite(low):
            return f"{noun} of at least {low:.15g}"
        return f"{noun} of at most {high:.15g}" if np.isfinite(high) else noun

    @classmethod
    def from_state(cls, state: State, n_outputs: int) -> Self:
        low, high = (array(state, x, np.float64, (n_outputs,)) for x in cls._fields[:2])
        flags = (
            array(state, x, np.bool_, (n_outputs,)).view(np.uint8) > 0 for x in cls._fields[2:]
        )
        support = cls(low, high, *flags)
        ends = np.array([low, high])[:, support.is_integer]
        require((low < high).all() and (ends == ends.round()).all(), "its support is invalid")
        return support


def parse_support(given: Any) -> tuple[float, float, bool] | None:
    """Return (low, high, is_integer) for one output's declared support; None if it is not one."""
    if isinstance(given, str):
        return _NAMED.get(given)
    if not isinstance(given, Sequence | np.ndarray) or np.ndim(np.array(given, object)) != 1:
        return None
    if len(given) not in (2, 3) or list(given[2:]) not in ([], [1]):
        return None
    low, high = -np.inf if given[0] is None else given[0], np.inf if given[1] is None else given[1]
    if not (isinstance(low, numbers.Real) and isinstance(high, numbers.Real)):
        return None
    ends = np.array([low, high], np.float64)
    is_valid = ends[0] < ends[1] and (len(given) == 2 or (ends == ends.round()).all())
    return (ends[0], ends[1], len(given) == 3) if is_valid else None
