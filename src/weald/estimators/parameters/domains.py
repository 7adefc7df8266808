"""Define the sets of values that parameters and arguments accept, and check values against them."""

import math
import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np


class Domain(NamedTuple):
    """A set of valid values, with a description for messages. `a | b` is the union."""

    description: str
    accepts: Callable[[Any], object]

    def __or__(self, other: "Domain") -> "Domain":
        description = f"{self.description} or {other.description}"
        return Domain(description, lambda x: self.accepts(x) or other.accepts(x))

    def check(self, **values: Any) -> None:
        """Raise `ValueError` for a value outside the set. The message names its keyword."""
        for name, value in values.items():
            if not self.accepts(value):
                raise ValueError(f"{name} must be {self.description}, not {value!r}.")


def one_of(*options: str) -> Domain:
    return Domain(", ".join(map(repr, options)), lambda x: isinstance(x, str) and x in options)


def integers(low: float, high: float = math.inf) -> Domain:
    bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    return Domain(f"an integer {bounds}", lambda x: _is(x, numbers.Integral) and low <= x <= high)


def reals(bounds: str, condition: Callable[[float], bool]) -> Domain:
    return Domain(f"a number {bounds}", lambda x: _is(x, numbers.Real) and condition(x))


def _is(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _is_list(value: object, kind: Any) -> bool:
    return isinstance(value, kind) and not isinstance(value, str) and np.iterable(value)


def _are_percentiles(pair: Any) -> bool:
    is_pair = SEQUENCE.accepts(pair) and len(pair) == 2 and all(map(FINITE.accepts, pair))
    return bool(is_pair and 0 <= pair[0] < pair[1] <= 1)


AUTO = one_of("auto")
NONE = Domain("None", lambda x: x is None)
BOOLEAN = Domain("True, False", lambda x: isinstance(x, bool | np.bool_))
FINITE = reals("that is finite", math.isfinite)
POSITIVE = reals("above 0", lambda x: 0 < x < math.inf)
NON_NEGATIVE = reals("of at least 0", lambda x: 0 <= x < math.inf)
FRACTION_OR_ONE = reals("in (0, 1]", lambda x: 0 < x <= 1)
FRACTION = reals("in (0, 1)", lambda x: 0 < x < 1)
COLLECTION = Domain("a list", lambda x: _is_list(x, Collection))
SEQUENCE = Domain("a list", lambda x: _is_list(x, Sequence | np.ndarray))  # No set, and no index.
TEXT = Domain("text", lambda x: isinstance(x, str))
COLUMN = Domain(
    "a column's name or position", lambda x: _is(x, numbers.Integral) or TEXT.accepts(x)
)
PERCENTILES = Domain("two increasing fractions, such as (0.05, 0.95)", _are_percentiles)
DICT = Domain("a dict", lambda x: isinstance(x, dict))
MAPPING = Domain("a dict", lambda x: isinstance(x, Mapping))
FUNCTION = Domain("a function", callable)
_GENERATORS = np.random.RandomState, np.random.Generator
SEED = NONE | integers(0) | Domain("a NumPy generator", lambda x: isinstance(x, _GENERATORS))
VERBOSITY = BOOLEAN | integers(0)
THREADS = Domain("an integer other than 0", lambda x: _is(x, numbers.Integral) and x != 0)

ParameterSpecs: TypeAlias = dict[str, tuple[Domain, str]]
"""Each parameter's domain and description. A key such as "regressor.loss" holds for one role."""
