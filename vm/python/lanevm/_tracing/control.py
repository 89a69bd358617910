"""What rewritten code calls in place of Python's control flow, so that it may depend on data."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sized
from types import FunctionType

from .._native import Tracer
from . import classes, mutation
from .context import Object, apply, current, here, refuse, restart
from .floating import ErrorState
from .functions import Function
from .iterators import MAX_UNROLLED, TOO_LONG, as_source
from .values import NUMBERS, Traced, ZeroRank, is_stand_in, rank_of

Later = Callable[[], Object]

Assertion = AssertionError

# Under the strategy that unrolls short loops: the most iterations of one, and of all.
SHORT_LOOP, SHORT_LOOPS = 32, 256


def callee(function: Object) -> Object:
    """Classes such as `float` stay themselves, so that they can be compared. Only a call of one is modelled."""
    return classes.model(function) if type(function) is type else function


def defined(function: FunctionType) -> Function:
    return Function(function, None)


def truth(value: Object) -> Object:
    value = value.number() if type(value) is ZeroRank else value
    return value if is_stand_in(value) and not current().gradients else bool(value)


def negated(value: Object) -> Object:
    return apply("operator", "not", value) if is_stand_in(value) else not value


def watched(arm: Later) -> Object:
    return mutation.watched(arm, [arm], arm.__code__)


def chosen(condition: Object, then: Later, otherwise: Later) -> Object:
    if not is_stand_in(condition):
        return then() if condition else otherwise()
    return Tracer.either(here(), condition, lambda holds: watched(then if holds else otherwise))


def both(first: Object, second: Later) -> Object:
    if not is_stand_in(first):
        return first and second()
    return Tracer.short_circuit(here(), True, first, functools.partial(watched, second))


def either(first: Object, second: Later) -> Object:
    if not is_stand_in(first):
        return first or second()
    return Tracer.short_circuit(here(), False, first, functools.partial(watched, second))


def conjunction(first: Object, second: Later) -> Object:
    return chosen(truth(first), second, lambda: first)


def disjunction(first: Object, second: Later) -> Object:
    return chosen(truth(first), lambda: first, second)


def identical(one: Object, other: Object) -> Object:
    if not is_stand_in(one):
        one, other = other, one
    if one is other:
        return True
    if is_stand_in(one) and (other is None or type(other) is bool):
        return type(one) is Traced and apply("operator", "is", one, other)
    if is_stand_in(other) and rank_of(one) and rank_of(other):
        if (known := Tracer.identical(one, other)) is None:
            refuse("`is` cannot tell whether these views of the same elements are one object; use a flag")
        current().outside.tests_identity = True
        return known
    if is_stand_in(one) and (is_stand_in(other) or type(other) in NUMBERS) and not (rank_of(one) or rank_of(other)):
        refuse("`is` of two numbers depends on how Python has stored them; compare with `==`")
    is_copied = type(one) in NUMBERS or type(one) in (tuple, range, slice, str)
    if (
        is_copied
        and type(one) is type(other)
        and (type(one) is tuple and len(one) == len(other) or repr(one) == repr(other))
    ):
        refuse("`is` of two equal values depends on how Python has stored them; compare with `==`, or use np.isnan")
    current().outside.tests_identity |= id(one) in current().outside.nodes and id(other) in current().outside.nodes
    return False


def are_sequences(one: Object, other: Object) -> bool:
    return type(one) is type(other) and type(one) in (tuple, list) and any(map(is_stand_in, (*one, *other)))


def equal(one: Object, other: Object) -> Object:
    """Tuples such as shapes are compared without asking for the value of any member."""
    if not are_sequences(one, other):
        return one == other
    holds = len(one) == len(other)
    for pair in zip(one, other, strict=False):
        holds = both(holds, lambda a=pair[0], b=pair[1]: a is b or truth(equal(a, b)))  # type: ignore[misc]
    return classes.to_bool(holds)


def unequal(one: Object, other: Object) -> Object:
    return negated(equal(one, other)) if are_sequences(one, other) else one != other


def contained(value: Object, container: Object) -> Object:
    if is_stand_in(container) or (is_stand_in(value) and type(container) is range):
        return apply("operator", "in", value, container)
    if type(container) in (tuple, list) and any(type(own) is float and math.isnan(own) for own in container):
        refuse("`in` finds a NaN only by how Python has stored it; use np.isnan")
    if type(container) not in (tuple, list) or not any(map(is_stand_in, (value, *container))):
        return value in container
    holds = False
    for own in container:
        holds = either(holds, lambda own=own: own is value or truth(equal(own, value)))  # type: ignore[misc]
    return classes.to_bool(holds)


def has_numbers(sequence: Object) -> bool:
    """Whether it is a tuple or a list of numbers, or of tuples of those, from which the builder can pick."""
    return type(sequence) in (tuple, list) and all(
        rank_of(own) == 0 if is_stand_in(own) else type(own) in NUMBERS or (type(own) is tuple and has_numbers(own))
        for own in sequence
    )


def member(container: Object, key: Object) -> Object:
    if type(key) is not Traced or type(container) not in (tuple, list) or current().gradients:
        return container[key]
    # For a choice among arrays, an unrolled loop is better where one would do.
    if has_numbers(container) or (all(type(own) is Traced for own in container) and not Tracer.want(key)[0]):
        return apply("operator", "[]", tuple(container), key)
    return container[key]


def source(iterable: Object, place: int, has_jumps: bool) -> Object:
    """What the builder loops over. For an iterator of Python's, it unrolls the loop."""
    trace = current()
    is_short = (
        trace.strategy.unrolls_short and type(iterable) is range and len(iterable[: SHORT_LOOP + 1]) <= SHORT_LOOP
    )
    is_short = is_short and not has_jumps and trace.unrolled < SHORT_LOOPS
    if not (is_short or trace.gradients or place in trace.strategy.left_to_python):
        if has_jumps and has_numbers(iterable):
            return tuple(iterable)
        if (found := as_source(iterable)) is not None:
            return found
    if issubclass(type(iterable), Sized) and len(iterable) > MAX_UNROLLED:
        refuse(TOO_LONG)
    # A generator hides what it runs over, which may be a tuple or a stand-in.
    return (own for own in iterable)


def forever() -> Iterator[None]:
    return itertools.repeat(None)


def entered(manager: Object, place: int) -> Object:
    if type(manager) not in (ErrorState, contextlib.nullcontext):
        restart(place, "this `with` cannot hold a branch or a loop on data")
    return manager.__enter__()


def exited(manager: Object) -> None:
    manager.__exit__(None, None, None)
