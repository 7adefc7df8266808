"""The parameters of soft trees and soft forests."""

from weald.estimators.parameters.common import COMMON
from weald.estimators.parameters.domains import (
    AUTO,
    BOOLEAN,
    FRACTION,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    Domain,
    ParameterSpecs,
    integers,
    one_of,
    reals,
)
from weald.models.soft.ensemble import MAX_DEPTH

_DEPTH = integers(1, MAX_DEPTH)

SOFT: ParameterSpecs = COMMON | {
    "n_estimators": (integers(1), "The number of trees."),
    "depth": (
        AUTO | Domain(f"{_DEPTH.words} (a tree has 2**depth leaves)", _DEPTH.accepts),
        "The number of gates on the way to every leaf. 'auto' is deeper for more rows.",
    ),
    "leaf_type": (
        one_of("constant", "affine"),
        "Whether a leaf's means or logits are constant, or linear in the columns.",
    ),
    "n_epochs": (
        AUTO | integers(1),
        "The number of passes over the rows. 'auto' aims at a number of steps.",
    ),
    "batch_size": (integers(1), "The most rows in one step of Adam."),
    "learning_rate": (POSITIVE, "Adam's step size, at the start."),
    "learning_rate_schedule": (
        one_of("constant", "cosine"),
        "Keep the step size, or let it fall to 0 along half a cosine.",
    ),
    "max_gradient_norm": (POSITIVE, "A longer gradient is scaled down to this length."),
    "gamma_init": (POSITIVE, "The gates' steepness in the first epoch."),
    "gamma_max": (POSITIVE, "The steepness at which its rise stops."),
    "gamma_step": (
        AUTO | NON_NEGATIVE,
        "The steepness's rise in each epoch. 'auto' reaches `gamma_max` half way through.",
    ),
    "weight_decay": (
        AUTO | NON_NEGATIVE,
        "The summed loss gains half of this times the squares of the gates' and leaves' slopes.",
    ),
    "whiten": (
        AUTO | BOOLEAN,
        "Train on decorrelated columns. That helps where the signal is in the small differences "
        "between columns that are nearly collinear.",
    ),
    "warmup_fraction": (
        reals("in [0, 1)", lambda x: 0 <= x < 1),
        "The share of the epochs, at the start, in which the leaves' variances are frozen.",
    ),
    "min_deviation": (
        reals("from 1e-6 to 1", lambda x: 1e-6 <= x <= 1),
        "The least standard deviation of a leaf before calibration, as a share of the target's.",
    ),
    "jacobian_weight": (
        NON_NEGATIVE,
        "The weight of the squared gap between the leaves' slope and `fit`'s `dydx`.",
    ),
    "validation_fraction": (
        FRACTION,
        "The share of the rows that each tree holds out for calibration, unless there is `X_val`.",
    ),
    "calibration": (
        AUTO | NONE,
        "'auto' fits each depth's steepness, the variance scale, and a forest's whole mixture to "
        "held-out rows, and lets a forest's spread grow off the data. None trains on all rows.",
    ),
}
