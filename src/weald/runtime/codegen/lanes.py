"""Numba's type for the SIMD values of `runtime/lanes.py`, and their LLVM instructions."""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

from weald.runtime.lanes import (
    ROUNDER,
    WIDTH,
    exponent,
    if_positive,
    lane_sum,
    lanes,
    ldexp,
    maximum,
    splat,
)

_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)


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


@type_callable(lanes)  # type: ignore[untyped-decorator]
def _type_of_view(context: Any) -> Any:
    return lambda array: types.Array(_LanesType(array.dtype), array.ndim - 1, "C", aligned=False)


@lower_builtin(lanes, types.Array)  # type: ignore[untyped-decorator]
def _view(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    source = context.make_array(signature.args[0])(context, builder, args[0])
    view = context.make_array(signature.return_type)(context, builder)
    shape, strides = (cgutils.unpack_tuple(builder, x) for x in (source.shape, source.strides))
    data = builder.bitcast(source.data, view.data.type)
    size = signature.args[0].dtype.bitwidth // 8 * WIDTH
    return populate_array(view, data, shape[:-1], strides[:-1], size, None)._getvalue()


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
    rounded = builder.fadd(k, _FLOATS([ROUNDER + 127] * WIDTH))
    power = builder.shl(builder.bitcast(rounded, _INTEGERS), _INTEGERS([23] * WIDTH))
    return builder.fmul(x, builder.bitcast(power, _FLOATS))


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
_define(exponent, _build_exponent)
_define(ldexp, _build_ldexp)
