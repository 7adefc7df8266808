"""Writing an ONNX graph as if it were NumPy: each operation on a `Tensor` adds a node."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from weald.runtime.arrays import Array
from weald.runtime.state import require

MAX_BYTES = 2**31 - 1  # Protobuf's limit on one message.

_OPSETS = {"": 13, "ai.onnx.ml": 5}
_DOMAINS = {"LabelEncoder": "ai.onnx.ml", "TreeEnsemble": "ai.onnx.ml"}
_FRAMING = 256  # More bytes than any node, attribute or constant spends on names and shapes.


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Its first axis is of rows. ONNX does not mix integers with floats."""

    graph: "Graph"
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Tensor":
        """Apply the operator of this name, with this tensor as its first input."""
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Any) -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.op("MatMul", other)

    def shifted(self, by: Any) -> "Tensor":
        """Add a constant of any size. ONNX Runtime drops an `Add` of one that is 0 in float32."""
        return self.op("Sum", by)

    def sigmoid(self) -> "Tensor":
        """Avoid ONNX Runtime's `Sigmoid`, which loses the digits of the small values in a blend."""
        return (self.op("Neg").op("Exp") + 1.0).op("Reciprocal")

    def clip(self, low: Any, high: Any) -> "Tensor":
        """Clip to bounds that may be tensors. What becomes of NaN depends on the runtime."""
        return self.op("Max", low).op("Min", high)

    def where(self, then: Any, otherwise: Any) -> "Tensor":
        return self.op("Where", then, otherwise)

    def cast(self, dtype: DTypeLike) -> "Tensor":
        return self.op("Cast", to=_type_of(dtype))

    def reshape(self, *shape: int) -> "Tensor":
        """Give each row this shape."""
        return self.op("Reshape", [-1, *shape])

    def expand(self, axis: int) -> "Tensor":
        return self.op("Unsqueeze", [axis])

    def columns(self, positions: Any) -> "Tensor":
        return self.op("Gather", np.asarray(positions, np.int64), axis=1)

    def look_up(self, table: Any) -> "Tensor":
        """Return `table[self]`."""
        return self.graph.op("Gather", table, self)

    def sum(self, axis: int, keepdims: bool = False) -> "Tensor":
        return self.op("ReduceSum", [axis], keepdims=int(keepdims))

    def normalised(self) -> "Tensor":
        """Scale each row to a sum of 1."""
        return self / self.sum(1, keepdims=True)

    def in_blocks(self, most_rows: int, work: Callable[["Tensor"], "Tensor"]) -> "Tensor":
        """Return `work` of this matrix, done by blocks of rows, so that its memory is bounded.

        `Scan` takes blocks of one size, so rows of zeros fill up the last.
        """
        graph, (n_rows, width) = self.graph, (self.op("Shape").op("Gather", [k]) for k in (0, 1))
        n_blocks = n_rows / most_rows + 1
        size = ((n_rows + n_blocks - 1) / n_blocks).op("Max", 1)
        padded = self.op("Pad", concatenate([[0, 0], n_blocks * size - n_rows, [0]], 0))
        done = graph.scan(padded.op("Reshape", concatenate([n_blocks, size, width], 0)), work)
        return done.op("Flatten", axis=2).op("Slice", [0], n_rows)


def concatenate(parts: Sequence[Any], axis: int) -> Tensor:
    graph = next(part.graph for part in parts if isinstance(part, Tensor))
    return graph.op("Concat", *parts, axis=axis)


@dataclass
class _File:
    """The names, domains and size that a graph shares with its subgraphs."""

    reserved: set[str]
    domains: set[str] = field(default_factory=set)
    numbers: "itertools.count[int]" = field(default_factory=itertools.count)
    n_bytes: int = 0

    def name(self, stem: str) -> str:
        names = (f"{stem}_{number}" for number in self.numbers)
        return next(name for name in names if name not in self.reserved)

    def spend(self, n_bytes: int) -> None:
        self.n_bytes += n_bytes + _FRAMING
        require(
            self.n_bytes <= MAX_BYTES,
            "This model is too large for ONNX, whose files hold at most 2 GiB. Fit fewer or "
            "smaller trees, as with n_estimators, min_samples_leaf or max_depth.",
        )


