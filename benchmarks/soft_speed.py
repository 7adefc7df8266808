"""Time a soft tree's fit at the published settings beside the same model in warm JAX."""

import argparse
from functools import partial

import soft_in_jax
import tables
from measuring import THREADS, print_header, print_row, time_in_turns
from sklearn.metrics import root_mean_squared_error

import weald


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    split = next(tables.Folder(parser.parse_args().folder).splits("kin8nm"))
    X, X_test = split.X.to_numpy(), split.X_test.to_numpy()
    model = weald.SoftTreeRegressor(random_state=0, n_jobs=THREADS)
    jobs = {
        "weald": lambda: model.fit(X, split.y).predict,
        "JAX": partial(soft_in_jax.fit, X, split.y),
    }
    predictors = {name: fit() for name, fit in jobs.items()}  # Warms up.
    seconds = time_in_turns(jobs, 7)
    print_header("fit on kin8nm", "seconds", "over weald", "test RMSE")
    for name, predict in predictors.items():
        error = root_mean_squared_error(split.y_test, predict(X_test))
        print_row(name, seconds[name], seconds[name] / seconds["weald"], error)


if __name__ == "__main__":
    main()
