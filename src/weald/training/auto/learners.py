"""The learners of Auto's members. Each fits a `Model`, with settings that suit the table's size."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from weald.models.model import Model
from weald.models.output import Link, Tempering
from weald.runtime.progress import ProgressFn
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.features.feature_map import MAX_SET_LEVELS
from weald.tables.holdout.user_folds import Fold
from weald.tables.schema import Schema
from weald.tables.text.vocabulary import N_COMPONENTS
from weald.training.auto.settings import MEMBER_STREAM, SAMPLE_STREAM, Task
from weald.training.boosting import defaults
from weald.training.boosting import settings as boosting
from weald.training.boosting.assembly import as_model
from weald.training.boosting.booster import Booster
from weald.training.boosting.data.dataset import Dataset
from weald.training.boosting.losses.base import Loss
from weald.training.boosting.losses.registry import default_loss
from weald.training.boosting.racing import Candidate, Race
from weald.training.cart import settings as cart
from weald.training.cart.forest.fitting import ForestFit
from weald.training.cart.forest.quantile_leaves import with_quantile_leaves
from weald.training.features.feature_map import time_transforms
from weald.training.offsets import without_offset
from weald.training.soft import fitting as soft
from weald.training.soft.defaults import FOREST
from weald.training.soft.settings import Plan

_RACE_ROWS, _MOST_RACE_FOLDS = 1000, 6
_MOST_ROWS, _MOST_QUANTILE_ROWS = 200_000, 50_000  # That one tree of a forest sees.
_MOST_LEAVES, _MOST_LEAF_VALUES = 50_000, 400_000  # Of one extra tree.
_MOST_SLOPES = 4000
_MOST_DENSE_VALUES = 2**25
_HEAVY = 500_000  # Of rows times slopes. With more, the soft trees are half as many.


class Learner(ABC):
    """One entry in `LEARNERS` is all that Auto needs to cross-fit, weigh and keep a member."""

    name: ClassVar[str]  # Of its member, in `members_` and in the model file.
    takes_offset: ClassVar[bool] = False  # If not, `fit` gets rows with the offset taken out.

    def __init__(self, task: Task) -> None:
        self.task = task

    @property
    def suits_task(self) -> bool:
        """Whether to try it. By default, wherever there are exact targets to learn from."""
        target = self.task.target
        return not (target.is_censored or (target.classifies and self.task.offset))

    @property
    def is_required(self) -> bool:
        """Whether its member stays in the blend, however little weight it earns."""
        return False

    def tune(self, train: Examples, folds: Sequence[Fold], report: ProgressFn) -> None:  # noqa: B027
        """Choose its settings, before any call of `fit`. There may be no folds."""

    @abstractmethod
    def fit(self, train: Examples, fold: int | None, n_threads: int, report: ProgressFn) -> Model:
        """Fit a fold's training rows or, for None, those of the final model."""

    def fit_member(
        self, train: Examples, fold: int | None, n_threads: int, report: ProgressFn
    ) -> Model:
        """Call `fit`, and leave to the blend any offset, log scale and clipping."""
        if (offset := self.task.offset) is not None and not self.takes_offset:
            train = without_offset(offset, train)
        model = self.fit(train, fold, n_threads, report)
        link = Link.IDENTITY if self.task.target.on_log_scale else model.output.link
        return replace(model, noise=None, summary=None).with_output(
            link=link, offset=None, clips=False
        )

    def _sample(self, train: Examples, n_rows: int) -> Examples:
        if len(train) <= n_rows:
            return train
        order = stream(self.task.seed, SAMPLE_STREAM).permutation(len(train))
        return train.take(np.sort(order[:n_rows]))

    def _seed(self, fold: int | None) -> int:
        place = 0 if fold is None else 1 + fold
        return int(stream(self.task.seed, MEMBER_STREAM, place).integers(2**63))


