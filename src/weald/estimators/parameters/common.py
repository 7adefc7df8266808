"""The valid values and descriptions of the parameters that mean the same in every estimator."""

import numpy as np

from weald.estimators.parameters.domains import (
    AUTO,
    BOOLEAN,
    COLLECTION,
    COLUMN,
    DICT,
    NONE,
    SEED,
    SEQUENCE,
    THREADS,
    VERBOSITY,
    Domain,
    ParameterSpecs,
    integers,
    one_of,
)
from weald.tables.targets.support import FORMS, parse_support

SPLITS = Domain(
    "a splitter, or pairs of row numbers to train on and to hold out",
    lambda x: not isinstance(x, str) and (hasattr(x, "split") or np.iterable(x)),
)

SUPPORT = Domain(
    f"{FORMS}, or a dict of these by output",
    lambda x: all(
        AUTO.accepts(y) or parse_support(y) for y in (x.values() if DICT.accepts(x) else [x])
    ),
)

SCORING = NONE | Domain(
    "the name of one of scikit-learn's scorers, or a function (model, X, y)",
    lambda x: isinstance(x, str) or callable(x),
)

COMMON: ParameterSpecs = {
    "class_weight": (
        NONE | one_of("balanced") | DICT,
        "Multiplies each row's weight by its class's. 'balanced' makes the classes' totals equal.",
    ),
    "support": (
        SUPPORT,
        "The values that the target can take, to which intervals and distributions keep. 'auto' "
        "infers whether it is non-negative, whole, a fraction or a percentage, or piled up at a "
        "bound; `support_` shows the result. A target outside a declared support is an error.",
    ),
    "clip_outliers": (
        BOOLEAN,
        "Clip a target that lies far beyond all others, such as 99999 for a missing value, to the "
        "nearest other target, with a warning. A long tail is left as it is.",
    ),
    "max_depth": (NONE | integers(1), "The maximum number of splits from the root to a leaf."),
    "monotonic_cst": (
        NONE | DICT | SEQUENCE,
        "For each column, or by name: 1 if the prediction may only rise with it, -1 if it may "
        "only fall, or 0. For two classes, the prediction is the probability of `classes_[1]`. "
        "A category needs an order: that of its dtype, or of its numbers or booleans.",
    ),
    "categorical_features": (
        NONE | one_of("from_dtype") | COLLECTION,
        "The categorical columns, as names, positions or a mask. None takes the columns of boolean "
        "or category dtype. Text is always categorical, unless it spells numbers or times.",
    ),
    "text_features": (
        AUTO | NONE | COLLECTION,
        "The columns of free text, as names or positions. Their words inform the prediction, also "
        "in texts that training never saw. 'auto' takes prose, and shorter texts whose words "
        "predict the target. With None, all text is categories.",
    ),
    "time": (
        AUTO | NONE | COLUMN,
        "The column that orders the rows: a datetime, or a number such as a year. For rows later "
        "than all of training, folds that look forward then set the trend and the intervals. "
        "'auto' takes a column of datetimes, if there is one. None fits no such folds.",
    ),
    "calibration": (
        AUTO | NONE,
        "'auto' uses held-out rows, if there are any, to fit a classifier's temperature, or "
        "the noise model behind a regressor's `predict_dist`. Neither changes `predict`.",
    ),
    "random_state": (SEED, "The same integer gives the same model, on any number of threads."),
    "n_jobs": (
        NONE | THREADS,
        "The number of threads; -2 is all cores but one. None is all usable cores, one in a joblib "
        "worker, and on a Dask cluster each worker's own number.",
    ),
    "verbose": (VERBOSITY, "Show a progress bar on standard error."),
}
