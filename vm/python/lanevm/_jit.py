"""`jit` and `grad`: functions that are traced once for each kind of arguments, and then run as one kernel."""

import functools
import sys
import types
import uuid
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from ._arrays import view
from ._errors import ArgumentError, DTypeError, ShapeError, TraceError
from ._pickling import LIVE, VERSION, release_large, restored
from ._recent import TURNS, Recent
from ._settings import Engine, Settings, machine
from ._trace import ACTIVE, Trace
from ._tracer import Tracer, derive, spell

# How many traces of one function are kept.
TRACES = 64


def map_leaves(function: Callable[[Any], object], tree: object) -> Any:  # noqa: ANN401
    """The same nest of tuples, lists and dicts, with `function` of all else."""
    if isinstance(tree, dict):
        return {key: map_leaves(function, value) for key, value in tree.items()}
    if isinstance(tree, tuple | list):
        members = [map_leaves(function, member) for member in tree]
        return getattr(type(tree), "_make", tuple if isinstance(tree, tuple) else list)(members)
    return function(tree)


def operand(leaf: object) -> Any:  # noqa: ANN401
    """What a kernel takes for `leaf`, or None if its value goes into the trace."""
    if type(leaf) is np.ndarray or type(leaf) is float or isinstance(leaf, np.number):
        return leaf
    is_array = not isinstance(leaf, type | np.generic) and (hasattr(leaf, "__array__") or hasattr(leaf, "__dlpack__"))
    return view("an argument", leaf) if is_array else None


def describe(tree: object, operands: list[Any]) -> Hashable:
    """All that a trace is sure to depend on. The kernel's arguments are added to `operands`."""
    if isinstance(tree, tuple | list):
        return type(tree), *[describe(member, operands) for member in tree]
    if isinstance(tree, dict):
        return dict, *[(key, describe(value, operands)) for key, value in tree.items()]
    if (taken := operand(tree)) is None:
        return type(tree), tree
    operands.append(taken)
    return ("float",) if type(taken) is float else (isinstance(taken, np.ndarray), taken.dtype, taken.ndim)


class Traced(NamedTuple):
    source: str
    constants: dict[str, np.ndarray]
    # What the function returned, with a `Slot` for each traced array.
    returned: object


class Slot:
    """Where a result of the kernel goes."""

    def __init__(self, name: str) -> None:
        self.name = name


