"""SIMD vectors for kernels: arithmetic on WIDTH floats ("lanes") as one value.

`lanes(array)` views a float array whose last axis is WIDTH long as an array of such values.
They take `+ - * /` with each other and with numbers. LLVM maps them to whatever vector registers
the machine has, so a formula needs no inner loop and cannot fail to vectorise. `splat`, `exp` and
`log` are for float32 only.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array
from numpy.typing import DTypeLike

from weald.runtime.arrays import Array
from weald.runtime.compiling import inlined

WIDTH = 32

Lanes: TypeAlias = Any

_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)
_ROUNDER = 1.5 * 2**23  # Adding this rounds a float32 to an integer.
_LOG_2, _ROOT_2 = math.log(2), math.sqrt(2)


def aligned_lanes(*shape: int, dtype: DTypeLike = np.float32) -> Array:
    """Return zeros of `(*shape, WIDTH)`, starting on a cache line."""
    size = math.prod(shape) * WIDTH
    memory = np.zeros(size + 16, dtype)
    return memory[-memory.ctypes.data % 64 // memory.itemsize :][:size].reshape(*shape, WIDTH)


class _LanesType(types.Type):  # type: ignore[misc]
    """Numba's type for WIDTH floats in one LLVM vector."""

    def __init__(self, element: Any) -> None:
        super().__init__(f"lanes of {element}")
        self.element = element

    @property
    def vector(self) -> Any:
        return _FLOATS if self.element == types.float32 else ir.VectorType(ir.DoubleType(), WIDTH)


register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _lanes_type(*kinds: Any) -> _LanesType | None:
    """Return the first of some Numba types that is lanes, or None."""
    return next((kind for kind in kinds if isinstance(kind, _LanesType)), None)


def _view(typing_context: Any, array: Any) -> Any:
    """Type and lower `lanes(array)`, which reads the array's last axis as one vector."""
    result = types.Array(_LanesType(array.dtype), array.ndim - 1, "C", aligned=False)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        view = context.make_array(result)(context, builder)
        shape, strides = (cgutils.unpack_tuple(builder, x) for x in (source.shape, source.strides))
        data = builder.bitcast(source.data, view.data.type)
        size = array.dtype.bitwidth // 8 * WIDTH
        populate_array(view, data, shape[:-1], strides[:-1], size, None)
        return view._getvalue()

    return result(array), lower


def _splat_numbers(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """Return the arguments, with each plain number copied to all lanes."""
    wide = _lanes_type(*signature.args, signature.return_type)
    assert wide is not None

    def widen(value: Any, kind: Any) -> Any:
        number = context.cast(builder, value, kind, wide.element)
        first = builder.insert_element(wide.vector(None), number, cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, _INTEGERS(None))

    pairs = zip(args, signature.args, strict=True)
    return [value if kind == wide else widen(value, kind) for value, kind in pairs]


def _define(function: Any, build: Callable[..., Any]) -> None:
    """Let kernels call a function of one to three arguments, if at least one of them is lanes."""

    def resolve(a: Any, b: Any = None, c: Any = None) -> Any:
        kind = _LanesType(types.float32) if function is splat else _lanes_type(a, b, c)
        return kind.element if kind and function is lane_sum else kind

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return build(builder, *_splat_numbers(context, builder, signature, args))

    type_callable(function)(lambda context: resolve)
    lower_builtin(function, _LanesType, types.VarArg(types.Any))(lower)
    lower_builtin(function, types.Number, _LanesType)(lower)
    if function is splat:
        lower_builtin(function, types.Number)(lower)


def splat(number: float) -> Lanes:
    """Return the number in every lane."""


def lane_sum(x: Lanes) -> Any:
    """Return the sum of the lanes, always added in the same order."""


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """Return the larger value in each lane, or `b` where either is NaN."""


def if_positive(condition: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    """Return `then` in the lanes where the condition is positive, else (or for NaN) `otherwise`."""


def _exponent(x: Lanes) -> Lanes:
    """Return floor(log2(x)) for a positive x."""


def _ldexp(x: Lanes, k: Lanes) -> Lanes:
    """Return x * 2**k for a whole k, if the result is a normal float32."""


def _build_lane_sum(builder: Any, x: Any) -> Any:
    while (half := x.type.count // 2) > 0:
        halves = (ir.VectorType(cgutils.int32_t, half)([*range(i, i + half)]) for i in (0, half))
        x = builder.fadd(*(builder.shuffle_vector(x, x, mask) for mask in halves))
    return builder.extract_element(x, cgutils.int32_t(0))


def _llvm(name: str) -> Callable[[Any, Any], Any]:
    """Return the builder of a call to LLVM's vector intrinsic of this name."""

    def build(builder: Any, x: Any) -> Any:
        prototype = ir.FunctionType(x.type, [x.type])
        full_name = f"llvm.{name}.v{WIDTH}{x.type.element.intrinsic_name}"
        function = cgutils.get_or_insert_function(builder.module, prototype, full_name)
        return builder.call(function, [x])

    return build


def _arithmetic(name: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=("contract",))


def _select_if_greater(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


def _build_exponent(builder: Any, x: Any) -> Any:
    biased = builder.lshr(builder.bitcast(x, _INTEGERS), _INTEGERS([23] * WIDTH))
    return builder.sitofp(builder.sub(biased, _INTEGERS([127] * WIDTH)), _FLOATS)


def _build_ldexp(builder: Any, x: Any, k: Any) -> Any:
    """Multiply x by 2**k. Adding k to x's exponent bits instead would not preserve NaN."""
    rounded = builder.fadd(k, _FLOATS([_ROUNDER + 127] * WIDTH))
    power = builder.shl(builder.bitcast(rounded, _INTEGERS), _INTEGERS([23] * WIDTH))
    return builder.fmul(x, builder.bitcast(power, _FLOATS))


lanes: Callable[[Array], Any] = intrinsic(_view)

for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _arithmetic(_instruction))
    _define(getattr(operator, f"i{_name}"), _arithmetic(_instruction))
_define(operator.neg, lambda builder, x: builder.fneg(x))
_define(abs, _llvm("fabs"))
_define(math.sqrt, _llvm("sqrt"))
_define(splat, lambda builder, x: x)
_define(lane_sum, _build_lane_sum)
_define(maximum, lambda builder, a, b: _select_if_greater(builder, a, b, a, b))
_define(if_positive, lambda builder, x, a, b: _select_if_greater(builder, x, x.type(None), a, b))
_define(_exponent, _build_exponent)
_define(_ldexp, _build_ldexp)


@inlined
def exp(x: Lanes) -> Lanes:
    """Return e**x for x <= 0, but at least e**-30, lest products become slow subnormals."""
    x = maximum(-30.0, x)
    k = (x * (1 / _LOG_2) + _ROUNDER) - _ROUNDER
    r = x - k * _LOG_2
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return _ldexp(series, k)


@inlined
def log(x: Lanes) -> Lanes:
    """Return the logarithm of a positive x = 2**k m, by the series of 2 atanh((m-1) / (m+1))."""
    k = _exponent(x * _ROOT_2)
    m = _ldexp(x, -k)
    s = (m - 1) / (m + 1)
    z = s * s
    return k * _LOG_2 + s * (2 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7))))
