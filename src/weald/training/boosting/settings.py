"""What a booster is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from weald.runtime.arrays import I64, Maskx2
from weald.tables.schema import Schema
from weald.training.boosting.losses.base import Loss


@dataclass(frozen=True)
class LearningTask:
    """What to learn, whichever rows it is learnt from. Constraints go by column of the table."""

    schema: Schema
    make_loss: Callable[[], Loss]
    directions: I64
    interactions: Maskx2  # (n_sets, n_columns): a path's columns all lie in one set.
    max_path_columns: int
    max_bins: int
    seed: int
    n_threads: int


@dataclass(frozen=True)
class BoosterSettings:
    """How trees are grown: the estimators' parameters of the same names, with no "auto" left."""

    learning_rate: float
    max_leaf_nodes: int | None
    max_depth: int | None
    min_samples_leaf: int
    min_child_weight: float
    min_split_gain: float
    reg_alpha: float
    reg_lambda: float
    subsample: float
    colsample_bytree: float
    max_features: float | str | None
    goss: tuple[float, float] | None
    dropout: float
    split_noise: float
    grow_policy: str
    second_order: bool
    leaf_type: str


@dataclass(frozen=True)
class FitOptions:
    """The user's wishes. What is None here, or absent from `given`, is left to weald."""

    given: dict[str, Any]  # Fields of `BoosterSettings`.
    n_rounds: int | None
    early_stopping: bool | None
    patience: int | None
    validation_fraction: float | None
    may_refit: bool  # Whether rows that were held out may be trained on in the end.
    calibrate: bool
