import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from weald.distributions import mixture as module
from weald.distributions.mixture import Components, Mixture


def answers(dist, y):
    return {
        "mean": dist.mean(),
        "std": dist.std(),
        "quantile": dist.quantile([0.1, 0.5, 0.99]),
        "lower": dist.interval()[0],
        "sample": dist.sample(5, random_state=0),
        "logpdf": dist.logpdf(y),
        "cdf": dist.cdf(y),
        "sf": dist.sf(y),
        "crps": dist.crps(y),
        "improvement": dist.expected_improvement(y),
    }


@pytest.mark.parametrize("n", [0, 1, 4])
@pytest.mark.parametrize("d", [1, 2])
def test_shapes(mixture, simulated, n, d):
    dist, outputs = mixture(*simulated(n, d, 3)), (d,) if d > 1 else ()
    special = {"quantile": (n, 3, *outputs), "sample": (n, 5, *outputs), "logpdf": (n,)}
    for name, answer in answers(dist, np.zeros((n, *outputs))).items():
        assert answer.shape == special.get(name, (n, *outputs)), name
    assert len(dist) == n
    assert dist.cov().shape == (n, *outputs, *outputs)
    assert dist.var().shape == dist.quantile(0.5).shape == dist.cdf(0).shape == (n, *outputs)
    assert dist.quantile([]).shape == dist.sample(0).shape == (n, 0, *outputs)


@pytest.mark.parametrize(("d", "n_components"), [(1, 1), (1, 45), (3, 1), (3, 45)])
def test_blocks_and_threads_change_no_bit(mixture, simulated, monkeypatch, d, n_components):
    parts = simulated(23, d, n_components)
    y = np.random.default_rng(0).normal(size=(23, d))
    y[::3, 0] = np.nan

    def everything(dist):
        return answers(dist, y), dist.cov(), d > 1 and answers(dist.condition({0: y[:, 0]}), 0.5)

    expected = everything(mixture(*parts))
    for size, n_threads in (1, 1), (5, 3):
        monkeypatch.setattr(module, "_BLOCK_ROWS", size)
        np.testing.assert_equal(everything(mixture(*parts, n_threads=n_threads)), expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("scale", "shift"), [(2.0**-600, 0), (2.0**500, 0), (1, 1e9)])
def test_results_scale_and_shift_with_the_target(mixture, simulated, scale, shift):
    weights, means, covariances = simulated(6, 2, 5)
    means, y = (means * 1024).round() / 1024, np.arange(12).reshape(6, 2) / 4 - 1
    plain = mixture(weights, means, covariances)
    moved = mixture(weights, means * scale + shift, covariances, scale)
    expected = answers(plain, y)
    for name, found in answers(moved, y * scale + shift).items():
        if name in ("mean", "quantile", "lower", "sample"):
            np.testing.assert_allclose((found - shift) / scale, expected[name], atol=3e-16 * shift)
        elif name == "logpdf":
            np.testing.assert_allclose(found + 2 * np.log(scale), expected[name], rtol=1e-12)
        else:
            np.testing.assert_array_equal(found / (1 if "f" in name else scale), expected[name])
    given = moved.condition({0: scale + shift}).std() / scale
    np.testing.assert_allclose(given, plain.condition({0: 1}).std(), rtol=1e-6)


