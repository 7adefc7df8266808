"""Convert each library's default model of each table. Compare predictions, and the time of each."""

import argparse

import catboost
import lightgbm
import numpy as np
import shap
import xgboost
from measuring import THREADS, print_header, print_row, time_in_turns
from sklearn import ensemble
from tables import Folder, with_category_dtypes

import weald

MOST_ROWS, PREDICTED, EXPLAINED = 10_000, 20_000, 200


def sources(X, classify):
    """Yield each library's name, its model, and its own way to SHAP values."""
    role, levels = "Classifier" if classify else "Regressor", list(X.select_dtypes("category"))
    model = getattr(lightgbm, f"LGBM{role}")(verbose=-1, n_jobs=THREADS)
    yield "LightGBM", model, lambda rows: model.predict(rows, pred_contrib=True)
    model = getattr(xgboost, f"XGB{role}")(enable_categorical=True, n_jobs=THREADS)
    yield (
        "XGBoost",
        model,
        lambda rows: model.get_booster().predict(
            xgboost.DMatrix(rows, enable_categorical=True), pred_contribs=True
        ),
    )
    options = {"cat_features": levels, "thread_count": THREADS, "allow_writing_files": False}
    model = getattr(catboost, f"CatBoost{role}")(iterations=200, verbose=0, **options)
    yield (
        "CatBoost",
        model,
        lambda rows: model.get_feature_importance(
            catboost.Pool(rows, cat_features=levels), "ShapValues"
        ),
    )
    model = getattr(ensemble, f"HistGradientBoosting{role}")(max_iter=50)
    yield "scikit-learn", model, None if levels else lambda rows: shap.TreeExplainer(model)(rows)


def measure(model, explain, X, y, X_test, classify):
    converted, method = (
        weald.convert(model.fit(X, y), X),
        "predict_proba" if classify else "predict",
    )
    ours, theirs = getattr(converted, method), getattr(model, method)
    many, few = X_test.sample(PREDICTED, replace=True, random_state=0), X_test[:EXPLAINED]
    times = time_in_turns({0: lambda: theirs(many), 1: lambda: ours(many)}, 3)
    jobs = {0: lambda: explain(few), 1: lambda: weald.shap_values(converted, few)}
    more = time_in_turns(jobs, 1) if explain else {0: np.nan, 1: 1}
    error = np.abs(ours(X_test) - theirs(X_test)).max() / (1 if classify else y.std())
    return error, times[0] / times[1], more[0] / more[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Folder)
    folder, found = parser.parse_args().folder, {}
    for name in folder.scored_names():
        X, y, X_test, _, classify = with_category_dtypes(next(folder.splits(name)))
        X, X_test = (filled(x) for x in (X[:MOST_ROWS], X_test))
        for library, model, explain in sources(X, classify):
            found.setdefault(library, {})[name] = measure(
                model, explain, X, y[:MOST_ROWS], X_test, classify
            )
    print_header(
        "source", "greatest error", "the next", "predict: median, least", "SHAP: median, least"
    )
    for library, by_table in found.items():
        errors = sorted(((x[0], name) for name, x in by_table.items()), reverse=True)
        speeds = np.array(list(by_table.values())).T[1:]
        cells = (f"{np.nanmedian(x):.2g}, {np.nanmin(x):.2g}" for x in speeds)
        print_row(library, *(f"{x:.0e} ({name})" for x, name in errors[:2]), *cells)


def filled(X):
    """CatBoost takes no missing level."""
    levels = X.select_dtypes("category")
    return X.assign(**{name: x.cat.add_categories("?!").fillna("?!") for name, x in levels.items()})


if __name__ == "__main__":
    main()
