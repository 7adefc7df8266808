"""What soft trees are asked to do."""

from dataclasses import dataclass, fields


@dataclass(frozen=True)
class Settings:
    """The estimators' parameters of the same names, with every "auto" resolved."""

    depth: int
    leaf_type: str
    n_epochs: int
    batch_size: int
    learning_rate: float
    learning_rate_schedule: str
    max_gradient_norm: float
    gamma_init: float
    gamma_max: float
    gamma_step: float
    weight_decay: float
    whiten: bool
    warmup_fraction: float = 0.0
    min_deviation: float = 0.0
    jacobian_weight: float = 0.0

    def __post_init__(self) -> None:
        """The kernel takes no integer in place of a float."""
        for name in (field.name for field in fields(self) if field.type is float):
            object.__setattr__(self, name, float(getattr(self, name)))


@dataclass(frozen=True)
class Plan:
    n_trees: int
    is_forest: bool  # Whether the mixture as a whole is calibrated, and grows off the data.
    calibrate: bool
    validation_fraction: float
    seed: int
    n_threads: int
    most_steps: int = 12_000  # Of Adam, where `n_epochs` is "auto".


# The purposes of random streams.
LEVELS_STREAM, HOLD_OUT_STREAM, TREE_STREAM, SAMPLE_STREAM = range(4)
