"""Measure the coverage of the 90% interval of the regressors that no other benchmark scores."""

import argparse

import numpy as np
import tables
from measuring import LEVELS, THREADS, print_header, print_row, score_quantiles

import weald

MODELS = {
    "SoftTree": weald.SoftTreeRegressor(),
    "SoftForest": weald.SoftForestRegressor(),
    "RuleFit": weald.RuleFitRegressor(),
    "QuantileBoosting": weald.QuantileBoostingRegressor([0.05, 0.95]),
}


def coverage(model, split):
    model.set_params(random_state=0, n_jobs=THREADS).fit(split.X, split.y)
    return score_quantiles(model.predict_dist(split.X_test).quantile(LEVELS), split.y_test)[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=tables.Folder)
    parser.add_argument("tables", nargs="*")
    arguments = parser.parse_args()
    print_header("table", *MODELS)
    for name in arguments.tables or arguments.folder.scored_names():
        splits = list(arguments.folder.splits(name))
        if splits[0].classify or sum(len(split.y_test) for split in splits) < 500:
            continue
        found = [np.mean([coverage(model, s) for s in splits]) for model in MODELS.values()]
        print_row(name, *found)


if __name__ == "__main__":
    main()
