"""Export models of public tables, and compare ONNX Runtime's outputs and speed with weald's."""

import argparse
import json
from functools import partial

import numpy as np
import onnxruntime
import tables
from measuring import THREADS, print_header, print_row, time_in_turns

import weald

TABLES = ("california", "buchwald_hartwig", "telco_churn", "letter")
MODELS = {
    "booster": ("GradientBoosting", {}),
    "booster, constant leaves": ("GradientBoosting", {"leaf_type": "constant"}),
    "random forest": ("RandomForest", {}),
    "soft forest": ("SoftForest", {}),
    "Auto": ("Auto", {}),
}


def as_inputs(exported, X):
    described = {entry.key: json.loads(entry.value) for entry in exported.metadata_props}
    columns = described["weald.columns"]
    if all(column["kind"] == "number" for column in columns):
        return {"X": X.to_numpy(float)}
    return {
        column["input"]: X[[column["name"]]].astype(object).fillna("").to_numpy()
        if "levels" in column
        else X[[column["name"]]].to_numpy(float)
        for column in columns
    }


def compare(name, label, split):
    family, parameters = MODELS[label]
    kind = getattr(weald, family + ("Classifier" if split.classify else "Regressor"))
    model = kind(random_state=0, n_jobs=THREADS, **parameters).fit(split.X, split.y)
    exported, options = weald.to_onnx(model), onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    ours, X = model.predict_proba if split.classify else model.predict, split.X_test
    found = session.run(None, as_inputs(exported, X))
    error = np.abs(found[-1] - ours(X)).max() / (1 if split.classify else split.y.std())
    times = []
    for rows, n_calls in (X[:1000], 1), (X[:1], 50):
        theirs = partial(session.run, None, as_inputs(exported, rows))
        seconds = time_in_turns({"weald": partial(ours, rows), "onnx": theirs}, 3, n_calls)
        times += [round(1e6 * x / len(rows), 1) for x in seconds.values()]
    cells = (f"{x:,.0f}" if x >= 100 else x for x in times)
    print_row(name, label, f"{error:.0e}", exported.ByteSize() / 1e6, *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("names", nargs="*", default=TABLES)
    arguments = parser.parse_args()
    folder = tables.Folder(arguments.folder)
    times = (
        f"{rows}: {library}" for rows in ("1,000 rows", "1 row") for library in ("weald", "ONNX")
    )
    print_header("table", "model", "error", "MB", *times)
    for name in arguments.names:
        for label in MODELS:
            compare(name, label, next(folder.splits(name)))


if __name__ == "__main__":
    main()
