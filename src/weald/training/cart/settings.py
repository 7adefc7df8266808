"""The hyperparameters of a decision tree or a forest, and the numbers of their random streams."""

from dataclasses import dataclass

from weald.runtime.arrays import I64
from weald.tables.features.feature_map import MAX_SET_LEVELS
from weald.tables.schema import Schema
from weald.tables.targets.target import Target

ROWS_STREAM, COLUMNS_STREAM, TREE_STREAM, FOLDS_STREAM, LEVELS_STREAM, SAMPLE_STREAM = range(6)
SHUFFLE_STREAM = 6


@dataclass(frozen=True, kw_only=True)
class Task:
    """What is to be learnt from which columns, with what seed, on how many threads."""

    schema: Schema
    target: Target
    seed: int
    n_threads: int
    monotonic_cst: I64 | int = 0  # -1, 0 or 1: for each column, or for all.
    max_set_levels: int = MAX_SET_LEVELS  # A category with more is split by target statistics.


@dataclass(frozen=True, kw_only=True)
class TreeSettings:
    """How each tree is grown. The names and defaults are scikit-learn's, where it has them."""

    criterion: str = "squared_error"
    splitter: str = "best"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float | str = 0.0
    max_bins: int | None = None
    leaf_type: str = "constant"
    smoothing: float = 0.0
    split_type: str = "axis"
    split_selection: str = "gain"
    significance: float = 0.05
    pruning: str | None = None
    in_forest: bool = False
    scale_outputs: bool = False  # Whether outputs in small units count as much as the others.

    @property
    def is_affine(self) -> bool:
        return self.leaf_type == "affine"

    @property
    def is_oblique(self) -> bool:
        return self.split_type == "oblique"

    @property
    def is_rotated(self) -> bool:
        return self.split_type == "rotated"

    @property
    def is_randomised(self) -> bool:
        """Whether the tree is one of a forest, or draws its thresholds at random."""
        return self.in_forest or self.splitter == "random"


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """Which rows and columns each tree sees. An integer is a count, a float a fraction."""

    max_samples: float | None = None
    bootstrap: bool = False
    max_columns: float | None = None
    bootstrap_features: bool = False
    balanced: bool = False  # Whether each tree's sample is weighted so that its classes are equal.


@dataclass(frozen=True, kw_only=True)
class ForestSettings:
    """The settings of a whole fit. The defaults give one tree that sees every row."""

    tree: TreeSettings
    sampling: Sampling = Sampling()
    n_trees: int = 1
    min_variance: float = 0.0
    calibrate: bool = False
    out_of_bag: bool = False  # Whether to predict every row out of bag.


def resolve(amount: float | None, total: int) -> int:
    """Turn a count, a fraction of the total, or None for all into a count of at least 1."""
    if amount is None:
        return total
    return amount if isinstance(amount, int) else max(int(amount * total), 1)
