"""`weald warmup`."""

import time

import numpy as np

import weald
from weald.cli.messages import tell
from weald.estimators.parameters.boosting import REGRESSION_LOSSES


def warmup() -> None:
    """Compile now, so that no later command or program waits."""
    start = time.perf_counter()
    X = np.random.default_rng(0).uniform(1, 2, (200, 3))
    for loss in REGRESSION_LOSSES:
        model = weald.GradientBoostingRegressor(
            loss=loss, n_estimators=2, leaf_type="affine", monotonic_cst=[1, 0, 0]
        )
        model.fit(X, X.sum(axis=1))
    model.predict(X)
    model.predict(X[:1].astype(np.float32))
    for n_classes in (2, 3):
        classes = np.arange(len(X)) % n_classes
        weald.GradientBoostingClassifier(n_estimators=2).fit(X.astype(np.float32), classes)
    tree = weald.DecisionTreeRegressor(ccp_alpha=1e-3).fit(X, X.sum(axis=1))
    weald.DecisionTreeRegressor(leaf_type="affine", split_type="oblique").fit(X, X**2).predict(X)
    weald.ExtraTreeClassifier().fit(X, classes)
    weald.SoftTreeRegressor(depth=1, n_epochs=1).fit(X, X.sum(axis=1))
    dist = tree.predict_dist(X)
    for method in (dist.quantile, dist.cdf, dist.crps, dist.expected_improvement):
        method(0.5)
    dist.sample(1)
    for background in (None, X):
        weald.shap_values(tree, X[:1], background)
    tell(f"ready, in {time.perf_counter() - start:.1f} s")
