"""Every parameter of every estimator, once: what it accepts and what it does."""

import inspect
import math
import numbers
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from weald.tables.edges import MAX_BINS

T = TypeVar("T", bound=type)


class Kind(NamedTuple):
    """A set of acceptable values, and words for it."""

    words: str
    accepts: Callable[[Any], object]

    def __or__(self, other: "Kind") -> "Kind":
        return Kind(f"{self.words} or {other.words}", lambda x: self.accepts(x) or other.accepts(x))


def _one_of(*options: str) -> Kind:
    return Kind(", ".join(map(repr, options)), lambda x: isinstance(x, str) and x in options)


def _whole(low: float, high: float = math.inf) -> Kind:
    words = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    return Kind(f"an integer {words}", lambda x: _is(x, numbers.Integral) and low <= x <= high)


def _real(words: str, holds: Callable[[float], bool]) -> Kind:
    return Kind(f"a number {words}", lambda x: _is(x, numbers.Real) and holds(x))


def _is(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _is_list(value: object, kind: Any) -> bool:
    return isinstance(value, kind) and not isinstance(value, str) and np.iterable(value)


def _are_goss_rates(pair: Any) -> bool:
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        return False
    top, other = pair
    are_shares = _NON_NEGATIVE.accepts(top) and _SHARE.accepts(other)
    return bool(are_shares and float(top) + float(other) <= 1 + 1e-6)  # They may be float32.


_AUTO = _one_of("auto")
_NONE = Kind("None", lambda x: x is None)
_BOOLEAN = Kind("True, False", lambda x: isinstance(x, bool | np.bool_))
_NON_NEGATIVE = _real("of at least 0", lambda x: 0 <= x < math.inf)
_SHARE = _real("in (0, 1]", lambda x: 0 < x <= 1)
_FRACTION = _real("in (0, 1)", lambda x: 0 < x < 1)
_COLLECTION = Kind("a list", lambda x: _is_list(x, Collection))
_SEQUENCE = Kind("a list", lambda x: _is_list(x, Sequence | np.ndarray))  # No set, and no index.
_DICT = Kind("a dict", lambda x: isinstance(x, dict))
_FUNCTION = Kind("a function", callable)
_GENERATOR = Kind(
    "a NumPy generator", lambda x: isinstance(x, np.random.RandomState | np.random.Generator)
)
REGRESSION_LOSSES = [
    "squared_error",
    "absolute_error",
    "huber",
    "quantile",
    "poisson",
    "gamma",
    "tweedie",
]

_PARAMETERS: dict[str, tuple[Kind, str]] = {
    "regressor.loss": (
        _one_of(*REGRESSION_LOSSES) | _FUNCTION,
        "What to minimise. The Poisson, gamma and Tweedie losses have a log link. A function "
        "takes (y, raw predictions) and returns (gradient, hessian), unweighted, in their shape. "
        "Several threads may call it at once.",
    ),
    "classifier.loss": (
        _one_of("log_loss") | _FUNCTION,
        "What to minimise. A function takes (positions in `classes_`, raw predictions) and returns "
        "(gradient, hessian), unweighted and of the predictions' shape: log-odds (n,) for two "
        "classes, and else softmax inputs (n, n_classes).",
    ),
    "alpha": (
        _FRACTION,
        "The level of the quantile loss, or the share of rows for which Huber's is quadratic.",
    ),
    "power": (_real("from 1 to 2", lambda x: 1 <= x <= 2), "The power of the Tweedie loss."),
    "class_weight": (
        _NONE | _one_of("balanced") | _DICT,
        "Multiplies each row's weight by its class's. 'balanced' makes the classes' totals equal.",
    ),
    "n_estimators": (
        _AUTO | _whole(1),
        "The number of rounds; with early stopping, the most. A round has a tree for each output.",
    ),
    "learning_rate": (
        _AUTO | _real("above 0", lambda x: 0 < x < math.inf),
        "The share of each tree that is added to the model.",
    ),
    "max_leaf_nodes": (_AUTO | _NONE | _whole(2), "The most leaves in a tree."),
    "max_depth": (_NONE | _whole(1), "The most splits on the way to a leaf."),
    "min_samples_leaf": (_AUTO | _whole(1), "The fewest of a tree's sampled rows in a leaf."),
    "min_child_weight": (_NON_NEGATIVE, "The least sum of Hessians in a leaf."),
    "min_split_gain": (
        _NON_NEGATIVE,
        "What a split's gain must exceed. Under squared error, the gain is the fall in its sum.",
    ),
    "reg_alpha": (_NON_NEGATIVE, "The L1 penalty on leaf values."),
    "reg_lambda": (_AUTO | _NON_NEGATIVE, "The L2 penalty on leaf values."),
    "subsample": (_AUTO | _SHARE, "The share of rows drawn, without replacement, for each tree."),
    "colsample_bytree": (_SHARE, "The share of columns drawn for each tree."),
    "max_features": (
        _one_of("auto", "sqrt", "log2") | _NONE | _whole(1) | _SHARE,
        "The number of columns drawn for each split, or their share of the tree's. None is all.",
    ),
    "goss": (
        _NONE | Kind("rates (a, b) with b > 0 and a + b <= 1", _are_goss_rates),
        "In place of `subsample`: keep the share a of rows with the largest gradients, and draw "
        "a share b from the others, which are weighted up to stand for them all.",
    ),
    "split_noise": (
        _AUTO | _real("from 0 to 10", lambda x: 0 <= x <= 10),
        "Varies where a column is cut, by noise of this deviation on the log of each cut's gain.",
    ),
    "max_bins": (_whole(2, MAX_BINS), "The most bins for a column's values; missing has its own."),
    "grow_policy": (
        _one_of("auto", "best_first", "depthwise", "symmetric"),
        "Split the best leaf next; or every leaf of a level; or every leaf of a level alike.",
    ),
    "second_order": (
        _BOOLEAN,
        "False is Friedman's form: least-squares splits of the gradients, then a line search.",
    ),
    "leaf_type": (
        _one_of("auto", "constant", "affine"),
        "An affine leaf adds a ridge regression on the numeric columns of its path.",
    ),
    "monotonic_cst": (
        _NONE | _DICT | _SEQUENCE,
        "For each column, or by name: 1 if the prediction may only rise with it, -1 if it may "
        "only fall, or 0. For two classes, the prediction is the probability of `classes_[1]`.",
    ),
    "interaction_cst": (
        _NONE | _one_of("pairwise", "no_interactions") | _COLLECTION,
        "Sets of columns, by name or position; each path in a tree stays within one set. Columns "
        "that are in none form one more set.",
    ),
    "early_stopping": (
        _AUTO | _BOOLEAN,
        "Keep the round that is best on `X_val`, or else on rows held out. 'auto' is True unless "
        "`n_estimators` is given without `X_val`, `n_iter_no_change` or `validation_fraction`.",
    ),
    "n_iter_no_change": (_AUTO | _whole(1), "Stop after so many rounds without a new best."),
    "validation_fraction": (_AUTO | _FRACTION, "The share of rows to hold out."),
    "warm_start": (
        _BOOLEAN,
        "Make `fit` add rounds to the fitted model. That keeps its columns, levels, classes and "
        "seed, and what each 'auto' came to; other changes apply to the new rounds.",
    ),
    "categorical_features": (
        _NONE | _one_of("from_dtype") | _COLLECTION,
        "The category columns, as names, positions or a mask. None is those of boolean or "
        "category dtype. Text is a category in any case.",
    ),
    "calibration": (
        _AUTO | _NONE,
        "'auto' uses held-out rows, if there are any, to scale a classifier's scores, or to "
        "measure a regressor's errors for `return_std`.",
    ),
    "random_state": (
        _NONE | _whole(0) | _GENERATOR,
        "The same integer gives the same model, on any number of threads.",
    ),
    "n_jobs": (
        _NONE | Kind("an integer other than 0", lambda x: _is(x, numbers.Integral) and x != 0),
        "The most threads. None is all usable cores, or one in a joblib worker; -2 is all but one.",
    ),
    "verbose": (_BOOLEAN | _whole(0), "Show a progress bar on standard error."),
}


def _entry(cls: Any, name: str) -> tuple[Kind, str]:
    return _PARAMETERS.get(name) or _PARAMETERS[f"{cls._role}.{name}"]


def check_parameters(estimator: Any) -> None:
    check_values(estimator, estimator.get_params(deep=False))


def check_values(estimator: Any, values: Mapping[str, Any]) -> None:
    """Refuse any value that the estimator's parameter of that name does not accept."""
    for name, value in values.items():
        kind, _ = _entry(estimator, name)
        if not kind.accepts(value):
            raise ValueError(f"{name} must be {kind.words}, not {value!r}.")


def documented(cls: T) -> T:
    """Add the class's parameters to its docstring."""
    lines = [inspect.cleandoc(cls.__doc__ or ""), "", "Parameters", "----------"]
    for name, parameter in inspect.signature(cls).parameters.items():
        kind, meaning = _entry(cls, name)
        lines.append(f"{name} : {kind.words}; default={parameter.default!r}")
        lines += textwrap.wrap(meaning, 92, initial_indent="    ", subsequent_indent="    ")
    cls.__doc__ = "\n".join(lines)
    return cls