@dataclass(frozen=True)
class Graph:
    """A graph under construction. It is built inside its model, as a forest's is slow to copy."""

    model: onnx.ModelProto
    proto: onnx.GraphProto
    file: _File

    @classmethod
    def start(cls, reserved: Iterable[str]) -> "Graph":
        """Return an empty graph, whose inputs and outputs will have these names."""
        model = onnx.ModelProto(graph=onnx.GraphProto(name="weald"))
        return cls(model, model.graph, _File(set(reserved)))

    def input(self, name: str, dtype: DTypeLike, width: int) -> Tensor:
        self.proto.input.append(helper.make_tensor_value_info(name, _type_of(dtype), ["N", width]))
        return Tensor(self, name)

    def output(self, name: str, tensor: Tensor, dtype: DTypeLike, *shape: int) -> None:
        self.proto.node.add(op_type="Identity", input=[tensor.name], output=[name])
        self.proto.output.append(
            helper.make_tensor_value_info(name, _type_of(dtype), ["N", *shape])
        )

    def constant(self, value: Any) -> Tensor:
        tensor = self._tensor(np.asarray(value))
        tensor.name = self.file.name("constant")
        self.proto.initializer.append(tensor)
        return Tensor(self, tensor.name)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Add a node. An input that is not a `Tensor` becomes a constant."""
        names = [(x if isinstance(x, Tensor) else self.constant(x)).name for x in inputs]
        name, domain = self.file.name(kind), _DOMAINS.get(kind, "")
        self.file.spend(sum(len(x.encode()) + 4 for x in names))
        self.file.domains.add(domain)
        node = self.proto.node.add(op_type=kind, domain=domain, input=names, output=[name])
        if kind == "TopK":  # Its second output, the indices, may not be left out.
            node.output.append(self.file.name(kind))
        for key, value in attributes.items():
            if isinstance(value, Integers):
                self.file.spend(value.n_bytes)
                node.attribute.add(name=key, type="INTS", ints=value.to_list())
            elif isinstance(value, np.ndarray):
                node.attribute.append(helper.make_attribute(key, self._tensor(value)))
            else:
                node.attribute.append(helper.make_attribute(key, value))
                self.file.spend(node.attribute[-1].ByteSize())
        return Tensor(self, name)

    def scan(self, matrices: Tensor, work: Callable[[Tensor], Tensor]) -> Tensor:
        """Stack the matrices that `work` makes of each of these."""
        stacked = self.op("Scan", matrices, num_scan_inputs=1)
        body = self.proto.node[-1].attribute.add(name="body", type="GRAPH").g
        body.name, matrix = "block", Tensor(replace(self, proto=body), self.file.name("block"))
        for ends, tensor in (body.input, matrix), (body.output, work(matrix)):
            ends.append(helper.make_tensor_value_info(tensor.name, _type_of(float), [None, None]))
        return stacked

    def finish(self, metadata: dict[str, str]) -> onnx.ModelProto:
        self.file.spend(sum(map(len, metadata.values())))
        opsets = [helper.make_opsetid(x, _OPSETS[x]) for x in sorted(self.file.domains)]
        self.model.opset_import.extend(opsets)
        self.model.ir_version = helper.find_min_ir_version_for(opsets)
        self.model.producer_name, self.model.producer_version = "weald", version("weald")
        helper.set_model_props(self.model, metadata)
        return self.model

    def _tensor(self, values: Array) -> onnx.TensorProto:
        """Convert an array, which holds text if its dtype is object."""
        if values.dtype != object:
            self.file.spend(values.nbytes)
            return numpy_helper.from_array(values)
        texts = [text.encode() for text in values.flat]
        self.file.spend(sum(map(len, texts)) + 6 * len(texts))
        return onnx.TensorProto(data_type=_type_of(object), dims=values.shape, string_data=texts)


@dataclass(frozen=True)
class Integers:
    """An attribute that is a list, where any other array is a tensor. None is negative."""

    values: Array

    @property
    def n_bytes(self) -> int:
        """Their size: a byte for each one's tag, and one for every seven bits."""
        return sum(
            int(np.count_nonzero(self.values >= x)) for x in (0, 0, 2**7, 2**14, 2**21, 2**28)
        )

    def to_list(self) -> Any:
        return self.values.astype(np.int64).tolist()


def as_texts(texts: Sequence[str]) -> Array:
    """Return the array for a tensor of strings, which are UTF-8."""
    for text in texts:
        is_valid = text.encode(errors="replace").decode() == text
        require(is_valid, f"{text!r} is not valid Unicode; decode it and refit")
    return np.array(texts, object)


def _type_of(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
