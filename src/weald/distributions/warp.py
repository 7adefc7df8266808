"""`Warp`: the monotone map from a skewed target to the scale on which its mixture is Gaussian."""

from typing import Any, NamedTuple, Self

import numpy as np

from weald.runtime.arrays import F64, Array
from weald.runtime.state import State, array, require
from weald.tables.targets.support import Support


class Warp(NamedTuple):
    """For each output, a Box-Cox transform of the distance from a bound. The arrays are (d,).

    With d = sign (y - origin), the latent value is sign times log(d) for a `power` of 0, or times
    2 sqrt(d) for 1/2. Outside `near` < d < `far` it goes on as a straight line, so it is defined
    for every number, and a wide component has a moderate mean. A power of 1 changes nothing.
    """

    power: F64
    sign: F64
    origin: F64
    near: F64
    far: F64

    @classmethod
    def identity(cls, n_outputs: int) -> Self:
        return cls(*np.array([[1.0], [1.0], [0.0], [1.0], [1.0]]).repeat(n_outputs, axis=1))

    @classmethod
    def logarithm(cls, least: F64, most: F64) -> Self:
        """Return the log, until far beyond the least and greatest positive values of a target."""
        return cls(0 * least, np.ones(len(least)), 0 * least, least / 1e4, most * 1e3)

    @property
    def is_identity(self) -> bool:
        return bool((self.power == 1).all())

    def take(self, outputs: Any) -> Self:
        return type(self)(*(field[outputs] for field in self))

    def forward(self, y: Array) -> Array:
        """Return the latent values of y, whose last axis is of outputs."""
        if self.is_identity:
            return y
        distance = self.sign * (y - self.origin)
        inside = distance.clip(self.near, self.far)
        with np.errstate(over="ignore"):
            latent = self._curve(inside) + (distance - inside) * inside ** (self.power - 1)
        return np.where(self.power == 1, y, self.sign * latent)

    def inverse(self, latent: Array) -> Array:
        if self.is_identity:
            return latent
        z = self.sign * latent
        inside = z.clip(self._curve(self.near), self._curve(self.far))
        with np.errstate(over="ignore"):
            distance = np.where(self.power == 0, np.exp(inside), inside * inside / 4.0)
            distance = distance + (z - inside) * distance ** (1 - self.power)
        return np.where(self.power == 1, latent, self.origin + self.sign * distance)

    def slope(self, y: Array) -> Array:
        """Return the derivative of `forward`."""
        return np.asarray(
            (self.sign * (y - self.origin)).clip(self.near, self.far) ** (self.power - 1)
        )

    def latent_intervals(self, support: Support, low: Array, high: Array) -> tuple[Array, Array]:
        """Return the latent values that would be observed as a value from `low` to `high`.

        A whole number stands for all that rounds to it, and a bound for all beyond it.
        """
        is_open = low <= support.low, high >= support.high
        low = np.where(support.is_integer, np.ceil(low) - 0.5, low)
        high = np.where(support.is_integer, np.floor(high) + 0.5, high)
        return np.where(is_open[0], -np.inf, self.forward(low)), np.where(
            is_open[1], np.inf, self.forward(high)
        )

    def _curve(self, distance: Array) -> Array:
        return np.where(self.power == 0, np.log(distance), 2.0 * np.sqrt(distance))

    @classmethod
    def from_state(cls, state: State, n_outputs: int) -> Self:
        warp = cls(*(array(state, name, np.float64, (n_outputs,)) for name in cls._fields))
        valid = (
            np.isin(warp.power, (0, 0.5, 1)) & (np.abs(warp.sign) == 1) & np.isfinite(warp).all(0)
        )
        require((valid & (warp.near > 0) & (warp.near <= warp.far)).all(), "its warp is invalid")
        return warp
