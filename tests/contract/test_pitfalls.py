"""Inputs that have broken other tree libraries, each with its right result."""

import copy
import itertools
import multiprocessing
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from families import (
    ESTIMATORS,
    answer,
    assert_same,
    every_classifier,
    every_estimator,
    every_greedy_family,
    every_regressor,
    fitted,
    inner,
    level,
    mixed,
    numbers,
    over,
    reloaded,
    spread,
)
from onnx_running import assert_matches
from scipy import sparse

import weald
from weald.export.archive import read_archive


def fit_steps(family, values, signal, counts=60, weights=None):
    """Fit one column, "x", in which each value has its own signal."""
    rows = np.arange(len(signal)).repeat(counts)
    X = pd.DataFrame({"x": values}).iloc[rows]
    return family().fit(X, family.target(signal)[rows], weights and np.array(weights)[rows])


def signs(model, values):
    """Return the sign of the signal for each value of "x", the same in a short and a long table."""
    X = pd.DataFrame({"x": values})
    short, long = level(model, X), level(model, pd.concat([X] * 100))
    np.testing.assert_array_equal(short, long[: len(X)])
    return np.sign(short).tolist()


@every_estimator
def test_levels_match_by_value(family):
    model = fit_steps(family, pd.Categorical(["a", "b", "c"]), [1, -1, 1])
    assert signs(model, pd.Categorical(["a", "b", "c"], ["z", "b", "c", "a"])) == [1, -1, 1]
    assert signs(model, pd.Categorical(["b"])) == [-1]


@every_estimator
@pytest.mark.parametrize("heavy", [1, -1])
def test_an_unseen_level_takes_the_heavier_side_not_the_missing_one(family, heavy):
    signal = [heavy, -heavy, -heavy]
    model = fit_steps(family, ["a", "b", None], signal, weights=[5, 1, 1])
    assert signs(model, ["new", None]) == [heavy, -heavy]


@every_greedy_family
@pytest.mark.parametrize("heavy", [1, -1])
def test_an_unseen_level_among_many_takes_the_heavier_side(family, heavy):
    towns = [f"t{i}" for i in range(50)] + [None]
    model = fit_steps(family, towns, [heavy] * 40 + [-heavy] * 11, counts=20)
    assert signs(model, ["new", None]) == [heavy, -heavy]


@every_estimator
@pytest.mark.parametrize("values", [[0.0, 1.0], ["a", "b"]])
@pytest.mark.parametrize(("weights", "expected"), [([5, 1], -1), ([1, 5], 1)])
def test_missing_only_at_predict_time_takes_the_heavier_side(family, values, weights, expected):
    model = fit_steps(family, values, [-1, 1], weights=weights)
    assert signs(model, [None, values[0]]) == [expected, -1]
    assert signs(model, [None]) == [expected]


@every_estimator
def test_nulls_are_missing_at_every_entry_point(family):
    plain = pd.DataFrame({"x": np.tile([0, 1, np.nan], 60)})
    y = family.target(np.tile([-1, -2, 3], 60))
    nullable = [plain.astype(dtype) for dtype in ("Int64", "Float64", "boolean")]
    reference = family().fit(plain, y)
    for X in *nullable, *map(pl.from_pandas, nullable):
        model = family().fit(X, y)
        assert np.sign(level(model, X)[:3]).tolist() == [-1, -1, 1]
        assert_same(model, model, X, plain)
        assert_same(reference, reference, X, plain)
        np.testing.assert_array_equal(inner(model).apply(X), inner(model).apply(plain))
        assert model.score(X, y) > 0.9
        np.testing.assert_array_equal(weald.novelty(model, X), weald.novelty(model, plain))
        effects = (weald.shap_values(model, rows[:3], rows[:3]).values for rows in (X, plain))
        np.testing.assert_array_equal(*effects)


