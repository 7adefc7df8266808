"""What Auto is asked to do, and how much work each effort comes to."""

from dataclasses import dataclass
from typing import NamedTuple

from weald.tables.schema import Schema
from weald.tables.targets import Target


class Effort(NamedTuple):
    n_folds: int  # For a small table. One of thousands of rows gets half as many.
    enough_rows: int  # No further fold is fitted once so many rows were held out.
    n_trees: int
    n_soft_trees: int
    soft_steps: int
    n_recipes: int | None  # Of the booster's, how many are tried.
    slows_down: bool  # Whether the winner takes more and smaller steps, where it can afford them.


EFFORTS = {
    "fast": Effort(5, 3_000, 48, 4, 1_000, 2, False),
    "standard": Effort(10, 12_000, 100, 12, 12_000, None, True),
    "best": Effort(20, 50_000, 300, 32, 24_000, None, True),
}


@dataclass(frozen=True)
class Task:
    schema: Schema
    target: Target
    effort: Effort
    calibrate: bool
    seed: int
    n_threads: int


# The purposes of random streams.
FOLDS_STREAM, MEMBER_STREAM, SAMPLE_STREAM = range(3)
