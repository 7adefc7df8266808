"""Compare MARS with R's `earth` on Friedman's three simulated functions. It needs `Rscript`.

Both get products of two hinges. The error is the RMSE from the true function, on 5,000 new rows.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import print_header, print_row
from sklearn import datasets, metrics

import weald

FUNCTIONS = {
    "first": (datasets.make_friedman1, 1.0),
    "second": (datasets.make_friedman2, 125.0),
    "third": (datasets.make_friedman3, 0.1),
}
EARTH = """
suppressMessages(library(earth))
train <- as.matrix(read.table("train.txt")); test <- as.matrix(read.table("test.txt"))
seconds <- system.time(model <- earth(train[, -1], train[, 1], degree = 2))[["elapsed"]]
colnames(test) <- colnames(train)[-1]
cat(seconds, length(model$selected.terms), predict(model, test), sep = "\\n")
"""


def fit_earth(X, y, X_test):
    """Return its predictions, its number of terms and its seconds."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "train.txt"), np.c_[y, X])
        np.savetxt(Path(folder, "test.txt"), X_test)
        Path(folder, "fit.R").write_text(EARTH)
        printed = subprocess.check_output(["Rscript", "fit.R"], cwd=folder)
    seconds, n_terms, *predictions = map(float, printed.split())
    return predictions, n_terms, seconds


def fit_weald(X, y, X_test):
    start = time.perf_counter()
    model = weald.MARSRegressor(calibration=None, random_state=0).fit(X, y)
    seconds = time.perf_counter() - start
    return model.predict(X_test), model.n_terms_, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    n_seeds = parser.parse_args().seeds
    print_header(
        "function", "rows", "RMSE", "over earth's", "terms", "earth's", "seconds", "earth's"
    )
    for name, (make, noise) in FUNCTIONS.items():
        X_test, truth = make(5000, random_state=1000)
        for n_rows in 200, 2000:
            runs = []
            for seed in range(n_seeds):
                X, y = make(n_rows, noise=noise, random_state=seed)
                found = (fit(X, y, X_test) for fit in (fit_weald, fit_earth))
                runs.append([(metrics.root_mean_squared_error(truth, p), *x) for p, *x in found])
            ours, peer = np.mean(runs, axis=0)
            print_row(name, n_rows, ours[0], ours[0] / peer[0], ours[1], peer[1], ours[2], peer[2])


if __name__ == "__main__":
    main()