@every_estimator
def test_columns_match_by_name(family):
    X, signal = mixed()
    model = fitted(family)
    assert_same(model, model, X, X.iloc[:, ::-1])
    assert_same(model, model, X, X.assign(extra=[{}] * len(X)))
    with pytest.raises(ValueError, match=r"lacks.*'colour'"):
        model.predict(X.drop(columns="colour"))
    doubled = pd.concat([X, X[["size"]]], axis=1)
    with pytest.raises(ValueError, match=r"duplicated: 'size'"):
        model.predict(doubled)
    with pytest.raises(ValueError, match=r"duplicated: 'size'"):
        family().fit(doubled, family.target(signal))


@every_estimator
@pytest.mark.parametrize(
    "pair", [[20240116, 20240117], [1.0, np.nextafter(1, 2)], [1e308, 1.7e308], [0.0, 5e-324]]
)
def test_neighbouring_values_separate(family, pair, tmp_path):
    assert signs(reloaded(fit_steps(family, pair, [-1, 1]), tmp_path), pair) == [-1, 1]


@every_estimator
@pytest.mark.parametrize("scale", [1e-315, 1.7e308])
def test_a_column_at_the_limits_of_float64_is_learnt_and_saved(family, scale, tmp_path):
    x = np.linspace(-1, 1, 40)
    X, y = scale * x[:, None], family.target(x)
    model = family() if family.is_wrapper else family.default()
    assert reloaded(model.fit(X, y), tmp_path).score(X, y) > 0.9


@every_greedy_family
def test_a_value_equal_to_a_threshold_goes_left_in_every_form(family):
    model = fit_steps(family, [1.0, 2.0], [-1, 1])
    around = [np.nextafter(1.5, 0), 1.5, np.nextafter(1.5, 2)]
    assert signs(model, around) == [-1, -1, 1]
    leaves = inner(model).apply(pd.DataFrame({"x": [1.0, *around, 2.0]}))
    np.testing.assert_array_equal(leaves, leaves[[0, 0, 0, 4, 4]])
    effects = weald.shap_values(model, pd.DataFrame({"x": around})).values
    assert np.sign(effects[:, 0]).tolist() == [-1, -1, 1]
    assert set(re.findall(r"x [<>].*", weald.export_text(model))) == {"x <= 1.5", "x > 1.5"}
    assert_matches(model, pd.DataFrame({"x": around}))


@every_estimator
@pytest.mark.parametrize("seen", [True, False])
def test_infinity_stays_with_the_large_values_not_the_missing(family, seen, tmp_path):
    model = fit_steps(family, [0, np.inf if seen else 1, np.nan], [-1, -1, 1])
    probes = [-np.inf, 1e308, np.inf, np.nan]
    lowest = signs(model, [-1e308])[0] if family.is_soft else -1  # A soft model extrapolates.
    assert signs(model, probes) == signs(reloaded(model, tmp_path), probes) == [lowest, -1, -1, 1]
    model = fit_steps(family, [-np.inf, 0, 1, np.inf, np.nan], [1, -1, 1, 1, -1])
    assert signs(reloaded(model, tmp_path), probes) == [1, 1, 1, -1]


@every_estimator
def test_datetimes_have_one_unit_and_nat_is_missing(family):
    days = np.array(["2024-01-16", "2024-01-17", "2024-01-18", "NaT"], "M8[ns]")
    model = fit_steps(family, days, [-1, 1, -1, 1])
    for unit in "s", "ms", "us":
        assert signs(model, days.astype(f"M8[{unit}]")) == [-1, 1, -1, 1]


@every_estimator
def test_odd_names_are_unchanged_in_a_file(family, tmp_path):
    names = ['a,"b"', "<i>&amp;", "$array", "温度 é\n"]
    X, signal = numbers()
    X = pd.DataFrame(X, columns=names)
    model = family().fit(X, family.target(signal))
    assert list(reloaded(model, tmp_path).feature_names_in_) == names
    assert_same(model, reloaded(model, tmp_path), X, X[names[::-1]])


