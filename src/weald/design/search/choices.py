"""Discrete settings of an input: `one_of` and `steps`."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from weald.estimators.parameters.domains import FINITE
from weald.runtime.state import require

MAX_STEPS = 100_000


@dataclass(frozen=True)
class Choices:
    """The only values that an input may take."""

    values: tuple[Any, ...]


def one_of(*values: Any) -> Choices:
    """Return the bounds of an input that takes only these values, such as `one_of(6, 12, 24)`."""
    is_nested = any(
        isinstance(x, list | tuple | set | range) or getattr(x, "ndim", 0) for x in values
    )
    require(values and not is_nested, "Give one_of each value: one_of(6, 12), or one_of(*values).")
    return Choices(tuple(dict.fromkeys(values)))


def steps(low: float, high: float, step: float) -> Choices:
    """Return the bounds of an input that takes only `low`, `low + step` and so on, up to `high`."""
    FINITE.check(low=low, high=high, step=step)
    require(step > 0, f"step must be above 0, not {step:g}.")
    require(low <= high, f"The lower end, {low:g}, must not be above the upper, {high:g}.")
    first, last, size = (Decimal(f"{x:.15g}") for x in (low, high, step))  # So 0.1 + 0.2 is 0.3.
    count = int((last - first) / size + Decimal("1e-9")) + 1
    require(count <= MAX_STEPS, f"That is over {MAX_STEPS:,} steps. Give (low, high) instead.")
    return Choices(tuple(float(first + k * size) for k in range(count)))
