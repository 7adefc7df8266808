"""Times and free text on the command line."""

import numpy as np
import pandas as pd
import pytest
from column_cases import daily, titles

import weald


def csv(X, y):
    return X.assign(y=y.round(3)).to_csv(index=False)


def test_a_date_is_validated_in_time_unasked(fit):
    out = fit(csv(*daily(300)), "y").out
    assert "Derived from when: weekday, day of the month." in out
    assert "On later rows:" in out
    assert "within the span" in out


@pytest.mark.parametrize("more", [[], ["--group", "year"]])
def test_time_names_a_year(fit, more):
    year = np.arange(1990, 2020).repeat(5)
    X = pd.DataFrame({"year": year, "x": np.random.default_rng(0).normal(size=150).round(3)})
    out = fit(csv(X, year / 3 + X["x"]), "y", "--time", "year", *more).out
    assert "ahead in year" in out
    assert "may be a leak" not in out
    assert weald.load("model.weald").time == "year"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--time", "wen"], "--time: "),
        (["--time", "y"], "the time 'y' cannot also be given to --target"),
        (["--time", "when", "--drop", "when"], "cannot also be given to --drop"),
        (["--time", "shop"], "'shop' must be a column of datetimes or numbers"),
    ],
)
def test_a_wrong_time_is_refused(fit, arguments, message):
    assert message in fit(csv(*daily(60)), "y", *arguments).mistake


def test_new_titles_are_predicted_as_in_python(fit, run):
    assert "Read title as free text" in fit(csv(*titles()), "y").out
    (new := titles(30, seed=1)[0].round(3)).to_csv("new.csv", index=False)
    found = run("predict", "model.weald", "new.csv")
    assert "never saw" not in found.err
    expected = weald.load("model.weald").predict(new)
    np.testing.assert_allclose(found.table["predicted_y"].astype(float), expected, 1e-4, 1e-4)
