"""Time a whole process that imports, fits at the defaults and predicts: at first, and later."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from measuring import print_header, print_row, time_in_turns

PROGRAM = """
import numpy as np
from {module} import {name} as Regressor
X = np.random.default_rng(0).normal(size=({n_rows}, 8))
Regressor(random_state=0).fit(X, X[:, 0] * X[:, 1] + X[:, 2] + np.sin(99 * X[:, 3])).predict(X)
"""
WEALD = partial(PROGRAM.format, module="weald", name="GradientBoostingRegressor")
CHIMERABOOST = partial(PROGRAM.format, module="chimeraboost", name="ChimeraBoostRegressor")


def run(program, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, "CHIMERABOOST_NO_NOTICE": "1"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed library has its bytecode.
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


def run_cold(program):
    with tempfile.TemporaryDirectory() as cache:
        run(program, cache)


def main():
    print_header("process", "seconds")
    jobs = {
        f"{name}, first on {n_rows:,} rows": partial(run_cold, program(n_rows=n_rows))
        for n_rows in (500, 5000)
        for name, program in {"weald": WEALD, "ChimeraBoost": CHIMERABOOST}.items()
    }
    seconds = time_in_turns(jobs, 2)
    with tempfile.TemporaryDirectory() as cache:
        run(later := WEALD(n_rows=500), cache)
        programs = {"weald, later": later, "import sklearn.ensemble": "import sklearn.ensemble"}
        jobs = {name: partial(run, program, cache) for name, program in programs.items()}
        seconds |= time_in_turns(jobs, 7)
    for name, taken in seconds.items():
        print_row(name, taken)


if __name__ == "__main__":
    main()
