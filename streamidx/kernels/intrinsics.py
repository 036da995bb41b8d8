"""The primitives as LLVM's own operations, which it lowers for whatever processor this is."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamidx.kernels import primitives
from streamidx.kernels.primitives import LANES

_INT, _INT64, _POINTER = ir.IntType(32), ir.IntType(64), ir.IntType(8).as_pointer()
# A read, of data, to be kept in every level of the cache.
_PREFETCH_OPTIONS = _INT(0), _INT(3), _INT(1)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(
        context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]]
    )


def _comparison(operator: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = signature.args[0].dtype
        vector = ir.VectorType(context.get_data_type(item), LANES)
        address = builder.bitcast(_address(context, builder, signature, arguments), vector.as_pointer())
        other = builder.insert_element(vector(None), arguments[2], _INT(0))
        others = builder.shuffle_vector(other, other, ir.VectorType(_INT, LANES)(None))
        if isinstance(item, types.Float):
            compare = builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if item.signed else builder.icmp_unsigned
        flags = compare(operator, builder.load(address, align=1), others)
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), _INT64)

    return intrinsic(lambda _, values, at, other: (types.int64(values, types.int64, values.dtype), generate))


def _lowest_bit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.cttz(arguments[0], ir.IntType(1)(1))


def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    prototype = ir.FunctionType(ir.VoidType(), [_POINTER, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
    address = builder.bitcast(_address(context, builder, signature, arguments), _POINTER)
    builder.call(function, [address, *_PREFETCH_OPTIONS])
    return context.get_dummy_value()


_above, _equal = _comparison(">"), _comparison("==")
_lowest: Any = intrinsic(lambda _, bits: (types.int64(types.int64), _lowest_bit))
_fetch: Any = intrinsic(lambda _, values, at: (types.none(values, types.int64), _prefetch))

# The body that numba compiles in place of each primitive's own.
BODIES: dict[Callable[..., Any], Callable[..., Any]] = {
    primitives.bits_above: lambda values, at, limit: _above(values, at, limit),
    primitives.bits_equal: lambda values, at, wanted: _equal(values, at, wanted),
    primitives.lowest_bit: lambda bits: _lowest(bits),
    primitives.prefetch: lambda values, at: _fetch(values, at),
}
