"""`eval_metric` and `callbacks`."""

import numpy as np
import optuna
import pytest
from families import assert_same, numbers
from sklearn import metrics

import weald

X, Y = numbers(500, noise=2)
LABELS = np.where(Y > 0, "yes", "no")
SMALL = {"learning_rate": 0.3, "max_depth": 3, "grow_policy": "depthwise", "random_state": 0}


def fit(y, cls=None, **options):
    cls = cls or (
        weald.GradientBoostingClassifier if y is LABELS else weald.GradientBoostingRegressor
    )
    model = cls(**SMALL | {"n_iter_no_change": 4, "calibration": None} | options)
    return model.fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:])


def auc(model):
    return metrics.roc_auc_score(LABELS[300:], model.predict_proba(X[300:])[:, 1])


def accuracy(model):
    return model.score(X[300:], LABELS[300:])


def log_loss(model):
    return metrics.log_loss(LABELS[300:], model.predict_proba(X[300:]))


def f1(model):
    return metrics.f1_score(LABELS[300:], model.predict(X[300:]), pos_label="yes")


def error(model):
    return metrics.mean_absolute_error(Y[300:], model.predict(X[300:]))


@pytest.mark.parametrize(
    ("metric", "y", "measure", "best"),
    [
        ("roc_auc", LABELS, auc, max),
        (metrics.roc_auc_score, LABELS, auc, max),
        (metrics.log_loss, LABELS, log_loss, min),
        ("f1", LABELS, f1, max),
        (metrics.accuracy_score, LABELS, accuracy, max),
        (lambda model, X, y: np.mean(model.predict(X) == y), LABELS, accuracy, max),
        ("neg_mean_absolute_error", Y, lambda model: -error(model), max),
        (metrics.mean_absolute_error, Y, error, min),
        (lambda y, found: ("mae", np.abs(y - found).mean(), False), Y, error, min),
    ],
)
def test_early_stopping_keeps_the_round_that_the_metric_likes_best(metric, y, measure, best):
    model = fit(y, eval_metric=metric)
    curve = model.learning_curve_
    assert measure(model) == pytest.approx(best(curve.validation))
    assert len(curve.validation) == model.n_estimators_ + 4
    assert best(curve.train[[0, -1]]) == curve.train[-1]


def test_the_metric_sees_the_link_and_the_exposure():
    rows, y = np.c_[X, np.linspace(0.1, 2, 500)], np.random.default_rng(0).poisson(np.exp(X[:, 0]))
    model = weald.GradientBoostingRegressor(exposure=4, n_estimators=9, eval_metric="r2").fit(
        rows, y
    )
    assert model.learning_curve_.train[-1] == pytest.approx(model.score(rows, y))


@pytest.mark.parametrize("options", [{"n_estimators": 7}, {"n_iter_no_change": 3}])
def test_a_callback_that_only_looks_changes_nothing(options):
    seen = []
    plain, watched = (
        weald.GradientBoostingRegressor(random_state=0, callbacks=x, **options).fit(X, Y)
        for x in (None, [seen.append])
    )
    assert_same(plain, watched, X)
    assert [x.number for x in seen] == list(range(1, len(seen) + 1))
    assert len(seen) >= len(plain.learning_curve_.train)
    assert plain.learning_curve_.train[0] >= 0.9 * seen[0].train


@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_callback_stops_the_fit_and_sets_its_rate(early_stopping):
    def steer(now):
        now.learning_rate = 1e-12 if now.number >= 2 else now.learning_rate
        return now.number == 5

    model = weald.GradientBoostingRegressor(callbacks=[steer], early_stopping=early_stopping)
    stages = list(model.fit(X, Y).staged_predict(X))
    assert len(model.learning_curve_.train) == 5 >= len(stages)
    np.testing.assert_allclose(stages[1], stages[-1], atol=1e-9)
    assert np.abs(stages[1] - stages[0]).max() > 0.1


def test_optuna_prunes_through_a_callback():
    def objective(trial):
        def prune(now):
            trial.report(now.validation, now.number)
            if trial.should_prune():
                raise optuna.TrialPruned

        return error(fit(Y, learning_rate=0.3 / 100**trial.number, callbacks=[prune]))

    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(n_startup_trials=1))
    study.optimize(objective, n_trials=2)
    assert [x.state.name for x in study.trials] == ["COMPLETE", "PRUNED"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"eval_metric": "auc"}, "Use eval_metric='roc_auc'"),
        ({"callbacks": print}, "a list of functions"),
        ({"callbacks": [lambda now: setattr(now, "learning_rate", 0)]}, "above 0"),
    ],
)
def test_a_mistake_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        fit(LABELS, **options)
