"""The root of every weald estimator: the common parameters, and the state to save or pickle."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from weald.estimators.base.search_results import restore_search_results, search_results_to_state
from weald.estimators.parameters import Auto, domains_of, with_parameters
from weald.estimators.parameters.domains import ParameterSpecs
from weald.estimators.parameters.foreign import name_hint
from weald.models.migration import FORMAT_VERSION, migrate_estimator
from weald.runtime.arrays import Array
from weald.runtime.state import State, require
from weald.runtime.streams import RandomState
from weald.runtime.threads import count_threads


@with_parameters
class WealdEstimator(BaseEstimator, ABC):  # type: ignore[misc]
    """A scikit-learn estimator whose fit converts to and from a versioned state."""

    categorical_features: Sequence[Any] | Array | str | None = None
    text_features: Any = "auto"
    time: Any = "auto"
    calibration: Auto | None = "auto"
    random_state: RandomState = None
    n_jobs: int | None = None
    verbose: bool | int = False

    _role: ClassVar[str]  # "regressor" or "classifier".
    _specs: ClassVar[ParameterSpecs]
    _fitted_attributes: ClassVar[tuple[str, ...]]  # Built from the state. The first marks a fit.

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def __new__(cls, *args: Any, **parameters: Any) -> Self:
        if parameters and (hint := name_hint(parameters, domains_of(cls))):
            raise TypeError(f"{cls.__name__} {hint}.")
        return object.__new__(cls)

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters. A name such as `estimator__max_depth` sets a wrapped estimator's."""
        if hint := name_hint(parameters, domains_of(self)):
            raise ValueError(f"{type(self).__name__} {hint}.")
        super().set_params(**parameters)
        return self

    @property
    def _n_threads(self) -> int:
        return count_threads(self.n_jobs)

    @abstractmethod
    def _fitted_state(self) -> State:
        """Return the state of the fitted attributes."""

    @abstractmethod
    def _restore_fit(self, state: State) -> None:
        """Validate a state from `_fitted_state`, and set the fitted attributes from it."""

    def _wrapped(self) -> list[Any]:
        """Return the fitted estimators inside this one. A file stores them beside its state."""
        return []

    def _set_wrapped(self, wrapped: list[Any]) -> None:
        require(not wrapped, "it holds wrapped estimators, and its class wraps none")

    def _to_state(self) -> State:
        """Return what a model file stores, except for the parameters and `_wrapped`."""
        self._require_fit()
        tuning = {"tuning": search_results_to_state(self)} if "trials_" in vars(self) else {}
        return {"format": FORMAT_VERSION, **self._fitted_state(), **tuning}

    def _from_state(self, state: State) -> None:
        """Validate a state from `_to_state`, and restore the fit."""
        self._restore_fit(state)
        if "tuning" in state:
            restore_search_results(self, state["tuning"])

    def _require_fit(self) -> None:
        if not self._is_fitted:
            raise NotFittedError(f"This {type(self).__name__} is not fitted; call fit.")

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted_attributes[0] in vars(self)

    _is_fitted = property(__sklearn_is_fitted__)

    def __getstate__(self) -> dict[str, Any]:
        derived = self._fitted_attributes
        attributes = {k: _picklable(v) for k, v in vars(self).items() if k not in derived}
        fitted = {"format": FORMAT_VERSION, **self._fitted_state()} if self._is_fitted else None
        return {"attributes": attributes, "fitted": fitted}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickle. A parameter that is newer than the pickle takes its default."""
        parameters = inspect.signature(type(self).__init__).parameters.values()
        self.__dict__.update({x.name: x.default for x in parameters if x.default is not x.empty})
        if state["fitted"] is None:
            self.__dict__.update(state["attributes"])
        else:
            fitted = migrate_estimator(state["fitted"] | {"parameters": state["attributes"]})
            self.__dict__.update(fitted["parameters"])
            self._restore_fit(fitted)


def _picklable(value: object) -> object:
    """Replace an exhausted generator, as `fit` leaves a `cv`, by (). No generator pickles."""
    closed = inspect.isgenerator(value) and inspect.getgeneratorstate(value) == inspect.GEN_CLOSED
    return () if closed else value
