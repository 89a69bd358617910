"""One trace of a function, and the strategies that are tried until one succeeds."""

import collections
import dataclasses
import enum
import functools
from collections.abc import Callable, Iterator
from types import SimpleNamespace

import numpy as np

from .. import _errors
from .._errors import Error, TraceError
from .._native import Entry, Machine, Read
from . import classes, control, iterators, numpy_models, objects
from .context import ACTIVE, Object, numpy, refuse
from .effects import Changes, apply_changes
from .errors import Explainer, titled
from .floating import ErrorState
from .functions import UNBOUND
from .guards import Guards
from .outline import WHILES
from .outside import Outside
from .packing import Packed, packer, unpacked
from .places import Places
from .values import NUMBERS, Traced, ZeroRank, element_view, is_immutable, is_supported, table, zero_rank


class Level(enum.IntEnum):
    """How much is compiled in. Each has all that those before it have."""

    NOTHING = 0
    INTEGERS = 1
    # Loops over short ranges are unrolled.
    SHORT_LOOPS = 2
    LENGTHS_AND_FLOATS = 3
    # NumPy itself computes the arrays that depend on no argument, and every `while` is unrolled.
    CONSTANTS = 4
    WHILE_LOOPS = 5


@dataclasses.dataclass
class Strategy:
    """What a function's earlier traces have found out."""

    level: Level = Level.NOTHING
    # The places of the loops that are unrolled, and of the `try` and `with` statements that Python runs whole.
    left_to_python: set[int] = dataclasses.field(default_factory=set)
    # The first value of each number from outside by its route, or `None` once it has changed.
    numbers: dict[int, str | None] = dataclasses.field(default_factory=dict)
    # Whether it calls a function of Numba's, whose integers wrap where Python's grow.
    has_numba: bool = False

    knows_integers = property(lambda self: self.level >= Level.INTEGERS)
    unrolls_short = property(lambda self: self.level >= Level.SHORT_LOOPS)
    knows_lengths = knows_floats = property(lambda self: self.level >= Level.LENGTHS_AND_FLOATS)
    knows_constants = property(lambda self: self.level >= Level.CONSTANTS)
    unrolls_while = property(lambda self: self.level >= Level.WHILE_LOOPS)

    def has_changed(self, route: int, value: Object) -> bool:
        if self.numbers.setdefault(route, repr(value)) != repr(value):
            self.numbers[route] = None
        return self.numbers[route] is None


@functools.cache
def record_maker(kind: type) -> Callable[..., Object]:
    return lambda *members: tuple.__new__(kind, members)


def make_list(*members: Object) -> list[Object]:
    return [*members]


def make_mapping(kind: type, keys: tuple[Object, ...], values: tuple[Object, ...]) -> Object:
    pairs = zip(keys, values, strict=True)
    return SimpleNamespace(**dict(pairs)) if kind is SimpleNamespace else kind(pairs)


