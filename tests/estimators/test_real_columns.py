"""Times and free text in a booster: zones, series, gaps, words, design and refusals."""

import io

import numpy as np
import pandas as pd
import pytest
from column_cases import daily, hourly, rmse, split_in_time, titles
from onnx_running import assert_matches
from threaded_workers import assert_same_model, fit_on_workers

import weald
from weald.tables.text.tokens import TextMatrix


def booster(**parameters):
    return weald.GradientBoostingRegressor(random_state=0, **parameters)


def coverage(model, X, y):
    low, high = model.predict_dist(X).interval(0.9)
    return np.mean((low <= y) & (y <= high))


@pytest.fixture(scope="module")
def on_titles():
    X, y = titles()
    return booster().fit(X, pd.Series(y, name="pay"))


@pytest.fixture(scope="module")
def on_shops():
    X, y, *later = split_in_time(*daily(600, slopes=(0.02, -0.01, 0.0)))
    return booster().fit(X, y), *later


def test_the_clock_is_local_across_daylight_saving():
    """Training is in winter time, and the later rows in summer time."""
    X, y = hourly(48, "Europe/Paris", "2023-02-18")
    past, y, later, later_y = split_in_time(X, y)
    model = booster().fit(past, y)
    assert rmse(model.predict(later), later_y) < 0.45
    in_tokyo = later.assign(when=later["when"].dt.tz_convert("Asia/Tokyo"))
    assert (model.predict(in_tokyo) == model.predict(later)).all()


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Halifax", "Australia/Melbourne"])
@pytest.mark.parametrize("read", ["pandas", "weald", "format", "objects"])
def test_a_file_with_utc_offsets_gives_the_model_of_its_zone(zone, read, tmp_path):
    X, y = hourly(35, zone)
    X = X.round({"heat": 3})
    X.to_csv(path := tmp_path / "t.csv", index=False)
    saved = {
        "pandas": lambda: pd.read_csv(path),
        "weald": lambda: weald.read_table(path),
        "format": lambda: weald.read_table(path, date_format="%Y-%m-%d %H:%M:%S%z"),
        "objects": lambda: pd.read_csv(path, converters={"when": pd.Timestamp}),
    }[read]()
    clean, other = (booster(n_estimators=10, time=None).fit(x, y) for x in (X, saved))
    year = hourly(370, zone)[0][::7]
    assert (clean.predict(year) == other.predict(year)).all()


def test_times_from_several_places_are_on_the_clock_of_utc():
    text = "when\n2024-01-01T09:00+01:00\n2024-01-01T10:00-05:00\n2024-01-02T09:00+09:00\n"
    model = weald.DecisionTreeRegressor().fit(pd.read_csv(io.StringIO(text)), [1, 2, 3])
    assert model.model_.schema.zone(0) == "UTC"


def test_each_series_continues_its_own_trend(on_shops):
    model, later, y = on_shops
    errors = pd.Series(model.predict(later) - y).groupby(later["shop"].to_numpy()).mean()
    assert errors.abs().max() < 0.4  # With no trend, 1.5.
    assert 0.85 < coverage(model, later, y) < 0.99


def test_the_text_of_a_model_gives_its_trend(on_shops):
    assert "and shop is shop 1, hold when at" in weald.export_text(on_shops[0], max_depth=1)


def test_the_last_stage_is_the_prediction(on_shops):
    model, later, _ = on_shops
    *_, last = model.staged_predict(later[:20])
    np.testing.assert_allclose(last, model.predict(later[:20]))


def test_shap_interactions_of_later_rows_add_up(on_shops):
    model, later, _ = on_shops
    values = weald.shap_interaction_values(model, later[:5])
    total = values.values.sum(axis=(1, 2)) + values.base_values
    np.testing.assert_allclose(total, model.predict(later[:5]))


def test_intervals_hold_within_the_span_and_after_it_in_random_walks():
    inside, after, growths = [], [], []
    for seed in range(16):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"when": pd.date_range("2020-01-01", periods=500)})
        y, is_held = rng.normal(size=500).cumsum(), rng.random(400) < 0.2
        model = booster().fit(X[:400][~is_held], y[:400][~is_held])
        inside.append(coverage(model, X[:400][is_held], y[:400][is_held]))
        after.append(coverage(model, X[400:], y[400:]))
        near, far = model.predict_dist(X.iloc[[401, 499]]).std()
        growths.append(far / near)
    assert np.median(growths) > 1.5
    assert 0.85 < np.mean(inside) < 0.96
    assert np.mean(after) > 0.8


