"""The valid values and descriptions of the parameters of decision trees and forests."""

from weald.estimators.parameters.common import COMMON
from weald.estimators.parameters.domains import (
    AUTO,
    BOOLEAN,
    DICT,
    FRACTION,
    FRACTION_OR_ONE,
    FUNCTION,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    SEQUENCE,
    ParameterSpecs,
    integers,
    one_of,
    reals,
)

TREES: ParameterSpecs = COMMON | {
    "regressor.criterion": (
        one_of("squared_error", "friedman_mse", "absolute_error", "poisson"),
        "The impurity to minimise. The first two are the same. With 'absolute_error' a leaf "
        "predicts its median.",
    ),
    "classifier.criterion": (
        one_of("gini", "entropy", "log_loss", "gain_ratio"),
        "The impurity to minimise. 'log_loss' is the entropy. So is 'gain_ratio', but it takes "
        "the column whose gain is at least the mean and is greatest over the split's own entropy.",
    ),
    "splitter": (
        one_of("best", "random"),
        "Try every threshold of a column, or one that is drawn uniformly within the node's range.",
    ),
    "min_samples_split": (
        integers(2) | FRACTION_OR_ONE,
        "The minimum number or fraction of rows in a node that is split.",
    ),
    "min_samples_leaf": (
        integers(1) | FRACTION,
        "The minimum number or fraction of rows per leaf.",
    ),
    "min_weight_fraction_leaf": (
        reals("from 0 to 0.5", lambda x: 0 <= x <= 0.5),
        "The minimum fraction of a tree's weight in a leaf.",
    ),
    "max_features": (
        one_of("sqrt", "log2") | NONE | integers(1) | FRACTION_OR_ONE,
        "The number or fraction of columns drawn for each split. None is all. More are drawn while "
        "all the drawn columns are constant.",
    ),
    "max_leaf_nodes": (NONE | integers(2), "The maximum number of leaves, grown best first."),
    "min_impurity_decrease": (
        NON_NEGATIVE,
        "The minimum impurity decrease of a split, times its node's fraction of the total weight.",
    ),
    "ccp_alpha": (
        one_of("cv") | NON_NEGATIVE,
        "Prune to the lowest impurity + alpha * leaves. 'cv' chooses it by five-fold "
        "cross-validation of a single tree, and `ccp_alpha_` shows the choice.",
    ),
    "class_weight": (
        NONE | one_of("balanced") | DICT | SEQUENCE,
        "Multiplies each row's weight by its class's. 'balanced' makes the classes' totals equal. "
        "Several outputs take a list of dicts. In a deep tree, a leaf then needs several rows of "
        "a class of low weight.",
    ),
    "split_type": (
        one_of("axis", "oblique", "rotated"),
        "An oblique split compares a weighted sum of numeric columns with a threshold. A decision "
        "tree tilts its best axis split, by any columns; extra trees and random forests draw "
        "sparse directions. A rotated tree sees the principal components of random groups of three "
        "numeric columns, in place of those columns.",
    ),
    "split_selection": (
        one_of("gain", "test"),
        "How a split's column is chosen. The gain favours columns with many values. 'test' takes "
        "the one most significantly related to the target, and stops where none is significant.",
    ),
    "significance": (
        FRACTION_OR_ONE,
        "With split_selection='test', the chance of splitting a node of pure noise, after "
        "Bonferroni's correction for the number of columns. 1 always splits.",
    ),
    "pruning": (
        NONE | one_of("pessimistic"),
        "'pessimistic' removes the splits that do not lower an upper confidence bound on the "
        "error, as C4.5 does. It needs no held-out rows.",
    ),
    "leaf_type": (
        one_of("constant", "affine"),
        "An affine leaf is a linear equation in up to 16 numeric columns. Splits are then chosen "
        "for how well these equations fit, and only while the gain outweighs the added parameters.",
    ),
    "smoothing": (
        NON_NEGATIVE,
        "The ridge penalty of affine leaves: the weight, in rows, that pulls each node's equation "
        "toward its parent's. It counts for less where the node's own rows fit closely.",
    ),
    "min_variance": (
        NON_NEGATIVE,
        "The minimum variance of a leaf's distribution, before calibration.",
    ),
    "regressor.calibration": (
        AUTO | NONE,
        "'auto' fits the distribution's widths to rows that the trees never saw. None leaves the "
        "plain mixture of the leaves. Neither changes `predict`.",
    ),
    "classifier.calibration": (
        AUTO | NONE,
        "'auto' tempers the probabilities to fit rows that the trees never saw. None leaves the "
        "class frequencies of the leaves. Neither changes `predict`.",
    ),
}

FORESTS: ParameterSpecs = TREES | {
    "n_estimators": (integers(1), "The number of trees."),
    "bootstrap": (
        BOOLEAN,
        "Draw each tree's rows, or whole groups, with replacement and by weight.",
    ),
    "max_samples": (
        NONE | integers(1) | reals("in (0, 100]", lambda x: 0 < x <= 100),
        "The number or fraction of rows drawn for each tree. None is the number of training rows.",
    ),
    "max_bins": (
        NONE | integers(2),
        "In a node with more rows than this, try only this many thresholds per column, evenly "
        "spaced by rank (for extra trees, by value). Smaller nodes, and all nodes if this is None, "
        "can use every threshold, so distinct values are never merged.",
    ),
    "oob_score": (
        BOOLEAN | FUNCTION,
        "Predict each row by the trees that never saw it, and score these predictions by R², by "
        "accuracy, or by a function of (y, predictions).",
    ),
    "warm_start": (BOOLEAN, "Make `fit` add trees to the fitted model, up to `n_estimators`."),
    "class_weight": (
        TREES["class_weight"][0] | one_of("balanced_subsample"),
        TREES["class_weight"][1] + " 'balanced_subsample' balances each tree's own rows.",
    ),
}

OPTIMAL: ParameterSpecs = TREES | {
    "max_depth": (
        integers(1, 8),
        "The maximum number of splits from the root to a leaf. Each level beyond 2 multiplies the "
        "time of a proof by hundreds.",
    ),
    "leaf_penalty": (
        reals("from 0 to 1", lambda x: 0 <= x <= 1),
        "The cost of a leaf: the fall in the error rate or in 1 - R² that a split must bring.",
    ),
    "time_limit": (
        NONE | POSITIVE,
        "The seconds after which the search keeps its best tree so far.",
    ),
    "class_weight": COMMON["class_weight"],
}
