"""Time the proof of an optimal tree of depth 3 beside ConTree, on one thread and in two minutes."""

import argparse

import pandas as pd
from measuring import print_header, print_row, timed
from pycontree import ConTree
from tables import Folder

import weald


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Folder)
    folder, limits = parser.parse_args().folder, {"max_depth": 3, "time_limit": 120}
    print_header(
        "table", "accuracy", "gap", "seconds", "ConTree: accuracy", "seconds", "CART: accuracy"
    )
    for name in "magic", "spambase":
        X, Y = folder.whole(name)
        X, y = X.to_numpy(float), pd.factorize(Y.iloc[:, 0])[0]
        ours, seconds = timed(
            weald.OptimalTreeClassifier(leaf_penalty=0, n_jobs=1, **limits).fit, X, y
        )
        peer, peer_seconds = timed(ConTree(**limits).fit, X, y)
        cart = weald.DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, y)
        first, second, third = (f"{(x.predict(X) == y).mean():.4f}" for x in (ours, peer, cart))
        print_row(name, first, ours.gap_, seconds, second, peer_seconds, third)


if __name__ == "__main__":
    main()
