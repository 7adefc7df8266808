"""Score soft trees and forests at their defaults, and what measuring one output does for others."""

import argparse
import time

import numpy as np
import pandas as pd
import tables
from measuring import LEVELS, THREADS, loss, print_header, print_row, score_quantiles
from sklearn.model_selection import KFold

import weald

KINDS = ["SoftTree", "SoftForest", "RandomForest"]


def make(kind, classify=False):
    cls = getattr(weald, kind + ("Classifier" if classify else "Regressor"))
    return cls(random_state=0, n_jobs=THREADS)


def measure(kind, split):
    """Return the loss, the CRPS, and the seconds of the fit."""
    start = time.perf_counter()
    model = make(kind, split.classify).fit(split.X, split.y)
    seconds, crps = time.perf_counter() - start, np.nan
    if not split.classify:
        crps, _ = score_quantiles(model.predict_dist(split.X_test).quantile(LEVELS), split.y_test)
    return loss(model, split.X_test, split.y_test), crps, seconds


def compare(folder, names):
    headings = (f"{kind}: {x}" for kind in KINDS[:2] for x in ("loss", "CRPS", "s"))
    print_header("table", *headings)
    for name in names:
        found = np.mean([[measure(kind, s) for kind in KINDS] for s in folder.splits(name)], axis=0)
        found[:, :2] /= found[-1, :2]
        print_row(name, *("" if np.isnan(x) else x for x in found[:2].ravel()))


def simulate_correlated():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (2000, 3))
    means = np.column_stack([np.sin(2 * X[:, 0]) + X[:, 1], X[:, 1] * X[:, 2]])
    noise = 0.5 * rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], len(X))
    return pd.DataFrame(X), pd.DataFrame(means + noise, columns=["first", "second"])


def condition(name, X, Y):
    """Measure the first output, and score each other one by five-fold cross-validation."""
    measured, *others = Y
    found = np.empty((2, len(Y), len(LEVELS) + 1, len(others)))
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        dist = make("SoftForest").fit(X.iloc[train], Y.iloc[train]).predict_dist(X.iloc[test])
        given = dist.condition({measured: Y[measured].iloc[test]})
        for k, each in enumerate([dist.marginal(others), given]):
            both = np.concatenate([each.mean()[:, None], each.quantile(LEVELS)], axis=1)
            found[k, test] = both.reshape(len(test), -1, len(others))
    for j, other in enumerate(others):
        y = Y[other].to_numpy()
        rmse = np.sqrt(((found[:, :, 0, j] - y) ** 2).mean(axis=1))
        scores = np.transpose([score_quantiles(each[:, 1:, j], y) for each in found])
        print_row(name, measured, other, *(f"{a:.3g} → {b:.3g}" for a, b in [rmse, *scores]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("tables", nargs="*")
    arguments = parser.parse_args()
    folder = tables.Folder(arguments.folder)
    print_header("table", "measured", "predicted", "RMSE", "CRPS", "coverage")
    condition("simulated", *simulate_correlated())
    for name in "slump", "jura":
        condition(name, *folder.whole(name))
    compare(folder, arguments.tables or folder.scored_names())


if __name__ == "__main__":
    main()
