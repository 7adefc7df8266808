"""Score Auto's test likelihood on all the standard splits of the UCI regression benchmark."""

import argparse

import numpy as np
import tables
from joblib import Parallel, delayed
from measuring import LEVELS, THREADS, loss, print_header, print_row, score_quantiles

import weald

NAMES = ["concrete", "energy", "kin8nm", "naval", "power", "protein", "yacht"]


def measure(split):
    model = weald.AutoRegressor(random_state=0, n_jobs=1).fit(split.X, split.y)
    dist = model.predict_dist(split.X_test)
    _, coverage = score_quantiles(dist.quantile(LEVELS), split.y_test)
    return -dist.logpdf(split.y_test).mean(), loss(model, split.X_test, split.y_test), coverage


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("tables", nargs="*")
    arguments = parser.parse_args()
    folder = tables.Folder(arguments.folder)
    print_header("table", "splits", "negative log-likelihood", "RMSE", "coverage")
    for name in arguments.tables or NAMES:
        found = np.array(Parallel(THREADS)(map(delayed(measure), folder.splits(name, every=True))))
        nll, rmse, coverage = found.mean(axis=0)
        error = found[:, 0].std(ddof=1) / len(found) ** 0.5
        print_row(name, len(found), f"{nll:.2f} ± {error:.2f}", rmse, coverage)


if __name__ == "__main__":
    main()
