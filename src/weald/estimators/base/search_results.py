"""Save, restore and discard `best_params_`, `best_score_` and `trials_`, which `tune` sets."""

from typing import Any

from weald.estimators.parameters import to_builtin
from weald.runtime.state import State, require

_ATTRIBUTES = "best_params_", "best_score_", "trials_"
_INDEX = "trial"


def discard_search_results(tuned: Any) -> None:
    """Remove the search's attributes, which a new fit makes stale."""
    for name in _ATTRIBUTES:
        vars(tuned).pop(name, None)


def search_results_to_state(tuned: Any) -> State:
    """Return the state of the search. A value that a file cannot hold is stored as its `repr`."""
    table = tuned.trials_.reset_index(names=_INDEX)
    return {
        "best_params": [[name, _storable(x)] for name, x in tuned.best_params_.items()],
        "best_score": tuned.best_score_,
        "columns": [[name, _storable(column.tolist())] for name, column in table.items()],
    }


def restore_search_results(tuned: Any, state: State) -> None:
    """Set the search's attributes from their state."""
    import pandas as pd

    require(isinstance(state["best_score"], float), "its best score is not a number")
    tuned.best_params_ = {name: to_builtin(x) for name, x in state["best_params"]}
    tuned.best_score_ = state["best_score"]
    columns = {name: list(to_builtin(values)) for name, values in state["columns"]}
    tuned.trials_ = pd.DataFrame(columns).set_index(_INDEX)


def _storable(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_storable, value))
    return value if value is None or isinstance(value, str | int | float) else repr(value)
