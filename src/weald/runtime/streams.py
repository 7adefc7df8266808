"""Seeds and random streams that give the same numbers on any number of threads."""

import numbers

import numpy as np

from weald.runtime.compiling import helper

RandomState = int | np.random.RandomState | np.random.Generator | None


def root_seed(random_state: RandomState) -> int:
    """Turn a `random_state` argument into the seed that all of one fit's streams derive from."""
    if isinstance(random_state, numbers.Integral):
        return int(random_state) % 2**63
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    from sklearn.utils import check_random_state  # Slow, and compiler processes need none.

    return int(check_random_state(random_state).randint(2**32, dtype=np.int64))


def stream(seed: int, *purpose: int) -> np.random.Generator:
    """Return the generator for one purpose, independent of those for all others."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=purpose))


@helper
def derive_seed(seed: int, index: int) -> int:
    """Return the `index`-th output of SplitMix64 from `seed`: 64 random bits, or a new seed."""
    z = np.uint64(seed) + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31)))  # type: ignore[return-value]


@helper
def uniform(seed: int, index: int) -> float:
    """Return the `index`-th number of the stream `seed`, uniform in [0, 1)."""
    return (derive_seed(seed, index) & (2**53 - 1)) * 2.0**-53
