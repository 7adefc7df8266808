"""Score Auto on 40 and 150 rows, beside the better of a Gaussian process and extra trees."""

import argparse
import warnings

import numpy as np
import pandas as pd
from measuring import THREADS, print_header, print_row
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.metrics import root_mean_squared_error
from tables import Folder

import weald

SIZES, TEST_ROWS = (40, 150), 1000


def best_peer(X, y, train, test):
    """Return the lesser RMSE. The process has a Matérn 5/2 kernel with a length for each input."""
    inputs = pd.get_dummies(pd.DataFrame(X), dtype=float)
    inputs = inputs.fillna(inputs.iloc[train].median()).fillna(0).to_numpy()
    inputs = inputs[:, inputs[train].std(axis=0) > 0]
    inputs = (inputs - inputs[train].mean(axis=0)) / inputs[train].std(axis=0)
    lengths = np.full(inputs.shape[1], 3.0) if inputs.shape[1] <= 60 else 10.0
    kernel = 1.0 * kernels.Matern(lengths, (0.1, 1e3), nu=2.5) + kernels.WhiteKernel(0.1)
    peers = GaussianProcessRegressor(kernel, normalize_y=True), ExtraTreesRegressor(random_state=0)
    found = (peer.fit(inputs[train], y[train]).predict(inputs[test]) for peer in peers)
    return min(root_mean_squared_error(y[test], x) for x in found)


def measure(X, y, size, seed):
    order = np.random.default_rng([1, seed, size]).permutation(len(y))
    train, test = order[:size], order[size : size + TEST_ROWS]
    model = weald.AutoRegressor(random_state=seed, n_jobs=THREADS).fit(X.iloc[train], y[train])
    lower, upper = model.predict_dist(X.iloc[test]).interval(0.9)
    error = root_mean_squared_error(y[test], model.predict(X.iloc[test]))
    return error / best_peer(X, y, train, test), np.mean((lower <= y[test]) & (y[test] <= upper))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Folder)
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    folder = arguments.folder
    names = [x for x in folder.scored_names() if folder.index[x]["task"] == "regression"]
    tables = [(X, np.ravel(y)) for X, y in map(folder.whole, names)]
    print_header("rows", "median ratio of RMSE", "mean coverage")
    for size in SIZES:
        runs = np.array([measure(*x, size, k) for x in tables for k in range(arguments.seeds)])
        print_row(size, np.median(runs[:, 0]), runs[:, 1].mean())


if __name__ == "__main__":
    main()