class Function:
    """A function under `jit`."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], settings: Settings, identity: str) -> None:
        if not callable(function):
            raise ArgumentError(f"only a function can be traced, not a {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._settings, self._identity, self._machine = settings, identity, machine(*settings)
        self._traces: Recent[Traced] = Recent(TRACES)
        # The size of the arrays that its traces have taken as constants.
        self._bytes = 0
        # Whether any trace has read shapes, and whether any has needed the values of numbers.
        self._by_shapes = self._by_numbers = False

    def __call__(self, /, *args: object, **keywords: object) -> Any:  # noqa: ANN401
        if ACTIVE.get() is not None:
            return self.__wrapped__(*args, **keywords)
        operands: list[Any] = []
        kind = describe((args, keywords), operands)
        values = {f"a{position}": own for position, own in enumerate(operands)}
        try:
            traced = self._traces.find(self._key(kind, operands))
        except TypeError as cause:
            raise TraceError(f"an argument that is no array or number must be hashable: {cause}") from None
        if traced is None:
            with TURNS.of(self):
                traced = self._traces.find(self._key(kind, operands))
                if traced is None:
                    traced = self._trace(args, keywords, values)
                    self._traces.keep(self._key(kind, operands), traced)
                    self._bytes += sum(constant.nbytes for constant in traced.constants.values())
                    release_large()
        results = self._machine.evaluate(traced.source, values | traced.constants, None) if traced.source else {}

        def fill(leaf: object) -> object:
            if not isinstance(leaf, Slot):
                return leaf.copy() if isinstance(leaf, np.ndarray) else leaf
            return results[leaf.name] if results[leaf.name].ndim else results[leaf.name][()]

        return map_leaves(fill, traced.returned)

    def _key(self, kind: Hashable, operands: list[Any]) -> Hashable:
        shapes = self._by_shapes and tuple([getattr(own, "shape", ()) for own in operands])
        numbers = self._by_numbers and tuple([repr(own) for own in operands if not isinstance(own, np.ndarray)])
        return kind, shapes, numbers

    def _trace(self, args: object, keywords: object, values: dict[str, Any]) -> Traced:
        trace, pending = Trace(), iter(values.items())
        endings: list[str] = []
        trace.arguments = values

        def enter(leaf: object) -> object:
            if operand(leaf) is None:
                return leaf
            name, value = next(pending)
            return leaf if self._by_numbers and not isinstance(value, np.ndarray) else Tracer(trace, name, value)

        def leave(leaf: object) -> object:
            if not isinstance(leaf, Tracer):
                return leaf
            endings.append(f"r{len(endings)} = {spell(leaf)}")
            return Slot(f"r{len(endings) - 1}")

        try:
            with trace.active():
                returned = map_leaves(leave, self.__wrapped__(*map_leaves(enter, args), **map_leaves(enter, keywords)))
        except (TypeError, ValueError, IndexError) as error:
            if trace.read_values and not self._by_numbers and any(np.isscalar(own) for own in values.values()):
                self._by_numbers = True
                return self._trace(args, keywords, values)
            # NumPy words some refusals anew.
            if isinstance(error.__cause__ or error.__context__, TraceError):
                raise error.__cause__ or error.__context__ from None  # type: ignore[misc]
            raise
        self._by_shapes |= trace.read_shapes
        traced = Traced(trace.source("\n".join(endings)) if endings else "", trace.constants, returned)
        if endings:
            with trace.blaming():
                self._machine.compile(traced.source, values | traced.constants)
        return traced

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


@overload
def jit(
    function: Callable[..., Any], /, *, threads: int | None = ..., engine: Engine = ..., timeout: float | None = ...
) -> Callable[..., Any]: ...
@overload
def jit(
    *, threads: int | None = ..., engine: Engine = ..., timeout: float | None = ...
) -> Callable[[Callable[..., Any]], Callable[..., Any]]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    threads: int | None = None,
    engine: Engine = "auto",
    timeout: float | None = None,
) -> Callable[..., Any]:
    """Runs a function of NumPy calls as one fused kernel. It works as a decorator too, with or without settings.

    The function is traced at its first call, and again for other types, ranks, or values of arguments that are neither
    arrays nor floats. Whatever else it reads stays as it was then. `TraceError` tells what cannot be traced, and where.
    """
    if function is None:
        return functools.partial(jit, threads=threads, engine=engine, timeout=timeout)
    return Function(function, Settings(threads, engine, timeout), uuid.uuid4().hex)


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
    if not callable(function):
        raise ArgumentError(f"only a function has a gradient, not a {type(function).__name__}")
    positions = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if not all(isinstance(position, int) for position in positions):
        raise ArgumentError(f"`argnums` must be an integer or a sequence of them, not {argnums!r}")
    gradient = functools.partial(trace_gradient, function, tuple(positions), isinstance(argnums, Sequence))
    return jit(gradient, threads=threads, engine=engine, timeout=timeout)


def trace_gradient(
    function: Callable[..., Any], positions: tuple[int, ...], several: bool, /, *args: object, **keywords: object
) -> object:
    """Pickles name this function, so it stays where it is."""

    def variable(leaf: object) -> Tracer:
        if not isinstance(leaf, Tracer) and operand(leaf) is None:
            raise DTypeError(f"a gradient is taken by floats, not by {leaf!r}")
        # A name of its own tells it from other uses of the same value.
        return derive(spell(leaf))

    if not all(-len(args) <= position < len(args) for position in positions):
        raise ArgumentError(f"`argnums` is {list(positions)}, but there are {len(args)} positional arguments")
    variables = {position % len(args): map_leaves(variable, args[position]) for position in positions}
    names = [map_leaves(spell, variables[position % len(args)]) for position in positions]
    value = function(*(variables.get(position, own) for position, own in enumerate(args)), **keywords)
    if not isinstance(value, Tracer | float | np.floating):
        raise ShapeError(f"a gradient needs a function that returns one float, not a {type(value).__name__}")
    listed: list[str] = []
    map_leaves(listed.append, names)
    together = derive(f"grad({spell(value)}, [{', '.join(listed)}])")
    gradients = map_leaves(lambda name: derive(f"{spell(together)}[{listed.index(name)}]"), names)
    return tuple(gradients) if several else gradients[0]
