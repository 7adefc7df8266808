"""Score Auto on tables of TabArena, beside the errors that TabArena published for its peers.

The folder's `index.json` gives each table's `file`, `task` and `published` errors. A table has a
`target`, and marks the test rows of TabArena's first split, as rebuilt, in `is_test`.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import THREADS, print_header, print_row
from sklearn import metrics

import weald


def error(model, task, X, y):
    """Return TabArena's error: the RMSE, 1 - AUC or the log loss."""
    if task == "regression":
        return metrics.root_mean_squared_error(y, model.predict(X))
    if task == "binary":
        return 1 - metrics.roc_auc_score(y == model.classes_[1], model.predict_proba(X)[:, 1])
    return metrics.log_loss(y, model.predict_proba(X), labels=model.classes_)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", help="By default, all.")
    parser.add_argument("--effort", default="standard")
    parser.add_argument("--threads", type=int, default=THREADS)
    arguments = parser.parse_args()
    index, rows = json.loads((arguments.folder / "index.json").read_text()), []
    print_header("table", "error", "over CatBoost's", "over AutoGluon's", "seconds")
    for name in arguments.tables or index:
        entry = index[name]
        X = pd.read_parquet(arguments.folder / entry["file"])
        y, is_test = X.pop("target"), X.pop("is_test")
        family = weald.AutoRegressor if entry["task"] == "regression" else weald.AutoClassifier
        model = family(effort=arguments.effort, random_state=0, n_jobs=arguments.threads)
        start = time.perf_counter()
        model.fit(X[~is_test], y[~is_test])
        seconds = time.perf_counter() - start
        found = error(model, entry["task"], X[is_test], y[is_test])
        peers = (entry["published"][peer] for peer in ("catboost", "autogluon_extreme"))
        rows.append([*(found / peer for peer in peers), seconds])
        print_row(name, f"{found:.5g}", *(f"{x:.3f}" for x in rows[-1][:2]), seconds)
    medians = np.median(rows, axis=0)
    print_row("median", "", *(f"{x:.3f}" for x in medians[:2]), medians[2])


if __name__ == "__main__":
    main()
