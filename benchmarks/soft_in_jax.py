"""A soft regression tree at the published settings, in JAX: each epoch is one `lax.scan`."""

import jax
import jax.numpy as jnp
import numpy as np

DEPTH, EPOCHS, BATCH, RATE = 5, 200, 256, 0.01


def mixture(tree, gammas, X):
    """Return the leaves' log path probabilities, a level of the tree at a time."""
    values, paths = X @ tree["w"] + tree["b"], jnp.zeros((len(X), 1))
    for depth in range(DEPTH):
        logits = gammas[depth] * values[:, 2**depth - 1 : 2 ** (depth + 1) - 1]
        right = paths + jax.nn.log_sigmoid(logits)
        paths = jnp.stack([right - logits, right], axis=2).reshape(len(X), -1)
    return paths


def loss(tree, gamma, X, y):
    deviations = 0.003 + jax.nn.softplus(tree["raw"])
    scores = -(((y[:, None] - tree["mean"]) / deviations) ** 2) / 2 - jnp.log(deviations)
    return -jax.nn.logsumexp(mixture(tree, [gamma] * DEPTH, X) + scores, axis=1).mean()


@jax.jit
def run_epoch(state, gamma, thawed, X, y, order):
    def step(state, rows):
        tree, mean, square, t = state
        slopes = jax.grad(loss)(tree, gamma, X[rows], y[rows])
        slopes["raw"] *= thawed
        clip = jnp.minimum(1, 1 / jnp.sqrt(sum((g**2).sum() for g in slopes.values())))
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * clip * g, mean, slopes)
        square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * (clip * g) ** 2, square, slopes)

        def moved(x, m, v):
            return x - RATE * m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8)

        return (jax.tree.map(moved, tree, mean, square), mean, square, t + 1), None

    return jax.lax.scan(step, state, order)[0]


def fit(X, y):
    """Train on nine tenths of the rows, uncalibrated, and return a function that predicts."""
    rng, (n_rows, n_columns), n_leaves = np.random.default_rng(0), X.shape, 2**DEPTH
    centre, scale, n_rows = X.mean(axis=0), X.std(axis=0), int(0.9 * n_rows)
    inputs, targets = jnp.array((X - centre) / scale), jnp.array((y - y.mean()) / y.std())
    tree = {
        "w": jnp.array(rng.normal(0, n_columns**-0.5, (n_columns, n_leaves - 1))),
        "b": jnp.array(rng.normal(0, 0.5, n_leaves - 1)),
        "mean": jnp.array(rng.normal(0, 0.1, n_leaves)),
        "raw": jnp.array(np.full(n_leaves, np.log(np.e - 1))),
    }
    zeros = jax.tree.map(jnp.zeros_like, tree)
    state = tree, zeros, zeros, jnp.array(1.0, jnp.float32)
    for epoch in range(EPOCHS):
        order = rng.permutation(n_rows)[: n_rows // BATCH * BATCH].reshape(-1, BATCH)
        gamma, thawed = min(1 + 0.1 * epoch, 5.0), float(epoch >= EPOCHS // 4)
        state = run_epoch(state, gamma, thawed, inputs, targets, order)
    tree = jax.block_until_ready(state[0])

    def predict(X):
        paths = jnp.exp(mixture(tree, [5.0] * DEPTH, (X - centre) / scale))
        return y.mean() + y.std() * np.asarray(paths @ tree["mean"])

    return predict
