"""Run campaigns on pools of real experiments, with weald, with BayBE, or by chance.

Each starts from 12 experiments of its own choice, and goes on in batches of 6. For one goal it
counts the experiments until one of the best 1% is found. For all of a pool's goals it measures the
fraction of the pool's hypervolume that is still missing after 48.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

FIRST, BATCH, BUDGET, MOST = 12, 6, 48, 120
POOLS = {
    "buchwald_hartwig": {"yield": 1},
    "field/arylation": {"yield": 1, "cost": -1},
    "field/nanoparticles": {"efficiency": 1, "loading": 1, "diameter": -1},
}


def by_chance(X, Y, signs, seed):
    order = np.random.default_rng(seed).permutation(X.index)
    yield from np.split(order, range(FIRST, len(order), BATCH))


def by_weald(X, Y, signs, seed, kind="AutoRegressor"):
    import weald

    goals = {
        way: [name for name, own in signs.items() if own == sign]
        for way, sign in (("maximize", 1), ("minimize", -1))
    }
    done = batch = weald.first_design(candidates=X, n=FIRST, random_state=seed).index
    while True:
        yield batch
        model = getattr(weald, kind)(random_state=seed, n_jobs=1).fit(X.loc[done], Y.loc[done])
        measured = X.join(Y).loc[done]
        batch = weald.suggest(model, n=BATCH, candidates=X, measured=measured, **goals).index
        done = done.append(batch)


def by_baybe(X, Y, signs, seed):
    from baybe import Campaign, Settings
    from baybe.objectives import ParetoObjective
    from baybe.parameters import CategoricalParameter, NumericalDiscreteParameter
    from baybe.searchspace import SearchSpace
    from baybe.targets import NumericalTarget

    Settings(random_seed=seed).activate()
    X = X.astype({name: str for name in X if X[name].dtype.kind not in "if"})
    parameters = [
        (NumericalDiscreteParameter if x.dtype.kind in "if" else CategoricalParameter)(
            name, sorted(set(x))
        )
        for name, x in X.items()
    ]
    targets = [NumericalTarget(name, minimize=sign < 0) for name, sign in signs.items()]
    objective = ParetoObjective(targets) if len(targets) > 1 else targets[0].to_objective()
    campaign, size = Campaign(SearchSpace.from_dataframe(X, parameters), objective), FIRST
    campaign.allow_recommending_already_measured = False
    while True:
        batch = campaign.recommend(size)
        rows = batch.merge(X.reset_index(), on=list(X))["index"].to_numpy()
        yield rows
        campaign.add_measurements(X.join(Y).loc[rows])
        size = BATCH


def count_to_top(batches, y):
    is_top, count = y >= y.quantile(0.99), 0
    for batch in batches:
        if is_top[batch].any() or (count := count + len(batch)) >= MOST:
            return min(count + len(batch), MOST)
    return count


def missing_hypervolume(batches, Y, signs):
    """Each goal is scaled to the pool's range, and the reference point is the worst of each."""
    scaled, done = Y * pd.Series(signs), []
    scaled = (scaled - scaled.min()) / (scaled.max() - scaled.min())
    while len(done) < BUDGET:
        done += list(next(batches))
    return 1 - hypervolume(scaled.loc[done].to_numpy()) / hypervolume(scaled.to_numpy())


def hypervolume(points):
    """Sum slices along the last goal."""
    if points.shape[1] == 1:
        return points.max()
    points = points[np.argsort(-points[:, -1])]
    heights = -np.diff(points[:, -1], append=0)
    return sum(x * hypervolume(points[: k + 1, :-1]) for k, x in enumerate(heights) if x)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("method", help="chance, baybe, or one of weald's regressors")
    parser.add_argument("--seeds", type=int, default=20, help="Several goals get half as many.")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    others = {"chance": by_chance, "baybe": by_baybe}
    run = others.get(arguments.method, lambda *x: by_weald(*x, arguments.method))
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    for name, signs in POOLS.items():
        table = pd.read_parquet(arguments.folder / f"{name}.parquet")
        X, Y, first = table.drop(columns=list(signs)), table[list(signs)], next(iter(signs))
        counts = [count_to_top(run(X, Y[[first]], {first: 1}, k), Y[first]) for k in seeds]
        line = f"{name}: experiments, median {np.median(counts):g}, mean {np.mean(counts):.1f}"
        if len(signs) > 1:
            left = [missing_hypervolume(run(X, Y, signs, k), Y, signs) for k in seeds[::2]]
            line += f"; missing hypervolume, median {np.median(left):.4f}, mean {np.mean(left):.4f}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
