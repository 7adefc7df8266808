"""Score and time the default booster beside CatBoost's default."""

import argparse
import time

import catboost
import numpy as np
import pandas as pd
import tables
from measuring import THREADS, loss, print_header, print_row
from peers import as_text

import weald


def fit_weald(split):
    kind = weald.GradientBoostingClassifier if split.classify else weald.GradientBoostingRegressor
    return kind(random_state=0, n_jobs=THREADS).fit(split.X, split.y), split.X_test


def fit_catboost(split):
    X, X_test, text = as_text(split)
    kind = catboost.CatBoostClassifier if split.classify else catboost.CatBoostRegressor
    model = kind(cat_features=text, thread_count=THREADS, verbose=0, allow_writing_files=False)
    return model.fit(X, split.y), X_test


def measure(fit, splits):
    """Return the mean loss, and the seconds that all the fits and predictions took."""
    start = time.perf_counter()
    losses = [loss(*fit(split), split.y_test) for split in splits]
    return np.mean(losses), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("tables", nargs="*")
    arguments = parser.parse_args()
    folder, rows = tables.Folder(arguments.folder), []
    print_header("table", "score", "weald", "CatBoost", "ratio", "weald, s", "CatBoost, s")
    for name in arguments.tables or folder.scored_names():
        splits = list(folder.splits(name))
        (ours, our_time), (theirs, their_time) = (
            measure(fit, splits) for fit in (fit_weald, fit_catboost)
        )
        score = "log loss" if splits[0].classify else "RMSE"
        print_row(name, score, f"{ours:.4g}", f"{theirs:.4g}", ours / theirs, our_time, their_time)
        rows.append((score, ours / theirs, our_time, their_time))
    results = pd.DataFrame(rows, columns=["score", "ratio", "weald", "CatBoost"])
    for score, group in results.groupby("score", sort=False):
        totals = group[["weald", "CatBoost"]].sum()
        print_row("median; total", score, "", "", group["ratio"].median(), *totals)
    print(f"\nMedian ratio of the times: {(results['weald'] / results['CatBoost']).median():.2f}")


if __name__ == "__main__":
    main()
