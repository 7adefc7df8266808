"""`LazyMixture`: what `predict_dist` returns for a Dask collection."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from weald.cluster.partition_map import PerPartition
from weald.distributions.mixture import Mixture
from weald.runtime.streams import RandomState, root_seed, stream
from weald.tables.reading.sources import is_dask


class LazyMixture:
    """Has the methods of `Mixture`, and answers with Dask collections.

    An argument with a value for each row is a Dask collection with the partitions of X.
    """

    def __init__(self, mixtures: PerPartition) -> None:
        self._mixtures = mixtures
        self.n_outputs, self.output_names = mixtures.empty.n_outputs, mixtures.empty.output_names

    def __repr__(self) -> str:
        outputs = list(self.output_names) if self.output_names else self.n_outputs
        return f"LazyMixture(outputs={outputs})"

    def mean(self) -> Any:
        return self._mixtures.map(Mixture.mean).collections()

    def std(self) -> Any:
        return self._mixtures.map(Mixture.std).collections()

    def var(self) -> Any:
        return self._mixtures.map(Mixture.var).collections()

    def cov(self) -> Any:
        return self._mixtures.map(Mixture.cov).collections()

    def quantile(self, q: Any) -> Any:
        return self._mixtures.map(lambda x: x.quantile(q)).collections()

    def interval(self, level: float = 0.9) -> Any:
        return self._mixtures.map(lambda x: x.interval(level)).collections()

    def logpdf(self, y: Any) -> Any:
        return self._with(Mixture.logpdf, {"y": y}).collections()

    def cdf(self, y: Any) -> Any:
        return self._with(Mixture.cdf, {"y": y}).collections()

    def sf(self, y: Any) -> Any:
        return self._with(Mixture.sf, {"y": y}).collections()

    def crps(self, y: Any) -> Any:
        return self._with(Mixture.crps, {"y": y}).collections()

    def expected_improvement(self, best: Any, maximize: bool = True) -> Any:
        return self._with(
            lambda x, y: x.expected_improvement(y, maximize), {"best": best}
        ).collections()

    def sample(self, n_samples: int, random_state: RandomState = None) -> Any:
        """Each partition has a random stream of its own."""
        seed = root_seed(random_state)
        draws = self._mixtures.map(lambda x, i: x.sample(n_samples, stream(seed, i)), numbered=True)
        return draws.collections()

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
        """An argument that is not one value for each row is the same for every partition."""
        per_row = {k: x for k, x in arguments.items() if is_dask(x) or np.size(x) > self.n_outputs}
        values = {k: None if k in per_row else x for k, x in arguments.items()}
        names = list(per_row)

        def call(mixture: Mixture, *parts: Any) -> Any:
            return function(mixture, *(values | dict(zip(names, parts, strict=True))).values())

        return self._mixtures.map(call, per_row)