@every_estimator
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_an_unstored_entry_is_a_zero(family, container):
    X = np.tile([[0, 1], [1, 1], [np.nan, 1]], (60, 1))
    model = family().fit(container(X), family.target(np.tile([1, -1, -1], 60)))
    stored = sparse.csr_array(([0.0, 1.0], [0, 1], [0, 2]))
    assert level(model, X[:1]) > 0
    assert_same(model, model, X[:1], sparse.csr_array(X[:1]))
    assert_same(model, model, X[:1], stored)
    assert stored.nnz == 2


@every_estimator
def test_mapped_arrays_work_and_are_never_written_to(family, tmp_path):
    X, signal = numbers()
    y, weights = family.target(signal), np.linspace(0, 2, len(X))
    expected = family.holding_out().fit(X, y, weights)
    for order, mode in itertools.product("CF", ["r", "r+"]):
        arrays, paths = [np.asarray(X, order=order), y, weights], []
        for i, values in enumerate(arrays):
            paths.append(tmp_path / f"{order}{mode}{i}.npy")
            np.save(paths[-1], values)
        mapped = [np.load(path, mmap_mode=mode) for path in paths]
        model = family.holding_out().fit(*mapped)
        assert_same(model, expected, mapped[0], X)
        assert_same(model, expected, np.asarray(mapped[0])[:2], X[:2])
        np.testing.assert_equal(mapped, arrays)


@every_estimator
def test_wild_rows_of_weight_zero_leave_no_trace(family, tmp_path):
    X, signal = mixed()
    wild = X.assign(size=X["size"] * 1e200, count=-7, colour="mauve", town="nowhere")
    y = family.target(signal)
    weights = np.repeat([0.0, 1.0], len(X))
    model = family.holding_out().fit(pd.concat([wild, X]), np.r_[y + 10**9, y], weights)
    weald.save(model, tmp_path / "with.weald")
    weald.save(fitted(family), tmp_path / "without.weald")
    states = [read_archive(tmp_path / name) for name in ("with.weald", "without.weald")]
    for state in (x for whole in states for x in whole["wrapped"] or [whole]):
        for bags in state["history"].get("bags", ()):
            del bags["counted"]  # It gives the trees' rows their numbers in the user's table.
        if family.is_blend:
            del state["history"]["rows"], state["history"]["n_rows"]  # Likewise.
    np.testing.assert_equal(*states)


@every_estimator
def test_almost_all_weights_zero_and_all_of_them(family):
    X, signal = numbers()
    y, weights = family.target(signal), np.zeros(len(X))
    with pytest.raises(ValueError, match="zero"):
        family().fit(X, y, weights)
    weights[7] = 1
    if family.is_wrapper:
        with pytest.raises(ValueError, match="No row can be held out of 1 sample"):
            family().fit(X, y, weights)
        return
    np.testing.assert_allclose(family.default().fit(X, y, weights).predict(X), y[7])


@over([x for x in ESTIMATORS if x.variant != "Pruned"])  # Such a split is too slight to be kept.
@pytest.mark.parametrize("heavy", [1e4, 1e9])
def test_very_uneven_weights_do_not_hide_the_obvious_split(family, heavy):
    X, _ = numbers()
    weights = np.r_[heavy, np.ones(len(X) - 1)]
    free_leaves = {"leaf_penalty": 0} if family.is_optimal else {}
    model = family(**free_leaves).fit(X, family.target(np.sign(X[:, 1])), weights)
    assert np.mean(np.sign(level(model, X)) == np.sign(X[:, 1])) > 0.95


@every_estimator
@pytest.mark.parametrize("n_rows", [1, 2, 100])
def test_a_constant_target_gives_the_constant(family, n_rows, tmp_path):
    X, _ = mixed(n_rows)
    if family.is_wrapper and n_rows == 1:
        with pytest.raises(ValueError, match="No row can be held out of 1 sample"):
            family().fit(X, [7])
        return
    model = reloaded(family.default().fit(X, [7] * n_rows), tmp_path)
    new, _ = mixed(seed=1)
    assert (model.predict(new) == 7).all()
    assert not inner(model).feature_importances_.any()
    if family.classifies:
        np.testing.assert_array_equal(model.predict_proba(new), np.ones((len(new), 1)))


