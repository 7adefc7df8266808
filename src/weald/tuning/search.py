"""Search for an estimator's best parameters with Optuna, scoring trials by cross-validation."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from weald.estimators.parameters import read_seed, to_builtin
from weald.estimators.parameters.common import SCORING, SPLITS
from weald.estimators.parameters.domains import MAPPING, NONE, SEQUENCE, VERBOSITY, integers, reals
from weald.estimators.scoring import check_scoring
from weald.estimators.wrapping.fitting import FitData, seeded
from weald.estimators.wrapping.pipelines import last_step
from weald.runtime.progress import progress_bar
from weald.runtime.state import require
from weald.runtime.streams import RandomState, stream
from weald.tuning.cross_validation import CrossValidation
from weald.tuning.spaces import Interval, Space, space_of


def tune(
    estimator: Any,
    X: Any,
    y: Any,
    n_trials: int = 50,
    *,
    cv: Any = 5,
    scoring: Any = None,
    space: Mapping[str, Any] | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    timeout: float | None = None,
    random_state: RandomState = None,
    verbose: bool = True,
) -> Any:
    """Return a copy of the estimator with the best parameters found, fitted to all rows.

    The first trial is the estimator as it is. A parameter that differs from its default is not
    varied. The result has `best_params_`, `best_score_` and `trials_`, a DataFrame, best first.
    A later `fit` of a weald estimator removes these attributes.

    Parameters
    ----------
    estimator : one of weald's trees, forests, boosters or soft trees, perhaps ending a pipeline
    cv : a number of folds, a splitter, or pairs of row numbers
    scoring : "crps", "concordance", or a name or a function as in scikit-learn
        By default the negated log loss, RMSE or, for quantiles, pinball loss, and for a ranker the
        NDCG. For a censored y it is the concordance, and the only alternative is a function
        (model, X, y) of your own.
    space : {parameter: a list of choices, (low, high) or (low, high, "log")}
        Replaces the built-in search space. With it, any estimator can be tuned.
    sample_weight, groups : as in `fit`
    timeout : the seconds after which no further trial starts
    verbose : whether to show a progress bar on standard error
    """
    integers(1).check(n_trials=n_trials)
    (integers(2) | SPLITS).check(cv=cv)
    SCORING.check(scoring=scoring)
    (NONE | MAPPING).check(space=space)
    (NONE | reals("of seconds above 0", lambda x: x > 0)).check(timeout=timeout)
    VERBOSITY.check(verbose=verbose)
    rng = stream(read_seed(random_state))
    rows = FitData.read(X, y, sample_weight, groups, is_classifier(estimator))
    check_scoring(scoring, rows.target, rows.bounds)
    rows = replace(rows, truth=rows.clipped_truth(estimator))
    validation = CrossValidation(rows, rows.folds(cv, rng), scoring)
    template, (prefix, last) = seeded(clone(estimator), rng), last_step(estimator)
    if space is None:
        ranges = {prefix + name: x for name, x in space_of(last, len(rows)).items()}
    else:
        ranges = {name: _read_range(name, x) for name, x in space.items()}
    require(
        ranges,
        "There is nothing to tune: every parameter of the search space is set. Leave some at their "
        "defaults, or pass your own `space`.",
    )

    trials, deadline = [], perf_counter() + (timeout or math.inf)
    with _study(int(rng.integers(2**31))) as study, progress_bar(verbose) as report:
        for number in range(n_trials):
            trial = study.ask()
            choice = _suggest(trial, ranges) if number else {}
            candidate = clone(template).set_params(**choice)
            trials.append(_run_trial(study, trial, validation, candidate, choice))
            report("Tuning", number + 1, n_trials, f"best score {_best(trials)['score']:.5g}")
            if perf_counter() > deadline:
                break
    best = _best(trials)
    require(not math.isnan(best["score"]), "No trial got a score: each failed, or scored NaN.")
    model = rows.fit(template.set_params(**best["params"]), np.arange(len(rows)))
    model.best_params_, model.best_score_ = best["params"], best["score"]
    model.trials_ = _as_table(trials)
    return model


@contextmanager
def _study(seed: int) -> Iterator[Any]:
    """Yield a seeded Optuna study, with Optuna's log silenced meanwhile."""
    try:
        import optuna
    except ImportError as error:
        raise ImportError("weald.tune needs Optuna: pip install 'weald[tune]'") from error
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        sampler, pruner = optuna.samplers.TPESampler(seed=seed), optuna.pruners.MedianPruner(4)
        yield optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
    finally:
        optuna.logging.set_verbosity(verbosity)


