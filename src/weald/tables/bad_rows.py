"""The error for invalid rows, which counts them and names the first."""

import numpy as np

from weald.runtime.arrays import Mask


def refuse_rows(bad: Mask, problem: str, remedy: str) -> None:
    """Raise an error that counts the bad rows and names the first, if there are any."""
    if bad.any():
        raise ValueError(
            f"{problem} in {np.count_nonzero(bad)} of {len(bad)} rows; "
            f"the first is row {bad.argmax()}, counting from 0. {remedy}"
        )
