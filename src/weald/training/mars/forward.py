"""MARS's forward pass: add the pair of hinges, times an earlier term, that fits best.

The terms are kept orthonormalised. A candidate's gain then needs only its products with itself,
with the residuals and with each of those vectors, and cumulative sums give these for all knots.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from weald.runtime.arrays import F64, Array, F64x2, F64x3
from weald.runtime.progress import ProgressFn
from weald.training.mars.inputs import Inputs

_COLLINEAR = 1e-7  # A term is dropped if the others leave less of its sum of squares.
_MIN_GAIN = 1e-9  # Of the target's variance.
_KNOT_COST = 7.0  # In parameters. A straight line is preferred unless a knot gains so much more.

Term: TypeAlias = tuple[tuple[int, int, int], ...]
"""A product of hinges, each as its input, its knot's place and its sign."""


class _Parent(NamedTuple):
    """A term that hinges may multiply, and for each (sign, input, knot) sums over the product.

    `projected` has the products' sums of squares along the terms so far, and their cross sum.
    """

    term: Term
    values: F64
    is_allowed: Array
    squares: F64x3
    projected: F64x3


class ForwardPass:
    """The terms so far. Inputs are scaled to their knots' range, and rows by `root_weights`."""

    def __init__(self, inputs: Inputs, y: F64, root_weights: F64, max_degree: int) -> None:
        low, widths = inputs.knots[:, :1], np.ptp(inputs.knots, axis=1)
        self.x, self.knots = ((x - low) / widths[:, None] for x in (inputs.values, inputs.knots))
        self.max_degree, (n_inputs, n_knots) = max_degree, self.knots.shape
        n_bins, n_rows = 2 * n_knots + 1, len(y)
        pairs = zip(self.knots, self.x, strict=True)
        bins = np.array([k.searchsorted(x) + k.searchsorted(x, "right") for k, x in pairs])
        cells = (bins.T + n_bins * np.arange(n_inputs)).ravel(), n_inputs * np.arange(n_rows + 1)
        self.powers = [
            sparse.csc_array((self.x.T.ravel() ** power, *cells), (n_inputs * n_bins, n_rows))
            for power in range(3)
        ]
        self.n_rows = int(np.count_nonzero(root_weights))
        self.end_span = min(3 + math.log2(20 * n_inputs), self.n_rows / 8)
        self.root_weights = root_weights
        self.terms: list[Term] = []
        self.columns: list[F64] = []
        self.parents: list[_Parent] = []
        self.basis, self.residuals = np.empty((0, len(y))), y * root_weights
        self._add((), root_weights)

    def run(self, max_terms: int, report: ProgressFn) -> None:
        """Add terms while they gain more than a parameter does by chance."""
        least = _MIN_GAIN * (self.residuals @ self.residuals)
        n_refused = 0
        while len(self.terms) < max_terms and n_refused < max_terms:
            report("Adding terms", len(self.terms), max_terms, "")
            variance = max(
                self.residuals @ self.residuals / max(self.n_rows - len(self.terms), 1), least
            )
            products = self._products(np.array([x.values for x in self.parents]) * self.residuals)
            gains = [
                _gains(parent, own, variance)
                for parent, own in zip(self.parents, products, strict=True)
            ]
            best = np.array(gains, np.float32)  # Rounding lets the first of equal gains win.
            p, j, k = map(int, np.unravel_index(best.argmax(), best.shape))
            if best[p, j, k] <= 0:
                return
            parent, n_before = self.parents[p], len(self.terms)
            for sign in 1, -1:
                hinge = np.maximum(sign * (self.x[j] - self.knots[j, k]), 0.0)
                self._add((*parent.term, (j, k, sign)), parent.values * hinge)
            if len(self.terms) == n_before:
                parent.is_allowed[j, k], n_refused = False, n_refused + 1

    def _add(self, term: Term, values: F64) -> None:
        """Add a term, unless the others nearly span it, or do so in all but a few rows.

        Those rows alone would then set its coefficient, which could be far off for others.
        """
        new = values
        for _ in range(2):  # Once is not orthogonal enough.
            new = new - self.basis @ new @ self.basis
        if new @ new <= _COLLINEAR * (values @ values):
            return
        new = new / np.sqrt(new @ new)
        squares = (new / self.root_weights.clip(1e-100)) ** 2
        if term and ((squares / squares.sum()) ** 2).sum() * self.end_span > 2:
            return
        self.terms.append(term)
        self.columns.append(values)
        self.basis = np.vstack([self.basis, new])
        self.residuals = self.residuals - (self.residuals @ new) * new
        if self.parents:
            products = self._products(np.array([x.values for x in self.parents]) * new)
            for parent, (up, down) in zip(self.parents, products, strict=True):
                parent.projected[:] += [up * up, down * down, up * down]
        if len(term) < self.max_degree:
            self.parents.append(self._as_parent(term, values))

    def _as_parent(self, term: Term, values: F64) -> _Parent:
        """A knot needs `end_span` of the term's rows on either side, twice that in a product."""
        counts = self._sums(0, 1.0 * (values != 0)[None])[0]
        is_allowed = ((counts == 0) | (counts >= self.end_span * (1 + bool(term)))).all(axis=0)
        is_allowed[[j for j, _, _ in term]] = False
        w, wx, wxx = (self._sums(power, values[None] ** 2)[0] for power in range(3))
        up, down = self._products(self.basis * values).swapaxes(0, 1)
        projected = np.array([(a * b).sum(axis=0) for a, b in [(up, up), (down, down), (up, down)]])
        return _Parent(
            term, values, is_allowed, wxx - self.knots * (2 * wx - self.knots * w), projected
        )

    def _products(self, vectors: F64x2) -> Array:
        """Return each vector's product with each hinge, (n_vectors, 2, n_inputs, n_knots)."""
        products = self._sums(1, vectors) - self.knots * self._sums(0, vectors)
        products[:, 1] *= -1
        return np.asarray(products)

    def _sums(self, power: int, vectors: F64x2) -> Array:
        """Sum each vector times a power of each input, over the rows above and below each knot.

        The bins lie by turns between two knots and on one.
        """
        by_bin = (self.powers[power] @ vectors.T).T.reshape(len(vectors), len(self.knots), -1)
        above, below = by_bin[..., ::-1].cumsum(axis=2)[..., ::-1], by_bin.cumsum(axis=2)
        return np.stack([above[..., 2::2], below[..., :-1:2]], axis=1)


def _gains(parent: _Parent, products: F64x3, variance: float) -> F64x2:
    """Return the fall in the squared error from each knot's pair, less that by chance."""
    (up, down), cross = parent.squares - parent.projected[:2], -parent.projected[2]
    floors = 10 * _COLLINEAR * parent.squares + 1e-12 * parent.squares.max()
    has_up = up > floors[0]
    up = np.where(has_up, up, np.inf)
    down = down - cross * cross / up
    has_down = down > floors[1]
    rest = products[1] - products[0] * cross / up
    gains = products[0] ** 2 / up + rest**2 / np.where(has_down, down, np.inf)
    has_knot = (parent.squares > floors).all(axis=0)
    n_parameters = 1.0 * has_up + has_down + _KNOT_COST * has_knot
    return np.where(parent.is_allowed, gains - n_parameters * variance, -1.0)
