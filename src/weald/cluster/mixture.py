"""`LazyMixture`: what `predict_dist` returns for a Dask collection."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from weald.cluster.entry import is_dask
from weald.cluster.per_partition import PerPartition
from weald.distributions.mixture import Mixture
from weald.runtime.streams import RandomState, root_seed, stream


class LazyMixture:
    """Has the methods of `Mixture`, and answers with Dask arrays.

    An argument with a value for each row is a Dask collection with the partitions of X.
    """

    def __init__(self, mixtures: PerPartition) -> None:
        self._mixtures = mixtures
        self.n_outputs, self.output_names = mixtures.empty.n_outputs, mixtures.empty.output_names

    def __repr__(self) -> str:
        outputs = list(self.output_names) if self.output_names else self.n_outputs
        return f"LazyMixture(partitions={len(self._mixtures.parts)}, outputs={outputs})"

    def mean(self) -> Any:
        return self._mixtures.map(Mixture.mean).arrays()

    def std(self) -> Any:
        return self._mixtures.map(Mixture.std).arrays()

    def var(self) -> Any:
        return self._mixtures.map(Mixture.var).arrays()

    def cov(self) -> Any:
        return self._mixtures.map(Mixture.cov).arrays()

    def quantile(self, q: Any) -> Any:
        return self._mixtures.map(lambda x: x.quantile(q)).arrays()

    def interval(self, level: float = 0.9) -> Any:
        return self._mixtures.map(lambda x: x.interval(level)).arrays()

    def logpdf(self, y: Any) -> Any:
        return self._with(Mixture.logpdf, {"y": y}).arrays()

    def cdf(self, y: Any) -> Any:
        return self._with(Mixture.cdf, {"y": y}).arrays()

    def sf(self, y: Any) -> Any:
        return self._with(Mixture.sf, {"y": y}).arrays()

    def crps(self, y: Any) -> Any:
        return self._with(Mixture.crps, {"y": y}).arrays()

    def expected_improvement(self, best: Any, maximize: bool = True) -> Any:
        return self._with(lambda x, y: x.expected_improvement(y, maximize), {"best": best}).arrays()

    def sample(self, n_samples: int, random_state: RandomState = None) -> Any:
        """Each partition has a random stream of its own."""
        seed, mixtures = root_seed(random_state), self._mixtures
        numbers = replace(mixtures, parts=list(range(len(mixtures.parts))), empty=0)
        return mixtures.map(lambda x, i: x.sample(n_samples, stream(seed, i)), numbers).arrays()

    def marginal(self, outputs: Any) -> "LazyMixture":
        return LazyMixture(self._mixtures.map(lambda x: x.marginal(outputs)))

    def condition(self, observed: Mapping[Any, Any]) -> "LazyMixture":
        outputs = list(observed.keys())
        named = {f"the observed output {output!r}": observed[output] for output in outputs}
        given = self._with(lambda x, *y: x.condition(dict(zip(outputs, y, strict=True))), named)
        return LazyMixture(given)

    def widened(self, std: Any) -> "LazyMixture":
        return LazyMixture(self._with(Mixture.widened, {"std": std}))

    def _with(self, function: Callable[..., Any], arguments: dict[str, Any]) -> PerPartition:
        mixtures = self._mixtures
        others = [
            mixtures.beside(x, name)
            if is_dask(x) or np.size(x) > self.n_outputs
            else replace(mixtures, parts=[x] * len(mixtures.parts), empty=x)
            for name, x in arguments.items()
        ]
        return mixtures.map(function, *others)
