"""A kernel takes the same arguments, gives the same results and raises the same errors in both modes."""

import gc
import math
import pickle
import sys
import threading
from typing import NamedTuple

import numpy as np
import pytest

from streamidx import kernels
from streamidx.arrays import F32, F64, I32, I64, U8, U16, U32, Array
from streamidx.kernels import INDEX, elf, inlined, kernel, subroutine
from streamidx.kernels.primitives import LANES, bits_above, bits_equal, lowest_bit, prefetch

SQUARES = np.arange(10) ** 2


@pytest.fixture(autouse=True, params=["compiled", "linked by LLVM", "interpreted"])
def mode(request, monkeypatch):
    monkeypatch.setattr(kernels, "mode", "interpreted" if request.param == "interpreted" else "compiled")
    if request.param == "linked by LLVM":
        monkeypatch.setattr(elf, "link", lambda *arguments: None)
        for function in (total, last_items, divide, mathematics, wait_for_flag):
            monkeypatch.setattr(function.dispatcher, "native", None)


class Column(NamedTuple):
    values: I32
    scale: float


class Table(NamedTuple):
    column: Column
    text: bytes
    first: int
    negate: bool


@inlined
def scaled(column, at):
    return column.values[at & INDEX] * column.scale


@subroutine
def column_sum(column):
    result = 0.0
    for at in range(len(column.values)):
        result += scaled(column, at)
    return result


@kernel
def total(table: Table, extra: float) -> float:
    result = column_sum(Column(table.column.values[table.first :], table.column.scale)) + extra
    for byte in table.text:
        result += byte
    return -result if table.negate else result


@kernel
def last_items(a: U8, b: U16, c: U32, d: I32, e: I64, f: F32, out: F64) -> None:
    out[0], out[1], out[2], out[3], out[4], out[5] = a[-1], b[-1], c[-1], d[-1], e[-1], f[-1]


@kernel
def divide(number: int, by: int) -> tuple[int, int, bool]:
    if by == 0:
        raise ValueError("no parts")
    return number // by, number % by, number % by == 0


@kernel
def mathematics(x: float, out: F64) -> int:
    mantissa, exponent = math.frexp(x)
    out[0], out[1], out[2] = math.log(x), math.ldexp(mantissa, 3), math.lgamma(x)
    out[3], out[4], out[5] = np.float32(x), x**1.5, math.log1p(x) + math.exp(-x) + math.log2(x)
    return SQUARES[exponent]


VALUES = np.array([5, 1, 2], np.int32)


def table(values=VALUES, scale=0.5, text=b"\x01\xff", first=1, negate=False):
    return Table(Column(values, scale), text, first, negate)


def test_nested_tuples_and_subroutines():
    assert total(table(), 0.25) == 257.75
    assert total(table(VALUES[:0], text=b"", negate=True), -1.0) == 1.0


def test_each_type_of_array():
    kinds = (np.uint8, np.uint16, np.uint32, np.int32, np.int64)
    extremes = [np.iinfo(kind).min or np.iinfo(kind).max for kind in kinds]
    arrays = [np.array([0, value], kind) for value, kind in zip(extremes, kinds, strict=True)]
    out = np.zeros(6)
    assert last_items(*arrays, np.array([1.5], np.float32), out) is None
    assert out.tolist() == [*extremes, 1.5]


def test_numpy_scalars_and_ints_for_floats():
    assert total(table(scale=np.float32(0.5), first=np.uint8(1), negate=np.True_), 2) == -259.5
    assert total(table(scale=np.int64(2), first=np.True_, negate=0), np.float64(1)) == 263


@pytest.mark.parametrize(
    "values",
    [
        np.frombuffer(VALUES.tobytes(), np.int32),
        np.frombuffer(b"\0" + VALUES.tobytes(), np.int32, offset=1),
        pickle.loads(pickle.dumps(VALUES)),
        VALUES.view(np.memmap),
        VALUES.view(VALUES.dtype.newbyteorder(sys.byteorder)),
    ],
    ids=["read-only", "unaligned", "unpickled", "subclass", "explicit byte order"],
)
def test_arrays_from_anywhere(values):
    assert total(table(values), 0) == 257.5


def test_results_are_python_values():
    assert repr(divide(-(2**63), 3)) == repr((*divmod(-(2**63), 3), False))
    assert repr(divide(-1, -1)) == "(1, 0, True)"


