"""How a model's raw sum becomes its answer."""

import enum

import numpy as np
from scipy.special import expit

from weald.runtime.arrays import F64x2


class Link(enum.Enum):
    """The values are the names in a model file."""

    IDENTITY = "identity"
    LOG = "log"
    LOGISTIC = "logistic"
    SOFTMAX = "softmax"
    SHARES = "shares"  # The leaves hold probabilities.

    def invert(self, raw: F64x2) -> F64x2:
        """Turn raw sums (n_rows, n_outputs) into means, or into a probability per class."""
        result = raw
        if self is Link.LOG:
            result = np.exp(raw)
        elif self is Link.LOGISTIC:
            result = expit(raw * _BOTH_CLASSES)
        elif self is Link.SOFTMAX:
            result = np.exp(raw - raw.max(axis=1, keepdims=True))
            result /= result.sum(axis=1, keepdims=True)
        return result


_BOTH_CLASSES = np.array([-1.0, 1.0])
