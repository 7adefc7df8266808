"""The LLVM instructions of the functions in `runtime/intrinsics.py`."""

import inspect
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import signature
from numba.extending import lower_builtin, type_callable

from weald.runtime import intrinsics

_ARRAY = object()  # In a signature, an array of any type.


class Call(NamedTuple):
    """What Numba gives the function that emits a call's instructions."""

    context: Any
    builder: Any
    signature: Any
    args: Any

    @property
    def array(self) -> Any:
        return self.context.make_array(self.signature.args[0])(*self[:2], self.args[0])

    @property
    def address(self) -> Any:
        """Element `args[1]` of the flattened array `args[0]`."""
        return self.builder.gep(self.array.data, [self.args[1]])

    def function(self, name: str, result: Any, *args: Any) -> Any:
        """Call a function of LLVM or of the system."""
        prototype = ir.FunctionType(result, [x.type for x in args])
        found = cgutils.get_or_insert_function(self.builder.module, prototype, name)
        return self.builder.call(found, args)


Emit: TypeAlias = Callable[[Call], Any]


def _define(function: Any, result: Any, *wanted: Any) -> Callable[[Emit], Emit]:
    """Let kernels call a function. Its arguments are cast to the `wanted` types."""

    def resolve(*given: Any) -> Any:
        kinds = (x if y is _ARRAY else y for x, y in zip(given, wanted, strict=True))
        return signature(given[0] if result is _ARRAY else result, *kinds)

    def register(emit: Emit) -> Emit:
        resolve.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
        type_callable(function)(lambda context: resolve)
        lower_builtin(function, *[types.Any] * len(wanted))(lambda *call: emit(Call(*call)))
        return emit

    return register


@_define(intrinsics.prefetch, types.void, _ARRAY, types.int64)
def _prefetch(call: Call) -> Any:
    address, i32 = call.builder.bitcast(call.address, cgutils.voidptr_t), cgutils.int32_t
    call.function("llvm.prefetch.p0", ir.VoidType(), address, i32(0), i32(3), i32(1))  # Read, data.
    return call.context.get_dummy_value()


@_define(intrinsics.skip, _ARRAY, _ARRAY, types.int64)
def _skip(call: Call) -> Any:
    rest, address = call.array, call.address
    rest.nitems = size = call.builder.sub(rest.nitems, call.args[1])
    rest.data, rest.shape = address, cgutils.pack_array(call.builder, [size])
    return rest._getvalue()


@_define(intrinsics.count_below, types.uint64, _ARRAY, types.int64, types.float64)
def _count_below(call: Call) -> Any:
    builder, kind = call.builder, ir.VectorType(ir.DoubleType(), 16)
    first = builder.insert_element(kind(None), call.args[2], cgutils.int32_t(0))
    x = builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, 16)(None))
    if call.context.enable_boundscheck:
        last = builder.add(call.args[1], call.args[1].type(15))
        cgutils.do_boundscheck(call.context, builder, last, call.array.nitems)
    values = builder.load(builder.bitcast(call.address, kind.as_pointer()), align=1)
    bits = builder.bitcast(builder.fcmp_ordered("<", values, x), ir.IntType(16))
    return builder.ctpop(builder.zext(bits, ir.IntType(64)))


@_define(intrinsics.atomic_load, types.int64, _ARRAY, types.int64)
def _atomic_load(call: Call) -> Any:
    return call.builder.load_atomic(call.address, "acquire", align=8)


@_define(intrinsics.atomic_add, types.int64, _ARRAY, types.int64, types.int64)
def _atomic_add(call: Call) -> Any:
    return call.builder.atomic_rmw("add", call.address, call.args[2], "acq_rel")


@_define(intrinsics.atomic_swap, types.int64, _ARRAY, types.int64, types.int64)
def _atomic_swap(call: Call) -> Any:
    return call.builder.atomic_rmw("xchg", call.address, call.args[2], "acq_rel")


@_define(intrinsics.add_in_any_order, types.float64, types.float64, types.float64)
def _add_in_any_order(call: Call) -> Any:
    return call.builder.fadd(*call.args, flags=("reassoc",))


@_define(intrinsics.min_in_any_order, types.float64, types.float64, types.float64)
def _min_in_any_order(call: Call) -> Any:
    least = call.function("llvm.minnum.f64", ir.DoubleType(), *call.args)
    least.fastmath.update(["nnan", "nsz"])
    return least


@_define(intrinsics.multiply_add, *[types.float64] * 4)
def _multiply_add(call: Call) -> Any:
    return call.function("llvm.fmuladd.f64", ir.DoubleType(), *call.args)


@_define(intrinsics.lowest_bit, types.uint64, types.uint64)
def _lowest_bit(call: Call) -> Any:
    return call.builder.cttz(call.args[0], cgutils.true_bit)


@_define(intrinsics.bits_of, types.int64, types.float64)
@_define(intrinsics.from_bits, types.float64, types.int64)
@_define(intrinsics.bits_of_single, types.uint32, types.float32)
@_define(intrinsics.single_from_bits, types.float32, types.uint32)
def _reinterpret(call: Call) -> Any:
    kind = call.context.get_value_type(call.signature.return_type)
    return call.builder.bitcast(call.args[0], kind)


@_define(intrinsics.yield_core, types.void)
def _yield_core(call: Call) -> Any:
    call.function("SwitchToThread" if sys.platform == "win32" else "sched_yield", cgutils.int32_t)
    return call.context.get_dummy_value()
