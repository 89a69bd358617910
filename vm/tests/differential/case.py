"""A case: inputs, and a nested expression over them that grows by steps."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "float32", "float64"]
TYPES = ["bool", *INTEGERS, *FLOATS]
LENGTHS = [0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7, 8, 9, 12, 17, 33, 70]
SPECIAL = [np.nan, np.inf, -np.inf, -0.0, 0.0, 1.0, -1.0, 0.5, 1e-40, -1e30]
# The most elements in an input.
MOST = 1500


@dataclass(eq=False)
class Step:
    """One operation. In `template`, `{0}` is the first operand, and `{t}` a name for statements before the last `;`."""

    template: str
    operands: Sequence["Step"] = ()
    # The error allowed, in units of the last place of the result, or of `scale` if there is one.
    ulps: float = 0
    # For sums, which cancel: a template for the size of what was added. It gets the operands' magnitudes.
    scale: str | None = None
    # False where NumPy's choice between 0 and -0 depends on the CPU or on the order of the elements.
    signed_zeros: bool = True
    # Whether NumPy's result for these operands is the same on every machine.
    defined: Callable[..., Any] = lambda *operands: True
    value: Any = None
    # The nested expression, and the statements that it needs.
    text: str = ""
    statements: dict[str, None] = field(default_factory=dict)


class Case:
    def __init__(self, seed: str) -> None:
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(self.random.getrandbits(64))
        self.inputs: dict[str, Step] = {}
        self.steps: list[Step] = []

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, *options: Any) -> Any:
        return self.random.choice(options)

    def word(self, words: str) -> str:
        return self.random.choice(words.split())

    def between(self, least: int, greatest: int) -> int:
        return self.random.randint(least, max(least, greatest))

    def shape(self, rank: int | None = None) -> tuple[int, ...]:
        rank = self.pick(0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 5) if rank is None else rank
        while True:
            shape = tuple(self.pick(*LENGTHS) for _ in range(rank))
            if np.prod([max(length, 1) for length in shape]) <= MOST:
                return shape

    def data(self, shape: Sequence[int], dtype: Any) -> np.ndarray:
        dtype = np.dtype(dtype)
        if dtype.kind == "b":
            return np.asarray(self.numbers.random(shape) < self.pick(0.1, 0.5, 0.5, 0.9))
        if dtype.kind == "f":
            plain = np.asarray(self.numbers.normal(0, self.pick(1, 3, 20), shape))
            plain = np.round(plain * 2) / 2 if self.chance(0.4) else plain
            special = np.array(SPECIAL)
        else:
            limits = np.iinfo(dtype)
            plain = self.numbers.integers(max(limits.min, -9), 10, shape, dtype)
            special = np.array([limits.min, limits.max, limits.max // 2 + 1, limits.min + 1, 100], dtype)
        awkward = self.numbers.random(shape) < self.pick(0, 0, 0.03, 0.3)
        return np.where(awkward, self.numbers.choice(special, shape), plain).astype(dtype)

    def bind(self, value: Any) -> Step:
        """A new input: an array, or a number passed by value."""
        name = f"v{len(self.inputs)}"
        self.inputs[name] = Step(name, value=value, text=name)
        return self.inputs[name]

    def array(self, shape: Sequence[int] | None = None, dtype: Any = None) -> Step:
        dtype = self.pick(*TYPES, *FLOATS, "float32", "float32", "int64") if dtype is None else dtype
        return self.bind(self.data(self.shape() if shape is None else shape, dtype))

    def number(self, value: float) -> Step:
        """A weak number, written out or passed by value."""
        return self.bind(value) if self.chance(0.25) else Step(f"({value})", value=value, text=f"({value})")

    def like(self, shape: Sequence[int], dtype: Any = None) -> Step:
        """An array of this shape: one that the expression has already, or a new input."""
        known = [step for step in [*self.steps, *self.inputs.values()] if isinstance(step.value, np.ndarray)]
        known = [step for step in known if step.value.shape == tuple(shape) and len(step.text) < 300]
        return self.pick(*known) if known and dtype is None and self.chance(0.4) else self.array(shape, dtype)

    def within(self, shape: Sequence[int]) -> list[int]:
        """A shape that broadcasts to `shape`, but for a rare mistake."""
        if self.chance(0.5):
            return list(shape)
        kept = shape[self.between(0, len(shape)) :]
        return [1 if self.chance(0.3) else length + self.chance(0.02) for length in kept]

    def beside(self, x: Step) -> Step:
        """An operand that broadcasts with `x`."""
        if self.chance(0.25):
            return self.number(self.pick(0, 1, 2, 3, -1, -2, 7, 100, 0.5, -0.0, 2.5, -1.5, 1e-3))
        shape = [self.pick(1, 3, 5) if length == 1 else length for length in self.within(x.value.shape)]
        if x.value.ndim < 4 and self.chance(0.1):
            shape = [self.pick(0, 2, 5), *[1] * (x.value.ndim - len(shape)), *shape]
        return self.like(shape, x.value.dtype if self.chance(0.3) else None)

    def axis(self, rank: int) -> int:
        """An axis below `rank`, but for a rare mistake."""
        return self.pick(rank, -rank - 1) if self.chance(0.02) else self.between(-rank, rank - 1)

    def axes(self, rank: int) -> Any:
        if self.chance(0.25):
            return None
        if rank and self.chance(0.6):
            return self.axis(rank)
        return tuple(axis - rank * self.chance(0.3) for axis in self.random.sample(range(rank), self.between(0, rank)))

    def indices(self, shape: Sequence[int], length: int) -> Step:
        """Positions along an axis, as an input or a list. Now and then one is out of range."""
        dtype = self.pick("int64", "int64", "int32", "int16", "uint8", "uint32")
        reach = min(max(length, 1) + 2 * self.chance(0.04), 255)
        values = np.asarray(self.numbers.integers(0 if dtype[0] == "u" else -reach, reach, shape, dtype))
        if values.ndim and 0 < values.size < 8 and self.chance(0.3):
            return Step("", value=values.tolist(), text=str(values.tolist()))
        return self.bind(values)
