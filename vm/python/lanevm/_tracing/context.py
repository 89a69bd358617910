"""The trace that a thread is making, and the ways in which any part of it reaches the builder."""

import threading
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from .._errors import TraceError
from .._native import Tracer

if TYPE_CHECKING:
    from .trace import Trace

# Whatever the traced code may hold.
Object: TypeAlias = Any


class Active(threading.local):
    trace: "Trace | None" = None


ACTIVE = Active()


def current() -> "Trace":
    if ACTIVE.trace is None:
        raise TraceError("a traced value is used outside the call, or the thread, that traces it")
    return ACTIVE.trace


def here() -> int:
    return current().places.here()


def apply(kind: str, name: str, /, *operands: Object, **keywords: Object) -> Object:
    """The builder's result for an operation."""
    return Tracer.apply(here(), kind, name, operands, keywords)


def numpy(name: str, /, *operands: Object, **keywords: Object) -> Object:
    """The builder's result for NumPy's function `name`."""
    return Tracer.apply(here(), "function", "numpy." + name, operands, keywords)


def refuse(cause: str, *, late: bool = False, place: int | None = None) -> NoReturn:
    """Ends the trace, whatever `except` is around. If `late`, a branch on data fails only the launches that take it."""
    trace = current()
    cause = f"`{trace.within}` is not supported; spell it with other functions" if trace.within else cause
    trace.explain.raised[cause] = TraceError
    Tracer.refuse(place or here(), cause, late)


def restart(statement: int | None, cause: str, *, place: int | None = None) -> NoReturn:
    """Refuses, but has the next attempt leave the statement at the place `statement` to Python."""
    if statement is not None:
        current().strategy.left_to_python.add(statement)
    refuse(cause, place=place)
