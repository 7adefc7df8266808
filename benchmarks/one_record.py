"""Time the default booster's answer to one dict, beside default CatBoost's to one list."""

import argparse
from functools import partial

import catboost
import tables
from measuring import THREADS, print_header, print_row, time_in_turns
from peers import as_text

import weald

MOST_ROWS = 2000  # CatBoost would take minutes over more.


def measure(split):
    (X, X_test, text), y = as_text(split), split.y[:MOST_ROWS]
    ours = weald.GradientBoostingRegressor(random_state=0, n_jobs=THREADS).fit(X[:MOST_ROWS], y)
    options = {"thread_count": THREADS, "verbose": 0, "allow_writing_files": False}
    theirs = catboost.CatBoostRegressor(cat_features=text, **options).fit(X[:MOST_ROWS], y)
    record = X_test[:1].to_dict("records")
    jobs = {
        "predict": partial(ours.predict, record),
        "interval": lambda: ours.predict_dist(record).interval(0.9),
        "CatBoost": partial(theirs.predict, list(record[0].values())),
    }
    return [1e6 * x for x in time_in_turns(jobs, 7, 200).values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=tables.Folder)
    folder = parser.parse_args().folder
    print_header(
        "table", "weald, µs", "its interval, µs", "CatBoost, µs", "ratio", "for the interval"
    )
    for name in "diamonds", "california", "buchwald_hartwig":
        predict, interval, peer = measure(next(folder.splits(name)))
        print_row(name, predict, interval, peer, peer / predict, peer / interval)


if __name__ == "__main__":
    main()
