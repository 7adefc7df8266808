"""`Mixture`: the predictive distribution that every regressor's `predict_dist` returns."""

import copy
import math
import numbers
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from weald.distributions import components, integrals
from weald.distributions.arguments import (
    find_outputs,
    find_rows,
    read_intervals,
    read_levels,
    read_values,
)
from weald.distributions.components import Components
from weald.distributions.quantiles import quantiles
from weald.distributions.sampling import draw
from weald.distributions.truncated import observe_intervals
from weald.runtime.arrays import F64, I64, Array, F64x2, F64x3, Mask
from weald.runtime.state import require
from weald.runtime.streams import RandomState, root_seed
from weald.runtime.threads import blocks, parallel_map
from weald.tables.bad_rows import refuse_rows
from weald.tables.names import Names, quote_list

__all__ = ["Components", "Mixture", "Source"]

Source: TypeAlias = Callable[[I64], Components]
"""A thread-safe function from row numbers, in any order and with repeats, to new components."""
_Compute: TypeAlias = Callable[[Components, slice], Array]  # Of a block and its rows.

_BLOCK_VALUES = 2**19  # The size of a block's largest array.
_BLOCK_TERMS = 2**27  # The normal tails that a block may take, so that Ctrl-C is seen.
_BLOCK_ROWS = 2**16  # A source takes time and memory for each row, however few its components.
_MIN_THREAD_TERMS = 2**14  # Less than this is not worth another thread.


