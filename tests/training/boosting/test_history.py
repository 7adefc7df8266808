import pytest
from families import numbers

from weald import GradientBoostingRegressor
from weald.training.boosting.history import History


def test_a_saved_setting_that_is_missing_is_refused_and_not_defaulted():
    state = GradientBoostingRegressor(n_estimators=1).fit(*numbers(50))._history.to_state()
    del state["settings"]["leaf_type"]
    with pytest.raises(ValueError, match="settings are incomplete"):
        History.from_state(state)