def test_a_time_that_says_nothing_costs_nothing():
    rng = np.random.default_rng(0)
    born = pd.Timestamp("1950") + pd.to_timedelta(np.sort(rng.integers(0, 18_000, 1500)), "D")
    X = pd.DataFrame({"when": born, "dose": rng.normal(size=1500)})
    X, y, later, later_y = split_in_time(X, X["dose"].to_numpy() + rng.normal(0, 0.5, 1500))
    model = booster().fit(X, y)
    assert rmse(model.predict(later), later_y) < 0.55
    assert 0.85 < coverage(model, later, later_y) < 0.96


def test_a_price_that_rises_with_time_keeps_its_own_effect():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"when": pd.date_range("2021-01-01", periods=900)})
    X["price"] = np.linspace(10, 20, 900) + rng.normal(0, 0.7, 900)
    model = booster().fit(X, 200 - 8 * X["price"] + rng.normal(0, 1, 900))
    tomorrow = pd.DataFrame({"when": pd.Timestamp("2023-06-20"), "price": [12.0, 15, 18]})
    np.testing.assert_allclose(model.predict(tomorrow), [104, 80, 56], atol=2)
    assert model.feature_importances_[1] > 0.95


@pytest.mark.parametrize("fault", ["2099-12-31", "2026-01-01", "1900-01-01", "sparse column"])
def test_stray_dates_do_not_spoil_a_forecast(fault):
    X, y, later, later_y = (x.copy() for x in split_in_time(*daily(600)))
    if fault == "sparse column":
        X, later = (x.assign(call=x["when"].where(x.index % 20 == 0)) for x in (X, later))
    else:
        X.iloc[5, 0] = pd.Timestamp(fault)
    assert rmse(booster().fit(X, y).predict(later), later_y) < 0.45


def test_a_growing_series_is_not_taken_for_a_percentage():
    X, y, later, later_y = split_in_time(*daily(900, slopes=(0.07,), noise=1))
    shift = 99.5 - y.max()
    model = booster().fit(X, y + shift)
    assert coverage(model, later, later_y + shift) > 0.8


def test_a_trend_stops_at_a_bound():
    X, y = daily(500)
    model = weald.RandomForestRegressor(n_estimators=10, support=(-2, 8), random_state=0).fit(X, y)
    far = pd.DataFrame({"when": pd.to_datetime(["2024-06-01"]), "shop": "shop 0"})
    assert model.predict(far).item() == 8
    values = weald.shap_values(model, far)
    assert values.values.sum() + values.base_values.item() == pytest.approx(8)
    assert_matches(model, far)


@pytest.mark.parametrize("case", ["validation", "constraint"])
def test_later_intervals_are_no_wider_than_need_be(case):
    X, y, later, _ = split_in_time(*daily(1100, slopes=(0.05,), noise=1))
    X, later = (x.assign(heat=x.index % 7) for x in (X, later))
    if case == "validation":
        X, y, *validation = split_in_time(X, y)
        model = booster().fit(X, y, X_val=validation[0], y_val=validation[1])
    else:
        model = booster(monotonic_cst={"heat": 1}).fit(X, y)
    assert np.median(model.predict_dist(later).std()) < 2


def test_words_with_vowel_signs_are_read():
    rng = np.random.default_rng(0)
    words, is_bad = ["किताब", "पानी", "लड़की", "मिठाई", "दुकान", "सामान"], rng.random(300) < 0.5
    X = pd.DataFrame({"n": [" ".join([*rng.choice(words, 7), "खराब" * int(x)]) for x in is_bad]})
    assert rmse(booster().fit(X[:200], is_bad[:200] * 1.0).predict(X[200:]), is_bad[200:]) < 0.1


def test_a_number_can_be_the_time():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"year": np.arange(1990, 2026).repeat(12), "x": rng.normal(size=432)})
    y, is_past = (X["year"] - 1990) / 4 + X["x"] + rng.normal(0, 0.3, 432), X["year"] < 2018
    timed, plain = (booster(time=x).fit(X[is_past], y[is_past]) for x in ("year", "auto"))
    assert rmse(timed.predict(X[~is_past]), y[~is_past]) < 0.7
    assert not hasattr(plain, "forward_scores_")


