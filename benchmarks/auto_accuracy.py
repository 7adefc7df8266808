"""Score and time Auto and the default booster beside six peers: by CRPS, or by log loss."""

import argparse
import json
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import peers
import tables
from measuring import LEVELS, THREADS, print_header, print_row, score_quantiles

import weald

NORMAL_BOOSTERS = ["ngboost", "catboost_uncertainty"]


def ours(family, split):
    kind = getattr(weald, family + ("Classifier" if split.classify else "Regressor"))
    model = kind(random_state=0, n_jobs=THREADS).fit(split.X, split.y)
    if split.classify:
        return model.predict_proba(split.X_test)
    return model.predict_dist(split.X_test).quantile(LEVELS)


def measure(predict, splits):
    """Return the mean score and coverage, and the seconds that all fits and predictions took."""
    start, found = time.perf_counter(), []
    for split in splits:
        if split.classify:
            codes = np.searchsorted(np.unique(split.y), split.y_test)
            right = predict(split)[np.arange(len(codes)), codes]
            found.append((-np.log(right.clip(1e-4)).mean(), np.nan))
        else:
            found.append(score_quantiles(predict(split), split.y_test))
    return *np.mean(found, axis=0), time.perf_counter() - start


def compare(folder, names, classify, wanted, known):
    score, rivals = ("log_loss", peers.CLASSIFIERS) if classify else ("crps", peers.REGRESSORS)
    entrants = {"Auto": partial(ours, "Auto")} | {k: rivals[k] for k in rivals if k in wanted}
    headings = ["table", score, "best peer", "ratio", "seconds"]
    if not classify:
        entrants["booster"] = partial(ours, "GradientBoosting")
        headings += ["coverage", "booster: ratio", "booster: coverage"]
    print_header(*headings)
    seconds, ratios = Counter(), []
    for name in names:
        splits = list(folder.splits(name))
        found = {key: measure(predict, splits) for key, predict in entrants.items()}
        seconds.update({key: x[2] for key, x in found.items()})
        theirs = {k: found[k][0] if k in found else known[name][k][score] for k in rivals}
        best, (own, coverage, taken) = min(theirs, key=theirs.get), found["Auto"]
        ratios.append([own / theirs[best]])
        cells = [name, f"{own:.4g}", best, ratios[-1][0], taken]
        if not classify:
            ratios[-1].append(found["booster"][0] / min(map(theirs.get, NORMAL_BOOSTERS)))
            cells += [coverage, ratios[-1][1], found["booster"][1]]
        print_row(*cells)
    for model, median in zip(["Auto", "booster"], np.median(ratios, axis=0), strict=False):
        print(f"\n{model}: median ratio {median:.3f}")
    print("seconds", {key: round(total) for key, total in seconds.items()})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--peers", nargs="*", default=[*peers.REGRESSORS, *peers.CLASSIFIERS])
    parser.add_argument(
        "--scores", type=Path, help="JSON of {table: {peer: {score: value}}}, for peers not run."
    )
    arguments = parser.parse_args()
    folder, known = tables.Folder(arguments.folder), arguments.scores
    known = {} if known is None else json.loads(known.read_text())
    for classify in (False, True):
        X, y = tables.simulate_dense(250)
        ours("Auto", tables.Split(X, y, X, y, classify))  # Warms up.
        names = [
            name
            for name in arguments.tables or folder.scored_names()
            if (folder.index[name]["task"] != "regression") == classify
        ]
        if names:
            compare(folder, names, classify, arguments.peers, known)


if __name__ == "__main__":
    main()
