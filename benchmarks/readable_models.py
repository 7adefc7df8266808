"""Draw the error of each model that can be read against its size, as medians over the tables.

A model's size is the count of numbers that define it. Its error is over a default booster's: the
RMSE, or for classes that of the probabilities. Each table is cut to 4,000 training rows.
"""

import argparse
import re
import warnings

import matplotlib.pyplot as plt
import numpy as np
from measuring import print_header, print_row
from tables import Folder

import weald
from weald.plot import style

TABLES = {
    "Regressor": ["concrete", "energy", "kin8nm", "power", "wine_red", "california", "diamonds"],
    "Classifier": ["adult", "magic", "spambase", "telco_churn"],
}
LEAVES = "max_leaf_nodes", [4, 8, 16, 32, 64]
FAMILIES = {  # The class, its settings, and a parameter with the values that set the size.
    "tree": ("DecisionTree", {"min_samples_leaf": 5}, LEAVES),
    "optimal tree": ("OptimalTree", {"time_limit": 20}, ("max_depth", [2, 3])),
    "oblique tree": ("DecisionTree", {"split_type": "oblique", "min_samples_leaf": 5}, LEAVES),
    "affine leaves": ("DecisionTree", {"leaf_type": "affine"}, (LEAVES[0], [2, 4, 8, 16])),
    "RuleFit": ("RuleFit", {}, ("max_rules", [5, 15, 45])),
    "MARS": ("MARS", {}, ("max_terms", [5, 10, 20, 40])),
    "additive": ("Additive", {"interactions": 0}, ("max_bins", [8, 32, 255])),
    "additive, with pairs": ("Additive", {}, ("max_bins", [8, 32, 255])),
}


def error(model, split):
    if split.classify:
        truth = split.y_test[:, None] == model.classes_
        return np.sqrt(np.mean((model.predict_proba(split.X_test) - truth) ** 2))
    return np.sqrt(np.mean((model.predict(split.X_test) - split.y_test) ** 2))


def size(model):
    """Count the thresholds, levels' tests, coefficients and values that define the model."""
    if hasattr(model, "terms_"):
        return sum(map(len, model.terms_.values()))
    if hasattr(model, "n_terms_"):
        return len(re.findall(r"\*|\n +[-+]", weald.export_text(model))) + 1
    trees = model.model_.member.trees
    return (
        np.count_nonzero(trees.value.any(axis=1)) + (trees.feature >= 0).sum() + trees.n_terms.sum()
    )


def curves(role, folder):
    """Yield each family's name, and its median size and error at each setting."""
    splits = [next(folder.splits(name)) for name in TABLES[role]]
    splits = [x._replace(X=x.X[:4000], y=x.y[:4000]) for x in splits]
    booster = getattr(weald, f"GradientBoosting{role}")(random_state=0)
    references = [error(booster.fit(x.X, x.y), x) for x in splits]
    for name, (family, settings, (parameter, values)) in FAMILIES.items():
        cls, points = getattr(weald, family + role, None), []
        if cls is None or not settings.keys() <= cls().get_params().keys():
            continue
        for value in values:
            model = cls(random_state=0, calibration=None, **settings, **{parameter: value})
            runs = [(size(model.fit(x.X, x.y)), error(model, x)) for x in splits]
            points.append(np.median(np.divide(runs, [(1, x) for x in references]), axis=0))
        yield name, np.array(points)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Folder)
    parser.add_argument("picture")
    arguments, lines = parser.parse_args(), {}
    warnings.simplefilter("ignore")
    figure, panels = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    colours = dict(zip(FAMILIES, [style.GREY, *style.COLOURS], strict=True))
    print_header("role", "family", "size: error")
    for ax, role, title in zip(
        map(style.prepare, panels), TABLES, ["numbers", "classes"], strict=True
    ):
        for name, points in curves(role, arguments.folder):
            (lines[name],) = ax.plot(*points.T, "o-", color=colours[name], ms=4)
            print_row(role, name, ", ".join(f"{x:.0f}: {y:.2f}" for x, y in points))
        ax.axhline(1, color=style.INK, lw=0.6, ls=":")
        ax.set_xscale("log")
        title = f"{len(TABLES[role])} tables of {title}"
        style.label(ax, "numbers in the model", "test error over a default booster's", title)
    style.legend(panels[1], list(lines.items()))
    figure.savefig(arguments.picture, dpi=100)


if __name__ == "__main__":
    main()
