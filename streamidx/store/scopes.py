"""Context managers whose clean-up survives Ctrl-C.

With `contextlib.contextmanager`, an interrupt on the way out of `__enter__` or into `__exit__` leaves the
generator suspended, with its locks and its transaction, for as long as anything keeps the traceback.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar
from weakref import ref

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


def scoped(body: Callable[Arguments, Iterator[Value]]) -> Callable[Arguments, AbstractContextManager[Value]]:
    """Like `contextmanager`, for a generator that swallows no error.

    Python raises an interrupt as a function starts or after a call returns, so each `finally` in the
    generator should do what matters by assignment or in its first call, and that should be a built-in.
    """

    @wraps(body)
    def start(*arguments: Any, **keywords: Any) -> Any:
        return Scope(body(*arguments, **keywords))

    return start


class _WatchedExit:
    """Gives each `with` statement an `__exit__` that nothing else refers to.

    That object dies the moment the statement ends, however it ends, and its death closes the generator.
    """

    def __get__(self, scope: "Scope | None", kind: type) -> Callable[..., None]:
        if scope is None:
            return Scope.leave
        leave = partial(Scope.leave, scope)
        scope.watch = ref(leave, scope.abandon)
        return leave


class Scope:
    """What a `scoped` function returns. A hot path can wrap its generator in one directly."""

    __slots__ = ("body", "watch")
    __exit__ = _WatchedExit()
    watch: object

    def __init__(self, body: Any) -> None:
        self.body: Generator[Any, None, None] = body

    def __enter__(self) -> Any:
        return next(self.body)

    def leave(self, kind: object, error: BaseException | None, trace: Any) -> None:
        try:
            if error is None:
                next(self.body, None)
            else:
                self.body.throw(error)
        except BaseException as raised:
            # A generator turns a StopIteration that passes through it into a RuntimeError.
            if raised is not error and not (isinstance(error, StopIteration) and raised.__cause__ is error):
                raise
            error.__traceback__ = trace
        finally:
            self.watch = None

    def abandon(self, watch: object) -> None:
        self.body.close()
