import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threaded_workers import own_rows, run_on_workers

from weald.tables.examples import learn_examples
from weald.training.outliers import clip_outliers

pytestmark = pytest.mark.filterwarnings("ignore:.*taken as")
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(1000, 3)), RNG.normal(50, 10, 1000)


def clipped(y, X=X):
    options = {"classify": False, "class_weight": None, "categorical_features": None}
    _, target, rows = learn_examples(X[: len(y)], y, None, None, **options)
    return clip_outliers(rows, target).y.reshape(np.shape(y))


@pytest.mark.parametrize(
    ("n_rows", "slips"),
    [
        (1000, [99999]),
        (1000, [-999]),
        (1000, [500]),
        (1000, [1e308, -1e308]),
        (1000, [9999, 5e5, 800]),
        (1000, [99999] * 40),
        (1000, [-999] * 40),
        (1000, [9999] * 200 + [-999] * 3),
        (15, [99999]),
    ],
)
def test_slips_are_moved_to_the_nearest_other_target(n_rows, slips):
    y, sound = Y[:n_rows].copy(), Y[len(slips) : n_rows]
    y[: len(slips)] = slips
    np.testing.assert_array_equal(clipped(y), y.clip(sound.min(), sound.max()))


def test_a_slip_among_counts_and_one_in_a_repeated_row():
    counts = RNG.poisson(0.3, 1000).astype(float)
    assert clipped(np.r_[999, counts[1:]]).max() == counts[1:].max()
    y = np.r_[99999, Y[1:200]].repeat(3)
    assert clipped(y, X.repeat(3, axis=0)).max() == Y[1:200].max()


def test_each_output_is_judged_by_itself_and_named():
    y = pd.DataFrame({"u": Y, "v": np.r_[Y[:5], 1e5, Y[6:]]})
    with pytest.warns(UserWarning, match=r"y \('v'\) is 100000 in row 5 "):
        found = clipped(y)
    np.testing.assert_array_equal(found[:, 0], Y)
    assert found[:, 1].max() < 100


@pytest.mark.parametrize(
    "y",
    [
        np.zeros(1000),
        np.r_[5000.0, np.zeros(999)],
        (RNG.random(1000) < 0.01) * 1.0,
        (RNG.random(1000) < 0.06) * RNG.lognormal(7, 1.3, 1000),
        np.where(RNG.random(1000) < 0.03, RNG.lognormal(12, 0.3, 1000), Y),
        Y + 1e4 * (X[:, 1] > np.sort(X[:, 1])[-5]),
        np.where(X[:, 0] > 1, 999, Y),
        np.where(np.arange(1000) % 10, 1000 + Y, 0),
        np.array([1.0, 2, 1000]),
    ],
    ids=[
        "constant",
        "one",
        "rare",
        "claims",
        "many large",
        "set apart by a column",
        "a price of 999",
        "failed runs",
        "three rows",
    ],
)
def test_what_belongs_in_the_mean_is_left(y):
    np.testing.assert_array_equal(clipped(y), y)


def test_long_tails_are_hardly_ever_clipped():
    rng = np.random.default_rng(1)
    draws = [rng.standard_cauchy, lambda n: rng.pareto(1.2, n), lambda n: rng.lognormal(0, 2, n)]
    samples = [draw(n) for draw in draws for n in (30, 300) for _ in range(100)]
    assert sum((clipped(y) != y).any() for y in samples) <= 3


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(-300, 300), st.sampled_from([-1, 1]), st.integers(0, 99))
def test_the_unit_and_the_sign_make_no_difference(exponent, sign, row):
    y, factor = Y[:100].copy(), sign * 2.0**exponent
    y[row] = 1e4
    np.testing.assert_array_equal(clipped(y * factor), clipped(y) * factor)


def test_peers_clip_the_codes_that_one_machine_does():
    y = np.where(np.arange(1000) < 90, -999, Y)

    def work(comm):
        own = own_rows(comm, [50, 0, 950], [0, 1, 2], X=X, y=y)
        options = {"classify": False, "class_weight": None, "categorical_features": None}
        _, target, rows = learn_examples(own["X"], own["y"], None, None, **options)
        return clip_outliers(rows, target).y[:, 0]

    np.testing.assert_array_equal(np.concatenate(run_on_workers(3, work)), y.clip(Y[90:].min()))
