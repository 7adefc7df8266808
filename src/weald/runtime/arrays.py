"""Type aliases for NumPy arrays, which also give each kernel its compiled signature.

`F64` is a vector of float64 and `F64x2` a matrix. All are C-contiguous and writable; a kernel
argument marked `Const[...]` also accepts read-only arrays.
"""

import math
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Layout(NamedTuple):
    """The dtype and the number of axes of an array, as the compiler needs them."""

    dtype: DTypeLike
    ndim: int = 1


READ_ONLY = "read-only"
_T = TypeVar("_T")
Const: TypeAlias = Annotated[_T, READ_ONLY]

Array: TypeAlias = NDArray[Any]
F64: TypeAlias = Annotated[Array, Layout(np.float64)]
F64x2: TypeAlias = Annotated[Array, Layout(np.float64, 2)]
F64x3: TypeAlias = Annotated[Array, Layout(np.float64, 3)]
F64x4: TypeAlias = Annotated[Array, Layout(np.float64, 4)]
F32: TypeAlias = Annotated[Array, Layout(np.float32)]
F32x2: TypeAlias = Annotated[Array, Layout(np.float32, 2)]
F32x3: TypeAlias = Annotated[Array, Layout(np.float32, 3)]
F32x4: TypeAlias = Annotated[Array, Layout(np.float32, 4)]
I64: TypeAlias = Annotated[Array, Layout(np.int64)]
I64x2: TypeAlias = Annotated[Array, Layout(np.int64, 2)]
I64x3: TypeAlias = Annotated[Array, Layout(np.int64, 3)]
I32: TypeAlias = Annotated[Array, Layout(np.int32)]
I32x2: TypeAlias = Annotated[Array, Layout(np.int32, 2)]
U32: TypeAlias = Annotated[Array, Layout(np.uint32)]
U32x2: TypeAlias = Annotated[Array, Layout(np.uint32, 2)]
U32x3: TypeAlias = Annotated[Array, Layout(np.uint32, 3)]
U64x2: TypeAlias = Annotated[Array, Layout(np.uint64, 2)]
U16x2: TypeAlias = Annotated[Array, Layout(np.uint16, 2)]
U8: TypeAlias = Annotated[Array, Layout(np.uint8)]
U8x2: TypeAlias = Annotated[Array, Layout(np.uint8, 2)]
Mask: TypeAlias = Annotated[Array, Layout(np.bool_)]
Maskx2: TypeAlias = Annotated[Array, Layout(np.bool_, 2)]

Record: TypeAlias = Any
"""One element of a structured array. Inside a kernel its fields are attributes."""


def aligned_zeros(*shape: int, dtype: DTypeLike = np.float64) -> Array:
    """Return zeros that start on a cache line, where vector instructions read them fastest."""
    size = math.prod(shape)
    memory = np.zeros(size + 64, dtype)
    return memory[-memory.ctypes.data % 64 // memory.itemsize :][:size].reshape(shape)
