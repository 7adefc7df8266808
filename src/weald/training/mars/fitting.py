"""Fitting MARS: an equation for each output, and a noise model from refits without a few folds."""

from dataclasses import dataclass, replace

import numpy as np

from weald.models.model import Model
from weald.models.output import Output
from weald.models.splines import Hinges, Splines
from weald.runtime.arrays import F64, F64x2
from weald.runtime.blas import one_blas_thread
from weald.runtime.progress import ProgressFn
from weald.runtime.streams import stream
from weald.runtime.threads import cancellable_map
from weald.tables.examples import Examples
from weald.tables.schema import Schema
from weald.tables.targets.target import Target
from weald.training.calibration.calibrate import calibrate
from weald.training.calibration.settings import Calibration
from weald.training.cart.forest.held_out import make_folds
from weald.training.held_out import HeldOut, effective_counts, weights_of
from weald.training.mars.backward import prune_terms
from weald.training.mars.forward import ForwardPass, Term
from weald.training.mars.inputs import Inputs
from weald.training.soft.sensitivity import variances

_ENOUGH_HELD_OUT, _SHUFFLED_ROWS = 1000, 512


@dataclass(frozen=True, kw_only=True)
class MarsSettings:
    schema: Schema
    target: Target
    max_terms: int | None  # Of each output, with its constant.
    max_degree: int
    calibrate: bool
    seed: int
    n_threads: int


def fit(train: Examples, settings: MarsSettings, report: ProgressFn) -> Model[Splines]:
    folds = make_folds(train, settings.seed, _ENOUGH_HELD_OUT) if settings.calibrate else []
    splits = [x for x in train.split_by(folds) if settings.target.known(x[0].y).any(axis=0).all()]

    def fit_rows(rows: Examples, check: ProgressFn) -> Model[Splines]:
        return fit_plain(settings, report if rows is train else check, rows)

    model, *others = cancellable_map(fit_rows, [train, *(x for x, _ in splits)], settings.n_threads)
    model = model.with_summary(train)
    if not splits:
        return model
    held_out = [
        HeldOut.sampled(x, rows, 1 / len(splits))
        for x, (_, rows) in zip(others, splits, strict=True)
    ]
    options = Calibration(n_trained=len(train), n_threads=settings.n_threads, seed=settings.seed)
    return calibrate(model, held_out, options)


def fit_plain(settings: MarsSettings, report: ProgressFn, train: Examples) -> Model[Splines]:
    """Return the uncalibrated model of these rows."""
    centre = np.nanmedian(train.y, axis=0)
    scale = np.nanmax(np.abs(train.y - centre), axis=0)
    y = (train.y - centre) / np.where(scale > 0, scale, 1.0)
    inputs, by_term = Inputs(settings.schema, train, y, settings.seed), dict[Term, F64]()
    with one_blas_thread():
        for k, own in enumerate(y.T):
            for term, coefficient in _fit_output(inputs, own, train, settings, report).items():
                by_term.setdefault(tuple(sorted(term)), np.zeros(len(scale)))[k] += coefficient
    standard = _as_splines(inputs, by_term)
    block = inputs.features.take(stream(0).permutation(len(y))[:_SHUFFLED_ROWS]).block(slice(None))
    sensitivity = variances(standard.predict_block, block, inputs.feature_map, 1).sum(axis=1)
    coefficients = standard.coefficients * scale
    coefficients[0] += centre
    splines = replace(standard, coefficients=coefficients, sensitivity=sensitivity)
    return Model(settings.schema, inputs.feature_map, splines, Output.averaging(settings.target))


def _fit_output(
    inputs: Inputs, y: F64, train: Examples, settings: MarsSettings, report: ProgressFn
) -> dict[Term, float]:
    """Return one output's terms, with their coefficients for the inputs in their `units`."""
    weights = weights_of(train) / weights_of(train).max() * ~np.isnan(y)
    y, roots = np.nan_to_num(y), np.sqrt(weights / weights.max())
    if not len(inputs.feature):
        return {(): np.average(y, weights=weights)}
    n_rows = effective_counts(weights[weights > 0]).sum() * train.holdout.count_groups() / len(y)
    usual = int(min(max(2 * len(inputs.feature), n_rows / 20, 30), 60))
    forward = ForwardPass(inputs, y, roots, settings.max_degree)
    forward.run(min(max(usual, 2 * (settings.max_terms or 0)), int(n_rows) - 1), report)
    max_terms = settings.max_terms or len(forward.terms)
    kept, coefficients = prune_terms(np.array(forward.columns), y * roots, n_rows, max_terms)
    terms = [forward.terms[t] for t in kept]
    units = [np.prod([forward.widths[j] for j, _, _ in term]) for term in terms]
    return dict(zip(terms, coefficients / units, strict=True))


def _as_splines(inputs: Inputs, by_term: dict[Term, F64]) -> Splines:
    """Return the member, as yet without importances. Its terms are in order of their degree."""
    terms = sorted(by_term, key=lambda term: (len(term), term))
    hinges = sorted({hinge for term in terms for hinge in term})
    factors = np.full((len(terms) - 1, max(len(terms[-1]), 1)), -1)
    for row, term in zip(factors, terms[1:], strict=True):
        row[: len(term)] = list(map(hinges.index, term))
    j, k, sign = np.array(hinges, np.int64).reshape(-1, 3).T
    numbers = sign, inputs.knots[j, k], inputs.limits[j, (sign + 1) // 2], inputs.fills[j]
    in_units = Hinges(inputs.feature[j], *(x * inputs.units[j] for x in numbers))
    coefficients: F64x2 = np.array([by_term[term] for term in terms])
    return Splines(in_units, factors, coefficients, np.empty(0))
