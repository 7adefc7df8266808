"""The three inputs of a boosting fit: the learning task, the booster's settings, and options."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from weald.models.offset import Offset
from weald.runtime.arrays import I64, F64x2, Maskx2
from weald.tables.examples import Examples
from weald.tables.features.generated import Recipe
from weald.tables.schema import Schema
from weald.training.boosting.losses.base import Loss


@dataclass(frozen=True, kw_only=True)
class LearningTask:
    """What to learn, from whichever rows. Constraints are by column; the default is none."""

    schema: Schema
    make_loss: Callable[[], Loss]
    seed: int
    n_threads: int
    monotonic_cst: I64 | None = None  # -1, 0 or 1 for each column.
    interaction_sets: Maskx2 | None = None  # (n_sets, n_columns): a path stays within one set.
    max_path_columns: int | None = None  # The most distinct columns on a path from the root.
    max_bins: int = 255
    offset: Offset | None = None  # An exposure needs a `Deviance` as the loss.
    time: int | None = None  # A column of datetimes along which the scores may start from a line.
    generated: tuple[Recipe, ...] = ()


@dataclass(frozen=True, kw_only=True)
class BoosterSettings:
    """How trees are grown: the estimators' parameters of the same names, with "auto" resolved.

    The defaults are those of a textbook booster.
    """

    learning_rate: float = 0.1
    max_leaf_nodes: int | None = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    min_child_weight: float = 1e-3
    min_split_gain: float = 0.0
    reg_alpha: float = 0.0
    reg_lambda: float = 1.0
    subsample: float = 1.0
    colsample_bytree: float = 1.0
    max_features: float | str | None = 1.0
    goss: tuple[float, float] | None = None
    dropout: float = 0.0
    split_noise: float = 0.0
    grow_policy: str = "best_first"
    second_order: bool = True
    leaf_type: str = "constant"
    error_distribution: str = "normal"


class Metric(NamedTuple):
    """A `function` of some rows' sums, its `best` possible value, and 1 if less is better or -1."""

    function: Callable[[F64x2], float]
    best: float
    sign: float


BindMetric: TypeAlias = Callable[[Examples], Metric]


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """How to run a fit: rounds, early stopping and calibration. None stands for "auto"."""

    fixed: dict[str, Any]  # The fields of `BoosterSettings` that are not "auto".
    preset: BoosterSettings | None = None  # Without a race, in place of the textbook's settings.
    n_rounds: int | None = None
    early_stopping: bool | None = None
    patience: int | None = None
    validation_fraction: float | None = None
    may_refit: bool = True  # Whether the final model may train on rows that were held out.
    calibrate: bool = True
    bind_metric: BindMetric | None = None  # It is watched in place of the loss.
    callbacks: Sequence[Callable[[Any], Any]] = ()
