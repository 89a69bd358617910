"""Finds changes to Python's objects in code that is traced once, but runs any number of times.

A list that is made in a branch or in an iteration may change there. One from outside it may not.
"""

import collections
import functools
import operator
from collections.abc import Callable, Iterable
from types import BuiltinMethodType, CellType, CodeType, FunctionType, MethodType, SimpleNamespace

import numpy as np

from .._native import Tracer
from .context import Object, current, restart
from .values import Traced, is_immutable, is_stand_in

CHANGED = (
    "a list, a dict, an iterator or an object changes inside a branch or a loop that depends on data; "
    "use an array of the greatest length that may be needed, or a variable"
)

PLAIN = frozenset([Traced, object, int, float, bool, str, type(None)])

# The objects that hold others, and that nothing changes.
HOLDERS: dict[type, Callable[[Object], Iterable[Object]]] = {
    FunctionType: lambda own: (*(own.__closure__ or ()), own.__defaults__),
    MethodType: lambda own: (own.__func__, own.__self__),
    BuiltinMethodType: lambda own: (own.__self__,),
    functools.partial: lambda own: (own.func, own.args, *own.keywords.values()),
    slice: lambda own: (own.start, own.stop, own.step),
}


def contents(value: Object) -> list[Object]:
    """All that would tell if `value` had changed. What cannot be looked into differs each time."""
    kind = type(value)
    if kind is CellType:
        return [] if value == CellType() else [value.cell_contents]
    if issubclass(kind, dict):
        return [*value, *value.values()]
    if issubclass(kind, list | set | collections.deque):
        return [*value]
    if kind is SimpleNamespace:
        return contents(vars(value))
    return kind.__contents__(value) if hasattr(kind, "__contents__") else [object()]


def snapshot(roots: Iterable[Object]) -> dict[int, tuple[Object, Object]]:
    """Each object that `roots` lead to and that can change, with its contents."""
    found, pending, trace = {}, list(roots), current()
    seen = set()
    while pending:
        value = pending.pop()
        kind = type(value)
        if kind in PLAIN or id(value) in seen or is_stand_in(value) or id(value) in trace.outside.nodes:
            continue
        seen.add(id(value))
        if kind in HOLDERS or issubclass(kind, tuple):
            pending += HOLDERS.get(kind, iter)(value)
        elif kind is np.ndarray:
            found[id(value)] = value, value.tobytes()
        elif not is_immutable(value):
            pending += (inside := contents(value))
            if id(value) not in trace.variable_cells:
                found[id(value)] = value, inside
    return found


def has_changed(value: Object, before: Object) -> bool:
    if type(value) is np.ndarray:
        return bool(value.tobytes() != before)
    now = contents(value)
    return len(now) != len(before) or not all(map(operator.is_, now, before))


def note_birth(value: Object) -> Object:
    current().births[id(value)] = value, Tracer.region()
    return value


def watched(run: Callable[[], Object], roots: list[Object], code: CodeType) -> Object:
    """What `run` gives, which runs `code`. All that it can reach, the outside apart, is reached from `roots`."""
    region = Tracer.region()
    if not region:
        return run()
    births, before = current().births, snapshot(roots)
    dictionaries = current().outside.effects.dictionaries
    before.update((id(own), (own, contents(own))) for own, _, _ in dictionaries)
    result = run()
    for own, _, first in dictionaries:
        before.setdefault(id(own), (own, contents(first)))
    for key, (value, state) in before.items():
        if births.setdefault(key, (value, 0))[1] != region and has_changed(value, state):
            restart(Tracer.innermost_loop(), CHANGED, place=current().places.of(code, 0))
    for key, (value, _) in snapshot([result, *roots]).items():
        births.setdefault(key, (value, region))
    return result