def test_math_and_constant_arrays():
    out, x = np.zeros(6), 5.1
    assert repr(mathematics(x, out)) == "9"
    rest = [float(np.float32(x)), x**1.5, math.log1p(x) + math.exp(-x) + math.log2(x)]
    assert out.tolist() == pytest.approx([math.log(x), x, math.lgamma(x), *rest], rel=1e-14)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((table(VALUES.astype(np.int64)), 0), "table.column.values must be an array of int32, not .* int64"),
        ((table(VALUES.astype(np.uint32)), 0), "table.column.values"),
        ((table(VALUES.astype(np.float32)), 0), "table.column.values"),
        ((table(VALUES.astype(VALUES.dtype.newbyteorder())), 0), "table.column.values"),
        ((table(VALUES[::2]), 0), "table.column.values must be one-dimensional and contiguous"),
        ((table(VALUES[None]), 0), "table.column.values must be one-dimensional"),
        ((table(np.array(1, np.int32)), 0), "table.column.values must be one-dimensional"),
        ((table([1, 2]), 0), "table.column.values .* not list"),
        ((table(None), 0), "table.column.values"),
        ((table(text="text"), 0), "table.text must be bytes, not str"),
        ((table(first=1.0), 0), "table.first must be int, not float"),
        ((table(negate=None), 0), "table.negate must be bool"),
        ((table(), "1"), "extra must be float, not str"),
        ((tuple(table()), 0), "table must be Table, not tuple"),
        ((table(),), r"total\(table, extra\) was given 1"),
        ((table(), 0, 0), "was given 3"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    total(table(), 0)
    with pytest.raises(TypeError, match=message):
        total(*arguments)


def test_an_int_past_64_bits_is_refused():
    divide(1, 1)
    with pytest.raises(OverflowError, match="number"):
        divide(2**63, 1)


def test_a_kernel_can_raise():
    with pytest.raises(ValueError, match="no parts"):
        divide(1, 0)


def test_an_array_without_a_type_is_refused():
    @kernel
    def vague(values: Array) -> None:
        values[0] = 1

    with pytest.raises(TypeError, match=r"vague\(\): values is annotated"):
        vague(VALUES)


def test_calls_leak_no_references():
    argument = table()
    total(argument, 0), divide(1, 1)
    watched = (argument, argument.text, VALUES, Table)
    gc.collect()  # Which also empties CPython's lists of free tuples.
    counts, blocks = [*map(sys.getrefcount, watched)], sys.getallocatedblocks()
    for _ in range(2000):
        total(argument, 0), divide(10**12, 7)
    gc.collect()
    assert [*map(sys.getrefcount, watched)] == counts
    assert sys.getallocatedblocks() < blocks + 1000


@kernel
def wait_for_flag(flags: U8, at: I64) -> int:
    """Sets flag 0 and spins until flag 1 is set. The indirect store makes each turn read memory."""
    for _ in range(10**10):
        flags[at[0]] = 1
        if flags[1]:
            return 1
    return 0


def test_other_threads_run_during_a_call():
    flags, results = np.zeros(2, np.uint8), []
    thread = threading.Thread(target=lambda: results.append(wait_for_flag(flags, np.zeros(1, np.int64))))
    thread.start()
    while thread.is_alive() and not flags[0]:
        thread.join(0.001)
    flags[1] = 1
    thread.join()
    assert results == [1]


@kernel
def set_places(values: F32, codes: U8, limit: float, places: I64) -> int:
    count = 0
    for start in range(0, len(values), LANES):
        prefetch(values, start + (1 << 40))
        bits = bits_above(values, start, limit) & bits_above(codes, start, 127) | bits_equal(codes, start, 3)
        while bits:
            places[count], count, bits = start + lowest_bit(bits), count + 1, bits & bits - 1
    return count


def test_primitives_agree_with_numpy():
    rng = np.random.default_rng(0)
    values, codes = rng.normal(size=3200).astype(np.float32), rng.integers(256, size=3201, dtype=np.uint8)[1:]
    places = np.zeros(3200, np.int64)
    count = set_places(values, codes, -0.5, places)
    assert places[:count].tolist() == np.flatnonzero((values > -0.5) & (codes > 127) | (codes == 3)).tolist()