class Boosting(Learner):
    """A booster, with the settings and the number of rounds that win a race on the first folds."""

    name = "boosting"
    takes_offset = True

    @property
    def suits_task(self) -> bool:
        return True

    @property
    def is_required(self) -> bool:
        """The blend's residual model reads the booster's features."""
        return True

    def tune(self, train: Examples, folds: Sequence[Fold], report: ProgressFn) -> None:
        task = self._task(None, self.task.n_threads)
        self.raced: list[Model] = []
        if not folds:
            hessian = task.make_loss().row_hessian
            self.settings = defaults.plain({}, len(train), hessian)
            self.n_rounds = defaults.PLAIN_ROUNDS
            return
        n_folds = min(math.ceil(_RACE_ROWS / len(folds[0].held)), _MOST_RACE_FOLDS)
        splits = [(train.take(x.train), train.take(x.held)) for x in folds[:n_folds]]
        n_rows = len(folds[0].train)
        datasets = [Dataset(task, *split) for split in splits]
        tried = defaults.candidates_for(datasets[0], {}, n_rows)[: self.task.effort.n_candidates]
        candidates = [Candidate(datasets, x, patience=None, n_earlier=0) for x in tried]
        race, n_outputs = Race(candidates, task.n_threads), task.make_loss().n_outputs
        race.run(report, "Choosing", defaults.max_rounds(n_rows, n_outputs, defaults.TRIAL_RATE))
        winner = race.leader
        self.settings, self.n_rounds = winner.settings, winner.best_round
        if self.task.effort.slows_down and n_rows <= defaults.LARGE_TABLE:
            self.settings, self.n_rounds = winner.final_settings()
        if self.n_rounds == winner.best_round:
            self.raced = [as_model(x, winner.best_round, self.task.target) for x in winner.boosters]

    def fit(self, train: Examples, fold: int | None, n_threads: int, report: ProgressFn) -> Model:
        if fold is not None and fold < len(self.raced):
            return self.raced[fold]
        booster = Booster(Dataset(self._task(fold, n_threads), train), self.settings)
        for done in range(1, self.n_rounds + 1):
            booster.add_round()
            report(self.name, done, self.n_rounds, "")
        return as_model(booster, self.n_rounds, self.task.target)

    def _loss(self) -> Loss:
        return default_loss(self.task.target, self.task.has_exposure)

    def _task(self, fold: int | None, n_threads: int) -> boosting.LearningTask:
        return boosting.LearningTask(
            schema=self.task.schema,
            make_loss=self._loss,
            seed=self._seed(fold),
            n_threads=n_threads,
            offset=self.task.offset,
            time=self.task.time if self.task.time in self.task.schema.cycles else None,
        )


class DevianceBoosting(Boosting):
    """A second booster for a target with many zeros: Poisson for counts, or else Tweedie."""

    name = "log_link_boosting"

    @property
    def suits_task(self) -> bool:
        return self.task.has_many_zeros and self.task.offset is None

    @property
    def is_required(self) -> bool:
        return False

    def _loss(self) -> Loss:
        return default_loss(self.task.target, needs_log_link=True)