def test_intervals_hold_only_a_block_in_memory():
    def source(rows):
        shape = (len(rows), 1, 1, 512)
        return Components(np.full(shape, 1 / 512)[:, 0, 0], np.zeros(shape)[:, 0], np.ones(shape))

    dist = Mixture(source, 50_000, 512, np.ones(1), None, 2)
    dist[0].interval()
    tracemalloc.start()
    _, upper = dist.interval(0.9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(upper, 1.6448536269514722)
    assert peak < 60e6  # All the components would take 600 MB.


def test_blocks_shrink_where_a_row_is_much_work():
    sizes = []

    def source(rows):
        sizes.append(len(rows))
        weights = np.eye(1, 4096)[[0] * len(rows)]
        return Components(weights, weights[:, None], np.ones((len(rows), 1, 1, 4096)))

    dist = Mixture(source, 100, 4096, np.ones(1), None, 1)[::2].marginal(0)
    assert sizes == []
    dist.mean()
    assert sizes.pop() == 50
    dist.crps(0)
    assert max(sizes) <= 8


@pytest.mark.parametrize(
    "rows",
    [
        2,
        -1,
        np.uint8(3),
        slice(1, None, 2),
        slice(None, None, -1),
        [4, -5, 4],
        [],
        np.arange(5) > 2,
    ],
)
def test_rows_are_chosen_as_in_numpy(mixture, simulated, rows):
    dist = mixture(*simulated(5, 1, 3))
    np.testing.assert_array_equal(dist[rows].mean(), np.atleast_1d(dist.mean()[rows]), strict=True)


def test_narrow_integers_index_a_long_batch(mixture, simulated):
    dist = mixture(*simulated(300, 1, 1))
    np.testing.assert_array_equal(dist[np.int8([-1, 5])].mean(), dist.mean()[[-1, 5]])


@pytest.mark.parametrize("rows", [5, -6, [0, 5], [True], 1.0, "a", (0, 1), [[0]], None])
def test_other_indices_are_refused(mixture, simulated, rows):
    with pytest.raises(IndexError, match=r"out of range|mask"):
        mixture(*simulated(5, 1, 3))[rows]


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_are_matched_by_name(mixture, simulated, table):
    dist = mixture(*simulated(3, 2, 3), names=("a", "b"))
    y = table({"note": ["x", "y", "z"], "b": [1, None, 3], "a": [0.5, 0.25, 0.0]})
    values = np.array([[0.5, 1], [0.25, np.nan], [0, 3]])
    values.flags.writeable = False
    np.testing.assert_equal(answers(dist, y), answers(dist, values))
    for column in y, y["b"]:
        np.testing.assert_array_equal(dist.marginal("b").cdf(column), dist.cdf(values)[:, 1])
    np.testing.assert_array_equal(dist.cdf(y[:1]), dist.cdf(values[[0, 0, 0]]))
    with pytest.raises(ValueError, match=r"lacks columns.*'b'"):
        dist.cdf(table({"a": [1, 2, 3], "c": [1, 2, 3]}))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.cdf([1, 2, 3]), r"shape \(3, 2\) or \(1, 2\), but has shape \(3,\)"),
        (lambda d: d.logpdf(np.ones((2, 3))), r"has shape \(2, 3\)"),
        (lambda d: d.marginal(0).crps([1]), r"shape \(3,\), but has shape \(1,\)"),
        (lambda d: d.sf("high"), "text"),
        (lambda d: d.expected_improvement(None), "best must hold numbers"),
        (lambda d: d.quantile([0.5, 95]), "between 0 and 1, not 95"),
        (lambda d: d.quantile(np.nan), "not nan"),
        (lambda d: d.quantile([[0.5]]), "one number or a list"),
        (lambda d: d.interval(90), "level must be between"),
        (lambda d: d.interval([0.5, 0.9]), "one number"),
        (lambda d: d.sample(-1), "n_samples"),
        (lambda d: d.sample(1.5), "n_samples"),
        (lambda d: d.marginal("slumb"), "Did you mean 'slump'"),
        (lambda d: d.marginal([]), "at least one"),
        (lambda d: d.marginal(["slump", 0]), "repeated"),
        (lambda d: d.condition({0: 1, 1: 1}), "leaves no output"),
        (lambda d: d.condition({"slump": [1, 2]}), r"'slump' must be one number or have shape"),
        (lambda d: d.condition({"slump": [1, np.inf, 2]}), "infinite in 1 of 3 rows"),
    ],
)
def test_mistakes_are_named(mixture, simulated, call, message):
    with pytest.raises(ValueError, match=message):
        call(mixture(*simulated(3, 2, 3), names=("slump", "flow")))


def test_a_tuple_is_a_name_or_a_list(mixture, simulated):
    dist = mixture(*simulated(3, 3, 2), names=(("a", 1), "a", "b"))
    assert dist.marginal(("a", 1)).output_names == (("a", 1),)
    assert dist.marginal(("b", "a")).output_names == ("b", "a")


def test_a_derived_mixture_owns_its_arguments_and_pickles(mixture, simulated):
    rows, observed = np.array([2, 0]), np.array([0.5, 1.0])
    dist = mixture(*simulated(3, 3, 2), names=("a", "b", "c"))[rows].condition({"b": observed})
    expected = dist.mean()
    rows[:], observed[:] = 1, 9
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(dist)).mean(), expected)
    assert repr(dist) == "Mixture(rows=2, components=2, outputs=['a', 'c'])"