@every_estimator
@pytest.mark.parametrize("value", [3.0, 0.0, np.nan, "text", None])
def test_constant_columns_give_the_mean(family, value, tmp_path):
    X, y = pd.DataFrame({"a": [value] * 100, "b": [value] * 100}), [0, 0, 0, 1] * 25
    model = reloaded(family.default().fit(X, y), tmp_path)
    expected = 0 if family.aims_at_median else 0.25
    np.testing.assert_allclose(answer(model, X).reshape(100, -1)[:, -1], expected, atol=0.02)
    assert not inner(model).feature_importances_.any()


@every_regressor
def test_predictions_scale_and_shift_with_the_target(family):
    X, y = mixed()
    y = np.round(y * 1024) / 1024  # So that the shift itself rounds nothing away.
    model = family.holding_out().fit(X, y)
    for scale, shift in (1e-6, 0), (1e6, 0), (1, 1e9), (2.0**-600, 0), (2.0**500, 0):
        moved = family.holding_out().fit(X, y * scale + shift)
        np.testing.assert_allclose((moved.predict(X) - shift) / scale, model.predict(X), atol=1e-4)
        np.testing.assert_allclose(spread(moved, X) / scale, spread(model, X), atol=1e-4)


@every_estimator
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_gaps_in_the_target_are_counted_and_the_first_is_named(family, bad):
    X, signal = numbers()
    y = family.target(signal).astype(float)
    y[[17, 40, 41]] = bad
    with pytest.raises(ValueError, match=r"3 of 300 rows.*row 17\b"):
        family().fit(X, y)


@every_regressor
def test_half_the_targets_equal_and_one_far_outlier(family):
    X, y = numbers()
    y[::2], y[1] = 0, 1e12
    model = family.default().fit(X, y)
    mean, std = model.predict(X), spread(model, X)
    assert np.isfinite(np.log(std) + ((y - mean) / std) ** 2).all()
    assert family.is_wrapper or np.isfinite(model.predict_dist(X).logpdf(y)).all()


@every_estimator
def test_thirty_rows_are_enough_for_the_defaults(family):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(530, 3))
    y = family.target(X[:, 0] + rng.normal(0, 0.1, len(X)))
    least = 0.6 if family.is_one_tree and not family.is_greedy else 0.75
    assert family.default().fit(X[:30], y[:30]).score(X[30:], y[30:]) > least


@every_classifier
def test_a_continuous_target_or_too_many_classes_are_refused(family):
    X, signal = numbers(1500)
    with pytest.raises(ValueError, match=r"continuous.*regressor"):
        family().fit(X, signal)
    with pytest.raises(ValueError, match=r"1,500 classes and the limit.*regressor"):
        family().fit(X, np.arange(1500))


@every_estimator
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_fits_and_predicts_alike(family):
    X, signal = numbers(3000, 6) if family.is_slow else numbers(20_000, 16)
    y = family.target(signal)
    model = family(n_jobs=2).fit(X, y)
    expected = answer(model, X)

    def in_child():
        np.testing.assert_array_equal(answer(model, X), expected)
        np.testing.assert_array_equal(answer(family(n_jobs=2).fit(X, y), X), expected)

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@every_estimator
def test_eight_threads_predict_and_fit_at_once(family):
    X, signal = mixed()
    y, new = family.target(signal), mixed(5000 if family.is_blend else 20_000, seed=1)[0]
    expected, fresh = answer(fitted(family), new), copy.deepcopy(fitted(family))
    fresh.set_params(n_jobs=2)

    def work(thread):
        """All ask one model, which has built no cache yet. Three also fit their own."""
        own = [family.holding_out().fit(X, y)] if thread < 3 else []
        return [answer(model, new) for model in (*own, fresh)]

    with ThreadPoolExecutor(8) as pool:
        for found in itertools.chain(*pool.map(work, range(8))):
            np.testing.assert_array_equal(found, expected)
