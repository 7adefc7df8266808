"""The seed and the rows decide the bits, and nothing else does."""

import copy

import numpy as np
import pytest
from families import (
    answer,
    assert_same,
    every_estimator,
    fitted,
    mixed,
    numbers,
    spread,
)

import weald


@every_estimator
@pytest.mark.parametrize("shape", [(300, 4), (25_000, 24)], ids=["small", "large"])
def test_any_number_of_threads_gives_the_same_bits(family, shape, tmp_path):
    X, signal = numbers(shape[0] // (1 + 4 * family.is_slow), shape[1])
    X = X[:, :8].copy() if family.variant == "Linear" else X  # Planes cost the columns' square.
    X[::7, 1], X[:, 3] = np.nan, np.arange(len(X)) % 50
    y, weights = family.target(signal), np.linspace(1, 9, len(X))
    shallower = family.quick if family.is_optimal and len(X) > 300 else {}  # To end in time.
    found = set()
    for n_jobs in 1, 2, 5:
        model = family.holding_out(n_jobs=n_jobs, categorical_features=[3], **shallower)
        model.fit(X, y, weights)
        predictions = answer(model, X).tobytes()
        for estimator in model, *model._wrapped():
            estimator.set_params(n_jobs=None)
        weald.save(model, tmp_path / "m.weald")
        found.add((predictions, (tmp_path / "m.weald").read_bytes()))
    assert len(found) == 1


@every_estimator
def test_a_row_gets_the_same_answer_in_any_batch(family):
    X, signal = numbers()
    X[::5, 0] = np.nan
    model = family.holding_out().fit(X, family.target(signal))
    alone = np.concatenate([answer(model, row[None]) for row in X])
    np.testing.assert_array_equal(alone, answer(model, X))
    assert answer(model, X[:0]).shape == (0, *alone.shape[1:])


@every_estimator
@pytest.mark.parametrize("kind", [int, np.random.RandomState, np.random.default_rng])
def test_the_seed_decides(family, kind):
    X, signal = numbers()
    first, again, other = (
        family.holding_out(random_state=kind(seed)).fit(X, family.target(signal))
        for seed in (1, 1, 2)
    )
    assert_same(first, again, X)
    tell = spread if (family.is_mars or family.is_optimal) and not family.classifies else answer
    assert not np.array_equal(tell(first, X / 2), tell(other, X / 2))


@every_estimator
def test_a_refit_forgets_the_first_table(family):
    X, signal = numbers()
    model = copy.deepcopy(fitted(family)).fit(X, family.target(signal))
    assert not hasattr(model, "feature_names_in_")
    assert_same(model, family.holding_out().fit(X, family.target(signal)), X)


@every_estimator
def test_a_failed_fit_keeps_the_last_model(family):
    (X, signal), model = mixed(), copy.deepcopy(fitted(family))
    with pytest.raises(ValueError, match="300"):
        model.fit(X, family.target(signal)[:-1])
    assert_same(model, fitted(family), X)
