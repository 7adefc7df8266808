"""Calendar features, against pandas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weald.tables.features.calendar import Calendar, Cycle, DaysBetween, find_cycles
from weald.tables.table import Table

ZONES = "", "UTC", "+05:30", "Europe/London", "America/New_York", "Australia/Lord_Howe"


def seconds(times):
    return pd.DatetimeIndex(times).as_unit("s").asi8.astype(float)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(-4 * 10**9, 7 * 10**9), min_size=1), st.sampled_from(ZONES))
def test_the_parts_are_those_of_the_local_clock(instants, zone):
    local = pd.to_datetime(instants, unit="s", utc=True).tz_convert(zone or "UTC")
    hour = local.hour + local.minute / 60 + local.second / 3600
    of_year = local.day_of_year - 1 + ((local.month > 2) & ~local.is_leap_year)
    found = Calendar.of(0, zone, list(Cycle), False).transform(Table(np.c_[instants] * 1.0))
    np.testing.assert_allclose(found, np.c_[hour, local.day_of_week, local.day, of_year], atol=1e-9)


def test_waves_join_up_at_midnight_and_at_new_year():
    times = seconds(["2023-12-31 23:59:59", "2024-01-01 00:00:00"])
    found = Calendar.of(0, "", [Cycle.DAY, Cycle.YEAR], True).transform(Table(times[:, None]))
    assert np.abs(found[0] - found[1]).max() < 0.04 < np.abs(found).max()


def test_a_missing_or_infinite_time_has_missing_parts():
    table = Table(np.c_[[np.nan, np.inf, 0.0]])
    found = Calendar.of(0, "Europe/Paris", list(Cycle), False).transform(table)
    assert np.isnan(found[:2]).all()
    assert found[2].tolist() == [1, 3, 1, 0]
    assert np.isinf(table.column(0)[1])


@pytest.mark.parametrize(
    ("frequency", "periods", "cycles"),
    [
        ("min", 600, []),
        ("h", 100, [Cycle.DAY]),
        ("h", 1000, [Cycle.DAY, Cycle.WEEK]),
        ("D", 800, [Cycle.WEEK, Cycle.MONTH, Cycle.YEAR]),
        ("W", 200, [Cycle.MONTH, Cycle.YEAR]),
        ("ME", 60, [Cycle.YEAR]),
        ("YS", 60, []),
    ],
)
def test_only_cycles_that_the_times_show_are_derived(frequency, periods, cycles):
    times = seconds(pd.date_range("2001-01-01", periods=periods, freq=frequency))
    assert list(find_cycles(times, "", np.zeros((periods, 1)))) == cycles


@pytest.mark.parametrize("n_days", [340, 400, 500])
def test_a_single_year_has_seasons_only_if_the_target_comes_round(n_days):
    times, days = seconds(pd.date_range("2001-03-01", periods=n_days)), np.c_[:n_days]
    season, trend = np.sin(days / 58), days / 100
    assert Cycle.YEAR in find_cycles(times, "", season + trend / 20)
    assert Cycle.YEAR not in find_cycles(times, "", season / 5 + trend)


def test_two_times_give_the_days_between_them():
    table = Table(np.c_[seconds(["2024-02-28"] * 2), seconds(["2024-03-01", "2024-02-27 12:00"])])
    between = DaysBetween.of([0, 1])
    assert between.transform(table).ravel().tolist() == [2, -0.5]
    assert between.names(["sent", "paid"]) == ["days from sent to paid"]
