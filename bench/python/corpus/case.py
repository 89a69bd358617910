"""A function with its arguments, and what it means for two runs of it to agree."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arguments = tuple[Any, ...]
Function = Callable[..., Any]
Random = np.random.Generator

# By the bytes of a real number. Sums in another order and fused multiply-adds stay well within these.
TOLERANCES = {4: 1e-4, 8: 1e-9}


@dataclass(frozen=True)
class Case:
    source: Function | str
    """The function, or the full name of one in an installed package, which is imported when it is first needed."""
    make: Callable[[Random, int], Arguments]
    size: int
    small_size: int

    @property
    def name(self) -> str:
        if isinstance(self.source, str):
            return f"{self.source.split('.')[0]}.{self.source.split('.')[-1].lstrip('_')}"
        return self.source.__name__

    @property
    def published(self) -> Any:  # noqa: ANN401 (each package has decorators of its own)
        """The function as its module has it, with its decorators."""
        if isinstance(self.source, str):
            module, _, name = self.source.rpartition(".")
            return getattr(import_module(module), name)
        return self.source

    @property
    def function(self) -> Function:
        """The plain Python function. `njit` keeps it in `py_func`, `guvectorize` in its builder, numbagg in `func`."""
        holder = getattr(self.published, "gufunc_builder", self.published)
        return getattr(holder, "py_func", getattr(holder, "func", holder))

    def arguments(self, small: bool = False) -> Arguments:
        """New arrays, with the same values each time."""
        return self.make(np.random.default_rng(0), self.small_size if small else self.size)


def outcome(function: Function, arguments: Arguments) -> dict[str, Any]:
    """Calls the function, and gives its result and each of its array arguments, by what a message would call them."""
    arrays = {f"argument {place}": x for place, x in enumerate(arguments) if isinstance(x, np.ndarray)}
    return {"the result": function(*arguments), **arrays}


def assert_agree(actual: dict[str, Any], expected: dict[str, Any]) -> None:
    """Compares two outcomes: types, shapes and integers exactly, and floats relative to each element plus the mean."""
    for name, value in expected.items():
        assert_same(actual[name], value, name)


def assert_same(actual: object, expected: object, name: str) -> None:
    if isinstance(expected, tuple):
        assert isinstance(actual, tuple) and len(actual) == len(expected), f"{name} is not a tuple of {len(expected)}"
        for place, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
            assert_same(ours, theirs, f"item {place} of {name}")
        return
    ours, theirs = np.asarray(actual), np.asarray(expected)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), (
        f"{name} is {ours.dtype}{list(ours.shape)}, not {theirs.dtype}{list(theirs.shape)}"
    )
    if theirs.dtype.kind in "fc":
        tolerance, sizes = TOLERANCES[theirs.real.itemsize], np.abs(theirs[np.isfinite(theirs)])
        wrong = ~np.isclose(ours, theirs, tolerance, tolerance * sizes.sum() / max(sizes.size, 1), equal_nan=True)
    else:
        wrong = np.asarray(ours != theirs)
    assert not wrong.any(), (
        f"{name} differs in {wrong.sum()} of {wrong.size} elements, "
        f"first at {np.argwhere(wrong)[0].tolist()}: {ours[wrong][0]}, not {theirs[wrong][0]}"
    )
