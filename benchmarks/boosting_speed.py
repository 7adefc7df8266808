"""Time the standard booster's fit and predict beside LightGBM's and XGBoost's."""

import argparse
from functools import partial

import tables
from boosters import STANDARD
from measuring import describe_score, print_header, print_row, time_in_turns

TURNS = {"dense": 3, "skewed": 3, "flights": 3, "letter": 3, "concrete": 15, "sparse": 1}


def load(name, folder):
    if name == "dense":
        return tables.dense_split(1_000_000)
    if name == "skewed":
        return tables.skewed_split(1_000_000)
    if name == "sparse":
        return tables.sparse_split()
    return tables.with_category_dtypes(next(tables.Folder(folder).splits(name)))


def time_fits(name, split):
    libraries = [x for x in STANDARD if name == "dense" or "quantised" not in x]
    models = {library: STANDARD[library](split.classify) for library in libraries}
    jobs = {library: partial(model.fit, split.X, split.y) for library, model in models.items()}
    seconds = time_in_turns(jobs, TURNS.get(name, 3))
    print_header(f"fit on {name}", "seconds", "over weald", "test score")
    for library, model in models.items():
        ratio = seconds[library] / seconds["weald"]
        print_row(library, seconds[library], ratio, describe_score(model, split))
    return models


def time_predictions(models, X, n_calls):
    jobs = {library: partial(model.predict_proba, X) for library, model in models.items()}
    jobs["LightGBM, bare Booster"] = partial(models["LightGBM"].booster_.predict, X)
    jobs["XGBoost, bare Booster"] = partial(models["XGBoost"].get_booster().inplace_predict, X)
    jobs.pop("LightGBM, quantised", None)
    seconds = time_in_turns(jobs, 5, n_calls)
    print_header(f"predict {len(X):,} rows", "milliseconds", "over weald")
    for library, taken in seconds.items():
        print_row(library, 1000 * taken, taken / seconds["weald"])


def score_other_draws():
    """A product of two columns is found only by luck, so the AUC varies with the training rows."""
    libraries, test = ["weald", "XGBoost"], tables.simulate_dense(200_000, seed=1)
    print_header("seed of the dense table", *libraries)
    for seed in 2, 3, 4, 5:
        split = tables.Split(*tables.simulate_dense(1_000_000, seed), *test, classify=True)
        models = (STANDARD[library](True).fit(split.X, split.y) for library in libraries)
        print_row(seed, *(describe_score(model, split) for model in models))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("tables", nargs="*", default=list(TURNS))
    arguments = parser.parse_args()
    for name in arguments.tables:
        split = load(name, arguments.folder)
        models = time_fits(name, split)
        if name in ("dense", "skewed"):
            time_predictions(models, split.X_test, 1)
        if name == "dense":
            time_predictions(models, split.X_test[:1], 500)
            score_other_draws()


if __name__ == "__main__":
    main()
