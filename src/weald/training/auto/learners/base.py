"""`Learner`: what Auto needs to know of a kind of member, to cross-fit, weigh and keep it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from weald.models.model import Model
from weald.models.output import Link
from weald.runtime.progress import ProgressFn
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.features.generated import Recipe
from weald.tables.schema import Schema
from weald.tables.text.vocabulary import N_COMPONENTS
from weald.training.auto.settings import MEMBER_STREAM, SAMPLE_STREAM, Task
from weald.training.boosting.settings import BoosterSettings
from weald.training.features.feature_map import time_transforms
from weald.training.offsets import without_offset

MOST_ROWS = 200_000
"""The most rows that one tree of a forest sees, or a smooth member."""


class Split(NamedTuple):
    train: Examples
    held: Examples


class Baseline(NamedTuple):
    """What the first booster found, which later learners build on."""

    settings: BoosterSettings
    score: float
    generated: tuple[Recipe, ...]  # Those that explain its residuals.


class Learner(ABC):
    """One entry in `LEARNERS` is all that Auto needs to cross-fit, weigh and keep a member."""

    name: ClassVar[str]  # Of its member, in `members_` and in the model file.
    takes_offset: ClassVar[bool] = False  # If not, `fit` gets rows with the offset taken out.
    takes_constraints: ClassVar[bool] = False  # If not, it is left out under `monotonic_cst`.
    serves_later: ClassVar[bool] = False  # Whether a time keeps it, for its use on later rows.

    def __init__(self, task: Task) -> None:
        self.task = task

    @property
    def suits_task(self) -> bool:
        """Whether to try it. By default, wherever there are exact targets to learn from."""
        task = self.task
        if task.is_constrained and not self.takes_constraints:
            return False
        return not (task.target.is_censored or (task.target.classifies and task.offset))

    @property
    def is_required(self) -> bool:
        """Whether its member stays in the blend, however little weight it earns."""
        return False

    def tune(self, splits: Sequence[Split], baseline: Baseline | None, report: ProgressFn) -> bool:
        """Choose its settings on the first folds, and tell whether it is still worth trying.

        There may be no folds. There is then no `baseline`, and the first booster has none.
        """
        return True

    @abstractmethod
    def fit(self, train: Examples, fold: int | None, n_threads: int, report: ProgressFn) -> Model:
        """Fit a fold's training rows or, for None, those of the final model."""

    def fit_member(
        self, train: Examples, fold: int | None, n_threads: int, report: ProgressFn
    ) -> Model:
        """Call `fit`, and leave to the blend any offset, log scale and clipping."""
        model = self.fit(self._as_it_learns(train), fold, n_threads, report)
        link = Link.IDENTITY if self.task.target.on_log_scale else model.output.link
        return replace(model, noise=None, summary=None).with_output(
            link=link, offset=None, clips=False
        )

    def finish(self, model: Model, train: Examples) -> Model:
        """Complete the model that the blend keeps, with anything that a fold's did not need."""
        return model

    def _as_it_learns(self, rows: Examples) -> Examples:
        offset = self.task.offset
        return rows if offset is None or self.takes_offset else without_offset(offset, rows)

    def _sample(self, train: Examples, n_rows: int) -> Examples:
        if len(train) <= n_rows:
            return train
        order = stream(self.task.seed, SAMPLE_STREAM).permutation(len(train))
        return train.take(np.sort(order[:n_rows]))

    def _seed(self, fold: int | None) -> int:
        place = 0 if fold is None else 1 + fold
        return int(stream(self.task.seed, MEMBER_STREAM, place).integers(2**63))


def count_features(schema: Schema, is_smooth: bool = False) -> int:
    """Count the columns, and the features that are added for times and text."""
    n_times = sum(len(x.sources) for x in time_transforms(schema, is_smooth))
    return schema.n_columns + n_times + N_COMPONENTS * len(schema.vocabularies)
