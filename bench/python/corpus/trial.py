"""Times and checks one contender on one case."""

from collections.abc import Callable
from functools import cache
from itertools import repeat
from time import perf_counter_ns
from typing import Any

import numpy as np

from .case import Arguments, Array, Case, Function, assert_agree, outcome

Contender = Callable[[Case, Arguments], tuple[Function, Arguments]]
"""Gives what to call for a case, and with what."""


def in_numpy(case: Case, arguments: Arguments) -> tuple[Function, Arguments]:
    return case.function, arguments


def in_numba(case: Case, arguments: Arguments) -> tuple[Function, Arguments]:
    from .twin import twin, twin_arguments

    return twin(case), twin_arguments(arguments)


def in_lanevm(case: Case, arguments: Arguments) -> tuple[Function, Arguments]:
    import lanevm

    return lanevm.jit(case.function, threads=1), arguments


def add(a: Array, b: Array) -> Array:
    return a + b


ADDITION = Case(add, lambda rng, n: (rng.random(n, np.float32), rng.random(n, np.float32)), 16, 16)


@cache
def start_up(contender: Contender) -> None:
    """Pays what a compiler costs once in a process, which is no part of any case's first call."""
    function, arguments = contender(Case(multiply, ADDITION.make, 1, 1), (np.ones(3), np.ones(3)))
    function(*arguments)


def multiply(a: Array, b: Array) -> Array:
    return a * b


class Trial:
    """Making one times the first call, from the plain function to its result."""

    def __init__(self, case: Case, contender: Contender, small: bool = False) -> None:
        start_up(contender)
        arguments, originals, _imported = case.arguments(small), case.arguments(small), case.function
        start = perf_counter_ns()
        self.function, self.arguments = contender(case, arguments)
        self.first = outcome(self.function, self.arguments)
        self.first_ns = perf_counter_ns() - start
        arrays = [pair for pair in zip(arguments, originals, strict=True) if isinstance(pair[0], np.ndarray)]
        self.changed = [(x, original) for x, original in arrays if x.tobytes() != original.tobytes()]

    def check(self, expected: dict[str, Any]) -> None:
        """Judges the first call and a warm one. It must come before `time`, which overwrites the arguments."""
        assert_agree(self.first, expected)
        self.restore()
        assert_agree(outcome(self.function, self.arguments), expected)

    def restore(self) -> None:
        for array, original in self.changed:
            np.copyto(array, original)

    def time(self, calls: int) -> int:
        """The nanoseconds of so many calls, without those of restoring the arguments before each."""
        function, arguments, total = self.function, self.arguments, 0
        batches, length = (calls, 1) if self.changed else (1, calls)
        for _ in range(batches):
            self.restore()
            turns, start = repeat(None, length), perf_counter_ns()
            for _ in turns:
                function(*arguments)
            total += perf_counter_ns() - start
        return total
