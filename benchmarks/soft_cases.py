"""Score soft models on simulated tables: Friedman's function, extrapolation, and inverse design."""

import time
import warnings
from functools import partial

import numpy as np
from measuring import THREADS, loss, print_header, print_row
from sklearn.datasets import make_friedman1

import weald

SEEDS = range(5)


def forest(seed):
    return weald.SoftForestRegressor(random_state=seed, n_jobs=THREADS)


def auto(seed):
    return weald.AutoRegressor(random_state=seed, n_jobs=THREADS)


def friedman(seed):
    X, y = make_friedman1(24_000, 10, noise=0.5, random_state=seed)
    models = weald.SoftTreeRegressor(depth=6, random_state=seed), forest(seed)
    return [loss(model.fit(X[:4000], y[:4000]), X[4000:], y[4000:]) for model in models]


def extrapolation(make, seed):
    rng = np.random.default_rng(seed)

    def draw(x):
        return x[:, None], np.sin(1.5 * x) + 0.3 * x + rng.normal(0, 0.2, len(x))

    def coverage(x):
        X, y = draw(x)
        lower, upper = model.predict_dist(X).interval(0.9)
        return np.mean((lower <= y) & (y <= upper))

    model = make(seed).fit(*draw(rng.uniform(-3, 3, 400)))
    outside = rng.uniform(3, 4.5, 4000) * rng.choice([-1, 1], 4000)
    return coverage(rng.uniform(-3, 3, 4000)), coverage(outside)


def known_function(X):
    """Friedman's first, without its noise."""
    x = np.asarray(X).T
    return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


def design(model):
    """Return the fraction of 100 targets met within 3 noise deviations, the error and the time."""
    model.fit(*make_friedman1(4000, 10, noise=0.5, random_state=0))
    targets = known_function(np.random.default_rng(1).random((100, 10)))
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        found = [weald.inverse_design(model, y, random_state=0).x for y in targets]
    errors = np.abs(known_function(np.vstack(found)) - targets)
    return np.mean(errors < 3 * 0.5), np.median(errors), (time.perf_counter() - start) / 100


def print_cases(names, measure):
    for name, values in zip(names, np.transpose([measure(seed) for seed in SEEDS]), strict=True):
        print_row(name, values.mean(), values.min(), values.max())


def main():
    print_header(f"case, over {len(SEEDS)} seeds", "mean", "least", "most")
    print_cases(["Friedman 1: RMSE of a tree of depth 6", "Friedman 1: RMSE of a forest"], friedman)
    for name, make in {"a forest": forest, "Auto": auto}.items():
        names = [f"sine: coverage of {name} {where} the data" for where in ("inside", "outside")]
        print_cases(names, partial(extrapolation, make))
    print_header("design by", "fraction met", "median error", "seconds per target")
    tree = weald.SoftTreeRegressor(depth=6, random_state=0)
    for name, model in {"a forest": forest(0), "a tree of depth 6": tree}.items():
        print_row(name, *design(model))


if __name__ == "__main__":
    main()
