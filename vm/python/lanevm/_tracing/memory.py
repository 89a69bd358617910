"""Arrays that share their memory: views that a function returns, and arguments that overlap."""

import functools
from collections.abc import Iterable
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.array_utils import byte_bounds

from .context import Object, apply, refuse

if TYPE_CHECKING:
    from .outside import Outside


def address(array: np.ndarray) -> int:
    return int(array.__array_interface__["data"][0])


def view_at(
    owner: Object, start: int, dtype: np.dtype, shape: Iterable[int], strides: Iterable[int], is_writable: bool
) -> np.ndarray:
    """An array over memory that `owner` keeps alive."""
    interface = {
        "version": 3,
        "data": (start, not is_writable),
        "typestr": f"|V{dtype.itemsize}",
        "shape": (*shape,),
        "strides": (*strides,),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).view(dtype)


def returned_view(
    home: np.ndarray, flags: tuple[bool, bool, bool], shape: tuple[int, ...], places: tuple[tuple[int, ...], ...]
) -> np.ndarray:
    """The view that the builder describes by a start and steps for each subscript of `home`."""
    (is_flat, is_complex, is_writable), part = flags, home.real.dtype
    strides = (part.itemsize,) if is_flat else (*home.strides, part.itemsize)
    offset, *steps = (sum(map(int.__mul__, column, strides)) for column in zip(*places, strict=True))
    dtype = home.dtype if is_complex else part
    if is_writable and (offset, dtype, shape, tuple(steps)) == (0, home.dtype, home.shape, home.strides):
        return home
    start = address(home) + (offset if all(shape) else 0)
    return view_at(home, start, dtype, shape, steps, is_writable and home.flags.writeable)


def span(*arrays: np.ndarray) -> tuple[np.ndarray, tuple[tuple[int, ...], ...]] | None:
    """One vector that holds all of `arrays`, and for each its offset there, and a length and a step for each axis."""
    dtype, bounds = arrays[0].dtype, sorted(map(byte_bounds, arrays))
    low, high = bounds[0]
    for start, end in bounds[1:]:
        # Memory between two arrays may be no one's.
        if start >= high:
            return None
        high = max(high, end)
    places = [(address(own) - low, *own.strides) for own in arrays]
    if any(own.dtype != dtype or not own.ndim for own in arrays) or any(
        step % dtype.itemsize for own in places for step in own
    ):
        return None
    vector = view_at(
        arrays,
        low,
        dtype,
        [(high - low) // dtype.itemsize],
        [dtype.itemsize],
        all(own.flags.writeable for own in arrays),
    )
    windows = []
    for array, (offset, *strides) in zip(arrays, places, strict=True):
        axes = (
            number
            for length, stride in zip(array.shape, strides, strict=True)
            for number in (length, stride // dtype.itemsize)
        )
        windows.append((offset // dtype.itemsize, *axes))
    return vector, tuple(windows)


class Shared:
    """The arguments that overlap one which is written. Each group of them reaches the kernel as one vector."""

    def __init__(self, outside: "Outside") -> None:
        self.outside = outside
        self.groups: list[list[int]] = []

    def find(self, written: list[str]) -> bool:
        """Whether there are any, given the names of the arguments that a kernel writes."""
        arrays = [(name, node, value) for name, node, value in self.outside.arguments if type(value) is np.ndarray]
        groups: list[set[int]] = []
        for name, node, value in arrays:
            group = {other for _, other, own in arrays if name in written and np.shares_memory(value, own)} | {node}
            joined = [own for own in groups if own & group]
            groups = [own for own in groups if own not in joined] + [functools.reduce(set.union, joined, group)]
        self.groups = [sorted(group) for group in groups if len(group) > 1]
        return bool(self.groups)

    def view(self, node: int, label: str) -> Object:
        guards, group = self.outside.guards, next((own for own in self.groups if node in own), None)
        if group is None:
            return None
        for member in group:
            guards.same_type(member)
        whole = guards.call(span, *group)
        if guards.values[whole] is None:
            refuse(
                f"`{label}` shares its memory with an array of another type or alignment, and one is written; pass a .copy()"
            )
        guards.same_value(windows := guards.item(whole, 1))
        vector = self.outside.argument(guards.item(whole, 0), label)
        return apply("strided", "", vector, *guards.values[windows][group.index(node)])
