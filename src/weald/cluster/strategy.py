"""The ways to divide a fit among Dask workers. Each estimator names the way that suits it."""

import enum

MAX_COPIED = "weald.max-copied-bytes"
"""The key in Dask's configuration for the size of the largest table that is copied to a worker."""


class Strategy(enum.Enum):
    """How a fit is divided among the workers."""

    DATA_PARALLEL = enum.auto()
    """Every worker learns from its own partitions, in step with the others."""
    DATA_PARALLEL_IF_LARGE = enum.auto()
    """The same, but one worker fits a small table alone, since the fit has very many steps."""
    TREE_PARALLEL = enum.auto()
    """Every worker grows some of the trees: on all the rows if they fit, else on its own."""
    SINGLE_WORKER = enum.auto()
    """One worker gets all the rows."""
