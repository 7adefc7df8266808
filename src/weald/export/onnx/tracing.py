"""Run NumPy code on stand-in arrays that add ONNX nodes, so that a formula is written only once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from weald.export.onnx.graph import Tensor, concatenate
from weald.runtime.arrays import Array

_OPERATORS = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.absolute: "Abs",
    np.exp: "Exp",
    np.log: "Log",
    np.floor: "Floor",
    np.sqrt: "Sqrt",
    np.sin: "Sin",
    np.minimum: "Min",
    np.maximum: "Max",
    np.ceil: "Ceil",
    np.negative: "Neg",
    np.power: "Pow",
    np.isnan: "IsNaN",
    np.less_equal: "LessOrEqual",
    np.less: "Less",
    np.greater: "Greater",
    np.equal: "Equal",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
}


@dataclass(eq=False)
class Traced(NDArrayOperatorsMixin):
    """A tensor, and a one-row `example` on which NumPy finds each result's shape and dtype."""

    tensor: Tensor
    example: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.example.shape

    def __len__(self) -> int:
        return 1

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None) -> Any:
        """An operation in place, such as +=, gives a new array."""
        operands = (x.tensor if isinstance(x, Traced) else x for x in inputs)
        with np.errstate(all="ignore"):
            example = ufunc(*map(_example, inputs))
        return _traced(example, lambda: self.tensor.graph.op(_OPERATORS[ufunc], *operands))

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.concatenate:
            parts = [x.tensor for x in args[0] if isinstance(x, Traced)]  # The others are empty.
            example = function(list(map(_example, args[0])), **options)
            return Traced(concatenate(parts, **options), example)
        if function is np.where:
            operands = (x.tensor if isinstance(x, Traced) else x for x in args)
            return Traced(self.tensor.graph.op("Where", *operands), np.where(*map(_example, args)))
        if function is np.sort:
            tensor = self.tensor.op("TopK", [self.shape[options["axis"]]], largest=0, **options)
            return Traced(tensor, self.example)
        if function is np.take_along_axis:
            tensor = self.tensor.op("GatherElements", args[1].tensor, **options)
            return Traced(tensor, np.zeros(args[1].shape))
        return NotImplemented

    def __getitem__(self, index: Any) -> Any:
        """Index with whole rows, by gathering from each row's flattened values."""
        places = np.arange(self.example.size).reshape(self.shape)[index]
        if np.array_equal(places.ravel(), np.arange(self.example.size)):  # It only adds an axis.
            return self.reshape(*places.shape)
        return _traced(self.example[index], lambda: self.tensor.op("Flatten").columns(places[0]))

    def reshape(self, n_rows: int, *shape: int) -> Any:
        return _traced(
            np.zeros((1, *shape), self.example.dtype), lambda: self.tensor.reshape(*shape)
        )

    def sum(self, axis: int) -> "Traced":
        example = self.example.sum(axis)
        return Traced(self.tensor.cast(example.dtype).sum(axis), example)

    def mean(self, axis: int) -> Any:
        return self.sum(axis) / float(self.shape[axis])

    def clip(self, low: Any, high: Any) -> "Traced":
        return Traced(self.tensor.clip(low, high), self.example)

    def copy(self) -> "Traced":
        return self


def trace(tensor: Tensor, *shape: int) -> Any:
    """Return a stand-in for a float64 array whose rows have this shape."""
    return _traced(np.zeros((1, *shape)), lambda: tensor)


def _traced(example: Array, make: Callable[[], Tensor]) -> Any:
    """An empty array needs no node, so it stays a plain one."""
    return Traced(make(), example) if example.size else example


def _example(value: Any) -> Any:
    return value.example if isinstance(value, Traced) else value
