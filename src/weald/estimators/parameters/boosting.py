"""The valid values and descriptions of the gradient boosting estimators' parameters."""

from typing import Any

import sklearn

from weald.estimators.parameters.common import COMMON
from weald.estimators.parameters.domains import (
    AUTO,
    BOOLEAN,
    COLLECTION,
    COLUMN,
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
from weald.training.boosting.losses.intervals import ERROR_DISTRIBUTIONS
from weald.training.boosting.losses.registry import CLASSIFICATION_LOSSES, REGRESSION_LOSSES


def _are_goss_rates(pair: Any) -> bool:
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        return False
    top, other = pair
    are_rates = NON_NEGATIVE.accepts(top) and FRACTION_OR_ONE.accepts(other)
    return bool(are_rates and float(top) + float(other) <= 1 + 1e-6)  # They may be float32.


def _is_scorer_name(name: Any) -> bool:
    return isinstance(name, str) and name in sklearn.metrics.get_scorer_names()


_SCORER = Domain("the name of a scikit-learn scorer, such as 'roc_auc'", _is_scorer_name)

BOOSTING: ParameterSpecs = COMMON | {
    "regressor.loss": (
        one_of("auto", *REGRESSION_LOSSES) | FUNCTION,
        "The loss. 'auto' is the squared error, but 'censored' if some targets are only bounds, "
        "and with an `exposure` 'poisson' for counts or 'tweedie' for amounts. "
        "The Poisson, gamma and Tweedie losses have a log link. A function "
        "takes (y, raw predictions) and returns (gradient, hessian), unweighted, in their shape. "
        "Several threads may call it at once.",
    ),
    "classifier.loss": (
        one_of(*CLASSIFICATION_LOSSES) | FUNCTION,
        "The loss. A function takes (positions in `classes_`, raw predictions) and returns "
        "(gradient, hessian), unweighted and of the predictions' shape: log-odds (n,) for two "
        "classes, and else softmax inputs (n, n_classes).",
    ),
    "alpha": (
        FRACTION,
        "The level of the quantile loss, or the fraction of rows where Huber's loss is quadratic.",
    ),
    "power": (reals("from 1 to 2", lambda x: 1 <= x <= 2), "The power of the Tweedie loss."),
    "error_distribution": (
        one_of("auto", *ERROR_DISTRIBUTIONS),
        "That of the censored loss. For the logs of survival times, these are the log-normal, "
        "log-logistic and Weibull models. 'auto' lets early stopping choose, and is else 'normal'.",
    ),
    "exposure": (
        NONE | COLUMN,
        "A column of X that multiplies the mean, such as the years for which claims were counted. "
        "`predict` reads it too, and the trees do not. It needs a loss with a log link.",
    ),
    "offset": (
        NONE | COLUMN,
        "A column of X that is added to the trees' sum, on the scale of the link, such as a prior "
        "model's log-odds. `predict` reads it too, and the trees do not.",
    ),
    "n_estimators": (
        AUTO | integers(1),
        "The number of rounds; with early stopping, the maximum. A round has one tree per output.",
    ),
    "learning_rate": (AUTO | POSITIVE, "The factor that shrinks each tree's leaf values."),
    "max_leaf_nodes": (AUTO | NONE | integers(2), "The maximum number of leaves in a tree."),
    "min_samples_leaf": (AUTO | integers(1), "The minimum number of sampled rows in a leaf."),
    "min_child_weight": (NON_NEGATIVE, "The minimum sum of Hessians in a leaf."),
    "min_split_gain": (
        NON_NEGATIVE,
        "The gain that a split must exceed. For squared error, the gain is the fall in its sum.",
    ),
    "reg_alpha": (NON_NEGATIVE, "The L1 penalty on leaf values."),
    "reg_lambda": (AUTO | NON_NEGATIVE, "The L2 penalty on leaf values."),
    "subsample": (
        AUTO | FRACTION_OR_ONE,
        "The fraction of rows drawn for each tree, without replacement.",
    ),
    "colsample_bytree": (FRACTION_OR_ONE, "The fraction of columns drawn for each tree."),
    "max_features": (
        one_of("auto", "sqrt", "log2") | NONE | integers(1) | FRACTION_OR_ONE,
        "The number of columns drawn for each split, or a fraction of the tree's. None is all.",
    ),
    "goss": (
        NONE | Domain("rates (a, b) with b > 0 and a + b <= 1", _are_goss_rates),
        "Gradient-based one-side sampling, in place of `subsample`: keep the fraction a of rows "
        "with the largest gradients, draw a fraction b from the others, and weight those up.",
    ),
    "dropout": (
        reals("from 0 to 1", lambda x: 0 <= x <= 1),
        "DART: every other round, on average, is fitted without this fraction of the earlier "
        "rounds, at most 50, and takes part of their weight. It needs more and slower rounds. "
        "Staged predictions use the trees' final weights, so choose rounds by early stopping.",
    ),
    "split_noise": (
        AUTO | reals("from 0 to 10", lambda x: 0 <= x <= 10),
        "The standard deviation of the noise added to each threshold's log gain, to vary splits.",
    ),
    "max_bins": (
        integers(2, MAX_BINS),
        "The maximum number of bins per column. Missing values have one more.",
    ),
    "grow_policy": (
        one_of("auto", "best_first", "depthwise", "symmetric"),
        "Split the best leaf next, every leaf of a level, or a whole level by one shared split.",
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
    "generate_features": (
        BOOLEAN,
        "Search for ratios, differences and crosses of columns that lower the held-out loss, and "
        "give the trees those too. `generated_features_` lists them. A warm start keeps the "
        "first fit's, and searches no more.",
    ),
    "early_stopping": (
        AUTO | BOOLEAN,
        "Keep the round that is best on `X_val`, or else on rows held out. 'auto' is True unless "
        "`n_estimators` is given without `X_val`, `n_iter_no_change` or `validation_fraction`.",
    ),
    "n_iter_no_change": (AUTO | integers(1), "Stop after this many rounds without improvement."),
    "validation_fraction": (AUTO | FRACTION, "The fraction of rows held out for early stopping."),
    "eval_metric": (
        NONE | _SCORER | FUNCTION,
        "What early stopping and the learning curve watch, in place of the loss. A function is a "
        "scorer, or takes (y, predictions), where a classifier's are probabilities if it takes "
        "those. Its value for perfect predictions shows whether more is better.",
    ),
    "callbacks": (
        NONE
        | Domain(
            "a list of functions", lambda x: isinstance(x, list | tuple) and all(map(callable, x))
        ),
        "Each is called with a `BoostingRound` after each round. It may set the learning rate, or "
        "return True to stop. The refit after early stopping repeats their rates without them.",
    ),
    "warm_start": (
        BOOLEAN,
        "Make `fit` add rounds to the fitted model. That keeps its columns, levels, classes and "
        "seed, and the value of each 'auto'; other changes apply to the new rounds.",
    ),
}

RANKER: ParameterSpecs = {
    "top_k": (integers(1), "The number of leading results that NDCG counts."),
    "early_stopping": (
        AUTO | BOOLEAN,
        "Keep the round with the best NDCG on `X_val`, or else on queries held out. 'auto' is True "
        "only with `X_val`, `n_iter_no_change` or `validation_fraction`.",
    ),
}

ADDITIVE: ParameterSpecs = BOOSTING | {
    "interactions": (
        integers(0) | Domain("a list of pairs of columns", COLLECTION.accepts),
        "The maximum number of pairs of columns that get a table, or else those pairs. Fewer are "
        "kept if no more show in held-out rows. A monotonic column is in no pair.",
    ),
    "learning_rate": (
        reals("from 0.001 to 1", lambda x: 0.001 <= x <= 1),
        "The factor that shrinks each step. Held-out rows choose the number of steps.",
    ),
    "n_bags": (
        integers(2, 100),
        "The number of fits that are averaged. Each leaves out one fold of the rows, and their "
        "differences give the bands.",
    ),
    "error_distribution": (
        one_of(*ERROR_DISTRIBUTIONS),
        "That of the censored loss. For the logs of survival times, these are the log-normal, "
        "log-logistic and Weibull models.",
    ),
}
