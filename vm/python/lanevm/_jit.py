"""`jit` and the gradients: functions that are traced once for each kind of arguments, and then run as one kernel.

A traced function calls the functions of this module as they are, and not through guards.
"""

import functools
import os
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, overload

from . import _native
from ._errors import ArgumentError, Error, ShapeError, TraceError
from ._pickling import LIVE, VERSION, release_large, restored
from ._recent import TURNS
from ._settings import Engine, Folder, Settings, cache_folder, machine

# How many kernels of one function are kept.
KERNELS = 64


def called(entry: _native.Entry, args: tuple[object, ...], keywords: dict[str, object] | None) -> object:
    if (result := entry.call(args, keywords)) is None:
        raise TraceError("something that the function reads from outside differs each time; pass it as an argument")
    return result[0]


class Function(_native.Dispatcher):
    """A function under `jit`."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], settings: Settings, identity: str) -> None:
        functools.update_wrapper(self, function, updated=())
        self._settings, self._identity, self._machine = settings, identity, machine(*settings)
        self._strategy: Any = None
        # The kernels that have all lengths and numbers compiled in.
        self._exact: list[_native.Entry] = []
        # The size of the arrays that its traces have read from outside, which its kernels keep alive.
        self._bytes = 0

    def _compile(self, args: tuple[object, ...], keywords: dict[str, object] | None) -> object:
        """Makes a call that no kernel serves yet."""
        from ._tracing.trace import Strategy

        with TURNS.of(self):
            self._strategy = self._strategy or Strategy()
            # Another thread may just have compiled it.
            entry = next((own for own in self._entries if own.serves(args, keywords)), None)
            entry = entry or self._add(args, keywords, self._strategy)
        try:
            return called(entry, args, keywords)
        except Error as error:
            return self._recover(error, entry, args, keywords)

    def _recover(
        self, error: BaseException, entry: _native.Entry, args: tuple[object, ...], keywords: dict[str, object] | None
    ) -> object:
        """Raises the error of a launch, unless arithmetic on lengths and numbers may have passed 64 bits. Python can do that."""
        from ._tracing.trace import Level, Strategy

        is_overflow = isinstance(error, OverflowError) or (type(error) is ShapeError and error.line is None)
        if not is_overflow or entry.written or self._strategy.has_numba or entry in self._exact:
            raise error
        with TURNS.of(self):
            entry = self._add(args, keywords, Strategy(Level.LENGTHS_AND_FLOATS))
            self._exact[:] = [entry, *(own for own in self._exact if own in self._entries)]
        return called(entry, args, keywords)

    def _add(self, args: tuple[object, ...], keywords: dict[str, object] | None, strategy: Any) -> _native.Entry:  # noqa: ANN401
        from ._tracing.trace import compiled

        entry, size = compiled(self.__wrapped__, self._machine, args, keywords, strategy)
        self._bytes = max(self._bytes, size)
        release_large()
        entry.prepare()
        if entry.serves(args, keywords):
            self._entries[:] = [entry, *self._entries[: KERNELS - 1]]
        return entry

    def __get__(self, instance: object, _: object = None) -> Callable[..., Any]:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        function = self.__wrapped__
        found: object = sys.modules.get(getattr(function, "__module__", ""))
        for name in getattr(function, "__qualname__", "").split("."):
            found = getattr(found, name, None)
        if found is self:
            # A decorator has taken the function's name, and pickle finds functions by their names.
            function.__qualname__ += ".__wrapped__"
        LIVE.setdefault((self._identity, *self._settings), self)
        return restore, (VERSION, function, self._identity, *self._settings)

    def __repr__(self) -> str:
        return f"lanevm.jit({self.__wrapped__!r})"


def restore(version: int, function: Callable[..., Any], *stored: Any) -> Function:  # noqa: ANN401
    """Pickles name this function, so it stays where it is."""
    return restored(version, stored, lambda: Function(function, Settings(*stored[1:]), stored[0]))


def prange(*bounds: int) -> range:
    """`range`. Where a compiled function loops over it, float sums may fold in another fixed order."""
    return range(*bounds)


@overload
def jit(
    function: Callable[..., Any],
    /,
    *,
    threads: int | None = ...,
    engine: Engine = ...,
    timeout: float | None = ...,
    cache: Folder | None = ...,
) -> Callable[..., Any]: ...
@overload
def jit(
    *, threads: int | None = ..., engine: Engine = ..., timeout: float | None = ..., cache: Folder | None = ...
) -> Callable[[Callable[..., Any]], Callable[..., Any]]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    threads: int | None = None,
    engine: Engine = "auto",
    timeout: float | None = None,
    cache: Folder | None = None,
) -> Callable[..., Any]:
    """Runs a function of loops and NumPy calls as one kernel. It works as a decorator too, with or without settings.

    A call returns what the function returns and changes what it changes, apart from the last bits of floats. Otherwise it
    raises a `lanevm.Error` with the line and the cause.

    `cache` is a private folder that keeps the compiled code for later processes, in place of `LANEVM_CACHE_DIR`.
    """
    if function is None:
        return functools.partial(jit, threads=threads, engine=engine, timeout=timeout, cache=cache)
    if not callable(function):
        raise ArgumentError(f"only a function can be traced, not a {type(function).__name__}")
    return (
        function
        if _native.Tracer.is_active()
        else Function(function, Settings(threads, engine, timeout, cache_folder(cache)), os.urandom(16).hex())
    )


def derived(trace: Callable[..., object], function: object, argnums: object, *options: bool) -> Callable[..., Any]:
    if not callable(function):
        raise ArgumentError(f"only a function has a gradient, not a {type(function).__name__}")
    positions = tuple(argnums) if isinstance(argnums, Sequence) else (argnums,)
    if not all(isinstance(position, int) for position in positions):
        raise ArgumentError(f"`argnums` must be an integer or a sequence of them, not {argnums!r}")
    return functools.partial(trace, function, positions, isinstance(argnums, Sequence), *options)


def grad(
    function: Callable[..., Any],
    /,
    argnums: int | Sequence[int] = 0,
    *,
    threads: int | None = None,
    engine: Engine = "auto",
    timeout: float | None = None,
) -> Callable[..., Any]:
    """The gradient of a function that returns one float, traced as by `jit`.

    It is taken by the positional argument `argnums`, which may be a tuple, list or dict of arrays, and has that form.
    A sequence of positions gives a tuple of gradients.
    """
    return jit(derived(trace_gradient, function, argnums), threads=threads, engine=engine, timeout=timeout)


def value_and_grad(
    function: Callable[..., Any],
    /,
    argnums: int | Sequence[int] = 0,
    *,
    has_aux: bool = False,
    threads: int | None = None,
    engine: Engine = "auto",
    timeout: float | None = None,
) -> Callable[..., Any]:
    """As `grad`, but gives the pair of the function's result and its gradient.

    With `has_aux`, the function returns a pair of the float and anything else, and only the float is differentiated.
    """
    return jit(derived(trace_value, function, argnums, bool(has_aux)), threads=threads, engine=engine, timeout=timeout)


def jacobian(
    function: Callable[..., Any],
    /,
    argnums: int | Sequence[int] = 0,
    *,
    threads: int | None = None,
    engine: Engine = "auto",
    timeout: float | None = None,
) -> Callable[..., Any]:
    """As `grad`, for a function that returns arrays. The derivatives have the axes of a result, and then the argument's."""
    return jit(derived(trace_jacobian, function, argnums), threads=threads, engine=engine, timeout=timeout)


# Pickles name these three functions, so they stay where they are.


def trace_value(
    function: object, positions: tuple[int, ...], several: bool, has_aux: bool, /, *args: object, **keywords: object
) -> tuple[object, object]:
    from ._tracing.gradients import Differentiated, value_and_gradient

    return value_and_gradient(Differentiated(function, positions, args, keywords), several, has_aux)


def trace_gradient(
    function: object, positions: tuple[int, ...], several: bool, /, *args: object, **keywords: object
) -> object:
    return trace_value(function, positions, several, False, *args, **keywords)[1]


def trace_jacobian(
    function: object, positions: tuple[int, ...], several: bool, /, *args: object, **keywords: object
) -> object:
    from ._tracing import gradients

    return gradients.jacobian(gradients.Differentiated(function, positions, args, keywords), several)
