"""Hard trees of any shape, in ONNX Runtime and in ONNX's own slow evaluator."""

from dataclasses import replace

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator
from onnx_running import assert_matches, start
from random_ensembles import N_OUTPUTS, random_rows, random_trees

import weald
from weald.export.onnx.graph import Graph
from weald.export.onnx.hard import tree_sums
from weald.models.hard.predictor import Predictor


@settings(deadline=None, derandomize=True, max_examples=150)
@given(
    seed=st.integers(0, 2**32),
    n_trees=st.integers(0, 6),
    most_splits=st.sampled_from([0, 2, 8, 40]),
    width=st.sampled_from([1, N_OUTPUTS]),
    affine=st.booleans(),
    alike=st.booleans(),
)
def test_random_ensembles(seed, n_trees, most_splits, width, affine, alike):
    """A runtime may merge subtrees that look alike, and keep small sets as bits."""
    rng = np.random.default_rng(seed)
    n_levels = np.array([0, 3] if alike else [0, 0, 1, 3, 31, 32, 64, 100])
    trees = random_trees(rng, n_levels, n_trees, most_splits, width, affine)
    if alike:
        trees = replace(trees, threshold=np.sign(trees.threshold), value=1.0 * (trees.value > 0))
    graph = Graph.start(["X", "sums"])
    sums = tree_sums(trees, graph.input("X", float, len(n_levels)), np.arange(N_OUTPUTS))
    graph.output("sums", sums, float, N_OUTPUTS)
    exported, X = graph.finish({}), random_rows(rng, n_levels, 200)
    expected = Predictor(trees).predict_block(X)
    for runtime, n_rows in (start(exported), 200), (ReferenceEvaluator(exported), 10):
        found = runtime.run(None, {"X": X[:n_rows]})[0]
        np.testing.assert_allclose(found, expected[:n_rows], 0, 1e-12, strict=True)


def test_a_tree_hundreds_of_levels_deep():
    X = np.arange(1000.0)[:, None]
    model = weald.DecisionTreeClassifier().fit(X, np.arange(1000) % 2)
    assert model.get_depth() > 500
    assert_matches(model, X)


def test_sets_of_hundreds_of_levels_below_each_other():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 250, (3000, 3))).astype(str)
    model = weald.DecisionTreeRegressor().fit(X[:2000], rng.normal(size=2000))
    assert len(model.model_.member.trees.level_left) > 100_000
    assert_matches(model, X)
