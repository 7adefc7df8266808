"""Time Auto's SHAP values for 1,000 rows, and measure their error against a long sampled run."""

import argparse

import numpy as np
from measuring import THREADS, print_header, print_row, timed
from tables import Folder

import weald

FAMILIES = {"telco_churn": weald.AutoClassifier, "ames": weald.AutoRegressor}
N_ROWS, CHECKED_ROWS, LONG = 1000, 12, 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Folder)
    folder = parser.parse_args().folder
    print_header("table", "seconds", "error", "256 orders of the whole: seconds", "error")
    for name, family in FAMILIES.items():
        split = next(iter(folder.splits(name)))
        model = family(random_state=0, n_jobs=THREADS).fit(split.X, split.y)
        rows = split.X[:N_ROWS]
        long = weald.shap_values(model, rows[:CHECKED_ROWS], n_permutations=LONG, random_state=1)
        weald.shap_values(model, rows[:1])  # Warms up.
        quick, seconds = timed(weald.shap_values, model, rows)
        whole, slow = timed(weald.shap_values, model, rows[:CHECKED_ROWS], n_permutations=256)
        errors = [
            np.linalg.norm(x.values[:CHECKED_ROWS] - long.values) / np.linalg.norm(long.values)
            for x in (quick, whole)
        ]
        print_row(name, seconds, errors[0], slow * N_ROWS / CHECKED_ROWS, errors[1])


if __name__ == "__main__":
    main()
