"""Measure the time and peak memory of 90% intervals for a million rows, in a fresh process each."""

import multiprocessing
import time

import numpy as np
from measuring import THREADS, peak_megabytes, print_header, print_row

import weald

MODELS = [
    "RandomForestRegressor",
    "GradientBoostingRegressor",
    "SoftForestRegressor",
    "AutoRegressor",
]


def measure(name):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_000_000, 8))
    y = X[:5000, 0] * X[:5000, 1] + rng.standard_normal(5000)
    model = getattr(weald, name)(random_state=0, n_jobs=THREADS).fit(X[:5000], y)
    model.predict_dist(X[:100]).interval(0.9)  # Warms up.
    before, start = peak_megabytes(), time.perf_counter()
    model.predict_dist(X).interval(0.9)
    return time.perf_counter() - start, peak_megabytes() - before


def main():
    print_header("model", "seconds", "MB added")
    for name in MODELS:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            seconds, megabytes = pool.apply(measure, (name,))
        print_row(name, seconds, megabytes)


if __name__ == "__main__":
    main()
