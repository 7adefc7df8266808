"""The valid values and descriptions of the parameters of soft trees and soft forests."""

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
        AUTO | Domain(f"{_DEPTH.description} (a tree has 2**depth leaves)", _DEPTH.accepts),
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
    "batch_size": (integers(1), "The maximum number of rows in one step of Adam."),
    "learning_rate": (POSITIVE, "Adam's step size, at the start."),
    "learning_rate_schedule": (
        one_of("constant", "cosine"),
        "Keep the step size, or let it fall to 0 along half a cosine.",
    ),
    "max_gradient_norm": (POSITIVE, "A longer gradient is scaled down to this length."),
    "gamma_init": (POSITIVE, "The gates' steepness in the first epoch."),
    "gamma_max": (POSITIVE, "The steepness at which the gates stop sharpening."),
    "gamma_step": (
        AUTO | NON_NEGATIVE,
        "The increase in steepness per epoch. 'auto' reaches `gamma_max` half way through.",
    ),
    "weight_decay": (
        AUTO | NON_NEGATIVE,
        "The L2 penalty: half of this times the sum of squared slopes is added to the summed loss.",
    ),
    "whiten": (
        AUTO | BOOLEAN,
        "Train on decorrelated columns. That helps where the signal is in the small differences "
        "between columns that are nearly collinear.",
    ),
    "warmup_fraction": (
        reals("in [0, 1)", lambda x: 0 <= x < 1),
        "The fraction of the epochs, at the start, in which the leaves' variances are frozen.",
    ),
    "min_deviation": (
        reals("from 1e-6 to 1", lambda x: 1e-6 <= x <= 1),
        "A leaf's minimum standard deviation before calibration, as a fraction of the target's.",
    ),
    "jacobian_weight": (
        NON_NEGATIVE,
        "The weight of the squared difference between the leaves' slope and `fit`'s `dydx`.",
    ),
    "validation_fraction": (
        FRACTION,
        "The fraction of rows that each tree holds out for calibration, unless there is `X_val`.",
    ),
    "calibration": (
        AUTO | NONE,
        "'auto' fits each depth's steepness, the variance scale, and a forest's whole mixture to "
        "held-out rows, and widens a forest far from the data. None trains on all rows.",
    ),
}