def test_gaps_in_time_and_missing_times_are_taken():
    X, y, later, later_y = split_in_time(*hourly(48))
    kept = (X.index < 200) | (X.index > 400)
    X = X.assign(when=X["when"].mask(X.index % 20 == 0))
    model = booster().fit(X[kept], y[kept])
    assert rmse(model.predict(later), later_y) < 0.5
    assert np.isfinite(model.predict_dist(X[:1]).std()).all()


def test_the_days_between_two_times_are_used():
    rng = np.random.default_rng(0)
    sent = pd.Timestamp("2020") + pd.to_timedelta(rng.uniform(0, 1500, 800), "D")
    waited = rng.uniform(0, 20, 800)
    X = pd.DataFrame({"sent": sent, "paid": sent + pd.to_timedelta(waited, "D")})
    model = booster().fit(X[:600], waited[:600])
    assert rmse(model.predict(X[600:]), waited[600:]) < 0.5
    values = weald.shap_values(model, X[600:])
    np.testing.assert_allclose(values.values.sum(1) + values.base_values, model.predict(X[600:]))


def test_calibrating_on_later_rows_mends_their_intervals():
    X, y, later, later_y = split_in_time(*hourly(60))
    later_y = later_y + np.random.default_rng(1).normal(0, 1.5, len(later))
    model = booster().fit(X, y)
    within = model.predict_dist(X[:50]).std()
    assert coverage(model, later[1::2], later_y[1::2]) < 0.6
    model.calibrate(later[::2], later_y[::2])
    assert 0.83 < coverage(model, later[1::2], later_y[1::2]) < 0.97
    assert (model.predict_dist(X[:50]).std() == within).all()


def test_a_constraint_on_the_time_holds_for_later_rows():
    X, y = daily(400)
    model = booster(monotonic_cst={"when": 1}).fit(X, y)
    days = pd.DataFrame({"when": pd.date_range("2020-06-01", periods=600), "shop": "shop 0"})
    assert (np.diff(model.predict(days)) >= 0).all()


def test_rules_name_parts_of_the_calendar_in_words():
    tree = weald.DecisionTreeRegressor(max_leaf_nodes=6).fit(*hourly())
    text = str(weald.export_rules(tree))
    assert "weekday of when is Sat or Sun" in text
    assert "time of day of when is after 08:30 and by 16:30" in text


def test_a_soft_models_jacobian_is_its_slope_in_time():
    X, y, later, _ = split_in_time(*hourly(20))
    model = weald.SoftTreeRegressor(n_epochs=60, random_state=0).fit(X, y)
    rows = pd.concat([X[5:8], later[5:8]])
    rows["when"] += pd.Timedelta("20min")
    before, after = (rows.assign(when=rows["when"] + pd.Timedelta(x, "s")) for x in (-300, 300))
    slopes = (model.predict(after) - model.predict(before)) / 600
    np.testing.assert_allclose(model.predict_jacobian(rows)[:, 0], slopes, 0.05, 2e-6)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"time": "title"}, "must be a column of datetimes or numbers"),
        ({"time": "day"}, "time.*'day'"),
        ({"text_features": ["hours"]}, "'hours' holds numbers or times, and not text"),
        ({"text_features": ["note"]}, "text_features.*'note'"),
    ],
)
def test_a_wrong_column_is_refused_by_name(parameters, message):
    with pytest.raises(ValueError, match=message):
        booster(**parameters).fit(*titles(60))


def test_codes_names_and_plain_categories_are_not_free_text():
    rng = np.random.default_rng(0)
    words = np.array(["".join(x) for x in rng.choice(list("aeiloprstn"), (60, 6))])
    columns = {
        "code": [f"AB-{k}" for k in rng.integers(0, 80, 600)],
        "town": rng.choice(words, 600),
        "name": [" ".join(x) for x in rng.choice(words, (600, 2))],
        "answer": rng.choice(["I do not agree at all", "I agree with most of it"], 600),
    }
    y = rng.normal(size=60)[pd.factorize(columns["town"])[0]] + rng.normal(0, 0.3, 600)
    with pytest.warns(UserWarning, match="Left out 'name'"):
        model = booster(n_estimators=5).fit(pd.DataFrame(columns), y)
    assert not model.model_.schema.vocabularies


