import numpy as np
import pytest

import weald
from weald.tables.examples import Examples
from weald.tables.table import Table
from weald.tables.targets.target import Target
from weald.training.support_inference import infer_support

INF = np.inf
POSITIVE = (0, INF)


def inferred(y):
    target, (values, bounds) = Target.learn(y, len(y), False)
    rows = Examples(Table(np.empty((len(y), 0))), values, bounds=bounds)
    return infer_support(target, rows).support_as_parameter()


def replicated(rng, values, n):
    return values.repeat(rng.integers(1, 12, len(values)))[:n]


def heaped(rng, values):
    """A third of the values are reported to the nearest ten."""
    return np.where(rng.random(len(values)) < 0.3, values.round(-1), values.round(1))


KINDS = {
    "normal": (lambda r, n: r.normal(size=n), "real"),
    "rounded": (lambda r, n: r.normal(size=n).round(1), "real"),
    "heavy tails": (lambda r, n: r.standard_t(2, n), "real"),
    "whole": (lambda r, n: r.normal(0, 5, n).round(), (-INF, INF, 1)),
    "replicated": (lambda r, n: replicated(r, r.normal(size=n), n), "real"),
    "replicated whole": (lambda r, n: r.normal(9e3, 900, n // 20).round().repeat(20), "count"),
    "heaped": (lambda r, n: heaped(r, r.normal(400, 40, n)), POSITIVE),
    "log-normal": (lambda r, n: r.lognormal(size=n), POSITIVE),
    "poisson": (lambda r, n: r.poisson(3, n), "count"),
    "rare counts": (lambda r, n: r.poisson(0.1, n), "count"),
    "overdispersed": (lambda r, n: r.negative_binomial(1, 0.1, n), "count"),
    "claims": (lambda r, n: r.lognormal(7, 1, n) * (r.random(n) < 0.1), POSITIVE),
    "likert": (lambda r, n: r.choice(5, n, p=[0.15, 0.2, 0.3, 0.2, 0.15]) + 1, (1, 5, 1)),
    "half stars": (lambda r, n: r.integers(2, 9, n) / 2, (1, 4)),
    "binary": (lambda r, n: r.random(n) < 0.4, (0, 1, 1)),
    "fraction": (lambda r, n: r.beta(1, 1.2, n), (0, 1)),
    "high fraction": (lambda r, n: r.beta(9, 1.5, n), (0, 1)),
    "purity": (lambda r, n: 100 - r.gamma(2, 1, n), (0, 100)),
    "yield": (lambda r, n: r.normal(45, 30, n).clip(0, 100), (0, 100)),
    "temperature": (lambda r, n: r.normal(70, 10, n), POSITIVE),
    "density": (lambda r, n: r.normal(0.8, 0.07, n), POSITIVE),
    "waiting time": (lambda r, n: r.exponential(15, n), POSITIVE),
    "capped": (lambda r, n: r.lognormal(size=n).clip(max=5.5), (0, 5.5)),
    "rounded and capped": (lambda r, n: r.normal(size=n).round(1).clip(max=1), (-INF, 1)),
    "floored": (lambda r, n: r.normal(size=n).clip(-1.5), (-1.5, INF)),
}


@pytest.mark.parametrize("n_rows", [200, 2000])
@pytest.mark.parametrize("kind", KINDS)
def test_simulated_targets_nearly_always_get_their_support(kind, n_rows):
    simulate, expected = KINDS[kind]
    found = [inferred(simulate(np.random.default_rng(seed), n_rows)) for seed in range(40)]
    assert found.count(expected) >= 37, found


def test_gaps_and_bounds_say_only_what_they_can():
    rng = np.random.default_rng(0)
    y = np.c_[rng.poisson(3, 200), rng.normal(size=200)]
    y[::2, 0] = y[1::2, 1] = np.nan
    assert inferred(y) == {0: "count", 1: "real"}
    times = rng.exponential(size=200).clip(max=2)
    assert inferred(weald.censored(times, np.where(times < 2, times, INF))) == POSITIVE
    signals = rng.normal(1, 1, 200).clip(0.5)
    assert inferred(weald.censored(np.where(signals > 0.5, signals, -INF), signals)) == "real"


@pytest.mark.filterwarnings("error")
def test_tiny_tables_and_extreme_values():
    assert [inferred(y) for y in ([2.5], [3, 3], [-1.5, 2], [1, 2, 4])] == [
        POSITIVE, "count", "real", "count",
    ]  # fmt: skip
    assert inferred([-1e308, 1e308, 1.5e308]) == "real"
    assert inferred([1e15, 3e15]) == POSITIVE
