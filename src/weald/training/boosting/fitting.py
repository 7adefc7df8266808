"""`Fit`: a whole boosting fit. Held-out rows choose the settings and rounds; a refit follows."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from weald.models.hard.member import HardTrees
from weald.models.model import Model
from weald.runtime.progress import ProgressFn
from weald.runtime.streams import stream
from weald.tables.examples import Examples
from weald.tables.targets.target import Target
from weald.training.boosting import defaults
from weald.training.boosting.assembly import as_model
from weald.training.boosting.booster import Booster
from weald.training.boosting.callbacks import Callbacks
from weald.training.boosting.data.dataset import HOLDOUT_STREAM, Dataset
from weald.training.boosting.history import History, LearningCurve
from weald.training.boosting.racing import Candidate, Race
from weald.training.boosting.settings import BoosterSettings, FitOptions, LearningTask
from weald.training.calibration.calibrate import calibrate
from weald.training.calibration.quantiles import with_extrapolation
from weald.training.calibration.settings import Calibration
from weald.training.held_out import (
    HeldOut,
)
from weald.training.time.validation import Refit

_CELLS_SIDE_BY_SIDE = 4000  # With fewer, boosters on several threads mostly wait for the GIL.
_MIN_ROWS = 5  # One for each fold.


class Fit:
    """One fit of a booster. `run` trains; even after an interrupt, `result` has the best model."""

    def __init__(
        self,
        task: LearningTask,
        options: FitOptions,
        target: Target,
        earlier: tuple[Model[HardTrees], History] | None,
        report: ProgressFn,
    ) -> None:
        self.task, self.options, self.target, self.report = task, options, target, report
        self.earlier = None if earlier is None else earlier[0]  # The model to warm-start from,
        self.past = None if earlier is None else earlier[1]  # and its history.
        self.n_earlier = 0 if self.past is None else len(self.past.train_loss)
        self.callbacks = Callbacks(options.callbacks, self.n_earlier)
        self.race: Race | None = None
        self.final: Booster | None = None  # The run of a fixed number of rounds.
        self.is_final_done = self.holds_out = False
        self.earlier_loss = math.inf  # The earlier model's validation loss, to be beaten.

    def run(self, train: Examples, validation: Examples | None) -> None:
        """Race the candidate settings if there are validation rows, and train the final booster."""
        options, n_rows = self.options, train.shard.n_rows
        splits: list[tuple[Examples, Examples]] = []
        if options.early_stopping is not False:
            splits = [(train, validation)] if validation is not None else self._split(train)
        if not splits:
            n_rounds = options.n_rounds or self.n_earlier + defaults.PLAIN_ROUNDS
            settings = defaults.plain(
                options.fixed, n_rows, self.task.make_loss().row_hessian, options.preset
            )
            data = Dataset(self.task, train, validation, self.earlier)
            booster = Booster(data, settings, self.n_earlier, options.bind_metric)
            self._boost(booster, n_rounds - self.n_earlier)
            return
        self.holds_out = validation is None
        datasets = [Dataset(self.task, *split, self.earlier) for split in splits]
        raced = defaults.candidates_for(datasets[0], options.fixed, n_rows)
        refits = self.holds_out and options.may_refit and n_rows <= defaults.LARGE_TABLE
        all_rows = cache(partial(Dataset, self.task, train, None, self.earlier))
        may_start = refits and train.shard.is_whole and not options.callbacks

        def start_refit(settings: BoosterSettings) -> Booster:
            return Booster(all_rows(), settings, self.n_earlier)

        winner = self._race(datasets, raced, "Choosing", start_refit if may_start else None)
        settings, n_rounds = winner.settings, winner.best_round
        is_steered = self.callbacks.has_stopped or self.callbacks.rates
        if "learning_rate" not in options.fixed and options.n_rounds is None and not is_steered:
            settings, n_rounds = winner.final_settings()
        if refits:
            started = self.race and self.race.refit
            self._boost(
                started if started and started.settings == settings else start_refit(settings),
                n_rounds,
            )
        elif (
            n_rows <= defaults.LARGE_TABLE
            and settings.learning_rate < 0.8 * winner.settings.learning_rate
        ):
            self._race(datasets, [settings], "Fitting")

    def _split(self, train: Examples) -> list[tuple[Examples, Examples]]:
        """Return pairs of training and validation rows, or none if no rows can be held out."""
        n_rows, options = train.shard.n_rows, self.options
        rng = stream(self.task.seed, HOLDOUT_STREAM)
        if n_rows < _MIN_ROWS and options.early_stopping is None:
            return []
        if self.past is not None and self.past.saw_every_row:
            raise ValueError(
                "Early stopping cannot hold out rows that the model was already fitted on. For "
                "a warm start, pass X_val and y_val, or set n_estimators and early_stopping=False."
            )
        size, n_events = train.holdout.count_groups(), defaults.count_events(self.task, train)
        if n_events is not None and n_rows <= defaults.LARGE_TABLE:
            size = min(size, n_events)
        fraction, n_folds = defaults.holdout_size(size)
        if n_folds > 1 and options.may_refit and options.validation_fraction is None:
            masks = train.holdout.folds(round(1 / fraction), rng)[:n_folds]
        else:
            masks = [train.holdout.split(options.validation_fraction or fraction, rng)]
        splits = train.split_by(masks)
        if not splits and options.early_stopping:
            raise ValueError(
                f"early_stopping has no rows to hold out of {n_rows} sample(s): there are too few "
                "rows, groups or rows of each class. Pass X_val and y_val, or set "
                "early_stopping=False."
            )
        return splits

    def _race(
        self,
        datasets: list[Dataset],
        raced: list[BoosterSettings],
        phase: str,
        start_refit: Callable[[BoosterSettings], Booster] | None = None,
    ) -> Candidate:
        """Race these settings against the winner of any earlier race, and return the winner."""
        rest = self.options.patience, self.n_earlier, self.options.bind_metric
        candidates = [Candidate(datasets, x, *rest) for x in raced]
        callbacks = self.callbacks if self.options.callbacks and self.race is None else None
        first = candidates[0].boosters[0]
        if self.earlier is not None:
            self.earlier_loss = first.initial_losses[1]
        limit = self.options.n_rounds and self.options.n_rounds - self.n_earlier
        if self.race is not None:
            self.race.leader.running = False
            candidates.append(self.race.leader)
        is_tiny = first.data.rows.packed.size < _CELLS_SIDE_BY_SIDE
        self.race = Race(candidates, 1 if is_tiny else self.task.n_threads, start_refit)
        self.race.run(self.report, phase, limit, callbacks)
        return self.race.leader

    def _boost(self, booster: Booster, n_rounds: int) -> None:
        """Train the final booster. After a race, it repeats the rates that any callbacks set."""
        self.final, callbacks = booster, self.callbacks
        del booster.rounds[n_rounds:]  # It may have started during the race.
        booster.use_threads(self.task.n_threads)
        for done in range(len(booster.rounds) + 1, n_rounds + 1):
            booster.add_round()
            self.report("Fitting", done, n_rounds, "")
            if callbacks.functions and self.race is None:
                callbacks.call(done, booster.rounds[-1].shown, booster.rate)
                if callbacks.has_stopped:
                    break
            booster.rate = callbacks.rates.get(done, booster.rate)
        self.is_final_done = True

    def forward_refit(self, history: History) -> Refit:
        """Return how to fit forward folds like this result: in fewer rounds, at a higher rate."""
        task, settings = self.task, history.settings
        speedup = 1 if settings.dropout else max(defaults.TRIAL_RATE / settings.learning_rate, 1)
        settings = replace(settings, learning_rate=speedup * settings.learning_rate)

        def fit(rows: Examples) -> Model[HardTrees]:
            booster = Booster(Dataset(task, rows), settings)
            for _ in range(n_rounds := math.ceil(len(history.train_loss) / speedup)):
                booster.add_round()
            return replace(as_model(booster, n_rounds, self.target), noise=None)

        may_interact = task.interaction_sets is None and not task.max_path_columns
        is_free = np.full(task.schema.n_columns, may_interact)
        is_free &= True if task.monotonic_cst is None else task.monotonic_cst == 0
        may_stop = self.race is not None and not (self.earlier or settings.dropout)
        return Refit(fit, may_stop=may_stop, is_free=is_free)

    @property
    def has_rounds(self) -> bool:
        """Whether at least one round is finished, so that there is a `result`."""
        return bool(self.race.leader.best_round if self.race else self.final and self.final.rounds)

    def result(self) -> tuple[Model[HardTrees], History]:
        """Return the final booster's model or, if that was cut short or skipped, the winner's."""
        if self.race is not None:
            winner = self.race.leader
            if self.earlier and self.past and winner.best_loss >= self.earlier_loss:
                return self.earlier, self.past
            watched, n_watched, best = winner.boosters, len(winner.losses), winner.best_round
        else:
            assert self.final is not None
            watched, n_watched, best = [self.final], len(self.final.rounds), len(self.final.rounds)
        booster, n_rounds = watched[0], best
        if self.final is not None and self.is_final_done:
            booster, n_rounds = self.final, len(self.final.rounds)
        model = as_model(booster, n_rounds, self.target)
        if self.options.calibrate and len(watched[0].data.examples) > 1:
            held_out = []
            for x in watched:
                own = model if x is booster and best == n_rounds else as_model(x, best, self.target)
                held_out.append(HeldOut.sampled(own, x.data.examples[1], 1 / len(watched)))
            settings = Calibration(
                n_trained=booster.data.shard.n_rows,
                n_threads=self.task.n_threads,
                seed=self.task.seed,
                aims_at_mean=booster.loss.aims_at_mean,
            )
            model = calibrate(model, held_out, settings)
        elif self.options.calibrate:
            model = with_extrapolation(model, booster.data.examples[0], self.task.n_threads)
        shown = [[x.shown for x in own.rounds[:n_watched]] for own in watched]
        train, validation = np.mean(shown, axis=0).T.copy()
        history = History(
            settings=booster.settings,
            train_loss=booster.data.scaling.loss
            * np.array([x.train_loss for x in booster.rounds[:n_rounds]]),
            curve=LearningCurve(train, validation, best, watched[0].settings.learning_rate),
            seed=self.task.seed,
            saw_every_row=booster is self.final or not self.holds_out,
        )
        return model, history if self.past is None else self.past.followed_by(history)
