"""Ensembles of trees drawn at random, and rows that probe their splits."""

from collections import defaultdict

import numpy as np

from weald.models.hard.ensemble import TreeEnsemble

N_OUTPUTS = 3
GRID = np.r_[-np.inf, np.arange(-400, 400) / 100, np.inf]
INTEGERS = ("tree_size", "tree_output", "feature", "left", "n_terms", "term_feature", "term_output")


def random_trees(rng, n_levels, n_trees, most_splits, width, affine, oblique=False):
    parts = defaultdict(list)
    for _ in range(n_trees):
        left = [0]
        for _ in range(rng.integers(most_splits + 1)):
            left[rng.choice(np.flatnonzero(np.array(left) == 0))] = len(left)
            left += [0, 0]
        parts["tree_size"].append(len(left))
        parts["tree_output"].append(width * rng.integers(N_OUTPUTS // width))
        parts["left"] += left
    left = np.array(parts["left"], int)
    feature = np.where(left, rng.integers(len(n_levels), size=len(left)), -1)
    may_have_terms = np.where(left, oblique & (n_levels[feature] == 0), affine)
    n_terms = rng.integers(3, size=len(left)) * may_have_terms
    sets = n_levels[feature[feature >= 0]]
    state = parts | {
        "feature": feature,
        "n_terms": n_terms,
        "averaged": False,
        "baseline": rng.normal(size=N_OUTPUTS),
        "threshold": rng.choice(GRID, len(left)),
        "missing_left": rng.random(len(left)) < 0.5,
        "cover": np.ones(len(left)),
        "gain": np.ones(len(left)),
        "value": rng.normal(size=(len(left), width)),
        "level_left": rng.random((sets + (sets > 0)).sum()) < 0.5,
        "term_feature": rng.choice(np.flatnonzero(n_levels == 0), n_terms.sum()),
        "term_output": rng.integers(width, size=n_terms.sum()),
        "term_gain": np.zeros(n_terms.sum()),
        "term_slope": rng.normal(size=n_terms.sum()),
        "term_centre": rng.uniform(-1, 1, n_terms.sum()),
        "term_low": rng.uniform(-3, -1, n_terms.sum()),
        "term_high": rng.uniform(1, 3, n_terms.sum()),
    }
    state |= {name: np.array(state[name], np.int32) for name in INTEGERS}
    return TreeEnsemble.from_state(state, n_levels, N_OUTPUTS)


def random_rows(rng, n_levels, n_rows):
    """Values on the thresholds and on either side of them, unseen levels, zeros and gaps."""
    shape = n_rows, len(n_levels)
    numbers = rng.choice(GRID, shape)
    numbers = np.nextafter(numbers, numbers + rng.integers(-1, 2, shape))
    X = np.where(n_levels, rng.integers(n_levels + 1, size=shape), numbers)
    return X * rng.choice([1, 1, 1, 1, np.nan], shape)
