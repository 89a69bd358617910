"""Python's own functions and classes, and those of its library that a traced function may use."""

import builtins
import collections
import contextlib
import copy
import dataclasses
import functools
import inspect
import itertools
import operator
import types
import warnings
from collections.abc import Callable

import numpy as np

from . import library, objects
from .context import Object, apply, current, numpy, refuse
from .iterators import Deferred
from .values import NUMBERS, class_answer, dtype_of, is_stand_in, rank_of, wrapping

# These only move references about, and use their arguments through Python's protocols, which every proxy answers.
TRANSPARENT = (
    "abs all any ascii bin chr divmod format getattr hash hex iter next oct ord pow repr round setattr sorted sum"
)
TRANSPARENT_MODULES = ("_operator", "_functools", "itertools")

# The modules whose classes are used as they are.
CLASS_MODULES = (
    "builtins",
    "numbers",
    "collections",
    "collections.abc",
    "itertools",
    "functools",
    "operator",
    "types",
    "typing",
)


def has_stand_in(values: Object) -> bool:
    return any(is_stand_in(own) or (type(own) in (tuple, list) and has_stand_in(own)) for own in values)


def built(real: Object, path: str | None = None) -> Callable[..., Object]:
    """`real`, or else the builder's function if it gets a stand-in."""

    def call(*args: Object, **keywords: Object) -> Object:
        if keywords or not any(map(is_stand_in, args)):
            return real(*args, **keywords)
        if real is float and current().gradients:
            return numpy("astype", args[0], float)
        return apply("function", path or f"builtins.{real.__name__}", *args)

    return call


to_bool = built(bool)


def length(value: Object) -> Object:
    value = value.array if type(value) is objects.Numbers else value
    return value.length() if is_stand_in(value) else len(value)


def extreme(real: Callable[..., Object]) -> Callable[..., Object]:
    def call(*args: Object, **keywords: Object) -> Object:
        if len(args) == 1 and not is_stand_in(args[0]):
            args = ([*args[0]],)
        values = args if len(args) > 1 or is_stand_in(args[0]) else args[0]
        are_numbers = all(rank_of(own) is not None for own in values)
        if keywords or not are_numbers or not has_stand_in(args):
            return real(*args, **keywords)
        return apply("function", f"builtins.{real.__name__}", *args)

    return call


def total(values: Object, start: Object = 0) -> Object:
    return (
        apply("function", "builtins.sum", values, start)
        if is_stand_in(values) and not current().gradients
        else sum(values, start)
    )


def quantifier(real: Callable[..., bool]) -> Callable[[Object], Object]:
    """`all` or `any`. Beyond the first stand-in, it takes every member."""

    def call(values: Object) -> Object:
        if is_stand_in(values):
            return apply("function", f"builtins.{real.__name__}", values)
        holds: Object = real is all
        for value in values:
            if is_stand_in(value):
                holds = holds & to_bool(value) if real is all else holds | to_bool(value)
            elif bool(value) == (real is any):
                return real is any
        return holds

    return call


def type_of(*args: Object) -> Object:
    if len(args) != 1:
        refuse("a class cannot be defined while a function is traced; define it outside")
    kind = objects.class_of(args[0])
    return current().outside.constant(ORIGINALS.get(kind, kind), kind.__name__)


def is_instance(value: Object, kinds: Object) -> bool:
    kinds = unmodelled(objects.real_class(kinds))
    if is_stand_in(value):
        return bool(class_answer(value, lambda own: issubclass(own, kinds)))
    return issubclass(objects.class_of(value), kinds)


def unmodelled(kind: Object) -> Object:
    if type(kind) is tuple:
        return tuple(map(unmodelled, kind))
    return type if kind is type_of else kind.real if type(kind) is library.Library else ORIGINALS.get(kind, kind)


def has_attribute(value: Object, name: str) -> bool:
    if is_stand_in(value):
        return bool(class_answer(value, lambda own: hasattr(own, name)))
    if type(value) in (objects.Opaque, objects.Numbers) or (type(value) is objects.Instance and name.startswith("__")):
        if hasattr(objects.class_of(value), name):
            return True
        if name.startswith("__") or type(value) is objects.Numbers:
            return False
    return hasattr(value, name)


def is_callable(value: Object) -> bool:
    return any("__call__" in vars(own) for own in objects.class_of(value).__mro__)


def as_index(value: Object) -> Object:
    return (
        apply("function", "builtins.int", value)
        if is_stand_in(value) and dtype_of(value).kind in "iu" and not rank_of(value)
        else operator.index(value)
    )


def copied(real: Callable[[Object], Object]) -> Callable[[Object], Object]:
    def call(value: Object) -> Object:
        if is_stand_in(value) or type(value) in NUMBERS:
            return value.__copy__() if is_stand_in(value) else value
        if type(value) not in (list, tuple, dict):
            refuse(f"`{real.__name__}` takes only arrays, numbers, lists, tuples and dicts here")
        inner = call if real is copy.deepcopy else lambda own: own
        return (
            {key: inner(own) for key, own in value.items()} if type(value) is dict else type(value)(map(inner, value))
        )

    return call


def replaced(proxy: Object, /, **changes: Object) -> Object:
    kind = objects.class_of(proxy)
    kept = {own.name: getattr(proxy, own.name) for own in dataclasses.fields(kind) if own.init}
    return type_of(proxy)(**kept | changes)


def effect(name: str) -> Callable[..., None]:
    return lambda *_, **__: refuse(f"`{name}` has an effect that a kernel cannot have; do that outside", late=True)


