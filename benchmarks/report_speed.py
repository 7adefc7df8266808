"""Time the report beside Auto's fit on california, and measure Auto's sampled SHAP values."""

import argparse
import tempfile
import time
from pathlib import Path

import tables
from measuring import THREADS, print_header, print_row

import weald

N_ROWS = 20


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    split = next(tables.Folder(parser.parse_args().folder).splits("california"))
    train, test = (split.X, split.y), (split.X_test, split.y_test)
    auto, booster = (
        kind(random_state=0, n_jobs=THREADS)
        for kind in (weald.AutoRegressor, weald.GradientBoostingRegressor)
    )
    weald.shap_values(auto.fit(split.X[:200], split.y[:200]), split.X[:1])  # Compiles.
    weald.shap_values(booster.fit(*train), split.X[:1])
    fit_seconds = timed(auto.fit, *train)[1]

    print_header("job", "seconds", "over Auto's fit")
    print_row("fit Auto", fit_seconds, 1.0)
    with tempfile.TemporaryDirectory() as folder:
        for name, model in {"Auto": auto, "a booster": booster}.items():
            for kind, rows in {"training": train, "new": test}.items():
                seconds = timed(weald.report, model, *rows, Path(folder, "report.html"))[1]
                print_row(f"report on {name}, {kind} rows", seconds, seconds / fit_seconds)

    print_header("Auto's SHAP values", "ms for a row", "error over their deviation")
    X = split.X_test[:N_ROWS]
    exact, seconds = timed(weald.shap_values, auto, X, n_permutations=2**12)
    print_row("enumerated", 1000 * seconds / N_ROWS, 0)
    for n in 256, 128:
        found, seconds = timed(weald.shap_values, auto, X, n_permutations=n, random_state=0)
        error = (found.values - exact.values).std() / exact.values.std()
        print_row(f"{n} permutations", 1000 * seconds / N_ROWS, float(error))


if __name__ == "__main__":
    main()
