"""Compress a default random forest to a twentieth and a hundredth of its leaves."""

import argparse
import pickle

import numpy as np
from measuring import THREADS, print_header, print_row, timed
from tables import Folder

import weald


def measure(model, split):
    """Return the RMSE, of probabilities for classes, the 90% interval's coverage, and the bytes."""
    X, y = split.X_test, split.y_test
    if split.classify:
        errors, coverage = model.predict_proba(X) - (y[:, None] == model.classes_), np.nan
    else:
        low, high = model.predict_dist(X).interval(0.9)
        errors, coverage = model.predict(X) - y, np.mean((low <= y) & (y <= high))
    return np.sqrt(np.mean(errors**2)), coverage, len(pickle.dumps(model))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Folder)
    folder, rows = parser.parse_args().folder, []
    names = "RMSE at a twentieth", "coverage", "pickle", "seconds", "RMSE at a hundredth"
    print_header("table", "the forest's leaves", *names)
    for name in folder.scored_names():
        runs = []
        for split in folder.splits(name):
            cls = weald.RandomForestClassifier if split.classify else weald.RandomForestRegressor
            forest = cls(random_state=0, n_jobs=THREADS).fit(split.X, split.y)
            n_leaves = int((forest.model_.member.trees.feature < 0).sum())
            (first, seconds), (second, _) = (
                timed(weald.compress, forest, split.X, split.y, n_leaves // k, random_state=0)
                for k in (20, 100)
            )
            whole, small, least = (measure(x, split) for x in (forest, first, second))
            runs.append(
                [small[0] / whole[0], small[1], small[2] / whole[2], seconds, least[0] / whole[0]]
            )
        rows.append(np.mean(runs, axis=0))
        print_row(name, f"{n_leaves:,}", *("" if np.isnan(x) else x for x in rows[-1]))
    print_row("median", "", *np.nanmedian(rows, axis=0))


if __name__ == "__main__":
    main()
