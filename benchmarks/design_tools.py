"""Measure counterfactuals on `telco_churn`, and what hardening a soft tree costs in RMSE."""

import argparse

import numpy as np
from measuring import loss, print_header, print_row, timed
from tables import Folder

import weald

N_CUSTOMERS, MOST_ROWS = 100, 20_000


def counterfactuals(folder):
    """A row is possible if each pair of its levels is in some training row."""
    split = next(folder.splits("telco_churn"))
    words = list(split.X.select_dtypes(exclude="number"))
    print_header("model", "valid", "possible", "changes", "seconds each")
    for kind in weald.AutoClassifier, weald.GradientBoostingClassifier:
        model, found = kind(random_state=0).fit(split.X, split.y), []
        stays = model.classes_[0]
        leaving = split.X_test[model.predict(split.X_test) != stays][:N_CUSTOMERS]
        for _, row in leaving.iterrows():
            design, seconds = timed(weald.counterfactual, model, row, stays, random_state=0)
            same = (split.X[words].astype(str) == design.x[words].astype(str).iloc[0]) * 1
            checks = model.predict(design.x)[0] == stays, (same.T @ same).all(axis=None)
            found.append([*checks, design.candidates["n_changes"][0], seconds])
        print_row(kind.__name__, *np.mean(found, axis=0))


def hardening(folder):
    print_header("table", "RMSE, hard over soft")
    for name in folder.scored_names():
        X, y, X_test, y_test, classify = next(folder.splits(name))
        if not classify and len(y) < MOST_ROWS:
            soft = weald.SoftTreeRegressor(random_state=0).fit(X, y)
            hard = weald.harden(soft, X, y, random_state=0)
            print_row(name, loss(hard, X_test, y_test) / loss(soft, X_test, y_test))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Folder)
    folder = parser.parse_args().folder
    counterfactuals(folder)
    hardening(folder)


if __name__ == "__main__":
    main()
