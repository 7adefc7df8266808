"""Simulated processes on the unit cube, whose true chance of meeting a request is known."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtr


@dataclass
class Process:
    """`noise` is a fraction of each output's deviation. It `grows` along the first input."""

    n_inputs: int
    strength: Callable
    noise: float
    grows: bool = False

    def means(self, x):
        impurity = (x[:, 0] - 0.2) ** 2 + 0.5 * x[:, 1] * x[:, -1] - 0.3 * x[:, -1]
        return np.column_stack([self.strength(*x.T), impurity])

    def deviations(self, x):
        return self.noise * self._sizes * (0.5 + x[:, :1] if self.grows else 1 + 0 * x[:, :1])

    def cost(self, x):
        """Return the cost, which runs from 0 to 1."""
        return x @ np.array(list(self.prices.values()))

    @property
    def prices(self):
        weights = np.linspace(2, 1, self.n_inputs)
        return {f"x{j}": x for j, x in enumerate(weights / weights.sum())}

    def table(self, n_rows, seed):
        rng = np.random.default_rng([seed, n_rows, self.n_inputs])
        x = rng.random((n_rows, self.n_inputs))
        y = self.means(x) + self.deviations(x) * rng.normal(size=(n_rows, 2))
        return pd.DataFrame(x, columns=list(self.prices)), pd.DataFrame(y, columns=NAMES)

    @cached_property
    def limits(self):
        """The least strength, which a quarter of the cube has, and the most impurity."""
        strength, impurity = self.means(self._cloud).T
        least = np.quantile(strength, 0.75)
        return least, np.quantile(impurity[strength > least], 0.6)

    def hit_rate(self, x, n_ranges):
        chances = ndtr((self.means(x) - self.limits) * [1, -1] / self.deviations(x))
        return chances[:, :n_ranges].prod(axis=1)

    def least_cost(self, n_ranges):
        return self.cost(self._cloud)[self.hit_rate(self._cloud, n_ranges) >= 0.9].min()

    @cached_property
    def _cloud(self):
        return np.random.default_rng(0).random((400_000, self.n_inputs))

    @cached_property
    def _sizes(self):
        return self.means(self._cloud).std(axis=0)


NAMES = ["strength", "impurity"]
PROCESSES = {
    "saturating": Process(
        4, lambda a, b, c, d: np.tanh(2 * a) * (1 + b) + np.sqrt(c + 0.05) + 0.2 * d, 0.1
    ),
    "Friedman": Process(
        5,
        lambda a, b, c, d, e: 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e,
        0.2,
    ),
    "peak": Process(
        3,
        lambda a, b, c: np.exp(-4 * ((a - 0.7) ** 2 + (b - 0.6) ** 2)) * (1 + c),
        0.15,
        grows=True,
    ),
    "kinked": Process(4, lambda a, b, c, d: np.minimum(2 * a, b + c) - abs(d - 0.5), 0.05),
    "stepped": Process(
        6, lambda a, b, c, d, e, f: (a > 0.5) + 2 * np.maximum(b - 0.3, 0) + c * d + 0.5 * e, 0.3
    ),
}
