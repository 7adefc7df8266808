"""Simulated tables with times and with free text."""

import numpy as np
import pandas as pd

ROLES = {"nurse": 0.0, "engineer": 2.0, "cleaner": -2.0, "teacher": 0.5, "surgeon": 4.0}
RANKS = {"junior": -1.5, "senior": 1.5, "chief": 3.0, "acting": 0.0}
FILLERS = ["north", "south", "east", "west", "central", "night", "weekend", "remote", "field"]
FILLERS += ["harbour", "valley", "city"]


def hourly(n_days=40, zone=None, start="2023-03-06", seed=0):
    """Return hourly rows, and a signal of the working hours, the weekend and one other column."""
    rng = np.random.default_rng(seed)
    when = pd.date_range(start, periods=24 * n_days, freq="h", tz=zone)
    X = pd.DataFrame({"when": when, "heat": rng.normal(size=len(when))})
    signal = (
        3.0 * ((when.hour >= 9) & (when.hour < 17)) - 3.0 * (when.day_of_week >= 5) + X["heat"] / 2
    )
    return X, signal.to_numpy() + rng.normal(0, 0.3, len(X))


def daily(n_days=900, slopes=(0.01,), noise=0.3, seed=0):
    """Return a daily series for each slope, with a weekend, in shuffled rows."""
    rng = np.random.default_rng(seed)
    day, shop = (x.ravel() for x in np.meshgrid(np.arange(n_days), np.arange(len(slopes))))
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")
    X = pd.DataFrame({"when": when, "shop": [f"shop {k}" for k in shop]})
    y = np.array(slopes)[shop] * day + 2.0 * (when.day_of_week >= 5) + rng.normal(0, noise, len(X))
    order = rng.permutation(len(X))
    return X.iloc[order].reset_index(drop=True), y[order]


def split_in_time(X, y, fraction=0.75):
    is_past = (X["when"] <= X["when"].quantile(fraction)).to_numpy()
    return X[is_past], y[is_past], X[~is_past], y[~is_past]


def titles(n_rows=400, seed=0):
    """Return job titles, nearly all distinct, and a signal of two of their words."""
    rng = np.random.default_rng(seed)
    role, rank = rng.choice(list(ROLES), n_rows), rng.choice(list(RANKS), n_rows)
    fillers = (" ".join(rng.choice(FILLERS, 3)) for _ in range(n_rows))
    texts = [f"{a} {b}, {c}" for a, b, c in zip(rank, role, fillers, strict=True)]
    X = pd.DataFrame({"title": texts, "hours": rng.normal(size=n_rows)})
    signal = X["hours"] / 2 + [ROLES[a] + RANKS[b] - 1.6 for a, b in zip(role, rank, strict=True)]
    return X, signal.to_numpy() + rng.normal(0, 0.3, n_rows)


def rmse(found, truth):
    return np.sqrt(np.mean((found - truth) ** 2))
