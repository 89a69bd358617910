"""A trace: what a function has done so far, as statements of LaneVM's expression language."""

import contextlib
import re
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from ._errors import Error, ProgramError, TraceError
from ._settings import machine

ACTIVE: ContextVar["Trace | None"] = ContextVar("trace", default=None)


class Trace:
    def __init__(self) -> None:
        self.statements: list[str] = []
        # Where in the user's code each statement is from.
        self.places: list[str] = []
        self.arguments: dict[str, Any] = {}
        self.constants: dict[str, np.ndarray] = {}
        # Whether the function has learnt anything that other lengths might change.
        self.read_shapes = False
        # Whether it has tried to learn a value.
        self.read_values = False

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        token = ACTIVE.set(self)
        try:
            yield
        finally:
            ACTIVE.reset(token)

    def emit(self, text: str) -> str:
        """A new name for the value of `text`."""
        name = f"_{len(self.statements)}"
        self.statements.append(f"{name} = {text}")
        self.places.append(place())
        return name

    def emit_changed(self, old: str, change: str) -> str:
        """A new name for a copy of `old`, after the statement `change`, in which `{}` stands for the copy."""
        name = self.emit(old)
        self.statements[-1] += "; " + change.replace("{}", name)
        return name

    def constant(self, array: np.ndarray) -> str:
        for name, known in self.constants.items():
            if (known.dtype, known.shape) == (array.dtype, array.shape) and known.tobytes() == array.tobytes():
                return name
        name = f"c{len(self.constants)}"
        self.constants[name] = array.copy(order="C")
        return name

    def source(self, ending: str) -> str:
        return "\n".join([*self.statements, ending])

    @contextlib.contextmanager
    def blaming(self) -> Iterator[None]:
        """Points the compiler's errors at the user's code, instead of at the statements that stand for it."""
        try:
            yield
        except Error as error:
            cause, _, rest = str(error).partition("\n")
            found = re.search(r"(?<!\w)_(\d+) = ", rest)
            where = f", at {self.places[int(found[1])]}" if found else ""
            if isinstance(error, ProgramError):
                raise TraceError(f"cannot trace this{where}: {cause}") from None
            raise type(error)(f"{cause}{where}") from None

    def ask(self, question: str, *, of_sizes: bool = False) -> np.ndarray:
        """The value of an expression about types and shapes, which only the compiler knows."""
        self.read_shapes = True
        oracle, source, values = machine(1, "interpreter", None), self.source(question), self.arguments | self.constants
        with self.blaming():
            reads_data = of_sizes and re.search(r"^\s*LDG ", oracle.compile(source, values), re.MULTILINE)
            if not reads_data:
                return oracle.evaluate(source, values, None)["out"]
        raise refusal("a length that depends on data, as after a mask, is not known yet; count with `mask.sum()`")


def place() -> str:
    """The file and line of the innermost caller outside LaneVM and NumPy."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("lanevm", "numpy", "contextlib"):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def refusal(cause: str) -> TraceError:
    return TraceError(f"cannot trace this, at {place()}: {cause}")


def literal(number: float) -> str:
    return f"({number!r})" if repr(number).startswith("-") else repr(number)
