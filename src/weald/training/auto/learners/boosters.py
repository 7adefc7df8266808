"""The learners of Auto's boosters."""

import math
from collections.abc import Sequence
from dataclasses import replace

from weald.models.model import Model
from weald.runtime.progress import ProgressFn
from weald.tables.examples import Examples
from weald.tables.features.generated import Recipe
from weald.training.auto.learners.base import Baseline, Learner, Split
from weald.training.auto.settings import Task
from weald.training.boosting import defaults
from weald.training.boosting.assembly import as_model
from weald.training.boosting.booster import Booster
from weald.training.boosting.data.dataset import Dataset
from weald.training.boosting.losses.base import Loss
from weald.training.boosting.losses.registry import default_loss
from weald.training.boosting.racing import Candidate, Race
from weald.training.boosting.settings import BoosterSettings, LearningTask

_RACE_ROWS, _MOST_RACE_FOLDS = 1000, 6


class Boosting(Learner):
    """A booster, with the settings and the number of rounds that win a race on the first folds."""

    name = "boosting"
    takes_offset = takes_constraints = True

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.raced: list[Model] = []
        self.generated: tuple[Recipe, ...] = ()
        hessian = self._loss().row_hessian
        self.settings, self.n_rounds = (
            defaults.plain({}, task.n_rows, hessian),
            defaults.PLAIN_ROUNDS,
        )

    @property
    def suits_task(self) -> bool:
        return True

    @property
    def is_required(self) -> bool:
        """The blend's residual model reads the booster's features."""
        return True

    def tune(self, splits: Sequence[Split], baseline: Baseline | None, report: ProgressFn) -> bool:
        if not splits:
            return True
        task, n_rows = self._task(None, self.task.n_threads), len(splits[0].train)
        n_folds = min(math.ceil(_RACE_ROWS / len(splits[0].held)), _MOST_RACE_FOLDS)
        datasets = [Dataset(task, *split) for split in splits[:n_folds]]
        tried = self._candidates(datasets[0], n_rows)
        candidates = [Candidate(datasets, x, patience=None, n_earlier=0) for x in tried]
        race, n_outputs = Race(candidates, task.n_threads), task.make_loss().n_outputs
        race.run(report, "Choosing", defaults.max_rounds(n_rows, n_outputs, defaults.TRIAL_RATE))
        winner = race.leader
        self.settings, self.n_rounds = winner.settings, winner.best_round
        if self.task.effort.slows_down and n_rows <= defaults.LARGE_TABLE:
            self.settings, self.n_rounds = winner.final_settings()
        if self.n_rounds == winner.best_round:
            self.raced = [as_model(x, winner.best_round, self.task.target) for x in winner.boosters]
        return True

    def fit(self, train: Examples, fold: int | None, n_threads: int, report: ProgressFn) -> Model:
        if fold is not None and fold < len(self.raced):
            return self.raced[fold]
        booster = Booster(Dataset(self._task(fold, n_threads), train), self.settings)
        for done in range(1, self.n_rounds + 1):
            booster.add_round()
            report(self.name, done, self.n_rounds, "")
        return as_model(booster, self.n_rounds, self.task.target)

    def _candidates(self, data: Dataset, n_rows: int) -> list[BoosterSettings]:
        return defaults.candidates_for(data, {}, n_rows)[: self.task.effort.n_candidates]

    def _loss(self) -> Loss:
        return default_loss(self.task.target, self.task.has_exposure)

    def _task(self, fold: int | None, n_threads: int) -> LearningTask:
        task = self.task
        has_line = task.time in task.schema.cycles and task.is_free[task.time]
        return LearningTask(
            schema=task.schema,
            make_loss=self._loss,
            monotonic_cst=task.monotonic_cst,
            seed=self._seed(fold),
            n_threads=n_threads,
            offset=task.offset,
            time=task.time if has_line else None,
            generated=self.generated,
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


class GeneratedBoosting(Boosting):
    """A booster that also gets the generated features which explain the first one's residuals."""

    name = "generated_features"

    @property
    def is_required(self) -> bool:
        return False

    def tune(self, splits: Sequence[Split], baseline: Baseline | None, report: ProgressFn) -> bool:
        if baseline is None or not baseline.generated:
            return False
        self.generated = baseline.generated
        self._first = replace(baseline.settings, learning_rate=defaults.TRIAL_RATE)
        return super().tune(splits, baseline, report)

    def _candidates(self, data: Dataset, n_rows: int) -> list[BoosterSettings]:
        """Race the first booster's winner, and the likeliest other."""
        return list(dict.fromkeys([self._first, *super()._candidates(data, n_rows)]))[:2]
