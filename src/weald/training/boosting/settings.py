"""A booster's settings, with every "auto" resolved."""

from dataclasses import dataclass

from weald.runtime.arrays import I64, Maskx2


@dataclass(frozen=True)
class Constraints:
    """What the user requires of the model, by column of the table."""

    directions: I64
    interactions: Maskx2  # (n_sets, n_columns): a path's columns all lie in one set.
    max_path_columns: int


@dataclass(frozen=True)
class Settings:
    """The estimators' parameters of the same names explain these."""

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
    max_features: float
    goss: tuple[float, float] | None
    grow_policy: str
    second_order: bool
    leaf_type: str
    split_noise: float
    feature_noise: float = 0.0
    penalty: float = 1.0
    local_penalty: float = 0.0
    margin: float = 0.0
