"""The function through which Python calls a kernel, built as LLVM instructions.

It checks and unpacks the arguments, and calls the kernel without the GIL. It uses only the stable
interface of Python and the fields of NumPy's arrays, so one binary serves all their versions. It
takes about 10 ns for each array, where Numba's dispatcher takes microseconds for a NamedTuple.
"""

from types import NoneType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from weald.runtime.machine_code.signature import ArrayType, Signature, TupleType, Type

_OBJECT, _INT, _SIZE = cgutils.voidptr_t, cgutils.int32_t, cgutils.intp_t
_HEAD = [_OBJECT] * (object.__basicsize__ // 8)  # The last is the object's type.
_ARRAY_FIELDS = {
    "data": _OBJECT, "ndim": _INT, "shape": _SIZE.as_pointer(), "strides": _OBJECT,
    "base": _OBJECT, "dtype": _OBJECT, "flags": _INT,
}  # fmt: skip
_C_CONTIGUOUS, _WRITEABLE, _FASTCALL, _EQUALS = 0x1, 0x400, 0x80, 2
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, NoneType: types.none}


def numba_type(kind: Any) -> Any:
    if isinstance(kind, ArrayType):
        return types.Array(numba.from_dtype(kind.dtype), kind.ndim, "C", kind.may_be_read_only)
    if isinstance(kind, TupleType):
        return types.BaseTuple.from_types(list(map(numba_type, kind.fields.values())), kind.cls)
    if isinstance(kind, tuple):
        return types.BaseTuple.from_types(list(map(numba_type, kind)))
    return _SCALARS[kind]


def build_entry(compiled: Any, name: str, signature: Signature) -> ir.Module:
    """Return a module whose function `name` takes the signature's constants, and returns the
    Python function that calls Numba's `compiled` code."""
    context = compiled.target_context
    module = context.create_module(name)
    entry = _Entry(context, module, name, signature)
    entry.call_kernel(compiled)
    fields = [context.insert_const_string(module, name), entry.builder.function.bitcast(_OBJECT)]
    method = ir.Constant.literal_struct([*fields, _INT(_FASTCALL), _OBJECT(None)])
    definition = cgutils.global_constant(module, "method", method).bitcast(_OBJECT)
    bind = ir.Function(module, ir.FunctionType(_OBJECT, [_OBJECT]), name)
    builder = ir.IRBuilder(bind.append_basic_block())
    builder.ret(_call(builder, "PyCFunction_NewEx", _OBJECT, definition, *bind.args, _OBJECT(None)))
    return module


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    prototype = ir.FunctionType(result, [x.type for x in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), args)