class ExtraTrees(Learner):
    """Fully grown extra trees, unless the table is so large that they would not fit in memory."""

    name = "extra_trees"

    @property
    def is_required(self) -> bool:
        """A regressor's residual model reads the trees' leaves, unless they hold rates."""
        return not (self.task.target.classifies or self.task.has_exposure)

    def fit(self, train: Examples, fold: int | None, n_threads: int, report: ProgressFn) -> Model:
        schema, target = self.task.schema, self.task.target
        task = cart.Task(schema=schema, target=target, seed=self._seed(fold), n_threads=n_threads)
        model = ForestFit(task, plan := self._settings(len(train)), train, None).run(report)[0]
        if target.classifies:  # That no tree votes for a class does not rule it out.
            return model.with_output(tempering=Tempering(1.0, 0.3 / plan.n_trees))
        return model

    def _settings(self, n_rows: int) -> cart.ForestSettings:
        n_columns, target, n_drawn = (
            _count_features(self.task.schema),
            self.task.target,
            min(n_rows, _MOST_ROWS),
        )
        most_leaves = min(_MOST_LEAVES, _MOST_LEAF_VALUES // target.n_columns)
        tree = cart.TreeSettings(
            criterion="gini" if target.classifies else "squared_error",
            splitter="random",
            min_samples_split=2 * math.ceil(n_drawn / most_leaves),
            max_features=min(n_columns, max(round(3 * math.sqrt(n_columns)), 1)),
            scale_outputs=True,
        )
        sampling = cart.Sampling(max_samples=n_drawn if n_drawn < n_rows else None)
        return cart.ForestSettings(tree=tree, sampling=sampling, n_trees=self.task.effort.n_trees)


class QuantileForest(ExtraTrees):
    """A random forest with large leaves, whose values show a noisy target's atoms and heaps."""

    name = "quantile_forest"

    @property
    def suits_task(self) -> bool:
        return super().suits_task and self.task.target.has_atoms and self.task.offset is None

    def fit(self, train: Examples, fold: int | None, n_threads: int, report: ProgressFn) -> Model:
        train = self._sample(train, _MOST_QUANTILE_ROWS)
        return with_quantile_leaves(super().fit(train, fold, n_threads, report), train, n_threads)

    def _settings(self, n_rows: int) -> cart.ForestSettings:
        tree = cart.TreeSettings(
            min_samples_leaf=round(n_rows ** (1 / 3)),
            max_features=0.4,
            in_forest=True,
            scale_outputs=True,
        )
        return cart.ForestSettings(
            tree=tree, sampling=cart.Sampling(bootstrap=True), n_trees=self.task.effort.n_trees
        )


class SoftForest(Learner):
    """A soft forest. A fold gets a third of the trees, which predict nearly as well as all."""

    name = "soft_forest"

    @property
    def suits_task(self) -> bool:
        """Every leaf has a slope for each input and output, which a wide table cannot afford."""
        task, d = self.task, self.task.target.n_columns
        can_learn = super().suits_task or (task.target.is_censored and task.offset is None)
        return (
            can_learn
            and _count_inputs(task) * d <= _MOST_SLOPES
            and (task.target.classifies or d <= 16)
        )

    def fit(self, train: Examples, fold: int | None, n_threads: int, report: ProgressFn) -> Model:
        task, n_trees, n_inputs = self.task, self.task.effort.n_soft_trees, _count_inputs(self.task)
        train = self._sample(train, min(_MOST_ROWS, _MOST_DENSE_VALUES // n_inputs))
        if len(train) * n_inputs * task.target.n_columns > _HEAVY:
            n_trees //= 2
        n_trees = n_trees if fold is None else max(n_trees // 3, 2)
        plan = Plan(
            n_trees=n_trees,
            seed=self._seed(fold),
            n_threads=n_threads,
            max_steps=task.effort.soft_steps,
        )
        return soft.fit(task.schema, task.target, train, None, None, FOREST, plan, report)[0]


LEARNERS: list[type[Learner]] = [Boosting, ExtraTrees, SoftForest, DevianceBoosting, QuantileForest]


def _count_features(schema: Schema, is_smooth: bool = False) -> int:
    """Count the columns, and the features that are added for times and text."""
    n_times = sum(len(x.sources) for x in time_transforms(schema, is_smooth))
    return schema.n_columns + n_times + N_COMPONENTS * len(schema.vocabularies)


def _count_inputs(task: Task) -> int:
    levels = task.schema.n_levels
    n_derived = _count_features(task.schema, is_smooth=True) - task.schema.n_columns
    sizes = np.where(levels > MAX_SET_LEVELS, task.target.n_columns, levels.clip(1))
    return int(sizes.sum()) + n_derived