class Trace:
    """What the extension module calls while it traces `function`. It may call it several times, with more compiled in."""

    stand_in, unbound, control = Traced, UNBOUND, control
    members, array_attribute = staticmethod(iterators.members), staticmethod(numpy_models.array_attribute)

    def __init__(self, function: Object, guards: Guards, strategy: Strategy) -> None:
        self.function, self.guards, self.strategy = function, guards, strategy
        self.places, self.outside = (
            Places(Trace.entry.__code__, getattr(function, "__code__", None)),
            Outside(guards, strategy),
        )
        self.explain = Explainer(self.places)
        # Whether a higher level may help: an array has been made of constants alone, or a variable's value was needed.
        self.has_constants = self.has_wanted = False

    @property
    def arguments(self) -> list[tuple[str, int, Object]]:
        return self.outside.arguments

    def call(self) -> Object:
        self.unrolled = self.gradients = 0
        self.is_numba = self.is_quoting = self.tests_truths = False
        self.raising: ErrorState | None = None
        # The library function whose own code is being traced.
        self.within: str | None = None
        # Objects by their identities: with the region that made each, those that are variables' cells, those returned.
        self.births: dict[int, tuple[Object, int]] = {}
        self.variable_cells: dict[int, Object] = {}
        self.returned: dict[int, Object] = {}
        self.outside.begin()
        self.outside.error_state().__enter__()
        code = self.places.function
        args, keywords = self.outside.call_arguments(code.co_varnames[: code.co_argcount] if code else ())
        with np.errstate(all="ignore"):
            result = control.callee(self.outside.constant(self.function, "the function"))(*args, **keywords)
        self.outside.keep_apart()
        return self.outside.effects.after(result)

    def advance(self, iterator: Iterator[Object]) -> Object:
        self.unrolled += 1
        if self.unrolled > iterators.MAX_UNROLLED:
            refuse(iterators.TOO_LONG)
        return next(iterator, UNBOUND)

    def operand(self, value: Object) -> Object:
        kind = type(value)
        if kind is ZeroRank:
            return value.number()
        if kind is np.ndarray or issubclass(kind, np.generic):
            return table(value)
        if kind is objects.Numbers or kind is iterators.Flat:
            return numpy("copy", value.array.reshape(-1))
        if issubclass(kind, tuple):
            return tuple(value)
        if issubclass(kind, enum.IntEnum | enum.IntFlag):
            return np.int64(value)
        if kind is int:
            return float(value)
        if kind is type and (value in NUMBERS or issubclass(value, np.generic)) and is_supported(np.dtype(value)):
            return np.dtype(value)
        if kind is objects.Opaque:
            objects.Opaque.refuse(value)
        what = f"the dtype {value}" if issubclass(kind, np.dtype) else f"`{objects.class_of(value).__name__}`"
        return refuse(f"{what} is not supported as an operand; use arrays and numbers")

    def variable(self, value: Object) -> Object:
        kind = type(value)
        if kind is Packed:
            return [packer(value.form), *value.members]
        if kind is ZeroRank:
            return [zero_rank, Traced(value)] if value.view_ is None else [element_view, value.view_]
        if issubclass(kind, np.generic) and is_supported(value.dtype):
            return table(value)
        if issubclass(kind, tuple) and classes.is_record(kind):
            return [record_maker(kind), *value]
        return not (is_immutable(value) or id(value) in self.outside.nodes)

    def result(self, value: Object) -> Object:
        kind = type(value)
        if id(value) in self.outside.nodes:
            return Read(self.outside.nodes[id(value)])
        if kind is Packed:
            return self.result(unpacked(value, lambda own: own))
        if kind is Changes:
            return [apply_changes, value.result, value.changes]
        if kind is ZeroRank:
            return [np.array, Traced(value)] if value.view_ is None else [np.reshape, value.view_, ()]
        if issubclass(kind, tuple) and classes.is_record(kind):
            return [record_maker(classes.ORIGINALS.get(kind, kind)), *value]
        if kind is Read or (is_immutable(value) and not hasattr(kind, "__constant__")):
            return False
        if id(value) in self.returned:
            refuse(f"it returns one {objects.class_of(value).__name__} twice; return a copy for one of them")
        others = (own for own in self.returned.values() if type(own) is np.ndarray)
        if kind is np.ndarray and any(np.may_share_memory(value, own) for own in others):
            refuse("it gives out two views of one constant array; use a .copy() for one of them")
        self.returned[id(value)] = value
        if kind is list:
            return [make_list, *value]
        if kind is np.ndarray:
            return [value.copy]
        if kind is set:
            return [set, tuple(value)]
        if kind in (dict, collections.OrderedDict, SimpleNamespace):
            members = vars(value) if kind is SimpleNamespace else value
            return [functools.partial(make_mapping, kind), tuple(members), tuple(members.values())]
        if kind is objects.Instance:
            members = objects.get(value, "__dict__")
            return [
                functools.partial(objects.rebuilt, objects.class_of(value)),
                tuple(members),
                tuple(members.values()),
            ]
        return refuse(
            f"`{objects.class_of(value).__name__}` cannot be returned; return arrays and numbers, in tuples, lists or dicts"
        )

    def blame(self, error: Exception) -> tuple[str, int]:
        """The message and the place with which a launch fails, if it gets to where the code has raised `error`."""
        self.explain.note(message := titled(error), error)
        return message, self.places.of_exception(error)

    def failed(self, name: str, message: str, place: int, exception: BaseException | None) -> BaseException:
        """The exception for a trace that has ended."""
        if exception is not None and not isinstance(exception, Exception):
            return exception
        if isinstance(exception, Error):
            return self.explain.error(type(exception), str(exception), place)
        if place in WHILES:
            self.strategy.left_to_python.add(place)
        error = self.explain.error(getattr(_errors, name), message, place)
        error.__cause__ = exception
        return error

    def entry(self, machine: Machine) -> Entry:
        name = getattr(self.function, "__name__", "")
        outer, ACTIVE.trace = ACTIVE.trace, self
        try:
            entry = Entry(machine, name if name.isidentifier() else "function", self)
            if self.outside.shared.find(entry.written):
                self.outside.arguments.clear()
                entry = Entry(machine, name if name.isidentifier() else "function", self)
        finally:
            ACTIVE.trace = outer
        return entry


def compiled(function: Object, machine: Machine, args: Object, keywords: Object, known: Strategy) -> tuple[Entry, int]:
    """Traces `function` with as little compiled in as it takes, and notes in `known` how much that was.

    Gives the kernel, and the size of the arrays that the function has read from outside.
    """
    reported: Error | None = None
    has_constants = has_wanted = False
    for level in (own for own in Level if own >= known.level):
        if (level == Level.CONSTANTS and not has_constants and reported) or (
            level == Level.WHILE_LOOPS and not has_wanted and reported
        ):
            continue
        strategy, count = Strategy(level, set(known.left_to_python), known.numbers), -1
        while count != (count := len(strategy.left_to_python)):
            trace = Trace(function, Guards(args, keywords), strategy)
            try:
                entry = trace.entry(machine)
            except Error as error:
                if isinstance(error, _errors.CancelledError):
                    raise
                last, has_constants, has_wanted = error, trace.has_constants, trace.has_wanted
            else:
                known.level, known.left_to_python, known.has_numba = level, strategy.left_to_python, strategy.has_numba
                kept = (own for node, own in enumerate(trace.guards.values) if node not in trace.outside.given)
                return entry, sum(own.nbytes for own in kept if type(own) is np.ndarray)
        reported = last if reported is None or level <= Level.LENGTHS_AND_FLOATS else reported
    raise reported or TraceError()
