"""Score model trees, oblique splits, DART, RuleFit and distillation beside the plain models."""

import argparse
import time
from functools import partial

import numpy as np
import tables
from measuring import THREADS, loss, print_header, print_row

import weald


def make(family, split, **parameters):
    cls = getattr(weald, family + ("Classifier" if split.classify else "Regressor"))
    return cls(random_state=0, n_jobs=THREADS, calibration=None, **parameters)


def error(model, split):
    """Return the RMSE, or the fraction of classes that are wrong."""
    if split.classify:
        return np.mean(model.predict(split.X_test) != split.y_test)
    return loss(model, split.X_test, split.y_test)


def measure(fit, splits):
    """Return the mean error and seconds of a function from a split to a fitted model."""
    found = []
    for split in splits:
        start = time.perf_counter()
        model = fit(split)
        found.append((time.perf_counter() - start, error(model, split)))
    return np.mean(found, axis=0)[::-1]


def fitting(family, **parameters):
    return lambda split: make(family, split, **parameters).fit(split.X, split.y)


def compare(folder, names, fits):
    """Print the first's error, and the others' as ratios to it."""
    print_header("table", *(f"{name}: {x}" for name in fits for x in ("error", "s")))
    ratios = []
    for name in names:
        splits = list(folder.splits(name))
        errors, seconds = np.array([measure(fit, splits) for fit in fits.values()]).T
        ratios.append(errors[1:] / errors[0])
        print_row(name, *np.column_stack([[errors[0], *ratios[-1]], seconds]).ravel().tolist())
    print_row("median", "", "", *(x for ratio in np.median(ratios, axis=0) for x in (ratio, "")))


def model_trees(folder, names):
    small = partial(fitting, "DecisionTree", max_leaf_nodes=16)
    names = [x for x in names if folder.index[x]["task"] == "regression"]
    compare(folder, names, {"16 leaves": small(), "affine": small(leaf_type="affine")})
    forest = partial(fitting, "RandomForest")
    compare(folder, names, {"forest": forest(), "affine": forest(leaf_type="affine")})


def oblique(folder, names):
    small = partial(fitting, "DecisionTree", max_leaf_nodes=16)
    compare(folder, names, {"16 leaves": small(), "oblique": small(split_type="oblique")})
    forest = partial(fitting, "RandomForest")
    compare(folder, names, {"forest": forest(), "oblique": forest(split_type="oblique")})


def dart(folder, names):
    booster = partial(fitting, "GradientBoosting", n_estimators=300, learning_rate=0.2)
    compare(folder, names, {"300 rounds": booster(), "dropout": booster(dropout=0.1)})


def rules(folder, names):
    def pruned(split):
        """Prune a full tree until at most 30 leaves are left, and further if validation says so."""
        tree = make("DecisionTree", split, ccp_alpha="cv").fit(split.X, split.y)
        alphas = tree.cost_complexity_pruning_path(split.X, split.y).ccp_alphas
        for alpha in alphas[-30:] if tree.get_n_leaves() > 30 else ():
            if tree.set_params(ccp_alpha=alpha).fit(split.X, split.y).get_n_leaves() <= 30:
                break
        return tree

    compare(folder, names, {"pruned CART": pruned, "RuleFit": fitting("RuleFit", max_rules=30)})


def distillation(folder, names):
    print_header("table", "16 leaves: error", "distilled: error", "fidelity", "with no drawn rows")
    for name in names:
        found = []
        for split in folder.splits(name):
            teacher = fitting("GradientBoosting")(split)
            direct = fitting("DecisionTree", max_leaf_nodes=16)(split)
            drawn, bare = (
                weald.distill(teacher, split.X, n_samples=n, random_state=0) for n in (None, 0)
            )
            found.append(
                [error(direct, split), error(drawn, split), drawn.fidelity_, bare.fidelity_]
            )
        direct, drawn, *fidelities = np.mean(found, axis=0).tolist()
        print_row(name, direct, drawn / direct, *fidelities)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (model_trees, oblique, dart, rules, distillation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=tables.Folder)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--tables", nargs="+")
    arguments = parser.parse_args()
    X = np.random.default_rng(0).random((99, 3))
    weald.DecisionTreeRegressor(leaf_type="affine", split_type="oblique").fit(X, X**2).predict(X)
    weald.DecisionTreeRegressor().fit(X, X).predict(X)
    for part in arguments.parts:
        parts[part](arguments.data, arguments.tables or arguments.data.scored_names())
