"""The base class that turns a fitted estimator into a versioned state, for files and pickles."""

import inspect
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from weald.estimators.base.search_results import restore_trials, trials_to_state
from weald.estimators.parameters import domains_of
from weald.estimators.parameters.domains import ParameterSpecs
from weald.estimators.parameters.foreign import name_hint
from weald.models.migration import FORMAT_VERSION, migrate_estimator
from weald.runtime.state import State, require


class PersistentEstimator(BaseEstimator, ABC):  # type: ignore[misc]
    """An estimator whose fit is a versioned state. It is fitted once it has the first of its
    `_fitted_attributes`."""

    _role: ClassVar[str]
    _fitted_attributes: ClassVar[tuple[str, ...]]
    _specs: ClassVar[ParameterSpecs]
    n_jobs: int | None

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def __new__(cls, *args: Any, **parameters: Any) -> Self:
        if parameters and (words := name_hint(parameters, domains_of(cls))):
            raise TypeError(f"{cls.__name__} {words}.")
        return object.__new__(cls)

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters, and with `estimator__name` those of an estimator that it holds."""
        if words := name_hint(parameters, domains_of(self)):
            raise ValueError(f"{type(self).__name__} {words}.")
        super().set_params(**parameters)
        return self

    @abstractmethod
    def _fitted_state(self) -> State: ...

    @abstractmethod
    def _restore_fit(self, state: State) -> None:
        """Check and undo `_fitted_state`."""

    def _wrapped(self) -> list[Any]:
        """Return the fitted estimators that it holds. They are stored beside its own state."""
        return []

    def _unwrap(self, wrapped: list[Any]) -> None:
        require(not wrapped, "it holds further estimators")

    def _to_state(self) -> State:
        """Return all that a model file holds of it, but for its parameters and `_wrapped`."""
        self._require_fit()
        tuning = {"tuning": trials_to_state(self)} if "trials_" in vars(self) else {}
        return {"format": FORMAT_VERSION, **self._fitted_state(), **tuning}

    def _from_state(self, state: State) -> None:
        """Check and undo `_to_state`."""
        self._restore_fit(state)
        if "tuning" in state:
            restore_trials(self, state["tuning"])

    def _require_fit(self) -> None:
        if not self._is_fitted:
            raise NotFittedError(f"This {type(self).__name__} is not fitted; call fit.")

    @property
    def _is_fitted(self) -> bool:
        return self._fitted_attributes[0] in vars(self)

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted

    def __getstate__(self) -> dict[str, Any]:
        attributes = {
            name: () if _is_used_up(value) else value
            for name, value in vars(self).items()
            if name not in self._fitted_attributes
        }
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


def _is_used_up(value: object) -> bool:
    """No generator pickles, but `fit` leaves nothing in one that was given as `cv`."""
    return inspect.isgenerator(value) and inspect.getgeneratorstate(value) == inspect.GEN_CLOSED
