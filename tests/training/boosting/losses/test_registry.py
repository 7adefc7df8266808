"""What each registered loss says of itself, against what a booster with that loss does."""

from contextlib import nullcontext

import numpy as np
import pytest

from weald import GradientBoostingRegressor
from weald.training.boosting.losses.registry import LOSS_PARAMETERS, REGRESSION_LOSSES

X, Y = np.zeros((200, 1)), np.random.default_rng(0).lognormal(size=200)

each_loss = pytest.mark.parametrize(("name", "loss"), REGRESSION_LOSSES.items())


@each_loss
def test_a_loss_aims_at_the_mean_if_and_only_if_it_says_so(name, loss):
    model = GradientBoostingRegressor(loss=name, n_estimators=1).fit(X, Y)
    assert np.isclose(model.predict(X[:1])[0], Y.mean(), rtol=1e-4) == loss.aims_at_mean
    assert model.model_.output.link is loss.link


@each_loss
def test_a_loss_refuses_negative_targets_if_and_only_if_its_tag_says_so(name, loss):
    model = GradientBoostingRegressor(loss=name, n_estimators=1)
    assert model.__sklearn_tags__().target_tags.positive_only == loss.positive_only
    with pytest.raises(ValueError, match="needs y >") if loss.positive_only else nullcontext():
        model.fit(X, Y - 1)


def test_the_regressor_has_every_parameter_that_a_loss_takes():
    assert GradientBoostingRegressor().get_params().keys() >= LOSS_PARAMETERS
