"""`State`, the saved form of an object, and the checks `require` and `array`.

Every persistent class has `to_state()` and a classmethod `from_state(state)`. The latter validates
everything, because kernels do no bounds checks.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from weald.runtime.arrays import Array

State: TypeAlias = dict[str, Any]
"""Nested dicts and lists of JSON values and NumPy arrays. No array has the object dtype."""


def require(condition: object, message: str) -> None:
    """Raise `ValueError(message)` unless the condition holds."""
    if not condition:
        raise ValueError(message)


def array(state: State, key: str, dtype: DTypeLike, shape: tuple[int | None, ...]) -> Array:
    """Return `state[key]`, writable and C-contiguous. None in `shape` allows any length."""
    value = state.get(key)
    if not isinstance(value, np.ndarray):
        raise ValueError(f"the array {key!r} is missing")
    require(value.dtype == dtype, f"{key!r} has dtype {value.dtype}, not {np.dtype(dtype)}")
    fits = all(wanted in (None, found) for wanted, found in zip(shape, value.shape, strict=False))
    require(fits and value.ndim == len(shape), f"{key!r} has shape {value.shape}, not {shape}")
    return np.require(value, requirements=["C", "ALIGNED", "WRITEABLE", "ENSUREARRAY"])
