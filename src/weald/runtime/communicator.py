"""Processes that run the same code on different rows, and now and then pool what they found.

Every peer must make the same calls in the same order, from one thread. On one machine there is
only `LOCAL`, so code for a cluster and for one machine is the same code.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from weald.runtime.arrays import Array

T = TypeVar("T")


class WorkerStopped(Exception):
    """This peer's work is no longer needed."""


class Communicator:
    """One peer's view of all `size` of them. A transport overrides `allreduce` and `gather`."""

    rank, size = 0, 1

    def allreduce(self, item: T, combine: Callable[[list[T]], T]) -> T:
        """Return to all what `combine` makes of their items. Nobody may change either afterwards.

        It gets them in order of rank, perhaps a few at a time, and then its own results.
        """
        return combine([item])

    def gather(self, item: T) -> list[T]:
        """Return all the items to the first peer. In the others, raise `WorkerStopped`."""
        return [item]

    def allgather(self, item: T) -> list[T]:
        return self.allreduce([item], join_lists)

    def concatenate(self, values: Array) -> Array:
        return self.allreduce(values, _concatenate)

    def sum(self, values: Any) -> Any:
        return self.allreduce(values, _SUM)

    def max(self, values: Any) -> Any:
        return self.allreduce(values, _MAX)


def join_lists(parts: list[list[T]]) -> list[T]:
    return [item for part in parts for item in part]


def _concatenate(parts: list[Array]) -> Array:
    """An empty part has no say in the dtype."""
    filled = [part for part in parts if len(part)] or parts[:1]
    return np.concatenate(filled) if len(filled) > 1 else filled[0]


_SUM, _MAX = partial(reduce, np.add), partial(reduce, np.maximum)

LOCAL = Communicator()
