"""Lazy predictions must equal those for the same rows in memory."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from families import every_family, mixed, numbers

import weald
from weald.cluster.dispatch import lazy as accepts_dask

METHODS = [
    "apply", "decision_function", "path_probabilities", "predict", "predict_full_cov",
    "predict_jacobian", "predict_log_proba", "predict_proba", "predict_quantiles",
]  # fmt: skip


def with_an_empty_partition(table):
    parts = [table.iloc[:25], table.iloc[:0], table.iloc[25:]]
    return dd.from_map(lambda i: parts[i], range(3), meta=table.iloc[:0])


def assert_lazily_equal(found, wanted):
    if isinstance(wanted, np.ndarray):
        assert isinstance(found, da.Array | dd.Series)
        assert (found.dtype, found.ndim) == (wanted.dtype, wanted.ndim)
        values = np.asarray(found.compute(scheduler="sync"))
        np.testing.assert_array_equal(values, wanted, strict=True)
    else:
        assert type(found) is type(wanted)
        for pair in zip(found, wanted, strict=True):
            assert_lazily_equal(*pair)


@every_family
def test_every_method_of_every_model(family):
    (X, signal), new = mixed(120), mixed(40, seed=1)[0]
    model, lazy = family.holding_out().fit(X, family.target(signal)), with_an_empty_partition(new)
    for method in (getattr(model, name) for name in METHODS if hasattr(model, name)):
        if not (family.aims_at_median and method.__name__ == "predict_full_cov"):
            assert_lazily_equal(method(lazy), method(new))
    assert_lazily_equal(weald.novelty(model, lazy), weald.novelty(model, new))
    shap = [weald.shap_values(model, x, X[:2]) for x in (lazy, new)]
    assert_lazily_equal(*((x.values, x.base_values) for x in shap))
    if not family.classifies:
        assert_lazily_equal(*(model.predict(X=x, return_std=True) for x in (lazy, new)))
        assert_lazily_equal(*(model.predict_dist(x).interval(0.8) for x in (lazy, new)))


def test_conformal_intervals_and_sets_of_arrays():
    X, y = numbers()
    lazy, forest = da.from_array(X, (70, 3)), weald.RandomForestRegressor(5)
    regressor = weald.ConformalRegressor(forest, method="cv+", cv=3).fit(X, y)
    assert_lazily_equal(*(regressor.predict_interval(x, 0.8) for x in (lazy, X)))
    classifier = weald.ConformalClassifier(weald.DecisionTreeClassifier()).fit(X, y > 0)
    for method in classifier.predict, classifier.predict_proba, classifier.predict_set:
        assert_lazily_equal(method(lazy), method(X))
    assert classifier.predict(lazy).chunks == lazy.chunks[:1]


def test_a_lazy_mixture_has_the_methods_of_a_mixture():
    X, y = mixed(60)
    table = X.assign(a=y, b=y**2)
    model, lazy = (
        weald.RandomForestRegressor(5).fit(X, table[["a", "b"]]),
        with_an_empty_partition(table),
    )
    for ask in [
        lambda x, rows: [x.mean(), x.std(), x.var(), x.cov(), x.quantile([0.1, 0.7])],
        lambda x, rows: [f(rows[["b", "a"]]) for f in (x.logpdf, x.cdf, x.sf, x.crps)],
        lambda x, rows: x.marginal("b").expected_improvement(1.0, maximize=False),
        lambda x, rows: x.condition({"a": rows["a"]}).widened(0.5).std(),
    ]:
        assert_lazily_equal(*(ask(model.predict_dist(rows), rows) for rows in (lazy, table)))
    with pytest.raises(ValueError, match="y must be a Dask"):
        model.predict_dist(lazy).cdf(table[["a", "b"]])
    with pytest.raises(ValueError, match=r"Partition . of y has another index"):
        model.predict_dist(lazy).cdf(with_an_empty_partition(table[::-1])[["a", "b"]]).compute()
    pairs = model.predict_dist(dd.from_pandas(table[:5], chunksize=2))  # As many rows as outputs.
    assert_lazily_equal(pairs.cdf([1, 2]), model.predict_dist(table[:5]).cdf([[1, 2]]))
    twice = model.predict_dist(dd.from_map(lambda _: X, range(2), meta=X))
    draws, again = dask.compute(twice.sample(3, 0), twice.sample(3, 0))
    np.testing.assert_array_equal(draws, again)
    assert draws.shape == (120, 3, 2)
    assert ((draws[:60] != draws[60:]) | (draws[:60] == 0)).all()  # b has an atom at 0.


class Capped(weald.Mixture):
    """A subclass of which the lazy wrapper knows nothing."""

    cap = 1.0

    @property
    def mass_at_cap(self):
        return self.sf(self.cap)

    def mean(self):
        return np.minimum(super().mean(), self.cap)

    def between(self, low, *, high):
        return self.cdf(high) - self.cdf(low)


@accepts_dask
def capped(model, X):
    dist = model.predict_dist(X)
    dist.__class__ = Capped
    return dist


def test_a_subclass_of_mixture_works_lazily_with_no_other_edit():
    X, y = mixed(60)
    model, table = weald.RandomForestRegressor(5).fit(X, y), X.assign(y=y)
    lazy = with_an_empty_partition(table)
    for ask in [
        lambda x, rows: [x.mean(), x.widened(0.5).mean(), x.mass_at_cap],
        lambda x, rows: [x.between(-9.0, high=rows["y"]), x.between(rows["y"], high=rows["y"] + 1)],
    ]:
        assert_lazily_equal(*(ask(capped(model, rows), rows) for rows in (lazy, table)))
    dist = capped(model, lazy)
    assert dist.widened(0.5).mean().max().compute() == dist.cap == 1
    assert "between" in dir(dist)
    assert not hasattr(dist, "absent")
    assert repr(dist) == "LazyMixture(outputs=1)"
    with pytest.raises(ValueError, match="y must be a Dask"):
        dist.between(0.0, high=y)


def test_shap_values_and_interactions_compute_to_the_usual_results():
    X, y = mixed(60)
    model = weald.SoftTreeRegressor(n_epochs=5).fit(X, y)
    for explain in weald.shap_values, weald.shap_interaction_values:
        found, wanted = (
            explain(model, x, x.head(3), n_permutations=2, random_state=0)
            for x in (with_an_empty_partition(X), X)
        )
        assert (found.compute().exact, found.feature_names) == (wanted.exact, list(X))
        pd.testing.assert_frame_equal(found.compute().to_frame(), wanted.to_frame())
        pd.testing.assert_frame_equal(found.compute().data, wanted.data)


def test_nothing_is_computed_yet_mistakes_show_at_once_and_the_model_is_as_it_was():
    X, y = mixed(60)
    model, calls = weald.DecisionTreeRegressor().fit(X, y), []
    lazy = dd.from_map(lambda i: calls.append(i) or X, range(2), meta=X)
    found = model.predict(lazy)
    with pytest.raises(ValueError, match=r"lacks columns.*'town'"):
        model.predict(lazy.drop(columns="town"))
    assert not calls
    model.fit(X, -y)
    np.testing.assert_allclose(found.compute(), np.r_[y, y])


def test_a_score_refuses_targets_that_may_be_in_another_order():
    X, y = mixed(60)
    table = X.assign(y=np.where(y > 0, "high", "low")).sample(frac=1, random_state=0)
    model, lazy = (
        weald.DecisionTreeClassifier().fit(table[list(X)], table["y"]),
        dd.from_pandas(table, 2),
    )
    assert model.score(lazy, lazy["y"], lazy["count"]) == 1
    assert (model.predict(lazy) == lazy["y"]).all().compute()
    for targets, cause in [
        (table["y"], "y must be a Dask"),
        (dd.from_pandas(table["y"], 2, sort=False), "another index"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.score(lazy, targets)
    for method in model.score, model.fit:
        with pytest.raises(TypeError, match="y cannot be a Dask collection"):
            method(table[list(X)], lazy["y"])


def test_predictions_on_a_cluster_become_a_column_of_their_table(client, tmp_path):
    X, y = mixed(400)
    dd.from_pandas(X.assign(y=y), 10).to_parquet(tmp_path)
    model, lazy = weald.RandomForestRegressor(5).fit(X, y), dd.read_parquet(tmp_path)
    lower, upper = model.predict_dist(lazy).interval()
    found = lazy.assign(mean=model.predict(lazy), width=upper - lower)
    found = found[["count", "mean", "width"]].compute()
    np.testing.assert_array_equal(found["mean"], model.predict(X))
    np.testing.assert_array_equal(
        found["width"], np.diff(model.predict_dist(X).interval(), axis=0)[0]
    )
    assert model.score(lazy, lazy["y"]) == model.score(X, y)
    fewer = lazy[lazy["count"] > 1].repartition(npartitions=3)
    fewer = fewer.assign(mean=model.predict(fewer[list(X)]))
    errors = (y - model.predict(X))[X["count"] > 1]
    assert (fewer["y"] - fewer["mean"]).abs().mean().compute() == pytest.approx(abs(errors).mean())
    shuffled = lazy.shuffle("town")
    assert model.score(shuffled[list(X)], shuffled["y"]) == pytest.approx(model.score(X, y))
