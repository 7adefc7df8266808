"""Run every benchmark that has a target, and print how each figure stands. It takes over an hour.

Each benchmark leaves its tables and figures in a folder, so that a few can be run again alone.
"""

import argparse
import contextlib
import importlib
import json
import math
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from measuring import FIGURES, print_header, print_row

SIMULATED = ["boosting_memory", "startup", "interval_memory", "soft_cases"]
ON_TABLES = [
    "boosting_speed", "forest_speed", "soft_speed", "shap_speed", "boosting_accuracy",
    "auto_accuracy", "forest_intervals", "other_intervals", "auto_likelihood",
]  # fmt: skip


class Target(NamedTuple):
    """More is better if `sign` is 1, and less if it is -1."""

    figure: str
    text: str
    sign: int
    must: float
    aim: float | None = None

    def verdict(self, value):
        if self.aim is not None and self.sign * value >= self.sign * self.aim:
            return "aim met"
        return "met" if self.sign * value >= self.sign * self.must else "**missed**"


def at_least(figure, text, *levels):
    return Target(figure, text, 1, *levels)


def at_most(figure, text, *levels):
    return Target(figure, text, -1, *levels)


SPEED = [
    at_least("booster: fit on dense", "Booster's fit, a million rows; the faster peer", 2, 4),
    at_least("booster: quantised fit", "the same; LightGBM with quantised gradients", 1.5, 3),
    *(
        at_least(f"booster: fit on {name}", f"Booster's fit, {name}; the faster peer", 1.2, 3)
        for name in ("flights", "letter", "concrete", "sparse")
    ),
    at_least("booster: predict", "Booster's predict, 200,000 rows; XGBoost", 4, 10),
    at_least("booster: one row", "Booster's predict, one NumPy row; the faster peer", 5, 30),
    at_least("booster: one row, bare", "the same; the faster bare `Booster`", 5, 30),
    at_least("booster: default time", "Default booster on all tables; CatBoost", 1),
    at_least("Auto: time for crps", "Auto on the regression tables; the slowest peer", 1),
    at_least("Auto: time for log_loss", "Auto on the other tables; the slowest peer", 1),
    at_least("RandomForest: fit, s", "Random forest's fit; scikit-learn", 6, 12),
    at_least("ExtraTrees: fit, s", "Extra trees' fit; scikit-learn", 3, 6),
    at_least("RandomForest: predict, s", "Random forest's predict; scikit-learn", 3, 8),
    at_least("ExtraTrees: predict, s", "Extra trees' predict; scikit-learn", 3, 8),
    at_least("DecisionTree: fit, s", "One exact tree's fit; scikit-learn", 2, 5),
    at_least("SoftTree: fit", "Soft tree's fit; JAX", 4, 10),
    at_least("pred_contribs, 10,000 rows", "Booster's SHAP values; XGBoost", 5, 20),
    at_least("forest: SHAP, no background rows", "Forest's SHAP values; shap", 5, 20),
    at_least("forest: SHAP, 1,000 background rows", "the same, 1,000 background rows", 20, 200),
    at_least("first on 500 rows", "First fit ever, 500 rows; ChimeraBoost", 0.7, 3),
    at_least("first on 5,000 rows", "First fit ever, 5,000 rows; ChimeraBoost", 0.7, 3),
]
COSTS = [
    at_most("later process", "A later process: seconds beyond `import sklearn.ensemble`", 1.5, 0.5),
    *(
        at_most(f"memory {what}, {rows}", f"Memory {what} at {rows} rows, over LightGBM's", 1, 0.5)
        for what in ("added", "in all")
        for rows in ("1,000,000", "10,000,000")
    ),
    at_most("intervals: MB", "MB added by the intervals of a million rows", 1000),
    at_least("RandomForest: saved, MB", "scikit-learn's saved forest over weald's", 4, 10),
    at_most("booster: time growth", "Ten times the rows: booster's time", 12),
    at_most("booster: memory growth", "Ten times the rows: booster's memory", 10),
    at_most("RandomForest: time growth", "Ten times the rows: forest's time", 15),
    at_most("booster: AUC lost", "AUC below LightGBM's, in the timed fit", 0.002),
    at_most("RandomForest: AUC lost", "AUC below scikit-learn's, random forest", 0.003),
    at_most("ExtraTrees: AUC lost", "AUC below scikit-learn's, extra trees", 0.003),
]
BEST_PUBLISHED = {
    "concrete": 2.73, "energy": 0.48, "kin8nm": -0.75, "naval": -6.28, "power": 2.52,
    "protein": 2.60, "yacht": 0.16,
}  # fmt: skip
ACCURACY = [
    at_most("booster: RMSE", "Booster's RMSE over CatBoost's", 0.94, 0.87),
    at_most("booster: log loss", "Booster's log loss over CatBoost's", 0.98, 0.92),
    at_most("booster: crps", "Booster's CRPS over NGBoost's or CatBoost's", 0.85, 0.7),
    at_most("RandomForest: CRPS", "Random forest's CRPS over quantile-forest's", 1.02, 0.95),
    at_most("Auto: crps", "Auto's CRPS over the best of six peers", 0.86, 0.75),
    at_most("Auto: median crps", "the same, on the median table", 0.96),
    at_most("Auto: worst crps", "the same, on the worst table", 1.05, 1),
    at_most("Auto: log_loss", "Auto's log loss over the best of six peers", 0.98, 0.9),
    *(
        at_most(f"Auto: likelihood on {name}", f"Auto's negative log-likelihood, {name}", best)
        for name, best in BEST_PUBLISHED.items()
    ),
    at_most("Friedman 1: RMSE of a tree of depth 6", "Friedman 1: RMSE of a soft tree", 1.3),
    at_most("Friedman 1: RMSE of a forest", "Friedman 1: RMSE of a soft forest", 0.62),
    at_least("design by a forest", "Share of designs on target, by a soft forest", 0.95),
]
CALIBRATED = ["Auto", "booster", "forests", "SoftTree", "SoftForest", "RuleFit", "QuantileBoosting"]
COVERAGE = [
    *(
        target
        for x in CALIBRATED
        for target in (
            at_least(f"{x}: least coverage", f"{x}, least of the tables that count", 0.86, 0.88),
            at_most(f"{x}: most coverage", f"{x}, most of the tables that count", 0.95, 0.92),
        )
    ),
    at_least("sine: coverage of a forest outside the data", "SoftForest, outside the data", 0.7),
    at_least("sine: coverage of Auto outside the data", "Auto, outside the data", 0.7),
]
SECTIONS = {
    "speed: job; peer": SPEED,
    "other costs": COSTS,
    "accuracy": ACCURACY,
    "coverage of the 90% interval": COVERAGE,
}


