"""Early stopping for several candidate settings at once: the best on held-out rows wins the race.

Every decision depends on the learning curves alone, never on threads or the clock.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from weald.runtime.arrays import F64
from weald.runtime.progress import ProgressFn
from weald.runtime.threads import parallel_map
from weald.training.boosting import defaults
from weald.training.boosting.booster import Booster
from weald.training.boosting.callbacks import Callbacks
from weald.training.boosting.data.dataset import Dataset
from weald.training.boosting.settings import BindMetric, BoosterSettings

_FIRST_ELIMINATION = 128
_LONG = 256  # After so many rounds, the refit will likely keep the race's learning rate.
_CELLS_PER_STRIDE = 2**21  # Candidates are compared after about this many rows times features.


class Candidate:
    """One choice of settings, with a booster for each validation fold.

    `losses` is the mean validation loss after each round, and `best_round` counts from 1. Without
    a `patience`, the candidate stops once its loss falls by too little over a window of rounds.
    """

    def __init__(
        self,
        folds: list[Dataset],
        settings: BoosterSettings,
        patience: int | None,
        n_earlier: int,
        bind_metric: BindMetric | None = None,
    ) -> None:
        self.boosters = [Booster(data, settings, n_earlier, bind_metric) for data in folds]
        self.settings, self.patience, self.best_round, self.running = settings, patience, 0, True
        self.losses: list[float] = []
        self._best_losses: list[float] = []  # The least so far, by round.

    @property
    def best_loss(self) -> float:
        return self._best_losses[-1] if self._best_losses else math.inf

    @property
    def _magnitude(self) -> float:
        initial = sum(booster.initial_losses[1] for booster in self.boosters) / len(self.boosters)
        if self.boosters[0].metrics:
            return self.best_loss
        return self.boosters[0].loss.magnitude(self.best_loss, initial - self.best_loss)

    @property
    def penalised_loss(self) -> float:
        """The best loss, plus about a standard error for each factor of eight in the leaves."""
        n_rows = sum(booster.data.n_validation_groups for booster in self.boosters)
        depth = math.log2(self.settings.max_leaf_nodes or 2)
        return self.best_loss + abs(self._magnitude) * 0.25 * depth / math.sqrt(n_rows)

    def shown(self, i: int) -> F64:
        """Return the folds' mean `Round.shown` after round i + 1."""
        return np.asarray(np.mean([booster.rounds[i].shown for booster in self.boosters], axis=0))

    def update(self) -> None:
        """Record the rounds that all the boosters have finished, and stop if the loss stalls."""
        for i in range(len(self.losses), min(len(booster.rounds) for booster in self.boosters)):
            if not self.running:
                return
            loss = sum(b.rounds[i].validation_loss for b in self.boosters) / len(self.boosters)
            self.losses.append(loss)
            if loss < self.best_loss or not self.best_round:
                self.best_round = i + 1
            self._best_losses.append(self.losses[self.best_round - 1])
            self.running = not self._has_stalled()

    def _has_stalled(self) -> bool:
        """Return whether early stopping should end this candidate now."""
        n_rounds = len(self.losses)
        if self.patience is not None:
            return n_rounds - self.best_round >= self.patience
        rate, loss = self.settings.learning_rate, self.boosters[0].loss
        window = int(30 * math.sqrt(max(defaults.TRIAL_RATE / rate, 1)) + 0.1 * n_rounds)
        gained = self._best_losses[0] - self.best_loss
        scale = min(self.best_loss, gained) if loss.robust else self._magnitude
        negligible = max(5e-4 * scale, loss.tolerance)
        return n_rounds > window and self._best_losses[-1 - window] - self.best_loss <= negligible

    def final_settings(self) -> tuple[BoosterSettings, int]:
        """Return the settings and rounds for the final fit, at a lower rate if affordable."""
        rate = defaults.final_rate(self.best_round, self.boosters[0].loss.n_outputs)
        n_rounds = round(self.best_round * self.settings.learning_rate / rate)
        return replace(self.settings, learning_rate=rate), n_rounds

    def projected_loss(self, optimism: float) -> float:
        """Return the loss expected after twice as many rounds.

        They are taken to gain the fraction `optimism` of what the last doubling gained.
        """
        gained = self._best_losses[len(self._best_losses) // 2] - self.best_loss
        return self.best_loss - optimism * gained * self.running


@dataclass
class Race:
    """Boosts several candidates in step, and eliminates those that fall behind.

    In a long race's end, a thread that would be idle starts on the `refit` of the likely winner.
    """

    candidates: list[Candidate]
    n_threads: int
    start_refit: Callable[[BoosterSettings], Booster] | None = None
    refit: Booster | None = None

    @property
    def leader(self) -> Candidate:
        return min(self.candidates, key=lambda candidate: candidate.penalised_loss)

    def run(
        self,
        report: ProgressFn,
        phase: str,
        max_rounds: int | None = None,
        callbacks: Callbacks | None = None,
    ) -> None:
        """Boost until every candidate has stopped or been eliminated, or until `max_rounds`."""
        first = self.candidates[0].boosters[0]
        n_rows, n_outputs = first.data.n_all_rows, first.loss.n_outputs
        if max_rounds is None:
            max_rounds = defaults.max_rounds(n_rows, n_outputs, first.settings.learning_rate)
        cells = n_outputs * n_rows * max(len(first.data.bins), 16)
        stride = 1 if callbacks else min(2 ** (_CELLS_PER_STRIDE // cells).bit_length(), 16)
        done, last_elimination = 0, (1 if n_rows > defaults.LARGE_TABLE else 4) * _FIRST_ELIMINATION
        while done < max_rounds and (running := [x for x in self.candidates if x.running]):
            steps = min(stride, max_rounds - done)
            try:
                self._advance(self._boosters(running, done), steps)
            finally:
                for candidate in running:
                    candidate.update()
            done += steps
            if done >= _FIRST_ELIMINATION and done.bit_count() == 1:
                self._eliminate(done >= last_elimination)
            note = f"held out {self.leader.shown(self.leader.best_round - 1)[1]:.5g}"
            report(phase, done, None, note)
            if callbacks:
                ahead = min(running, key=lambda candidate: candidate.penalised_loss)
                callbacks.call(done, ahead.shown(-1).tolist(), ahead.boosters[0].rate)
                if callbacks.has_stopped:
                    break
                for booster in (b for candidate in running for b in candidate.boosters):
                    booster.rate = callbacks.rates.get(done, booster.rate)
        report(phase, done, done, note)

    def _boosters(self, running: list[Candidate], n_rounds: int) -> list[Booster]:
        boosters = [booster for candidate in running for booster in candidate.boosters]
        is_idle = len(boosters) % self.n_threads and boosters[0].useful_threads < 2 * self.n_threads
        if not (self.start_refit and is_idle and n_rounds >= _LONG and running == [self.leader]):
            return boosters
        self.refit = self.refit or self.start_refit(running[0].settings)
        return [*boosters, self.refit]

    def _advance(self, boosters: list[Booster], steps: int) -> None:
        """Add `steps` rounds to each booster.

        Small boosters run side by side, one to a thread, and large ones in turn on all threads. On
        a cluster they always run in turn, as every worker must take them in the same order.
        """
        in_turn = boosters[0].useful_threads >= 2 * self.n_threads
        in_turn |= not boosters[0].data.shard.is_whole
        threads_each = self.n_threads if in_turn else max(self.n_threads // len(boosters), 1)

        def advance(booster: Booster) -> None:
            booster.use_threads(threads_each)
            for _ in range(steps):
                booster.add_round()

        parallel_map(advance, boosters, self.n_threads // threads_each)

    def _eliminate(self, final: bool) -> None:
        """Drop each running candidate whose best projection trails; if `final`, all but one."""
        expected = [candidate.projected_loss(0.4) for candidate in self.candidates]
        favourite = self.candidates[int(np.argmin(expected))]

        def survives(candidate: Candidate) -> bool:
            has_a_chance = not final and candidate.projected_loss(0.7) < min(expected)
            return candidate is favourite or not candidate.running or has_a_chance

        self.candidates = list(filter(survives, self.candidates))
