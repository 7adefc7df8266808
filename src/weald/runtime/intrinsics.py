"""Processor instructions that Numba lacks, for kernels: prefetch, atomics and bit casts."""

import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from weald.runtime.arrays import I64, U8, Array


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Point at element `args[1]` of the flattened array `args[0]`."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [args[1]])


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        i32 = cgutils.int32_t
        prototype = ir.FunctionType(ir.VoidType(), [address.type, i32, i32, i32])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, [address, i32(0), i32(3), i32(1)])  # Read, keep close, data.

    return types.void(array, types.int64), lower


def _four_bytes(typing_context: Any, array: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if context.enable_boundscheck:
            size = context.make_array(array)(context, builder, args[0]).nitems
            cgutils.do_boundscheck(context, builder, builder.add(args[1], size.type(3)), size)
        address = _address(context, builder, signature, args)
        return builder.load(builder.bitcast(address, cgutils.int32_t.as_pointer()), align=1)

    return types.uint32(array, types.int64), lower


def _atomic_load(typing_context: Any, array: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        return builder.load_atomic(address, "acquire", align=8)

    return types.int64(array, types.int64), lower


def _atomic(operation: str) -> Any:
    def define(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            address = _address(context, builder, signature, args)
            return builder.atomic_rmw(operation, address, args[2], "acq_rel")

        return types.int64(array, types.int64, types.int64), lower

    return intrinsic(define)


def _add_in_any_order(typing_context: Any, total: Any, term: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(*args, flags=("reassoc",))

    return types.float64(types.float64, types.float64), lower


def _lowest_bit(typing_context: Any, word: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.uint64(types.uint64), lower


def _reinterpret(source: Any, target: Any) -> Any:
    def define(typing_context: Any, value: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.bitcast(args[0], context.get_value_type(target))

        return target(source), lower

    return intrinsic(define)


prefetch: Callable[[Array, int], None] = intrinsic(_prefetch)
"""Start loading the flattened array's element into the cache. Any index is safe."""

four_bytes: Callable[[U8, int], int] = intrinsic(_four_bytes)
"""Load four bytes from an index on. The first is the lowest, on every platform of Numba."""

atomic_load: Callable[[I64, int], int] = intrinsic(_atomic_load)

atomic_add: Callable[[I64, int, int], int] = _atomic("add")
"""Add to an element, and return what it was."""

atomic_swap: Callable[[I64, int, int], int] = _atomic("xchg")
"""Replace an element, and return what it was."""

add_in_any_order: Callable[[float, float], float] = intrinsic(_add_in_any_order)
"""Add two floats with reassociation allowed, so a sum vectorises without full fast math."""

lowest_bit: Callable[[Any], Any] = intrinsic(_lowest_bit)
"""Return the position of the lowest bit that is set in a word, which must not be 0."""

bits_of: Callable[[float], int] = _reinterpret(types.float64, types.int64)
"""Return a float's bits. They sort as non-negative floats do, and their max vectorises."""

from_bits: Callable[[int], float] = _reinterpret(types.int64, types.float64)

bits_of_single: Callable[[Any], int] = _reinterpret(types.float32, types.uint32)

single_from_bits: Callable[[Any], float] = _reinterpret(types.uint32, types.float32)

yield_core: Callable[[], int] = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)
"""Let another thread use this core."""
