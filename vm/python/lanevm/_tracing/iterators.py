"""Iterators over stand-ins. One that a `for` gets unused stays a loop, and any other gives its members one by one."""

import itertools
import operator
from collections.abc import Callable, Iterator

import numpy as np

from .._native import Tracer
from .context import Object, apply, numpy, refuse
from .values import Traced, is_stand_in, rank_of

MAX_UNROLLED = 30_000

TOO_LONG = (
    f"this loop works on Python's objects, or has a gradient, so it is unrolled, and a function may have {MAX_UNROLLED:,} "
    "such iterations at most; use arrays in place of lists"
)


def members(array: Traced) -> Iterator[Object]:
    if len(array) > MAX_UNROLLED:
        refuse(TOO_LONG)
    return map(array.__getitem__, range(len(array)))


def indexed_elements(array: Object) -> Iterator[Object]:
    return ((index, array[index]) for index in np.ndindex(*map(operator.index, array.shape)))


def indices(*shape: Object) -> Iterator[Object]:
    return np.ndindex(*map(operator.index, shape[0] if len(shape) == 1 and type(shape[0]) is tuple else shape))


def backwards(sequence: Object) -> Iterator[Object]:
    return reversed([*sequence] if is_stand_in(sequence) else sequence)


MAKERS: dict[str, Callable[..., Iterator[Object]]] = {
    "builtins.enumerate": enumerate,
    "builtins.zip": zip,
    "builtins.reversed": backwards,
    "itertools.product": itertools.product,
    "numpy.ndindex": indices,
    "numpy.ndenumerate": indexed_elements,
}


class Deferred:
    """The call of one of the `MAKERS`, which is made when the first member is asked for."""

    def __init__(self, path: str, /, *args: Object, **keywords: Object) -> None:
        self.path, self.args, self.keywords = path, args, keywords
        self.iterator: Iterator[Object] | None = None

    def __iter__(self) -> "Deferred":
        return self

    def __next__(self) -> Object:
        self.iterator = self.iterator or MAKERS[self.path](*self.args, **self.keywords)
        return next(self.iterator)

    def __contents__(self) -> list[Object]:
        return [*self.args] if self.iterator is None else [object()]

    def spent(self) -> None:
        refuse("an iterator cannot be used again after its `for`; make a new one")

    def source(self) -> Object:
        if self.path.startswith("numpy."):
            return apply("function", self.path, *self.args)
        count = 1 if self.path == "builtins.enumerate" else len(self.args)
        parts = [*map(as_source, self.args[:count])]
        if any(part is None for part in parts) or set(self.keywords) - {"start"}:
            return None
        if self.path != "itertools.product":
            return apply("function", self.path, *parts, *self.args[count:], **self.keywords)
        are_ranges = all(type(part) is range or Tracer.range(part) for part in parts)
        if are_ranges and all(
            (type(part.start), type(part.step)) == (int, int) and (part.start, part.step) == (0, 1) for part in parts
        ):
            return numpy("ndindex", *(numpy("maximum", part.stop, 0) for part in parts))
        return None


class Flat:
    """`array.flat`."""

    def __init__(self, array: Traced) -> None:
        self.array = array

    def __contents__(self) -> list[Object]:
        return []

    def __getitem__(self, key: Object) -> Object:
        return self.array.reshape(-1)[key].copy()

    def __setitem__(self, key: Object, value: Object) -> None:
        if rank_of(value) != 0:
            refuse("`.flat` takes one number here; assign to `.ravel()` or `.reshape(-1)`")
        self.array.reshape(-1)[key] = value

    def __iter__(self) -> Iterator[Object]:
        return iter(self.array.reshape(-1))

    def __getattr__(self, name: str) -> Object:
        refuse(f"`.flat.{name}` is not supported; use .ravel()")


def as_source(iterable: Object) -> Object:
    """What the builder can loop over in its place, if anything."""
    if type(iterable) is range or (is_stand_in(iterable) and rank_of(iterable) != 0):
        return iterable
    if type(iterable) is Flat:
        return iterable.array.reshape(-1)
    if type(iterable) is not Deferred or iterable.iterator is not None:
        return None
    if (source := iterable.source()) is not None:
        iterable.iterator = iter(iterable.spent, True)
    return source
