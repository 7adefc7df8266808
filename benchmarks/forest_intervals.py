"""Score the forests' distributions beside quantile-forest's: CRPS, and coverage at 90%."""

import argparse

import numpy as np
import pandas as pd
import tables
from measuring import LEVELS, THREADS, print_header, print_row, score_quantiles
from quantile_forest import RandomForestQuantileRegressor

import weald

OURS = {
    "forest": weald.RandomForestRegressor,
    "extra trees": weald.ExtraTreesRegressor,
    "bagging": weald.BaggingRegressor,
}


def our_quantiles(cls, split):
    model = cls(random_state=0, n_jobs=THREADS).fit(split.X, split.y)
    return model.predict_dist(split.X_test).quantile(LEVELS)


def peer_quantiles(split):
    """Return quantile-forest's quantiles. Categories are one-hot, and missing values the median."""
    both, n = pd.get_dummies(pd.concat([split.X, split.X_test]), dtype=float), len(split.y)
    both = both.fillna(both[:n].median()).to_numpy(float)
    model = RandomForestQuantileRegressor(random_state=0, n_jobs=THREADS).fit(both[:n], split.y)
    return model.predict(both[n:], quantiles=list(LEVELS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("tables", nargs="*")
    arguments = parser.parse_args()
    folder, ratios = tables.Folder(arguments.folder), []
    headings = (f"{name}: {what}" for name in OURS for what in ("CRPS ratio", "coverage"))
    print_header("table", "test rows", "peer: CRPS", "peer: coverage", *headings)
    for name in arguments.tables or folder.scored_names():
        splits = list(folder.splits(name))
        if splits[0].classify:
            continue
        peer = np.mean([score_quantiles(peer_quantiles(s), s.y_test) for s in splits], axis=0)
        ours = np.mean(
            [
                [score_quantiles(our_quantiles(cls, s), s.y_test) for cls in OURS.values()]
                for s in splits
            ],
            axis=0,
        )
        ours[:, 0] /= peer[0]
        ratios.append(ours[:, 0])
        print_row(name, sum(len(s.y_test) for s in splits), *peer, *ours.ravel())
    medians = np.median(ratios, axis=0)
    print_row("median", "", "", "", *(cell for median in medians for cell in (median, "")))


if __name__ == "__main__":
    main()