def _run_trial(
    study: Any, trial: Any, validation: CrossValidation, estimator: Any, choice: dict[str, Any]
) -> dict[str, Any]:
    """Cross-validate one choice of parameters, and return its row of `trials_`.

    The trial is pruned once its mean over the folds so far is below the median trial's.
    """
    from optuna.trial import TrialState

    start, scores, state = perf_counter(), [], TrialState.COMPLETE
    try:
        for fold, score in enumerate(validation.scores(estimator)):
            scores.append(score)
            trial.report(float(np.mean(scores)), fold)
            if len(scores) < len(validation.folds) and trial.should_prune():
                state = TrialState.PRUNED
                break
    except (ValueError, FloatingPointError) as error:
        if not choice and isinstance(error, ValueError):  # The user's own settings are invalid.
            raise
        warnings.warn(f"Trial {trial.number} failed: {error}", stacklevel=3)
        state = TrialState.FAIL
    mean = float(np.mean(scores)) if scores else math.nan
    state = TrialState.FAIL if math.isnan(mean) else state
    study.tell(trial, mean if state is TrialState.COMPLETE else None, state)
    return {
        "trial": trial.number,
        "score": mean if state is TrialState.COMPLETE else math.nan,
        "state": {"COMPLETE": "complete", "PRUNED": "pruned", "FAIL": "failed"}[state.name],
        "n_folds": len(scores),
        "seconds": perf_counter() - start,
        "params": choice,
    }


def _suggest(trial: Any, ranges: Space) -> dict[str, Any]:
    """Have Optuna choose a value from each range."""

    def one(name: str, interval: Interval | list[Any]) -> Any:
        if isinstance(interval, list):  # By position, since Optuna stores only plain values.
            return interval[trial.suggest_categorical(name, range(len(interval)))]
        is_integer = isinstance(interval.low, int) and isinstance(interval.high, int)
        suggest = trial.suggest_int if is_integer else trial.suggest_float
        return suggest(name, interval.low, interval.high, log=interval.log)

    return {name: one(name, interval) for name, interval in ranges.items()}


def _read_range(name: str, given: Any) -> Interval | list[Any]:
    """Check one entry of the user's `space`, and return its choices or its interval."""
    if SEQUENCE.accepts(given) and not isinstance(given, tuple) and len(given):
        return list(map(to_builtin, given))
    is_interval = isinstance(given, tuple) and len(given) > 1 and given[2:] in ((), ("log",))
    is_interval = is_interval and all(isinstance(end, int | float) for end in given[:2])
    require(
        is_interval and given[0] <= given[1],
        f"space[{name!r}] must be a list of choices, (low, high) or (low, high, 'log'), "
        f"not {given!r}.",
    )
    return Interval(given[0], given[1], len(given) > 2)


def _best(trials: list[dict[str, Any]]) -> dict[str, Any]:
    return max(trials, key=lambda x: -math.inf if math.isnan(x["score"]) else x["score"])


def _as_table(trials: list[dict[str, Any]]) -> Any:
    import pandas as pd

    rows = [{k: v for k, v in x.items() if k != "params"} | x["params"] for x in trials]
    table = pd.DataFrame(rows).set_index("trial")
    return table.sort_values("score", ascending=False, kind="stable")
