import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

from weald.design.search.space import LinearConstraints, Space


def random_space(rng, whole):
    """The constraints hold at some point, the first of them as an equality."""
    low, high = rng.integers(-9, 0, 4) * 1.0, rng.integers(1, 9, 4) * 1.0
    weights = rng.integers(-2, 3, (2, 4)) * 1.0
    sums = weights @ rng.integers(low, high + 1)
    constraints = LinearConstraints(weights, sums - [0, 1], sums + np.array([0, np.inf]))
    return Space(low, high, whole, {}, constraints, np.full((2, 4), np.nan), np.ones(4, bool))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000))
def test_a_projection_is_about_as_near_as_a_general_solvers(seed):
    rng = np.random.default_rng(seed)
    space = random_space(rng, np.zeros(4, bool))
    point = space.make_feasible(space.draw(1, rng))[0] + rng.normal(0, 0.1, 4) * space.width
    rows = zip(*space.constraints, strict=True)
    best = optimize.minimize(
        lambda x: (((x - point) / space.width) ** 2).sum(), point, method="SLSQP", tol=1e-14,
        bounds=optimize.Bounds(space.low, space.high),
        constraints=[optimize.LinearConstraint(*row) for row in rows if row[0].any()],
    )  # fmt: skip
    np.testing.assert_allclose(
        (space.project(point[None], space.width)[0] - best.x) / space.width, 0, atol=0.01
    )


@settings(max_examples=40, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000), whole=st.lists(st.booleans(), min_size=4, max_size=4))
def test_settled_points_obey_everything_and_then_stay(seed, whole):
    rng = np.random.default_rng(seed)
    space = random_space(rng, np.array(whole))
    space.require_feasible()
    points, (weights, low, high) = space.make_feasible(space.draw(3, rng)), space.constraints
    assert ((space.low <= points) & (points <= space.high)).all()
    assert ((low - 1e-9 <= points @ weights.T) & (points @ weights.T <= high + 1e-9)).all()
    assert not (points[:, whole] % 1).any()
    np.testing.assert_allclose(space.make_feasible(points), points, atol=1e-9)
