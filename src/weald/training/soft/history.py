"""What a soft model's fit records besides the model: resolved settings and loss curves."""

from dataclasses import asdict
from typing import NamedTuple, Self

import numpy as np

from weald.runtime.arrays import F64
from weald.runtime.state import State, array
from weald.training.soft.settings import Settings


class History(NamedTuple):
    """The settings that were used, and the mean training and held-out loss of each epoch."""

    settings: Settings
    train_loss: F64
    validation_loss: F64

    def to_state(self) -> State:
        return self._asdict() | {"settings": asdict(self.settings)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        settings = Settings(**state["settings"])
        losses = (array(state, name, np.float64, (settings.n_epochs,)) for name in cls._fields[1:])
        return cls(settings, *losses)