class Mixture:
    """One Gaussian mixture for each row, over one output or several, held to the target's support.

    Nothing is stored: each method asks the model for a block of rows at a time. Several outputs
    add a trailing axis to a result. `y` is one number, one per row, or a table with a column for
    each output, matched by name where there are names.

    Attributes
    ----------
    n_outputs : int
    output_names : tuple or None
    """

    def __init__(
        self,
        source: Source,
        n_rows: int,
        n_components: int,
        scale: F64,
        names: Names | None,
        n_threads: int,
    ) -> None:
        """Wrap a source of `n_components` components for each of `n_rows` rows.

        `scale` holds a power of two for each output, near its spread, so that squares cannot
        overflow.
        """
        self.n_outputs, self.output_names = len(scale), names
        self._source, self._n_rows, self._n_components = source, n_rows, n_components
        self._scale, self._n_threads = np.array(scale, np.float64), n_threads
        self._row_size = n_components * self.n_outputs**2

    @classmethod
    def of(cls, block: Components, scale: F64, n_threads: int) -> "Mixture":
        """Return the mixtures of components that are already in memory."""
        n_rows, n_components = block.weights.shape
        return cls(partial(_stored, block), n_rows, n_components, scale, None, n_threads)

    def __len__(self) -> int:
        return self._n_rows

    def __repr__(self) -> str:
        outputs = list(self.output_names) if self.output_names else self.n_outputs
        return f"Mixture(rows={len(self)}, components={self._n_components}, outputs={outputs})"

    def __getitem__(self, rows: Any) -> Self:
        """Select rows by a slice, a mask or integers. One integer gives a batch of one."""
        chosen = find_rows(rows, len(self), "outputs with marginal()")
        return self._derive(partial(_take_rows, self._source, chosen), len(chosen))

    def mean(self) -> Array:
        """Return the means, (n,) or (n, d)."""
        return self._per_output(lambda block, _: components.mean(self._observed(block)))

    def std(self) -> Array:
        """Return the standard deviations, (n,) or (n, d)."""
        return self._per_output(lambda block, _: np.sqrt(self._variances(block)) * self._unit)

    def var(self) -> Array:
        """Return the variances, (n,) or (n, d)."""
        return self._per_output(lambda block, _: self._variances(block) * self._unit * self._unit)

    def cov(self) -> Array:
        """Return the covariances, (n, d, d), or for one output the variances, (n,)."""
        scale, d = self._unit, self.n_outputs
        result = self._map(lambda block, _: self._covariances(block), (d, d))
        result *= scale
        result *= scale[:, None]
        return result[:, 0, 0] if d == 1 else result

    def quantile(self, q: Any) -> Array:
        """Return each output's quantiles: (n[, d]) for one level, (n, len(q)[, d]) for a list."""
        levels = read_levels(q, "q")
        flat = levels.ravel()
        result = self._per_output(
            lambda block, _: self._from_latent(quantiles(block, self._scale, flat)),
            flat.shape,
            passes=20 * len(flat),
        )
        return result if levels.ndim else result[:, 0]

    def interval(self, level: float = 0.9) -> tuple[Array, Array]:
        """Return the lower and upper ends of each output's central interval."""
        mass = read_levels(level, "level")
        require(mass.ndim == 0, "level must be one number; quantile() takes a list.")
        ends = self.quantile([(1 - mass) / 2, (1 + mass) / 2])
        return ends[:, 0].copy(), ends[:, 1].copy()

    def logpdf(self, y: Any) -> Array:
        """Return the joint log density, (n,), of each row's outputs that are not NaN.

        A row with none gets NaN. A count, a value at a bound, and a `weald.censored` value each
        give the log of their probability.
        """
        given = read_intervals(y, len(self), self._is_whole, self.output_names, "y")
        low, high, result = self._to_latent(*given)
        result += self._map(
            lambda block, rows: observe_intervals(block, self._scale, low[rows], high[rows])[1], ()
        )
        result[(np.isinf(given[0]) & (given[0] == given[1])).any(axis=1)] = -np.inf
        result[np.isnan(given[0]).all(axis=1)] = np.nan
        return result

    def cdf(self, y: Any) -> Array:
        """Return each output's probability of being at most y."""
        return self._integrate(integrals.tail_mass, self._threshold(self._read(y, "y")), -1.0)

    def sf(self, y: Any) -> Array:
        """Return each output's probability of exceeding y, also where `1 - cdf(y)` rounds to 0."""
        return self._integrate(integrals.tail_mass, self._threshold(self._read(y, "y")), 1.0)

    def crps(self, y: Any) -> Array:
        """Return each output's continuous ranked probability score, in its own units."""
        return self._integrate(integrals.crps, self._read(y, "y"), passes=self._n_components)

    def expected_improvement(self, best: Any, maximize: bool = True) -> Array:
        """Return the mean amount by which each output beats `best`, counting a miss as 0."""
        sign = 1.0 if maximize else -1.0
        return self._integrate(integrals.expected_excess, self._read(best, "best"), sign)

    def sample(self, n_samples: int, random_state: RandomState = None) -> Array:
        """Return independent draws, (n, n_samples[, d]), in which the outputs vary jointly."""
        if not isinstance(n_samples, numbers.Integral) or n_samples < 0:
            raise ValueError(f"n_samples must be a whole number of at least 0, not {n_samples!r}.")
        seed, count = root_seed(random_state), int(n_samples)
        return self._per_output(
            lambda block, rows: self._from_latent(
                draw(block, self._scale, count, seed, rows.start)
            ),
            shape=(count,),
        )

    def marginal(self, outputs: Any) -> Self:
        """Return the mixture of one output or a list of them, each by name or position."""
        kept = find_outputs(outputs, self.n_outputs, self.output_names)
        require(len(kept), "marginal() needs at least one output.")
        return self._derive(partial(_take_outputs, self._source, kept), len(self), kept)

    def condition(self, observed: Mapping[Any, Any]) -> Self:
        """Return the mixture of the other outputs, given `{output: values}`.

        The values are one number or one per row, with NaN where a row was not observed. They may
        be `weald.censored`.
        """
        if not hasattr(observed, "keys"):
            raise TypeError(f"condition() takes {{output: values}}, not {type(observed).__name__}.")
        outputs = list(observed.keys())
        positions = find_outputs(outputs, self.n_outputs, self.output_names)
        kept = np.setdiff1d(np.arange(self.n_outputs), positions)
        require(len(kept), f"Conditioning on {quote_list(outputs)} leaves no output to predict.")
        ends = np.full((2, len(self), self.n_outputs), np.nan)
        for j, output in zip(positions, outputs, strict=True):
            what = f"the observed output {output!r}"
            own = read_intervals(observed[output], len(self), self._is_whole[[j]], None, what)
            low, high = ends[:, :, j] = own[..., 0]
            is_infinite = np.isinf(low) & (low == high)
            refuse_rows(is_infinite, f"{what} is infinite", "Use NaN for an unknown value.")
        low, high, log_jacobian = self._to_latent(*ends)
        refuse_rows(
            np.isinf(log_jacobian), "An observed value is outside its support", "Correct it."
        )
        given = partial(_conditioned, self._source, self._scale, low, high)
        return self._derive(partial(_take_outputs, given, kept), len(self), kept)

    def computed(self) -> Self:
        """Return the same mixtures with their components in memory, to answer many questions."""
        size = max(-(-len(self) // self._n_threads), 256)
        rows = [np.r_[part] for part in blocks(len(self), size)] or [np.arange(0)]
        found = parallel_map(self._source, rows, self._n_threads)
        block = Components(*map(np.concatenate, zip(*found, strict=True)))
        return self._derive(partial(_stored, block), len(self))

    def widened(self, std: Any) -> Self:
        """Return the mixtures with independent normal noise added, given like `y`."""
        variances = (self._read_deviations(std) / self._scale) ** 2
        return self._derive(partial(_with_noise, self._source, variances), len(self))

    def _read_deviations(self, std: Any) -> F64x2:
        deviations = self._read(std, "std")
        is_valid = np.isfinite(deviations) & (deviations >= 0)
        require(is_valid.all(), "std must be finite and 0 or more.")
        return deviations

    def _derive(self, source: Source, n_rows: int, outputs: Any = slice(None)) -> Self:
        """Return a copy, of the same class, with another source, rows and outputs.

        `_row_size` stays, since the first source still makes every output.
        """
        derived = copy.copy(self)
        derived._source, derived._n_rows, derived._scale = source, n_rows, self._scale[outputs]
        derived.n_outputs, names = len(derived._scale), self.output_names
        derived.output_names = names and tuple(names[j] for j in np.arange(len(names))[outputs])
        return derived

    def _read(self, y: Any, what: str) -> F64x2:
        return read_values(y, len(self), self.n_outputs, self.output_names, what)

    def _variances(self, block: Components) -> F64x2:
        return self._covariances(block).diagonal(axis1=1, axis2=2)

    def _covariances(self, block: Components) -> F64x3:
        return components.covariance(self._observed(block), self._unit)

    # The components are latent. A subclass says in the next five how they are observed.

    @property
    def _is_whole(self) -> Mask:
        return np.zeros(self.n_outputs, bool)

    @property
    def _unit(self) -> F64:
        """The units of the covariances of `_observed`."""
        return self._scale

    def _observed(self, block: Components) -> Components:
        """Return components with the observed means and covariances."""
        return block

    def _from_latent(self, values: Array) -> Array:
        return values

    def _threshold(self, y: F64x2) -> F64x2:
        """Return the latent value above which more than y is observed."""
        return y

    def _to_latent(self, low: F64x2, high: F64x2) -> tuple[F64x2, F64x2, F64]:
        """Return the latent ends of observed intervals, and each row's log Jacobian."""
        return low, high, np.zeros(len(low))

    def _integrate(
        self, integral: Callable[..., None], y: F64x2, *options: float, passes: int = 1
    ) -> Array:
        """Run one of the kernels of `integrals` at y. The result is NaN where y is."""
        return self._per_output(
            lambda block, rows: self._run(integral, block, y[rows], *options), passes=passes
        )

    def _run(
        self, integral: Callable[..., None], block: Components, y: F64x2, *options: float
    ) -> F64x2:
        """Like `_integrate`, for one block."""
        out = np.empty(y.shape)
        integral(block, self._scale, y.copy(), out, *options)
        return np.where(np.isnan(y), np.nan, out)

    def _per_output(self, compute: _Compute, shape: tuple[int, ...] = (), passes: int = 1) -> Array:
        """Call `_map` with a last axis of outputs, and drop that axis for a single output."""
        result = self._map(compute, (*shape, self.n_outputs), passes)
        return result[..., 0] if self.n_outputs == 1 else result

    def _map(self, compute: _Compute, shape: tuple[int, ...], passes: int = 1) -> Array:
        """Compute an array of `shape` for each row, which takes `passes` over its components."""
        result = np.empty((len(self), *shape))
        d, n_components = self.n_outputs, self._n_components
        values = max(self._row_size, d * math.prod(shape))
        terms = max(values, passes * d * n_components)
        split = max(math.ceil(len(self) / self._n_threads), _MIN_THREAD_TERMS // terms)
        size = max(1, min(split, _BLOCK_ROWS, _BLOCK_VALUES // values, _BLOCK_TERMS // terms))

        def fill(rows: slice) -> None:
            block, n = self._source(np.arange(rows.start, rows.stop)), rows.stop - rows.start
            shapes = [(n, *[d] * n_axes, n_components) for n_axes in range(3)]
            require([part.shape for part in block] == shapes, "The source gave misshapen arrays.")
            result[rows] = compute(block, rows)

        parallel_map(fill, blocks(len(self), size), self._n_threads)
        return result


def _stored(block: Components, rows: I64) -> Components:
    return Components(*(part[rows] for part in block))


def _with_noise(source: Source, variances: F64x2, rows: I64) -> Components:
    """Return the source's components, with `variances` added to their diagonals."""
    block = source(rows)
    np.einsum("njjk->njk", block.covariances)[:] += variances[rows, :, None]
    return block


def _take_rows(source: Source, chosen: I64, rows: I64) -> Components:
    return source(chosen[rows])


def _take_outputs(source: Source, outputs: I64, rows: I64) -> Components:
    return components.keep_outputs(source(rows), outputs)


def _conditioned(source: Source, scale: F64, low: F64x2, high: F64x2, rows: I64) -> Components:
    return observe_intervals(source(rows), scale, low[rows], high[rows])[0]
