"""The options of a calibration."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Calibration:
    n_trained: int  # The number of rows that the model was fitted on.
    n_threads: int
    seed: int = 0  # Of a residual model.
    aims_at_mean: bool = True  # Whether the distribution's mean must be the prediction.
    is_forest: bool = True  # If not, a soft tree is tuned, and its mixture otherwise left alone.
