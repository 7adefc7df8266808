"""Time a whole process that imports, fits at the defaults and predicts: at first, and later."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from measuring import print_header, print_row, time_in_turns

PROGRAM = """
import numpy as np
from {} import {} as Regressor
X = np.random.default_rng(0).normal(size=(500, 8))
Regressor(random_state=0).fit(X, X[:, 0] * X[:, 1] + X[:, 2] + np.sin(99 * X[:, 3])).predict(X)
"""
WEALD = PROGRAM.format("weald", "GradientBoostingRegressor")
CHIMERABOOST = PROGRAM.format("chimeraboost", "ChimeraBoostRegressor")


def run(program, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


def run_cold(program):
    with tempfile.TemporaryDirectory() as cache:
        run(program, cache)


def main():
    print_header("process", "seconds")
    jobs = {"weald": partial(run_cold, WEALD), "ChimeraBoost": partial(run_cold, CHIMERABOOST)}
    for name, seconds in time_in_turns(jobs, 2).items():
        print_row(f"{name}, compiling", seconds)
    with tempfile.TemporaryDirectory() as cache:
        run(WEALD, cache)
        programs = {"weald, later": WEALD, "import sklearn.ensemble": "import sklearn.ensemble"}
        jobs = {name: partial(run, program, cache) for name, program in programs.items()}
        for name, seconds in time_in_turns(jobs, 7).items():
            print_row(name, seconds)


if __name__ == "__main__":
    main()
