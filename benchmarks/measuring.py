"""Helpers that time, score and print results for all the benchmarks."""

import re
import statistics
import time
from pathlib import Path

import numpy as np
from sklearn import metrics

THREADS = 2
LEVELS = np.arange(1, 20) / 20


def time_in_turns(jobs, n_turns, n_calls=1):
    """Return each job's median seconds per call. The jobs alternate, so noise hits them alike."""
    seconds = {name: [] for name in jobs}
    for _ in range(n_turns):
        for name, job in jobs.items():
            time.sleep(0.05)  # OpenMP's threads spin on for a while after a job.
            start = time.perf_counter()
            for _ in range(n_calls):
                job()
            seconds[name].append((time.perf_counter() - start) / n_calls)
    return {name: statistics.median(times) for name, times in seconds.items()}


def peak_megabytes():
    """Read Linux's record of this process's largest resident size."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) >> 10


def loss(model, X, y):
    """Return a regressor's RMSE, or a classifier's log loss with probabilities floored at 1e-4."""
    if not hasattr(model, "predict_proba"):
        return metrics.root_mean_squared_error(y, model.predict(X))
    right = model.predict_proba(X)[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    return -np.log(right.clip(1e-4)).mean()


def score_quantiles(quantiles, y):
    """Return the CRPS, as twice the mean pinball loss, and the fraction inside the 90% interval."""
    errors = y[:, None] - quantiles
    pinball = np.maximum(LEVELS * errors, (LEVELS - 1) * errors)
    return 2 * pinball.mean(), np.mean((errors[:, 0] >= 0) & (errors[:, -1] <= 0))


def describe_score(model, split):
    if len(getattr(model, "classes_", ())) == 2:
        positive = model.predict_proba(split.X_test)[:, 1]
        return f"AUC {metrics.roc_auc_score(split.y_test, positive):.4f}"
    name = "log loss" if split.classify else "RMSE"
    return f"{name} {loss(model, split.X_test, split.y_test):.4g}"


def print_row(*cells):
    """Print a row of a Markdown table."""
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


def timed(function, *arguments, **options):
    """Return a call's result, and its seconds."""
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start
