import math

import numpy as np

from weald.runtime.arrays import F32x2
from weald.runtime.compiling import kernel
from weald.runtime.lanes import (
    WIDTH,
    aligned_lanes,
    exp,
    if_positive,
    lane_sum,
    lanes,
    log,
    maximum,
)


@kernel
def formulas(given: F32x2, found: F32x2) -> float:
    (a, b), out = (lanes(given)[0], lanes(given)[1]), lanes(found)
    out[0] = (2 - a) * b / (abs(b) + 1) + -a
    out[1] = maximum(a, b)
    out[2] = if_positive(a, b, 7.0)
    out[3] = math.sqrt(abs(a))
    out[4] = exp(-abs(a))
    out[5] = log(abs(b))
    return lane_sum(a)


def test_every_operation_agrees_with_numpy():
    rng, found = np.random.default_rng(0), aligned_lanes(6)
    for _ in range(50):
        given = np.float32([rng.uniform(-29, 29, WIDTH), np.exp(rng.uniform(-40, 40, WIDTH))])
        a, b = given.astype(float)
        np.testing.assert_allclose(formulas(given, found), a.sum(), atol=1e-4)
        expected = [(2 - a) * b / (b + 1) - a, np.maximum(a, b), np.where(a > 0, b, 7)]
        np.testing.assert_allclose(found[:3], expected, rtol=1e-6, atol=1e-5)
        np.testing.assert_allclose(found[3:5], [np.sqrt(abs(a)), np.exp(-abs(a))], rtol=3e-6)
        np.testing.assert_allclose(found[5], np.log(b), rtol=1e-6, atol=2e-7)


def test_exp_has_a_floor_and_keeps_nan():
    given, found = np.ones((2, WIDTH), np.float32), aligned_lanes(6)
    given[0, :3] = np.inf, 1e30, np.nan
    formulas(given, found)
    np.testing.assert_allclose(found[4, :3], [math.exp(-30), math.exp(-30), np.nan], rtol=1e-5)


def test_arrays_start_on_a_cache_line():
    assert {aligned_lanes(n).ctypes.data % 64 for n in range(1, 20)} == {0}
