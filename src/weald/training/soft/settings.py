"""The hyperparameters of soft trees (`Settings`), and the options of a whole fit (`Plan`)."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TypeAlias

from weald.models.model import Model
from weald.models.soft.member import SoftTrees
from weald.training.held_out import HeldOut

FEWEST_TUNING_ROWS = 20
"""With fewer held-out rows, calibration leaves a tree's steepness and variance as trained."""

Calibrator: TypeAlias = Callable[[Model[SoftTrees], list[HeldOut]], Model[SoftTrees]]
"""It is passed in, since the calibration package itself trains soft trees."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The estimators' parameters of the same names, with every "auto" resolved."""

    depth: int
    leaf_type: str = "affine"
    n_epochs: int
    batch_size: int = 256
    learning_rate: float = 0.02
    learning_rate_schedule: str = "cosine"
    max_gradient_norm: float = 1.0
    gamma_init: float = 1.0
    gamma_max: float = 5.0
    gamma_step: float
    weight_decay: float
    whiten: bool
    warmup_fraction: float = 0.0
    min_deviation: float = 0.0
    jacobian_weight: float = 0.0

    def __post_init__(self) -> None:
        """Convert integers that were given for floats, since the kernel takes only floats."""
        for name in (field.name for field in fields(self) if field.type is float):
            object.__setattr__(self, name, float(getattr(self, name)))


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How many trees to fit, how to calibrate them, and with what seed and threads."""

    seed: int
    n_trees: int = 1
    n_threads: int = 1
    calibrate: Calibrator | None = None
    validation_fraction: float = 0.0
    max_steps: int = 12_000  # The most Adam steps, if `n_epochs` is "auto".


# Each use of randomness has a stream of its own.
LEVELS_STREAM, HOLD_OUT_STREAM, TREE_STREAM, SAMPLE_STREAM = range(4)
