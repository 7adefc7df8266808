"""How often does the cheapest design that is given a probability of 0.9 truly pass?"""

import argparse
import warnings

import numpy as np
from design_functions import PROCESSES
from joblib import Parallel, delayed
from measuring import THREADS, print_header, print_row

import weald

SIZES = 50, 200, 1000


def measure(model, process):
    """Return the true hit rate and the excess cost for one range, and for two. NaN if not found."""
    strength, impurity = process.limits
    wanted = {"strength": weald.at_least(strength), "impurity": weald.at_most(impurity)}
    results = np.full((2, 2), np.nan)
    for n in 1, 2:
        with warnings.catch_warnings(action="ignore"):
            request = dict(list(wanted.items())[:n])
            found = weald.inverse_design(model, request, minimize=process.prices, random_state=0)
        if found.feasible:
            x = found.x.to_numpy()
            results[n - 1] = process.hit_rate(x, n)[0], process.cost(x)[0] - process.least_cost(n)
    return results


def run(kind, name, size, seed):
    model = getattr(weald, kind)(random_state=seed, n_jobs=1)
    return measure(model.fit(*PROCESSES[name].table(size, seed)), PROCESSES[name])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="AutoRegressor")
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--threads", type=int, default=THREADS)
    arguments = parser.parse_args()
    print_header("process", "rows", "hit rate, one range", "two", "least", "excess cost", "found")
    for name in PROCESSES:
        for size in SIZES:
            jobs = (delayed(run)(arguments.model, name, size, k) for k in range(arguments.seeds))
            hits, costs = np.array(Parallel(arguments.threads)(jobs)).T
            means = *np.nanmean(hits, axis=1), np.nanmin(hits), np.nanmean(costs)
            print_row(name, size, *(f"{x:.2f}" for x in means), f"{np.mean(hits >= 0):.0%}")


if __name__ == "__main__":
    main()
