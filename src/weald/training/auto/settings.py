"""The settings of an Auto fit, and the amount of work for each value of `effort`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from weald.models.offset import Offset
from weald.runtime.arrays import I64, Mask
from weald.tables.schema import Schema
from weald.tables.targets.target import Target
from weald.training.features.screening import Breadth


class Effort(NamedTuple):
    n_folds: int = 10  # For a small table. One of thousands of rows gets half as many.
    enough_rows: int = 12_000  # No further fold is fitted once so many rows were held out.
    n_trees: int = 100
    n_soft_trees: int = 12
    soft_steps: int = 12_000
    n_candidates: int | None = None  # How many of the booster's candidate settings are raced.
    slows_down: bool = True  # Whether the winner gets a lower rate, where that is affordable.
    breadth: Breadth = Breadth()
    perceptrons: tuple[str, ...] = ("perceptrons",)  # The kinds that are tried.
    patience: float = 1.0  # Multiplies a perceptron's steps.
    kernel_rows: int = 400  # That a Gaussian process chooses its kernel on.


EFFORTS = {
    "fast": Effort(
        n_folds=5,
        enough_rows=3_000,
        n_trees=48,
        n_soft_trees=4,
        soft_steps=1_000,
        n_candidates=2,
        slows_down=False,
        breadth=Breadth(8, 5, 8),
        perceptrons=(),
        kernel_rows=100,
    ),
    "standard": Effort(),
    "best": Effort(
        n_folds=16,
        enough_rows=50_000,
        n_trees=300,
        n_soft_trees=32,
        soft_steps=24_000,
        breadth=Breadth(40, 12, 40),
        perceptrons=("perceptrons", "fine_perceptrons", "deep_perceptrons", "wide_perceptrons"),
        patience=1.5,
        kernel_rows=800,
    ),
}


@dataclass(frozen=True, kw_only=True)
class Task:
    schema: Schema
    target: Target
    n_rows: int
    monotonic_cst: I64
    effort: Effort
    calibrate: bool
    seed: int
    n_threads: int
    offset: Offset | None = None
    has_many_zeros: bool = False
    time: int | None = None

    @property
    def is_constrained(self) -> bool:
        return bool(self.monotonic_cst.any())

    @property
    def is_free(self) -> Mask:
        """Marks the columns that are under no constraint, and are no offset."""
        is_offset = np.arange(self.schema.n_columns) == (self.offset.column if self.offset else -1)
        return np.asarray((self.monotonic_cst == 0) & ~is_offset)

    @property
    def has_exposure(self) -> bool:
        return self.offset is not None and self.offset.is_exposure


# The purposes of random streams.
FOLDS_STREAM, MEMBER_STREAM, SAMPLE_STREAM = range(3)
