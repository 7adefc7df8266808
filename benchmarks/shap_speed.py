"""Time SHAP values beside XGBoost's and the shap package's."""

import argparse
from functools import partial

import numpy as np
import shap
import tables
import xgboost
from boosters import STANDARD
from measuring import THREADS, print_header, print_row, time_in_turns
from sklearn import ensemble

import weald

N_TREES = 10  # A forest's time is proportional to its trees, and shap is slow.


def compare(label, ours, theirs, n_turns, n_calls=1):
    mine, other = time_in_turns({"ours": ours, "theirs": theirs}, n_turns, n_calls).values()
    print_row(label, mine, other, other / mine)


def time_booster():
    split = tables.dense_split(200_000)
    ours, theirs = (STANDARD[name](True).fit(split.X, split.y) for name in ("weald", "XGBoost"))
    weald.shap_values(ours, split.X[:1], split.X[:1])  # Warms up.
    weald.shap_values(ours, split.X[:1])
    print_header("standard booster", "weald, s", "XGBoost, s", "ratio")
    for function, option, n_rows in [
        (weald.shap_values, "pred_contribs", 10_000),
        (weald.shap_values, "pred_contribs", 1),
        (weald.shap_interaction_values, "pred_interactions", 1000),
    ]:
        X = split.X_test[:n_rows]
        peer = partial(theirs.get_booster().predict, xgboost.DMatrix(X), **{option: True})
        label = f"{option}, {n_rows:,} rows"
        compare(label, partial(function, ours, X), peer, 5)
        if n_rows == 1:
            compare("the same, in a loop", partial(function, ours, X), peer, 5, 200)


def time_forest(name, split):
    kind = "RandomForest" + ("Classifier" if split.classify else "Regressor")
    ours, theirs = (
        getattr(library, kind)(N_TREES, random_state=0, n_jobs=THREADS).fit(split.X, split.y)
        for library in (weald, ensemble)
    )
    background = split.X[:1000]
    explainers = {
        "no": (None, shap.TreeExplainer(theirs)),
        "1,000": (
            background,
            shap.TreeExplainer(theirs, shap.maskers.Independent(background, 1000)),
        ),
    }
    print_header(f"{N_TREES} full trees on {name}", "weald, s", "shap, s", "ratio")
    for label, (rows, explainer) in explainers.items():
        X = split.X_test[:200]
        peer = partial(explainer.shap_values, X, check_additivity=False)
        job = partial(weald.shap_values, ours, X, rows)
        compare(f"{len(X)} rows, {label} background rows", job, peer, 3)


def as_numbers(split):
    X, X_test = (np.nan_to_num(x.select_dtypes("number")) for x in (split.X, split.X_test))
    return split._replace(X=X, X_test=X_test)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    folder = tables.Folder(parser.parse_args().folder)
    time_booster()
    time_forest("20,000 simulated rows", tables.dense_split(20_000))
    time_forest("california", as_numbers(next(folder.splits("california"))))


if __name__ == "__main__":
    main()