def test_only_ngrams_of_three_groups_or_more_are_kept():
    X, y = titles(200)
    X.loc[:9, "title"] += " zebedee"
    hashed = TextMatrix.of(["zebedee"])
    buckets = (hashed.tokens @ hashed.buckets).indices
    for groups, is_kept in (None, True), (np.arange(200) // 10, False):
        schema = booster(n_estimators=2).fit(X, y, groups=groups).model_.schema
        assert np.isin(buckets, schema.vocabularies[0].buckets).any() == is_kept


def test_notes_that_say_nothing_do_not_shrink_the_intervals():
    (X, _), (new, _), rng = titles(), titles(seed=1), np.random.default_rng(0)
    y, new_y = (x["hours"].to_numpy() + rng.normal(size=400) for x in (X, new))
    model = booster().fit(X, y)
    assert rmse(model.predict(new), new_y) < 1.1
    assert 0.85 < coverage(model, new, new_y) < 0.96


def test_empty_missing_and_foreign_texts_are_answered(on_titles):
    rows = pd.DataFrame({"title": ["", None, "看护", "!!!", "x" * 10_000], "hours": 0.0})
    assert np.abs(on_titles.predict(rows)).max() < 3


def test_a_warm_start_reads_new_texts():
    model = booster(n_estimators=5, warm_start=True).fit(*titles())
    model.set_params(n_estimators=60).fit(*titles(seed=1))
    X, y = titles(seed=2)
    assert rmse(model.predict(X), y) < 0.8


def test_partial_dependence_keeps_each_rows_words(on_titles):
    X = titles(20, seed=1)[0]
    found = weald.partial_dependence(on_titles, X, ["hours"], custom_values={"hours": [1.0]})
    assert found.average.item() == pytest.approx(on_titles.predict(X.assign(hours=1.0)).mean())


def test_design_reads_a_text_that_is_fixed(on_titles):
    title = "chief surgeon of a new ward"
    design = weald.inverse_design(on_titles, None, maximize="pay", fixed={"title": title})
    assert design.x["title"].item() == title
    assert design.candidates["mean_pay"][0] == pytest.approx(on_titles.predict(design.x)[0])


def test_suggest_reads_its_candidates_texts(on_titles):
    batch = weald.suggest(on_titles, maximize=0, candidates=titles(seed=1)[0], n=3, random_state=0)
    assert batch["title"].str.contains("chief surgeon").all()
    np.testing.assert_allclose(batch["mean"], on_titles.predict(batch), atol=0.05)


def test_a_distilled_tree_reads_the_text_too(on_titles):
    assert weald.distill(on_titles, titles()[0], n_samples=1000, random_state=0).fidelity_ > 0.8


def test_onnx_refuses_free_text_by_name(on_titles):
    with pytest.raises(ValueError, match=r"free text in 'title'.*text_features=None"):
        weald.to_onnx(on_titles)


def test_the_report_has_the_error_on_later_rows(tmp_path):
    X, y = daily(200)
    weald.report(booster(n_estimators=20).fit(X, y), X, y, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "Error on later rows" in page
    assert "may be a leak" not in page


def test_the_report_shows_no_ones_words(on_titles, tmp_path):
    weald.report(on_titles, *titles(), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "free text" in page
    assert "surgeon" not in page


def test_the_plot_has_a_line_for_each_fold(on_shops, on_titles):
    ax = weald.plot.error_over_time(on_shops[0])
    assert "2021" in [label.get_text() for label in ax.get_xticklabels()]
    drawn = np.concatenate([x.get_ydata() for x in ax.lines if x.get_marker() == "o"])
    np.testing.assert_allclose(drawn, on_shops[0].forward_scores_["rmse"])
    with pytest.raises(ValueError, match="no errors on later rows"):
        weald.plot.error_over_time(on_titles)


@pytest.mark.parametrize("holders", [[0, 0], [0, 1]])
def test_workers_fit_the_same_horizon_as_one_machine(holders):
    X, y = daily(500)
    model = booster(n_estimators=20)
    assert_same_model(fit_on_workers(model, [200, 300], holders, X, y), model.fit(X, y))


def test_workers_refuse_free_text_by_name():
    with pytest.raises(ValueError, match="The text in 'title' cannot be read on Dask"):
        fit_on_workers(booster(text_features=["title"]), [200, 200], [0, 1], *titles())