class _Entry:
    """Builds a C function of (constants, arguments, number of arguments)."""

    def __init__(self, context: Any, module: Any, name: str, signature: Signature) -> None:
        prototype = ir.FunctionType(_OBJECT, [_OBJECT, _OBJECT.as_pointer(), _SIZE])
        function = ir.Function(module, prototype, "entry")
        self.context, self.builder = context, ir.IRBuilder(function.append_basic_block())
        self.name, self.signature = name.rpartition("_")[0], signature
        self.constants, self.given, self.n_given = function.args

    def call_kernel(self, compiled: Any) -> None:
        builder, context, arguments = self.builder, self.context, self.signature.arguments
        self.require(self.equals(self.n_given, len(arguments)), f"takes {', '.join(arguments)}")
        given = (builder.load(builder.gep(self.given, [_SIZE(k)])) for k in range(len(arguments)))
        values = list(map(self.unpack, given, arguments.values(), arguments))
        failed = cgutils.is_not_null(builder, _call(builder, "PyErr_Occurred", _OBJECT))
        with cgutils.if_unlikely(builder, failed):  # A number could not be converted.
            builder.ret(_OBJECT(None))
        thread = _call(builder, "PyEval_SaveThread", _OBJECT)
        kernel = context.declare_function(builder.module, compiled.fndesc)
        status, result = context.call_conv.call_function(
            builder, kernel, compiled.signature.return_type, compiled.signature.args, values
        )
        _call(builder, "PyEval_RestoreThread", ir.VoidType(), thread)
        self.require(status.is_ok, "met an index or a shape that is out of bounds", RuntimeError)
        builder.ret(self.pack(result, self.signature.result))

    def unpack(self, given: Any, kind: Type, path: str) -> Any:
        """Return Numba's value for a Python object."""
        builder = self.builder
        if isinstance(kind, ArrayType):
            return self.unpack_array(given, kind, path)
        if isinstance(kind, TupleType):
            self.require_instance(given, kind.cls, path)
            values = [
                self.unpack(self.item(given, k), field, f"{path}.{name}")
                for k, (name, field) in enumerate(kind.fields.items())
            ]
            return self.context.make_tuple(builder, numba_type(kind), values)
        if kind is int:
            return _call(builder, "PyLong_AsLongLong", ir.IntType(64), given)
        if kind is float:
            return _call(builder, "PyFloat_AsDouble", ir.DoubleType(), given)
        if kind is bool:
            return self.equals(_call(builder, "PyObject_IsTrue", _INT, given), 1)
        self.require_instance(given, NoneType, path)
        return self.context.get_dummy_value()

    def unpack_array(self, given: Any, kind: ArrayType, path: str) -> Any:
        builder, context = self.builder, self.context
        self.require_instance(given, np.ndarray, path)
        struct = ir.LiteralStructType([*_HEAD, *_ARRAY_FIELDS.values()])
        fields = builder.bitcast(given, struct.as_pointer())
        data, ndim, sizes, _, _, dtype, flags = (
            builder.load(cgutils.gep_inbounds(builder, fields, 0, k))
            for k in range(len(_HEAD), len(struct))
        )
        wanted = _C_CONTIGUOUS | _WRITEABLE * (not kind.may_be_read_only)
        dtypes = dtype, self.constant(kind.dtype), _INT(_EQUALS)
        fits = self.equals(_call(builder, "PyObject_RichCompareBool", _INT, *dtypes), 1)
        fits = builder.and_(fits, self.equals(ndim, kind.ndim))
        fits = builder.and_(fits, self.equals(builder.and_(flags, _INT(wanted)), wanted))
        self.require(fits, f"needs for {path} an {numba_type(kind)}")
        shape = [builder.load(builder.gep(sizes, [_SIZE(k)])) for k in range(kind.ndim)]
        strides = [_SIZE(kind.dtype.itemsize)]
        for size in shape[:0:-1]:
            strides.insert(0, builder.mul(strides[0], size))
        array = context.make_array(numba_type(kind))(context, builder)
        data = builder.bitcast(data, array.data.type)
        return populate_array(array, data, shape, strides, strides[-1], None)._getvalue()

    def pack(self, value: Any, kind: type | tuple[type, ...]) -> Any:
        """Return a Python object for Numba's value."""
        builder = self.builder
        if kind is int:
            return _call(builder, "PyLong_FromLongLong", _OBJECT, value)
        if kind is float:
            return _call(builder, "PyFloat_FromDouble", _OBJECT, value)
        if kind is bool:
            truth = builder.zext(value, self.context.get_value_type(types.long_))
            return _call(builder, "PyBool_FromLong", _OBJECT, truth)
        kinds = kind if isinstance(kind, tuple) else ()  # With no items, the result is None.
        items = [self.pack(builder.extract_value(value, k), x) for k, x in enumerate(kinds)]
        prototype = ir.FunctionType(_OBJECT, [_OBJECT], var_arg=True)
        build = cgutils.get_or_insert_function(builder.module, prototype, "Py_BuildValue")
        return builder.call(build, [self.text("N" * len(items)), *items])

    def require_instance(self, given: Any, cls: type, path: str) -> None:
        head = self.builder.bitcast(given, _OBJECT.as_pointer())
        own = self.builder.load(self.builder.gep(head, [_SIZE(len(_HEAD) - 1)]))
        fits = _call(self.builder, "PyType_IsSubtype", _INT, own, self.constant(cls))
        self.require(self.equals(fits, 1), f"needs for {path} a {cls.__name__}")

    def require(self, condition: Any, message: str, error: type = TypeError) -> None:
        with cgutils.if_unlikely(self.builder, self.builder.not_(condition)):
            text = self.text(f"The kernel {self.name} {message}.")
            _call(self.builder, "PyErr_SetString", ir.VoidType(), self.constant(error), text)
            self.builder.ret(_OBJECT(None))

    def constant(self, value: Any) -> Any:
        constants = self.signature.constants
        position = next(k for k, x in enumerate(constants) if type(x) is type(value) and x == value)
        return self.item(self.constants, position)

    def item(self, items: Any, position: int) -> Any:
        return _call(self.builder, "PyTuple_GetItem", _OBJECT, items, _SIZE(position))

    def equals(self, value: Any, number: int) -> Any:
        return self.builder.icmp_signed("==", value, value.type(number))

    def text(self, text: str) -> Any:
        return self.context.insert_const_string(self.builder.module, text)
