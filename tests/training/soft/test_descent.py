"""The training kernel against a plain float64 model, finite differences and a plain Adam."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax, logsumexp, softmax
from soft_reference import depths, differences, log_normals, log_paths

from weald.training.soft.descent import Schedule, descend
from weald.training.soft.learner import Course, Learner
from weald.training.soft.state import Objective, Parameters, Shape, Work

GAMMA, FLOOR = 1.7, 0.05


def plain_loss(flat, course):
    shape, objective, rows, _ = course
    n_leaves, d, p = shape.n_leaves, shape.n_outputs, shape.n_inputs
    pieces = np.split(flat, np.cumsum([np.prod(part) for part in shape.parts]))
    gates, leaves, raw, tuning = map(np.reshape, pieces, shape.parts)
    leaves, total = leaves.reshape(n_leaves, d, -1), 0.0
    factors = np.tril(raw, -1) + np.eye(raw.shape[1]) * (FLOOR + np.logaddexp(0, raw))
    covariances = np.exp(tuning[-1]) * factors @ factors.swapaxes(1, 2)
    for row in rows.astype(float):
        x, weight, y = row[:p], row[p], row[p + 1 :]
        paths = log_paths(GAMMA * np.exp(tuning[depths(n_leaves - 1)]) * (gates[1:] @ x))
        outputs = leaves @ x[: shape.n_terms]
        if shape.classifies:
            total -= weight * logsumexp(paths + log_softmax(outputs, axis=1)[:, int(y[0])])
        else:
            total -= weight * logsumexp(paths + log_normals(y[:d], outputs, covariances))
        if objective.jacobian_weight:
            slope = np.einsum("l,lap->ap", softmax(paths), leaves) @ objective.mixing
            total += (
                weight * objective.jacobian_weight * np.nansum((slope - y[d:].reshape(d, p)) ** 2)
            )
    return total


def random_learner(shape, n_rows, seed, matches=False, **schedule):
    rng, d, p = np.random.default_rng(seed), shape.n_outputs, shape.n_inputs
    y = rng.integers(0, d, (n_rows, 1)) if shape.classifies else rng.normal(size=(n_rows, d))
    columns = [np.ones((n_rows, 1)), rng.normal(size=(n_rows, p - 1)), rng.random((n_rows, 1)), y]
    objective = Objective.plain(FLOOR)
    if matches:
        slopes, mixing = rng.normal(size=(n_rows, d * p)), rng.normal(0, 0.5, (p - 1, p - 1))
        columns.append(np.where(rng.random(slopes.shape) < 0.3, np.nan, slopes))
        objective = Objective(FLOOR, 0.6, np.pad(mixing + mixing.T, (1, 0)).astype(np.float32))
    schedule = {
        "gammas": np.array([GAMMA]),
        "rate": 0.0,
        "cosine": False,
        "max_norm": 1e9,
    } | schedule
    course = Course(
        shape, objective, np.hstack(columns).astype(np.float32), Schedule(1, **schedule)
    )
    learner = Learner(course, np.arange(n_rows), np.arange(0), seed)
    learner.tree.flat.ravel()[: shape.size] = rng.normal(0, 0.5, shape.size)
    learner.free.flat[:] = 1
    return learner


def values(parameters, shape):
    return parameters.flat.ravel()[: shape.size].astype(float)


def assert_right_gradient(learner):
    """At a rate of 0 nothing moves, and Adam's first moment is a tenth of the mean gradient."""
    shape, n_rows = learner.course.shape, len(learner.course.rows)
    learner.advance(0, 1)
    start = values(learner.tree, shape)
    likelihood = plain_loss(start, learner.course._replace(objective=Objective.plain(FLOOR)))
    assert learner.lessons.losses[0, 0] == pytest.approx(likelihood, rel=2e-5, abs=1e-5)
    expected = differences(lambda flat: plain_loss(flat, learner.course), start) / n_rows
    found = 10 * learner.adam.mean.ravel()[: shape.size]
    np.testing.assert_allclose(found, expected, atol=3e-5 * max(abs(expected).max(), 1))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    shape=st.builds(
        Shape, st.integers(1, 3), st.integers(1, 4), st.integers(1, 3), st.booleans(), st.booleans()
    ),
    n_rows=st.integers(1, 4),
    seed=st.integers(0, 999),
)
def test_every_gradient_matches_finite_differences(shape, n_rows, seed):
    assert_right_gradient(random_learner(shape, n_rows, seed))


@pytest.mark.parametrize("shape", [Shape(2, 3, 2, True, False), Shape(1, 4, 1, True, False)])
def test_the_jacobian_loss_has_its_gradient(shape):
    assert_right_gradient(random_learner(shape, 5, 0, matches=True))


@pytest.mark.parametrize("n_rows", [32, 33, 300])
def test_rows_that_fill_tiles_and_chunks_or_spill_over(n_rows):
    assert_right_gradient(random_learner(Shape(1, 2, 2, True, True), n_rows, 0))


def test_a_path_too_unlikely_for_float32_still_explains_its_row():
    learner = random_learner(Shape(1, 2, 1, False, False), 1, 0)
    learner.course.rows[0] = 1, 1, 1, 50
    learner.tree.gates[1], learner.tree.leaves[:, 0], learner.tree.tuning[:] = (0, 100), (50, 0), 0
    assert_right_gradient(learner)


@pytest.mark.parametrize("cosine", [False, True])
def test_the_steps_are_those_of_adam_with_clipping_a_penalty_and_frozen_parameters(cosine):
    shape, n_steps = Shape(1, 2, 1, True, False), 6
    options = {"gammas": np.full(n_steps, GAMMA), "rate": 0.05, "cosine": cosine, "max_norm": 0.2}
    learner = random_learner(shape, 8, 1, **options)
    learner.free.factors[:], learner.free.gates[0], learner.penalty.leaves[:] = 0, 0, 0.3
    x, free, penalty = (
        values(part, shape) for part in (learner.tree, learner.free, learner.penalty)
    )
    mean = square = 0
    for t in range(1, n_steps + 1):
        g = (differences(lambda flat: plain_loss(flat, learner.course), x) / 8 + penalty * x) * free
        g *= min(1, 0.2 / np.linalg.norm(g))
        mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g
        rate = 0.05 * ((1 + np.cos(np.pi * (t - 1) / n_steps)) / 2 if cosine else 1)
        x = x - rate * mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
    learner.advance(0, 2)
    learner.advance(2, n_steps)
    np.testing.assert_allclose(values(learner.tree, shape), x, atol=2e-5)


def test_an_epoch_meets_every_row_once_in_a_new_order_and_then_the_held_out_rows():
    shape = Shape(2, 3, 1, False, False)
    first = random_learner(shape, 100, 0)
    course = first.course._replace(schedule=Schedule(7, np.full(2, GAMMA), 0.0, False, 1.0))
    lessons, orders = Learner(course, np.arange(90), np.arange(90, 100), 5).lessons, []
    scratch = first.adam, Parameters.zeros(shape), Work.of(shape, course.rows.shape[1], False)
    for start in 0, 7:
        descend(
            first.tree,
            course.objective,
            course.rows,
            lessons,
            course.schedule,
            *scratch,
            start,
            start + 7,
        )
        orders.append(lessons.train.tolist())
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(90)) != orders[0] != orders[1]
    parts = course._replace(rows=course.rows[:90]), course._replace(rows=course.rows[90:])
    expected = [plain_loss(values(first.tree, shape), part) for part in parts]
    np.testing.assert_allclose(lessons.losses, [expected, expected], rtol=1e-5)
