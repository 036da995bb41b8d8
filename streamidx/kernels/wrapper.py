"""Generates the C-level function through which Python calls a compiled kernel.

In outline, with the METH_FASTCALL convention:

    PyObject *entry(PyObject *classes, PyObject **arguments, Py_ssize_t count) {
        unbox each argument, or return NotImplemented;
        release the GIL, run the kernel, take the GIL;
        return the boxed result;
    }

Unlike numba's own wrapper, it needs only CPython's stable API and the public fields of numpy's structs.
"""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils

from streamidx.kernels.signature import Parameter, Signature

_CHAR, _INT, _INT64, _DOUBLE, _VOID = (
    ir.IntType(8),
    ir.IntType(32),
    ir.IntType(64),
    ir.DoubleType(),
    ir.VoidType(),
)
_SIZE = ir.IntType(8 * ctypes.sizeof(ctypes.c_ssize_t))
_POINTER = _CHAR.as_pointer()
_C_CONTIGUOUS = 1
_NUMBERS: dict[type, Any] = {int: types.int64, float: types.float64, bool: types.boolean}


def _struct(**fields: Any) -> dict[str, tuple[int, Any]]:
    return {name: (place, kind) for place, (name, kind) in enumerate(fields.items())}


_HEAD = {"counts": ir.ArrayType(_CHAR, object.__basicsize__ - _SIZE.width // 8), "type": _POINTER}
_OBJECT = _struct(**_HEAD)
# numpy 2's PyArrayObject and PyArray_Descr.
_ARRAY = _struct(
    **_HEAD, data=_POINTER, nd=_INT, shape=_SIZE.as_pointer(), strides=_POINTER, base=_POINTER,
    descr=_POINTER, flags=_INT,
)  # fmt: skip
_DTYPE = _struct(
    **_HEAD, scalar=_POINTER, kind=_CHAR, char=_CHAR, byteorder=_CHAR, unused=_CHAR, number=_INT,
    flags=_INT64, itemsize=_SIZE,
)  # fmt: skip


def numba_signature(signature: Signature) -> Any:
    if isinstance(signature.result, tuple):
        result = types.Tuple([_NUMBERS[kind] for kind in signature.result])
    else:
        result = _NUMBERS.get(signature.result, types.none)
    return result(*map(_numba_type, signature.parameters))


def _numba_type(parameter: Parameter) -> Any:
    if parameter.kind in _NUMBERS:
        return _NUMBERS[parameter.kind]
    if parameter.kind in (bytes, np.ndarray):
        dtype: Any = np.dtype(np.uint8) if parameter.dtype is None else parameter.dtype
        # A view into a blob may start at any byte.
        return types.Array(from_dtype(dtype), 1, "C", aligned=False)
    return types.BaseTuple.from_types([*map(_numba_type, parameter.fields)], parameter.kind)


class Wrapper:
    """`module` defines the function `entry`, which calls `compiled`, a result of numba's compiler."""

    def __init__(self, entry: str, signature: Signature, compiled: Any) -> None:
        self._context = compiled.target_context
        self._classes = signature.classes
        self.module = self._context.create_module(entry)
        prototype = ir.FunctionType(_POINTER, [_POINTER, _POINTER.as_pointer(), _SIZE])
        function = ir.Function(self.module, prototype, entry)
        self._self, arguments, count = function.args
        self._builder = builder = ir.IRBuilder(function.append_basic_block())
        self._refusal = function.append_basic_block()

        self._require("==", count, len(signature.parameters))
        values = [
            self._unbox(parameter, builder.load(builder.gep(arguments, [_SIZE(place)])))
            for place, parameter in enumerate(signature.parameters)
        ]
        thread = self._call("PyEval_SaveThread", _POINTER)
        status, result = self._context.call_internal_no_propagate(
            builder, compiled.fndesc, compiled.signature, values
        )
        self._call("PyEval_RestoreThread", _VOID, thread)
        with builder.if_then(status.is_error, likely=False):
            builder.ret(self._raise(status))
        builder.ret(self._box(signature.result, result))

        builder.position_at_end(self._refusal)
        self._call("PyErr_Clear", _VOID)
        builder.ret(self._singleton("_Py_NotImplementedStruct"))

    def _unbox(self, parameter: Parameter, value: Any) -> Any:
        if parameter.kind in _NUMBERS:
            return self._unbox_number(parameter.kind, value)
        expected = self._item(self._self, self._classes.index(parameter.kind))
        self._require("==", self._field(value, _OBJECT, "type"), expected)
        if parameter.kind is bytes:
            data, size = (
                self._call("PyBytes_AsString", _POINTER, value),
                self._call("PyBytes_Size", _SIZE, value),
            )
            return self._array(parameter, data, size, 1)
        if parameter.dtype is not None:
            return self._unbox_array(parameter, parameter.dtype, value)
        self._require("==", self._call("PyTuple_Size", _SIZE, value), len(parameter.fields))
        fields = [
            self._unbox(field, self._item(value, place)) for place, field in enumerate(parameter.fields)
        ]
        return self._context.make_tuple(self._builder, _numba_type(parameter), fields)

    def _unbox_number(self, kind: type, value: Any) -> Any:
        builder = self._builder
        if kind is int:
            number = self._call("PyLong_AsLongLong", _INT64, value)
            may_have_failed = builder.icmp_signed("==", number, _INT64(-1))
        else:
            number = self._call("PyFloat_AsDouble", _DOUBLE, value)
            may_have_failed = builder.fcmp_ordered("==", number, _DOUBLE(-1))
        with builder.if_then(may_have_failed, likely=False):
            self._require("==", self._call("PyErr_Occurred", _POINTER), None)
        return builder.fcmp_unordered("!=", number, _DOUBLE(0)) if kind is bool else number

    def _unbox_array(self, parameter: Parameter, dtype: np.dtype[Any], value: Any) -> Any:
        self._require("==", self._field(value, _ARRAY, "nd"), 1)
        self._require("!=", self._builder.and_(self._field(value, _ARRAY, "flags"), _INT(_C_CONTIGUOUS)), 0)
        descr = self._field(value, _ARRAY, "descr")
        self._require("==", self._field(descr, _DTYPE, "kind"), ord(dtype.kind))
        self._require("==", self._field(descr, _DTYPE, "itemsize"), dtype.itemsize)
        self._require(
            "!=", self._field(descr, _DTYPE, "byteorder"), ord(">" if sys.byteorder == "little" else "<")
        )
        size = self._builder.load(self._field(value, _ARRAY, "shape"))
        return self._array(parameter, self._field(value, _ARRAY, "data"), size, dtype.itemsize)

    def _array(self, parameter: Parameter, data: Any, size: Any, itemsize: int) -> Any:
        array = self._context.make_array(_numba_type(parameter))(self._context, self._builder)
        data, stride = self._builder.bitcast(data, array.data.type), _SIZE(itemsize)
        self._context.populate_array(
            array, data=data, shape=[size], strides=[stride], itemsize=stride, meminfo=None
        )
        return array._getvalue()

    def _box(self, kind: Any, value: Any) -> Any:
        builder = self._builder
        if kind is None:
            return self._singleton("_Py_NoneStruct")
        if kind is bool:
            return self._call("PyBool_FromLong", _POINTER, builder.zext(value, _SIZE))
        if kind in (int, float):
            return self._call("PyLong_FromLongLong" if kind is int else "PyFloat_FromDouble", _POINTER, value)
        items = [self._box(item, builder.extract_value(value, place)) for place, item in enumerate(kind)]
        return self._call("Py_BuildValue", _POINTER, self._text(f"({'N' * len(items)})"), *items, fixed=1)

    def _raise(self, status: Any) -> Any:
        """Hand numba's pickle of the exception to the function that follows the classes."""
        exception = self._builder.load(status.excinfoptr)
        data, size = (self._builder.extract_value(exception, place) for place in (0, 1))
        pickled = self._call("PyBytes_FromStringAndSize", _POINTER, data, self._builder.zext(size, _SIZE))
        handler = self._item(self._self, len(self._classes))
        return self._call("PyObject_CallFunction", _POINTER, handler, self._text("N"), pickled, fixed=2)

    def _require(self, comparison: str, value: Any, other: Any) -> None:
        other = other if isinstance(other, ir.Value) else value.type(other)
        passed = self._builder.append_basic_block()
        self._builder.cbranch(self._builder.icmp_unsigned(comparison, value, other), passed, self._refusal)
        self._builder.position_at_end(passed)

    def _call(self, name: str, result: Any, *arguments: Any, fixed: int | None = None) -> Any:
        """Call a C function; one that is variadic has `fixed` declared parameters."""
        prototype = ir.FunctionType(result, [value.type for value in arguments[:fixed]], fixed is not None)
        return self._builder.call(cgutils.get_or_insert_function(self.module, prototype, name), arguments)

    def _field(self, pointer: Any, struct: dict[str, tuple[int, Any]], name: str) -> Any:
        layout = ir.LiteralStructType([kind for _, kind in struct.values()])
        typed = self._builder.bitcast(pointer, layout.as_pointer())
        return self._builder.load(self._builder.gep(typed, [_INT(0), _INT(struct[name][0])]))

    def _item(self, sequence: Any, place: int) -> Any:
        return self._call("PyTuple_GetItem", _POINTER, sequence, _SIZE(place))

    def _singleton(self, name: str) -> Any:
        value = ir.GlobalVariable(self.module, _CHAR, name)
        self._call("Py_IncRef", _VOID, value)
        return value

    def _text(self, text: str) -> Any:
        return self._context.insert_const_string(self.module, text)
