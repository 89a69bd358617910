"""What the peers share.

A peer's module has VERSION and KERNELS. Each kernel takes the inputs and then the output array, and returns the ways
in which a practised user of that library might compute it. The harness checks them all and times the fastest.
"""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Scalar = np.number[Any]

THREADS = int(os.environ["OMP_NUM_THREADS"])
GELU_SCALE = math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715
SQRT_HALF = math.sqrt(0.5)
EPSILON = 1e-5
SOFTENING = 0.01
CHAIN_TEXT = "2*a + 3*b*c - sqrt(abs(a))"


class RefusalError(Exception):
    """LaneVM has declined to compile a function, as it may. That is reported, but fails no run."""


def nothing() -> None:
    return None


@dataclass(frozen=True)
class Variant:
    """One way to run a kernel."""

    call: Callable[[], object]
    fetch: Callable[[], object] = nothing
    """Gives the result of the last call, unless that is in the output array."""
    wait: Callable[[], object] = nothing
    """Returns once every call so far has finished."""
    timer: Callable[[int], int] | None = None
    """Gives the nanoseconds of so many operations, in place of `call`, if some work between them is not to be timed."""
    compile_ns: int | None = None
    """The time of the first call, if that compiled the kernel and is to be reported."""


Kernel = Callable[..., list[Variant]]


@dataclass(frozen=True)
class ByName:
    """A kernel that takes a dictionary of its inputs and weights, and then the output array."""

    variants: Callable[[dict[str, Array], Array], list[Variant]]


def writing(*functions: Callable[..., object]) -> Kernel:
    """A kernel from functions that take the inputs and write into the output."""
    return lambda *arrays: [Variant(partial(function, *arrays)) for function in functions]


def returning(*functions: Callable[..., object]) -> Kernel:
    """A kernel from functions that take the inputs and return a new array."""
    return lambda *arrays: [Variant(call := partial(function, *arrays[:-1]), call) for function in functions]


def either(*kernels: Kernel) -> Kernel:
    return lambda *arrays: [variant for kernel in kernels for variant in kernel(*arrays)]