def forbidden(name: str) -> Callable[..., None]:
    return lambda *_, **__: refuse(f"`{name}` is not supported while a function is traced; use it outside")


def inspected(real: Callable[[Object], Object]) -> Callable[[Object], Object]:
    """A function of `inspect`, which only reads a function's code and defaults."""

    def call(function: Object) -> Object:
        outside = current().outside
        if id(function) not in outside.nodes:
            refuse(f"`{real.__name__}` takes only a function from outside here")
        node = outside.nodes[id(function)]
        outside.guards.same_object(node)
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            outside.guards.same_object(outside.guards.attribute(node, name))
        return outside.constant(
            outside.answers.setdefault((real, node), real(outside.guards.values[node])), real.__name__
        )

    return call


def attributes(value: Object) -> Object:
    return value.__dict__


FUNCTIONS: dict[int, Object] = {
    id(getattr(builtins, name)): getattr(builtins, name) for name in TRANSPARENT.split()
} | {
    id(real): model
    for real, model in [
        (len, length),
        (min, extreme(min)),
        (max, extreme(max)),
        (sum, total),
        (all, quantifier(all)),
        (any, quantifier(any)),
        (pow, built(pow)),
        (type, type_of),
        (super, objects.Super),
        (vars, attributes),
        (isinstance, is_instance),
        (
            issubclass,
            lambda kind, kinds: issubclass(unmodelled(objects.real_class(kind)), unmodelled(objects.real_class(kinds))),
        ),
        (hasattr, has_attribute),
        (callable, is_callable),
        (print, effect("print")),
        (warnings.warn, effect("warnings.warn")),
        (warnings.catch_warnings, lambda: contextlib.nullcontext()),
        (warnings.simplefilter, lambda action, *_, **__: None if action == "ignore" else effect("simplefilter")()),
        (warnings.filterwarnings, lambda action, *_, **__: None if action == "ignore" else effect("filterwarnings")()),
        (contextlib.nullcontext, contextlib.nullcontext),
        (inspect.signature, inspected(inspect.signature)),
        (inspect.getfullargspec, inspected(inspect.getfullargspec)),
        (operator.index, as_index),
        (copy.copy, copied(copy.copy)),
        (copy.deepcopy, copied(copy.deepcopy)),
        (dataclasses.replace, replaced),
        (collections.namedtuple, collections.namedtuple),
        (memoryview, forbidden("memoryview")),
    ]
}


def cast(kind: type) -> Callable[..., Object]:
    return lambda *args: (
        numpy("astype", wrapping(args[0], np.dtype(kind)), kind) if has_stand_in(args) else library.adopted(kind(*args))
    )


def deferred(path: str, real: type) -> Callable[..., Object]:
    def call(*args: Object, **keywords: Object) -> Object:
        may_loop = any(
            is_stand_in(own) or type(own) in (range, Deferred) or hasattr(type(own), "__contents__") for own in args
        )
        return Deferred(path, *args, **keywords) if may_loop else real(*args, **keywords)

    return call


CALLS: dict[type, Callable[..., Object]] = {
    **{kind: cast(kind) for kind in NUMBERS},
    **{kind: built(kind) for kind in (bool, int, float, complex, range)},
    **{kind: deferred(f"builtins.{kind.__name__}", kind) for kind in (enumerate, zip, reversed)},
    itertools.product: deferred("itertools.product", itertools.product),
    map: lambda function, *sources: map(model(function) if type(function) is type else function, *sources),
    np.ndarray: lambda shape, dtype=float: library.create("numpy.empty", np.empty, shape, dtype=dtype),
}

NAMES = frozenset(kind.__name__ for kind in CALLS)


def model(kind: type) -> Callable[..., Object]:
    """What a call of the class `kind` does."""
    return CALLS.get(kind, kind)


def builtin(value: Object) -> Object:
    """What the function gets for `value`, if that is Python's own and needs no proxy."""
    if id(value) in FUNCTIONS:
        return FUNCTIONS[id(value)]
    if type(value) is types.BuiltinFunctionType:
        return value if value.__module__ in TRANSPARENT_MODULES else None
    if type(value) is types.FunctionType and value.__globals__.get("__name__") == "lanevm._jit":
        return built(range, "lanevm.prange") if value.__name__ == "prange" else value
    if not issubclass(type(value), type):
        return None
    if (value.__module__, value.__name__) == ("numba.misc.special", "prange"):
        return built(range, "lanevm.prange")
    if value in (np.datetime64, np.timedelta64):
        return forbidden(value.__name__)
    if (
        value.__module__ in CLASS_MODULES
        or issubclass(value, BaseException | np.generic | np.dtype)
        or value is np.ndarray
    ):
        return value
    return record(value) if is_record(value) else None


# The named tuple behind each class that `record` has made.
ORIGINALS: dict[type, type] = {}


def is_record(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields") and hasattr(kind, "_make") and not kind.__dictoffset__


@functools.cache
def record(kind: type) -> type:
    """A named tuple whose own methods are traced like any other function."""

    def forwarded(name: str) -> property:
        return property(lambda own: objects.bound(own, kind, name))

    standard = vars(collections.namedtuple("Record", ""))
    members = {name: own for base in reversed(kind.__mro__[:-2]) for name, own in vars(base).items()}
    is_code = lambda own: isinstance(own, types.FunctionType | property | classmethod | staticmethod)
    added = {name: forwarded(name) for name, own in members.items() if is_code(own) and name not in standard}
    if not added:
        return kind
    made = type(kind.__name__, (kind,), {"__slots__": (), **added})
    ORIGINALS[made] = kind
    return made
