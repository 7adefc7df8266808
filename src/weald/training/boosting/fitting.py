"""A whole fit: hold rows out, let them choose the settings and the rounds, then use every row."""

import math
from dataclasses import replace

import numpy as np

from weald.models.hard.binned import predict_binned
from weald.models.model import Model
from weald.runtime.arrays import F64
from weald.runtime.progress import ProgressFn
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.targets import Target
from weald.training.boosting import defaults
from weald.training.boosting.assembly import as_model
from weald.training.boosting.booster import Booster
from weald.training.boosting.calibration import calibrate, with_growth
from weald.training.boosting.data.dataset import HOLD_OUT_STREAM, Dataset
from weald.training.boosting.grower.affine import fit_slopes
from weald.training.boosting.grower.scoring import add_tree
from weald.training.boosting.history import History, LearningCurve
from weald.training.boosting.racing import Candidate, Race
from weald.training.boosting.settings import BoosterSettings, FitOptions, LearningTask
from weald.training.soft.kernel.adam import adam_steps

LATE_KERNELS = (fit_slopes, add_tree, predict_binned, adam_steps)
"""What a first fit needs after `grow`, which takes as long to compile as all of these."""

_LEAST_ROWS = 5  # One for each fold.


class Fit:
    """`run` does the work. Even if it is interrupted, `result` has the best model so far."""

    def __init__(
        self,
        task: LearningTask,
        plan: FitOptions,
        target: Target,
        earlier: tuple[Model, History] | None,
        report: ProgressFn,
    ) -> None:
        self.task, self.plan, self.target, self.report = task, plan, target, report
        self.earlier = None if earlier is None else earlier[0]
        self.past = None if earlier is None else earlier[1]
        self.n_earlier = 0 if self.past is None else len(self.past.train_loss)
        self.race: Race | None = None
        self.last: Booster | None = None  # The run of a set number of rounds.
        self.is_last_done = self.holds_out = False
        self.earlier_loss = math.inf  # On the held-out rows. A warm start must beat it.

    def run(self, train: Examples, validation: Examples | None) -> None:
        plan, n_rows = self.plan, train.shard.n_rows
        splits: list[tuple[Examples, Examples]] = []
        if plan.early_stopping is not False:
            splits = [(train, validation)] if validation is not None else self._split(train)
        if not splits:
            n_rounds = plan.n_rounds or self.n_earlier + defaults.PLAIN_ROUNDS
            settings = defaults.plain(plan.given, n_rows, self.task.make_loss().row_hessian)
            self._boost(self._prepare(train, validation), settings, n_rounds - self.n_earlier)
            return
        self.holds_out = validation is None
        datasets = [self._prepare(*split) for split in splits]
        winner = self._race(datasets, defaults.candidates(plan.given, n_rows), "Choosing")
        settings, n_rounds = winner.boosters[0].settings, winner.best
        if "learning_rate" not in plan.given and plan.n_rounds is None:
            settings, n_rounds = winner.slowed()
        if n_rows > defaults.LARGE_TABLE:
            return
        if self.holds_out and plan.may_refit:
            self._boost(self._prepare(train, None), settings, n_rounds)
        elif settings.learning_rate < 0.8 * winner.boosters[0].settings.learning_rate:
            self._race(datasets, [settings], "Fitting")

    def _split(self, train: Examples) -> list[tuple[Examples, Examples]]:
        n_rows, plan, rng = train.shard.n_rows, self.plan, stream(self.task.seed, HOLD_OUT_STREAM)
        if n_rows < _LEAST_ROWS and plan.early_stopping is None:
            return []
        if self.past is not None and self.past.saw_every_row:
            raise ValueError(
                "Early stopping cannot hold out rows that the model was already fitted on. For "
                "a warm start, pass X_val and y_val, or set n_estimators and early_stopping=False."
            )
        fraction, n_slices = defaults.hold_out_plan(train.holdout.count_groups())
        if n_slices > 1 and plan.may_refit and plan.validation_fraction is None:
            masks = train.holdout.folds(round(1 / fraction), rng)[:n_slices]
        else:
            masks = [train.holdout.split(plan.validation_fraction or fraction, rng)]
        splits = train.split_by(masks)
        if not splits and plan.early_stopping:
            raise ValueError(
                f"early_stopping has no rows to hold out of {n_rows} sample(s): there are too few "
                "rows, groups or rows of each class. Pass X_val and y_val, or set "
                "early_stopping=False."
            )
        return splits

    def _prepare(self, train: Examples, validation: Examples | None) -> Dataset:
        return Dataset(self.task, train, validation, self.earlier)

    def _race(
        self, datasets: list[Dataset], choices: list[BoosterSettings], phase: str
    ) -> Candidate:
        """Race these settings, against the winner of any race before."""
        entrants = [
            Candidate(
                [Booster(data, settings, self.n_earlier) for data in datasets], self.plan.patience
            )
            for settings in choices
        ]
        first = entrants[0].boosters[0]
        if self.earlier is not None:
            self.earlier_loss = first.first_losses[1]
        most = defaults.most_rounds(
            first.data.n_all_rows, first.loss.n_outputs, choices[0].learning_rate
        )
        if self.plan.n_rounds is not None:
            most = self.plan.n_rounds - self.n_earlier
        if self.race is not None:
            entrants.append(replace(self.race.leader, running=False))
        self.race = Race(entrants, self.task.n_threads)
        self.race.run(most, self.report, phase)
        return self.race.leader

    def _boost(self, data: Dataset, settings: BoosterSettings, n_rounds: int) -> None:
        self.last = booster = Booster(data, settings, self.n_earlier)
        for done in range(1, n_rounds + 1):
            booster.advance()
            self.report("Fitting", done, n_rounds, "")
        self.is_last_done = True

    @property
    def has_rounds(self) -> bool:
        return bool((self.race and self.race.leader.best) or (self.last and self.last.rounds))

    def result(self) -> tuple[Model, History]:
        """Return the last run's model; if that was cut short or not needed, the race winner's."""
        if self.race is not None:
            winner = self.race.leader
            if self.earlier and self.past and winner.best_loss >= self.earlier_loss:
                return self.earlier, self.past
            watched, n_watched, best = winner.boosters, len(winner.losses), winner.best
        else:
            assert self.last is not None
            watched, n_watched, best = [self.last], len(self.last.rounds), len(self.last.rounds)
        booster, n_rounds = watched[0], best
        if self.last is not None and self.is_last_done:
            booster, n_rounds = self.last, len(self.last.rounds)
        model = as_model(booster, n_rounds, self.target)
        if self.plan.calibrate and len(watched[0].data.examples) > 1:
            trials = [
                (
                    model if x is booster and best == n_rounds else as_model(x, best, self.target),
                    x.data.examples[1],
                )
                for x in watched
            ]
            n_trained, task = booster.data.shard.n_rows, self.task
            aims_at_mean = not booster.loss.robust
            model = calibrate(model, trials, n_trained, aims_at_mean, task.seed, task.n_threads)
        elif self.plan.calibrate:
            model = with_growth(model, booster.data.examples[0], self.task.n_threads)
        train, validation = _losses(watched, n_watched)
        history = History(
            settings=booster.settings,
            train_loss=_losses([booster], n_rounds)[0],
            curve=LearningCurve(train, validation, best, watched[0].settings.learning_rate),
            seed=self.task.seed,
            saw_every_row=booster is self.last or not self.holds_out,
        )
        return model, history if self.past is None else self.past.followed_by(history)


def _losses(boosters: list[Booster], n_rounds: int) -> F64:
    """Return the mean training and validation losses, (2, n_rounds), in the user's units."""
    each = [np.array([r[1:3] for r in b.rounds[:n_rounds]]) * b.data.units.loss for b in boosters]
    return np.ascontiguousarray(np.mean(each, axis=0).T)
