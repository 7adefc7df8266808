"""Time the report beside Auto's fit on california."""

import argparse
import tempfile
from pathlib import Path

import tables
from measuring import THREADS, print_header, print_row, timed

import weald


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    split = next(tables.Folder(parser.parse_args().folder).splits("california"))
    train, test = (split.X, split.y), (split.X_test, split.y_test)
    auto, booster = (
        kind(random_state=0, n_jobs=THREADS)
        for kind in (weald.AutoRegressor, weald.GradientBoostingRegressor)
    )
    weald.shap_values(auto.fit(split.X[:200], split.y[:200]), split.X[:1])  # Warms up.
    weald.shap_values(booster.fit(*train), split.X[:1])
    fit_seconds = timed(auto.fit, *train)[1]

    print_header("job", "seconds", "over Auto's fit")
    print_row("fit Auto", fit_seconds, 1.0)
    with tempfile.TemporaryDirectory() as folder:
        for name, model in {"Auto": auto, "a booster": booster}.items():
            for kind, rows in {"training": train, "new": test}.items():
                seconds = timed(weald.report, model, *rows, Path(folder, "report.html"))[1]
                print_row(f"report on {name}, {kind} rows", seconds, seconds / fit_seconds)


if __name__ == "__main__":
    main()
