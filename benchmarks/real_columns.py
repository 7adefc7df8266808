"""Score time series on their future rows, and a table of text, beside a peer, at the defaults.

The folder is as for `real_targets.py`. The last section times a million rows of simulated notes.
"""

import argparse
import json
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import THREADS, print_header, print_row
from sklearn.metrics import root_mean_squared_error
from tables import FieldTable

import weald

FAMILIES = {"Auto": weald.AutoRegressor, "booster": weald.GradientBoostingRegressor}


def lightgbm_with_calendar(table):
    import lightgbm

    def parts(X):
        when = X[table.entry["time"]].dt
        calendar = {"hour": when.hour + when.minute / 60, "weekday": when.day_of_week}
        return X.drop(columns=when.name).assign(**calendar, day=when.day_of_year, year=when.year)

    model = lightgbm.LGBMRegressor(verbose=-1).fit(parts(table.X), table.y)
    return root_mean_squared_error(table.y_test, model.predict(parts(table.X_test)))


def skrub_pipeline(table):
    import skrub

    model = skrub.tabular_pipeline("regressor").fit(table.X, table.y)
    return root_mean_squared_error(table.y_test, model.predict(table.X_test))


def many_notes(n_rows):
    """Return notes of eight words from a Zipf vocabulary, and the sum of their words' effects."""
    rng = np.random.default_rng(0)
    words = ["".join(x) for x in rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (50_000, 6))]
    drawn = (rng.zipf(1.2, (n_rows, 8)) - 1) % len(words)
    notes = pd.Series([" ".join(words[k] for k in row) for row in drawn.tolist()])
    return notes.to_frame("note"), rng.normal(size=len(words))[drawn].sum(axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scores", type=Path, help="JSON of {table: {peer: RMSE}}: run no peer.")
    parser.add_argument("--notes", type=int, default=1_000_000, help="Rows of simulated notes.")
    arguments = parser.parse_args()
    index = json.loads((arguments.folder / "index.json").read_text())
    known = arguments.scores and json.loads(arguments.scores.read_text())
    peers = {"time": lightgbm_with_calendar, "text": skrub_pipeline}

    if arguments.notes:
        X, y = many_notes(arguments.notes)
        before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
        weald.GradientBoostingRegressor(n_estimators=100, n_jobs=THREADS).fit(X, y)
        added = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e3
        print_header("rows", "MB of text", "MB added", "seconds")
        print_row(len(X), X["note"].str.len().sum() / 1e6, added, time.perf_counter() - start)

    print_header("table", "model", "RMSE", "ratio", "coverage", "seconds")
    for name, entry in index.items():
        if entry["kind"] in peers:
            table = FieldTable(arguments.folder, name, entry)
            peer = min(known[name].values()) if known else peers[entry["kind"]](table)
            for label, family in FAMILIES.items():
                start = time.perf_counter()
                model = family(random_state=0, n_jobs=THREADS).fit(table.X, table.y)
                seconds = time.perf_counter() - start
                error = root_mean_squared_error(table.y_test, model.predict(table.X_test))
                lower, upper = model.predict_dist(table.X_test).interval(0.9)
                coverage = np.mean((lower <= table.y_test) & (table.y_test <= upper))
                print_row(name, label, f"{error:.4g}", error / peer, coverage, seconds)


if __name__ == "__main__":
    main()
