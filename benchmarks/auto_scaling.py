"""Fit Auto to ever more simulated rows, in a fresh process each: its time, memory and scores."""

import multiprocessing
import time

import numpy as np
from measuring import LEVELS, THREADS, peak_megabytes, print_header, print_row, score_quantiles
from scipy import stats

import weald

SEEDS_BY_SIZE = {30: 10, 1000: 3, 30_000: 1, 1_000_000: 1}


def simulate(n_rows, seed):
    """Return Friedman's first function, with noise that grows along the sixth column."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 10))
    x = X.T
    mean = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    deviation = 0.5 + x[5]
    return X, mean + deviation * rng.normal(size=n_rows), stats.norm(mean, deviation)


def measure(n_rows, seed):
    (X, y, _), (new, truth, oracle) = simulate(n_rows, 1 + seed), simulate(10_000, 0)
    weald.AutoRegressor(effort="fast").fit(new[:250], truth[:250])  # Warms up.
    start = time.perf_counter()
    model = weald.AutoRegressor(random_state=0, n_jobs=THREADS).fit(X, y)
    seconds, megabytes = time.perf_counter() - start, peak_megabytes()
    crps, coverage = score_quantiles(model.predict_dist(new).quantile(LEVELS), truth)
    least = score_quantiles(oracle.ppf(LEVELS[:, None]).T, truth)[0]
    return seconds, megabytes, crps / least, coverage


def main():
    print_header("rows", "seconds", "MB of the process", "CRPS over the least possible", "coverage")
    for n_rows, n_seeds in SEEDS_BY_SIZE.items():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            found = pool.starmap(measure, [(n_rows, seed) for seed in range(n_seeds)])
        seconds, megabytes, *scores = np.mean(found, axis=0)
        print_row(f"{n_rows:,}", seconds, round(megabytes), *scores)


if __name__ == "__main__":
    main()
