"""Save and restore the threshold that scikit-learn's wrappers put on a classifier."""

import math
from typing import Any

import sklearn
from sklearn.utils.validation import check_is_fitted

from weald.runtime.state import State, require

_METHODS = "auto", "predict_proba", "decision_function"


def threshold_to_state(wrapper: Any) -> State:
    """Return the threshold, the method whose result it cuts, and the class that lies above it."""
    check_is_fitted(wrapper, "estimator_")
    is_tuned = hasattr(wrapper, "best_threshold_")
    positive = wrapper._curve_scorer._get_pos_label() if is_tuned else wrapper.pos_label
    return {
        "value": wrapper.best_threshold_ if is_tuned else wrapper.threshold,
        "method": wrapper.response_method,
        "positive": 1 if positive is None else list(wrapper.classes_).index(positive),
    }


def with_threshold(classifier: Any, state: State) -> Any:
    """Return a `FixedThresholdClassifier` that needs no fit."""
    value, method, positive = state["value"], state["method"], state["positive"]
    is_valid = (value == "auto" or not math.isnan(value)) and method in _METHODS
    require(
        is_valid and len(classifier.classes_) == 2 and positive in (0, 1),
        "its threshold is invalid",
    )
    wrapper = sklearn.model_selection.FixedThresholdClassifier(
        classifier, threshold=value, pos_label=classifier.classes_[positive], response_method=method
    )
    wrapper.estimator_, wrapper.n_features_in_ = classifier, classifier.n_features_in_
    return wrapper
