"""Time single trees and forests beside scikit-learn's, and compare their saved sizes."""

import argparse
import pickle
import tempfile
from functools import partial
from pathlib import Path

import tables
from measuring import THREADS, describe_score, print_header, print_row, time_in_turns
from sklearn import ensemble, tree

import weald


def make_pair(kind, classify):
    name = kind + ("Classifier" if classify else "Regressor")
    ours = getattr(weald, name)(random_state=0, n_jobs=THREADS)
    if kind == "DecisionTree":
        return ours, getattr(tree, name)(random_state=0)
    return ours, getattr(ensemble, name)(random_state=0, n_jobs=THREADS)


def compare(label, pair, method, arguments, n_turns):
    jobs = {i: partial(getattr(model, method), *arguments) for i, model in enumerate(pair)}
    report(label, *time_in_turns(jobs, n_turns).values())


def report(label, ours, theirs):
    print_row(label, ours, theirs, theirs / ours)


def time_growth():
    model = weald.RandomForestClassifier(10, random_state=0, n_jobs=THREADS)
    sizes = 100_000, 1_000_000
    seconds = time_in_turns({n: partial(model.fit, *tables.simulate_dense(n)) for n in sizes}, 2)
    print_header("rows of a random forest of 10 trees", "seconds")
    for n_rows in sizes:
        print_row(f"{n_rows:,}", seconds[n_rows])


def saved_megabytes(pair):
    with tempfile.TemporaryDirectory() as folder:
        weald.save(pair[0], path := Path(folder, "model.weald"))
        return path.stat().st_size / 1e6, len(pickle.dumps(pair[1])) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("tables", nargs="*", default=["dense"])
    arguments = parser.parse_args()
    for name in arguments.tables:
        split = (
            tables.dense_split(100_000)
            if name == "dense"
            else next(tables.Folder(arguments.folder).splits(name))
        )
        print_header(name, "weald", "scikit-learn", "ratio")
        for kind in ("DecisionTree", "RandomForest", "ExtraTrees"):
            pair = make_pair(kind, split.classify)
            pair[0].fit(split.X[:500], split.y[:500]).predict(split.X[:500])  # Warms up.
            compare(f"{kind}: fit, s", pair, "fit", (split.X, split.y), 2)
            compare(f"{kind}: predict, s", pair, "predict", (split.X_test,), 3)
            report(f"{kind}: saved, MB", *saved_megabytes(pair))
            print_row(f"{kind}: score", *(describe_score(model, split) for model in pair), "")
    time_growth()


if __name__ == "__main__":
    main()
