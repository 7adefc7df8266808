"""The parameters of gradient boosting."""

from typing import Any

from weald.estimators.parameters.common import COMMON
from weald.estimators.parameters.domains import (
    AUTO,
    BOOLEAN,
    COLLECTION,
    FRACTION,
    FRACTION_OR_ONE,
    FUNCTION,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    Domain,
    ParameterSpecs,
    integers,
    one_of,
    reals,
)
from weald.tables.features.bin_edges import MAX_BINS
from weald.training.boosting.losses.registry import CLASSIFICATION_LOSSES, REGRESSION_LOSSES


def _are_goss_rates(pair: Any) -> bool:
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        return False
    top, other = pair
    are_shares = NON_NEGATIVE.accepts(top) and FRACTION_OR_ONE.accepts(other)
    return bool(are_shares and float(top) + float(other) <= 1 + 1e-6)  # They may be float32.


BOOSTING: ParameterSpecs = COMMON | {
    "regressor.loss": (
        one_of(*REGRESSION_LOSSES) | FUNCTION,
        "What to minimise. The Poisson, gamma and Tweedie losses have a log link. A function "
        "takes (y, raw predictions) and returns (gradient, hessian), unweighted, in their shape. "
        "Several threads may call it at once.",
    ),
    "classifier.loss": (
        one_of(*CLASSIFICATION_LOSSES) | FUNCTION,
        "What to minimise. A function takes (positions in `classes_`, raw predictions) and returns "
        "(gradient, hessian), unweighted and of the predictions' shape: log-odds (n,) for two "
        "classes, and else softmax inputs (n, n_classes).",
    ),
    "alpha": (
        FRACTION,
        "The level of the quantile loss, or the share of rows for which Huber's is quadratic.",
    ),
    "power": (reals("from 1 to 2", lambda x: 1 <= x <= 2), "The power of the Tweedie loss."),
    "n_estimators": (
        AUTO | integers(1),
        "The number of rounds; with early stopping, the most. A round has a tree for each output.",
    ),
    "learning_rate": (
        AUTO | POSITIVE,
        "The share of each tree that is added to the model.",
    ),
    "max_leaf_nodes": (AUTO | NONE | integers(2), "The most leaves in a tree."),
    "min_samples_leaf": (AUTO | integers(1), "The fewest of a tree's sampled rows in a leaf."),
    "min_child_weight": (NON_NEGATIVE, "The least sum of Hessians in a leaf."),
    "min_split_gain": (
        NON_NEGATIVE,
        "What a split's gain must exceed. Under squared error, the gain is the fall in its sum.",
    ),
    "reg_alpha": (NON_NEGATIVE, "The L1 penalty on leaf values."),
    "reg_lambda": (AUTO | NON_NEGATIVE, "The L2 penalty on leaf values."),
    "subsample": (
        AUTO | FRACTION_OR_ONE,
        "The share of rows drawn, without replacement, for each tree.",
    ),
    "colsample_bytree": (FRACTION_OR_ONE, "The share of columns drawn for each tree."),
    "max_features": (
        one_of("auto", "sqrt", "log2") | NONE | integers(1) | FRACTION_OR_ONE,
        "The number of columns drawn for each split, or their share of the tree's. None is all.",
    ),
    "goss": (
        NONE | Domain("rates (a, b) with b > 0 and a + b <= 1", _are_goss_rates),
        "In place of `subsample`: keep the share a of rows with the largest gradients, and draw "
        "a share b from the others, which are weighted up to stand for them all.",
    ),
    "dropout": (
        reals("from 0 to 1", lambda x: 0 <= x <= 1),
        "DART: every other round, on average, is fitted without this share of the earlier ones, "
        "at most 50, and then shares their weight. It needs more rounds, and each is slower. "
        "Staged predictions use the trees' final weights, so choose rounds by early stopping.",
    ),
    "split_noise": (
        AUTO | reals("from 0 to 10", lambda x: 0 <= x <= 10),
        "Varies where a column is cut, by noise of this deviation on the log of each cut's gain.",
    ),
    "max_bins": (
        integers(2, MAX_BINS),
        "The most bins for a column's values; missing has its own.",
    ),
    "grow_policy": (
        one_of("auto", "best_first", "depthwise", "symmetric"),
        "Split the best leaf next; or every leaf of a level; or every leaf of a level alike.",
    ),
    "second_order": (
        BOOLEAN,
        "False is Friedman's form: least-squares splits of the gradients, then a line search.",
    ),
    "leaf_type": (
        one_of("auto", "constant", "affine"),
        "An affine leaf adds a ridge regression on the numeric columns of its path.",
    ),
    "interaction_cst": (
        NONE | one_of("pairwise", "no_interactions") | COLLECTION,
        "Sets of columns, by name or position; each path in a tree stays within one set. Columns "
        "that are in none form one more set.",
    ),
    "early_stopping": (
        AUTO | BOOLEAN,
        "Keep the round that is best on `X_val`, or else on rows held out. 'auto' is True unless "
        "`n_estimators` is given without `X_val`, `n_iter_no_change` or `validation_fraction`.",
    ),
    "n_iter_no_change": (AUTO | integers(1), "Stop after so many rounds without a new best."),
    "validation_fraction": (AUTO | FRACTION, "The share of rows to hold out."),
    "warm_start": (
        BOOLEAN,
        "Make `fit` add rounds to the fitted model. That keeps its columns, levels, classes and "
        "seed, and what each 'auto' came to; other changes apply to the new rounds.",
    ),
    "calibration": (
        AUTO | NONE,
        "'auto' uses held-out rows, if there are any, to fit a classifier's temperature, or "
        "the noise model behind a regressor's `predict_dist`. Neither changes `predict`.",
    ),
}
