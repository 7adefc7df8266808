"""Score the additive model on tables of TabArena, beside EBM's published errors.

With `--peer`, also fit `interpret`'s EBM at its defaults. Times are the processor's, on one thread.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from auto_arena import error
from measuring import print_header, print_row

import weald


def timed_fit(model, X, y):
    start = time.process_time()
    return model.fit(X, y), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", help="By default, all.")
    parser.add_argument("--peer", action="store_true")
    arguments = parser.parse_args()
    index, ratios = json.loads((arguments.folder / "index.json").read_text()), []
    beside = ["over interpret's", "speed ratio"] * arguments.peer
    print_header("table", "error", "over EBM's published", "seconds", *beside)
    for name in arguments.tables or index:
        entry, task = index[name], index[name]["task"]
        X = pd.read_parquet(arguments.folder / entry["file"])
        y, is_test = X.pop("target"), X.pop("is_test")
        role, options = "Regressor" if task == "regression" else "Classifier", {"n_jobs": 1}
        ours = getattr(weald, f"Additive{role}")(random_state=0, **options)
        model, seconds = timed_fit(ours, X[~is_test], y[~is_test])
        found, beside = error(model, task, X[is_test], y[is_test]), []
        if arguments.peer:
            from interpret import glassbox

            peer = getattr(glassbox, f"ExplainableBoosting{role}")(random_state=0, **options)
            peer, peer_seconds = timed_fit(peer, X[~is_test], y[~is_test])
            beside = [
                f"{found / error(peer, task, X[is_test], y[is_test]):.3f}",
                peer_seconds / seconds,
            ]
        ratios.append(found / entry["published"]["ebm"])
        print_row(name, f"{found:.5g}", f"{ratios[-1]:.3f}", seconds, *beside)
    print_row("median", "", f"{np.median(ratios):.3f}", "")


if __name__ == "__main__":
    main()
