import numpy as np
import pytest
from scipy import stats

from weald.tables.targets.support import Support
from weald.training.calibration.latent import log_loss, to_latent

N = 2000
RNG = np.random.default_rng(0)
SIGNAL, NOISE = RNG.normal(size=(N, 1)), RNG.logistic(size=(N, 1))
POSITIVE, SHARE = Support.of([(0, np.inf, False, False)]), Support.of([(0, 100, False, False)])


def latent(predictions, y, support):
    return to_latent(predictions, y, y, np.ones(N), support, 0)


@pytest.mark.parametrize(
    ("unwarp", "support", "power", "sign"),
    [
        (np.exp, POSITIVE, 0, 1),
        (lambda z: 100 - 3 * np.exp(z / 2), SHARE, 0, -1),
    ],
)
def test_it_finds_the_warp_that_made_the_targets(unwarp, support, power, sign):
    warp = latent(unwarp(SIGNAL), unwarp(SIGNAL + 0.3 * NOISE), support).warp
    assert (warp.power[0], warp.sign[0]) == (power, sign)


@pytest.mark.parametrize("mean", [20 + SIGNAL, 5 + np.exp(SIGNAL)], ids=["symmetric", "skewed"])
def test_errors_of_one_size_get_no_warp(mean):
    y = mean + 0.3 * NOISE
    found = latent(mean, y, POSITIVE)
    assert found.is_plain
    np.testing.assert_array_equal(found.y, y)


def test_a_tobit_line_is_recovered_and_its_stand_ins_lie_beyond_the_bound():
    predictions, z = 10 + SIGNAL, 0.5 + 2 * SIGNAL + 0.5 * NOISE
    found = latent(predictions, z.clip(0), POSITIVE)
    assert found.warp is None
    np.testing.assert_allclose(
        found.centre.of(predictions, POSITIVE, None), 0.5 + 2 * SIGNAL, atol=0.3
    )
    assert (found.y[z < 0] <= 0).all()
    assert stats.ks_2samp(found.y[:, 0], z[:, 0]).pvalue > 0.05


def test_the_log_loss_of_censored_values_is_that_of_the_true_model():
    y = SIGNAL + 0.5 * NOISE
    low, high, truth = np.minimum(y, 1), np.where(y > 1, np.inf, y), stats.logistic(SIGNAL, 0.5)
    expected = -np.where(y > 1, truth.logsf(1), truth.logpdf(y)).mean()
    found = log_loss(SIGNAL, low, high, np.ones(N), Support.real(1))
    assert found == pytest.approx(expected, abs=0.005)
