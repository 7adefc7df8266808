import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from weald.distributions.truncated import log_normal_mass, truncated_moments


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    low=st.floats(0, 10) | st.floats(0, 5000), exponent=st.floats(-8, 2), is_mirrored=st.booleans()
)
def test_moments_match_quadrature_however_narrow_or_far_out(low, exponent, is_mirrored):
    high = low + 10**exponent
    reach = min(high - low, 40 / max(low, 4))

    def moment(power):
        def integrand(x):
            return x**power * np.exp(-x * (low + x / 2))

        return integrate.fixed_quad(integrand, 0, reach, n=60)[0]

    mass, excess, square = moment(0), moment(1) / moment(0), moment(2) / moment(0)
    ends = np.array([-high, -low] if is_mirrored else [low, high])
    _, mean, variance = truncated_moments(*ends)
    assert log_normal_mass(*ends) == pytest.approx(np.log(mass) + stats.norm.logpdf(low), 1e-8)
    assert abs(mean) == pytest.approx(low + excess, 1e-6, 1e-7)
    assert variance == pytest.approx(square - excess**2, abs=1e-5)


@pytest.mark.filterwarnings("error")
def test_open_and_remote_intervals():
    low, high = np.array([[-np.inf, np.inf], [0, np.inf], [1e9, np.inf], [-np.inf, -1e200]]).T
    _, mean, variance = truncated_moments(low, high)
    np.testing.assert_allclose(mean, [0, np.sqrt(2 / np.pi), 1e9, -1e200])
    np.testing.assert_allclose(variance, [1, 1 - 2 / np.pi, 0, 0], atol=1e-7)
    np.testing.assert_allclose(log_normal_mass(low, high)[:3], [0, np.log(0.5), -5e17])
