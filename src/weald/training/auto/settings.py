"""The settings of an Auto fit, and the amount of work for each value of `effort`."""

from dataclasses import dataclass
from typing import NamedTuple

from weald.models.offset import Offset
from weald.tables.schema import Schema
from weald.tables.targets.target import Target


class Effort(NamedTuple):
    n_folds: int = 10  # For a small table. One of thousands of rows gets half as many.
    enough_rows: int = 12_000  # No further fold is fitted once so many rows were held out.
    n_trees: int = 100
    n_soft_trees: int = 12
    soft_steps: int = 12_000
    n_candidates: int | None = None  # How many of the booster's candidate settings are raced.
    slows_down: bool = True  # Whether the winner gets a lower rate, where that is affordable.


EFFORTS = {
    "fast": Effort(
        n_folds=5,
        enough_rows=3_000,
        n_trees=48,
        n_soft_trees=4,
        soft_steps=1_000,
        n_candidates=2,
        slows_down=False,
    ),
    "standard": Effort(),
    "best": Effort(n_folds=20, enough_rows=50_000, n_trees=300, n_soft_trees=32, soft_steps=24_000),
}


@dataclass(frozen=True, kw_only=True)
class Task:
    schema: Schema
    target: Target
    effort: Effort
    calibrate: bool
    seed: int
    n_threads: int
    offset: Offset | None = None
    has_many_zeros: bool = False
    time: int | None = None  # With one, a member that is useless within its span may serve beyond.

    @property
    def has_exposure(self) -> bool:
        return self.offset is not None and self.offset.is_exposure


# The purposes of random streams.
FOLDS_STREAM, MEMBER_STREAM, SAMPLE_STREAM = range(3)
