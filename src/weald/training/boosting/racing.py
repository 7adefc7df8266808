"""Early stopping, for several settings at once: the best on held-out rows wins.

Every decision depends on the learning curves alone, never on threads or the clock.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from weald.runtime.progress import ProgressFn
from weald.runtime.threads import parallel_map
from weald.training.boosting.booster import Booster
from weald.training.boosting.defaults import LARGE_TABLE, TRIAL_RATE, final_rate
from weald.training.boosting.settings import BoosterSettings

_FIRST_CUT = 128
_STRIDE_CELLS = 2**21  # Threads meet after about this many rows times features, at least a round.


@dataclass
class Candidate:
    """One choice of settings, with a booster for each held-out slice.

    `losses` is the mean validation loss after each round, and `best` counts rounds from 1.
    """

    boosters: list[Booster]
    patience: int | None
    losses: list[float] = field(default_factory=list)
    best: int = 0
    running: bool = True
    _records: list[float] = field(default_factory=list)  # The best loss so far, by round.

    @property
    def best_loss(self) -> float:
        return self._records[-1] if self._records else math.inf

    @property
    def handicapped_loss(self) -> float:
        """Trees of eight times the leaves must win by about a standard error."""
        n_rows = sum(booster.data.n_held_groups for booster in self.boosters)
        levels = math.log2(self.boosters[0].settings.max_leaf_nodes or 2)
        return self.best_loss + abs(self.best_loss) * 0.25 * levels / math.sqrt(n_rows)

    def review(self) -> None:
        """Take in the rounds that all its boosters have finished, up to any that stops it."""
        for i in range(len(self.losses), min(len(booster.rounds) for booster in self.boosters)):
            if not self.running:
                return
            loss = sum(b.rounds[i].validation_loss for b in self.boosters) / len(self.boosters)
            self.losses.append(loss)
            if loss < self.best_loss or not self.best:
                self.best = i + 1
            self._records.append(self.losses[self.best - 1])
            self.running = not self._has_stalled()

    def _has_stalled(self) -> bool:
        n_rounds = len(self.losses)
        if self.patience is not None:
            return n_rounds - self.best >= self.patience
        rate, loss = self.boosters[0].settings.learning_rate, self.boosters[0].loss
        window = int(30 * math.sqrt(max(TRIAL_RATE / rate, 1)) + 0.1 * n_rounds)
        gained = self._records[0] - self.best_loss
        yardstick = min(self.best_loss, gained) if loss.robust else self.best_loss
        negligible = max(5e-4 * yardstick, loss.negligible)
        return n_rounds > window and self._records[-1 - window] - self.best_loss <= negligible

    def slowed(self) -> tuple[BoosterSettings, int]:
        """Return its settings and best round for a final fit, in smaller steps if affordable."""
        settings, n_outputs = self.boosters[0].settings, self.boosters[0].loss.n_outputs
        rate = final_rate(self.best, n_outputs)
        n_rounds = round(self.best * settings.learning_rate / rate)
        return replace(settings, learning_rate=rate), n_rounds

    def outlook(self, optimism: float) -> float:
        """Return the loss after twice the rounds, if they gain this share of the last doubling."""
        gained = self._records[len(self._records) // 2] - self.best_loss
        return self.best_loss - optimism * gained * self.running


class Race:
    def __init__(self, entrants: list[Candidate], n_threads: int) -> None:
        self.entrants, self.n_threads = entrants, n_threads

    @property
    def leader(self) -> Candidate:
        return min(self.entrants, key=lambda entrant: entrant.handicapped_loss)

    def run(self, max_rounds: int, report: ProgressFn, phase: str) -> None:
        """Advance all entrants until each has stalled, or fallen hopelessly behind."""
        first = self.entrants[0].boosters[0]
        cells = first.loss.n_outputs * first.data.n_all_rows * max(len(first.data.bins), 16)
        stride = min(2 ** (_STRIDE_CELLS // cells).bit_length(), 16)
        done = 0
        while done < max_rounds and (running := [e for e in self.entrants if e.running]):
            steps = min(stride, max_rounds - done)
            try:
                self._advance([b for entrant in running for b in entrant.boosters], steps)
            finally:
                for entrant in running:
                    entrant.review()
            done += steps
            if done >= _FIRST_CUT and done.bit_count() == 1:
                self._cut(done >= (1 if first.data.n_all_rows > LARGE_TABLE else 4) * _FIRST_CUT)
            remark = f"held-out loss {self.leader.best_loss * first.data.units.loss:.5g}"
            report(phase, done, None, remark)
        report(phase, done, done, remark)

    def _advance(self, boosters: list[Booster], steps: int) -> None:
        """Small boosters run side by side, one to a thread, and large ones in turn on all.

        Peers must all take them in the same order.
        """
        together = boosters[0].useful_threads >= self.n_threads
        together |= not boosters[0].data.shard.is_whole
        share = self.n_threads if together else max(self.n_threads // len(boosters), 1)

        def advance(booster: Booster) -> None:
            booster.use_threads(share)
            for _ in range(steps):
                booster.advance()

        parallel_map(advance, boosters, self.n_threads // share)

    def _cut(self, final: bool) -> None:
        """Drop those whom even a good turn would leave behind; at the `final` cut, all but one."""
        expected = [entrant.outlook(0.4) for entrant in self.entrants]
        favourite = self.entrants[int(np.argmin(expected))]
        self.entrants = [
            entrant
            for entrant in self.entrants
            if entrant is favourite
            or not entrant.running
            or (not final and entrant.outlook(0.7) < min(expected))
        ]
