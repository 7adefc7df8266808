"""Measure the standard booster's peak memory beside LightGBM's, in a fresh process each."""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
from boosters import STANDARD
from measuring import peak_megabytes, print_header, print_row
from tables import simulate_dense


def fit(library, path):
    model = STANDARD[library](classify=True)
    with np.load(path) as table:
        X, y = table["X"], table["y"]
    model.fit(X[:2000], y[:2000])
    before, start = peak_megabytes(), time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start, peak_megabytes() - before, peak_megabytes()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[1_000_000, 10_000_000])
    sizes = parser.parse_args().rows
    STANDARD["weald"](classify=True).fit(*simulate_dense(2000))  # Warms up.
    print_header("rows", "library", "seconds", "MB added by the fit", "MB of the whole process")
    for n_rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.npz")
            np.savez(path, **dict(zip("Xy", simulate_dense(n_rows), strict=True)))
            for library in ("weald", "LightGBM"):
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    print_row(f"{n_rows:,}", library, *pool.apply(fit, (library, path)))


if __name__ == "__main__":
    main()
