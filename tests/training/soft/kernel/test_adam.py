"""The training kernel against a plain float64 model, finite differences and a plain Adam."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax, logsumexp, softmax
from soft_reference import depths, differences, log_normals, log_paths

from weald.training.soft.kernel.adam import Problem, Schedule, adam_steps
from weald.training.soft.kernel.arrays import Objective, Parameters, TreeShape, Workspace
from weald.training.soft.tree_trainer import TreeTrainer

GAMMA, FLOOR = 1.7, 0.05


def plain_loss(flat, problem):
    shape, objective, rows, _ = problem
    n_leaves, d, p = shape.n_leaves, shape.n_outputs, shape.n_inputs
    pieces = np.split(flat, np.cumsum([np.prod(part) for part in shape.shapes]))
    gates, leaves, raw, log_scales = map(np.reshape, pieces, shape.shapes)
    leaves, total = leaves.reshape(n_leaves, d, -1), 0.0
    factors = np.tril(raw, -1) + np.eye(raw.shape[1]) * (FLOOR + np.logaddexp(0, raw))
    covariances = np.exp(log_scales[-1]) * factors @ factors.swapaxes(1, 2)
    for row in rows.astype(float):
        x, weight, y = row[:p], row[p], row[p + 1 :]
        paths = log_paths(GAMMA * np.exp(log_scales[depths(n_leaves - 1)]) * (gates[1:] @ x))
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


def random_trainer(shape, n_rows, seed, matches=False, **schedule):
    rng, d, p = np.random.default_rng(seed), shape.n_outputs, shape.n_inputs
    y = rng.integers(0, d, (n_rows, 1)) if shape.classifies else rng.normal(size=(n_rows, d))
    columns = [np.ones((n_rows, 1)), rng.normal(size=(n_rows, p - 1)), rng.random((n_rows, 1)), y]
    objective = Objective(FLOOR)
    if matches:
        slopes, mixing = rng.normal(size=(n_rows, d * p)), rng.normal(0, 0.5, (p - 1, p - 1))
        columns.append(np.where(rng.random(slopes.shape) < 0.3, np.nan, slopes))
        objective = Objective(FLOOR, 0.6, np.pad(mixing + mixing.T, (1, 0)).astype(np.float32))
    schedule = {
        "gammas": np.array([GAMMA]),
        "learning_rate": 0.0,
        "cosine": False,
        "max_norm": 1e9,
    } | schedule
    problem = Problem(
        shape, objective, np.hstack(columns).astype(np.float32), Schedule(1, **schedule)
    )
    trainer = TreeTrainer(problem, np.arange(n_rows), np.arange(0), seed)
    trainer.tree.flat.ravel()[: shape.size] = rng.normal(0, 0.5, shape.size)
    trainer.trainable.flat[:] = 1
    return trainer


def values(parameters, shape):
    return parameters.flat.ravel()[: shape.size].astype(float)


def assert_right_gradient(trainer):
    """At a rate of 0 nothing moves, and Adam's first moment is a tenth of the mean gradient."""
    shape, n_rows = trainer.problem.shape, len(trainer.problem.rows)
    trainer.advance(0, 1)
    start = values(trainer.tree, shape)
    likelihood = plain_loss(start, trainer.problem._replace(objective=Objective(FLOOR)))
    assert trainer.tree_rows.losses[0, 0] == pytest.approx(likelihood, rel=2e-5, abs=1e-5)
    expected = differences(lambda flat: plain_loss(flat, trainer.problem), start) / n_rows
    found = 10 * trainer.adam.mean.ravel()[: shape.size]
    np.testing.assert_allclose(found, expected, atol=3e-5 * max(abs(expected).max(), 1))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    shape=st.builds(
        TreeShape,
        st.integers(1, 3),
        st.integers(1, 4),
        st.integers(1, 3),
        st.booleans(),
        st.booleans(),
    ),
    n_rows=st.integers(1, 4),
    seed=st.integers(0, 999),
)
def test_every_gradient_matches_finite_differences(shape, n_rows, seed):
    assert_right_gradient(random_trainer(shape, n_rows, seed))


@pytest.mark.parametrize(
    "shape", [TreeShape(2, 3, 2, True, False), TreeShape(1, 4, 1, True, False)]
)
def test_the_jacobian_loss_has_its_gradient(shape):
    assert_right_gradient(random_trainer(shape, 5, 0, matches=True))


@pytest.mark.parametrize("n_rows", [32, 33, 300])
def test_rows_that_fill_tiles_and_chunks_or_spill_over(n_rows):
    assert_right_gradient(random_trainer(TreeShape(1, 2, 2, True, True), n_rows, 0))


def test_a_path_too_unlikely_for_float32_still_explains_its_row():
    trainer = random_trainer(TreeShape(1, 2, 1, False, False), 1, 0)
    trainer.problem.rows[0] = 1, 1, 1, 50
    trainer.tree.gates[1], trainer.tree.leaves[:, 0], trainer.tree.log_scales[:] = (
        (0, 100),
        (50, 0),
        0,
    )
    assert_right_gradient(trainer)


@pytest.mark.parametrize("cosine", [False, True])
def test_the_steps_are_those_of_adam_with_clipping_a_penalty_and_frozen_parameters(cosine):
    shape, n_steps = TreeShape(1, 2, 1, True, False), 6
    options = {
        "gammas": np.full(n_steps, GAMMA),
        "learning_rate": 0.05,
        "cosine": cosine,
        "max_norm": 0.2,
    }
    trainer = random_trainer(shape, 8, 1, **options)
    trainer.trainable.factors[:], trainer.trainable.gates[0], trainer.penalty.leaves[:] = 0, 0, 0.3
    x, trainable, penalty = (
        values(part, shape) for part in (trainer.tree, trainer.trainable, trainer.penalty)
    )
    mean = square = 0
    for t in range(1, n_steps + 1):
        g = (
            differences(lambda flat: plain_loss(flat, trainer.problem), x) / 8 + penalty * x
        ) * trainable
        g *= min(1, 0.2 / np.linalg.norm(g))
        mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g * g
        rate = 0.05 * ((1 + np.cos(np.pi * (t - 1) / n_steps)) / 2 if cosine else 1)
        x = x - rate * mean / (1 - 0.9**t) / (np.sqrt(square / (1 - 0.999**t)) + 1e-8)
    trainer.advance(0, 2)
    trainer.advance(2, n_steps)
    np.testing.assert_allclose(values(trainer.tree, shape), x, atol=2e-5)


def test_an_epoch_meets_every_row_once_in_a_new_order_and_then_the_held_out_rows():
    shape = TreeShape(2, 3, 1, False, False)
    first = random_trainer(shape, 100, 0)
    problem = first.problem._replace(schedule=Schedule(7, np.full(2, GAMMA), 0.0, False, 1.0))
    tree_rows, orders = TreeTrainer(problem, np.arange(90), np.arange(90, 100), 5).tree_rows, []
    scratch = first.adam, Parameters.zeros(shape), Workspace.of(shape, problem.rows.shape[1], False)
    for start in 0, 7:
        adam_steps(first.tree, problem, tree_rows, *scratch, start, start + 7, None)
        orders.append(tree_rows.train.tolist())
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(90)) != orders[0] != orders[1]
    parts = problem._replace(rows=problem.rows[:90]), problem._replace(rows=problem.rows[90:])
    expected = [plain_loss(values(first.tree, shape), part) for part in parts]
    np.testing.assert_allclose(tree_rows.losses, [expected, expected], rtol=1e-5)
