"""A kernel's types, read from its annotations, and the checking of arguments against them."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np

NUMBERS = (int, float, bool)


class Parameter(NamedTuple):
    """A parameter, or a field of one."""

    name: str
    kind: type  # A number's type, bytes, ndarray or a named tuple's class.
    dtype: np.dtype[Any] | None = None
    fields: tuple["Parameter", ...] = ()


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        code, hints = function.__code__, get_type_hints(function)
        self.name = function.__name__
        try:
            self.parameters = _parameters(code.co_varnames[: code.co_argcount], hints)
            self.result = _result(hints.get("return"))
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}") from None
        # The machine code knows each class by its place in this tuple.
        self.classes = tuple(dict.fromkeys(_kinds(self.parameters)))

    def check(self, arguments: Sequence[Any]) -> list[Any]:
        """The arguments as exactly the annotated types, or a TypeError that names the one at fault."""
        if len(arguments) != len(self.parameters):
            names = ", ".join(parameter.name for parameter in self.parameters)
            raise TypeError(f"{self.name}({names}) was given {len(arguments)} arguments")
        return _check_each(self.parameters, arguments, f"{self.name}(): ")

    def cast_result(self, value: Any) -> Any:
        if isinstance(self.result, tuple):
            return tuple(kind(item) for kind, item in zip(self.result, value, strict=True))
        return self.result and self.result(value)


def _parameters(names: Sequence[str], hints: dict[str, Any]) -> tuple[Parameter, ...]:
    return tuple(_parameter(name, hints.get(name)) for name in names)


@cache
def _parameter(name: str, annotation: Any) -> Parameter:
    if annotation in (*NUMBERS, bytes):
        return Parameter(name, annotation)
    if hasattr(annotation, "_fields"):
        return Parameter(name, annotation, fields=_parameters(annotation._fields, get_type_hints(annotation)))
    item = annotation
    while get_args(item):
        item = get_args(item)[-1]
    if item is not annotation and isinstance(item, type) and issubclass(item, np.number | np.bool_):
        return Parameter(name, np.ndarray, np.dtype(item))
    raise TypeError(f"{name} is annotated {annotation}, not as a number, bytes, typed array or named tuple")


def _result(annotation: Any) -> Any:
    if annotation in (None, type(None)):
        return None
    if annotation in NUMBERS:
        return annotation
    if get_origin(annotation) is tuple and all(item in NUMBERS for item in get_args(annotation)):
        return get_args(annotation)
    raise TypeError(f"the result is annotated {annotation}, not as None, a number or a tuple of numbers")


def _kinds(parameters: Sequence[Parameter]) -> Iterator[type]:
    for parameter in parameters:
        yield parameter.kind
        yield from _kinds(parameter.fields)


def _check_each(parameters: Sequence[Parameter], values: Sequence[Any], prefix: str) -> list[Any]:
    return [_check(p, value, prefix + p.name) for p, value in zip(parameters, values, strict=True)]


def _check(parameter: Parameter, value: Any, place: str) -> Any:
    kind: Any = parameter.kind
    if kind in NUMBERS:
        try:
            return _number(kind, value)
        except TypeError:
            pass
        except OverflowError:
            raise OverflowError(f"{place} does not fit in 64 bits") from None
    elif kind is np.ndarray:
        if not isinstance(value, np.ndarray) or value.dtype != parameter.dtype:
            raise TypeError(f"{place} must be an array of {parameter.dtype}, not {_describe(value)}")
        if value.ndim != 1 or not value.flags.c_contiguous:
            raise TypeError(f"{place} must be one-dimensional and contiguous")
        return np.asarray(value)
    elif isinstance(value, kind):
        return bytes(value) if kind is bytes else kind(*_check_each(parameter.fields, value, f"{place}."))
    raise TypeError(f"{place} must be {kind.__name__}, not {_describe(value)}")


def _number(kind: type, value: Any) -> Any:
    if kind is not int:
        # Unlike float(), this takes just what the machine code takes: no strings.
        return kind(math.ldexp(value, 0))
    number = int(value) if isinstance(value, np.bool_) else operator.index(value)
    if not -(1 << 63) <= number < 1 << 63:
        raise OverflowError
    return number


def _describe(value: Any) -> str:
    return f"an array of {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
