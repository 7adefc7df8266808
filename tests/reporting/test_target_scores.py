"""The report's scores, baselines and warnings for censored values, counts, exposure and gaps."""

import html
import re

import numpy as np
import pytest
from families import reloaded
from scipy import stats
from sklearn import metrics
from target_cases import COUNTS, GAPS, HIGH, LOW, SURVIVAL, TEST, TRAIN, YEARS, X, booster

import weald
from weald.estimators.scoring import observe_truth
from weald.estimators.wrapping.fitting import FitData
from weald.explain.predictions import Predictions
from weald.plot.survival_curves import draw_survival
from weald.reporting import checks, pictures
from weald.reporting.evaluation import Evaluation
from weald.reporting.scores import further_scores, main_scores
from weald.reporting.training_overlap import are_new

EXPOSED = X.assign(years=YEARS)
CASES = {
    "censored": (X, SURVIVAL, {}, "“days” is a number of at least 0, as inferred .* censored in"),
    "counts": (X, COUNTS, {"support": "count"}, "whole number of at least 0, as declared"),
    "exposure": (EXPOSED, COUNTS, {"exposure": "years"}, "“years” is the exposure.*constant rate"),
    "gaps": (X, GAPS, {}, f"“v” is a number, .* missing in {GAPS['v'].isna().sum()} rows"),
}


def scored(model, table, y):
    evaluation = Evaluation.on_new_rows(model, table[TEST], y[TEST])
    scores = [*main_scores(evaluation, model), *further_scores(evaluation)]
    return {(x.name, x.output): x for x in scores}


@pytest.mark.parametrize("case", CASES)
def test_the_page_describes_the_target_and_raises_no_false_alarm(case, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures.Figure, "savefig", lambda *_, **__: None)
    table, y, settings, words = CASES[case]
    model = booster(**settings).fit(table, y)
    page = weald.report(model, table, y, tmp_path / "page.html", show_rows=True).read_text("utf-8")
    text = " ".join(html.unescape(page).split())
    assert re.search(words, text)
    assert "A copy of the model" in text
    assert "None of the checks found anything amiss" in text
    assert ("Survival curves" in text) == (case == "censored")
    assert not re.search(r"\b(nan|inf)\b", text)
    assert are_new(
        booster(**settings).fit(table[TRAIN], y[TRAIN]).model_, table[TEST], y[TEST]
    ) == (
        True,
        [],
    )


def test_censored_scores_stand_beside_the_likeliest_constant_distribution():
    model = booster().fit(X[TRAIN], SURVIVAL[TRAIN])
    scores, low, is_open = scored(model, X, SURVIVAL), LOW[TEST], np.isinf(HIGH[TEST])
    assert [name for name, _ in scores][:2] == ["concordance", "censored log score"]
    assert scores["concordance", 0][3:] == (model.score(X[TEST], SURVIVAL[TEST]), 0.5)
    fit = stats.lognorm(*stats.lognorm.fit(stats.CensoredData.right_censored(low, is_open), floc=0))
    own = model.predict_dist(X[TEST]).logpdf(SURVIVAL[TEST])
    expected = -own.mean(), -np.where(is_open, fit.logsf(low), fit.logpdf(low)).mean()
    assert scores["censored log score", 0][3:] == pytest.approx(expected, abs=1e-5)


def test_auto_keeps_the_log_score_of_its_folds(tmp_path):
    table, y = X[:200], SURVIVAL[:200]
    auto = reloaded(weald.AutoRegressor(effort="fast", random_state=0).fit(table, y), tmp_path)
    evaluation = Evaluation.of_folds(auto, FitData.read(table, y, None, None, False))
    _, log_score = main_scores(evaluation, auto)
    on_new_rows = scored(auto, X, SURVIVAL)[log_score.name, 0]
    assert log_score.model == pytest.approx(on_new_rows.model, abs=0.15)
    assert log_score.beats_baseline


def test_with_an_exposure_the_baseline_is_a_constant_rate():
    model = booster(exposure="years").fit(EXPOSED[TRAIN], COUNTS[TRAIN])
    scores, y, years = scored(model, EXPOSED, COUNTS), COUNTS[TEST], YEARS[TEST]
    both = model.predict(EXPOSED[TEST]), years * y.sum() / years.sum()
    expected = [metrics.mean_poisson_deviance(y, x) for x in both]
    assert scores["Poisson deviance", 0][3:] == pytest.approx(expected)
    least = min(np.abs(rate * years - y).mean() for rate in y / years)
    assert scores["mean absolute error", 0].baseline == pytest.approx(least)
    assert scores["share inside the 90% interval", 0].best == "at least 0.9"


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("show_rows", [False, True])
def test_rows_of_no_exposure_are_scored_but_not_explained(show_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures.Figure, "savefig", lambda *_, **__: None)
    table = X.assign(years=YEARS * (COUNTS + X.index % 2 > 0))
    model = booster(exposure="years").fit(table[TRAIN], COUNTS[TRAIN])
    page = weald.report(model, table[TEST], COUNTS[TEST], tmp_path / "x.html", show_rows=show_rows)
    text = page.read_text("utf-8")
    assert "Measured on 500 rows" in text
    assert f"for {np.count_nonzero(table['years'][TEST])} of the rows" in text


def test_gaps_are_not_scored():
    model, y = booster().fit(X[TRAIN], GAPS[TRAIN]), GAPS["v"][TEST].dropna()
    errors = model.predict(X.loc[y.index])[:, 1] - y
    expected = np.sqrt((errors**2).mean()), y.std(ddof=0)
    assert scored(model, X, GAPS)["RMSE", 1][3:] == pytest.approx(expected)
    evaluation = Evaluation.on_new_rows(model, X.loc[y.index], y.to_frame().assign(u=np.nan))
    (warning,) = checks.check_scores(evaluation, main_scores(evaluation, model))
    assert warning == "Too few held-out rows have a value of u to score it."


def test_a_column_that_reveals_who_survived_is_a_leak():
    table = X.assign(cause=np.where(np.isinf(HIGH), None, "illness"))
    model = booster().fit(table, SURVIVAL).model_
    truth = observe_truth(model.target, SURVIVAL, len(X)).y
    (warning,) = checks.check_columns(model, model.schema.read(table), truth)
    assert re.search("“cause” may be a leak.* whether days is censored", warning)


def test_without_rows_a_survival_curve_shows_no_single_time():
    predictions = Predictions.of(booster().fit(X, SURVIVAL), X, SURVIVAL, 0.9)
    ax = draw_survival(predictions, 0, False, pictures.Figure().subplots())
    assert ax.lines[1].get_xdata() == pytest.approx(np.linspace(0, 3, 11))
