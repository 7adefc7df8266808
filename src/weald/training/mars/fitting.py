"""Fitting MARS: an equation for each output, and a noise model from refits without a few folds."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from weald.models.model import Model
from weald.models.output import Link, Output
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
_MAX_TERMS, _SIZES = 60, (1, 2, 4, 7, 11, 17, 26, 40)


@dataclass(frozen=True, kw_only=True)
class MarsSettings:
    schema: Schema
    target: Target
    max_terms: int | None  # Of each output, with its constant.
    max_degree: int
    calibrate: bool
    seed: int
    n_threads: int


class _Output(NamedTuple):
    """One output's terms, with their values and its targets times the roots of the weights."""

    terms: list[Term]
    columns: F64x2
    y: F64
    n_rows: float


def fit(train: Examples, settings: MarsSettings, report: ProgressFn) -> Model[Splines]:
    """Return the model. GCV takes rows as independent, so with groups, folds cap its size."""
    has_groups = train.groups is not None
    folds = (
        make_folds(train, settings.seed, _ENOUGH_HELD_OUT)
        if settings.calibrate or has_groups
        else []
    )
    splits = [x for x in train.split_by(folds) if settings.target.known(x[0].y).any(axis=0).all()]

    def search(rows: Examples, check: ProgressFn) -> Candidates:
        return Candidates(settings, report if rows is train else check, rows)

    whole, *others = cancellable_map(search, [train, *(x for x, _ in splits)], settings.n_threads)
    trials = [(x, rows) for x, (_, rows) in zip(others, splits, strict=True)]
    size = settings.max_terms or _MAX_TERMS
    if has_groups and trials:
        sizes = sorted({min(x, size) for x in (*_SIZES, size)})
        size = min(
            sizes, key=lambda size: sum(x.error(size, rows, whole.scale) for x, rows in trials)
        )
    model = whole.model(size).with_summary(train)
    if not (settings.calibrate and trials):
        return model
    held_out = [HeldOut.sampled(x.model(size), rows, 1 / len(trials)) for x, rows in trials]
    options = Calibration(n_trained=len(train), n_threads=settings.n_threads, seed=settings.seed)
    return calibrate(model, held_out, options)


def fit_like(
    model: Model[Splines], settings: MarsSettings, report: ProgressFn, train: Examples
) -> Model[Splines]:
    """Return an uncalibrated model of other rows, with at most as many terms as this one."""
    return Candidates(settings, report, train).model(len(model.member.coefficients))


class Candidates:
    """Each output's terms from the forward pass, from which equations of any size are pruned."""

    @one_blas_thread()
    def __init__(self, settings: MarsSettings, report: ProgressFn, train: Examples) -> None:
        self.settings, self.centre = settings, np.nanmedian(train.y, axis=0)
        self.scale = np.nanmax(np.abs(train.y - self.centre), axis=0)
        y = (train.y - self.centre) / np.where(self.scale > 0, self.scale, 1.0)
        self.inputs, weights = Inputs(settings.schema, train, y, settings.seed), weights_of(train)
        self.outputs = [
            self._search(own, weights / weights.max() * ~np.isnan(own), report) for own in y.T
        ]

    def _search(self, y: F64, weights: F64, report: ProgressFn) -> _Output:
        y, roots = np.nan_to_num(y), np.sqrt(weights / weights.max())
        n_rows, n_inputs = effective_counts(weights[weights > 0]).sum(), len(self.inputs.feature)
        if not n_inputs:
            return _Output([()], roots[None], y * roots, n_rows)
        usual = int(min(max(2 * n_inputs, n_rows / 20, 30), 60))
        forward = ForwardPass(self.inputs, y, roots, self.settings.max_degree)
        forward.run(min(max(usual, 2 * (self.settings.max_terms or 0)), int(n_rows) - 1), report)
        return _Output(forward.terms, np.array(forward.columns), y * roots, n_rows)

    @one_blas_thread()
    def model(self, max_terms: int) -> Model[Splines]:
        """Return the uncalibrated model with at most so many terms for each output."""
        inputs, by_term = self.inputs, dict[Term, F64]()
        widths = np.ptp(inputs.knots, axis=1)
        for k, (terms, columns, y, n_rows) in enumerate(self.outputs):
            for t, coefficient in zip(*prune_terms(columns, y, n_rows, max_terms), strict=True):
                own = by_term.setdefault(tuple(sorted(terms[t])), np.zeros(len(self.scale)))
                own[k] += coefficient / np.prod([widths[j] for j, _, _ in terms[t]])
        standard, some = _as_splines(inputs, by_term), stream(0).permutation(inputs.features.n_rows)
        block = inputs.features.take(some[:_SHUFFLED_ROWS]).block(slice(None))
        sensitivity = variances(standard.predict_block, block, inputs.feature_map, 1).sum(axis=1)
        coefficients = standard.coefficients * self.scale
        coefficients[0] += self.centre
        splines = replace(standard, coefficients=coefficients, sensitivity=sensitivity)
        output = Output(self.settings.target, Link.IDENTITY, clips=True)
        return Model(self.settings.schema, inputs.feature_map, splines, output)

    def error(self, max_terms: int, rows: Examples, scale: F64) -> float:
        """Return the squared error on other rows, in units of `scale`, of the model of a size."""
        errors = (self.model(max_terms).predict(rows.table, 1) - rows.y) / scale.clip(1e-300)
        return float(np.nansum(weights_of(rows)[:, None] * errors**2))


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
