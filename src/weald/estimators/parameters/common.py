"""The parameters that mean the same in every family."""

from weald.estimators.parameters.kinds import (
    BOOLEAN,
    COLLECTION,
    DICT,
    GENERATOR,
    NONE,
    SEQUENCE,
    THREADS,
    Meanings,
    one_of,
    whole,
)

COMMON: Meanings = {
    "max_depth": (NONE | whole(1), "The most splits on the way to a leaf."),
    "monotonic_cst": (
        NONE | DICT | SEQUENCE,
        "For each column, or by name: 1 if the prediction may only rise with it, -1 if it may "
        "only fall, or 0. For two classes, the prediction is the probability of `classes_[1]`.",
    ),
    "categorical_features": (
        NONE | one_of("from_dtype") | COLLECTION,
        "The category columns, as names, positions or a mask. None is those of boolean or "
        "category dtype. Text is a category in any case.",
    ),
    "random_state": (
        NONE | whole(0) | GENERATOR,
        "The same integer gives the same model, on any number of threads.",
    ),
    "n_jobs": (
        NONE | THREADS,
        "The most threads. None is all usable cores, or one in a joblib worker; -2 is all but one.",
    ),
    "verbose": (BOOLEAN | whole(0), "Show a progress bar on standard error."),
}
