import numpy as np
from scipy import integrate, special, stats

from weald.distributions.normal import overshoot, upper_tail
from weald.runtime.arrays import F64, F64x2
from weald.runtime.compiling import kernel
from weald.runtime.elementary import precise_exp


@kernel
def apply_all(x: F64, out: F64x2) -> None:
    for i in range(len(x)):
        out[0, i], out[1, i] = upper_tail(x[i])
        out[2, i], out[3, i] = overshoot(x[i], 1.0), precise_exp(x[i])


def evaluate(x):
    out = np.empty((4, len(x)))
    apply_all(np.array(x, float), out)
    return out


def test_exp_has_full_precision():
    x = np.random.default_rng(0).uniform(-700, 700, 100_000)
    np.testing.assert_allclose(evaluate(x)[3], np.exp(x), rtol=6e-16)


def test_the_tail_is_accurate_in_relative_terms():
    z = np.arange(-37 * 1024, 37 * 1024) / 1024  # Their squares are exact.
    mass, density, _, _ = evaluate(z)
    tail = special.erfcx(abs(z) / np.sqrt(2)) * np.exp(-z * z / 2) / 2
    np.testing.assert_allclose(mass, np.where(z > 0, tail, 1 - tail), rtol=4e-15)
    np.testing.assert_allclose(density, stats.norm.pdf(z), rtol=1e-15)


def test_the_overshoot_matches_quadrature():
    z = np.arange(0, 37, 0.75)
    ratio, _ = integrate.quad_vec(lambda u: u * np.exp(-z * u - u * u / 2), 0, 40, epsrel=1e-14)
    np.testing.assert_allclose(evaluate(z)[2], ratio * stats.norm.pdf(z), rtol=1e-13)


def test_the_far_tails_are_exactly_zero_and_one():
    out = evaluate([40, 1e300, np.inf, -40, -1e300, -np.inf])
    np.testing.assert_array_equal(out[:3], [[0, 0, 0, 1, 1, 1], [0] * 6, [0] * 6])
