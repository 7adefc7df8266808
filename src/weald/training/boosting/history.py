"""What a fitted booster keeps beside its model: its settings, learning curve and seed."""

from dataclasses import asdict, dataclass
from typing import NamedTuple, Self

import numpy as np

from weald.runtime.arrays import F64
from weald.runtime.state import State, array, require
from weald.training.boosting.settings import BoosterSettings


class LearningCurve(NamedTuple):
    """The mean loss after each round of the run that early stopping watched, or of the only run.

    With an `eval_metric` it is that metric, and for a ranker NDCG.

    `validation` is NaN where nothing was held out. `best_round` counts from 1.
    """

    train: F64
    validation: F64
    best_round: int
    learning_rate: float


@dataclass(frozen=True)
class History:
    """The record of a fit, which the estimator reports and a warm start continues from."""

    settings: BoosterSettings
    train_loss: F64  # The mean loss after each of the model's rounds.
    curve: LearningCurve
    seed: int
    saw_every_row: bool  # If so, a warm start has no unseen rows to hold out.

    def followed_by(self, later: Self) -> Self:
        """Return the history of a warm start that added `later`'s rounds to these."""
        n_rounds = len(self.train_loss)
        same_run = self.curve.best_round == n_rounds
        validation = self.curve.validation[:n_rounds] if same_run else np.full(n_rounds, np.nan)
        curve = LearningCurve(
            np.append(self.train_loss, later.curve.train),
            np.append(validation, later.curve.validation),
            n_rounds + later.curve.best_round,
            later.curve.learning_rate,
        )
        train_loss = np.append(self.train_loss, later.train_loss)
        return type(self)(later.settings, train_loss, curve, self.seed, later.saw_every_row)

    def to_state(self) -> State:
        return vars(self) | {"settings": asdict(self.settings), "curve": self.curve._asdict()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        settings, curve, seed = state["settings"], state["curve"], state["seed"]
        train = array(curve, "train", np.float64, (None,))
        validation = array(curve, "validation", np.float64, train.shape)
        best, rate = curve["best_round"], float(curve["learning_rate"])
        require(settings.keys() == vars(BoosterSettings()).keys(), "its settings are incomplete")
        require(type(seed) is int and 0 <= seed < 2**63, "its seed is invalid")
        require(type(best) is int and 0 < best <= len(train), "its best round is invalid")
        require(0 < rate < np.inf, "its curve's learning rate is invalid")
        return cls(
            BoosterSettings(**settings | {"goss": settings["goss"] and tuple(settings["goss"])}),
            array(state, "train_loss", np.float64, (None,)),
            LearningCurve(train, validation, best, rate),
            seed,
            bool(state["saw_every_row"]),
        )
