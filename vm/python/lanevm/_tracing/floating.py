"""`np.errstate`. Where it says "raise", each operation's result is tested, since no launch has floating-point flags."""

import functools

import numpy as np

from .._native import Tracer
from .context import Object, apply, current, numpy, refuse
from .values import is_stand_in

# The operations on integers for which NumPy raises: those of any, and those of its numbers.
DIVISIONS = frozenset(["//", "%", "numpy.floor_divide", "numpy.remainder", "numpy.fmod", "numpy.reciprocal"])
GROWING = frozenset(["+", "-", "*", "**"])

# Those that may give 0 for a result that is too small.
SHRINKING = frozenset(
    ["*", "/", "**", *(f"numpy.{name}" for name in ("multiply", "divide", "power", "square", "exp", "exp2"))]
)


# NumPy has no public way to tell that its state is unchanged.
NUMPY_STATE = np._core.umath._extobj_contextvar.get  # type: ignore[attr-defined]


@functools.lru_cache(maxsize=8)
def raising_modes(_state: object) -> tuple[str, ...]:
    """NumPy makes a new object for each state, which is far quicker to get than the state itself."""
    return tuple(name for name, mode in np.geterr().items() if mode == "raise")


class ErrorState:
    __constant__ = True

    def __init__(self, **modes: Object) -> None:
        np.errstate(**modes)
        if not set(modes.values()) <= {"ignore", "warn", "raise", None}:
            refuse('np.errstate takes only "ignore", "warn" and "raise" here')
        self.is_raising = "raise" in modes.values()
        self.finds_underflow = (modes.get("under") or modes.get("all")) == "raise"
        self.outer: ErrorState | None = None

    def __enter__(self) -> None:
        trace = current()
        self.outer = trace.raising
        # A jump may skip the end of a block, so the tests only ever become stricter inside one.
        if self.is_raising:
            self.finds_underflow |= bool(self.outer and self.outer.finds_underflow)
            trace.raising = self

    def __exit__(self, *_: object) -> None:
        current().raising = self.outer

    def tested(self, name: str, operands: tuple[Object, ...], result: Object) -> Object:
        """`result`, unless NumPy may have raised for it. A NaN or an infinity that an operand passes on fails too."""
        rank, dtype, is_python = (is_stand_in(result) and Tracer.describe(result)) or (0, None, True)
        if is_python or dtype is None:
            return result
        if dtype.kind in "iu" and (name in DIVISIONS or (name in GROWING and not rank)):
            refuse(
                f'`{name}` of integers is not supported where NumPy is told to "raise"; compute it outside that block'
            )
        if dtype.kind in "fc":
            current().raising = None
            is_sound = numpy("isfinite", result)
            if self.finds_underflow and name in SHRINKING:
                is_normal = abs(result) >= np.finfo(dtype).tiny
                for operand in operands:
                    is_normal = is_normal | (operand == 0)
                is_sound = is_sound & is_normal
            apply("function", "builtins._require_sound", numpy("all", is_sound))
            current().raising = self
        return result