def run(name, arguments, folder):
    """Call this in a fresh process, where no other benchmark's libraries or threads linger."""
    sys.argv = [name, *arguments]
    with (folder / f"{name}.md").open("w") as tables, contextlib.redirect_stdout(tables):
        importlib.import_module(name).main()
    (folder / f"{name}.json").write_text(json.dumps(FIGURES))


def summarise(folder):
    figures = {}
    for path in folder.glob("*.json"):
        figures |= json.loads(path.read_text())
    for heading, targets in SECTIONS.items():
        print_header(heading, "measured", "must", "aim", "")
        for target in targets:
            value = float(figures.get(target.figure, math.nan))
            cells = ("", "not run") if math.isnan(value) else (value, target.verdict(value))
            must = f"{'≥' if target.sign > 0 else '≤'} {target.must}"
            print_row(target.text, cells[0], must, target.aim or "", cells[1])


def main():
    names = SIMULATED + ON_TABLES
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="The public tables.")
    parser.add_argument("--only", nargs="*", choices=names, default=names)
    parser.add_argument("--out", type=Path, default=Path("build/targets"))
    parser.add_argument(
        "--scores", help="As in auto_accuracy.py, which then runs only its slowest peers."
    )
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.only:
        print("Running", name, file=sys.stderr)
        arguments = [options.folder] if name in ON_TABLES else []
        if name == "auto_accuracy" and options.scores:
            arguments += ["--scores", options.scores, "--peers", "ngboost", "catboost"]
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(run, name, arguments, options.out).result()
    summarise(options.out)


if __name__ == "__main__":
    main()
