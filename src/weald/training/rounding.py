"""Coarse rounding of the ranges that linear terms store. Exact ones would reveal training rows."""

from typing import Any

import numpy as np

from weald.runtime.compiling import helper


@helper
def round_coarsely(length: Any) -> Any:
    """Round a positive number, or an array of them, to the nearest power of √2."""
    return np.exp2(np.rint(2 * np.log2(length)) / 2)
